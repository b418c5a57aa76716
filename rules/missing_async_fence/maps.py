"""A tensor map that a kernel changes reaches TMA through a proxy of its own."""

from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Effect
from cutlint.kernel.effects import Fence, MapUpdate
from cutlint.kernel.order import maps, signals
from cutlint.kernel.order.ways import Order, Way
from cutlint.kernel.topics import PROXY_FENCES

from .. import races
from ..races import Judgement, Race


def judge(order: Order) -> Iterator[Judgement]:
    for update in order.of(MapUpdate):
        ways = [way for copy in maps.users(order, update) for way in order.ways(update, copy)]
        yield from (_judged(order, update, way) for way in sorted(ways, key=lambda each: bool(each.loop))[:1])


def _judged(order: Order, update: MapUpdate, way: Way) -> Judgement:
    for side, test in [("release", _releases), ("acquire", _acquires)][update.is_released :]:
        cover = order.cover(way, test, _may_fence)
        if cover.kind == "never":
            return Race(
                way.second,
                f"this copy uses a tensor map that was changed with no {side} fence since",
                [(update, "the map is changed"), (way.second, "TMA may still have the old one")],
                f"call `cute::tma_descriptor_fence_{side}` between them",
            )
        if cover.kind == "unknown":
            return races.unless_missing(cover, update, "hold the fence")
    return update


def _releases(effect: Effect) -> bool:
    return isinstance(effect, Fence) and effect.orders == "map release"


def _acquires(effect: Effect) -> bool:
    return isinstance(effect, Fence) and effect.orders == "map acquire"


def _may_fence(effect: Effect) -> bool:
    return signals.may_hide(effect, PROXY_FENCES)
