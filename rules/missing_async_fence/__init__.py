from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Effect, Kernel, Outcome, Rule, Source, Span
from cutlint.flow.effects import Access, Unknown
from cutlint.kernel.effects import Barrier, BulkCopy, Fence, MBarrier, Pipeline, Sync
from cutlint.kernel.primitives import BULK_STORES, MBARRIERS
from cutlint.values import witness

from ..verdicts import Verdict, by_kernel
from .buffers import buffers_of

_TOPIC = BULK_STORES | MBARRIERS
_OTHER_FENCES = (
    "__threadfence",
    "warpgroup_fence",
    "cp_async_fence",
    "tmem",
    "tcgen05",
    "descriptor",
    "tensormap",
    "_global",
)


class MissingAsyncFence(Rule):
    """Shared memory that TMA uses with no proxy fence after ordinary code wrote it.

    TMA reaches shared memory through the *async proxy*, and ordinary stores through the *generic proxy*. A barrier
    orders threads, not proxies: the PTX ISA ("Async Proxy", under the asynchronous copy instructions) asks for
    `fence.proxy.async` between the two. Without it a TMA store may send out what the buffer held before.

    ```cpp
    tile[threadIdx.x] = result;
    cutlass::arch::fence_view_async_shared();  // wrong if it is missing, and suspect below the barrier
    __syncthreads();
    if (threadIdx.x == 0) copy(tma_store, tile_view, destination);
    ```

    **Proves** (`warning`), following a kernel in program order through all that it calls, one of:

    - a buffer is written and then read by a TMA store or reduction, with no proxy fence in between;
    - every thread fences, but only after the last barrier, so the issuing thread does not wait for those fences;
    - an mbarrier is initialised and then handed to TMA with neither `fence_barrier_init` nor a proxy fence in between.

    On an H200 the first kind gave 3.8 million wrong elements of 13.5 million, and none with the fence; racecheck
    reported nothing. The other two have not been shown to fail on a GPU: they are what projects have merged fixes for.

    It is off by default, because much working code, CuTe's tutorials included, has only a barrier after an mbarrier's
    `init`.

    **Assumes**: that two views of one variable or member overlap, whatever their offsets; that a write after the last
    barrier fills another stage; that a fence under a condition runs; and that the constructor of a type named
    `...Pipeline...` fences. A fence that only the issuing thread runs after the barrier is accepted as deliberate.

    **Reads names**: where a definition is not known, a type with `Pipeline`, a function with `fence`, and a copy's
    atom with `tma_store`.

    **Cannot see**: writes and stores in different roles' branches, or in functions that no kernel is seen to join (the
    store is undecided); writes from a loop's previous round; shared memory that `wgmma` or `tcgen05` reads; and a
    buffer that is overwritten while a store still reads it.
    """

    id = "missing-async-fence"
    level = "warning"
    on_by_default = False

    def check(self, source: Source) -> Iterator[Outcome]:
        return by_kernel(self, source, _TOPIC, self._verdicts, _never)

    def _verdicts(self, kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        for trace in kernel.traces:
            events = [each for each in trace.effects if _is_event(each)]
            reported: set[Effect] = set()  # one missing fence is one finding, however many operations it exposes
            for position, event in enumerate(events):
                if all(call.source is not source for call in event.calls):
                    continue
                if isinstance(event, BulkCopy) and event.is_store:
                    found = self._store(event, events[:position], reported, source)
                elif isinstance(event, MBarrier) and event.operation == "init":
                    found = self._init(event, events[position + 1 :], reported)
                else:
                    continue
                yield from ((site, verdict) for site, verdict in found if site.source is source)

    def _store(
        self, store: BulkCopy, earlier: list[Effect], reported: set[Effect], source: Source
    ) -> Iterator[tuple[Span, Verdict]]:
        buffers = buffers_of(store)
        before = [each for each in earlier if not isinstance(each, Access) or buffers_of(each) & buffers]
        before = [each for each in before if not each.excludes(store, by_thread=True)]
        writes = [at for at, each in enumerate(before) if isinstance(each, Access)]
        if not writes:
            is_loaded = any(
                isinstance(each, BulkCopy) and not each.is_store and buffers_of(each) & buffers for each in before
            )
            site = next(call for call in store.calls if call.source is source)
            reason = "the writes to this buffer are in another function or another role"
            yield site, None if is_loaded else self.undecided(site, reason)
            return
        # A write after the last barrier is taken to fill the next stage of the buffer.
        last_barrier = max((at for at, each in enumerate(before) if _is_barrier(each)), default=0)
        position = max((at for at in writes if at < last_barrier), default=writes[-1])
        write = before[position]
        yield from self._after_write(
            store, write, [each for each in before[position:] if not each.excludes(write, by_thread=True)], reported
        )

    def _after_write(
        self, store: Effect, write: Effect, between: list[Effect], reported: set[Effect]
    ) -> Iterator[tuple[Span, Verdict]]:
        site = _beside(store, write)
        order = [each for each in between if _is_proxy_fence(each) or _is_barrier(each)]
        fence = next(filter(_is_proxy_fence, order), None)
        is_late = fence and order[0] is not fence and all(map(_is_proxy_fence, order[order.index(fence) :]))
        cause = order[0] if order else write
        if fence and (not is_late or _is_narrower(fence, order[0])):  # the issuing thread may fence for all
            yield site, None
        elif opaque := next((each for each in between if isinstance(each, Unknown)), None):
            yield site, self.undecided(site, f"the call on line {opaque.span.line} may hold the fence")
        elif cause not in reported:
            reported.add(cause)
            yield (
                self._late(fence, order[order.index(fence) - 1], write, store) if fence else self._missing(write, store)
            )

    def _late(self, fence: Effect, barrier: Effect, write: Effect, store: Effect) -> tuple[Span, Verdict]:
        site = _beside(fence, write)
        others = (write, "the buffer is written here"), (barrier, "the barrier"), (store, "the TMA store")
        return site, self.finding(
            site,
            "the proxy fence comes after the barrier, so the TMA store can start before other threads have fenced",
            label="no barrier follows this fence",
            related=[(_beside(each, fence), label) for each, label in others],
            help="fence first, then synchronise",
            formerly=fence.calls,
        )

    def _missing(self, write: Effect, store: Effect) -> tuple[Span, Verdict]:
        site = _beside(store, write)
        return site, self.finding(
            site,
            "this TMA store reads shared memory that was written with no proxy fence since",
            label="may read the old contents",
            related=[(_beside(write, store), "the buffer is written here")],
            help="call `cutlass::arch::fence_view_async_shared()` in each writing thread, before the barrier",
            formerly=store.calls,
        )

    def _init(self, init: MBarrier, later: list[Effect], reported: set[Effect]) -> Iterator[tuple[Span, Verdict]]:
        after = [each for each in later if not isinstance(each, Access) and not each.excludes(init, by_thread=True)]
        load = next((each for each in after if _is_for_tma(each) and buffers_of(each) & buffers_of(init)), None)
        if load is None:
            return  # not an mbarrier that is seen to be given to TMA
        site = _beside(init, load)
        between = [each for each in after[: after.index(load)] if not each.excludes(load, by_thread=True)]
        if any(isinstance(each, Fence) for each in between):
            yield site, None
        elif opaque := next((each for each in between if isinstance(each, Unknown)), None):
            yield site, self.undecided(site, f"the call on line {opaque.span.line} may hold the fence")
        elif reported.isdisjoint(between) and load not in reported:
            reported.update([load, *filter(_is_barrier, between)])
            yield site, self._unfenced(site, init, load)

    def _unfenced(self, site: Span, init: MBarrier, load: Effect) -> Verdict:
        return self.finding(
            site,
            "this mbarrier is handed to TMA with no fence after its initialisation",
            label="TMA may not see this",
            related=[(_beside(load, init), "handed to TMA here")],
            help="call `cutlass::arch::fence_barrier_init()` or `fence_view_async_shared()` after the last `init`",
            formerly=init.calls,
        )


def _never(effect: Effect) -> bool:
    """The order of a kernel's effects does not depend on its launch."""
    return False


def _is_event(effect: Effect) -> bool:
    if isinstance(effect, Unknown):
        return _may_fence(effect)
    return (
        effect.is_store
        if isinstance(effect, Access)
        else isinstance(effect, Fence | BulkCopy | MBarrier) or _is_barrier(effect)
    )


def _may_fence(unknown: Unknown) -> bool:
    """A callback may, and so may a function that is named for it."""
    name = unknown.name.lower()
    is_named = ("fence" in name or "pipeline" in name) and not any(other in name for other in _OTHER_FENCES)
    return unknown.cause != "call" or name == "operator()" or is_named


def _is_barrier(effect: Effect) -> bool:
    is_signal = isinstance(effect, MBarrier | Pipeline) and effect.operation in ("arrive", "producer_commit")
    return is_signal or isinstance(effect, Sync) or (isinstance(effect, Barrier) and effect.operation != "declare")


def _is_proxy_fence(effect: Effect) -> bool:
    return isinstance(effect, Fence) and effect.orders == "async proxy"


def _is_for_tma(effect: Effect) -> bool:
    return (isinstance(effect, MBarrier) and effect.operation == "expect") or (
        isinstance(effect, BulkCopy) and not effect.is_store
    )


def _is_narrower(effect: Effect, other: Effect) -> bool:
    """Whether it is under a run-time test that the other is not under."""
    return not all(map(witness.is_fixed, effect.path.known - other.path.known))


def _beside(effect: Effect, other: Effect) -> Span:
    """An effect's place in the innermost function that leads to both, or in one of that function's lambdas."""
    shared = {frame for frame in other.frame.outward() if frame.function.item}
    holder = next((frame.function for frame in effect.frame.outward() if frame in shared), effect.frame.root.function)
    return next(
        (call for call in reversed(effect.calls) if holder.extent and holder.extent.contains(call)), effect.span
    )
