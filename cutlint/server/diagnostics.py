"""Results as the protocol's diagnostics."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path

import attrs
from lsprotocol import types

from cutlint.findings import Finding, Location, Result
from cutlint.report.text import printable
from cutlint.server.documents import Document, range_on_disk

SOURCE = "cutlint"
_Severity = types.DiagnosticSeverity
_TOP = types.Range(types.Position(0, 0), types.Position(0, 0))
Open = Mapping[str, Document]  # by path


def of_result(result: Result, document: Document, others: Open, list_undecided: bool) -> Iterator[types.Diagnostic]:
    yield from (of_finding(each, document, others) for each in result.findings)
    for site in result.undecided if list_undecided else []:
        message = printable(f"undecided: {site.reason}")
        yield types.Diagnostic(document.range(site.location), message, _Severity.Hint, site.rule, source=SOURCE)
    for each in result.trouble:
        yield types.Diagnostic(_TOP, printable(f"this file {each.message}"), _Severity.Warning, source=SOURCE)
    yield from (types.Diagnostic(_TOP, printable(each.message), _Severity.Hint, source=SOURCE) for each in result.notes)


def of_finding(finding: Finding, document: Document, others: Open) -> types.Diagnostic:
    advice = finding.help and f"help: {finding.help}"
    lines = [finding.message, finding.location.label, *(f"note: {each}" for each in finding.notes), advice]
    return types.Diagnostic(
        document.range(finding.location),
        "\n".join(printable(each) for each in lines if each),
        _Severity.Error if finding.level == "error" else _Severity.Warning,
        finding.rule,
        source=SOURCE,
        related_information=[_related(each, document, others) for each in finding.related] or None,
    )


def _related(place: Location, document: Document, others: Open) -> types.DiagnosticRelatedInformation:
    if home := others.get(place.path):
        location = types.Location(home.uri, home.range(place))
    else:
        location = types.Location(Path(place.path).as_uri(), range_on_disk(place, document.codec))
    return types.DiagnosticRelatedInformation(location, printable(place.label or "see here"))


def carried(before: Document, after: Document) -> list[types.Diagnostic]:
    """The diagnostics on the lines that an edit left alone, at their new places. They stand until their rule runs."""
    old, new = before.lines, after.lines
    same_start = _same(old, new)
    same_end = _same(old[same_start:][::-1], new[same_start:][::-1])

    def moved(place: types.Range) -> types.Range | None:
        if place.end.line < same_start:
            return place
        if place.start.line < len(old) - same_end:
            return None
        ends = (place.start, place.end)
        return types.Range(*(types.Position(each.line + len(new) - len(old), each.character) for each in ends))

    def relations(diagnostic: types.Diagnostic) -> Iterator[types.DiagnosticRelatedInformation]:
        for each in diagnostic.related_information or []:
            uri, place = each.location.uri, each.location.range
            if now := moved(place) if uri == after.uri else place:
                yield attrs.evolve(each, location=types.Location(uri, now))

    kept = [(each, place) for each in before.shown if (place := moved(each.range))]
    return [attrs.evolve(each, range=place, related_information=[*relations(each)] or None) for each, place in kept]


def _same(first: list[str], second: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
