"""Compares conditions by meaning, with truth tables over the tests in them."""

from __future__ import annotations

import itertools

from cutlint.values import terms
from cutlint.values.substitution import substitute
from cutlint.values.terms import Const, Term

_MOST_ATOMS = 12


def implies(condition: Term, consequence: Term) -> bool:
    """Whether `consequence` is proved wherever `condition` holds. Different orderings count as independent."""
    wanted = set(_atoms(consequence))
    parts = terms.conjuncts(condition)
    subjects = {atom.args[0] for atom in wanted}
    wanted |= {atom for part in parts for atom in _atoms(part) if atom.op == "!=" and atom.args[0] in subjects}
    if condition == terms.FALSE:
        return True
    for _ in parts:  # only the parts that are connected to the consequence can matter
        wanted |= {atom for part in parts if wanted & set(_atoms(part)) for atom in _atoms(part)}
    relevant = [part for part in parts if wanted & set(_atoms(part))]
    if len(wanted) > _MOST_ATOMS:
        return terms.truth(consequence) in parts
    for row in itertools.product((False, True), repeat=len(wanted)):
        assignment = dict(zip(wanted, row, strict=True))
        equalities = [atom.args for atom, differs in assignment.items() if atom.op == "!=" and not differs]
        settled = [left for left, right in equalities if isinstance(right, Const)]
        if len(set(settled)) < len(settled):
            continue  # one value cannot equal two constants
        if all(_holds(part, assignment) for part in relevant) and not _holds(consequence, assignment):
            return False
    return True


def under(term: Term, condition: Term) -> Term:
    """A term with the choices made that a condition implies."""
    tests = dict.fromkeys(each.args[0] for each in terms.subterms(term) if each.op == "select")
    answers = ((test, holds) for test in tests for holds in (True, False))
    made = [(test, holds) for test, holds in answers if implies(condition, test if holds else terms.negate(test))]
    return substitute(term, {test: Const(holds) for test, holds in made})


def _literal(term: Term) -> tuple[Term, bool]:
    """A test as an atom and a sign, so that `a < b`, `b > a` and `!(a >= b)` are one atom."""
    term = terms.truth(term)
    if term.op in (">", "<=") or (term.op in ("==", "!=") and isinstance(term.args[0], Const)):
        term = Term(terms.MIRRORED[term.op], term.args[::-1])
    return (terms.negate(term), False) if term.op in (">=", "==") else (term, True)


def _simplified(term: Term) -> Term:
    """Spell `flag == true`, `(a && b) != 0` and `(c ? a : b) == 2` with connectives."""
    term = terms.truth(term)
    if term.op not in ("==", "!="):
        return term
    inner, other = term.args[::-1] if isinstance(term.args[0], Const) else term.args
    is_flag = isinstance(inner, terms.Symbol) and (inner.low, inner.high) == (0, 1)
    if not isinstance(other, Const):
        return term
    if inner.op == "select":
        test, (yes, no) = inner.args[0], (terms.apply(term.op, arm, other) for arm in inner.args[1:])
        return _simplified(terms.apply("||", terms.apply("&&", test, yes), terms.apply("&&", terms.negate(test), no)))
    if not (is_flag or isinstance(inner, Const) or terms.truth(inner) is inner):
        return term
    if other not in (terms.ZERO, terms.ONE):
        return Const(term.op == "!=")
    meaning = terms.truth(inner) if (term.op == "==") == (other == terms.ONE) else terms.negate(inner)
    return meaning if is_flag else _simplified(meaning)


def _atoms(term: Term) -> list[Term]:
    term = _simplified(term)
    if term.op in ("&&", "||"):
        return [atom for arg in term.args for atom in _atoms(arg)]
    return [] if isinstance(term, Const) else [_literal(term)[0]]


def _holds(term: Term, assignment: dict[Term, bool]) -> bool:
    term = _simplified(term)
    if isinstance(term, Const):
        return bool(term.value)
    if term.op in ("&&", "||"):
        return (all if term.op == "&&" else any)(_holds(arg, assignment) for arg in term.args)
    atom, sign = _literal(term)
    return assignment[atom] == sign
