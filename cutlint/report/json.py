"""The whole result, for programs."""

from __future__ import annotations

from typing import Any

from cutlint.findings import Finding, Location
from cutlint.report.content import Report, dumped


def render(report: Report) -> str:
    result = report.result
    return dumped(
        {
            "version": 1,
            "files": result.files,
            "findings": [_finding(finding, report) for finding in result.findings],
            "undecided": [
                {"rule": site.rule, "reason": site.reason, "location": _location(site.location, report)}
                for site in result.undecided
            ],
            "trouble": [{"path": report.relative(each.path), "message": each.message} for each in result.trouble],
        }
    )


def _location(place: Location, report: Report) -> dict[str, Any]:
    numbers = {name: getattr(place, name) for name in ("line", "column", "end_line", "end_column")}
    return {"path": report.relative(place.path), **numbers, "label": place.label}


def _finding(finding: Finding, report: Report) -> dict[str, Any]:
    fix = finding.fix
    edits = [{"location": _location(edit.location, report), "text": edit.new} for edit in fix.edits] if fix else []
    return {
        "rule": finding.rule,
        "level": finding.level,
        "message": finding.message,
        "location": _location(finding.location, report),
        "related": [_location(place, report) for place in finding.related],
        "notes": finding.notes,
        "help": finding.help,
        "fix": fix and {"description": fix.description, "is_safe": fix.is_safe, "edits": edits},
    }
