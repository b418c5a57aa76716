"""On each trip: acquire, fill and advance, or wait, release and advance. This needs only one side of a pipeline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

from cutlint.api import Effect
from cutlint.flow.effects import Repetition, Unknown
from cutlint.kernel import sites
from cutlint.kernel.effects import MBarrier, Pipeline
from cutlint.kernel.execution.variables import loop_of, members
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies, dependents
from cutlint.values.substitution import first_trip
from cutlint.values.terms import TRUE, Const, Symbol, Term

from .calls import STEPS, Slip, name_of

_PARTNERS = {"acquire": "fill", "fill": "acquire", "wait": "release", "release": "wait"}
_WITHOUT = {
    "acquire": ("acquires stages of `{}` and commits none", "commit each stage, or hand its barrier to the copy"),
    "fill": ("fills stages of `{}` without acquiring them", "call `producer_acquire` before a stage is written"),
    "wait": ("waits for stages of `{}` and releases none", "call `consumer_release` once a stage has been read"),
    "release": ("releases stages of `{}` without waiting for them", "call `consumer_wait` before a stage is read"),
}


def slips(calls: list[Pipeline], effects: Sequence[Effect]) -> Iterator[Slip]:
    """What is wrong with the loops around one pipeline's calls."""
    for loop in effects:
        if isinstance(loop, Repetition):
            yield from _Loop(loop, effects, calls).slips()


@dataclass
class _Loop:
    """One pipeline's calls in one loop."""

    end: Repetition
    effects: Sequence[Effect]
    calls: list[Pipeline]

    @cached_property
    def _inside(self) -> list[Pipeline]:
        return [each for each in self.calls if self.end.start <= each.order < self.end.order]

    def slips(self) -> Iterator[Slip]:
        if not self._inside or self.end.trips.leaves is TRUE or self._is_handed_on():
            return
        done = {STEPS[each.operation] for each in self._inside}
        if any(_PARTNERS[step] not in done for step in done):
            done |= self._overridden() | self._polled()
        for call in filter(self._is_on_each_trip, self._inside):
            step = STEPS[call.operation]
            if _PARTNERS[step] in done and not self._moves(call) and self._repeats:
                yield self._stale(call)
            elif _PARTNERS[step] not in done and self._moves(call) and self._outlasts_the_ring and self._is_owed(call):
                message, help = _WITHOUT[step]
                yield self._slip(call, f"this loop {message.format(name_of(call))}", "on each trip", help)

    def _overridden(self) -> set[str]:
        """The steps that a project makes with code of its own: in a subclass, or on the barrier of a state's stage."""
        own = [each for each in self.effects[self.end.start : self.end.order] if isinstance(each, MBarrier)]
        if not own:
            return set()
        found = {STEPS[name] for each in own for at in each.frame.outward() if (name := at.function.name) in STEPS}
        states = {part for each in self._inside if each.state for part in self._moving_parts(each.state.term)}
        for each in (each for each in own if states & self._moving_parts(each.address)):
            found |= {"acquire", "wait"} if each.operation == "wait" else {"fill", "release"}
        return found

    def _polled(self) -> set[str]:
        """A loop that tests the token of a `try` itself may need no blocking call."""
        inside = self.effects[self.end.start : self.end.order]
        tests = [test for each in inside if isinstance(each, Repetition) for test in each.trips.ends]
        tests += {step.condition for each in inside for step in each.path.steps(self.end.path)}
        tokens = {each.token for each in inside if isinstance(each, Pipeline)}
        return set() if tokens.isdisjoint(dependencies(terms.tuple_of(*tests))) else {"acquire", "wait"}

    def _moving_parts(self, term: Term) -> set[Symbol]:
        return {each.root for each in dependents(term, self._is_of_the_trip)}

    def _slip(self, call: Pipeline, message: str, label: str, help: str) -> Slip:
        head = next((each.span for each in call.loops if each.condition is self.end.trips.test), None)
        return Slip(call, message, label, help, [*([(head, "the loop")] if head else []), (sites.site_of(call), label)])

    def _stale(self, call: Pipeline) -> Slip:
        state = call.state.span.text if call.state else ""
        if any(
            self.end.start <= each.start <= call.order < each.order < self.end.order
            for each in self.effects
            if isinstance(each, Repetition)
        ):
            message = f"the state of `{name_of(call)}` starts again on each trip, while its barriers go on"
            return self._slip(call, message, f"`{state}` has been reset", "keep the state from one trip to the next")
        message = f"the state of `{name_of(call)}` does not advance in this loop"
        return self._slip(call, message, "the same stage on each trip", f"advance `{state}` once for each stage")

    def _is_handed_on(self) -> bool:
        """Whether code that was not followed could make the call, or advance the state."""
        own = {each for call in self._inside for each in (call.pipeline, call.state and call.state.term)}
        unknowns = [each for each in self.effects[self.end.start : self.end.order] if isinstance(each, Unknown)]
        return any(each.cause != "call" or any(value.term in own for value in each.handed) for each in unknowns)

    def _depends_on_the_trip(self, term: Term) -> bool:
        return any(map(self._is_of_the_trip, dependencies(term)))

    def _is_of_the_trip(self, symbol: Symbol) -> bool:
        return loop_of(symbol) is self.end.trips or (symbol.root.is_a("changed") and symbol not in self._before)

    @cached_property
    def _before(self) -> set[Symbol]:
        """What went into the states of the calls before the loop."""
        states = (each.state.term for each in self.calls if each.order < self.end.start and each.state)
        return {symbol for each in states for symbol in dependencies(each)}

    def _moves(self, call: Pipeline) -> bool:
        return call.state is None or self._depends_on_the_trip(call.state.term)

    def _is_on_each_trip(self, call: Pipeline) -> bool:
        steps = [each for each in call.path.steps(self.end.path) if each.kind == "branch"]
        return not any(self._depends_on_the_trip(each.condition) for each in steps)

    @property
    def _repeats(self) -> bool:
        last = self.end.trips.iteration.last
        return self._depends_on_the_trip(self.end.trips.test) and not (
            last and witness.is_fixed(last) and not (isinstance(last, Const) and last.value)
        )

    @property
    def _outlasts_the_ring(self) -> bool:
        """A prologue or a tail makes only one half of the calls, but for no more trips than a constant allows."""
        trips = self.end.trips
        if trips.iteration.last:
            return _is_open(trips.iteration.last)
        return len(terms.conjuncts(trips.test)) == 1 and _is_open(first_trip(trips.test))

    def _is_owed(self, call: Pipeline) -> bool:
        """Another role may make the other half. One that makes it elsewhere does not count on that."""
        partner = _PARTNERS[STEPS[call.operation]]
        others = [each for each in self.calls if STEPS[each.operation] == partner]
        is_own = any(not each.excludes(call, by_thread=True) for each in others)
        return is_own or (not others and partner in ("acquire", "release"))


def _is_open(term: Term) -> bool:
    """Whether a run-time input can make a term as large as it likes."""
    if term.op in ("min", "select"):
        return (all if term.op == "min" else any)(map(_is_open, term.args[-2:]))
    if term.op in ("-", "/", ">>", *terms.WRAPS):
        return _is_open(term.args[0])
    if isinstance(term, Symbol):
        path = members(term)
        is_moving = loop_of(term) and term.root.inputs and path is not None
        return _is_open(reduce(terms.member, path or [], term.root.inputs[0])) if is_moving else witness.is_input(term)
    return term.op not in ("%", "&") and any(map(_is_open, term.args))
