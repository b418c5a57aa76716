"""What lies on a thread's way from one effect to another, round a loop too, and whether it is sure to run."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple

from cutlint.flow.effects import Assignment, Effect, Frame, Jump, Operation, Repetition, Trap
from cutlint.flow.evaluator import Kind, Trace
from cutlint.flow.store import START, Step
from cutlint.kernel.inputs import is_about_the_build
from cutlint.kernel.instances import Instance
from cutlint.kernel.order import conditions, last_trips
from cutlint.syntax.source import remembered
from cutlint.values import guards, terms
from cutlint.values.terms import Term

Test = Callable[[Effect], bool]  # its answers are kept, so it has to be a lasting function


class Way(NamedTuple):
    """With a loop, `second` is on the trip after that of `first`."""

    first: Effect
    second: Effect
    loop: Repetition | None = None


class Cover(NamedTuple):
    """Whether something runs on a way. `by` is what does, what is skipped, or what was not followed."""

    kind: Literal["always", "never", "skipped", "unknown"]
    by: Effect | None = None
    how: str = ""  # it is skipped

    @property
    def is_missing(self) -> bool:
        return self.kind in ("never", "skipped")


def nothing(effect: Effect) -> bool:
    return False


class Order:
    """One trace of a kernel, without the effects that none of its cases reaches."""

    def __init__(self, kernel: Instance, trace: Trace) -> None:
        self.kernel, self.trace = kernel, trace
        self.memo: dict[Hashable, Any] = {}
        self.start, self.end = (
            Effect(trace.function.span, Frame(trace.function), START, None, at) for at in (-1, len(trace.effects))
        )

    @cached_property
    def _effects(self) -> list[Effect]:
        return [each for each in self.trace.effects if not isinstance(each, Operation | Assignment)]

    @remembered
    def where(self, test: Test) -> list[Effect]:
        return [each for each in self._effects if test(each) and self.kernel.reaches(each)]

    @remembered
    def of(self, kind: type[Kind]) -> list[Kind]:
        return self.where(lambda each: isinstance(each, kind))  # type: ignore[return-value]

    @remembered
    def loops_around(self, effect: Effect) -> list[Repetition]:
        """The innermost comes first. One that is known to make a single trip is left out."""
        found = [each for each in self.of(Repetition) if each.start <= effect.order < each.order]
        return [each for each in found if each.trips.iteration.last is not terms.ZERO and not _always_leaves(each)]

    def later_exits(self, effect: Effect) -> list[Step]:
        """The tests of the thread that come after an effect in its loops, and so decide who comes to it again."""
        found = []
        for loop in self.loops_around(effect):
            stays = terms.conjuncts(terms.all_of([terms.negate(loop.trips.leaves), loop.trips.goes_on]))
            later = [each for each in stays if each.varies and each not in effect.path.known]
            if tests := [each for each in later if not self._only_traps(loop, each)]:
                found.append(Step(effect.path, terms.all_of(tests), "loop", loop.span))
        return found

    def jumps_around(self, effect: Effect) -> list[Jump]:
        """The `goto`s that only some threads take, in the calls that lead to an effect. They may skip or repeat it."""
        own = [each for each in self.of(Jump) if each.frame in effect.frame.outward()]
        return [each for each in own if any(test.varies for test in each.path.known - effect.path.known)]

    def _only_traps(self, loop: Repetition, test: Term) -> bool:
        """Whether a thread that fails a test ends the whole kernel, so that none is left to wait."""
        traps = [each for each in self.of(Trap) if loop.start <= each.order < loop.order]
        survives = [terms.negate(each.path.guard(loop.trips.path)) for each in traps]
        return bool(traps) and guards.implies(terms.all_of([loop.trips.test, *survives]), test)

    def ways(self, first: Effect, second: Effect) -> Iterator[Way]:
        """Straight on, and round the innermost loop that has both. A way round an outer one has all of that in it."""
        if first.order < second.order:
            yield Way(first, second)
        elif loop := next((each for each in self.loops_around(first) if each.start <= second.order < each.order), None):
            yield Way(first, second, loop)

    def within(self, test: Test, after: int, before: int) -> list[Effect]:
        found = self.where(test)
        return found[bisect_right(found, after, key=_order) : bisect_left(found, before, key=_order)]

    def on(self, way: Way, test: Test) -> list[Effect]:
        """Those that a thread which runs both ends may run between them."""
        first, second, loop = way
        if loop is None:
            found = self.within(test, first.order, second.order)
            return [each for each in found if not (each.excludes(first, True) or each.excludes(second, True))]
        rest, again = self.within(test, first.order, loop.order), self.within(test, loop.start - 1, second.order)
        return [
            *(each for each in rest if not (each.excludes(first, True) or each.excludes(second))),
            *(each for each in again if not (each.excludes(second, True) or each.excludes(first))),
        ]

    def can_follow(self, way: Way) -> bool:
        """Whether one thread may run both ends."""
        first, second, loop = way
        if first.excludes(second, by_thread=loop is None) or (loop and _is_of_another_role(first, second)):
            return False
        cases = [each for each in self.kernel.cases if each.reaches(first) and each.reaches(second)]
        repeats = _repeats(way)
        cases = [each for each in cases if each.test(repeats) is not terms.FALSE]
        return any(each.role(first).threads & each.role(second).threads for each in cases)

    def cover(self, way: Way, test: Test, may: Test = nothing, when: Term = terms.TRUE) -> Cover:
        """`may` holds for the effects that perhaps do what those of `test` do. `when` says when one is needed."""
        found = self.on(way, test)
        given = [
            *dict.fromkeys([*_conjuncts(way.first), *_conjuncts(way.second), *terms.conjuncts(when), _repeats(way)])
        ]
        needs = [_further(each, way) for each in found]
        if terms.TRUE in needs:
            return Cover("always", found[needs.index(terms.TRUE)])
        escape = conditions.escape(self.kernel, given, needs) if found else conditions.Escape("yes")
        if escape.answer == "no":
            return Cover("always", found[0])
        if doubtful := [*self.on(way, may), *(found if escape.answer == "perhaps" else [])]:
            return Cover("unknown", doubtful[0])
        missing = Cover("skipped", found[0], escape.how) if found else Cover("never")
        return min(self._on_a_further_trip(way, test, may), key=lambda each: each.kind != "always", default=missing)

    def _on_a_further_trip(self, way: Way, test: Test, may: Test) -> Iterator[Cover]:
        """What stands before the start of a way, in a loop that the way leaves."""
        for loop in (each for each in self.loops_around(way.first) if not each.start <= way.second.order < each.order):
            before = loop.start - 1, way.first.order
            for effect in (*self.within(test, *before), *self.within(may, *before)):
                if (comes := last_trips.comes_again(effect, way.first, loop.trips)) is not False:
                    yield Cover("always" if comes and test(effect) else "unknown", effect)


def _repeats(way: Way) -> Term:
    """What has to hold for its loop to make a second trip, as far as that is known."""
    last = way.loop.trips.iteration.last if way.loop else None
    return terms.TRUE if last is None else terms.apply(">", last, terms.ZERO)


def _order(effect: Effect) -> int:
    return effect.order


def _always_leaves(loop: Repetition) -> bool:
    return loop.trips.leaves is terms.TRUE or loop.trips.goes_on is terms.FALSE


def _is_of_another_role(first: Effect, second: Effect) -> bool:
    """Whether a test that is the same on every trip keeps them apart."""
    apart = [each for each in first.path.known if terms.negate(each) in second.path.known]
    moving = {"iteration", "unknown"}
    return any(moving.isdisjoint(symbol.origin for symbol in each.symbols) for each in apart)


def _conjuncts(effect: Effect) -> Iterator[Term]:
    return (part for step in effect.path.steps() for part in terms.conjuncts(step.condition))


def _further(effect: Effect, way: Way) -> Term:
    """What else has to hold for it to run. Its own loops are taken to make a trip, and its `#if`s to be compiled."""
    known = way.first.path.known | way.second.path.known
    parts = (part for step in effect.path.steps() if step.kind != "loop" for part in terms.conjuncts(step.condition))
    return terms.all_of(
        [each for each in parts if each.has_symbols and each not in known and not is_about_the_build(each)]
    )


@remembered
def orders_of(kernel: Instance) -> list[Order]:
    return [Order(kernel, each) for each in kernel.traces]


def order_of(kernel: Instance, effect: Effect) -> Order:
    return next(each for each in orders_of(kernel) if each.trace.function is effect.frame.root.function)
