"""One cause is one finding. Comments and baselines are applied first, so each of those still covers its own place."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from cutlint.findings import Finding


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """The first of a file's findings with one cause stands for all, and has the others' places as related ones."""
    groups: dict[object, list[Finding]] = {}
    for number, each in enumerate(findings):
        key = (each.rule, each.location.path, each.cause.place, each.message) if each.cause else number
        groups.setdefault(key, []).append(each)
    return [_standing_for(first, others) if others else first for first, *others in groups.values()]


def _standing_for(first: Finding, others: list[Finding]) -> Finding:
    places = [replace(each.location, label="and here, for the same reason") for each in others]
    return replace(first, related=(*first.related, *places), repeats=tuple(others))


def apart(findings: Iterable[Finding]) -> list[Finding]:
    """A finding for each place again."""
    return [each for finding in findings for each in (finding, *finding.repeats)]
