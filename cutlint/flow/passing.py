"""Gives parameters, variables and references their values."""

from __future__ import annotations

from functools import lru_cache
from itertools import takewhile

from cutlint.cxx import types
from cutlint.flow import lookup, memory, tree, widths
from cutlint.flow.deduction import Choice
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import PACK, Candidate, Scope
from cutlint.flow.store import Passed, Ref, Value
from cutlint.syntax.source import Span, words_in
from cutlint.values.terms import UNSET, Symbol, Term


def with_widths(run: Machine, choice: Choice, written: list[Value], spans: list[Span]) -> list[Value]:
    """The arguments of a call or a launch, marked where they stand, and whether or not it is entered."""
    given = list(written)
    for position, parameter in enumerate(choice.candidate.function.parameters[: len(given)]):
        if parameter.type and given[position].term.has_symbols and (parameter.is_const or not parameter.is_reference):
            of = run.type_of(parameter.type, choice.scope)
            given[position] = widths.converted(run, given[position], of, spans[position])
    return given


def copied(run: Machine, value: Value, declaration: tree.Declaration | None = None) -> Value:
    """A value in a variable of its own."""
    cell = run.cell(value.term, declaration)
    cell.type = value.type
    if value.type.op == "class" and isinstance(value.place, Ref):
        prefix = value.place.path
        known = value.place.cell.origins.items()
        cell.origins = {path[len(prefix) :]: origin for path, origin in known if path[: len(prefix)] == prefix}
    elif any(value.origin):
        cell.origins[()] = value.origin
    return Value(value.term, value.type, Ref(cell), value.origin, value.items)


def _as_passed(value: Value, call: Span, argument: Span) -> Value:
    if value.origin.passed or value.type.op in ("class", "pointer", "builtin", "array"):
        return value
    origin = value.origin._replace(passed=Passed(call, argument, value.term))
    return Value(value.term, value.type, value.place, origin, value.items, load=value.load)


def template_arguments(choice: Choice, site: CallSite) -> None:
    written = site.template_spans
    for parameter, value, span in zip(choice.candidate.function.template, site.template or [], written, strict=False):
        if not parameter.is_type and not parameter.is_pack and parameter.name in choice.scope.names:
            choice.scope.names[parameter.name].origin = _as_passed(value, site.span, span).origin


def arguments(run: Machine, candidate: Candidate, site: CallSite, scope: Scope) -> None:
    given = [_as_passed(value, site.span, span) for value, span in zip(site.arguments, site.spans, strict=True)]
    _drop_unused_loads(run, candidate.function, given)
    for position, parameter in enumerate(candidate.function.parameters):
        if parameter.is_pack:
            is_open = any(each.type is PACK for each in given[position:])
            scope.names[parameter.name] = Value(UNSET, PACK, items=None if is_open else given[position:])
            return
        default = next((each.initializer for each in candidate.prototype.parameters[position : position + 1]), None)
        if position < len(given) and given[position].type is not PACK:
            value = given[position]
        elif default and not any(each.type is PACK for each in given):
            value = _as_passed(run.evaluate(default, scope), site.span, site.span)
        else:
            value = Value(run.fresh(parameter.name))
        scope.declare(parameter, bound(run, parameter, value, scope))


def defaults(run: Machine, choice: Choice, site: CallSite) -> list[Term]:
    """Those that a call leaves to the declaration, up to one that is more than a number or a name and may do things."""
    written = (each.initializer for each in choice.candidate.prototype.parameters[len(site.arguments) :])
    plain = takewhile(lambda each: isinstance(each, tree.Literal | tree.Name), written)
    is_open = any(each.type is PACK for each in site.arguments)
    return [] if is_open else [run.evaluate(each, choice.scope).term for each in plain if each]


def _drop_unused_loads(run: Machine, function: tree.Function, given: list[Value]) -> None:
    """What is loaded for a parameter that nothing names has no effect on the result."""
    last = len(function.parameters) - 1  # a pack takes all the rest
    for position, value in enumerate(given if function.parameters else ()):
        if value.load is not None and function.parameters[min(position, last)] in _unused(function):
            memory.only_named(run, value)


@lru_cache(maxsize=1024)
def _unused(function: tree.Function) -> list[tree.Variable]:
    """The parameters that neither a function nor a macro in it can name."""
    if function.extent is None or function.is_variadic:
        return []
    (source, start, end), last = function.extent, function.parameters[-1].span.end
    words = words_in(source.prepared.with_macros[last:end])
    is_plain = last < start and words.isdisjoint(source.macro_words)
    return [each for each in function.parameters if is_plain and each.name.encode() not in words]


def bound(run: Machine, variable: tree.Variable, value: Value, scope: Scope, is_local: bool = False) -> Value:
    """A parameter or a reference, given its value. A `const` parameter counts as loaded at the call."""
    of, is_reference = run.declared_type(variable.type, scope) if variable.type else (types.unpacked(value.type), False)
    is_same = of is value.type or (value.type.op == "class" and of.op != "integer") or isinstance(of, Symbol)
    if (variable.is_reference or is_reference) and value.place and (is_same or not variable.is_const):
        is_scalar = value.type.op not in ("class", "array") and not types.component_of(value.type)
        if variable.is_const and is_scalar and not (is_local and is_same and value.load is not None):
            is_alias = is_same and isinstance(value.place, Ref)  # it shows later writes to the variable
            value = value if is_same else run.convert(value, of, variable.span)
            return Value(value.term, value.type, value.place if is_alias else None, value.origin)
        memory.only_named(run, value)
        is_base = of is not value.type and of.op == "class" and lookup.derives_from(run, value.type, of)
        return Value(value.term, of if is_base or value.type is types.UNKNOWN else value.type, value.place)
    value = run.convert(value, of, variable.span)
    if value.type.op == "array":
        return value
    if variable.is_const and value.type.op != "class":
        return Value(value.term, value.type, origin=value.origin, items=value.items)
    return copied(run, value, variable)
