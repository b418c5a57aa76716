"""The report for a terminal."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from cutlint.findings import Finding, Location, Result
from cutlint.project.paths import is_within
from cutlint.report.content import Report

if TYPE_CHECKING:
    from cutlint.api import Rule

_COLOURS = {"error": "1;31", "warning": "1;33", "margin": "1;34", "strong": "1"}
_WIDEST_LINE = 160
Paint = Callable[[str, str], str]


def printable(text: str) -> str:
    """Text with nothing that a terminal would act on, nor GitHub Actions, which reads `##[` as a command."""
    text = text.replace("##[", "##\N{REPLACEMENT CHARACTER}").replace("\t", "    ")
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in text)


def shown(path: str) -> str:
    """A path from the current folder, if it is below it."""
    near = os.path.relpath(path) if is_within(path, os.getcwd()) else path
    return os.path.join(".", near) if near.lstrip().startswith("::") else near  # or it would start a workflow command


def position(location: Location) -> str:
    return printable(f"{shown(location.path)}:{location.line}:{location.column}")


def render(report: Report) -> str:
    def paint(style: str, text: str) -> str:
        return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if report.colour else text

    blocks = ["\n".join(_finding(finding, paint)) + "\n" for finding in report.result.findings]
    parts = [*blocks, undecided_lines(report), summary(report.result, report.list_undecided) + "\n"]
    return "\n".join(filter(None, parts))


def undecided_lines(report: Report) -> str:
    sites = report.result.undecided if report.list_undecided else []
    return "".join(f"{position(site.location)}: undecided[{site.rule}]: {printable(site.reason)}\n" for site in sites)


def statistics(report: Report) -> str:
    """A table of each rule's sites."""
    result = report.result
    rows: list[tuple[object, ...]] = [("errors", "warnings", "undecided", "clean", "rule")]
    for rule in report.rules:
        levels = [finding.level for finding in result.findings if finding.rule == rule]
        undecided = sum(site.rule == rule for site in result.undecided)
        rows.append((levels.count("error"), levels.count("warning"), undecided, result.clean[rule], rule))
    return "".join("{:>6} {:>9} {:>10} {:>6}  {}\n".format(*row) for row in rows)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def summary(result: Result, is_listed: bool) -> str:
    errors = sum(finding.level == "error" for finding in result.findings)
    levels = (
        f" ({counted(errors, 'error')}, {counted(len(result.findings) - errors, 'warning')})" if result.findings else ""
    )
    hint = " (--verbose lists them)" if result.undecided and not is_listed else ""
    parts = [
        counted(result.files, "file"),
        counted(len(result.findings), "finding") + levels,
        counted(len(result.undecided), "undecided site") + hint,
    ]
    others = ((result.fixed, "fixed"), (result.suppressed, "suppressed"), (result.known, "in the baseline"))
    parts += [f"{number} {what}" for number, what in others if number]
    if result.stale:
        entries = "entry no longer matches" if result.stale == 1 else "entries no longer match"
        parts.append(f"{result.stale} baseline {entries}")
    if fixes := [finding.fix for finding in result.findings if finding.fix]:
        parts.append(f"{len(fixes)} fixable with --fix{'' if all(fix.is_safe for fix in fixes) else ' --unsafe-fixes'}")
    if result.trouble:
        parts.append(f"trouble with {counted(len({trouble.path for trouble in result.trouble}), 'file')}")
    return ", ".join(parts)


def rule_list(rules: Sequence[Rule]) -> str:
    width = max((len(rule.id) for rule in rules), default=0)
    return "\n".join(
        f"{rule.id:{width}}  {rule.level:7}  {'on ' if rule.on_by_default else 'off'}  {rule.summary}" for rule in rules
    )


def _finding(finding: Finding, paint: Paint) -> Iterator[str]:
    main = finding.location
    places = sorted((main, *finding.related), key=lambda place: (place.path != main.path, place))
    width = len(str(max(place.line for place in places)))
    margin = " " * width
    yield paint(finding.level, f"{finding.level}[{finding.rule}]") + paint("strong", f": {printable(finding.message)}")
    for path, in_file in groupby(places, key=lambda place: place.path):
        group = list(in_file)
        arrow, first = ("-->", main) if path == main.path else (":::", group[0])
        yield f"{margin}{paint('margin', arrow)} {position(first)}"
        previous = None
        for place in group:
            line, lead, length = _excerpt(place)
            if previous is not None and place.line > previous + 1:
                yield paint("margin", "...")
            if place.line != previous or len(place.source_line) > _WIDEST_LINE:
                yield f"{paint('margin', f'{place.line:{width}} |')} {line}"
            style, mark = (finding.level, "^") if place is main else ("margin", "-")
            underline = f"{mark * length} {printable(place.label)}".rstrip()
            yield f"{margin} {paint('margin', '|')} {' ' * lead}{paint(style, underline)}"
            previous = place.line
    for kind, text in (*(("note", note) for note in finding.notes), ("help", finding.help)):
        if text:
            yield f"{margin} {paint('margin', '=')} {kind}: {printable(text)}"


def _excerpt(place: Location) -> tuple[str, int, int]:
    """A line for display, and the cells before and under a location in it."""
    start = place.column - 1
    end = place.end_column - 1 if place.end_line == place.line else len(place.source_line.rstrip())
    first = max(0, start - 40) if len(place.source_line) > _WIDEST_LINE else 0
    line = place.source_line[first : first + _WIDEST_LINE]
    return printable(line).rstrip(), _cells(line[: start - first]), max(1, _cells(line[start - first : end - first]))


def _cells(text: str) -> int:
    return sum(
        0 if unicodedata.combining(char) else 2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in printable(text)
    )
