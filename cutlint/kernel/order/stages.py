"""Which asynchronous work reads a stage of a pipeline: the first that its consumer starts after waiting for it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from cutlint.flow.effects import Access, Effect, Unknown
from cutlint.kernel import threads
from cutlint.kernel.effects import Issue, MBarrier, Pipeline
from cutlint.kernel.execution import lanes
from cutlint.kernel.order import refills, signals
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.flights import Flight
from cutlint.kernel.order.hazards import Hazard
from cutlint.kernel.order.ways import Order, Way
from cutlint.values import terms
from cutlint.values.terms import ZERO, Term


def stage_of(call: Pipeline) -> Term | None:
    """The index in a pipeline's state. A state of an unknown class is a count of steps."""
    if call.state is None:
        return None
    state = call.state.term
    return (
        call.path.settled(terms.member(state, "index_")) if call.state.value.type.op in ("class", "select") else state
    )


def is_release(effect: Effect) -> bool:
    if isinstance(effect, Pipeline):
        return effect.operation == "consumer_release"
    return isinstance(effect, MBarrier) and effect.operation == "arrive"


@dataclass(eq=False)
class _Hold:
    stage: Hashable
    wait: Beat
    threads: int
    flight: Flight | None = None
    is_stale: bool = False  # trips that were left out may have released it


class Stages:
    def __init__(self, order: Order, beats: Sequence[Beat]) -> None:
        self._order = order
        self._holds: list[_Hold] = []
        self._refills = refills.Refills(order, beats)

    def start(self, flight: Flight) -> None:
        """A TMA store reads the stage only if its role has written nothing itself since the wait."""
        work = flight.start.effect
        for hold in self._holds:
            if hold.flight is None and hold.threads & flight.pending:
                wait = hold.wait.effect.order
                if flight.queue != "bulk" or (
                    wait < work.order and not self._order.within(refills.writes_a_buffer, wait, work.order)
                ):
                    hold.flight = flight

    def follow(self, beat: Beat) -> Iterator[Hazard]:
        effect = beat.effect
        if beat.is_cut:
            for hold in self._holds:
                hold.is_stale |= bool(hold.threads & beat.possible)
        elif getattr(effect, "operation", "") in ("consumer_wait", "wait"):
            self._holds += [_Hold(stage, beat, own) for stage, own in _stages(beat) if self._is_new(stage, own)]
        elif is_release(effect):
            for stage, own in _stages(beat):
                yield from self._release(beat, self._refills.full.get(stage, stage), own)

    def _is_new(self, stage: Hashable, own: int) -> bool:
        """A second wait with no work since the first is for the same filling."""
        return bool(stage) and not any(e.stage == stage and e.threads == own and not e.flight for e in self._holds)

    def _drop(self, stage: Hashable, among: int) -> list[_Hold]:
        """The oldest go first: with fewer stages in the sample than the code needs, two fillings have one index."""
        found, left = [], threads.in_whole_warps(among)
        for hold in self._holds:
            if hold.stage == stage and hold.threads & left:
                found.append(hold)
                left &= ~threads.in_whole_warps(hold.threads)
        for hold in found:
            hold.threads &= ~threads.in_whole_warps(among)
        self._holds = [each for each in self._holds if each.threads]
        return found

    def _release(self, beat: Beat, stage: Hashable, own: int) -> Iterator[Hazard]:
        if stage is None:
            yield Hazard("released", beat.effect, beat.effect, "it is not known which stage this is")
        for hold in self._drop(stage, own):
            flight = hold.flight
            if flight and not hold.is_stale and flight.pending & threads.in_whole_warps(own):
                doubt = signals.doubt(flight.doubt, "wait for the work") if flight.doubt else self._use(flight, beat)
                if self._refills.misses(flight.start.effect, beat.effect, stage):
                    doubt = "the work in flight seems to read other memory than this stage's"
                yield Hazard(
                    "released", flight.start.effect, beat.effect, doubt or _unrelated(hold.wait, beat),
                    positions=(flight.start.position, beat.position), wait=flight.passed,
                )  # fmt: skip

    def _use(self, flight: Flight, release: Beat) -> str:
        """A load from tensor memory has finished once its registers have been used."""
        loads = self._order.within(_loads_tensor_memory, -1, release.effect.order)[-1:]
        since = [user for each in loads for user in self._order.on(Way(each, release.effect), _may_use_registers)]
        return signals.doubt(since[0], "use what was loaded") if since and flight.queue == "tcgen05.ld" else ""


def _loads_tensor_memory(effect: Effect) -> bool:
    return isinstance(effect, Issue) and effect.queue == "tcgen05.ld"


def _may_use_registers(effect: Effect) -> bool:
    return isinstance(effect, Issue | Unknown) or (isinstance(effect, Access) and effect.is_store)


def _unrelated(wait: Beat, release: Beat) -> str:
    variables, everyone = wait.moment.world.variables, wait.moment.world.block.everyone
    if any(lanes.passing(wait.of(e), everyone).doubtful for e in wait.effect.path.known - release.effect.path.known):
        return "it is not known when the stage is waited for"
    stages = [stage_of(each.effect) or ZERO for each in (wait, release) if isinstance(each.effect, Pipeline)]
    inputs = [{e for e in variables.sources(variables(each)) if variables.kinds.get(e) == "input"} for each in stages]
    starts = [{each for each in own if each.step in ("", "index_") and each.origin == "parameter"} for own in inputs]
    is_apart = len(starts) == 2 and all(starts) and starts[0].isdisjoint(starts[1])
    return "it is not known how far the two states are apart" if is_apart else ""


def _stages(beat: Beat) -> list[tuple[Hashable, int]]:
    effect = beat.effect
    if isinstance(effect, Pipeline):
        found = lanes.groups(beat.of(stage_of(effect)), beat.possible)
        return [(None if index is None else (effect.pipeline, index), own) for index, own in found]
    return refills.barriers_of(beat)
