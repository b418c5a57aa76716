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

    TMA and `wgmma` reach shared memory through the *async proxy*, and ordinary stores through the *generic proxy*. A
    barrier orders threads, not proxies: the PTX ISA ("Async Proxy") asks for `fence.proxy.async` between the two.
    Without it they may read what the buffer held before, and racecheck reports nothing.

    ```cpp
    tile[threadIdx.x] = result;
    cutlass::arch::fence_view_async_shared();  // wrong if it is missing, and suspect below the barrier
    __syncthreads();
    if (threadIdx.x == 0) copy(tma_store, tile_view, destination);
    ```

    **Proves** (`warning`), following a kernel through all that it calls, one of:

    - a buffer is written and then read by a TMA store or a `wgmma`, in the same role or in one that it signals, and
      some thread or instance has no proxy fence in between;
    - every thread fences, but only after the last barrier, so the thread that issues a TMA store does not wait for
      those fences;
    - a tensor map is changed and then used, with no release fence or no acquire fence in between.

    Only the first kind has been shown to fail on a GPU. Projects have merged fixes for the second.

    **Assumes**: that two views of one variable or member overlap, unless their offsets rule that out, or they are
    tensors, or parts of dynamic shared memory, with different starts; that a write after the last barrier fills another
    stage; and that the constructor of a pipeline fences. A fence after the barrier is accepted as deliberate if only
    the issuing thread runs it, or if each thread stores what it wrote itself. So is one between the barrier and a
    `wgmma`, which gives right results on a GPU.

    **Reads names**: where a definition is not known, a type or a function with `Pipeline`, a function with `fence`, and
    a copy's atom with `tma` or `bulk`.

    **Cannot see**: writes and stores in functions that no kernel is seen to join (the store is undecided); writes from
    a loop's previous trip; and shared memory that `tcgen05` reads.
    """

    id = "missing-async-fence"
    level = "warning"

    def check(self, source: Source) -> Iterator[Outcome]:
        return races.outcomes(self, source, races.without_wrappers(source, _TOPIC), _judge)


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
