"""Writes that are announced to another role before they have finished, and tensor maps that change under a copy."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from cutlint.api import Effect
from cutlint.flow.effects import Access
from cutlint.kernel import buffers
from cutlint.kernel.effects import Drain, Issue, MapUpdate, MBarrier, Pipeline
from cutlint.kernel.order import maps, signals
from cutlint.kernel.order.ways import Order, Way

from .. import races
from ..races import Doubt, Judgement, Race


def judge(order: Order) -> Iterator[Judgement]:
    yield from (each for store in order.where(_stores_to_tensor_memory) for each in _of_store(order, store))
    yield from (each for copy in order.where(_is_async_copy) for each in _of_copy(order, copy))
    yield from (_of_map(order, each) for each in order.of(MapUpdate))


def _stores_to_tensor_memory(effect: Effect) -> bool:
    return isinstance(effect, Issue) and effect.queue == "tcgen05.st"


def _is_async_copy(effect: Effect) -> bool:
    return isinstance(effect, Access) and effect.is_store and effect.manner == "cp.async"


def _announces(effect: Effect) -> bool:
    if isinstance(effect, Pipeline):
        return effect.operation.startswith(("producer_commit", "consumer_release")) and effect.steps != []
    return isinstance(effect, MBarrier) and effect.operation == "arrive"


def _waits_for_stores(effect: Effect) -> bool:
    return isinstance(effect, Drain) and effect.queue == "tcgen05.st"


def _waits_for_copies(effect: Effect) -> bool:
    return isinstance(effect, Drain) and effect.queue == "cp.async"


def _waits_for_tma(effect: Effect) -> bool:
    return isinstance(effect, Drain) and effect.queue == "bulk"


def _may_wait(effect: Effect) -> bool:
    return not isinstance(effect, Pipeline) and signals.may_drain(effect)


def _of_store(order: Order, store: Effect) -> Iterator[Judgement]:
    """Only the last store before a signal is judged, since one wait covers the earlier ones too."""
    for signal in order.on(Way(store, order.end), _announces)[:1]:
        if order.on(Way(store, signal), _stores_to_tensor_memory):
            return
        cover = order.cover(Way(store, signal), _waits_for_stores, _may_wait)
        if cover.is_missing and _is_announced_later(order, signal):
            yield Doubt(signal, "it may be about other memory, since a wait and another signal follow")
        elif cover.is_missing:
            yield Race(
                signal,
                "another role is signalled while a `tcgen05.st` may be in flight",
                [(store, "the store to tensor memory starts"), (signal, "it may not have finished here")],
                "call `cutlass::arch::fence_view_async_tmem_store()` first",
                races.skipping(cover, "wait"),
            )
        else:
            yield races.unless_missing(cover, signal, "wait for the store")


def _is_announced_later(order: Order, signal: Effect) -> bool:
    later = order.on(Way(signal, order.end), _is_of_a_handover)
    waits = [*takewhile(_waits_for_stores, later)]
    return bool(waits) and any(map(_announces, later[len(waits) :][:1]))


def _is_of_a_handover(effect: Effect) -> bool:
    return any(test(effect) for test in (_stores_to_tensor_memory, _waits_for_stores, _announces, signals.acquires))


def _of_copy(order: Order, copy: Effect) -> Iterator[Judgement]:
    """A loader may signal an earlier stage than it has just started, so any wait in its loop has to do."""
    start = min((each.start - 1 for each in order.loops_around(copy)), default=copy.order)
    waits = [each for test in (_waits_for_copies, _may_wait) for each in order.within(test, start, order.end.order)]
    if all(each.excludes(copy, by_thread=True) for each in waits):
        for signal in order.on(Way(copy, order.end), _announces)[:1]:
            yield Race(
                signal,
                "another role is signalled while a `cp.async` may be in flight",
                [(copy, "the copy starts"), (signal, "nothing has waited for it")],
                "wait for the copy first, or arrive with `cutlass::arch::cpasync_barrier_arrive_noinc()`",
            )


def _of_map(order: Order, update: MapUpdate) -> Judgement:
    ways = [way for copy in maps.users(order, update) for way in order.ways(copy, update)]
    if not ways and not order.kernel.is_kernel:
        is_waited_for = order.cover(Way(order.start, update), _waits_for_tma).kind != "never"
        return (
            update if is_waited_for else Doubt(update, "the copies that use this map, and a wait, may be in a caller")
        )
    for way in () if buffers.moves(update.address) else ways:  # each trip changes another map of a ring
        cover = order.cover(way, _waits_for_tma, signals.may_drain)
        if cover.kind == "never":
            return Race(
                update,
                "this tensor map is rewritten while TMA copies that use it may be in flight",
                [(way.first, "a copy uses the map"), (update, "it is changed under that copy")],
                "call `cute::tma_desc_commit_group()` and `cute::tma_desc_wait_group()` first",
            )
        if cover.kind == "unknown":
            return races.unless_missing(cover, update, "wait for the copies")
    return update
