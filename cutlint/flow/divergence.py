"""The variables that all threads bring to a loop alike, and that its trips make differ between them."""

from __future__ import annotations

from collections.abc import Iterable

from cutlint.flow import geometry
from cutlint.flow.effects import Assignment, Effect, Operation, Trips, next_value
from cutlint.flow.store import Step
from cutlint.values.provenance import leading_to, made_from
from cutlint.values.terms import Symbol, Term, conjuncts

_THE_THREAD = geometry.THREAD["x"].symbols


def behind(trips: Trips, values: Iterable[Term]) -> set[Symbol]:
    """The symbols that a trip's values are made from, and that depend on the thread on this trip or a later one."""
    sources: dict[Symbol, frozenset[Symbol]] = {}
    fresh = {each for value in values for each in _parts(value)}
    while fresh:
        sources |= {each: _sources(each, trips) for each in fresh}
        fresh = {each for symbol in fresh for each in sources[symbol] if each not in sources}
    return leading_to(sources, lambda each: each.varies)


def _parts(value: Term) -> frozenset[Symbol]:
    """A value that depends on the thread needs no other cause, and behind an accumulator lies most of a kernel."""
    return _THE_THREAD if value.varies else value.symbols


def _sources(symbol: Symbol, trips: Trips) -> frozenset[Symbol]:
    """What is older than the loop has been settled, or is left to the loop around this one."""
    if symbol.varies:
        return frozenset()
    if not symbol.is_from_a_loop:
        return made_from(symbol)
    loop = symbol.key[1]
    while loop and loop is not trips:
        loop = loop.outer
    if loop is None:
        return frozenset()
    later = [next_value(symbol)] if symbol.is_a("carried") else symbol.key[1].ends
    return made_from(symbol).union(*(_parts(each) for each in later if each))


def uniform_tests(trips: Trips, effects: list[Effect]) -> set[Term]:
    """The tests that all threads were taken to pass alike, on the way to a trip's effects.

    One that only guards arithmetic is left out: it stays in the values, as a `select`.
    """
    seen: set[Step] = set()
    for step in (each.path for each in effects if not isinstance(each, Assignment | Operation)):
        while step.parent and step is not trips.path and step not in seen:
            seen.add(step)
            step = step.parent
    conditions = (*trips.ends, *(step.condition for step in seen))
    return {each for condition in conditions for each in conjuncts(condition) if not each.varies}
