"""The part of a trace that synchronises, with its loops nested again."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

from cutlint.flow.effects import Effect, Repetition, Trap, Trips, Unknown, next_value
from cutlint.flow.evaluator import Trace
from cutlint.flow.store import Step
from cutlint.kernel.effects import Barrier, BulkCopy, ClusterArrival, MBarrier, Pipeline, Sync
from cutlint.kernel.execution.variables import Variables, loop_of
from cutlint.kernel.sites import site_of
from cutlint.syntax.source import Span, remembered
from cutlint.values import terms
from cutlint.values.substitution import substitute
from cutlint.values.terms import FALSE, Const, Symbol, Term


@dataclass(eq=False)
class Action:
    """An effect to run. `call` is the pipeline's method that it is a step of."""

    effect: Effect
    call: Pipeline | None = None
    loops: tuple[Trips, ...] = ()
    needs: Sequence[Term] = ()  # other terms that have to get numbers

    @property
    def site(self) -> Span:
        return site_of(self.effect)

    @property
    def is_essential(self) -> bool:
        """Whether a run needs to know exactly who does it, and how often."""
        is_completion = isinstance(self.effect, MBarrier) and self.effect.operation in ("complete", "use")
        return not is_completion and not isinstance(self.effect, BulkCopy | Trap)

    @property
    def initialises(self) -> bool:
        return isinstance(self.effect, MBarrier) and self.effect.operation == "init"

    @property
    def counts(self) -> list[Term]:
        """The numbers of threads, arrivals or bytes that it states."""
        effect = self.effect
        if isinstance(effect, Barrier):
            return [effect.count.term] if effect.count else []
        if isinstance(effect, MBarrier):
            return [effect.arrivals, *([effect.count] if effect.count and effect.operation != "wait" else [])]
        return [effect.size] if isinstance(effect, BulkCopy) and effect.size else []

    @property
    def operands(self) -> list[Term]:
        """What says which barrier, and which phase of it."""
        effect = self.effect
        if isinstance(effect, MBarrier):
            parity = effect.count if effect.operation == "wait" else None
            return [each for each in (effect.address, effect.blocks, parity) if each]
        return [effect.barrier.term] if isinstance(effect, Barrier) else []


@dataclass(eq=False)
class Loop:
    trips: Trips
    span: Span
    body: list[Action | Loop]

    @cached_property
    def is_essential(self) -> bool:
        return any(each.is_essential for each in self.body)

    @cached_property
    def nest(self) -> frozenset[Trips]:
        """Its own trips, and those of the loops inside it."""
        return frozenset([self.trips]).union(*(each.nest for each in self.body if isinstance(each, Loop)))

    @property
    def initialises(self) -> bool:
        return all(each.initialises for each in self.body)


def synchronises(effect: Effect) -> bool:
    if isinstance(effect, Barrier):
        return effect.operation != "declare"
    if isinstance(effect, Sync):
        return effect.scope != "warp"
    if isinstance(effect, Pipeline):
        return bool(effect.steps) or (effect.steps is None and effect.operation not in ("construct", "wait"))
    return isinstance(effect, MBarrier | ClusterArrival)


def has_partners(effect: Effect) -> bool:
    """Whether it is more than a barrier for the whole block, at which no role can wait for the wrong thing."""
    is_for_all = isinstance(effect, Sync) or (isinstance(effect, Barrier) and effect.count is None)
    return synchronises(effect) and not is_for_all


class Program:
    """With `chosen`, it has just those effects, each as one action that needs numbers for some terms.

    A pipeline's method gives way to its steps, if those are chosen too.
    """

    def __init__(
        self, trace: Trace, variables: Variables, chosen: Mapping[Effect, Sequence[Term]] | None = None
    ) -> None:
        self.trace, self.variables, self._chosen = trace, variables, chosen
        self.memo: dict[Hashable, Any] = {}
        for test in _callbacks(trace):
            variables.settle(test, FALSE)
        self.body = self._nested(_with_loops(trace, None if chosen is None else frozenset(chosen)))
        self.actions = list(_actions(self.body, ()))
        self.loops = list(_loops(self.body))

    @remembered
    def is_dead(self, step: Step) -> bool:
        return step.parent is not None and (self.is_dead(step.parent) or self.variables(step.condition) is FALSE)

    def _nested(self, effects: list[Effect]) -> list[Action | Loop]:
        found: list[tuple[int, Action | Loop]] = []
        for effect in effects:
            if isinstance(effect, Repetition):
                inside = [node for _, node in found[bisect_left(found, effect.start, key=itemgetter(0)) :]]
                del found[len(found) - len(inside) :]
                if all(self._is_idempotent(each, effect.trips) for each in inside):
                    found += [(effect.start, each) for each in inside]
                else:
                    found.append((effect.start, Loop(effect.trips, effect.span, inside)))
            elif not self.is_dead(effect.path):
                found += [(effect.order, node) for node in self._nodes(effect)]
        return [node for _, node in found]

    def _is_idempotent(self, node: Action | Loop, loop: Trips) -> bool:
        """Whether it may as well be done once, outside a loop: a trap, or a copy of unknown size to one barrier."""
        effect = node.effect if isinstance(node, Action) else None
        if isinstance(effect, BulkCopy) and effect.size is None and self._chosen is None:
            return all(loop_of(e) is not loop for each in effect.barriers for e in self.variables(each).symbols)
        return isinstance(effect, Trap)

    def _nodes(self, effect: Effect) -> list[Action | Loop]:
        if self._chosen is not None and not any(each in self._chosen for each in getattr(effect, "steps", None) or ()):
            return [Action(effect, needs=self._chosen[effect])]
        if not isinstance(effect, Pipeline) or effect.steps is None:
            return [Action(effect)]
        steps: list[Action | Loop] = [Action(each, effect) for each in effect.steps if not self.is_dead(each.path)]
        return [Loop(effect.trips, effect.span, steps)] if effect.trips and steps else steps

    def tests(self, loop: Trips) -> list[Term]:
        return [self.variables(each) for each in (loop.test, terms.negate(loop.leaves), loop.goes_on)]

    @remembered
    def conditions(self, action: Action) -> list[Term]:
        """All that decides who runs an action, and how often."""
        guards = [self.variables(step.condition) for step in action.effect.path.steps()]
        found = (*guards, *(test for loop in action.loops for test in self.tests(loop)))
        return [part for each in found for part in terms.conjuncts(each)]

    def sources(self, listed: Sequence[Term]) -> frozenset[Symbol]:
        """The variables behind some restated terms."""
        found: frozenset[Symbol] = frozenset().union(*map(self.variables.sources, listed))
        return frozenset(each for each in found if each in self.variables.kinds)

    def deciding(self, variables: Sequence[Symbol], actions: Iterable[Action]) -> list[Symbol]:
        """Those of some variables that bear on who runs one of some actions."""
        tested = self.sources([test for each in actions for test in self.conditions(each)]) if variables else ()
        return [each for each in variables if each in tested]

    @cached_property
    def assumed(self) -> dict[Term, int]:
        """The program does not trap. A wait that can give up does, unless a loop does nothing but try it again."""
        found: dict[Term, int] = {}
        for effect in self.trace.of(Trap):
            if not self.is_dead(effect.path):
                fatal = self.variables(effect.path.condition)
                found |= {fatal: 0, terms.negate(fatal): 1}
        spinning = {each for loop in self.loops for each in self._awaited(loop)}
        return found | {answer: int(answer in spinning) for answer in filter(None, map(_answer, self.actions))}

    def _awaited(self, loop: Loop) -> list[Symbol]:
        answers = [_answer(each) for each in loop.body if each.is_essential]
        tested = frozenset().union(*map(self.variables.sources, self.tests(loop.trips))) if all(answers) else ()
        awaited = [each for each in answers if each and each in tested]
        spared = [each for each in awaited if self._chosen and self._can_end_without(loop.trips, each, awaited)]
        return [each for each in awaited if each not in spared[:1]]

    def _can_end_without(self, loop: Trips, answer: Symbol, answers: list[Symbol]) -> bool:
        """Whether a loop that polls several barriers stops as soon as the others are ready."""
        carried = (each for each in loop.test.symbols if each.is_a("carried"))
        again = substitute(loop.test, {each: next_value(each) or each for each in carried})
        stays = self.variables(terms.all_of([terms.negate(loop.leaves), loop.goes_on, again]))
        return substitute(stays, {each: Const(each is not answer) for each in answers}) is FALSE


@remembered
def _with_loops(trace: Trace, chosen: frozenset[Effect] | None) -> list[Effect]:
    """The effects to run, and the ends of the loops around them. Each case asks again."""
    found: list[Effect] = []
    for effect in trace.effects:
        if isinstance(effect, Repetition):
            is_wanted = bool(found) and found[-1].order >= effect.start
        else:
            is_wanted = _is_run(effect) if chosen is None else effect in chosen
        if is_wanted:
            found.append(effect)
    return found


def _callbacks(trace: Trace) -> Iterator[Term]:
    """Whether lambdas are called by code that is not known. A run assumes of all such code that it does nothing."""
    unknown = {each.span for each in trace.of(Unknown)}
    return (each.trips.test for each in trace.of(Repetition) if each.span in unknown)


def _answer(node: Action | Loop) -> Symbol | None:
    return node.effect.answer if isinstance(node, Action) and isinstance(node.effect, MBarrier) else None


def _is_run(effect: Effect) -> bool:
    return synchronises(effect) or isinstance(effect, Trap) or (isinstance(effect, BulkCopy) and bool(effect.barriers))


def _actions(body: list[Action | Loop], around: tuple[Trips, ...]) -> Iterator[Action]:
    for node in body:
        if isinstance(node, Loop):
            yield from _actions(node.body, (*around, node.trips))
        else:
            node.loops = around
            yield node


def _loops(body: list[Action | Loop]) -> Iterator[Loop]:
    for node in body:
        if isinstance(node, Loop):
            yield node
            yield from _loops(node.body)
