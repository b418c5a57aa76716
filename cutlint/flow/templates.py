"""Template arguments: binding them, deducing them, and choosing a class's specialisation.

A specialisation is chosen only where its pattern and its constraints decide. Partial ordering and SFINAE are
refused: the type then stays a name with arguments, and what is called on it is an `Unknown`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from cutlint.cxx import types
from cutlint.flow import constraints, traits, tree
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import PACK, ClassScope, Declared, Scope
from cutlint.flow.store import NO_ORIGIN, Origin, Value
from cutlint.values import terms
from cutlint.values.provenance import dependencies
from cutlint.values.terms import FALSE, TRUE, Symbol, Term, select

Bindings = dict[Term, Term]  # by the parameter's symbol
_Option = tuple[Term, tree.Declaration]  # a definition, and when it is selected


class _Pattern(NamedTuple):
    """A specialisation's arguments."""

    arguments: tuple[Term, ...]
    has_probe: bool


def spread(run: Machine, nodes: Sequence[tree.Node], scope: Scope) -> list[tuple[Value, tree.Node]]:
    """The values of a list of arguments, with packs expanded."""
    found: list[tuple[Value, tree.Node]] = []
    for node in nodes:
        value = run.evaluate(node, scope)
        if value.type is PACK and value.items is not None:
            found += [(item, node) for item in value.items]
        else:
            found.append((value, node))
    return found


def arguments(run: Machine, nodes: Sequence[tree.Node], scope: Scope) -> list[Value]:
    was_constant, run.is_constant = run.is_constant, True
    found = [value for value, _ in spread(run, nodes, scope)]
    run.is_constant = was_constant
    return found


def declare(run: Machine, parameter: tree.Parameter, term: Term, scope: Scope, origin: Origin = NO_ORIGIN) -> Term:
    """Give a template parameter its argument. Returns the argument as converted."""
    if parameter.is_pack:
        kind = types.TYPE if parameter.is_type else types.INT
        value = Value(term, PACK, items=[Value(each, kind) for each in term.args] if term.op == "pack" else None)
    elif parameter.is_type:
        value = Value(term, types.TYPE)
    else:
        of = run.type_of(parameter.type, scope)
        integer = types.integer_of(of)
        value = Value(types.converted(term, integer) if integer else term, of, origin=origin)
    scope.names[parameter.name] = value
    return value.term


def by_position(parameters: Sequence[tree.Parameter], given: Sequence[Term]) -> Bindings:
    found: Bindings = {}
    for position, parameter in enumerate(parameters):
        if parameter.is_pack:
            found[parameter.symbol] = Term("pack", tuple(given[position:]))
        elif position < len(given):
            found[parameter.symbol] = given[position]
    return found


def bound(
    run: Machine, parameters: Sequence[tree.Parameter], given: Bindings, around: Scope, with_defaults: bool
) -> Scope:
    """A scope with the parameters in it. One with no argument stands for itself. `given` is completed."""
    scope = Scope(around)
    for parameter in parameters:
        term = given.get(parameter.symbol)
        if term is None and with_defaults and parameter.initializer:
            term = arguments(run, [parameter.initializer], scope)[0].term
        given[parameter.symbol] = declare(run, parameter, term or parameter.symbol, scope)
    return scope


def flat(given: Sequence[Term]) -> tuple[Term, ...]:
    return tuple(part for each in given for part in (each.args if each.op == "pack" else (each,)))


def _name(of: Term) -> str | None:
    return of.key.name if of.op == "class" else of.key if of.op == "library" else None


def match(pattern: Term, actual: Term, free: set[Symbol], found: Bindings) -> Term | None:
    """The condition under which a pattern matches, or None if that cannot be said. Deductions go into `found`."""
    if isinstance(pattern, Symbol) and pattern in free:
        return traits.same(found.setdefault(pattern, actual), actual)
    if free.isdisjoint(dependencies(pattern)):
        return traits.same(pattern, actual)
    if pattern.op not in types.OPS or actual.op not in types.OPS:
        return None
    if _name(pattern) != _name(actual) or (not _name(pattern) and pattern.op != actual.op):
        is_template = "library" in (pattern.op, actual.op) and _name(pattern) and _name(actual)
        return None if is_template or traits.may_be_an_alias(pattern) or traits.may_be_an_alias(actual) else FALSE
    return match_all(pattern.args, actual.args, free, found)


def match_all(patterns: Sequence[Term], given: Sequence[Term], free: set[Symbol], found: Bindings) -> Term | None:
    if patterns and patterns[-1] in free and patterns[-1].key.is_pack:
        found[patterns[-1]] = Term("pack", tuple(given[len(patterns) - 1 :]))
        patterns, given = patterns[:-1], given[: len(patterns) - 1]
    if len(patterns) > len(given):
        return FALSE
    parts = [match(pattern, actual, free, found) for pattern, actual in zip(patterns, given, strict=False)]
    return FALSE if FALSE in parts else None if None in parts else terms.all_of([part for part in parts if part])


def _pattern(run: Machine, declaration: tree.Declaration, around: Scope) -> _Pattern:
    """It is the same for each use of the template, of which a unit has thousands."""
    key = (_pattern, declaration, around)
    if key not in run.unit.memo:
        scope = bound(run, declaration.template, {}, around, with_defaults=False)
        nodes = declaration.pattern or []
        values = tuple(each.term for each in arguments(run, nodes, scope))
        has_probe = any(_is_probe(*each, declaration.template) for each in zip(nodes, values, strict=False))
        run.unit.memo[key] = _Pattern(values, has_probe)
    found: _Pattern = run.unit.memo[key]
    return found


def _is_probe(written: tree.Node, value: Term, parameters: Sequence[tree.Parameter]) -> bool:
    """Whether an argument names a parameter only to see if that compiles, as `Void<typename T::Tag>` does."""
    return not value.has_symbols and not {each.name for each in parameters}.isdisjoint(tree.names_in(written))


def matching(
    run: Machine, declaration: tree.Declaration, given: Sequence[Term], around: Scope
) -> tuple[Term | None, Bindings]:
    """When a specialisation, or the primary template, takes these arguments, and what its own parameters are then."""
    if declaration.pattern is None:
        return TRUE, by_position(declaration.template, given)
    found: Bindings = {}
    free = {each.symbol for each in declaration.template}
    pattern = _pattern(run, declaration, around)
    condition = match_all(pattern.arguments, given, free, found)
    if condition not in (None, FALSE) and constraints.may_refuse(run, declaration, found, around):
        scope = bound(run, declaration.template, {**found}, around, with_defaults=False)
        is_met = constraints.satisfied(run, declaration, scope)
        condition = condition if is_met else None if is_met is None else FALSE
    return None if pattern.has_probe and condition is not FALSE else condition, found


def choices(
    run: Machine, declarations: Sequence[tree.Declaration], given: list[Term], around: Scope
) -> tuple[tuple[Term, ...], list[_Option]]:
    """The arguments with their defaults, and the definitions that they may select, each with its condition."""
    primaries = [each for each in declarations if each.pattern is None]
    head = max(primaries, key=lambda each: sum(bool(p.initializer) for p in each.template), default=None)
    if head is None:
        return tuple(given), []
    bindings = by_position(head.template, given)
    bound(run, head.template, bindings, around, with_defaults=True)
    full = flat([bindings[each.symbol] for each in head.template])
    special = [each for each in declarations if each.pattern is not None and not _is_too_short(each, head, full)]
    explicit = [(matching(run, each, full, around)[0], each) for each in special if not each.template]
    if exact := [each for condition, each in explicit if condition is TRUE]:
        return full, [(TRUE, exact[0])]
    partial = ((matching(run, each, full, around)[0], each) for each in special if each.template)
    possible = _possible(chain(explicit, partial))
    if possible is None:
        return full, []
    defined = [each for each in primaries if not isinstance(each, tree.Class) or each.is_defined]
    return full, [*possible, *((TRUE, each) for each in defined[:1])]


def _is_too_short(special: tree.Declaration, primary: tree.Declaration, given: Sequence[Term]) -> bool:
    """A pattern may leave out arguments that have defaults, but none of a pack."""
    if not primary.template or not primary.template[-1].is_pack or any(each.is_pack for each in special.template):
        return False
    certain = [each for each in given if not (isinstance(each, Symbol) and getattr(each.key, "is_pack", False))]
    return len(certain) > max(len(special.pattern or []), len(primary.template) - 1)


def _possible(matched: Iterable[tuple[Term | None, tree.Declaration]]) -> list[_Option] | None:
    """None if a pattern is refused, which spares reading the later ones, or if two would have to be ordered."""
    found = []
    for condition, declaration in matched:
        if condition is None:
            return None
        if condition is not FALSE:
            found.append((condition, declaration))
    overlap = sum(bool(each.template) for _, each in found) > 1 and not _are_apart(found)
    return None if overlap else found


def _are_apart(possible: list[_Option]) -> bool:
    """Whether each pattern asks for another value of one argument."""
    tests = [condition for condition, _ in possible]
    if len(tests) == 2 and tests[0] is terms.negate(tests[1]):
        return True
    return len(set(tests)) == len(tests) and all(each.op == "==" and each.args[1] is tests[0].args[1] for each in tests)


def outer_of(around: Scope) -> Term | Scope | None:
    return around.type if isinstance(around, ClassScope) else around if around.parent else None


def class_type(run: Machine, declarations: Sequence[tree.Declaration], given: list[Term], around: Scope) -> Term:
    full, found = choices(run, declarations, given, around)
    chosen: Term = Term("library", full, declarations[0].name) if not found else terms.UNSET
    for condition, definition in reversed(found):
        chosen = select(condition, Term("class", full, Declared(definition, outer_of(around))), chosen)
    return chosen


def generic_type(run: Machine, definition: tree.Class, around: Scope, given: Bindings) -> Term:
    """A class as its own code sees it, with the arguments that are given and symbols for the others."""
    scope = bound(run, definition.template, {**given}, around, with_defaults=False)
    if definition.pattern is None:
        full = flat([scope.names[each.name].term if each.name else each.symbol for each in definition.template])
    else:
        full = tuple(each.term for each in arguments(run, definition.pattern, scope))
    return Term("class", full, Declared(definition, outer_of(around)))


def scope_around(run: Machine, key: Declared) -> Scope:
    if isinstance(key.outer, Term):
        return class_scope(run, key.outer)
    return key.outer or run.unit.around(key.definition)


def class_scope(run: Machine, of: Term) -> ClassScope:
    scope: ClassScope | None = run.unit.memo.get(of)
    if scope is None:
        definition, around = of.key.definition, scope_around(run, of.key)
        scope = run.unit.memo[of] = ClassScope(around, of, definition)
        with run.apart():
            scope.bindings = matching(run, definition, of.args, around)[1]
            for parameter in definition.template:
                if parameter.is_pack and scope.bindings.get(parameter.symbol) is Term("pack", (parameter.symbol,)):
                    del scope.bindings[parameter.symbol]
            scope.names = bound(run, definition.template, scope.bindings, around, with_defaults=False).names
    return scope
