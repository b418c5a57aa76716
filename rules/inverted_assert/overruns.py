"""The arrays that code runs off, if it is given the very values that an earlier check lets through."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cutlint.api import Source, Span
from cutlint.flow.effects import Subscript
from cutlint.kernel.model import model_of
from cutlint.syntax.outline import Item
from cutlint.syntax.source import remembered
from cutlint.values import terms
from cutlint.values.substitution import substitute
from cutlint.values.terms import MIRRORED, Const, Term

_SAMPLES = (24, 64)  # for a limit that is no number


class Overrun(NamedTuple):
    check: Span
    access: Span
    is_certain: bool  # False if the bound itself passes the check and is safe


@remembered
def overruns(source: Source, item: Item) -> list[Overrun]:
    model = model_of(source)
    effects = (each for function in model.functions([item]) for each in model.trace(function, "subscripts").effects)
    return [found for each in effects if isinstance(each, Subscript) for found in _of_access(each)]


def _of_access(access: Subscript) -> Iterator[Overrun]:
    last: dict[Term, Term] = {each: each.last for each in access.position.symbols if each.last and each.reaches_last}
    position, guard = (substitute(each, last) for each in (access.position, access.guard))
    for check, holds in access.checks:
        for test in terms.conjuncts(holds):
            op, sides = (test.op, test.args) if test.op[0] == ">" else (MIRRORED.get(test.op, ""), test.args[::-1])
            if op[:1] == ">" and sides[0].has_symbols and check:
                fits = [_fits(position, access.extent, guard, sides[0], sides[1], step) for step in (-1, 0, 1)]
                if fits[0] is True and fits[2] is False:
                    yield Overrun(check, access.span, op == ">" or fits[1] is False)


def _fits(position: Term, extent: Term, guard: Term, value: Term, limit: Term, step: int) -> bool | None:
    """Whether an access is inside its array when a value is this far from its limit. None if that is not known."""
    answers = set()
    for sample in _SAMPLES:
        bound = limit if isinstance(limit, Const) else Const(sample)
        given: dict[Term, Term] = {
            value: terms.apply("+", bound, Const(step)),
            **({limit: bound} if limit.has_symbols else {}),
        }
        tests = [each for each in terms.conjuncts(guard) if each.symbols & value.symbols]
        is_reached = substitute(terms.all_of(tests), given) is terms.TRUE
        inside = substitute(terms.apply("<", position, extent), given)
        answers.add(bool(inside.value) if is_reached and isinstance(inside, Const) else None)
    return answers.pop() if len(answers) == 1 else None
