from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Outcome, Rule, Source, Span
from cutlint.cuda import proxies
from cutlint.cuda.proxies import Event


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

    **Proves** (`warning`), reading a function in source order with its lambdas and callees spliced in, one of:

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

    **Cannot see**: writes and stores in different roles' branches or in functions that do not call each other (the
    store is undecided), writes from a loop's previous round, pointers that are assigned after their declaration, shared
    memory that `wgmma` or `tcgen05` reads, and a buffer that is overwritten while a store still reads it.
    """

    id = "missing-async-fence"
    level = "warning"
    on_by_default = False
    triggers = (
        b"TMA_STORE", b"TMA_REDUCE", b"BULK_COPY", b"tma_store", b"async_bulk", b"async.bulk",
        b"expect_t", b"barrier_transaction_bytes",
    )  # fmt: skip

    def check(self, source: Source) -> Iterator[Outcome]:
        for function in proxies.functions(source):
            outcomes = self._judge(proxies.trace(function))
            if any(isinstance(outcome, Finding) for outcome in outcomes):  # any callee may hold the fence
                outcomes = self._judge(proxies.trace(function, thorough=True))
            yield from outcomes

    def _judge(self, events: list[Event]) -> list[Outcome]:
        outcomes: dict[Span, Outcome] = {}
        reported: set[Event] = set()  # one missing fence is one finding, however many operations it leaves exposed
        for position, event in enumerate(events):
            outcome = None
            if event.kind == "store":
                outcome = self._store(event, events[:position], reported)
            elif event.kind == "init":
                outcome = self._init(event, events[position + 1 :], reported)
            if outcome and not isinstance(outcomes.get(event.span), Finding):
                outcomes[event.span] = outcome
        return list(outcomes.values())

    def _store(self, store: Event, before: list[Event], reported: set[Event]) -> Outcome | None:
        before = [event for event in before if event.kind != "write" or event.buffers & store.buffers]
        before = [event for event in before if not event.excludes(store)]
        writes = [at for at, event in enumerate(before) if event.kind == "write"]
        if not writes:
            if any(event.kind == "load" and event.buffers & store.buffers for event in before):
                return Clean(store.span)
            return self.undecided(store.span, "the writes to this buffer are in another function or another role")
        # A write after the last barrier is taken to fill the next stage of the buffer.
        last_barrier = max((at for at, event in enumerate(before) if event.kind == "barrier"), default=0)
        position = max((at for at in writes if at < last_barrier), default=writes[-1])
        write = before[position]
        between = [event for event in before[position:] if not event.excludes(write)]
        order = [event for event in between if event.kind in ("fence", "barrier")]
        fence = next((event for event in order if event.kind == "fence"), None)
        is_late = fence and order[0] is not fence and all(each.kind == "fence" for each in order[order.index(fence) :])
        if fence and (not is_late or fence.is_narrower_than(order[0])):  # the issuing thread may fence for all
            return Clean(store.span)
        if write.span == store.span:
            return None  # both are in one callee, which is judged by itself
        if opaque := next((event for event in between if event.kind == "opaque"), None):
            return self.undecided(store.span, f"the call on line {opaque.span.line} may hold the fence")
        if (cause := order[0] if order else write) in reported:
            return None
        reported.add(cause)
        written = (write.span, "the buffer is written here")
        if fence:
            return self.finding(
                fence.span,
                "the proxy fence comes after the barrier, so the TMA store can start before other threads have fenced",
                label="no barrier follows this fence",
                related=[written, (order[order.index(fence) - 1].span, "the barrier"), (store.span, "the TMA store")],
                help="fence first, then synchronise",
            )
        return self.finding(
            store.span,
            "this TMA store reads shared memory that was written with no proxy fence since",
            label="may read the old contents",
            related=[written],
            help="call `cutlass::arch::fence_view_async_shared()` in each writing thread, before the barrier",
        )

    def _init(self, init: Event, after: list[Event], reported: set[Event]) -> Outcome | None:
        after = [event for event in after if event.kind != "write" and not event.excludes(init)]
        load = next((event for event in after if event.kind == "load" and event.buffers & init.buffers), None)
        if load is None or load.span == init.span:
            return None  # not an mbarrier that this function gives to TMA
        between = [event for event in after[: after.index(load)] if not event.excludes(load)]
        if any(event.kind in ("fence", "init_fence") for event in between):
            return Clean(init.span)
        if opaque := next((event for event in between if event.kind == "opaque"), None):
            return self.undecided(init.span, f"the call on line {opaque.span.line} may hold the fence")
        if any(event in reported for event in between):
            return None
        reported.update([load, *(event for event in between if event.kind == "barrier")])
        return self.finding(
            init.span,
            "this mbarrier is handed to TMA with no fence after its initialisation",
            label="TMA may not see this",
            related=[(load.span, "handed to TMA here")],
            help="call `cutlass::arch::fence_barrier_init()` or `fence_view_async_shared()` after the last `init`",
        )
