"""Finds a grid that is rounded up for a kernel that never checks its index."""

from __future__ import annotations

from collections.abc import Iterator

from cutlint.flow import geometry, memory
from cutlint.flow.effects import Access
from cutlint.kernel.inputs import ORDERINGS, may_be_padded, may_be_padded_by_its_callers, may_be_padded_by_its_class
from cutlint.kernel.model import model_of
from cutlint.kernel.started import Started, assumed_of, callers_bear_out, search
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.terms import ONE, WRAPS, ZERO, Symbol, Term, apply

from .mismatches import Comparison, Mismatch, in_block

_NOT_PADDED = "that the buffer is not padded to whole blocks"
_MAY_BE_MEANT = (
    "the grid is rounded up and the kernel checks no index, but it only reads there, or its callers pass whole blocks"
)


def compare(started: Started) -> Iterator[Comparison]:
    for axis in "xyz":
        block, grid = geometry.BLOCK[axis], started.extent(started.launch.grid, axis)
        division = next((each for each in terms.subterms(grid) if each.op == "/"), None)
        if division and block in started.kernel.read_sizes and not _is_checked(started, block):
            total, share = _without_rounding(division.args[0]), division.args[1]
            accesses = [each for each in started.kernel.effects if isinstance(each, Access)]
            unchecked = [each for each in accesses if total.has_symbols and _goes_by_thread(started, each, axis, share)]
            if unchecked:
                yield _compare(started, unchecked, block, grid, total, share)


def _is_checked(started: Started, block: Symbol) -> bool:
    """Whether anything that comes from the block's index is compared, tested or asserted."""
    compared = [side for each in started.operations if each.op in ORDERINGS for side in (each.left, each.right)]
    known = {test for each in started.kernel.effects if started.case.reaches(each) for test in each.path.known}
    tested = [each for each in known if started.case.test(each) is not terms.TRUE]  # `kIsEven || i < n`
    return any(block in dependencies(each) for each in (*compared, *tested, started.kernel.checked))


def _is_picked_by_a_flag(started: Started, block: Symbol) -> bool:
    """Whether another instance checks its index, and the host picks this one by something other than the size."""
    known = {test for each in started.kernel.effects for test in each.path.known}
    sizes = started.on_host(started.launch.grid.term).symbols
    tests = terms.conjuncts(started.on_host(started.launch.guard))
    flags = [each for each in tests if sizes.isdisjoint(each.symbols) and not witness.is_fixed(each)]
    return bool(flags) and any(block in dependencies(each) for each in known)


def _without_rounding(dividend: Term) -> Term:
    """The `n` in `n + 255`, `n + step - 1` and `n - 1`."""
    while dividend.op in WRAPS or (dividend.op in ("+", "-") and witness.is_fixed(dividend.args[1])):
        dividend = dividend.args[0]
    return dividend


def _goes_by_thread(started: Started, access: Access, axis: str, share: Term) -> bool:
    """Whether an argument's memory is indexed with `block * share + thread`, and nothing keeps that in range."""
    block, thread = geometry.BLOCK[axis], geometry.THREAD[axis]
    roots = {each.root for each in terms.addends(access.pointer)[0].symbols}
    if not roots or not roots <= set(started.kernel.parameters) or not started.case.reaches(access):
        return False
    address = started.on_device(apply("+", access.pointer, access.offset))
    parts = [each for each in terms.subterms(address) if {block, thread} <= each.symbols]
    divided = {each.args[0] for each in parts if each.op in ("/", ">>")}
    if any(each.op == "min" or (each.op in ("%", "&") and each.args[0] not in divided) for each in parts):
        return False
    return any(in_block(each, block, ONE) is share and in_block(each, block, ZERO) is ZERO for each in parts)


def _asks_for_room(test: Term, grid: Term, total: Term) -> bool:
    """As `capacity >= blocks * 256` does."""
    quotients = {each for each in terms.subterms(grid) if each.op == "/"}
    others = test.symbols - total.symbols - grid.symbols
    return not quotients.isdisjoint(terms.subterms(test)) and not all(map(witness.is_fixed, others))


def _may_be_padded(started: Started, buffer: Term, total: Term) -> bool:
    others = (may_be_padded_by_its_class, may_be_padded_by_its_callers)
    return may_be_padded(buffer, total) or any(e(model_of(started.viewer), started.host, buffer, total) for e in others)


def _compare(
    started: Started, accesses: list[Access], block: Symbol, grid: Term, total: Term, share: Term
) -> Comparison:
    site, covered = started.place(started.launch.grid), apply("*", grid, share)
    claim = terms.all_of([apply(">", total, ZERO), apply(">", covered, total)])
    found, doubt = search(claim, started.given)
    if found is None:
        return Comparison(site, reason=doubt)
    if not any(each.is_store for each in accesses) or callers_bear_out(started, claim, started.given) is False:
        return Comparison(site, reason=_MAY_BE_MEANT)
    written = [started.on_device(memory.split(each.pointer)[0]) for each in accesses if each.is_store]
    if all(_may_be_padded(started, each, total) for each in written):
        return Comparison(site, reason="the kernel checks no index, but its buffer may have room for whole blocks")
    if any(_asks_for_room(each, grid, total) for each in terms.conjuncts(started.given)):
        return Comparison(site, reason="the kernel checks no index, but the host compares whole blocks with a size")
    if _is_picked_by_a_flag(started, block):
        return Comparison(
            site, reason="this instance checks no index, but the flag that picks it may mean whole blocks"
        )
    assumed = " and ".join(filter(None, [_NOT_PADDED, assumed_of(found)]))
    numbers, host = (found.of(total) or 0, found.of(covered) or 0), started.definition(started.launch.grid)
    return Comparison(site, Mismatch("surplus", *numbers, found, host, accesses[0].span, site, assumed))
