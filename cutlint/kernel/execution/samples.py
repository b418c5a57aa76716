"""Chooses the numbers that a kernel is run with: ones that are allowed, and that make its loops just long enough."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property, partial, reduce

from cutlint.flow import library
from cutlint.flow.effects import Trap, Trips
from cutlint.kernel.effects import MBarrier, Registers
from cutlint.kernel.execution.constraints import Constraints, clauses
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.execution.program import Action, Loop, Program
from cutlint.kernel.execution.usage import Usage
from cutlint.kernel.execution.valuation import Moment, Sample, World
from cutlint.kernel.instances import Case, is_a_block
from cutlint.kernel.threads import Block
from cutlint.values import terms, witness
from cutlint.values.terms import ONE, TRUE, ZERO, Const, Symbol, Term, apply

CLUSTER = Symbol("launch", "sampled cluster", "the cluster's size", 1, 2)
THREADS = Symbol("launch", "sampled block", "the block's size", 1)
MOST_TRIPS = 300
_SURVEYED_TRIPS = 20
_OUTER_TRIPS = 3
_NUMBERS = (2, 1, 3, 4, 8, 16, 32, 64, 128, 256, 384, 512)
_THREAD_COUNTS = (128, 256, 32, 64, 384, 512, 96, 160, 192, 288, 640, 1024, 4, 8, 2, 1, 12, 16, 3)
_STAGES = (2, 1, 3, 4, 5, 6, 8, 12, 16)
_LEVELS = (1, 2, 4, 16, 64, 256, 1024)
_LADDER = (1, 2, 3, *(step << power for power in range(18) for step in (4, 5, 6, 7)))
Survey = dict[Trips, tuple[int, ...]]


class Sampler:
    def __init__(self, program: Program, case: Case) -> None:
        self.program, self.case, self.span = program, case, program.trace.function.span
        self.usage, self._restate = Usage(program), program.variables
        self.kinds = self._restate.kinds
        self._block, self._cluster = self._block_extents(), self._cluster_extents()
        self.shape = [
            each for each in terms.symbols_in(*self._block, *self._cluster, self._bounds) if each in self.kinds
        ]
        self.variables = [*dict.fromkeys([*self.shape, *self.usage.variables])]
        self._surveys: dict[tuple[int, ...], Survey] = {}

    @cached_property
    def _bounds(self) -> Term:
        return self._restate(self.case.bounds) if self.case.bounds else Const(library.MAX_THREADS)

    def _block_extents(self) -> list[Term]:
        if self.case.launch:
            return [self._restate.on_host(each) for each in self.case.extents]
        self.kinds[THREADS] = "guess"
        return [THREADS, ONE, ONE]

    def _cluster_extents(self) -> list[Term]:
        launch, written = self.case.launch, self.program.trace.attributes.get("__cluster_dims__")
        if written:
            return [*map(self._restate, written), ONE, ONE][:3]
        if launch and launch.cluster:
            found = [self._restate.on_host(self.case.on_host(terms.member(launch.cluster.term, a))) for a in "xyz"]
            if not any(self.kinds.get(symbol) in ("guess", "constant") for each in found for symbol in each.symbols):
                return found
        elif launch and (launch.attributes is None or launch.attributes.term is ZERO) and not self._is_implied:
            return [ONE, ONE, ONE]
        self.kinds[CLUSTER] = "guess"
        return [CLUSTER, ONE, ONE]

    @property
    def _is_implied(self) -> bool:
        """CUTLASS's adapters choose the cluster themselves."""
        return bool(self.case.launch and not self.case.launch.frame.root.function.name)

    def world(self, sample: Sample, most_trips: int = MOST_TRIPS) -> World:
        if not self.case.launch and not sample.values[THREADS]:  # as many as the bounds allow
            sample = sample.changed(THREADS, witness.value_at(self._bounds, dict(sample.values)) or 0)
        block, cluster = (
            [witness.value_at(each, dict(sample.values)) or 0 for each in extents]
            for extents in (self._block, self._cluster)
        )
        if min(block) < 1 or math.prod(block) > library.MAX_THREADS:
            raise Obstacle("the size of its block is not known", self.span, "sample")
        if math.prod(cluster) not in (1, 2):
            raise Obstacle("its cluster has more than two blocks", self.span, "unknown")
        shape = Block(block[0], block[1], block[2], "launch")
        return World(self._restate, sample, shape, tuple(cluster), self.program.assumed, most_trips)

    @cached_property
    def constraints(self) -> Constraints:
        trace, launch = self.program.trace, self.case.launch
        stated = [self._restate(each) for each in (*trace.constraints, trace.checked)]
        if launch:
            stated += [self._restate.on_host(self.case.on_host(each)) for each in (launch.guard, launch.checked)]
        known = set(self.variables)
        demands = [part for each in (*stated, *self._plausible()) for part in clauses(each)]
        quotients = [each for each in self.usage.parts if each.op == "/" and witness.is_fixed(each) and each.symbols]
        others = {*self.usage.extents, *self.usage.stages}
        wishes = [apply(">", each, ZERO) for each in quotients if each.symbols.isdisjoint(others)]
        return Constraints([each for each in demands if each.symbols & known and not each.varies], wishes)

    def _plausible(self) -> Iterator[Term]:
        """What goes without saying."""
        size = reduce(partial(apply, "*"), self._block) if self.case.launch else self._bounds
        parts = [each for each in terms.addends(size) if size.op == "+" and each.symbols]
        counts = [each for each in (size, *parts, *self.usage.thread_counts) if not each.varies]
        yield from map(is_a_block, counts)
        yield from (apply("<=", each, size) for each in self.usage.thread_counts)
        yield apply("<=", THREADS, size)
        if any(isinstance(each, Registers) for each in self.program.trace.effects):
            yield from (apply("==", apply("%", each, Const(4 * library.WARP)), ZERO) for each in (size, *parts))
        yield from (apply(">", each.args[1], ZERO) for each in self.usage.parts if each.op in ("/", "%"))
        for action in (each for each in self.program.actions if each.initialises):
            assert isinstance(action.effect, MBarrier)
            yield apply(">", self._restate(action.effect.count or TRUE), ZERO)

    def choices(self, variable: Symbol) -> Sequence[int]:
        """The values that a variable may be given, the likeliest first."""
        if variable in (CLUSTER, THREADS):
            return (1, 2) if variable is CLUSTER else [each for each in _THREAD_COUNTS if each >= library.WARP]
        if variable in self.usage.enumerators:
            return [self.usage.enumerators[variable]]
        if variable.is_a("sizeof") or variable.key == "bits":
            return (8, 2, 4, 1, 16) if variable.is_a("sizeof") else (16, 8, 32)
        named = self.usage.provided_for(variable)
        if variable.high == 1 or (variable in self.usage.flags and variable not in self.shape):
            return named if variable.high == 1 else [*named, max(named, default=0) + 1, *_NUMBERS]
        if variable in self.shape or variable in self.usage.threads:
            return _THREAD_COUNTS
        if variable in self.usage.stages:
            return _STAGES
        return _LADDER if self.kinds[variable] == "input" or variable in self.usage.extents else _NUMBERS

    def _usual(self, variable: Symbol) -> int:
        """A flag starts with the value under which the most is run."""
        if variable is THREADS and self.case.bounds:
            return 0
        if variable not in self.usage.flags or variable in self.shape or variable in self.usage.enumerators:
            return self.choices(variable)[0]
        return min(self.usage.provided_for(variable) or [1], key=partial(self._left_out, variable))

    def _left_out(self, variable: Symbol, value: int) -> int:
        """How many actions a value rules out. A trap counts against it if it is not ruled out."""
        known, count = {**self.usage.enumerators, variable: value}, 0
        holds = cache(lambda test: witness.value_at(test, known) != 0)
        for action in self.program.actions:
            is_run = all(holds(each) for each in self.program.conditions(action) if variable in each.symbols)
            count += is_run if isinstance(action.effect, Trap) else not is_run
        return count

    @cached_property
    def _builds(self) -> list[Symbol]:
        """An `#if` that leaves an assert out leaves the code out too, so it is no way to pass that assert."""
        return [each for each in self.variables if self.kinds[each] == "build"]

    def first(self) -> Sample | None:
        start = {each: self._usual(each) for each in self.variables}
        values = self.constraints.solved(start, self.choices, self._builds)
        if values is None:  # what only guessed values fail says nothing about the kernel
            self.constraints.waive(start, {each for each in start if self.kinds[each] in ("parameter", "input")})
            values = self.constraints.solved(start, self.choices, self._builds)
        return None if values is None else Sample(values, self.usage.offsets)

    def mended(self, sample: Sample, variable: Symbol, value: int) -> Sample | None:
        """A sample with one value changed, and those that then have to follow."""
        values = self.constraints.solved({**sample.values, variable: value}, self.choices, [variable, *self._builds])
        return None if values is None else sample._replace(values=values)

    def survey(self, sample: Sample) -> Survey:
        """The trips of each loop in each block, on the first trip of the loops around it."""
        key = tuple(sample.values.values())
        if key not in self._surveys:
            world = self.world(sample, _SURVEYED_TRIPS)
            blocks = [
                dict(_trips(self.program.body, Moment.start(world, rank))) for rank in range(math.prod(world.cluster))
            ]
            loops = {loop for each in blocks for loop in each}
            self._surveys[key] = {loop: tuple(each[loop] for each in blocks if loop in each) for loop in loops}
        return self._surveys[key]

    def is_even(self, sample: Sample) -> bool:
        """Whether the blocks of a cluster have as much to do as each other. Hosts round up so that they have."""
        return all(len(set(trips)) == 1 for trips in self.survey(sample).values())

    def short(self, sample: Sample) -> Sample:
        """The smallest sizes at which the most loops make a trip."""
        sizes = [*self.usage.sizes, *self.usage.extents]
        others = set(self.variables) - set(sizes)
        best, most = sample, -1
        for level in _LEVELS if sizes else ():
            values = self.constraints.solved({**sample.values, **dict.fromkeys(sizes, level)}, self.choices, others)
            if values is not None and self.is_even(tried := sample._replace(values=values)):
                trips = [each[0] for each in self.survey(tried).values()]
                if (busy := sum(0 < each < _SURVEYED_TRIPS for each in trips)) > most:
                    best, most = tried, busy
                if trips and all(trips):
                    break
        return best

    def long(self, short: Sample) -> Sample:
        """The smallest sizes at which the inner loops go twice round the stages, and the outer ones repeat."""
        lengths, sample = self.usage.lengths, short
        rings = [self.survey(short).get(each.trips, (1,))[0] for each in self.program.loops if each.initialises]
        stages = min(max([2, *rings]), _SURVEYED_TRIPS - 3)
        outer = {loop for action in self.program.actions for loop in [e for e in action.loops if e in lengths][:-1]}
        inner = 2 * stages + 1 if stages < 7 else stages + 2
        targets = {loop: _OUTER_TRIPS if loop in outer else inner for loop in lengths}
        for _ in range(2):  # one size may have to grow before another makes a difference
            reached = set(self.survey(sample))
            for variable in self.usage.variables:
                own = {loop: trips for loop, trips in targets.items() if variable in lengths[loop]}
                sample = self._tuned(sample, variable, own) if own else sample
            if set(self.survey(sample)) == reached:
                break
        return sample

    def _tuned(self, sample: Sample, variable: Symbol, targets: dict[Trips, int]) -> Sample:
        """The smallest value of one variable that brings its loops as close to their targets as any."""

        def score(value: int) -> int:
            found = self.survey(sample.changed(variable, value))
            return sum(1 + min(*found[loop], trips) for loop, trips in targets.items() if loop in found)

        start, survey = sample.values[variable], self.survey(sample)
        is_long_enough = score(start) == len(targets) + sum(targets.values())
        is_too_long = any(survey.get(loop, (0,))[0] > trips + 1 for loop, trips in targets.items())
        rungs = [each for each in _LADDER if (each < start if is_long_enough else each > start)]
        rungs = self.constraints.allowed(sample.values, variable, rungs) if is_too_long or not is_long_enough else []
        if rungs and not all(loop in survey for loop in targets):  # too much of one size can rule a loop out again
            del rungs[rungs.index(max(rungs[4::4] or rungs, key=score)) + 1 :]
        if not rungs or (best := score(rungs[-1])) < score(start) + (not is_long_enough):
            return sample
        tuned = (sample.changed(variable, each) for each in rungs[bisect_left(rungs, best, key=score) :][:8])
        found = next(filter(self.is_even, tuned), sample)
        return sample if is_long_enough and _length(self.survey(found)) >= _length(survey) else found

    def resized(self, sample: Sample, changed: Collection[Symbol], is_long: bool) -> Sample:
        """A sample with its sizes chosen again, if other values have made a difference to the loops."""
        tests = [test for each in self.program.loops if each.is_essential for test in self.program.tests(each.trips)]
        if (self.program.sources(tests) | {CLUSTER}).isdisjoint(changed):
            return sample
        return self.long(sample) if is_long else self.short(sample)

    def ragged(self, long: Sample, short: Sample) -> Sample:
        """One more of each size that was grown, where no check forbids it."""
        sample = long
        for variable, value in long.values.items():
            if value != short.values[variable] and self.constraints.allowed(sample.values, variable, [value + 1]):
                sample = sample.changed(variable, value + 1)
        return sample

    def empty(self, long: Sample) -> Iterator[tuple[Symbol, Sample]]:
        arrays = {each.args[0] for each in self.usage.parts if each.op == "load"}
        for variable in self.usage.tested_for_zero:
            if self.constraints.allowed(long.values, variable, [0]):
                yield variable, long.changed(variable, 0)
                if variable in arrays and variable not in long.ascending:
                    yield variable, long._replace(gap=variable)


def _length(survey: Survey) -> int:
    return sum(trips[0] for trips in survey.values())


def _trips(body: list[Action | Loop], moment: Moment) -> Iterator[tuple[Trips, int]]:
    for loop in body:
        if isinstance(loop, Loop) and loop.is_essential and (passage := moment.passage(loop.trips)).moments:
            yield loop.trips, passage.trips
            yield from _trips(loop.body, passage.moments[0])
