"""Loops that wait for a place in memory to change."""

from __future__ import annotations

from cutlint.flow import memory
from cutlint.flow.effects import Access, Repetition, Trips, next_value
from cutlint.flow.evaluator import Trace
from cutlint.kernel import buffers
from cutlint.syntax.source import remembered
from cutlint.values import terms
from cutlint.values.provenance import dependencies
from cutlint.values.terms import Symbol, Term


def ends_by(trips: Trips, address: Term) -> bool:
    """Whether what is read at an address can decide on another trip, by itself or through a variable."""
    roots = {each.root for each in memory.split(address)[0].symbols}
    causes: frozenset[Symbol] = frozenset()
    fresh = dependencies(terms.tuple_of(*trips.ends))
    while fresh and roots.isdisjoint(fresh):
        causes |= fresh
        following = (next_value(each) for each in fresh if each.is_a("carried"))
        fresh = dependencies(terms.tuple_of(*filter(None, following))) - causes
    return bool(fresh)


@remembered
def on_shared_memory(trace: Trace) -> list[Repetition]:
    """Those that do nothing else there. They can hold one role back for another."""
    found = []
    for loop in (each for each in trace.of(Repetition) if each.trips.iteration.last is None):
        uses = (each for each in trace.effects[loop.start : loop.order] if isinstance(each, Access))
        addresses = {each.address for each in uses if buffers.is_in("shared", each.address)}
        found += [loop] if addresses and all(ends_by(loop.trips, each) for each in addresses) else []
    return found
