"""Runs both arms of a branch, and joins the paths after them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cutlint.cxx import types
from cutlint.flow import aliases
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.store import Step, Value, either_origin
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.terms import FALSE, TRUE, Const, Term, select

Arm = Callable[[], Value | None]


def decided(run: Machine, condition: Term) -> Term:
    return run.path.decide(terms.truth(condition)) if run.path else FALSE


def fork(run: Machine, condition: Term, span: Span, yes: Arm, no: Arm | None) -> Value:
    """The value of whichever arm a condition selects."""
    test, base = decided(run, condition), run.path
    if isinstance(test, Const):
        return (yes() if test.value else no() if no else None) or NOTHING
    values, ends, is_plain = [], [], True
    for arm, taken in ((yes, test), (no, terms.negate(test))):
        start = run.path = Step(base, taken, "branch", span)
        values.append((arm() if arm else None) or NOTHING)
        ends.append(run.path)
        is_plain &= run.path is start
    run.path = base if is_plain else joined(base, ends, span)
    return chosen(test, *values)


def joined(base: Step | None, ends: Sequence[Step | None], span: Span) -> Step | None:
    """The path after several ways have met, some of which may have left."""
    alive = [end for end in ends if end]
    if not alive:
        return None
    condition = terms.any_of([end.guard(base) for end in alive])
    return base if condition is TRUE else Step(base, condition, "exit", span)


def chosen(test: Term, yes: Value, no: Value) -> Value:
    if yes is NOTHING or no is NOTHING:
        return no if yes is NOTHING else yes
    of = common_type(test, yes.type, no.type)
    integer = types.integer_of(of) if yes.type is not no.type else None
    arms = [types.converted(e.term, integer, types.integer_of(e.type)) if integer else e.term for e in (yes, no)]
    place = aliases.either(test, yes, no) if yes.place and no.place else None
    return Value(select(test, *arms), of, place, either_origin(yes.origin, no.origin))


def common_type(test: Term, yes: Term, no: Term) -> Term:
    if yes is no:
        return yes
    first, second = types.integer_of(yes), types.integer_of(no)
    if first and second:
        return types.common(first, second)
    if "builtin" in (yes.op, no.op):
        return types.floating(yes, no)
    if types.element_of(yes) or types.element_of(no):
        return yes if types.element_of(yes) not in (None, types.VOID) else no
    return select(test, yes, no) if types.UNKNOWN not in (yes, no) else types.UNKNOWN
