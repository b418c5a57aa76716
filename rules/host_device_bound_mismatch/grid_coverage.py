"""Compares a launch's grid with the extent that its kernel checks against."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cutlint.flow import geometry
from cutlint.flow.effects import Access, Operation, Repetition
from cutlint.kernel import buffers
from cutlint.kernel.effects import Launch
from cutlint.kernel.inputs import ORDERINGS
from cutlint.values import guards, terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import assuming, substitute
from cutlint.values.terms import ONE, ZERO, Const, Symbol, Term, apply

from .mismatches import (
    Comparison,
    Mismatch,
    Started,
    assumed_of,
    callers_bear_out,
    in_block,
    in_first_trip,
    of_callers,
    search,
)

_BLOCKS = frozenset(geometry.BLOCK.values())
_PER_THREAD = _BLOCKS.union(geometry.THREAD.values())
_REMAINDERS = ("%", "-", "&")
_SENTINEL = "that the store by the thread at the extent itself is always needed"
_OWN_EXTENTS = "each block of the kernel checks against an extent of its own"


class _Check(NamedTuple):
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


def compare(started: Started) -> Iterator[Comparison]:
    """A grid is too small if the block after its last would have passed all of the kernel's checks of that axis."""
    for axis in "xyz":
        block, grid = geometry.BLOCK[axis], started.extent(started.launch.grid, axis)
        if block in started.kernel.read_sizes and any(part.op in ("/", ">>") for part in terms.subterms(grid)):
            own = [each for each in _checks(started, block, grid) if each.position.symbols & _BLOCKS == {block}]
            checks = [each for each in own if _PER_THREAD.isdisjoint(dependencies(each.extent))]
            if own and not _strides(started, axis) and not any(map(_loops_to, checks)):
                unknown = Comparison(started.place(started.launch.grid), reason=_OWN_EXTENTS)
                yield _compare_axis(started, axis, checks) if checks else unknown


def _checks(started: Started, block: Symbol, grid: Term) -> Iterator[_Check]:
    for test in started.operations:
        if test.op in ORDERINGS and block in dependencies(apply("+", test.left, test.right)):
            yield from filter(None, (_check(started, test, grid, is_index_first) for is_index_first in (True, False)))


def _check(started: Started, test: Operation, grid: Term, is_index_first: bool) -> _Check | None:
    written = (test.left, test.right) if is_index_first else (test.right, test.left)
    sides = tuple(started.on_device(in_first_trip(each)) for each in written)
    index, extent = _solved(*sides)
    is_plain = (index, extent) == sides
    extent, mode = _in_the_grids_mode(extent, grid)
    if not any(map(witness.is_input, extent.symbols)) or not extent.symbols.isdisjoint(_PER_THREAD):
        return None
    has_sentinel = is_plain and _is_a_sentinel_stored(started, *written)
    return _Check(test, index, extent, mode, is_index_first, has_sentinel)


def _is_a_sentinel_stored(started: Started, index: Term, extent: Term) -> bool:
    """Whether the thread at `index == extent` has a store of its own, as for the last of `n + 1` offsets."""
    equal, in_range = apply("==", index, extent), apply("<", index, extent)
    ways = (equal, apply("==", extent, index), terms.all_of([apply("<=", index, extent), terms.negate(in_range)]))
    stores = [each for each in started.kernel.of(Access) if each.is_store and not each.loops]
    tests = {each.guard for each in stores if started.case.reaches(each) and not buffers.is_in("shared", each.address)}
    return any(guards.implies(each, way) and not guards.implies(each, in_range) for each in tests for way in ways)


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
    if extent.op == "-" and not _PER_THREAD.isdisjoint(extent.args[1].symbols):
        return _solved(apply("+", index, extent.args[1]), extent.args[0])
    return index, extent


def _loops_to(check: _Check) -> bool:
    """Whether a thread's loop runs on until it meets the extent, however few blocks there are."""
    counters = [symbol for symbol in check.position.symbols if symbol.origin == "iteration"]
    tested = {each for step in check.test.loops for each in step.condition.symbols}
    return any(
        each.last is None or (not _is_capped(each.last) and _is_bounded_by(each.last, check, tested))
        for each in counters
    )


def _is_bounded_by(last: Term, check: _Check, tested: set[Symbol]) -> bool:
    own = check.test.left.symbols | check.test.right.symbols
    return any(map(witness.is_input, last.symbols & own))


def _is_capped(last: Term) -> bool:
    return any(part.op in ("min", "select") for part in terms.subterms(last))


def _strides(started: Started, axis: str) -> bool:
    """Whether the kernel moves on by the grid's size or by a counter, and so makes up for a small grid."""
    size, block = geometry.GRID_SIZE[axis], geometry.BLOCK[axis]
    for test in started.operations:
        causes = dependencies(apply("+", test.left, test.right)) if test.op in ORDERINGS else set()
        is_open_ended = any(
            each.is_a("carried") and not each.key[1].iteration.last and block in dependencies(each) for each in causes
        )
        if is_open_ended or (block in causes and size in causes and _is_operand(size, test.left, test.right)):
            return True
    return False


def _is_operand(symbol: Symbol, *values: Term) -> bool:
    """Whether values are computed with a symbol, and not just chosen by a test of it."""
    pending, seen = list(values), set()
    while pending:
        if (term := pending.pop()) not in seen:
            seen.add(term)
            pending += term.inputs if isinstance(term, Symbol) else term.args[term.op == "select" :]
    return symbol in seen


def _compare_axis(started: Started, axis: str, checks: list[_Check]) -> Comparison:
    grid, block = started.extent(started.launch.grid, axis), geometry.BLOCK[axis]
    site = started.place(started.launch.grid)
    # `start + 32 <= n` picks a fast path for whole tiles; it is the checks of the start itself that drop work
    cut_offs = [each for each in checks if in_block(each.position, block, ZERO) is ZERO]
    narrower = [each for each in checks if each not in cut_offs and _guards_every_store(started, each)]
    checks = [*cut_offs, *narrower] if cut_offs else checks
    related = [each for each in checks if any(witness.is_input(s) and s in grid.symbols for s in each.extent.symbols)]
    if not related:
        return Comparison(site, reason="the grid is not computed from the extent that the kernel checks")
    if any(
        part.op in ("%", "&", "min") and block in part.symbols
        for each in checks
        for part in terms.subterms(each.position)
    ):
        return Comparison(site, reason="the kernel's index does not grow steadily with the block index")
    check = related[0]
    test, index, extent, mode = check.test, check.position, check.extent, check.mode
    start, step = in_block(index, block, grid), in_block(index, block, ONE)
    dropped = [apply("<", in_block(e.position, block, grid), e.extent) for e in related]
    claim = terms.all_of([*dropped, apply(">", step, ZERO), *_past_the_exempt(started, check, start)])
    if unrelated := _one_sided(claim, step.symbols | extent.symbols, grid):
        return Comparison(site, reason=f"the relation of `{unrelated.label}` to the launch is not known")
    given = assuming(terms.all_of([started.given, started.on_device(test.checked)]), terms.all_of([*mode]))
    found, doubt = search(claim, given, apply(">", grid, ZERO))
    if found is None:
        return Comparison(site, reason=doubt)
    if not witness.find_for_any_constants(terms.all_of([claim, _in_whole_vectors(index, extent)]), given):
        return Comparison(site, reason="the grid falls short only if the size is no multiple of a thread's vector")
    if _knows_the_last_block(started, axis):
        return Comparison(site, reason="the grid falls short, but its last block may take the remainder")
    if _may_handle_the_rest(started, check.checked, axis):
        return Comparison(site, reason="the grid falls short, but other code may handle the remainder")
    if not cut_offs:
        return Comparison(site, reason="the grid falls short, but the kernel only tests whether a tile is whole")
    if callers_bear_out(started, claim, given, unseen_too=True) is False:
        return Comparison(site, reason="the grid falls short, but for no size that its callers or its class give it")
    numbers, host = (found.of(start) or 0, found.of(extent) or 0), started.definition(started.launch.grid)
    assumptions = [assumed_of(found), *(f"that `{each}`" for each in mode[:1]), of_callers(started, claim, given)]
    assumed = " and ".join(filter(None, [*assumptions, _SENTINEL * check.has_sentinel]))
    return Comparison(site, Mismatch("grid", *numbers, found, host, test.span, site, assumed))


def _guards_every_store(started: Started, check: _Check) -> bool:
    """As `i + 1 < n` does where each thread takes the difference of two neighbours."""
    test = apply(check.test.op, check.test.left, check.test.right)
    in_range = test if check.test.op.startswith("<") == check.is_index_first else terms.negate(test)
    paths = [each.path for each in started.kernel.effects if isinstance(each, Access) and each.is_store]
    return bool(paths) and all(in_range in path.known for path in paths)


def _past_the_exempt(started: Started, check: _Check, start: Term) -> Iterator[Term]:
    """If no store is made at some index, as under `i != n - 1`, a grid has to miss more than that one."""
    index = check.test.left if check.is_index_first else check.test.right
    paths = [each.path for each in started.kernel.of(Access) if each.is_store]
    for test in terms.conjuncts(paths[0].guard()) if paths else ():
        if test.op == "!=" and index in test.args and all(test in each.known for each in paths):
            exempt = started.on_device(test.args[test.args[0] is index])
            if exempt.has_symbols and exempt.symbols <= check.extent.symbols:
                yield apply("||", apply("!=", start, exempt), apply("<", apply("+", start, ONE), check.extent))


def _in_whole_vectors(index: Term, extent: Term) -> Term:
    """A kernel that checks only the first element of each thread's several expects whole ones."""
    others: dict[Term, Term] = {
        each: ZERO for each in index.symbols if each in _PER_THREAD or each.origin == "iteration"
    }
    first, second = (substitute(index, {**others, geometry.THREAD["x"]: each}) for each in (ZERO, ONE))
    return apply("==", apply("%", extent, apply("max", apply("-", second, first), ONE)), ZERO)


def _one_sided(claim: Term, on_device: frozenset[Symbol], grid: Term) -> Symbol | None:
    for symbol in terms.symbols_in(claim):
        is_known = witness.is_input(symbol) or witness.is_compile_time(symbol)
        if not is_known or (symbol in on_device) != (symbol in grid.symbols):
            return symbol
    return None


def _knows_the_last_block(started: Started, axis: str) -> bool:
    """Whether a bound is chosen, or a branch taken, by comparing the block's index with the grid's size."""
    block, grid = geometry.BLOCK[axis], started.extent(started.launch.grid, axis)
    used = [term for each in started.operations for term in (each.left, each.right, *each.path.known)]
    tests = [each for each in terms.subterms(*used) if each.op in terms.NEGATED and block in each.symbols]
    sizes = [
        each for each in terms.symbols_in(*tests) if each is geometry.GRID_SIZE[axis] or started.on_device(each) is grid
    ]
    return any(each.symbols == {block, size} and set(each.args) != {block, size} for each in tests for size in sizes)


def _may_handle_the_rest(started: Started, extent: Term, axis: str) -> bool:
    """Whether either side takes a remainder of the extent, or a loop or another launch starts where this grid ends."""
    if _host_loops_on(started, extent, axis):
        return True
    inputs = frozenset(filter(witness.is_input, extent.symbols))
    host = [each for each in started.host.effects if isinstance(each, Operation) and each.op in _REMAINDERS]
    for each in host:
        is_rest = each.op != "-" or inputs & started.on_host(each.right).symbols
        if is_rest and started.on_host(each.left) is extent and not _is_only_checked(each, started):
            return True
    for each in (each for each in started.operations if each.op in _REMAINDERS):
        whole, taken = started.on_device(each.left), started.on_device(each.right)
        if whole.has_symbols and whole.symbols <= extent.symbols and (each.op != "-" or inputs & taken.symbols):
            return True
    others = [each for each in started.host.effects if isinstance(each, Launch) and each.span != started.launch.span]
    passed = terms.subterms(*(given.term for other in others for given in other.arguments))
    return terms.member(started.launch.grid.term, axis) in set(passed)


def _host_loops_on(started: Started, extent: Term, axis: str) -> bool:
    grid = terms.unwrapped(started.extent(started.launch.grid, axis))
    tests = (started.on_host(each.trips.test) for each in started.host.of(Repetition))
    sides = (each.args for each in tests if each.op in terms.NEGATED)
    return any(extent in each and grid in set(terms.subterms(*each)) for each in sides)


def _is_only_checked(operation: Operation, started: Started) -> bool:
    """A remainder that a callee tests before it throws is a check, which the inputs have passed."""
    rest = apply(operation.op, operation.left, operation.right)
    return operation.frame is not started.launch.frame and rest in set(terms.subterms(started.launch.checked))
