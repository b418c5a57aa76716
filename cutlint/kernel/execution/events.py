"""Unrolls a program under one sample: what each thread does to which barrier, in order."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cutlint.flow.effects import Trap
from cutlint.kernel import sites
from cutlint.kernel.effects import Barrier, BulkCopy, ClusterArrival, MBarrier, Pipeline, Sync
from cutlint.kernel.execution import lanes
from cutlint.kernel.execution.lanes import Number
from cutlint.kernel.execution.program import Action, Loop, Program
from cutlint.kernel.execution.valuation import Moment, World, started
from cutlint.syntax.source import Span
from cutlint.values.terms import Symbol, Term

MOST_STEPS = 20_000  # actions in one run
Operation = Literal["sync", "arrive", "init", "signal", "complete", "wait", "use"]


class Place(NamedTuple):
    """A barrier: a hardware one by its id, or an mbarrier by its address."""

    kind: Literal["named", "mbarrier", "cluster"]
    rank: int = 0
    number: int = 0


NOWHERE = Place("mbarrier", -1)  # an address that could not be computed


@dataclass(slots=True, eq=False)
class Event:
    """`count` is a barrier's threads, an mbarrier's arrivals in a phase or by each thread, or a parity."""

    operation: Operation
    place: Place
    action: Action
    threads: int
    trip: int  # of the innermost loop that has made one
    count: Number = None
    size: Number = 0  # the bytes that it expects or completes


class Obstacle(Exception):
    """Why a sample cannot be run."""

    def __init__(self, reason: str, span: Span, cause: Literal["unknown", "length", "cluster", "sample"]) -> None:
        super().__init__(reason)
        self.reason, self.span, self.cause = reason, span, cause

    @property
    def explanation(self) -> str:
        return f"{self.reason} ({sites.cited(self.span)})"


def unrolled(program: Program, world: World) -> list[list[Event]]:
    """The events of each block of the cluster."""
    unroller = _Unroller(program, world)
    with started(world, unroller.blocks) as starts:
        return [list(unroller.body(program.body, each)) for each in starts]


class _Unroller:
    def __init__(self, program: Program, world: World) -> None:
        self.program, self.world = program, world
        self.blocks = math.prod(world.cluster)
        self.steps = 0

    def body(self, nodes: list[Action | Loop], moment: Moment) -> Iterator[Event]:
        self.steps += len(nodes)
        for node in nodes:
            if isinstance(node, Loop):
                yield from self._loop(node, moment)
            elif (reach := moment.reach(node.effect.path)).possible:
                if reach.doubtful and node.is_essential:
                    raise self._unknown("who comes here", node.site, moment, self.program.conditions(node))
                yield from self._action(node, moment, reach)

    def _loop(self, loop: Loop, around: Moment) -> Iterator[Event]:
        passage = around.passage(loop.trips)
        if (passage.rest.threads and loop.is_essential) or self.steps > MOST_STEPS:
            raise Obstacle("this loop is past the budget of steps", loop.span, "length")
        events = (each for moment in passage.moments for each in self.body(loop.body, moment))
        for event in events:
            if passage.rest.possible and event.operation == "complete":
                event.size = None
            yield event
        if passage.rest.doubtful and loop.is_essential:
            tests = self.program.tests(loop.trips)
            raise self._unknown("how long this loop goes on", loop.span, passage.moments[-1], tests)

    def _unknown(self, what: str, span: Span, moment: Moment, restated: list[Term]) -> Obstacle:
        culprit = moment.culprit(restated)
        if culprit and culprit.op in ("stored", "field"):
            return Obstacle(f"{what} depends on a value in shared memory", span, "unknown")
        name = f"`{culprit.label}`" if isinstance(culprit, Symbol) else "a value"
        return Obstacle(f"{what} depends on {name}, which is not known", span, "unknown")

    def _action(self, action: Action, moment: Moment, reach: lanes.Reach) -> Iterator[Event]:
        effect = action.effect
        if isinstance(effect, Trap):
            if reach.threads:
                raise Obstacle("it traps", action.site, "sample")
        elif isinstance(effect, Pipeline):
            raise Obstacle("the class of this pipeline is not known", action.site, "unknown")
        elif isinstance(effect, BulkCopy):
            yield from self._copy(action, effect, moment, reach)
        elif isinstance(effect, MBarrier):
            yield from self._mbarrier(action, effect, moment, reach)
        elif isinstance(effect, Barrier):
            yield from self._named(action, effect, moment, reach.threads)
        else:
            is_block = isinstance(effect, Sync) and effect.scope == "block"
            place = Place("named", moment.rank) if is_block else Place("cluster")
            yield Event(
                "arrive" if isinstance(effect, ClusterArrival) else "sync", place, action, reach.threads, _trip(moment)
            )

    def _numbers(self, term: Term | None, among: int, action: Action, moment: Moment) -> list[tuple[Number, int]]:
        """An operand's values. It has to be known."""
        found = lanes.groups(moment.of(term) if term else None, among)
        if any(lanes.is_address(number) for number, _ in found):
            raise Obstacle("an operand depends on a value in shared memory", action.site, "unknown")
        if term and any(number is None for number, _ in found):
            raise self._unknown("an operand", action.site, moment, [self.world.variables(term)])
        return found

    def _named(self, action: Action, effect: Barrier, moment: Moment, among: int) -> Iterator[Event]:
        operation: Operation = "arrive" if effect.operation == "arrive" else "sync"
        for number, comers in self._numbers(effect.barrier.term, among, action, moment):
            if number not in range(16):
                raise Obstacle("this barrier's id is out of range", action.site, "sample")
            for count, threads in self._numbers(effect.count.term if effect.count else None, comers, action, moment):
                yield Event(operation, Place("named", moment.rank, number or 0), action, threads, _trip(moment), count)

    def _places(self, address: int, blocks: Number, action: Action) -> list[Place]:
        ranks = [lanes.rank_of(address)] if blocks is None else [each for each in range(16) if blocks >> each & 1]
        if blocks != -1 and max(ranks, default=0) >= self.blocks:
            raise Obstacle("this signals a block past the cluster that is run", action.site, "cluster")
        return [Place("mbarrier", rank, lanes.offset_of(address)) for rank in ranks if rank < self.blocks]

    def _copy(self, action: Action, effect: BulkCopy, moment: Moment, reach: lanes.Reach) -> Iterator[Event]:
        """An operand that is not the barrier is never initialised, and so does nothing."""
        size = moment.of(effect.size) if effect.size and not reach.doubtful else None
        blocks = moment.of(effect.blocks) if effect.blocks else None
        if effect.blocks and (not isinstance(blocks, int) or blocks < 0):
            size, blocks = None, -1
        assert not isinstance(blocks, tuple)
        for operand in effect.barriers:
            for address, threads in lanes.groups(moment.of(operand), reach.possible):
                if address is not None and lanes.is_address(address):
                    for place in self._places(address, blocks, action):
                        yield Event("complete", place, action, threads, _trip(moment), size=_total(size, threads))
                elif self.world.variables.is_address(self.world.variables(operand)):
                    yield Event("complete", NOWHERE, action, threads, _trip(moment))

    def _mbarrier(self, action: Action, effect: MBarrier, moment: Moment, reach: lanes.Reach) -> Iterator[Event]:
        if effect.answer and not self.world.assumed[effect.answer]:
            return
        for address, comers in lanes.groups(moment.of(effect.address), reach.possible):
            if address is not None and lanes.is_address(address):
                for blocks, threads in self._numbers(effect.blocks, comers, action, moment):
                    for place in self._places(address, blocks, action):
                        yield from self._at(place, action, effect, moment, lanes.Reach(threads, reach.doubtful))
            elif effect.operation not in ("init", "use"):  # other classes have an `init` too
                raise self._unknown(
                    "which barrier this is", action.site, moment, [self.world.variables(effect.address)]
                )

    def _at(
        self, place: Place, action: Action, effect: MBarrier, moment: Moment, reach: lanes.Reach
    ) -> Iterator[Event]:
        operation, trip = effect.operation, _trip(moment)
        if operation in ("init", "wait"):
            for count, threads in self._numbers(effect.count, reach.threads, action, moment):
                yield Event(operation, place, action, threads, trip, count)
            return
        size = 0 if operation == "arrive" else moment.of(effect.count) if effect.count and not reach.doubtful else None
        for count, threads in self._numbers(effect.arrivals, reach.threads, action, moment):
            kind: Operation = "signal" if operation in ("arrive", "expect") else operation
            yield Event(kind, place, action, threads, trip, count, _total(size, threads))


def _trip(moment: Moment) -> int:
    while moment.loop and not moment.number:
        moment = moment.outer
    return moment.number


def _total(size: lanes.Lanes, threads: int) -> Number:
    """A size that all threads share, for one of them."""
    (first, _), *others = lanes.groups(size, threads)
    return None if others or lanes.is_address(first) else first
