from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from cutlint.api import Effect, Outcome, Rule, Source
from cutlint.flow.effects import GUESSED
from cutlint.kernel.effects import BulkCopy
from cutlint.kernel.order.hazards import Hazard
from cutlint.kernel.order.trials import Witnessed, replayed
from cutlint.kernel.order.uses import guessed_stores, spin_of, uses_of
from cutlint.kernel.order.ways import Order
from cutlint.kernel.topics import SHARED_MEMORY

from .. import races
from ..races import Doubt, Judgement, Race
from . import barriers, collectives, locks


class SharedMemoryRace(Rule):
    """One thread writes shared memory that another reads or writes, with no barrier between.

    Warps run at their own pace, so only a barrier puts one thread's store before another's load. Such a race gives the
    right result on most runs.

    ```cpp
    for (int step = 0; step < steps; ++step) {
      tile[threadIdx.x] = load(step);  // wrong: a slow warp still reads the last step's tile
      __syncthreads();
      sum += tile[127 - threadIdx.x];
    }
    ```

    **Proves** (`error`): in a replay of a real launch on small inputs, two threads of different warps touch one
    element, one of them to write it, and nothing orders them. The finding names both and the element. An mbarrier
    orders only what comes before an arrival and after the wait for that very phase. `docs/races.md` says how kernels
    are replayed.

    **Assumes** (`warning`): the sampled template arguments or block that the notes name; that lanes of one warp are not
    in step; that an index which is loaded from memory may be any in its table; that any thread's own data may pass a
    test before one of the two accesses; and that an MMA and a copy deal out a CuTe tensor differently. It also warns of
    cub's `TempStorage` used again with no barrier since, in a union too, and of an mbarrier that other threads use with
    no barrier since its `init`.

    It leaves alone two atomics, and threads that all store one value. Of cub it leaves alone the reductions and scans
    of 32 threads, a load beside a store of the same tile, and two transposes within warps. A shuffle, a vote or an
    election counts as `__syncwarp()`.

    **Reads names**: cub's classes, such as `BlockReduce`, and the libraries' array classes, views and algorithms. A
    function with no definition may hold a barrier if it is called as a statement, or if its name has `reduce`, `scan`,
    `sync`, `shfl`, `shuffle`, `block`, `barrier`, `sort` or `sum`. One named `lock` or `acquire` may take a lock.

    **Cannot see**: which elements of a CuTe tensor a thread has, whether two indices that are both data are equal, what
    a lock or an atomic flag protects, whether cub touches the bytes of another member of its union, the phases of a
    pipeline whose class is not known and of a cluster's mbarriers, whether lanes that no test parts race in an instance
    that is only sampled, and whether a block goes round a grid-stride loop whose grid is a tensor's extent (all
    undecided); races in global memory or between blocks; what a TMA load writes by multicast or into a CuTe tensor; and
    races that only the addresses of another block than the first bring about.
    """

    id = "shared-memory-race"

    def check(self, source: Source) -> Iterator[Outcome]:
        return races.outcomes(self, source, SHARED_MEMORY, _judge)


def _judge(order: Order) -> Iterator[Judgement]:
    stores = [effect for effect, use in uses_of(order).items() if use.is_store]
    found = replayed(order, "memory")
    reads = [] if found.is_settled else _reads_left_out(order, found.seen)
    yield from races.of_replay(found, ["race"], [*stores, *reads], partial(_told, order))
    yield from (Doubt(each, GUESSED) for each in guessed_stores(order))
    yield from collectives.judge(order)
    yield from barriers.judge(order)


def _reads_left_out(order: Order, seen: set[Effect]) -> list[Effect]:
    """The sites are the stores. One that has been run is clean only as far as the reads of its memory have been too."""
    uses, passed = uses_of(order), {each.span for each in seen}
    written = {use.memory for effect, use in uses.items() if use.is_store and effect in seen}
    reads = (effect for effect, use in uses.items() if not use.is_store and use.memory in written)
    return [each for each in reads if each.span not in passed and order.kernel.reaches(each)]


def _told(order: Order, witnessed: Witnessed) -> Race | Doubt:
    hazard = witnessed.hazard
    if all(locks.may_hold_one(order, each) for each in (hazard.first, hazard.second)):
        return Doubt(hazard.second, "a lock may keep the accesses apart")
    if any(locks.follows_a_hidden_poll(order, each) for each in (hazard.first, hazard.second)):
        return Doubt(hazard.second, "a poll of an atomic may order the accesses")
    if any(spin_of(order, each) for each in (hazard.first, hazard.second)):
        return Doubt(hazard.second, "it may be a flag, which a loop reads until it has changed")
    first, second = (uses_of(order)[each] for each in (hazard.first, hazard.second))
    who = [f"thread {each}" for each in hazard.threads] if hazard.threads else ["one thread", "another"]
    what = races.element(order, hazard.first, hazard)
    verbs = [_verb(each, use.is_store) for each, use in ((hazard.first, first), (hazard.second, second))]
    when = " on the next trip" * hazard.is_on_next_trip
    lack = "in phases that no mbarrier orders" if hazard.is_by_phase else "with no barrier between"
    return Race(
        hazard.second,
        f"{who[0]} {verbs[0]} {what} and {who[1]} {verbs[1]} it{when}, {lack}",
        [(hazard.first, f"{who[0]} {verbs[0]} it"), (hazard.second, f"{who[1]} {verbs[1]} it{when}")],
        _help(hazard),
        races.values(witnessed),
        witnessed.is_proved and hazard.threads is not None and not hazard.is_in_a_warp,
    )


def _help(hazard: Hazard) -> str:
    if hazard.first is hazard.second and hazard.positions[0] == hazard.positions[1]:
        return "let one thread write it, or use an atomic"
    if hazard.is_by_phase:
        return "use a stage only between the wait for it and the arrival that hands it on"
    return f"put {'`__syncwarp()`' if hazard.is_in_a_warp else 'a barrier'} between them"


def _verb(effect: Effect, is_store: bool) -> str:
    verb = "write" if is_store else "read"
    return f"has TMA {verb}" if isinstance(effect, BulkCopy) else f"{verb}s"
