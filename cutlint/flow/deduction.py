"""The template arguments of a function or a class that follow from the types of what it is given."""

from __future__ import annotations

from typing import NamedTuple

from cutlint.cxx import types
from cutlint.flow import lookup, templates, tree
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import FUNCTION, LIST, PACK, Candidate, ClassScope, Scope
from cutlint.flow.store import Value
from cutlint.flow.templates import Bindings
from cutlint.values.terms import FALSE, Symbol, Term


class Choice(NamedTuple):
    """An overload, and a scope with its template arguments. `when` is known if a tag selects it among several."""

    candidate: Candidate
    bindings: Bindings
    scope: Scope
    when: Term | None = None


def around(run: Machine, candidate: Candidate) -> Scope:
    """The scope around a function. One defined outside its class has its own names for the class's arguments."""
    function, scope, _ = candidate
    if not function.owner_template or not isinstance(scope, ClassScope):
        return scope
    given = [scope.bindings[each.symbol] for each in scope.definition.template]
    named: Bindings = {each.symbol: term for each, term in zip(function.owner_template, given, strict=False)}
    return templates.bound(run, function.owner_template, named, scope, with_defaults=False)


def of_function(run: Machine, candidate: Candidate, template: list[Term], given: list[Value]) -> Choice:
    function, outer = candidate.function, around(run, candidate)
    if not function.template:
        return Choice(candidate, {}, Scope(outer))
    found = templates.by_position(function.template, template) if template else {}
    found = {symbol: term for symbol, term in found.items() if term is not Term("pack")}
    if template and function.has_pack and function.template[-1].symbol in found:
        _extend_pack(function, given, found)
    free = {each.symbol for each in function.template if each.symbol not in found}
    if free and given:
        partial = templates.bound(run, function.template, {**found}, outer, with_defaults=False)
        for position, parameter in enumerate(function.parameters[: len(given)]):
            _deduce_from(run, parameter, given[position:], partial, free, found)
    for own, written in zip(function.template, candidate.prototype.template, strict=False):
        if own.symbol not in found and own.is_pack:
            is_deducible = own.name in tree.names_in([each.type for each in function.parameters[: len(given)]])
            found[own.symbol] = own.symbol if is_deducible else Term("pack")
        elif own.symbol not in found and not own.initializer and not written.initializer:
            found[own.symbol] = _not_deduced(run, own)
    return Choice(candidate, found, templates.bound(run, function.template, found, outer, with_defaults=True))


def _not_deduced(run: Machine, parameter: tree.Parameter) -> Term:
    if parameter.is_pack:
        return parameter.symbol
    return types.UNKNOWN if parameter.is_type else run.opaque(parameter, parameter.name)


def _extend_pack(function: tree.Function, given: list[Value], found: Bindings) -> None:
    """A call may name only the first types of a pack. The others are those of its further arguments."""
    pack, written = function.template[-1], function.parameters[-1].type
    if pack.is_pack and isinstance(written, tree.Name) and written.plain == pack.name:
        named = found[pack.symbol].args
        rest = given[len(function.parameters) - 1 + len(named) :]
        found[pack.symbol] = Term("pack", (*named, *(each.type for each in rest if each.type is not PACK)))


def _deduce_from(
    run: Machine, parameter: tree.Variable, given: list[Value], scope: Scope, free: set[Symbol], found: Bindings
) -> None:
    if parameter.type is None or isinstance(parameter.type, tree.Literal) or _is_a_member_type(parameter.type):
        return
    pattern = run.evaluate(parameter.type, scope).term
    if parameter.is_pack:
        if pattern in free:
            found[pattern] = Term("pack", tuple(each.type for each in given))
        return
    actual = types.unpacked(given[0].type)
    if actual.op == "array" and pattern.op != "array" and not parameter.is_reference:
        actual = types.pointer(actual.args[0])
    if pattern.op == actual.op == "class":
        bases = (each for each in lookup.lineage(run, actual) if each.op == "class")
        actual = next((each for each in bases if templates.match(pattern, each, free, {**found}) is not FALSE), actual)
    if actual is not types.UNKNOWN and actual is not LIST and not free.isdisjoint(pattern.symbols):
        templates.match(pattern, types.UNKNOWN if actual is FUNCTION else actual, free, found)


def _is_a_member_type(written: tree.Node) -> bool:
    """Nothing is deduced from `Trait<T>::type`."""
    return isinstance(written, tree.Name) and any(each.arguments for each in written.parts[:-1])


def of_class(run: Machine, template: Value, given: list[Value]) -> Value:
    """The class that a template's name stands for before some arguments."""
    _, declarations, outer = template.term.key
    primary = declarations[0]
    if len(given) == 1 and given[0].type.op == "class" and given[0].type.key.definition in declarations:
        return Value(given[0].type, types.TYPE)
    options = _class_options(run, primary, given, outer) if isinstance(primary, tree.Class) else set()
    listed = options.pop() if len(options) == 1 else [_not_deduced(run, each) for each in primary.template]
    return lookup.with_arguments(run, template, [*map(Value, templates.flat(listed))])


def _class_options(run: Machine, primary: tree.Class, given: list[Value], outer: Scope) -> set[tuple[Term, ...]]:
    """An aggregate is taken to have a type for each member."""
    if run.unit.has_guides(primary.name):
        return set()
    members = run.unit.in_class(primary, primary.name)
    constructors = [each for each in members if isinstance(each, tree.Function) and each.is_constructor]
    if not constructors:
        are_types = all(each.is_type for each in primary.template[: len(given)])
        return {tuple(each.type for each in given)} if are_types else set()
    fitting = [each for each in constructors if each.required <= len(given) <= len(each.parameters) or each.has_pack]
    with run.apart():
        inside = templates.class_scope(run, templates.generic_type(run, primary, outer, {}))
        return {found for each in fitting if (found := _class_arguments(run, primary, each, given, inside))}


def _class_arguments(
    run: Machine, primary: tree.Class, constructor: tree.Function, given: list[Value], inside: ClassScope
) -> tuple[Term, ...] | None:
    """Those that one constructor gives. Each that it does not name has its default, and with none it is not viable."""
    found: Bindings = {}
    scope = templates.bound(run, constructor.template, {}, inside, with_defaults=False)
    for position, parameter in enumerate(constructor.parameters[: len(given)]):
        _deduce_from(run, parameter, given[position:], scope, {each.symbol for each in primary.template}, found)
    for each in primary.template:
        if each.name in constructor.names_in_signature:
            found.setdefault(each.symbol, _not_deduced(run, each))
        elif each.symbol not in found and each.initializer is None:
            return None
    templates.bound(run, primary.template, found, inside.parent or inside, with_defaults=True)
    return tuple(found[each.symbol] for each in primary.template)
