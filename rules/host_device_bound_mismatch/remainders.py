"""The signs that other code takes the work which a launch leaves over."""

from __future__ import annotations

from cutlint.flow import geometry
from cutlint.flow.effects import Operation, Repetition
from cutlint.kernel.effects import Launch
from cutlint.kernel.started import Started
from cutlint.values import terms, witness
from cutlint.values.terms import Term, apply

_REMAINDERS = ("%", "-", "&")


def knows_the_last_block(started: Started, axis: str) -> bool:
    """Whether a bound is chosen, or a branch taken, by comparing the block's index with the grid's size."""
    block, grid = geometry.BLOCK[axis], started.extent(started.launch.grid, axis)
    used = [term for each in started.operations for term in (each.left, each.right, *each.path.known)]
    tests = [each for each in terms.subterms(*used) if each.op in terms.NEGATED and block in each.symbols]
    sizes = [
        each for each in terms.symbols_in(*tests) if each is geometry.GRID_SIZE[axis] or started.on_device(each) is grid
    ]
    return any(each.symbols == {block, size} and set(each.args) != {block, size} for each in tests for size in sizes)


def may_handle_the_rest(started: Started, extent: Term, axis: str) -> bool:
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
