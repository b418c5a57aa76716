from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Effect, Outcome, Rule, Source
from cutlint.kernel import buffers
from cutlint.kernel.effects import BulkCopy
from cutlint.kernel.order.ways import Order
from cutlint.kernel.topics import BULK_STORES, MAP_UPDATES, WARPGROUP_MMA

from .. import races
from ..races import Doubt, Judgement, Race
from . import exposures, maps
from .exposures import Exposure

_TOPIC = BULK_STORES | WARPGROUP_MMA | MAP_UPDATES


class MissingAsyncFence(Rule):
    """Memory that TMA or `wgmma` reads with no proxy fence after ordinary code wrote it.

    DOC
    """

    id = "missing-async-fence"
    level = "warning"

    def check(self, source: Source) -> Iterator[Outcome]:
        return races.outcomes(self, source, _TOPIC, _judge)


def _judge(order: Order) -> Iterator[Judgement]:
    reported: set[Effect] = set()  # one missing fence is one finding, however many operations it exposes
    for reader in order.where(exposures.is_reader):
        found = [*exposures.exposures(order, reader)]
        for each in found:
            if not each.cover.is_missing:
                yield races.unless_missing(each.cover, reader, "hold the fence")
            elif (cause := each.barrier or each.write) not in reported:
                reported.add(cause)
                yield _told(each, reader)
        if not found and isinstance(reader, BulkCopy):
            reason = "the writes to this buffer are in another function, or are not followed"
            yield reader if _is_loaded(order, reader) else Doubt(reader, reason)
    yield from maps.judge(order)


def _is_loaded(order: Order, store: BulkCopy) -> bool:
    loads = [each for each in order.of(BulkCopy) if not each.is_store]
    return any(buffers.buffers(each.shared) & buffers.buffers(store.shared) for each in loads)


def _told(exposure: Exposure, reader: Effect) -> Race:
    write, cover, barrier, late = exposure
    name = "TMA store" if isinstance(reader, BulkCopy) else "`wgmma`"
    written = (write, "the buffer is written here")
    if late and barrier:
        return Race(
            late,
            f"the proxy fence comes after the barrier, so the {name} can start before other threads have fenced",
            [written, (barrier, "the barrier"), (late, "no barrier follows this fence"), (reader, f"the {name}")],
            "fence first, then synchronise",
        )
    return Race(
        reader,
        f"this {name} reads shared memory that was written with no proxy fence since",
        [written, (reader, "may read the old contents")],
        "call `cutlass::arch::fence_view_async_shared()` in each writing thread, before the barrier",
        races.skipping(cover, "fence"),
    )
