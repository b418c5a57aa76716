"""Annotations, as GitHub Actions reads them from a step's output."""

from __future__ import annotations

from cutlint.findings import Location
from cutlint.report.content import Report
from cutlint.report.text import printable


def render(report: Report) -> str:
    lines = [
        _command(
            each.level, each.rule, each.location, [each.message, each.location.label, *each.notes, each.help], report
        )
        for each in report.result.findings
    ]
    for site in report.result.undecided if report.list_undecided else []:
        lines.append(_command("notice", site.rule, site.location, [f"undecided: {site.reason}"], report))
    return "".join(lines)


def _command(level: str, rule: str, place: Location, texts: list[str], report: Report) -> str:
    properties: dict[str, object] = {
        "title": f"cutlint ({rule})",
        "file": report.relative(place.path),
        "line": place.line,
        "endLine": place.end_line,
    }
    if place.line == place.end_line:  # GitHub takes columns for one line only
        properties |= {"col": place.column, "endColumn": place.end_column}
    listed = ",".join(
        f"{name}={_data(str(value)).replace(':', '%3A').replace(',', '%2C')}" for name, value in properties.items()
    )
    return f"::{level} {listed}::{'%0A'.join(_data(text) for text in texts if text)}\n"


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")
