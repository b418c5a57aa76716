"""Finds sizes at which a test such as `i < n` lets only a part of a warp pass."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.api import Effect
from cutlint.flow import geometry
from cutlint.flow.geometry import WARP
from cutlint.kernel import inputs, threads
from cutlint.kernel.started import Started, at_multiples, callers_bear_out, search
from cutlint.values import terms, witness
from cutlint.values.substitution import first_trip, substitute
from cutlint.values.terms import ONE, ZERO, Const, Term, apply


class Ragged(NamedTuple):
    """One block of a launch at some sizes, on the first trip of each loop."""

    started: Started
    numbers: dict[Term, Term]
    block: threads.Block
    shown: str  # the sizes, for a message

    def of(self, term: Term) -> Term:
        return substitute(_at_first(self.started, term), self.numbers)

    def role(self, effect: Effect) -> threads.Role:
        return threads.role(self.of(effect.guard), self.block)


def ragged(started: Started, operation: Effect) -> Iterator[Ragged]:
    tests = terms.conjuncts(_at_first(started, operation.guard))
    guard = terms.all_of([each for each in tests if each.varies or all(map(witness.is_input, each.symbols))])
    extents = [started.extent(started.launch.block, axis) for axis in "xyz"]
    for place in _first_and_last_block(started):
        claim = _parts_a_warp(substitute(guard, place), extents)
        found = search(claim, started.given)[0] if all(map(witness.is_input, claim.symbols)) else None
        if found and _is_expected(started, claim) and callers_bear_out(started, claim, started.given) is not False:
            numbers: dict[Term, Term] = {symbol: Const(value) for symbol, value in found.inputs.items()}
            x, y, z = sizes = [found.of(each) or 0 for each in extents]
            numbers |= {index: substitute(number, numbers) for index, number in place.items()}
            if 0 < math.prod(sizes) <= geometry.MAX_THREADS:
                yield Ragged(started, numbers, threads.Block(x, y, z, "launch"), inputs.listed(found.inputs))


def _at_first(started: Started, term: Term) -> Term:
    term = started.on_device(first_trip(term))
    return substitute(term, {each: ZERO for each in term.symbols if each.origin == "iteration"})


def _first_and_last_block(started: Started) -> Iterator[dict[Term, Term]]:
    yield dict.fromkeys(geometry.BLOCK.values(), ZERO)
    yield {index: apply("-", started.extent(started.launch.grid, axis), ONE) for axis, index in geometry.BLOCK.items()}


def _parts_a_warp(guard: Term, extents: list[Term]) -> Term:
    """That a warp's first lane passes and its last does not. If inputs are free, they can make it the first warp."""
    size = apply("*", apply("*", extents[0], extents[1]), extents[2])
    is_fixed = isinstance(size, Const) and not any(map(witness.is_input, guard.symbols))
    parted = []
    for first in range(0, min(size.key, geometry.MAX_THREADS) if is_fixed else 1, WARP):
        last = Const(first + WARP - 1)
        passes, fails = _in_thread(guard, Const(first), extents), terms.negate(_in_thread(guard, last, extents))
        parted.append(terms.all_of([passes, fails, apply("<", last, size)]))
    return terms.any_of(parted)


def _in_thread(term: Term, rank: Term, extents: list[Term]) -> Term:
    row = apply("/", rank, extents[0])
    own = apply("%", rank, extents[0]), apply("%", row, extents[1]), apply("/", row, extents[1])
    return substitute(term, dict(zip(geometry.THREAD.values(), own, strict=True)))


def _is_expected(started: Started, claim: Term) -> bool:
    """Sizes such as a head's are whole warps by custom, unless the host rounds its grid up for them."""
    divided = (each for each in terms.subterms(started.on_host(started.launch.grid.term)) if each.op in ("/", ">>"))
    if any(not each.symbols.isdisjoint(claim.symbols) for each in divided):
        return True
    return search(at_multiples(claim, WARP), at_multiples(started.given, WARP))[0] is not None
