"""Gives numbers to terms: in one block of a cluster, under one sample, on one trip of the loops around them."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

from cutlint.flow import geometry
from cutlint.flow.effects import Trips
from cutlint.flow.store import Step
from cutlint.kernel import threads
from cutlint.kernel.execution import lanes
from cutlint.kernel.execution.lanes import LOADED, REGION, Lanes, Number, Reach
from cutlint.kernel.execution.variables import Variables, loop_of
from cutlint.kernel.threads import Block
from cutlint.values import terms
from cutlint.values.terms import BINARY, Const, Symbol, Term

_GUESSED_TRIPS = 3  # of a loop that may be cut, if it is not known when it ends


class Sample(NamedTuple):
    """A number for each variable. All elements of an array have its number, with two exceptions."""

    values: Mapping[Symbol, int]
    ascending: frozenset[Symbol] = frozenset()  # arrays of offsets, whose differences have it
    gap: Symbol | None = None  # an array in which every second element that is read is 0

    def changed(self, variable: Symbol, value: int) -> Sample:
        return self._replace(values={**self.values, variable: value})


@dataclass
class World:
    """What all blocks of one run share. `assumed` has the conditions that hold unless they are known not to."""

    variables: Variables
    sample: Sample
    block: Block
    cluster: tuple[int, ...]
    assumed: Mapping[Term, int]
    most_trips: int
    cuts: Mapping[Trips, int] = field(default_factory=dict)  # loops that are taken to end after so many trips
    first_block: tuple[int, ...] = (0, 0, 0)  # of the cluster, in the grid
    read: dict[Symbol, Number] = field(default_factory=dict)  # the variables that the run has needed so far
    _regions: dict[Hashable, int] = field(default_factory=dict)
    _elements: dict[int, int] = field(default_factory=dict)

    @cached_property
    def everyone(self) -> int:
        return self.block.everyone

    def variable(self, symbol: Symbol) -> Number:
        self.read[symbol] = value = self.sample.values.get(symbol)
        return value

    def region(self, key: Hashable) -> int:
        return self._regions.setdefault(key, (len(self._regions) + 1) * REGION)

    def field_of(self, name: str, address: Number) -> Number:
        if address is None or not lanes.is_address(address):
            return None
        place = lanes.offset_of(address)
        return self.region((place, name)) + address - place

    def element(self, array: Symbol, offset: Number) -> Number:
        value = self.variable(array)
        if array is not self.sample.gap and array not in self.sample.ascending:
            return value
        if offset is None or value is None:
            return None
        if array is self.sample.gap:
            return 0 if self._elements.setdefault(offset, len(self._elements)) % 2 else value
        return value * (offset // 4)

    def indices(self, rank: int) -> dict[Term, Lanes]:
        x, y, _ = self.cluster
        position = rank % x, rank // x % y, rank // (x * y)
        found: dict[Term, Lanes] = {geometry.RANK: rank}
        for axis, first, index, size in zip("xyz", self.first_block, position, self.cluster, strict=True):
            found |= {
                geometry.BLOCK[axis]: first + index,
                geometry.CLUSTER_INDEX[axis]: index,
                geometry.CLUSTER_SIZE[axis]: size,
            }
            found[geometry.BLOCK_SIZE[axis]] = getattr(self.block, axis)
            found[geometry.THREAD[axis]] = threads.index_column(axis, self.block)
        return found


class Moment:
    """One trip of a loop, from its test on. The outermost is the kernel's body."""

    def __init__(self, world: World, rank: int, entered: Reach) -> None:
        self.world, self.rank, self.entered = world, rank, entered
        self.root, self.outer, self.previous = self, self, self
        self.loop: Trips | None = None
        self.number = 0
        self._values: dict[Term, Lanes] = {}
        self._reached: dict[Step, Reach] = {}
        self._loops: dict[Trips, Passage] = {}
        self.memo: dict[Hashable, Any] = {}

    @classmethod
    def start(cls, world: World, rank: int) -> Moment:
        moment = cls(world, rank, Reach(world.everyone))
        moment._values = world.indices(rank)
        return moment

    def free(self) -> None:
        """Moments and passages refer to each other, and most files are linted without the garbage collector."""
        for passage in self._loops.values():
            for moment in passage.made:
                moment.free()
        del self.root, self.outer, self.previous, self._loops

    def of(self, term: Term) -> Lanes:
        """The value of one of the trace's own terms."""
        return self.value(self.world.variables(term))

    def value(self, term: Term) -> Lanes:
        if type(term) is Const:
            return term.value
        if term in self._values:
            return self._values[term]
        is_fixed = self.loop and term.symbols.isdisjoint(self.world.variables.moving)
        found = self.root.value(term) if is_fixed else self._computed(term)
        self._values[term] = found = self.world.assumed.get(term) if found is None else found
        return found

    def _computed(self, term: Term) -> Lanes:
        op = term.op
        if op in BINARY:
            first = self.value(term.args[0])
            is_settled = op in ("&&", "||") and isinstance(first, int) and bool(first) == (op == "||")
            return int(op == "||") if is_settled else lanes.binary(op, first, self.value(term.args[1]))
        if isinstance(term, Symbol):
            return self._of_loop(term) if term in self.world.variables.moving else self.world.variable(term)
        if op == "place":
            return self.world.region(term.key) + (self.rank << geometry.RANK_SHIFT)
        if op == "load":
            array = term.args[0]
            assert isinstance(array, Symbol)
            return lanes.each(partial(self.world.element, array), self.value(term.args[1]))
        if op == "shuffle":
            return lanes.shuffled(*map(self.value, term.args))
        first = self.value(term.args[0]) if op in ("select", "stored", "field") else None
        if op == "select":
            if isinstance(first, int):
                return self.value(term.args[1 if first else 2])
            return lanes.chosen(first, self.value(term.args[1]), self.value(term.args[2]))
        if op == "stored":
            return lanes.each(lambda address: address and address | LOADED, first)
        return lanes.each(partial(self.world.field_of, term.key), first) if op == "field" else None

    def _of_loop(self, symbol: Symbol) -> Lanes:
        loop, root, variables = loop_of(symbol), symbol.root, self.world.variables
        assert loop
        owner = self._within(loop.outer if root.is_a("after") else loop)
        if owner is not self:
            return owner.value(symbol) if owner else None
        if root.is_a("after"):
            return self.passage(loop).final(symbol)
        if root.origin == "iteration":
            return self.number
        if not self.number:
            return self.outer.value(variables.first(symbol))
        following = loop.following.get(root.key[2])
        return self.previous.value(variables.part(symbol, following)) if following else None

    def loops(self) -> Iterator[tuple[Trips, Moment]]:
        """The loops around it, innermost first, each with the trip that it is on."""
        moment = self
        while moment.loop:
            yield moment.loop, moment
            moment = moment.outer

    def _within(self, loop: Trips | None) -> Moment | None:
        moment = self
        while moment.loop and moment.loop is not loop:
            moment = moment.outer
        return moment if moment.loop is loop else None

    def passing(self, among: Reach, *conditions: Term) -> Reach:
        for condition in conditions:
            if condition is not terms.TRUE and (among.threads or among.doubtful):
                value = self.of(condition)
                if not (value and isinstance(value, int)):
                    among = among.narrowed(lanes.passing(value, self.world.everyone))
        return among

    def reach(self, step: Step) -> Reach:
        if step.parent is None or (self.loop and step is self.loop.path):
            return self.entered
        if step not in self._reached:
            self._reached[step] = self.passing(self.reach(step.parent), step.condition)
        return self._reached[step]

    def passage(self, loop: Trips) -> Passage:
        if loop not in self._loops:
            self._loops[loop] = Passage(self, loop)
        return self._loops[loop]

    def has_cut(self, loop: Trips) -> bool:
        """Whether a loop around it, or before it, would go on past the trips that are run."""
        around = self._within(loop.outer) if loop in self.world.cuts else None
        return around is not None and bool(around.passage(loop).rest.possible)

    def trip(self, loop: Trips, previous: Moment | None, entered: Reach) -> Moment:
        moment = Moment(self.world, self.rank, entered)
        moment.root, moment.outer, moment.loop = self.root, self, loop
        if previous:
            moment.previous, moment.number = previous, previous.number + 1
        return moment

    def culprit(self, conditions: Collection[Term]) -> Term | None:
        """The innermost part of some conditions whose value is not known."""
        term = next((each for each in conditions if _has_unknown(self.value(each))), None)
        if term and any(each.op in ("stored", "field") for each in term.args):
            return next(each for each in term.args if each.op in ("stored", "field"))
        return term and (self.culprit(term.args) or term)


@contextmanager
def started(world: World, blocks: int) -> Iterator[list[Moment]]:
    """The kernel's body in the first blocks of the cluster. No moment can be used afterwards."""
    starts = [Moment.start(world, rank) for rank in range(blocks)]
    try:
        yield starts
    finally:
        for each in starts:
            each.free()


def _has_unknown(value: Lanes) -> bool:
    return value is None or (isinstance(value, tuple) and None in value)


class Passage:
    """All trips of a loop, made when they are asked for. The last is only its test, if that is what ends it."""

    def __init__(self, around: Moment, loop: Trips) -> None:
        self.loop, self._around = loop, around
        self.made: list[Moment] = []
        self._inside = around.reach(loop.path)

    def first(self, count: int) -> list[Moment]:
        loop, made = self.loop, self.made
        guessed = _GUESSED_TRIPS if loop in self._around.world.cuts else 1
        stays = loop.test, terms.negate(loop.leaves), loop.goes_on
        while len(made) < count and (self._inside.threads or (self._inside.doubtful and len(made) < guessed)):
            made.append(self._around.trip(loop, made[-1] if made else None, self._inside))
            self._inside = made[-1].passing(self._inside, *stays)
        return made[:count]

    @cached_property
    def moments(self) -> list[Moment]:
        world = self._around.world
        return self.first(world.cuts.get(self.loop, world.most_trips + 1))

    @property
    def rest(self) -> Reach:
        """Those that have not left when the trips end."""
        _ = self.moments
        return self._inside

    def trips(self, most: int) -> int:
        return sum(bool(each.passing(each.entered, self.loop.test).threads) for each in self.first(most))

    @cached_property
    def _exits(self) -> list[tuple[Moment, int, int]]:
        """The threads that leave on each trip: at the test (0), from the body (1), or at the test after it (2)."""
        loop, negate = self.loop, terms.negate
        ways = (negate(loop.test),), (loop.test, loop.leaves), (loop.test, negate(loop.leaves), negate(loop.goes_on))
        return [
            (moment, way, leaving)
            for moment in self.moments
            for way, conditions in enumerate(ways)
            if (leaving := moment.passing(Reach(moment.entered.possible), *conditions).threads)
        ]

    def final(self, symbol: Symbol) -> Lanes:
        """A variable as each thread has it when it leaves."""
        loop, variable, size = self.loop, symbol.root.key[2], self._around.world.block.size
        wholes = (
            loop.tested.get(variable, terms.TRUE),
            loop.left.get(variable, terms.negate(loop.returns)),
            loop.following.get(variable, terms.TRUE),
        )
        found: Lanes = None
        everyone = self._around.reach(loop.path).possible
        for moment, way, leaving in self._exits:
            value = moment.value(moment.world.variables.part(symbol, wholes[way]))
            found = value if leaving == everyone else lanes.chosen(lanes.flags(leaving, size), value, found)
        if self.rest.possible and loop in self._around.world.cuts:
            value = self.moments[-1].value(self._around.world.variables.part(symbol, wholes[2]))
            found = lanes.chosen(lanes.flags(self.rest.possible, size), value, found)
        return found
