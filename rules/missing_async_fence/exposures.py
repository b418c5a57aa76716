"""For each reader in the async proxy, the ordinary writes that it sees, and what fences them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cutlint.api import Effect
from cutlint.flow import memory
from cutlint.flow.effects import Access
from cutlint.flow.geometry import WARP
from cutlint.flow.store import Step
from cutlint.kernel import buffers, threads
from cutlint.kernel.buffers import Buffer
from cutlint.kernel.effects import BulkCopy, Fence, Issue, Sync
from cutlint.kernel.instances import Case
from cutlint.kernel.order import signals, uses
from cutlint.kernel.order.ways import Cover, Order, Way
from cutlint.syntax.source import remembered
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.ranges import Range, range_of
from cutlint.values.substitution import substitute
from cutlint.values.terms import Term, apply


class Exposure(NamedTuple):
    """`barrier` is the first after the write.

    A fence that all threads make only after the last one is `late` for a TMA store.
    """

    write: Effect
    cover: Cover
    barrier: Effect | None = None
    late: Effect | None = None


def is_reader(effect: Effect) -> bool:
    return (isinstance(effect, BulkCopy) and effect.is_store) or (isinstance(effect, Issue) and bool(effect.operands))


def read_by(order: Order, reader: Effect) -> set[Buffer]:
    if isinstance(reader, BulkCopy):
        return set(buffers.buffers(reader.shared))
    operands = reader.operands if isinstance(reader, Issue) else ()
    views = [view for each in operands for view in buffers.views(each)]
    described = [symbol for each in operands if not buffers.views(each) for symbol in dependencies(each)]
    found = {each.buffer for each in views} - _in_registers(order)
    return found | {Buffer(each) for each in described if each.origin == "shared" and each.key != "dynamic"}


@remembered
def _in_registers(order: Order) -> set[Buffer]:
    filled = [view for each in order.where(_is_write) for view in buffers.views(getattr(each, "address", terms.ZERO))]
    return {each.buffer for each in filled if each.space == "fragment"}


@remembered
def _writes_to(order: Order, own: frozenset[Buffer]) -> list[Effect]:
    writes = (each for each in order.where(_is_write) if buffers.buffers(getattr(each, "address", None)) & own)
    return [each for each in writes if not _is_for_a_copy(order, each)]


def _is_write(effect: Effect) -> bool:
    is_store = isinstance(effect, Access) and effect.is_store and effect.manner != "cp.async"
    return is_store and getattr(getattr(effect, "address", None), "step", "") != "data()"


def exposures(order: Order, reader: Effect) -> Iterator[Exposure]:
    writes = _writes_to(order, frozenset(read_by(order, reader)))
    writes = [each for each in writes if not (each.shares_no_block_with(reader) or _lies_apart(order, each, reader))]
    of_others = [each for each in writes if each.excludes(reader, by_thread=True)]
    before = [each for each in writes if each.order < reader.order and not each.excludes(reader, by_thread=True)]
    barriers = order.on(Way(order.start, reader), _is_barrier)
    # A write after the last barrier is taken to fill the next stage of the buffer.
    settled = [each for each in before if barriers and each.order < barriers[-1].order] or before
    yield from (_in_one_role(order, each, reader) for each in _last_ones(settled))
    yield from (
        found
        for each in of_others
        if each.order < reader.order or not settled
        for found in _across_roles(order, each, reader)
    )


def _lies_apart(order: Order, write: Effect, reader: Effect) -> bool:
    """Whether the offsets show that a copy takes none of the bytes that are written, as of another row."""
    if not (
        isinstance(write, Access) and isinstance(reader, BulkCopy) and write.size and reader.shared and reader.size
    ):
        return False
    (one, written), (other, read) = memory.split(write.address), memory.split(reader.shared)
    if one is not other or read.has_symbols:
        return False
    gaps = [apply("-", written, apply("+", read, reader.size)), apply("-", read, apply("+", written, write.size))]
    return all(any(_least(each, case) >= 0 for each in gaps) for case in order.kernel.cases_for(write, gaps))


def _least(term: Term, case: Case) -> float:
    known: dict[Term, Range] = {index: Range(0, count - 1) for index, count in case.block.extents.items()}
    return range_of(case.bind(term), known=known).low


def _takes_its_own(store: BulkCopy, write: Effect) -> bool:
    """Whether each lane may copy just what it has written, for which its own fence is enough."""
    warp, source = threads.Block(WARP), store.shared or terms.ZERO
    if threads.role(store.guard, warp).threads.bit_count() < 2 or threads.is_the_same_in_a_warp(source, warp):
        return False
    gap = apply("-", memory.split(getattr(write, "address", source))[1], memory.split(source)[1])
    gap = substitute(gap, {each: terms.ZERO for each in gap.symbols if each.origin == "iteration"})
    is_inside = apply("&&", apply(">=", gap, terms.ZERO), apply("<", gap, store.size) if store.size else terms.TRUE)
    return threads.passing(is_inside, warp)[1] == warp.everyone


def _is_for_a_copy(order: Order, write: Effect) -> bool:
    """A `cp.async`, or what its wrapper does in its place on a GPU that has none."""
    copies = (each for each in order.where(_is_cp_async) if each.frame is write.frame)
    return uses.is_async_copy(order, write) or any(each.excludes(write) for each in copies)


def _is_cp_async(effect: Effect) -> bool:
    return isinstance(effect, Access) and effect.manner == "cp.async"


def _last_ones(writes: list[Effect]) -> list[Effect]:
    """The last write, and the last of each branch that it rules out."""
    found: list[Effect] = []
    for write in reversed(writes):
        found += [write] if all(write.excludes(each, by_thread=True) for each in found) else []
    return found


def _in_one_role(order: Order, write: Effect, reader: Effect) -> Exposure:
    way = Way(write, reader)
    barriers, fences = order.on(way, _is_barrier), order.on(way, _is_fence)
    if not barriers:
        return Exposure(write, order.cover(way, _is_fence, signals.may_fence))
    later = [each for each in fences if each.order > barriers[0].order]
    early = order.cover(Way(write, _at(barriers[0], write, reader)), _is_fence, signals.may_fence)
    if early.kind == "always" or not later:
        hidden = order.on(way, signals.may_fence)
        return Exposure(write, Cover("unknown", hidden[0]) if hidden and early.is_missing else early, barriers[0])
    is_late = later[0].order > barriers[-1].order and not _is_narrower(later[0], barriers[0]) and early.is_missing
    if (
        is_late
        and isinstance(reader, BulkCopy)
        and not _takes_its_own(reader, write)
        and not order.on(way, signals.may_fence)
    ):
        return Exposure(write, early, barriers[-1], later[0])
    return Exposure(write, Cover("always", later[0]))  # the issuing thread may fence for all


def _at(barrier: Effect, write: Effect, reader: Effect) -> Effect:
    """A barrier's place, as a writing thread comes to it in an instance that has the reader."""
    path = write.path
    for condition in (each for step in reader.path.steps() for each in terms.conjuncts(step.condition)):
        path = Step(path, condition, "branch", None) if not condition.varies else path
    return Effect(barrier.span, barrier.frame, path, None, barrier.order)


def _across_roles(order: Order, write: Effect, reader: Effect) -> Iterator[Exposure]:
    """The writer may fence until it signals, and the reader once it has waited."""
    later = order.on(Way(write, order.end), signals.releases)
    signal = next((each for each in later if not signals.meets(each)), next(iter(later), None))
    waits = order.on(Way(order.start, reader), signals.acquires)
    is_after_the_read = signal and signal.order > reader.order and not signal.excludes(reader, by_thread=True)
    if signal and waits and not is_after_the_read:
        way = Way(waits[0], reader)
        theirs, hidden = order.on(way, _is_fence), order.on(way, signals.may_fence)
        cover = order.cover(Way(write, signal), _is_fence, signals.may_fence)
        is_passed_on = cover.kind == "skipped" and cover.by and order.on(Way(write, cover.by), _is_barrier)
        if theirs or is_passed_on:
            cover = Cover("always")
        yield Exposure(write, Cover("unknown", hidden[0]) if hidden and cover.is_missing else cover, signal)


def _is_barrier(effect: Effect) -> bool:
    return signals.releases(effect) or isinstance(effect, Sync)


def _is_fence(effect: Effect) -> bool:
    return isinstance(effect, Fence) and effect.orders == "async proxy"


def _is_narrower(effect: Effect, other: Effect) -> bool:
    """Whether it is under a run-time test that the other is not under."""
    return not all(map(witness.is_fixed, effect.path.known - other.path.known))
