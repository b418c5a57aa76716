"""Unrolls a program under one sample, with all threads of the first block in step."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from cutlint.flow.effects import Access, Effect, Trips, next_value
from cutlint.flow.store import Step
from cutlint.kernel.effects import Commit, MBarrier
from cutlint.kernel.execution import lanes
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.execution.lanes import Lanes, Reach
from cutlint.kernel.execution.program import Action, Loop, Program
from cutlint.kernel.execution.valuation import Moment, World, started
from cutlint.kernel.order import loaded
from cutlint.syntax.source import remembered
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.terms import Term

Length = Literal["long", "usual", "short"]  # "long" goes through a whole tile, if that fits
MOST_BEATS = 4000
# Trips that are run: of a loop that needs many, and of any other. The last pair has to do.
_TRIPS = ((12, 4), (6, 3), (3, 2))
_WHOLE_TILES = (256, 2)
_MOST_STAGES = 64


@dataclass(slots=True, eq=False)
class Beat:
    """One time that an effect happens.

    `threads` come if the `doubts` hold, which are tests that are not known but are the same for the whole block.
    `possible` may come. A beat that stands for the trips of a loop that were left out `is_cut`.
    """

    effect: Effect
    moment: Moment
    threads: int
    possible: int
    doubts: frozenset[Term] = frozenset()
    is_cut: bool = False
    position: int = 0

    def of(self, term: Term | None) -> Lanes:
        return None if term is None or self.is_cut else self.moment.of(term)

    @property
    def given_data(self) -> int:
        """The threads that come if the data that each loads for itself lets it."""
        return _credible(self.moment, self.effect.path, self.moment.reach(self.effect.path), trusts_data=True)[0]


@contextmanager
def unrolled(program: Program, world: World, length: Length) -> Iterator[list[Beat]]:
    with started(replace(world, cuts=_cuts(program, length)), 1) as [start]:
        yield _numbered(program, start)


def _cuts(program: Program, length: Length) -> dict[Trips, int]:
    """Most loops end before they are cut, so the usual trips may seem to be past the budget."""
    options = [(_WHOLE_TILES, MOST_BEATS)] * (length == "long") + [(each, 4 * MOST_BEATS) for each in _TRIPS]
    for (inner, outer), most in options[-1:] if length == "short" else options:
        cuts = {each.trips: inner if _needs_many_trips(each) else outer for each in program.loops}
        cuts |= {each.trips: _MOST_STAGES for each in program.loops if _sets_up(each)}
        if _most_beats(program.body, cuts) < most:
            break
    return cuts


def _numbered(program: Program, start: Moment) -> list[Beat]:
    found: list[Beat] = []
    for beat in _body(program.body, start):
        beat.position = len(found)
        found.append(beat)
        if len(found) > MOST_BEATS:
            raise Obstacle("the kernel is past the budget of steps", program.trace.function.span, "length")
    return found


def _sets_up(loop: Loop) -> bool:
    """Whether it only initialises mbarriers. The phases of one that is left out could not be counted."""
    return all(isinstance(each, Action) and each.initialises for each in loop.body)


def _needs_many_trips(loop: Loop) -> bool:
    """Whether it fills a ring, has no loop in it, or is logarithmic."""
    commits = any(isinstance(each, Action) and isinstance(each.effect, Commit) for each in loop.body)
    inner = [each for each in loop.body if isinstance(each, Loop)]
    is_a_ring = commits or (_arrives(loop) and not any(map(_arrives, inner)))
    return is_a_ring or not inner or _is_logarithmic(loop.trips)


def _arrives(loop: Loop) -> bool:
    return any(isinstance(each, MBarrier) and each.arrivals is not terms.ZERO for each in _effects(loop.body))


def _is_logarithmic(trips: Trips) -> bool:
    """Whether it doubles or halves what it tests. Only the late or the early trips of such a loop cross warps."""
    steps = map(next_value, trips.variables_tested)
    return any(part.op in ("*", "/", "<<", ">>") for each in steps if each for part in terms.subterms(each))


def _most_beats(nodes: list[Action | Loop], cuts: dict[Trips, int]) -> int:
    return sum(cuts[each.trips] * _most_beats(each.body, cuts) if isinstance(each, Loop) else 1 for each in nodes)


def _body(nodes: list[Action | Loop], moment: Moment) -> Iterator[Beat]:
    for node in nodes:
        if isinstance(node, Loop):
            yield from _loop(node, moment)
        elif (reach := moment.reach(node.effect.path)).possible:
            threads, doubts = _credible(moment, node.effect.path, reach) if reach.doubtful else (reach.threads, [])
            yield Beat(node.effect, moment, threads, reach.possible, frozenset(doubts))


def _loop(loop: Loop, around: Moment) -> Iterator[Beat]:
    """Where it is cut, whatever its last trip has not done may still be done, and so may all that is counted."""
    passage = around.passage(loop.trips)
    done: set[Effect] = set()
    for moment in passage.moments:
        done.clear()
        for beat in _body(loop.body, moment):
            done.add(beat.effect)
            yield beat
    if rest := passage.rest.possible:
        for effect in _effects(loop.body):
            if not isinstance(effect, Access) and (effect not in done or isinstance(effect, Commit | MBarrier)):
                yield Beat(effect, passage.moments[-1], 0, rest, is_cut=True)


def _effects(nodes: list[Action | Loop]) -> Iterator[Effect]:
    for node in nodes:
        yield from _effects(node.body) if isinstance(node, Loop) else [node.effect]


def _credible(moment: Moment, path: Step, reach: Reach, trusts_data: bool = False) -> tuple[int, list[Term]]:
    (passing, doubts), everyone = _passing(moment, path, trusts_data), moment.world.everyone
    while moment.loop:  # some threads may have left on an earlier trip
        ways_out = (moment.loop.leaves, moment.loop.goes_on) if moment.number else ()
        if any(_may_vary(each) and lanes.passing(moment.previous.of(each), everyone).doubtful for each in ways_out):
            return reach.threads, doubts
        moment = moment.outer
    return reach.possible & passing | reach.threads, doubts


@remembered
def _passing(moment: Moment, step: Step, trusts_data: bool) -> tuple[int, list[Term]]:
    """The threads that pass a path's tests, but for those that are not known and are the same for all; and those."""
    if step.parent is None:
        return moment.world.everyone, []
    if moment.loop and step is moment.loop.path:  # the tests before a loop are the same on all its trips
        return _passing(moment.outer, step, trusts_data)
    threads, doubts = _passing(moment, step.parent, trusts_data)
    for test in terms.conjuncts(step.condition):
        passing = lanes.passing(moment.of(test), moment.world.everyone)
        if trusts_data and step.kind != "loop" and loaded.tests_own_data(test):
            threads &= passing.possible & moment.passing(Reach(threads), *loaded.loaded_if(test)).threads
        elif not passing.doubtful or _may_vary(test):
            threads &= passing.threads
        elif step.kind != "loop":
            doubts = [*doubts, test]
    return threads, doubts


@lru_cache(maxsize=1024)  # each trip of each replay asks again
def _may_vary(test: Term) -> bool:
    """What a call with no arguments returns may be the thread's index."""
    made = (each for each in dependencies(test) if each.origin == "unknown" and not each.inputs and not each.base)
    return test.varies or any(not (witness.is_compile_time(each) or each.is_a("float")) for each in made)
