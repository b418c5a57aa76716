from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Effect, Kernel, Outcome, Rule, Source, Span
from cutlint.kernel import buffers, sites
from cutlint.kernel.buffers import Buffer
from cutlint.kernel.effects import BulkCopy, Fence, MBarrier
from cutlint.kernel.order import signals
from cutlint.kernel.order.ways import Order, Way, orders_of
from cutlint.kernel.topics import MBARRIERS

from ..verdicts import Verdict, by_kernel


class MissingBarrierInitFence(Rule):
    """An mbarrier that is handed to TMA with no fence after its initialisation.

    An ordinary store initialises an mbarrier, and TMA signals it through the async proxy. CUTLASS's pipelines put
    `fence_barrier_init()` between the two, and projects have merged fixes that add it.

    ```cpp
    if (threadIdx.x == 0) full.init(1);
    cutlass::arch::fence_barrier_init();  // suspect if it is missing
    __syncthreads();
    ```

    **Proves** (`warning`): between the `init` and the barrier's first use for TMA there is neither that fence nor a
    proxy fence.

    It is off by default: it has not been shown to fail on a GPU, and much working code, CuTe's tutorials included, has
    only a barrier there. A suppression comment or a baseline entry for `missing-async-fence` covers it too.

    **Assumes**: that a fence under a condition runs, and that the constructor of a pipeline fences.

    **Reads names**: where a definition is not known, a type or a function with `Pipeline`, and a function with `fence`.

    **Cannot see**: an `init` and a use in functions that no kernel is seen to join.
    """

    id = "missing-barrier-init-fence"
    level = "warning"
    on_by_default = False
    split_from = "missing-async-fence"

    def check(self, source: Source) -> Iterator[Outcome]:
        return by_kernel(self, source, MBARRIERS, self._verdicts)

    def _verdicts(self, kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        for order in orders_of(kernel):
            reported: set[Effect] = set()  # one missing fence is one finding, however many barriers it exposes
            for init in (each for each in order.of(MBarrier) if each.operation == "init"):
                later = order.on(Way(init, order.end), _is_for_tma)
                load = next((each for each in later if _barriers(each) & _barriers(init)), None)
                if load and (site := sites.beside(init, [load])).source is source:
                    yield from self._between(order, site, Way(init, load), reported)

    def _between(self, order: Order, site: Span, way: Way, reported: set[Effect]) -> Iterator[tuple[Span, Verdict]]:
        init, load, _ = way
        exposed = {load, *order.on(way, signals.releases)}
        if order.on(way, _fences):
            yield site, None
        elif hidden := order.on(way, signals.may_fence):
            yield site, self.undecided(site, signals.doubt(hidden[0], "hold the fence"))
        elif reported.isdisjoint(exposed):
            reported |= exposed
            yield site, self.finding(
                site,
                "this mbarrier is handed to TMA with no fence after its initialisation",
                label="TMA may not see this",
                related=[(sites.beside(load, [init]), "handed to TMA here")],
                help="call `cutlass::arch::fence_barrier_init()` or `fence_view_async_shared()` after the last `init`",
                formerly=init.calls,
            )  # fmt: skip


def _is_for_tma(effect: Effect) -> bool:
    is_load = isinstance(effect, BulkCopy) and not effect.is_store
    return is_load or (isinstance(effect, MBarrier) and effect.operation == "expect")


def _fences(effect: Effect) -> bool:
    return isinstance(effect, Fence) and effect.orders in ("async proxy", "mbarrier init")


def _barriers(effect: Effect) -> set[Buffer]:
    addresses = [effect.address] if isinstance(effect, MBarrier) else getattr(effect, "barriers", ())
    return {buffer for each in addresses for buffer in buffers.buffers(each)}
