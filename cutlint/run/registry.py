"""Finds the installed rules. One is imported, and the analysis with it, only when it is loaded."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from cutlint import store
from cutlint.errors import UsageError

if TYPE_CHECKING:
    from cutlint.api import Rule

GROUP = "cutlint.rules"
ALL = "all"
_PARSERS = ("clang", "tree_sitter", "tree_sitter_cpp")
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
    from cutlint.api import Rule

    require(rule_id)
    entry = installed()[rule_id]
    try:
        rule = entry.load()()
    except Exception as error:
        raise UsageError(f"rule '{rule_id}' cannot be loaded from {entry.value}: {error!r}") from error
    if not isinstance(rule, Rule) or getattr(rule, "id", None) != rule_id:
        raise UsageError(f"rule '{rule_id}': {entry.value} must be a subclass of cutlint.api.Rule with that id")
    return rule


def code_stamp() -> list[object]:
    """It changes with cutlint, its parsers and the installed rules."""
    packages = (entry.module.partition(".")[0] for entry in installed().values())
    return [*map(repr, installed().values()), *store.code_stamp(["cutlint", *_PARSERS, *packages])]


def selected(
    select: Sequence[str] | None, ignore: Sequence[str], extend: Sequence[str] = (), uses_cache: bool = False
) -> list[str]:
    """Rule ids. With None for `select`, those that are on by default."""
    named = [*(select or ()), *extend]
    for rule_id in (*(each for each in named if each != ALL), *ignore):
        require(rule_id)
    candidates = [rule_id for rule_id in installed() if rule_id not in ignore]
    defaults = _on_by_default(candidates, uses_cache) if select is None else []
    return [each for each in candidates if ALL in named or each in (*named, *defaults, UNUSED_SUPPRESSION)]


def _on_by_default(rule_ids: list[str], uses_cache: bool) -> list[str]:
    """The answer is kept, since to import the rules takes longer than all the rest of a run with nothing to lint."""
    slot = store.Slot(["defaults", sys.prefix, rule_ids], code_stamp()) if uses_cache else None
    found: list[str] | None = slot.load() if slot else None
    if found is None:
        found = [each for each in rule_ids if load(each).on_by_default]
        if slot:
            slot.save(found)
    return found
