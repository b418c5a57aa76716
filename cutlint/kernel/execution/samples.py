"""Chooses the numbers that a kernel is run with: ones that its asserts, its host and common sense allow."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial, reduce
from itertools import filterfalse
from typing import NamedTuple

from cutlint.flow import geometry, traits
from cutlint.flow.effects import Trap, Trips
from cutlint.kernel.effects import MBarrier, Registers
from cutlint.kernel.execution.constraints import Constraints, clauses
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.execution.program import Action, Loop, Program
from cutlint.kernel.execution.usage import Usage
from cutlint.kernel.execution.valuation import Moment, Sample, World, started
from cutlint.kernel.instances import Case, is_a_block
from cutlint.kernel.launches import is_implied
from cutlint.kernel.threads import Block
from cutlint.values import ranges, terms, witness
from cutlint.values.substitution import substitute
from cutlint.values.terms import ONE, TRUE, ZERO, Const, Symbol, Term, apply

CLUSTER = Symbol("launch", "sampled cluster", "the cluster's size", 1, 2)
THREADS = Symbol("launch", "sampled block", "the block's size", 1)
MOST_TRIPS = 300
SURVEYED_TRIPS = 20
_ASYNC_WEIGHT = 4  # the fallback of a `cp.async` for older GPUs has more actions than it, and fewer hazards
_NUMBERS = (2, 1, 3, 4, 8, 16, 32, 64, 128, 256, 384, 512)
_THREAD_COUNTS = (128, 256, 32, 64, 384, 512, 96, 160, 192, 288, 640, 1024, 4, 8, 2, 1, 12, 16, 3)
_STAGES = (2, 1, 3, 4, 5, 6, 8, 12, 16)
LADDER = (1, 2, 3, *(step << power for power in range(22) for step in (4, 5, 6, 7)))
Survey = dict[Trips, tuple[int, ...]]
Targets = Mapping[Trips, int]


class Arm(NamedTuple):
    """The block that is run, and the tests that all its samples have to pass."""

    first_block: tuple[int, ...] = (0, 0, 0)
    tests: Sequence[Term] = ()
    changed: Sequence[Term] = ()  # those of them that the usual sample fails


class Sampler:
    def __init__(self, program: Program, case: Case, arm: Arm | None = None) -> None:
        self.program, self.case, self.span = program, case, program.trace.function.span
        self.arm = arm or Arm()
        self.usage, self._restate = Usage(program), program.variables
        self.kinds = self._restate.kinds
        self._block, self._cluster = self._block_extents(), self._cluster_extents()
        self.shape = [
            each for each in terms.symbols_in(*self._block, *self._cluster, self._bounds) if each in self.kinds
        ]
        self.variables = [*dict.fromkeys([*self.shape, *self.usage.variables])]
        self._surveys: dict[Hashable, dict[tuple[Symbol, ...], dict[tuple[object, ...], Survey]]] = {}

    @cached_property
    def shaping(self) -> set[Symbol]:
        """Those of the shape's variables that do more than choose between sizes, each of which is a real one."""
        return {each for extent in (*self._block, *self._cluster, self._bounds) for each in _outside_tests(extent)}

    @cached_property
    def modes(self) -> list[Symbol]:
        """The inputs that are chosen so as to take its arm."""
        return [each for each in terms.symbols_in(*self.arm.changed) if self.kinds.get(each) == "input"]

    @cached_property
    def grid_strides(self) -> set[Symbol]:
        """The inputs that bound the grid by which a loop steps, and that the kernel is not given."""
        steps = [each.args[0] for each in self.usage.parts if each.op == "*" and each.args[1].op == "iteration"]
        limits = {own for each in geometry.GRID_SIZE.values() for own in _limits(self._restate(each))}
        return limits.intersection(terms.symbols_in(*steps)).difference(terms.symbols_in(*self._restate.given.values()))

    def is_the_block(self, variable: Symbol) -> bool:
        """Whether a launcher takes its block's size as it is from its caller, who has one size in mind."""
        return variable.origin == "parameter" and terms.unwrapped(self._block[0]) is variable

    @cached_property
    def _bounds(self) -> Term:
        return self._restate(self.case.bounds) if self.case.bounds else Const(geometry.MAX_THREADS)

    def _block_extents(self) -> list[Term]:
        if self.case.has_a_shape:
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
        elif launch and (launch.attributes is None or launch.attributes.term is ZERO) and not is_implied(launch):
            return [ONE, ONE, ONE]
        self.kinds[CLUSTER] = "guess"
        return [CLUSTER, ONE, ONE]

    def world(self, sample: Sample, most_trips: int = MOST_TRIPS) -> World:
        if not self.case.has_a_shape and not sample.values[THREADS]:  # as many as the bounds allow
            sample = sample.changed(THREADS, witness.value_at(self._bounds, dict(sample.values)) or 0)
        block, cluster = (
            [witness.value_at(each, dict(sample.values)) or 0 for each in extents]
            for extents in (self._block, self._cluster)
        )
        if min(block) < 1 or math.prod(block) > geometry.MAX_THREADS:
            raise Obstacle("the size of its block is not known", self.span, "sample")
        if math.prod(cluster) not in (1, 2):
            raise Obstacle("its cluster has more than two blocks", self.span, "unknown")
        shape, first = Block(block[0], block[1], block[2], "launch"), self.arm.first_block
        if any(index % size for index, size in zip(first, cluster, strict=True)):
            raise Obstacle("the block that is run does not start a cluster", self.span, "sample")
        return World(self._restate, sample, shape, tuple(cluster), self.program.assumed, most_trips, first_block=first)

    @cached_property
    def constraints(self) -> Constraints:
        trace, launch = self.program.trace, self.case.launch
        stated = [self._restate(each) for each in (*trace.constraints, trace.checked)]
        stated += map(_in_the_first_thread, terms.conjuncts(stated[-1]))
        if launch:
            stated += [self._restate.on_host(self.case.on_host(each)) for each in (launch.guard, launch.checked)]
        known = set(self.variables)
        demands = [part for each in (*stated, *self._plausible(), *self.arm.tests) for part in clauses(each)]
        quotients = [
            each for each in self.usage.parts if each.op == "/" and witness.is_fixed(each) and each.has_symbols
        ]
        others = {*self.usage.extents, *self.usage.stages}
        wishes = [apply(">", each, ZERO) for each in quotients if each.symbols.isdisjoint(others)]
        # Only a wish: a warp that arrives and then waits is counted twice.
        wishes += [apply("<=", each, self._size) for each in self.usage.thread_counts if not each.varies]
        return Constraints([each for each in demands if each.symbols & known and not each.varies], wishes)

    @property
    def _size(self) -> Term:
        return reduce(partial(apply, "*"), self._block) if self.case.has_a_shape else self._bounds

    def _plausible(self) -> Iterator[Term]:
        """What goes without saying."""
        size = self._size
        parts = [each for each in terms.addends(size) if size.op == "+" and each.has_symbols]
        counts = [each for each in (size, *parts, *self.usage.thread_counts) if not each.varies]
        yield from map(is_a_block, counts)
        yield apply("<=", THREADS, size)
        if self.case.has_a_shape and self.case.bounds and size.has_symbols:
            yield apply("<=", size, self._bounds)
        if self.program.trace.of(Registers):
            yield from (apply("==", apply("%", each, Const(4 * geometry.WARP)), ZERO) for each in (size, *parts))
        yield from (apply(">", each.args[1], ZERO) for each in self.usage.parts if each.op in ("/", "%"))
        for action in (each for each in self.program.actions if each.initialises):
            assert isinstance(action.effect, MBarrier)
            yield apply(">", self._restate(action.effect.count or TRUE), ZERO)

    def choices(self, variable: Symbol) -> Sequence[int]:
        """The values that a variable may be given, the likeliest first."""
        if variable in (CLUSTER, THREADS):
            return (1, 2) if variable is CLUSTER else [each for each in _THREAD_COUNTS if each >= geometry.WARP]
        if variable in self.usage.enumerators:
            return [self.usage.enumerators[variable]]
        if traits.is_size_of_a_type(variable):
            return (8, 2, 4, 1, 16) if variable.is_a("sizeof") else (16, 8, 32)
        named = self.usage.provided_for(variable)
        if variable.high == 1 or (variable in self.usage.flags and variable not in self.shape):
            return named if variable.high == 1 else [*named, max(named, default=0) + 1, *_NUMBERS]
        if variable in self.shape or variable in self.usage.threads:
            return _THREAD_COUNTS
        if variable in self.usage.stages:
            return _STAGES
        return LADDER if self.kinds[variable] == "input" or variable in self.usage.extents else _NUMBERS

    def _usual(self, variable: Symbol) -> int:
        """A flag starts with the value under which the most is run."""
        if variable is THREADS and self.case.bounds:
            return 0
        if variable not in self.usage.flags or variable in self.shape or variable in self.usage.enumerators:
            return self.choices(variable)[0]
        return min(self.usage.provided_for(variable) or [1], key=partial(self._left_out, variable))

    def _left_out(self, variable: Symbol, value: int) -> int:
        """How many actions a value rules out. A trap counts against it if it is not ruled out."""
        known = {each: [number] for each, number in {**self.usage.enumerators, variable: value}.items()}
        count, done = 0, dict[Term, ranges.Column]()
        for action, conditions in self._tested_by.get(variable, {}).items():
            is_run = all(ranges.evaluate(each, known, 1, done)[0] != 0 for each in conditions)
            weight = _ASYNC_WEIGHT if getattr(action.effect, "manner", "") == "cp.async" else 1
            count += weight * (is_run if isinstance(action.effect, Trap) else not is_run)
        return count

    @cached_property
    def _tested_by(self) -> dict[Symbol, dict[Action, list[Term]]]:
        found: dict[Symbol, dict[Action, list[Term]]] = {}
        for action in filterfalse(self._traps_on_data, self.program.actions):
            for condition in self.program.conditions(action):
                for symbol in condition.symbols:
                    found.setdefault(symbol, {}).setdefault(action, []).append(condition)
        return found

    def _traps_on_data(self, action: Action) -> bool:
        """As after a timeout. No sample is sure to come there, so none has to avoid it."""
        tested = terms.symbols_in(*self.program.conditions(action)) if isinstance(action.effect, Trap) else ()
        return any(each.origin == "unknown" and each not in self.program.variables.kinds for each in tested)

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

    def survey(self, sample: Sample, targets: Targets | None = None) -> Survey:
        """The trips of each loop in each block, on the first trip of the loops around it.

        With `targets` it has only those loops, each counted up to its target. Most variables lie in branches that a
        sample does not take, and need no new survey when they change.
        """
        targets = targets or self._all_loops
        by_reading = self._surveys.setdefault(frozenset(targets.items()), {})
        for read, surveys in by_reading.items():
            if (known := surveys.get(_part(sample, read))) is not None:
                return known
        world = self.world(sample, SURVEYED_TRIPS)
        survey = _survey(self.program, world, targets)
        read = (THREADS, *self.shape, *world.read)
        by_reading.setdefault(read, {})[_part(sample, read)] = survey
        return survey

    @cached_property
    def _all_loops(self) -> Targets:
        return {each.trips: SURVEYED_TRIPS + 1 for each in self.program.loops if each.is_essential}

    def is_even(self, sample: Sample) -> bool:
        """Whether the blocks of a cluster have as much to do as each other. Hosts round up so that they have."""
        return all(len(set(trips)) == 1 for trips in self.survey(sample).values())

    def moves_loops(self, changed: Collection[Symbol]) -> bool:
        tests = [test for each in self.program.loops if each.is_essential for test in self.program.tests(each.trips)]
        return not (self.program.sources(tests) | {CLUSTER}).isdisjoint(changed)


def _in_the_first_thread(check: Term) -> Term:
    """A check that only an elected thread makes still binds the inputs."""
    return substitute(check, dict.fromkeys(geometry.THREAD.values(), ZERO)) if check.varies else TRUE


def _limits(size: Term) -> Iterator[Symbol]:
    """The symbols in `sms`, `min(tiles, sms)` or `sms * blocks_per_sm`, but not one that is divided into tiles."""
    if isinstance(size, Symbol):
        yield size
    elif size.op in ("min", "max", "*", *terms.WRAPS):
        yield from (own for each in size.args for own in _limits(each))


def _outside_tests(term: Term) -> frozenset[Symbol]:
    if term.op == "select" and terms.is_choice_of_numbers(term):
        return frozenset()
    is_a_limit = term.op in ("min", "max", *terms.WRAPS)
    return frozenset().union(*map(_outside_tests, term.args)) if is_a_limit else term.symbols


def _part(sample: Sample, variables: Sequence[Symbol]) -> tuple[object, ...]:
    return sample.gap, *map(sample.values.get, variables)


def _survey(program: Program, world: World, targets: Targets) -> Survey:
    with started(world, math.prod(world.cluster)) as starts:
        blocks = [dict(_trips(program.body, each, targets)) for each in starts]
    loops = {loop for each in blocks for loop in each}
    return {loop: tuple(each[loop] for each in blocks if loop in each) for loop in loops}


def _trips(body: list[Action | Loop], moment: Moment, targets: Targets) -> Iterator[tuple[Trips, int]]:
    for loop in body:
        if isinstance(loop, Loop) and loop.is_essential and not loop.nest.isdisjoint(targets):
            passage = moment.passage(loop.trips)
            for first in passage.first(1):
                if loop.trips in targets:
                    yield loop.trips, passage.trips(targets[loop.trips])
                yield from _trips(loop.body, first, targets)
