"""Conversion operators, by which an object stands for a pointer or a number."""

from __future__ import annotations

from cutlint.flow import calls, lookup, templates
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import Candidate
from cutlint.flow.store import Value
from cutlint.syntax.source import Span
from cutlint.values.terms import Term


def to_pointer(run: Machine, value: Value, span: Span) -> Value | None:
    return _called(run, value, span, _operators(run, value.type), "pointer")


def to_type(run: Machine, value: Value, target: Term, span: Span) -> Value | None:
    """By the operator for that very type, or else by the only one. CUTLASS's numbers are left as they are."""
    if target.op != "pointer" and value.type.key.definition.span.source.is_cutlass:
        return None
    found = _operators(run, value.type)
    return _called(run, value, span, {target: found[target]} if target in found else found, target.op)


def _operators(run: Machine, of: Term) -> dict[Term, Candidate]:
    """By their results. Those that differ in `const` are taken to agree."""
    if (_operators, of) not in run.unit.memo:
        scopes = [templates.class_scope(run, each) for each in lookup.lineage(run, of) if each.op == "class"]
        own = [(each, scope) for scope in scopes for each in run.unit.conversions(scope.definition)]
        run.unit.memo[_operators, of] = {
            run.type_of(each.result, scope): Candidate(each, scope, each) for each, scope in reversed(own)
        }
    found: dict[Term, Candidate] = run.unit.memo[_operators, of]
    return found


def _called(run: Machine, value: Value, span: Span, found: dict[Term, Candidate], kind: str) -> Value | None:
    if [of.op for of in found] != [kind]:
        return None
    [candidate] = found.values()
    site = CallSite(span, candidate.function.name, [], [], candidate.scope)
    return calls.call(run, site.on(value, value.type, (candidate,)))
