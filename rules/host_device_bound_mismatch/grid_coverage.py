"""Compares a launch's grid with the extent that its kernel checks against."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cutlint.flow import geometry
from cutlint.flow.effects import Access
from cutlint.kernel.inputs import ORDERINGS, is_size
from cutlint.kernel.started import Started, assumed_of, callers_bear_out, may_be_a_multiple, of_callers, search
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import assuming, substitute
from cutlint.values.terms import ONE, ZERO, Const, Symbol, Term, apply

from .index_checks import PER_THREAD, SENTINEL, Check, checks_each_element, checks_of, in_whole_vectors
from .mismatches import Comparison, Mismatch, in_block
from .remainders import knows_the_last_block, may_handle_the_rest

_BLOCKS = frozenset(geometry.BLOCK.values())
_OWN_EXTENTS = "each block of the kernel checks against an extent of its own"


def compare(started: Started) -> Iterator[Comparison]:
    """A grid is too small if the block after its last would have passed all of the kernel's checks of that axis."""
    for axis in "xyz":
        block, grid = geometry.BLOCK[axis], started.extent(started.launch.grid, axis)
        if block in started.kernel.read_sizes and any(part.op in ("/", ">>") for part in terms.subterms(grid)):
            own = [each for each in checks_of(started, block, grid) if each.position.symbols & _BLOCKS == {block}]
            checks = [each for each in own if PER_THREAD.isdisjoint(dependencies(each.extent))]
            if own and not _strides(started, axis) and not any(map(_loops_to, checks)):
                unknown = Comparison(started.place(started.launch.grid), reason=_OWN_EXTENTS)
                yield _compare_axis(started, axis, checks) if checks else unknown
            elif not own and (size := _unknown_dividend(started, grid)) and not _strides(started, axis):
                reason = f"the grid is rounded down from `{size.label}`, which may be whole blocks"
                yield Comparison(started.place(started.launch.grid), reason=reason)


def _unknown_dividend(started: Started, grid: Term) -> Symbol | None:
    """A size that may have been rounded by code that is not followed, and that the kernel is given too."""
    size = terms.unwrapped(grid.args[0]) if (grid := terms.unwrapped(grid)).op in ("/", ">>") else None
    is_passed = any(started.on_host(each.term) is size for each in started.launch.arguments)
    return size if isinstance(size, Symbol) and size.origin == "unknown" and is_size(size) and is_passed else None


def _loops_to(check: Check) -> bool:
    """Whether a thread's loop runs on until it meets the extent, however few blocks there are."""
    counters = [symbol for symbol in check.position.symbols if symbol.origin == "iteration"]
    return not _is_for_a_tail(check) and any(
        each.last is None or (not _is_capped(each.last) and _is_bounded_by(each.last, check)) for each in counters
    )


def _is_for_a_tail(check: Check) -> bool:
    """Whether only the thread that is near the extent comes to it, as in the `else` of `i + 3 < n`."""
    extent = check.test.right if check.is_index_first else check.test.left
    tests = (each for each in check.test.path.known if each.op in (">", ">=") and each.args[1] is extent)
    return any(not _BLOCKS.isdisjoint(each.args[0].symbols) for each in tests)


def _is_bounded_by(last: Term, check: Check) -> bool:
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


def _compare_axis(started: Started, axis: str, checks: list[Check]) -> Comparison:
    grid, block = started.extent(started.launch.grid, axis), geometry.BLOCK[axis]
    site = started.place(started.launch.grid)
    # `start + 32 <= n` picks a fast path for whole tiles; it is the checks of the start itself that drop work
    cut_offs = [each for each in checks if in_block(each.position, block, ZERO) is ZERO]
    narrower = [each for each in checks if each not in cut_offs and _guards_every_store(started, each)]
    checks = [*cut_offs, *narrower] if cut_offs else checks
    straight = _computed_from(grid, checks)
    crossed = [] if straight else _crossed(started, axis, checks)
    related = straight or crossed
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
    claim = terms.all_of([*dropped, apply(">", step, ZERO), *_past_the_exempt(started, check, block, grid)])
    swapped = frozenset(filter(witness.is_input, extent.symbols | grid.symbols if crossed else ()))
    if unrelated := _one_sided(claim, step.symbols | extent.symbols | swapped, grid.symbols | swapped):
        return Comparison(site, reason=f"the relation of `{unrelated.label}` to the launch is not known")
    start = apply("+", start, _overlap(started, check, block))
    claim = terms.all_of([claim, apply("<", start, extent)])
    given = assuming(terms.all_of([started.given, started.on_device(test.checked)]), terms.all_of([*mode]))
    found, doubt = search(claim, given, apply(">", grid, ZERO))
    if found is None:
        return Comparison(site, reason=doubt)
    has_a_tail = any(checks_each_element(each.position) for each in related)
    is_odd = has_a_tail and not may_be_a_multiple(started, found.inputs)
    is_whole = terms.TRUE if is_odd else in_whole_vectors(index, extent)
    if not witness.find_for_any_constants(terms.all_of([claim, is_whole]), given):
        return Comparison(site, reason="the grid falls short only if the size is no multiple of a thread's vector")
    if knows_the_last_block(started, axis):
        return Comparison(site, reason="the grid falls short, but its last block may take the remainder")
    if may_handle_the_rest(started, check.checked, axis):
        return Comparison(site, reason="the grid falls short, but other code may handle the remainder")
    if not cut_offs:
        return Comparison(site, reason="the grid falls short, but the kernel only tests whether a tile is whole")
    if callers_bear_out(started, claim, given, unseen_too=True) is False:
        return Comparison(site, reason="the grid falls short, but for no size that its callers or its class give it")
    numbers, host = (found.of(start) or 0, found.of(extent) or 0), started.definition(started.launch.grid)
    assumptions = [assumed_of(found), *(f"that `{each}`" for each in mode[:1]), of_callers(started, claim, given)]
    assumed = " and ".join(filter(None, [*assumptions, SENTINEL * check.has_sentinel]))
    words = {"remark": f" along {axis}, which is sized by another axis's extent"} if crossed else {}
    return Comparison(site, Mismatch("grid", *numbers, found, host, test.span, site, assumed, words=words))


def _overlap(started: Started, check: Check, block: Symbol) -> Term:
    """How far a block's last thread reaches into the next block's part, as where tiles have a halo."""
    last: dict[Term, Term] = {
        geometry.THREAD[e]: apply("-", started.extent(started.launch.block, e), ONE) for e in "xyz"
    }
    position, comes = (substitute(each, last) for each in (check.position, started.on_device(check.test.guard)))
    reach = apply("+", in_block(position, block, ZERO), ONE)
    overlap = apply("max", apply("-", reach, in_block(check.position, block, ONE)), ZERO)
    is_known = all(map(witness.is_input, overlap.symbols))
    return overlap if is_known and comes is not terms.FALSE else ZERO


def _computed_from(grid: Term, checks: Iterable[Check]) -> list[Check]:
    return [each for each in checks if any(map(witness.is_input, each.extent.symbols & grid.symbols))]


def _crossed(started: Started, axis: str, checks: list[Check]) -> list[Check]:
    """The checks of an axis whose extent has sized another axis, and the other way round."""
    own = started.extent(started.launch.grid, axis)
    for other in "xyz".replace(axis, ""):
        theirs = started.extent(started.launch.grid, other)
        tests = [
            e
            for e in checks_of(started, geometry.BLOCK[other], theirs)
            if geometry.BLOCK[axis] not in e.position.symbols
        ]
        if _computed_from(own, tests) and not _computed_from(theirs, tests):
            return _computed_from(theirs, checks)
    return []


def _guards_every_store(started: Started, check: Check) -> bool:
    """As `i + 1 < n` does where each thread takes the difference of two neighbours."""
    test = apply(check.test.op, check.test.left, check.test.right)
    in_range = test if check.test.op.startswith("<") == check.is_index_first else terms.negate(test)
    paths = [each.path for each in started.kernel.effects if isinstance(each, Access) and each.is_store]
    return bool(paths) and all(in_range in path.known for path in paths)


def _past_the_exempt(started: Started, check: Check, block: Symbol, grid: Term) -> Iterator[Term]:
    """If no store is made at some index, as under `i != n - 1` or `i < j`, a grid has to miss more than that."""
    paths = [each.path for each in started.kernel.of(Access) if each.is_store]
    common = (e for e in terms.conjuncts(paths[0].guard()) if all(e in path.known for path in paths)) if paths else ()
    misses_more = apply("<", apply("+", in_block(check.position, block, grid), ONE), check.extent)
    for test in (each for each in common if block in each.symbols):
        if test.op == "!=":
            stores = in_block(started.on_device(test), block, grid)
            if stores.has_symbols and stores.symbols <= check.extent.symbols | grid.symbols:
                yield apply("||", stores, misses_more)
        elif least := _least_of_another_axis(test, block):
            yield apply("<", in_block(started.on_device(least), block, grid), check.extent)


def _least_of_another_axis(test: Term, block: Symbol) -> Term | None:
    """Where a test keeps this axis's index below another's, as in a triangle: the least that the other can be."""
    if test.op not in ORDERINGS:
        return None
    lower, upper = test.args if test.op.startswith("<") else test.args[::-1]
    if upper.op == "-" and block in upper.args[1].symbols:  # `j - i > 0`
        lower, upper = apply("+", lower, upper.args[1]), upper.args[0]
    is_between_axes = lower.symbols & _BLOCKS == {block} and bool(upper.symbols & _BLOCKS - {block})
    return apply("+", lower, Const(len(test.op) == 1)) if is_between_axes and block not in upper.symbols else None


def _one_sided(claim: Term, on_device: frozenset[Symbol], on_host: frozenset[Symbol]) -> Symbol | None:
    for symbol in terms.symbols_in(claim):
        is_known = witness.is_input(symbol) or witness.is_compile_time(symbol)
        if not is_known or (symbol in on_device) != (symbol in on_host):
            return symbol
    return None
