"""Puts values in the place of a term's symbols or parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import repeat

from cutlint.values.terms import (
    FALSE,
    TRUE,
    UNSET,
    Const,
    Symbol,
    Term,
    all_of,
    conjuncts,
    member,
    negate,
    rebuilt,
    truth,
)


def substitute(term: Term, replacements: Mapping[Term, Term]) -> Term:
    """Replace subterms, and fold what that makes constant."""
    touched = frozenset().union(*(replaced.symbols for replaced in replacements))
    return _substituted(term, touched, dict(replacements))


def _substituted(term: Term, touched: frozenset[Symbol], done: dict[Term, Term]) -> Term:
    if touched.isdisjoint(term.symbols):
        return term
    if term not in done:
        done[term] = rebuilt(term, tuple(map(_substituted, term.args, repeat(touched), repeat(done))))
    return done[term]


def mapped(term: Term, change: Callable[[Term], Term]) -> Term:
    """An operation with each operand changed, and folded. One that a constant first operand rules out is left alone."""
    first = change(term.args[0])
    if isinstance(first, Const):
        if term.op == "select":
            return change(term.args[1 if first.value else 2])
        if term.op == ("||" if first.value else "&&"):
            return truth(first)
    return rebuilt(term, (first, *map(change, term.args[1:])))


class Binding:
    """Values for symbols. Calling it gives a term with them in place, and with their members in place of parts."""

    def __init__(self, values: Mapping[Term, Term]) -> None:
        self.values = values
        self._done = dict(values)

    def __call__(self, term: Term) -> Term:
        if not term.has_symbols or not self.values:
            return term
        if term not in self._done:
            self._done[term] = self.of_symbol(term) if isinstance(term, Symbol) else mapped(term, self)
        return self._done[term]

    def of_symbol(self, symbol: Symbol) -> Term:
        if symbol.base is None:
            return symbol
        base = self(symbol.base)
        if not symbol.inputs and symbol.step[-1] not in ")]":
            return symbol if base is symbol.base or (found := member(base, symbol.step)) is UNSET else found
        return base.part(symbol.step, tuple(map(self, symbol.inputs))) if isinstance(base, Symbol) else symbol


def assuming(term: Term, condition: Term) -> Term:
    """A term with the choices made that a condition settles."""
    return substitute(term, _truths(conjuncts(condition)))


def without_settled_choices(condition: Term) -> Term:
    """A condition without the alternatives that its other parts settle. They would tie unrelated symbols together."""
    facts = conjuncts(condition)
    plain = all_of([each for each in facts if each.op != "||"])
    return all_of([assuming(each, plain) if each.op == "||" else each for each in facts])


def _truths(facts: list[Term]) -> dict[Term, Term]:
    return {**{negate(fact): FALSE for fact in facts}, **dict.fromkeys(facts, TRUE)}


def is_contradiction(condition: Term) -> bool:
    """Whether one of its parts fails once the others have made their choices, and given symbols their numbers."""
    facts = conjuncts(condition)
    pairs = (each.args for each in facts if each.op == "==")
    known: dict[Term, Term] = {
        left: right for left, right in pairs if isinstance(left, Symbol) and isinstance(right, Const)
    }
    settled = Binding(known | _truths(facts))
    return any(rebuilt(each, tuple(map(settled, each.args))) is FALSE for each in facts)


def first_trip(term: Term, is_wanted: Callable[[Symbol], bool] = bool) -> Term:
    """A term with the first values of the variables that loops carry along."""
    while carried := [each for each in term.symbols if each.is_a("carried") and is_wanted(each)]:
        term = substitute(term, {each: each.inputs[0] for each in carried})
    return term
