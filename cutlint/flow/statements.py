"""What each kind of statement does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cutlint.cxx import types
from cutlint.flow import (
    branches,
    deduction,
    fragments,
    lifetimes,
    lookup,
    loops,
    memory,
    objects,
    passing,
    places,
    shared_variables,
    templates,
    tree,
    utilities,
    widths,
)
from cutlint.flow.effects import Assignment, Jump
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.scopes import LIST, TEMPLATE, Scope
from cutlint.flow.store import START, Ref, ReferenceType, Step, Value
from cutlint.values import terms
from cutlint.values.terms import FALSE, UNSET, Symbol, Term, apply


def _block(run: Machine, node: tree.Block, scope: Scope) -> None:
    alive = len(run.alive)
    _in_turn(run, node.statements, Scope(scope) if node.is_scope else scope)
    if node.is_scope and len(run.alive) > alive:
        lifetimes.end(run, alive)


def last_value(run: Machine, node: tree.Block, scope: Scope) -> Value:
    alive, inside = len(run.alive), Scope(scope) if node.is_scope else scope
    _in_turn(run, node.statements[:-1], inside)
    value = run.evaluate(node.statements[-1], inside) if run.path else NOTHING
    if node.is_scope and len(run.alive) > alive:
        lifetimes.end(run, alive)
    return value


def _in_turn(run: Machine, statements: list[tree.Node], scope: Scope) -> None:
    for statement in statements:
        if run.path is None:
            return
        run.execute(statement, scope)


def _if(run: Machine, node: tree.If, scope: Scope) -> None:
    test = branches.decided(run, run.evaluate(node.condition, scope).term)
    otherwise = node.no
    no = (lambda: run.execute(otherwise, scope)) if otherwise else None
    branches.fork(run, test, node.condition.span, lambda: run.execute(node.yes, scope), no)


def _switch(run: Machine, node: tree.Switch, scope: Scope) -> None:
    subject, base, earlier = run.evaluate(node.subject, scope).term, run.path, len(run.exits)
    misses = [apply("!=", subject, run.evaluate(label, scope).term) if label else None for label, _ in node.cases]
    none = terms.all_of([miss for miss in misses if miss])
    ends: list[Step | None] = [] if None in misses else [Step(base, none, "branch", node.subject.span)]
    taken: Term = FALSE
    for position, (miss, (_, body)) in enumerate(zip(misses, node.cases, strict=True)):
        taken = apply("||", taken, terms.negate(miss) if miss else none)
        if body or position + 1 == len(misses):
            run.path = base
            ends.append(_case(run, node, position, branches.decided(run, taken), scope))
            taken = FALSE
    exits = run.exits[earlier:]
    run.exits[earlier:] = [each for each in exits if each[0] != "break"]
    ends = [
        end for end in (*ends, *(path for kind, path in exits if kind == "break")) if end and end.condition is not FALSE
    ]
    run.path = branches.joined(base, ends, node.subject.span) if len(run.exits) > earlier else base


def _case(run: Machine, node: tree.Switch, position: int, taken: Term, scope: Scope) -> Step | None:
    """Run from one label on, through the later cases that it falls into."""
    if taken is FALSE:
        return None
    if taken is not terms.TRUE:
        run.path = Step(run.path, taken, "branch", node.subject.span)
    inside = Scope(scope)
    for _, body in node.cases[position:]:
        if run.path:
            _in_turn(run, body, inside)
    return run.path


def _exit(run: Machine, node: tree.Exit, scope: Scope) -> None:
    if node.kind == "throw":
        run.never_returns()
        return
    if node.value and run.result:
        value = run.evaluate(node.value, scope)
        if run.frame.returns_reference:
            memory.only_named(run, value)
        if run.result_type and not (run.frame.returns_reference and value.place):
            value = run.convert(value, run.result_type, node.span)
        elif value.type is not types.unpacked(value.type):
            value = run.convert(value, types.unpacked(value.type), node.span)
        if run.returned and run.path and run.returned.type is not value.type:
            of = branches.common_type(run.path.guard(run.result.cell.born), value.type, run.returned.type)
            value = Value(value.term, of, origin=value.origin)
        run.write(run.result, value.term, value.origin)
        run.returned = value
    run.leave(node.kind)


def _goto(run: Machine, node: tree.Goto, scope: Scope) -> None:
    if not run.is_constant:
        run.effects.append(Jump(*run.here(node.span), "`goto` is not followed", "syntax"))
    run.jumps.setdefault((run.frame, node.label), run.mark())


def _label(run: Machine, node: tree.Label, scope: Scope) -> None:
    """A `goto` may have skipped any of the writes since, and for some threads only."""
    if jump := run.jumps.pop((run.frame, node.name), None):
        passed = run.path.known if run.path else frozenset()
        tests = [each for each in terms.conjuncts(jump.path.guard()) if each not in passed] if jump.path else []
        for ref in run.changed_since(jump):
            run.forget(ref, *tests)


def _variable(run: Machine, node: tree.Variable, scope: Scope) -> None:
    was_constant = run.is_constant
    run.is_constant |= node.is_constexpr
    value = _first_value(run, node, scope)
    run.is_constant = was_constant
    for position, name in enumerate(node.bindings):
        scope.names[name] = _binding(run, value, position)
    earlier = scope.names.get(node.name)
    if earlier and run.path and run.path is not START and run.path.kind == "branch":  # once in each arm of an `#if`
        before = run.read(earlier.place) if isinstance(earlier.place, Ref) else earlier.term
        if run.path.condition.has_symbols and all(each.origin == "build" for each in run.path.condition.symbols):
            value.term = terms.select(run.path.condition, value.term, before)
            if isinstance(value.place, Ref) and not node.is_reference:
                value.place.cell.term = value.term
    scope.declare(node, value)
    run.note_type(value)
    if value.type.op == "class":
        lifetimes.begin(run, node, value)
    if run.notes_widths:
        widths.note_store(run, node.span, node, value)
    if value.term.op == "closure":
        value.term.key.name = node.name
    if not run.is_device and value.term.args and not run.is_constant:
        run.effects.append(Assignment(*run.here(node.extent or node.span), node.name, value.term, is_member=False))


def _ambiguous(run: Machine, node: tree.Ambiguous, scope: Scope) -> None:
    """A call could not be handed a variable that is not declared."""
    head = run.evaluate(node.head, scope)
    name = tree.Name(node.span, [tree.Part(node.variables[0].name)])
    declares = head.type is types.TYPE or (head.type is types.UNKNOWN and not lookup.resolve(run, name, scope))
    _in_turn(run, [*node.variables] if declares else [node.expression], scope)


def _binding(run: Machine, whole: Value, position: int) -> Value:
    if found := utilities.referent(run, whole, position):
        return found
    if whole.type.op == "class":
        fields = objects.fields_of(run, whole.type)
        return memory.field_of(run, whole, fields[position]) if position < len(fields) else Value(run.fresh("(…)"))
    of = whole.type.args[position] if whole.type.key == "tuple" and position < len(whole.type.args) else types.UNKNOWN
    return memory.part_of(run, whole, str(position), of)


def _first_value(run: Machine, node: tree.Variable, scope: Scope) -> Value:
    named = run.evaluate(node.type, scope) if node.type else None
    is_open = named and (named.term.op != "class" or named.term.has_symbols)
    compiled = places.class_from_oracle(run, node) if run.frame.oracle and is_open else None
    named = Value(compiled, types.TYPE) if compiled else named
    of = named.term if named and named.type in (types.TYPE, types.UNKNOWN) else types.UNKNOWN
    if node.is_shared:
        return shared_variables.declared(run, node, of)
    if node.is_static and not node.is_const:  # it keeps its value from an earlier call
        if not run.is_device:  # what is to be done once, such as an opt-in
            _initialised(run, node, named, of, compiled, scope)
        return passing.copied(run, Value(run.fresh(node.name), of), node)
    return _initialised(run, node, named, of, compiled, scope)


def _initialised(
    run: Machine, node: tree.Variable, named: Value | None, of: Term, compiled: Term | None, scope: Scope
) -> Value:
    listed = node.initializer if isinstance(node.initializer, tree.Braces) and node.initializer.type is None else None
    if named and (node.initializer is None or listed):
        value = _constructed(run, node, named, listed, scope)
    else:
        start = node.initializer or next(iter(node.arguments or []), None)
        value = run.evaluate(start, scope) if start else Value(run.fresh(node.name))
        if (node.is_reference or type(named) is ReferenceType) and value.place:
            return passing.bound(run, node, value, scope, is_local=True)
        if named or value.type is LIST:
            value = widths.converted(run, value, of, node.extent or node.span) if run.notes_widths else value
            value = run.convert(value, of, node.span)
            value = Value(value.term, compiled, value.place) if compiled else value
        elif value.type.op == "integer":
            value = Value(value.term, types.unpacked(value.type), origin=value.origin)
        elif value.type.op == "array":
            value = run.convert(value, types.pointer(value.type.args[0]), node.span)
    if value.type.op not in ("class", "array"):
        value = lookup.named_constant(node, value)
        if node.is_const and value.type is not types.DIM3:
            return value
    return passing.copied(run, value, node)


def _constructed(run: Machine, node: tree.Variable, named: Value, listed: tree.Braces | None, scope: Scope) -> Value:
    given = templates.spread(run, listed.items if listed else node.arguments or [], scope)
    values = [value for value, _ in given]
    if named.type is TEMPLATE:
        named = deduction.of_class(run, named, values)
    of = named.term if named.type in (types.TYPE, types.UNKNOWN) else types.UNKNOWN
    if not listed and not values and of.op in ("integer", "enum", "pointer", "builtin", "array"):
        return Value(fragments.blank(node.name) if of.op == "array" else UNSET, of)
    designators = tuple(listed.designators) if listed else ()
    made = objects.construct(run, of, values, [each.span for _, each in given], node.extent or node.span, designators)
    if not values and isinstance(made.term, Symbol) and not node.is_const:
        made.term = fragments.blank(node.name)  # two objects of a type that is not known are still two
    if listed and of.op == "array":
        made.items = values
    return made


def _declaration(run: Machine, node: tree.Declaration, scope: Scope) -> None:
    if found := lookup.declared(run, node, scope):
        scope.names[node.name] = found
        if isinstance(node, tree.Alias) and found.term.op == "class" and isinstance(node.target, tree.Name):
            run.primitives.named(run, found.term, node.target.span)


def _directive(run: Machine, node: tree.UsingNamespace, scope: Scope) -> None:
    scope.directives += (node.path,)


HANDLERS: dict[type, Callable[[Machine, Any, Scope], None]] = {
    tree.Block: _block,
    tree.If: _if,
    tree.Loop: loops.execute,
    tree.Switch: _switch,
    tree.Exit: _exit,
    tree.Goto: _goto,
    tree.Label: _label,
    tree.Variable: _variable,
    tree.Ambiguous: _ambiguous,
    tree.UsingNamespace: _directive,
    **dict.fromkeys([tree.Alias, tree.Class, tree.Enum, tree.Enumerator, tree.Function], _declaration),
}
