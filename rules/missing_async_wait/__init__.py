from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from cutlint.api import Effect, Outcome, Rule, Source
from cutlint.flow.effects import Access
from cutlint.kernel.effects import BulkCopy, Commit, Drain, Issue
from cutlint.kernel.order import stages
from cutlint.kernel.order.hazards import Hazard
from cutlint.kernel.order.trials import Witnessed, replayed
from cutlint.kernel.order.uses import uses_of
from cutlint.kernel.order.ways import Order
from cutlint.kernel.topics import ASYNC_WORK

from .. import races
from ..races import Doubt, Judgement, Race
from . import handovers

_NAMES = {
    "bulk": "TMA store",
    "load": "TMA load",
    "cp.async": "`cp.async`",
    "wgmma": "`wgmma`",
    "tcgen05.ld": "`tcgen05.ld`",
}
_WAITS = {
    "bulk": "`cute::tma_store_wait<N>()`",
    "cp.async": "`cp_async_wait<N>()`",
    "wgmma": "`cute::warpgroup_wait<N>()`",
    "tcgen05.ld": "`cutlass::arch::fence_view_async_tmem_load()`",
}
_WAIT_FOR_A_LOAD = "wait first for the mbarrier that the load is given"


class MissingAsyncWait(Rule):
    """Memory that is read, overwritten or handed on while asynchronous work on it may be in flight.

    `cp.async`, TMA copies, `wgmma` and `tcgen05` return before they have finished. A barrier does not wait for them:
    the thread that started the work has to, and `wait<N>` leaves its latest N committed groups in flight (PTX ISA,
    "Asynchronous copy").

    ```cpp
    cp_async(tile[next], source);
    cp_async_fence();
    cp_async_wait<2>();  // wrong: with two stages, the current one may be in flight too
    use(tile[current]);
    ```

    **Proves** (`error`): in a replay of a real launch, an element is read or written while a `cp.async` or a TMA copy
    on it is in flight, or after another thread's wait with no barrier between. `docs/races.md` says how groups are
    counted.

    **Assumes** (`warning`): that a lane may get ahead of the one in its warp that waits; the sampled values that the
    notes name; and that the first work which a role starts after waiting for a stage reads that stage, unless it is
    seen to read other variables. On those terms it reports:

    - a stage that is released while a `wgmma`, a TMA store or a `tcgen05.ld` may still read it;
    - a signal to another role while a `tcgen05.st` or a `cp.async` is in flight;
    - a tensor map that is rewritten with no wait for the copies that use it. A ring of maps is left alone.

    The kinds about `tcgen05` and tensor maps have not been run on a GPU. An accumulator that is read too early is left
    alone, since ptxas adds that wait itself.

    **Reads names**: a copy's atom with `tma` or `bulk`, where its type is not known. The last coordinate of a slice of
    a CuTe tensor is taken for its stage.

    **Cannot see**: how far a TMA copy of a box reaches beyond its first element, unless it is a load with an
    `expect_tx` of its own; a TMA load by multicast or into a CuTe tensor; one for another role, which
    `shared-memory-race` judges; what a `wgmma` reads outside a pipeline's stages; `tcgen05.mma`; and
    work that is started, or waited for, in code that is not followed (undecided). It is undecided too whether a warp
    that runs the wait for its lane's TMA store as a whole stays in step.
    """

    id = "missing-async-wait"

    def check(self, source: Source) -> Iterator[Outcome]:
        return races.outcomes(self, source, races.without_wrappers(source, ASYNC_WORK), _judge)


def _reads_a_stage(effect: Effect) -> bool:
    if isinstance(effect, Issue | Commit):
        return effect.queue in ("wgmma", "tcgen05.ld")
    return isinstance(effect, BulkCopy) and effect.is_store


def _judge(order: Order) -> Iterator[Judgement]:
    tell = partial(_told, order)
    if copies := [effect for effect, use in uses_of(order).items() if use.queue]:
        yield from races.of_replay(replayed(order, "memory"), ["in flight", "unshared"], copies, tell)
    if order.where(_reads_a_stage) and (releases := order.where(stages.is_release)):
        yield from races.of_replay(replayed(order, "stages"), ["released"], releases, tell)
    yield from handovers.judge(order)


def _told(order: Order, witnessed: Witnessed) -> Race | Doubt:
    hazard = witnessed.hazard
    use = uses_of(order).get(hazard.first)
    queue = getattr(hazard.first, "queue", None) or (use.queue if use else None) or "bulk"
    if queue == "bulk" and _is_awaited_by_its_warp(hazard):
        return Doubt(hazard.second, "its whole warp runs the wait for the store, and may stay in step")
    name, act = _NAMES[queue], _act(order, hazard)
    is_on_a_barrier = hazard.wait is not None and hazard.wait.span == hazard.first.span  # as a `memcpy_async` can be
    is_late = hazard.kind == "unshared" and hazard.is_by_phase  # its role waits, but after it has signalled
    if hazard.kind == "unshared" and not (is_on_a_barrier or is_late):
        message = f"{act} after another thread has waited for the {name} on it, with no barrier between"
        help = "a wait holds only the thread that started the copy: put a barrier after it"
    else:
        message = f"{act} while a {name} that {'writes' if use and use.is_store else 'reads'} it may be in flight"
        help = _WAIT_FOR_A_LOAD if is_on_a_barrier or queue == "load" else _help(hazard.first, queue)
        help = "wait for it before the arrival that hands its stage on" if is_late and not is_on_a_barrier else help
    wait = [(hazard.wait, _at_the_wait(hazard))] if hazard.wait and not is_on_a_barrier else []
    steps = [(hazard.first, f"the {name} starts"), *wait, (hazard.second, "it may not have finished here")]
    is_proved = witnessed.is_proved and hazard.kind != "released" and use is not None and not use.tensor
    is_proved &= not (hazard.kind == "unshared" and hazard.is_in_a_warp)  # lanes that stay in step wait together
    return Race(hazard.second, message, steps, help, races.values(witnessed), is_proved)


def _is_awaited_by_its_warp(hazard: Hazard) -> bool:
    """Only the lane that has started a store has to wait, but the others come to that instruction along with it."""
    is_common = hazard.wait is not None and hazard.wait.path.known <= hazard.second.path.known
    return hazard.kind == "unshared" and hazard.is_in_a_warp and is_common


def _help(work: Effect, queue: str) -> str:
    if isinstance(work, Access) and work.is_managed:
        return "wait for it first, with its pipeline's `consumer_wait()` or its group's `wait`"
    return f"commit the work, and wait for it first with {_WAITS[queue]}"


def _act(order: Order, hazard: Hazard) -> str:
    if hazard.kind == "released":
        return "this stage is released"
    use = uses_of(order)[hazard.second]
    verb = "written" if use.is_store else "read" if isinstance(hazard.second, Access | BulkCopy) else "used"
    return f"{races.element(order, hazard.second, hazard)} is {verb}"


def _at_the_wait(hazard: Hazard) -> str:
    is_counted = isinstance(hazard.wait, Drain) and hazard.kind != "unshared"
    return "this wait leaves it in flight" if is_counted else "its own thread waits for it"
