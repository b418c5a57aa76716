"""Finds the installed rules."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from cutlint.api import Rule
from cutlint.errors import UsageError

GROUP = "cutlint.rules"
ALL = "all"
UNUSED_SUPPRESSION = "unused-suppression"  # it runs beside whatever is selected


@cache
def installed() -> dict[str, EntryPoint]:
    """The entry points by rule id, which is their name."""
    return {entry.name: entry for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name)}


def suggestion(word: str, choices: Iterable[str], likeness: float = 0.4) -> str:
    close = difflib.get_close_matches(word.lower(), list(choices), 1, cutoff=likeness)
    return f" (did you mean '{close[0]}'?)" if close else ""


def require(rule_id: str) -> None:
    if rule_id not in installed():
        raise UsageError(f"unknown rule '{rule_id}'{suggestion(rule_id, installed())}")


@cache
def load(rule_id: str) -> Rule:
    require(rule_id)
    entry = installed()[rule_id]
    try:
        rule = entry.load()()
    except Exception as error:
        raise UsageError(f"rule '{rule_id}' cannot be loaded from {entry.value}: {error!r}") from error
    if not isinstance(rule, Rule) or getattr(rule, "id", None) != rule_id:
        raise UsageError(f"rule '{rule_id}': {entry.value} must be a subclass of cutlint.api.Rule with that id")
    return rule


def selected(select: Sequence[str] | None, ignore: Sequence[str], extend: Sequence[str] = ()) -> list[Rule]:
    """With None for `select`, the rules that are on by default."""
    named = [*(select or ()), *extend]
    for rule_id in (*(each for each in named if each != ALL), *ignore):
        require(rule_id)
    wanted = installed() if ALL in named else {*named, UNUSED_SUPPRESSION}
    candidates = [rule_id for rule_id in installed() if rule_id not in ignore]
    return [load(each) for each in candidates if each in wanted or (select is None and load(each).on_by_default)]
