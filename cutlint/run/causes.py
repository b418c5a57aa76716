"""One cause is one finding. Comments and baselines are applied first, so each of those still covers its own place."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from cutlint.findings import Finding


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """The first of a file's findings with one cause stands for all, and has the others' places as related ones.

    Each file that takes part in a story can report it. The one that has the cause stands for the others.
    """
    groups: dict[object, list[Finding]] = {}
    for number, each in enumerate(findings):
        file = None if each.story else each.location.path
        key = (each.rule, file, each.cause.place, each.message) if each.cause else number
        groups.setdefault(key, []).append(each)
    return [_told_once(group) if group[0].story else _standing_for(*group) for group in groups.values()]


def without_echoes(findings: Sequence[Finding], ahead: Mapping[str, Collection[str]]) -> list[Finding]:
    """One hang is one finding, though the checks of a single barrier may have seen it too.

    `ahead` has the rules that each rule yields to.
    """
    return [
        each
        for each in findings
        if not (ahead.get(each.rule) and any(each.is_seen_by(e) for e in findings if e.rule in ahead[each.rule]))
    ]


def _told_once(group: list[Finding]) -> Finding:
    first, *others = sorted(group, key=lambda each: each.cause is None or each.cause.place != each.location.place)
    return replace(first, repeats=tuple(others))


def _standing_for(first: Finding, *others: Finding) -> Finding:
    places = [replace(each.location, label="and here, for the same reason") for each in others]
    return replace(first, related=(*first.related, *places), repeats=others)


def apart(findings: Iterable[Finding]) -> list[Finding]:
    """A finding for each place again."""
    return [each for finding in findings for each in (finding, *finding.repeats)]
