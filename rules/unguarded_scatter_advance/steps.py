"""The steps of a class's pointers, each with the calls that lead to it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

from cutlint.flow.addresses import Advance, earlier_values, is_at_home, is_carried_in
from cutlint.flow.effects import Frame, Invocation
from cutlint.flow.evaluator import THIS, Trace
from cutlint.syntax.source import Span, remembered
from cutlint.values import guards, terms
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import Binding, assuming
from cutlint.values.terms import Symbol, Term

from .modes import Mode, member_behind, members_in

_CONSTRAINTS = frozenset(["requires", "enable_if", "enable_if_t"])


@dataclass(eq=False)
class Step:
    """One way to a statement that moves a member pointer, or a local copy of it."""

    span: Span
    pointer: Symbol
    advance: Advance
    trace: Trace
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def is_on_copy(self) -> bool:
        return not _is_on_a_member(self.advance)

    @cached_property
    def guard(self) -> Term:
        return terms.all_of([self.advance.guard, self.advance.checked, *self.trace.constraints])

    @remembered
    def avoids(self, mode: Mode) -> bool:
        is_excluded = any(guards.implies(self.guard, terms.negate(each)) for each in (mode.condition, mode.guard))
        is_nothing = assuming(self.advance.amount, mode.condition) is terms.ZERO
        return is_excluded or is_nothing or self._is_overwritten(mode) or self._is_constrained(mode)

    def _is_overwritten(self, mode: Mode) -> bool:
        """Whether the method goes on to give the member another value in this mode."""
        if self.is_on_copy:
            return False
        final, after = reduce(terms.member, self.advance.variable.path, self.trace.this), self.advance.after
        in_the_mode = assuming(final, mode.condition)
        is_dropped = in_the_mode is not final and assuming(after, mode.condition) not in earlier_values(in_the_mode)
        return is_dropped and after in earlier_values(final)

    def _is_constrained(self, mode: Mode) -> bool:
        """Whether the `requires` or `enable_if` of a method on the way is about the flag."""
        methods = [each.function for each in self.advance.frame.outward()]
        heads = (each.span.source.words_of_head(each.item) for each in methods if each.item)
        return any(head & _CONSTRAINTS and head & mode.names for head in heads)

    def moves(self, member: Symbol) -> bool:
        """Whether the method leaves a member at a value that follows from its old one. To reset it is no move."""
        final = Binding({THIS: self.trace.this})(member)
        return final is not member and not dependencies(final).isdisjoint(member.wholes())

    def may_be_taken_off(self, mode: Mode) -> bool:
        """Whether the indexed address subtracts its subscript, or a member that moves along with this step."""
        return bool(mode.subtracted & mode.subscript) or any(map(self.moves, members_in(*mode.subtracted)))

    def feeds(self, mode: Mode) -> bool:
        """Whether the index is added to the very variable that is moved."""
        values = earlier_values(mode.address.term) if mode.trace is self.trace else []
        advance = self.advance
        is_counter = advance.before in values and any(each.origin == "iteration" for each in advance.before.symbols)
        return advance.after in values or is_counter or any(is_carried_in(each, advance.variable) for each in values)


def steps_in(traces: list[Trace]) -> list[Step]:
    """A named method that the class calls is judged by those calls, at each step that they reach."""
    called = {each for trace in traces for each in trace.entered[1:] if each is not trace.function}
    helpers = [each for each in traces if each.function in called and each.function.name.isidentifier()]
    steps = [step for trace in traces if trace not in helpers for step in _steps(trace)]
    reached = {step.span for step in steps}
    return [*steps, *(step for trace in helpers for step in _steps(trace) if step.span not in reached)]


def _steps(trace: Trace) -> Iterator[Step]:
    given = {
        frame: members_in(*(each.term for each in call.site.arguments))
        for call in trace.of(Invocation)
        for frame in call.entered
    }
    for advance in trace.of(Advance):
        moved = reduce(Symbol.part, advance.variable.path, THIS) if _is_on_a_member(advance) else advance.before
        if pointer := member_behind(moved):
            yield Step(_site(advance, given), pointer, advance, trace)


def _is_on_a_member(advance: Advance) -> bool:
    cell = advance.variable.cell
    return not cell.is_local and cell.declaration is None


def _site(advance: Advance, given: dict[Frame, set[Symbol]]) -> Span:
    """The statement that chooses the amount: a call, if the helper is handed it or is not the class's own."""
    span, frame, members = advance.span, advance.frame, members_in(advance.amount)
    while frame.parent and frame.call and (members & given.get(frame, set()) or not is_at_home(frame)):
        span, frame = frame.call, frame.parent
    return span
