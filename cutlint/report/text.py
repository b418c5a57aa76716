"""The report for a terminal."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from cutlint.api import Rule
from cutlint.findings import Finding, Location, Result
from cutlint.project.layout import is_within
from cutlint.report.content import Report

_COLOURS = {"error": "1;31", "warning": "1;33", "margin": "1;34", "strong": "1"}
_WIDEST_LINE = 160
Paint = Callable[[str, str], str]


def printable(text: str) -> str:
    """Text with no character that a terminal would act on."""
    return "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in text.replace("\t", "    "))


def shown(path: str) -> str:
    """A path from the current folder, if it is below it."""
    return os.path.relpath(path) if is_within(path, os.getcwd()) else path


def position(location: Location) -> str:
    return printable(f"{shown(location.path)}:{location.line}:{location.column}")


def render(report: Report) -> str:
    def paint(style: str, text: str) -> str:
        return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if report.colour else text

    blocks = ["\n".join(_finding(finding, paint)) + "\n" for finding in report.result.findings]
    if report.list_undecided and report.result.undecided:
        blocks.append(
            "".join(
                f"{position(site.location)}: undecided[{site.rule}]: {printable(site.reason)}\n"
                for site in report.result.undecided
            )
        )
    return "\n".join([*blocks, summary(report.result, report.list_undecided) + "\n"])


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
