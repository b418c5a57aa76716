"""Replays a kernel under some cases and samples, and keeps the hazards that no other choice of values explains."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Literal

from cutlint.flow import geometry
from cutlint.flow.effects import Effect, Repetition
from cutlint.kernel.effects import BulkCopy, Commit, Drain, Issue, MBarrier, Pipeline
from cutlint.kernel.execution import arms, wording
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.execution.outcome import outcome_of
from cutlint.kernel.execution.program import Program
from cutlint.kernel.execution.repairs import in_turn
from cutlint.kernel.execution.samples import CLUSTER, THREADS, Arm, Sampler
from cutlint.kernel.execution.sizes import Sizes
from cutlint.kernel.execution.valuation import Sample, World
from cutlint.kernel.execution.variables import Variables
from cutlint.kernel.instances import Case
from cutlint.kernel.order import beats, replay, signals, stages
from cutlint.kernel.order.footprints import Use
from cutlint.kernel.order.hazards import Hazard, Hazards
from cutlint.kernel.order.suspects import Suspects
from cutlint.kernel.order.touches import Touch, gathered
from cutlint.kernel.order.uses import flag_accesses, global_flag_accesses, uses_of
from cutlint.kernel.order.ways import Order
from cutlint.kernel.started import Started, callers_bear_out, search
from cutlint.syntax.source import remembered
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.terms import Symbol, Term

# "memory" follows the bytes of shared memory, and "stages" the stages of pipelines.
Subject = Literal["memory", "stages"]

MOST_CASES = 3
MOST_VARIATIONS = 4
MOST_REPLAYS = 60  # of one case
_LARGE = 2048
_SOME_BLOCKS = 2  # even, as the number of SMs is, and so few that a block has several tiles
_PARTIAL = 48  # more than a warp, and a multiple of any vector's length


@dataclass(eq=False)
class Witnessed:
    """A hazard, with the values under which it happens. It is proved if a launch gives all but the kernel's inputs."""

    hazard: Hazard
    values: str = ""
    is_proved: bool = False


@dataclass
class Replayed:
    hazards: list[Witnessed] = field(default_factory=list)
    seen: set[Effect] = field(default_factory=set)
    obstacle: Obstacle | None = None

    @property
    def is_settled(self) -> bool:
        return any(not each.hazard.doubt for each in self.hazards)


@remembered
def replayed(order: Order, subject: Subject) -> Replayed:
    found, uses = Replayed(), uses_of(order) if subject == "memory" else {}
    chosen = _chosen(order, subject, uses)
    done: list[tuple[Sampler, Sample]] = []
    for case in _distinct(order, uses or chosen):
        try:
            trial = Trial(order, case, chosen, uses)
            done.append((trial.sampler, trial.conduct(found)))
        except Obstacle as obstacle:
            found.obstacle = found.obstacle or obstacle
        if found.is_settled:
            return found
    for sampler, arm in arms.others(done, lambda e: e.effect in (uses or chosen), lambda e: e.effect in found.seen):
        with suppress(Obstacle):  # its sites stay among those that no run comes to
            Trial(order, sampler.case, chosen, uses, arm).conduct(found)
        if found.is_settled:
            break
    return found


def _orders_threads(effect: Effect) -> bool:
    tests = (signals.releases, signals.acquires, signals.is_in_a_warp, signals.may_order)
    return any(test(effect) for test in tests)


def _counts_work(effect: Effect) -> bool:
    return isinstance(effect, Commit | Drain) or signals.may_drain(effect)


def _is_about_stages(effect: Effect) -> bool:
    return (
        isinstance(effect, Issue | BulkCopy | MBarrier | Pipeline) and getattr(effect, "operation", "") != "construct"
    )


def _chosen(order: Order, subject: Subject, uses: dict[Effect, Use]) -> dict[Effect, Sequence[Term]]:
    if subject == "memory" and not uses:
        return {}
    is_async = subject == "stages" or any(each.queue in ("cp.async", "bulk") for each in uses.values())
    effects = [
        *order.where(_orders_threads if subject == "memory" else _is_about_stages),
        *(order.where(_counts_work) if is_async else ()),
        *((*flag_accesses(order), *global_flag_accesses(order), *_loads_without_arrival(order)) if uses else ()),
        *(_uses_of_mbarriers(order, uses) if uses else ()),
    ]
    touched = {each: (use.address, use.size, *_needs(each)) for each, use in uses.items()}
    return {each: _needs(each) for each in effects} | touched


def _uses_of_mbarriers(order: Order, uses: dict[Effect, Use]) -> list[Effect]:
    """A pipeline's steps cost time, and settle nothing for CuTe's tensors or beside a pipeline of an unknown class."""
    calls = order.of(Pipeline)
    is_of_use = not all(each.tensor for each in uses.values()) and all(
        each.steps is not None for each in calls if _orders_threads(each)
    )
    return [*order.of(MBarrier), *(own for each in calls if is_of_use and each.steps for own in (each, *each.steps))]


def _loads_without_arrival(order: Order) -> list[BulkCopy]:
    """The copies whose threads do not also arrive on an mbarrier. The others tell a waiter nothing new."""
    arrivals = {each.path.known for each in order.of(MBarrier) if signals.releases(each)}
    loads = (each for each in order.of(BulkCopy) if each.barriers)
    return [each for each in loads if not any(tests <= each.path.known for tests in arrivals)]


def _needs(effect: Effect) -> Sequence[Term]:
    if isinstance(effect, BulkCopy):
        return effect.barriers
    if isinstance(effect, Pipeline) and signals.is_a_turn(effect):
        return [signals.whose_turn(effect)]
    term = stages.stage_of(effect) if isinstance(effect, Pipeline) else getattr(effect, "pending", None)
    return [term] if term else []


def _distinct(order: Order, effects: Collection[Effect]) -> list[Case]:
    """The first case that reaches the most, then those that reach the most that is new."""
    ends = (each.trips.iteration.last for each in order.of(Repetition))
    cases = sorted(order.kernel.cases, key=partial(_narrowness, [e for e in ends if e and witness.is_fixed(e)]))
    reached = {frozenset(filter(case.reaches, effects)): case for case in reversed(cases)}
    found: list[Case] = []
    done: frozenset[Effect] = frozenset()
    while len(found) < MOST_CASES and (own := max(reached, key=lambda each: len(each - done), default=done)) - done:
        found.append(reached[own])
        done |= own
    return found


def _narrowness(last_trips: list[Term], case: Case) -> tuple[bool, int]:
    """One warp has no other to race with, and a loop that makes one trip has no back edge to race round."""
    return case.block.size <= geometry.WARP, sum(case.bind(each) is terms.ZERO for each in last_trips)


class Trial:
    def __init__(
        self,
        order: Order,
        case: Case,
        chosen: dict[Effect, Sequence[Term]],
        uses: dict[Effect, Use],
        arm: Arm | None = None,
    ) -> None:
        if not case.has_a_shape and order.kernel.has_rows and not all(each.tensor for each in uses.values()):
            raise Obstacle("the shape of its block is not known", order.trace.function.span, "sample")
        self._order, self._uses = order, uses
        self._program = Program(order.trace, Variables(case, with_data=False), chosen)
        self.sampler = Sampler(self._program, case, arm)
        self._suspects = Suspects(self.sampler, uses, order.kernel.is_kernel)
        self._replays: dict[tuple[int, ...], Hazards] = {}
        self._length: beats.Length = "usual"

    @cached_property
    def _computable(self) -> set[Effect]:
        """All elements of an array are sampled alike, so an address that is loaded would be false."""
        variables = self._program.variables
        found = set()
        for effect, use in self._uses.items():
            address = variables(use.address)
            behind = variables.behind(*address.symbols & variables.moving)
            if not any(each.op == "load" for each in terms.subterms(address, *behind)):
                found.add(effect)
        return found

    def _replay(self, sample: Sample) -> Hazards:
        if (key := tuple(sample.values.values())) not in self._replays:
            self._replays[key] = self._hazards(sample)
        return self._replays[key]

    def _hazards(self, sample: Sample) -> Hazards:
        """Once a replay has met a budget, all take the fewest trips."""
        try:
            with beats.unrolled(self._program, self.sampler.world(sample), self._length) as unrolled:
                return replay.hazards_of(self._order, unrolled, self._uses, self._computable)
        except Obstacle as obstacle:
            if obstacle.cause != "length" or self._length == "short":
                raise
        self._length = "short"
        return self._hazards(sample)

    @contextmanager
    def touches(self, world: World) -> Iterator[list[Touch]]:
        with beats.unrolled(self._program, world, "long") as unrolled:
            yield [each for each in gathered(unrolled, self._uses, self._computable) if isinstance(each, Touch)]

    def conduct(self, found: Replayed) -> Sample:
        usual = self._settle(self.usual(), found)
        for variable, value in islice(self._variations(usual), MOST_VARIATIONS):
            sample = self.sampler.mended(usual, variable, value)
            if sample and not found.is_settled:
                self._settle(sample, found)
        return usual

    def usual(self) -> Sample:
        """Sizes at which all threads have work, in a block of several warps, and loops make a few trips."""
        sampler, first = self.sampler, self.sampler.first()
        if first is None:
            raise Obstacle("no values were found that pass its asserts", sampler.span, "sample")
        sizes = [each for each in sampler.usage.sizes if each not in {*sampler.shape, *sampler.grid_strides}]
        for variables in (sizes, [each for each in sampler.shape if each not in (THREADS, CLUSTER)]):
            if variables is sizes or sampler.world(first).block.size <= geometry.WARP:
                others = set(sampler.variables) - set(variables)
                large = {**first.values, **dict.fromkeys(variables, _LARGE)}
                choices = self._largest_first if variables is sizes or sampler.modes else sampler.choices
                first = first._replace(values=sampler.constraints.solved(large, choices, others) or first.values)
        for size in (each for each in sampler.variables if each in sampler.grid_strides):
            first = (first.values[size] == 1 and sampler.mended(first, size, _SOME_BLOCKS)) or first
        first = self._suspects.tied(first)
        resized = Sizes(sampler).long(first)
        return resized if sampler.world(resized).block == sampler.world(first).block else first

    def _largest_first(self, size: Symbol) -> list[int]:
        """A size that has a limit is tried at it, where the most threads have work."""
        return sorted(self.sampler.choices(size), key=lambda each: (each > _LARGE, abs(each - _LARGE)))

    def _variations(self, usual: Sample) -> Iterator[tuple[Symbol, int]]:
        """A size that leaves a part of the block without work, and the other values of the switches that are tested."""
        yield from ((each, _PARTIAL) for each in self._suspects.strided[:1] if self._uses)
        usage, kinds = self.sampler.usage, self.sampler.kinds
        flags = [each for each in usage.variables if each in usage.flags and each in usage.controls]
        free = [each for each in flags if kinds[each] == "parameter" or (witness.is_input(each) and each.high == 1)]
        yield from in_turn({each: [n for n in usage.provided_for(each) if n != usual.values[each]] for each in free})

    def _settle(self, sample: Sample, found: Replayed) -> Sample:
        """Note a sample's hazards. If other values do away with one, it is undecided, and those values are kept."""
        hazards, mended = self._replay(sample), None
        for hazard in sorted(hazards.found.values(), key=lambda each: each.positions[::-1]):
            if not hazard.doubt:
                doubt, other = self._explained(hazard, sample)
                hazard, mended = replace(hazard, doubt=doubt), mended or other
            found.hazards.append(Witnessed(hazard) if hazard.doubt else self._witnessed(hazard, sample))
        found.seen |= hazards.seen
        return mended or sample

    def _explained(self, hazard: Hazard, sample: Sample) -> tuple[str, Sample | None]:
        if doubt := self._suspects.doubt(hazard):
            return doubt, None
        if hazard.is_by_phase and outcome_of(self._order.kernel).hang:
            return "the kernel is stuck before its end", None
        if (size := self._suspects.strided[:1]) and sample.values[size[0]] == _PARTIAL and self._is_whole(size[0]):
            return f"it takes a value of `{size[0].label}` that the host, its callers or its class may rule out", None
        for variable, other in self._suspects.alternatives(hazard, sample):
            if len(self._replays) > MOST_REPLAYS:
                return "other values than those tried may be meant", None
            try:
                again = self._replay(other)
            except Obstacle:
                continue
            if {hazard.first, hazard.second} <= again.seen and not again.has(hazard.kind, hazard.first, hazard.second):
                return f"it depends on the value of {_named(variable)}, which is not known", other
        return "", None

    def _is_whole(self, size: Symbol) -> bool:
        """Whether the host may fit the block to it, or is not seen to pass other than whole warps of it."""
        case = self.sampler.case
        started = Started.of(self._order.trace, case)
        if started is None:
            return False
        is_partial = terms.truth(terms.apply("%", size, terms.Const(geometry.WARP)))
        is_fitted = any(e.is_from_a_loop and size in dependencies(e) for e in terms.symbols_in(*case.extents))
        is_doubted = bool(search(is_partial, started.given)[1])
        return is_fitted or is_doubted or callers_bear_out(started, is_partial, started.given) is False

    def _witnessed(self, hazard: Hazard, sample: Sample) -> Witnessed:
        suspects, kinds = self._suspects.of(hazard), self.sampler.kinds
        shown = [*dict.fromkeys([*self.sampler.modes, *suspects])]
        is_real = self.sampler.case.launch is not None and all(kinds[each] == "input" for each in suspects)
        return Witnessed(hazard, wording.chosen(self.sampler, sample, shown), is_real and not hazard.rests_on_data)


def _named(variable: Symbol) -> str:
    return variable.label if variable is THREADS else f"`{variable.label}`"
