"""cub's `TempStorage` has to be free before it is used again."""

from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Effect
from cutlint.flow.effects import Access
from cutlint.kernel import buffers, sites
from cutlint.kernel.effects import Collective
from cutlint.kernel.order import last_trips, signals
from cutlint.kernel.order.uses import are_overlaid, starts_its_union
from cutlint.kernel.order.ways import Cover, Order, Test, Way
from cutlint.values.terms import FALSE, Term, negate

from .. import races
from ..races import Doubt, Judgement, Race

_BY_SHUFFLES = ("BlockReduce", "BlockScan")  # in a block of one warp


def judge(order: Order) -> Iterator[Judgement]:
    calls = order.of(Collective)
    for second in calls:
        own = [each for each in reversed(calls) if _share_storage(order, each, second)]
        ways = [way for first in own for way in order.ways(first, second) if order.can_follow(way)]
        is_fixed = not any(view.coordinates for view in buffers.views(second.storage))
        for way in (each for each in ways if is_fixed or each.loop is None):
            yield from (_judged(order, way, cover, second) for cover in _covers(order, way, second))
        yield from _beside_other_members(order, second)
        yield second


def _beside_other_members(order: Order, call: Collective) -> Iterator[Doubt]:
    """Which bytes of its storage an algorithm touches before its first barrier and after its last is not known."""
    for access in order.of(Access) if order.trace.overlays else ():
        if access.manner != "named" and are_overlaid(order, access.address, call.storage):
            ways = filter(order.can_follow, (*order.ways(access, call), *order.ways(call, access)))
            if any(order.cover(each, _has_a_barrier, signals.may_order).kind != "always" for each in ways):
                yield Doubt(call, f"the member of its union at {sites.cited(access.span)} may be in use at once")
                return


def _share_storage(order: Order, first: Collective, second: Collective) -> bool:
    # A store's threads write where they have read for a load of the same tile, and the other way round.
    is_mirrored = first.tile is not None and first.tile is second.tile and first.name != second.name
    if is_mirrored or (first.is_by_warps and second.is_by_warps):
        return False
    if first.storage is second.storage:
        return True
    is_indexed = any(view.coordinates or view.shift for each in (first, second) for view in buffers.views(each.storage))
    return not is_indexed and are_overlaid(order, first.storage, second.storage)


def _covers(order: Order, way: Way, second: Collective) -> Iterator[Cover]:
    """One for the blocks of several warps, and one for those of a single warp."""
    assert isinstance(way.first, Collective)
    needs: list[tuple[Test, Term]] = [(_has_a_barrier, negate(second.is_one_warp))]
    if way.first.name not in _BY_SHUFFLES and second.name not in _BY_SHUFFLES:
        needs.append((_holds_a_warp, second.is_one_warp))
    for test, when in needs:
        if any(case.reaches(second) and case.test(when) is not FALSE for case in order.kernel.cases):
            yield order.cover(way, test, signals.may_order, when)


def _judged(order: Order, way: Way, cover: Cover, second: Collective) -> Judgement:
    if not cover.is_missing:
        return races.unless_missing(cover, second, "have a barrier in it")
    if doubt := _doubt(order, way, second):
        return Doubt(second, doubt)
    when = " on the next trip" if way.loop else ""
    return Race(
        second,
        f"`{second.name}` uses its `TempStorage` again{when}, with no barrier since the last use",
        [(way.first, "some threads may still read the storage here"), (second, f"others write it again{when}")],
        "call `__syncthreads()` before the storage is used again",
        races.skipping(cover, "barrier"),
    )


def _doubt(order: Order, way: Way, second: Collective) -> str:
    assert isinstance(way.first, Collective)
    storages = {way.first.storage, second.storage}
    if len(storages) > 1 and not all(starts_its_union(order, each) for each in storages):
        return "where the storages lie in their union is not known"
    is_last = way.loop and last_trips.may_be_on_the_last_alone(way.first, way.loop.trips)
    return "the use with no barrier after it may be on the last trip alone" if is_last else ""


def _has_a_barrier(effect: Effect) -> bool:
    return signals.meets(effect) or isinstance(effect, Collective)


def _holds_a_warp(effect: Effect) -> bool:
    return _has_a_barrier(effect) or signals.is_in_a_warp(effect)
