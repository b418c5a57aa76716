from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Outcome, Rule, Source
from cutlint.cuda import barrier_counts, launches, participants
from cutlint.cuda.barrier_counts import Arrival
from cutlint.cuda.participants import WARP
from cutlint.semantics.library import MAX_THREADS
from cutlint.syntax.source import remembered
from cutlint.values.terms import Const


class BarrierThreadCount(Rule):
    """A named barrier whose thread count does not fit the threads that use it.

    The hardware counts whole warps, and opens the barrier when the count is reached (PTX ISA, the instruction
    `barrier`). A count that is too small opens it while some warps are still writing. One that is too large hangs.

    ```cpp
    if (warp < 8) {
      NamedBarrier::sync(128, 0);  // wrong: any four of the eight warps open it
      NamedBarrier::sync(256, 0);  // right
    }
    ```

    **Proves** (`error`): the count is a constant that is no multiple of 32, or is more than a block can have. On an
    H100, a count of 48 ends the kernel with an illegal instruction.

    **Assumes** (`warning`): that an arrival is meant for the waits on the same id in its function, or on the same
    qualified name in its class or namespace; that a role's own tests say which threads it has, and that its loops run
    alike for all of them; and that no other file sends threads to an id that a kernel uses itself. On those grounds it
    reports an arrival whose count no wait has, a count below the role's threads, a count above all the threads that
    come, and a count given by one template parameter in a role that another sizes. A barrier that several roles share
    may count them all.

    **Cannot see**: counts that are known only at run time, roles that a caller or an opaque value selects, and partners
    in other files.
    """

    id = "barrier-thread-count"
    triggers = (b"Barrier", b"barrier", b"bar.", b"bar_", b"_sync<")

    def check(self, source: Source) -> Iterator[Outcome]:
        arrivals = list(barrier_counts.arrivals(source))
        by_block: dict[object, list[Arrival]] = {}  # only those of one class or namespace can meet
        for arrival in arrivals:
            by_block.setdefault(arrival.place.frame.block, []).append(arrival)
        for arrival in arrivals:
            nearby = by_block[arrival.place.frame.block]
            partners = [other for other in nearby if other is not arrival and arrival.may_meet(other)]
            finding = (
                self._impossible(arrival) or self._unmatched(arrival, partners) or self._against_role(arrival, arrivals)
            )
            if finding:
                yield finding
            elif isinstance(arrival.count, Const):
                yield Clean(arrival.place.span)
            else:
                yield self.undecided(arrival.place.span, "the thread count is not a known constant")

    def _impossible(self, arrival: Arrival) -> Finding | None:
        count = arrival.count
        if not isinstance(count, Const) or (count.value % WARP == 0 and count.value <= MAX_THREADS):
            return None
        problem = f"is no multiple of the warp size, {WARP}" if count.value % WARP else "is more than a block can have"
        return self.finding(
            arrival.place.span,
            f"the barrier's thread count, {count}, {problem}",
            help=f"give {WARP} for each warp that takes part",
        )

    def _unmatched(self, arrival: Arrival, partners: list[Arrival]) -> Finding | None:
        waits = [other for other in partners if other.operation != "arrive"] if arrival.operation == "arrive" else []
        if not waits or not all(barrier_counts.differ(arrival.count, wait.count) for wait in waits):
            return None
        return self.finding(
            arrival.place.span,
            f"this arrival counts {arrival.count} threads, but the wait on the same barrier counts {waits[0].count}",
            level="warning",
            related=[(waits[0].place.span, "the wait")],
            notes=["assumes that this arrival is meant for that wait"],
            help="give both the number of threads that arrive plus the number that wait",
        )

    def _against_role(self, arrival: Arrival, arrivals: list[Arrival]) -> Finding | None:
        count = arrival.count
        if size := arrival.sizing_parameter():
            problem = f"`{count}` threads, but `{size}` threads come here"
        elif not isinstance(count, Const) or not count.value or not arrival.is_direct:
            return None
        elif arrival.crowd and arrival.crowd > count.value:
            problem = f"{count} threads, but {arrival.crowd} come here with one id"
        elif arrival.block and count.value >= arrival.block + WARP and _is_one_dimensional(arrival.place.frame.source):
            problem = f"{count} threads, but the block has {arrival.block}"
        elif (coming := _all_comers(arrival, arrivals)) and len(coming) < count.value:
            problem = f"{count} threads, but only {participants.describe(coming)} come to it"
        else:
            return None
        return self.finding(
            arrival.place.span,
            f"the barrier counts {problem}",
            level="warning",
            notes=["assumes that the tests of the thread index in this function decide who takes part"],
            help="count exactly the threads that arrive or wait on this id",
        )


@remembered
def _is_one_dimensional(source: Source) -> bool:
    heights = [launch.extent(1, axis) for launch in launches.launches(source) for axis in "yz"]
    return all(height == Const(1) for height in heights)


def _all_comers(arrival: Arrival, arrivals: list[Arrival]) -> frozenset[int] | None:
    """The threads of every warp that uses a barrier, if this function shows them all."""
    function = arrival.place.frame.function
    if function is None or not arrival.crowd or not isinstance(arrival.barrier, Const):
        return None
    users = [other for other in arrivals if arrival.barrier.value in other.ids]
    users = [other for other in users if not other.is_in_kernel or other.place.frame is arrival.place.frame]
    if not all(other.place.frame.function is function and other.crowd for other in users):
        return None
    # Outside a kernel the partner may be in the caller, unless the role also has this id to itself.
    is_private = any(other.count == Const(arrival.crowd) and other.role == arrival.role for other in users)
    if not (arrival.is_in_kernel or is_private) or not _is_one_dimensional(arrival.place.frame.source):
        return None
    return frozenset(warp * WARP + lane for other in users for warp in other.role.warps for lane in range(WARP))
