"""Operators that a project overloads for its classes and enums. Of CUTLASS's, only `PipelineState`'s are followed."""

from __future__ import annotations

from cutlint.cxx import types
from cutlint.flow import call_sites, calls, lookup, memory
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import Candidate, Scope
from cutlint.flow.store import Value
from cutlint.syntax.source import Span
from cutlint.values.terms import ZERO, Term

POSTFIX = Value(ZERO, types.INT)  # the argument that tells `x++` from `++x`


def class_of(of: Term) -> Term | None:
    """A class, or the first of those that a condition chooses between."""
    return class_of(of.args[1]) if of.op == "select" else of if of.op == "class" else None


def is_member(run: Machine, op: str, of: Term) -> bool:
    own = class_of(of)
    is_followed = own and (not own.key.definition.span.source.is_cutlass or own.key.name == "PipelineState")
    return bool(is_followed and lookup.member(run, of, f"operator{op}"))


def on_object(run: Machine, op: str, span: Span, left: Value, given: list[Value], scope: Scope) -> Value:
    name = f"operator{op}"
    if is_member(run, op, left.type):
        site = CallSite(span, name, given, [span] * len(given), scope)
        return call_sites.on_object(run, memory.only_named(run, left), site)
    for each in (left, *given):
        memory.handed_on(run, each)
    return Value(run.opaque(op, f"{name}()", left.term, *(each.term for each in given)))


def as_pointer(run: Machine, pointer: Value, span: Span, scope: Scope) -> Value:
    """The pointer that `->` goes through."""
    if pointer.type.op == "class" and is_member(run, "->", pointer.type):
        return on_object(run, "->", span, pointer, [], scope)
    return pointer


def free(run: Machine, op: str, span: Span, given: list[Value], scope: Scope) -> Value | None:
    """The result of an operator that is no member. None if it is the built-in one, or is not found."""
    for of in (each.type for each in given if each.type.op == "enum" or _is_a_plain_class(each.type)):
        if candidates := _taking(run, f"operator{op}", of):
            site = CallSite(span, f"operator{op}", given, [span] * len(given), scope, candidates=candidates)
            return calls.call(run, site) if any(_fits(run, each, given) for each in candidates) else None
    return None


def _is_a_plain_class(of: Term) -> bool:
    return of.op == "class" and not of.args and of.key.outer is None


def _taking(run: Machine, name: str, of: Term) -> tuple[Candidate, ...]:
    """The overloads beside an enum or a class that name it as a parameter's type."""
    definition = of.key.definition
    if definition.span.source.is_cutlass:
        return ()
    if (name, definition) not in run.unit.memo:
        found = lookup.in_namespaces(run, (), name, run.unit.around(definition))
        named = found.term.key.candidates if found and found.term.op == "function" else ()
        run.unit.memo[name, definition] = tuple(each for each in named if of in _parameter_types(run, each))
    candidates: tuple[Candidate, ...] = run.unit.memo[name, definition]
    return candidates


def _parameter_types(run: Machine, candidate: Candidate) -> list[Term]:
    return [run.type_of(each.type, candidate.scope) for each in candidate.function.parameters]


def _fits(run: Machine, candidate: Candidate, given: list[Value]) -> bool:
    """No other type converts to an enum."""
    wanted = _parameter_types(run, candidate)
    pairs = zip(wanted, given, strict=False)
    return len(wanted) == len(given) and all(of.op != "enum" or of is value.type for of, value in pairs)
