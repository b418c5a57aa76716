"""The variables that all threads bring to a loop alike, and that its trips make differ between them."""

from __future__ import annotations

from collections.abc import Iterable

from cutlint.flow.effects import Effect, Trips, next_value
from cutlint.flow.store import Step
from cutlint.values.provenance import dependencies
from cutlint.values.terms import Symbol, Term


def carried_into(values: Iterable[Term]) -> set[Symbol]:
    """The carried variables that values are made from, on this trip or an earlier one."""
    found: set[Symbol] = set()
    while fresh := {each for value in values for each in dependencies(value) if each.is_a("carried")} - found:
        found |= fresh
        values = list(filter(None, map(next_value, fresh)))
    return found


def shows(value: Term) -> bool:
    """Whether a value depends on the thread, on the first trip or a later one."""
    return value.varies or any(each and each.varies for each in map(next_value, carried_into([value])))


def tests_in(trips: Trips, effects: list[Effect]) -> set[Term]:
    """The conditions that decide which of a trip's effects a thread runs."""
    seen: set[Step] = set()
    for effect in effects:
        step = effect.path
        while step.parent and step is not trips.path and step not in seen:
            seen.add(step)
            step = step.parent
    return {*trips.ends, *(step.condition for step in seen)}
