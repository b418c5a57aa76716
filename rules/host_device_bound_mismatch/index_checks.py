"""The tests by which a kernel keeps its threads to an extent."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cutlint.flow import geometry
from cutlint.flow.effects import Access, Operation
from cutlint.kernel import buffers
from cutlint.kernel.inputs import ORDERINGS
from cutlint.kernel.started import Started
from cutlint.values import guards, terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import substitute
from cutlint.values.terms import ONE, ZERO, Const, Symbol, Term, apply

from .mismatches import in_first_trip

PER_THREAD = frozenset([*geometry.BLOCK.values(), *geometry.THREAD.values()])
SENTINEL = "that the store by the thread at the extent itself is always needed"


class Check(NamedTuple):
    """An `index < extent` that decides whether a thread does its work.

    `index <= extent` is read in the same way. It may only be too lax, and then a larger grid would do harm. The extent
    is one more only if some store is for the thread at `extent` alone.
    """

    test: Operation
    position: Term
    checked: Term  # the extent, as the test has it
    mode: tuple[Term, ...]  # the switches under which it has this extent
    is_index_first: bool
    has_sentinel: bool

    @property
    def extent(self) -> Term:
        return apply("+", self.checked, Const(self.has_sentinel))


def checks_of(started: Started, block: Symbol, grid: Term) -> Iterator[Check]:
    for test in started.operations:
        if test.op in ORDERINGS and block in dependencies(apply("+", test.left, test.right)):
            yield from filter(None, (_check(started, test, grid, is_index_first) for is_index_first in (True, False)))


def _check(started: Started, test: Operation, grid: Term, is_index_first: bool) -> Check | None:
    written = (test.left, test.right) if is_index_first else (test.right, test.left)
    sides = tuple(started.on_device(in_first_trip(each)) for each in written)
    index, extent = _solved(*sides)
    is_plain = (index, extent) == sides
    extent, mode = _in_the_grids_mode(extent, grid)
    if not any(map(witness.is_input, extent.symbols)) or not extent.symbols.isdisjoint(PER_THREAD):
        return None
    has_sentinel = is_plain and _is_a_sentinel_stored(started, *written)
    return Check(test, index, extent, mode, is_index_first, has_sentinel)


def _is_a_sentinel_stored(started: Started, index: Term, extent: Term) -> bool:
    """Whether the thread at `index == extent` has a store of its own, as for the last of `n + 1` offsets."""
    equal, in_range = apply("==", index, extent), apply("<", index, extent)
    ways = (equal, apply("==", extent, index), terms.all_of([apply("<=", index, extent), terms.negate(in_range)]))
    stores = [each for each in started.kernel.of(Access) if each.is_store and started.case.reaches(each)]
    stores = [each for each in stores if not buffers.is_in("shared", each.address)]
    tests = {each.guard for each in stores if not each.loops}
    own = [each for each in tests if any(guards.implies(each, way) for way in ways)]
    own += [each.guard for each in stores if _chooses_by(each, ways[:2])]
    admitted = (each for each in stores if apply("<=", index, extent) in each.path.known)
    own += [each.guard for each in admitted if in_range in terms.subterms(each.stored or ZERO)]  # `i < n ? x[i] : 0`
    return any(not guards.implies(each, in_range) for each in own)


def _chooses_by(store: Access, tests: tuple[Term, ...]) -> bool:
    """As in `offsets[i] = i == n ? total : sums[i]`."""
    parts = terms.subterms(store.address, store.stored or ZERO, store.guard)
    return any(each.op == "select" and (each.args[0] in tests or each.args[0].negated in tests) for each in parts)


def _in_the_grids_mode(extent: Term, grid: Term) -> tuple[Term, tuple[Term, ...]]:
    """Of `is_ragged ? lengths[batch] : length`, the arm that the grid is computed from, with its condition."""
    inputs = frozenset(filter(witness.is_input, grid.symbols))
    for choice in terms.subterms(extent):
        if choice.op == "select" and not choice.args[0].varies and grid.symbols.isdisjoint(choice.args[0].symbols):
            test, yes, no = choice.args
            if inputs.isdisjoint(yes.symbols) != inputs.isdisjoint(no.symbols):
                test, arm = (terms.negate(test), no) if inputs.isdisjoint(yes.symbols) else (test, yes)
                rest, mode = _in_the_grids_mode(substitute(extent, {choice: arm}), grid)
                return rest, (test, *mode)
    return extent, ()


def _solved(index: Term, extent: Term) -> tuple[Term, Term]:
    """`i < min(tile, n - start)` is a check of `start + i` against `n`."""
    if extent.op == "min":
        rest = [each for each in extent.args if not witness.is_fixed(each)]
        return _solved(index, rest[0]) if len(rest) == 1 else (index, extent)
    if extent.op == "unsigned":
        return _solved(index, extent.args[0])
    if extent.op == "-" and not PER_THREAD.isdisjoint(extent.args[1].symbols):
        return _solved(apply("+", index, extent.args[1]), extent.args[0])
    return index, extent


def in_whole_vectors(index: Term, extent: Term) -> Term:
    """A kernel that checks only the first element of each thread's several expects whole ones."""
    return apply("==", apply("%", extent, apply("max", _step(index, geometry.THREAD["x"]), ONE)), ZERO)


def checks_each_element(index: Term) -> bool:
    return any(each.origin == "iteration" and _step(index, each) is ONE for each in index.symbols)


def _step(index: Term, counter: Symbol) -> Term:
    first: dict[Term, Term] = {each: ZERO for each in index.symbols if each in PER_THREAD or each.origin == "iteration"}
    return apply("-", substitute(index, {**first, counter: ONE}), substitute(index, first))
