from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from cutlint.api import Effect, Outcome, Rule, Source
from cutlint.flow.effects import Access, Unknown
from cutlint.kernel import sites
from cutlint.kernel.effects import Foreign, GridWait, Launch
from cutlint.kernel.order import signals, uses
from cutlint.kernel.order.ways import Order, Way
from cutlint.kernel.primitives import pipelines
from cutlint.kernel.topics import GRID_WAITS

from .. import races
from ..races import Doubt, Judgement, Race
from . import inputs, launches

_HELP = "call `cudaGridDependencySynchronize()` first, in each role that reads"
_MOST_RELATED = 6


class DependentLaunchRace(Rule):
    """A kernel that may start before the previous one has ended, and reads its input without waiting for it.

    A launch with programmatic stream serialization lets a kernel start while the previous one still runs. Each thread
    that reads that kernel's results has to call `cudaGridDependencySynchronize()` first, or come after one that has
    (PTX ISA, the instruction `griddepcontrol`).

    ```cpp
    if (warp == 0) {
      cutlass::arch::wait_on_dependent_grids();
      load(a);
    } else if (warp == 1) {
      load(scales);  // wrong: the wait holds only the warp that makes it
    }
    ```

    **Proves** (`error`): such a launch directly follows, in one function or its helpers and on one stream, a kernel
    that writes a buffer, and this kernel reads that buffer before any wait. No call that may use the stream unseen
    stands between the two.

    **Assumes** (`warning`): that the previous kernel may write any of the inputs, and that a flag which asks for the
    overlap may be set. On those terms it reports:

    - a role that reads global memory and never waits, in a kernel with such a launch;
    - a role that loads into shared memory without the wait that another loading role makes, with or without a launch;
    - with `-p`, CUTLASS's wait in a build that lacks the target's `CUTLASS_ENABLE_GDC_FOR_SM90` or `_SM100`, which
      makes it empty.

    It leaves alone kernel parameters and prefetches. A read before a later wait may be meant, and is undecided; so is
    one after a barrier that may pass another role's wait on, or after a loop that polls a flag, and a second
    loader's read of a buffer that the previous launch is not handed.

    **Reads names**: a function with no definition and with `load` in its name reads what it is handed.

    **Cannot see**: launches from Python, from a JIT or through the driver API; writes that overtake the previous
    kernel's reads; and a load that the compiler moves above the wait.
    """

    id = "dependent-launch-race"

    def check(self, source: Source) -> Iterator[Outcome]:
        topic = launches.topic_of(source)
        return races.outcomes(self, source, topic, partial(_judge, source)) if topic else iter(())


def _may_wait(effect: Effect) -> bool:
    return signals.may_hide(effect, GRID_WAITS) and not inputs.is_a_load(effect)


def _may_acquire(effect: Effect) -> bool:
    """In a loop, a call that is not followed may wait on a pipeline that it is handed, as for the next tile."""
    handed = [each.type for each in effect.handed] if isinstance(effect, Unknown) else []
    is_handed_one = any(pipelines.is_one(each.args[1] if each.op == "select" else each) for each in handed)
    return signals.acquires(effect) or (is_handed_one and bool(effect.loops) and not inputs.is_a_load(effect))


def _judge(source: Source, order: Order) -> Iterator[Judgement]:
    launch, waits = launches.overlapping(order.kernel), order.of(GridWait)
    if launch and waits and (macro := launches.lacking_macro(source, waits)):
        yield _compiled_out(waits[0], launch, macro)
    judged = {each: _judged(order, each, launch) for each in order.where(inputs.is_read) if launch or waits}
    yield from (each for each in judged.values() if not isinstance(each, Race))
    yield from _one_for_each_role([each for each in judged.values() if isinstance(each, Race)])


def _one_for_each_role(found: list[Race]) -> Iterator[Race]:
    """One wait mends all of a role's reads. Any of them may be the one that matters, so each input is pointed at."""
    while found:
        first, *rest = found
        found = [each for each in rest if each.at.is_in_another_role(first.at)]
        own = {frozenset(inputs.buffers_of(each.at, False)): each.at for each in reversed(rest) if each not in found}
        others = sorted(own.values(), key=lambda each: each.order)[:_MOST_RELATED]
        places = [(sites.beside(each, [first.at]), "this is read with no wait too") for each in others]
        yield first._replace(related=[*first.related, *places])


def _judged(order: Order, read: Effect, launch: Launch | None) -> Judgement:
    waits = order.of(GridWait)
    own = [each for each in waits if order.can_follow(Way(each, read))]
    if any(each.order < read.order for each in own):
        return read
    if reason := _excuse(order, read, waits):
        return Doubt(read, reason)
    if own:
        return _before_the_wait(order, read, own[0], launch)
    if inputs.is_a_load(read) and (sibling := inputs.waiting_loader(order, waits)):
        if launch and launches.is_kept_from_the_previous(order.kernel, launch, read):
            return Doubt(read, "this role does not wait, but the previous launch is not handed what it loads")
        return Race(
            read,
            "this role loads from global memory without the wait for the previous grid that another role makes",
            [(sibling, "another role waits here"), (read, "may read what the previous kernel has not yet written")],
            _HELP,
        )
    return _with_no_wait(order, read, launch, waits)


def _excuse(order: Order, read: Effect, waits: list[GridWait]) -> str:
    earlier = Way(order.start, read)
    if waits and all(each.excludes(read) for each in waits):
        return "the switch that leaves the wait out may also turn the overlap off"
    if handovers := [each for each in order.on(earlier, _may_acquire) if waits and _passes_on(each, waits)]:
        return signals.doubt(handovers[0], "come after another role's wait")
    polls = (read, *order.on(earlier, _may_poll))
    is_polled = any(uses.spin_of(order, each) or (isinstance(each, Foreign) and each.is_atomic) for each in polls)
    return "a loop that polls a flag may do for the wait" if is_polled else ""


def _may_poll(effect: Effect) -> bool:
    is_atomic = isinstance(effect, Access) and effect.manner == "atomic" and bool(inputs.buffers_of(effect, True))
    return is_atomic or isinstance(effect, Foreign) or inputs.is_read(effect)


def _with_no_wait(order: Order, read: Effect, launch: Launch | None, waits: list[GridWait]) -> Judgement:
    if hidden := order.on(Way(order.start, read), _may_wait):
        return Doubt(read, signals.doubt(hidden[0], "wait for the previous grid"))
    if launch is None:
        return Doubt(read, "no launch is seen to let it overlap the previous kernel")
    if any(map(read.is_in_another_role, waits)) and (later := order.on(Way(read, order.end), signals.acquires)):
        return _before_the_wait(order, read, later[0], launch)
    return Race(
        read,
        "this kernel may start before the previous one has ended, and reads its input with no wait for it",
        [(read, "may read what the previous kernel has not yet written")],
        _HELP,
        is_proved=launches.is_written_before(order.kernel, launch, read),
        related=[(launch.head, "launched with programmatic serialization")],
    )


def _passes_on(acquire: Effect, waits: list[GridWait]) -> bool:
    """A producer's first acquire waits for nobody, and a barrier passes on only the waits that stand before it."""
    if signals.meets(acquire):
        return any(each.order < acquire.order or each.excludes(acquire, by_thread=True) for each in waits)
    return getattr(acquire, "operation", "") != "producer_acquire"


def _before_the_wait(order: Order, read: Effect, wait: Effect, launch: Launch | None) -> Judgement:
    if not (launch and launches.is_written_before(order.kernel, launch, read)):
        return Doubt(read, "it comes before the wait, which is right if the previous kernel does not write it")
    return Race(
        read,
        "this reads what the previous kernel writes, before the wait for that kernel",
        [(read, "may read the old contents"), (wait, "the wait comes only here")],
        "move the wait above the read",
        is_proved=True,
        related=[(launch.head, "launched with programmatic serialization")],
    )


def _compiled_out(wait: Effect, launch: Launch, macro: str) -> Race:
    return Race(
        wait,
        "this wait for the previous grid is compiled to nothing, yet the launch lets the kernels overlap",
        [(wait, "empty in this build")],
        f"define `{macro}`",
        related=[(launch.head, "launched with programmatic serialization")],
    )
