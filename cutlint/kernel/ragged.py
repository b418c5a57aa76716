"""Finds sizes at which a test such as `i < n` lets only a part of a warp, or of a block, pass."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple

from cutlint.flow import geometry
from cutlint.flow.effects import Effect
from cutlint.flow.geometry import WARP
from cutlint.kernel import inputs, threads
from cutlint.kernel.started import (
    Started,
    admits_multiples,
    callers_bear_out,
    holds_at_multiples,
    may_be_a_multiple,
    search,
)
from cutlint.values import terms, witness
from cutlint.values.substitution import assuming, first_trip, substitute
from cutlint.values.terms import ONE, ZERO, Const, Term, apply

Numbers = dict[Term, Term]
_INDICES = ("thread", "launch", "iteration")


class Ragged(NamedTuple):
    """One block of a launch at some sizes, on one trip of each loop, on its way to one effect."""

    started: Started
    chosen: Term  # the tests on that way that all threads pass alike, so that no other arm of them is run
    numbers: Numbers
    block: threads.Block
    remark: str  # the sizes, for the end of a message

    def role(self, effect: Effect) -> threads.Role:
        guard = first_trip(assuming(effect.guard, self.chosen))
        return threads.role(_at(self.started.on_device(guard), self.numbers), self.block)


def ragged(started: Started, effect: Effect, group: Literal["warp", "block"]) -> Iterator[Ragged]:
    tests = terms.conjuncts(started.on_device(first_trip(effect.guard)))
    guard = terms.all_of([each for each in tests if each.varies or all(map(witness.is_input, each.symbols))])
    if not all(each.origin in _INDICES or witness.is_input(each) for each in guard.symbols):
        return
    extents = [started.extent(started.launch.block, axis) for axis in "xyz"]
    for block, trips in product(_first_and_last_block(started), _first_and_last_trips(started, effect)):
        place = block | {counter: substitute(last, block) for counter, last in trips.items()}
        is_later = [apply(">", each, ZERO) for each in block.values() if each is not ZERO]
        claim = terms.all_of([_parts(_at(guard, place), extents, group), terms.any_of(is_later or [terms.TRUE])])
        sizes = _at_a_witness(started, effect, claim, place, extents)
        if sizes and _is_expected(sizes, effect, claim):
            yield sizes


def _at_a_witness(started: Started, effect: Effect, claim: Term, place: Numbers, extents: list[Term]) -> Ragged | None:
    found = search(claim, started.given)[0] if all(map(witness.is_input, claim.symbols)) else None
    if (
        not found
        or may_be_a_multiple(started, found.inputs)
        or callers_bear_out(started, claim, started.given) is False
    ):
        return None
    numbers: Numbers = {symbol: Const(value) for symbol, value in found.inputs.items()}
    numbers |= {index: substitute(number, numbers) for index, number in place.items()}
    x, y, z = (found.of(each) or 0 for each in extents)
    block, remark = threads.Block(x, y, z, "launch"), f", at {inputs.listed(found.inputs)}" if found.inputs else ""
    chosen = terms.all_of([each for each in terms.conjuncts(effect.guard) if not each.varies])
    return Ragged(started, chosen, numbers, block, remark) if 0 < block.size <= geometry.MAX_THREADS else None


def _at(term: Term, numbers: Numbers) -> Term:
    first: Numbers = {each: ZERO for each in term.symbols if each.origin == "iteration"}
    return substitute(term, first | numbers)


def _first_and_last_block(started: Started) -> Iterator[Numbers]:
    yield dict.fromkeys(geometry.BLOCK.values(), ZERO)
    yield {index: apply("-", started.extent(started.launch.grid, axis), ONE) for axis, index in geometry.BLOCK.items()}


def _first_and_last_trips(started: Started, effect: Effect) -> Iterator[Numbers]:
    """The last is that of the first thread. What a loop carries along is known only on its first trip."""
    yield {}
    first_thread: Numbers = dict.fromkeys(geometry.THREAD.values(), ZERO)
    symbols = terms.symbols_in(effect.guard)
    carrying = {each.key[1].iteration for each in symbols if each.is_a("carried")}
    for counter in (each for each in symbols if each.origin == "iteration" and each not in carrying):
        if counter.last and counter.last.varies and counter.reaches_last:
            yield {counter: apply("max", _at(started.on_device(first_trip(counter.last)), first_thread), ZERO)}


def _parts(guard: Term, extents: list[Term], group: Literal["warp", "block"]) -> Term:
    """That just one of a group's first and last thread passes. Inputs that are free can make it the first warp."""
    size = apply("*", apply("*", extents[0], extents[1]), extents[2])
    is_fixed = isinstance(size, Const) and not any(map(witness.is_input, guard.symbols))
    starts = range(0, min(size.key, geometry.MAX_THREADS) if is_fixed else 1, WARP)
    warps: list[tuple[Term, Term]] = [(Const(each), Const(each + WARP - 1)) for each in starts]
    return terms.any_of(
        [
            apply("&&", apply("!=", *(_in_thread(guard, each, extents) for each in ends)), apply("<", ends[1], size))
            for ends in (warps if group == "warp" else [(ZERO, apply("-", size, ONE))])
        ]
    )


def _in_thread(test: Term, rank: Term, extents: list[Term]) -> Term:
    row = apply("/", rank, extents[0])
    own = apply("%", rank, extents[0]), apply("%", row, extents[1]), apply("/", row, extents[1])
    return terms.truth(substitute(test, dict(zip(geometry.THREAD.values(), own, strict=True))))


def _is_expected(sizes: Ragged, effect: Effect, claim: Term) -> bool:
    """Sizes such as a head's are whole warps by custom, unless the host rounds its grid up or rules those out."""
    started, passing = sizes.started, sizes.role(effect).threads
    divided = (each for each in terms.subterms(started.on_host(started.launch.grid.term)) if each.op in ("/", ">>"))
    if passing == threads.in_whole_warps(passing) or any(e.symbols & claim.symbols for e in divided):
        return True
    return not admits_multiples(started.given, claim, WARP) or holds_at_multiples(claim, started.given, WARP)
