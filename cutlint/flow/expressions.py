"""The value of each kind of expression."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from cutlint.cxx import types
from cutlint.flow import (
    addresses,
    aliases,
    arithmetic,
    assembly,
    bounds,
    branches,
    call_sites,
    calls,
    conversions,
    copies,
    layout,
    lookup,
    memory,
    objects,
    operators,
    passing,
    range_for,
    requirements,
    templates,
    tree,
    utilities,
    views,
    widths,
)
from cutlint.flow.effects import Access, Assignment, CallSite, Operation
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.scopes import FIELD, PACK, Closure, Scope
from cutlint.flow.store import Ref, ReferenceType, Value
from cutlint.syntax.conditions import holds_on
from cutlint.values import terms
from cutlint.values.terms import UNSET, ZERO, Const, Symbol, Term

_NOTED = frozenset(["<", "<=", ">", ">=", "/", "%", "-", "&"])


def _literal(run: Machine, node: tree.Literal, scope: Scope) -> Value:
    return Value(node.term, node.type)


def _name(run: Machine, node: tree.Name, scope: Scope) -> Value:
    found = lookup.resolve(run, node, scope)
    if found is None:
        return lookup.undeclared(run, node, scope)
    if isinstance(found.place, Ref):
        current = run.at(found.place, found.type)
        current.items = found.items if current.term is found.term else None
        if found.variable and found.variable.is_const and found.variable.is_reference and found.type.op != "class":
            current.variable, current.origin = found.variable, found.origin
        return current
    if found.type is FIELD:
        this = scope.local("this")
        name = node.parts[-1].name
        whole = memory.element(run, this, ZERO) if this else Value(run.opaque(found.term, "an object"))
        found = memory.member_of(run, whole, name, found.term)
    elif isinstance(found.place, Term) and found.place.op == "within":
        return aliases.read(run, found.place, found.type, found.term)
    return _from_memory(run, node, found) if found.place else found


def _is_scalar(value: Value) -> bool:
    return value.type.op in ("integer", "enum", "builtin", "pointer", "template")


def _from_memory(run: Machine, node: tree.Node, found: Value) -> Value:
    """A variable, a reference or a member is read without a pointer. In global memory, only a `const&` counts."""
    if not _is_scalar(found) or not isinstance(found.place, Term):
        return found
    is_read = memory.is_shared(found.place) or (
        found.variable and found.variable.is_const and found.variable.is_reference
    )
    return memory.loaded(run, node.span, None, found) if is_read else found


def _derived(run: Machine, node: tree.Derived, scope: Scope) -> Value:
    element = run.evaluate(node.element, scope)
    extent = run.evaluate(node.extent, scope).term if node.extent else None
    if extent and element.type is not types.TYPE and element.type is not types.UNKNOWN:
        return memory.element(run, element, extent)  # `a[1]` as a template argument
    if not node.is_array:
        return Value(types.pointer(element.term), types.TYPE)
    return Value(Term("array", (element.term, extent) if extent else (element.term,)), types.TYPE)


def _place(run: Machine, node: tree.Node, scope: Scope) -> tuple[Value, Value | None]:
    """An expression that may be written to, and the pointer through which it is reached. Nothing is loaded."""
    if isinstance(node, tree.Index):
        base = _as_operand(run, "[]", run.evaluate(node.base, scope), node.base)
        index = run.evaluate(node.index, scope)
        if base.type.op != "pointer":
            base = memory.as_plain_array(run, base) or views.as_pointer(base) or memory.only_named(run, base)
        if run.notes_subscripts:
            bounds.note_subscript(run, node.span, base, index.term)
        if run.notes_widths:
            widths.note_offset(run, node.span, node.base, base, index)
        if base.type.op == "class" and _has_a_subscript_to_follow(run, base.type):
            site = CallSite(node.span, "operator[]", [index], [node.index.span], scope)
            return call_sites.on_object(run, base, site), None
        is_fragment = base.type.op in ("class", "library") and isinstance(base.place, Ref) and base.place.cell.is_local
        if is_fragment and not isinstance(base.term, Symbol):
            element = run.opaque("element", "[]", base.term, index.term)
            return Value(element, place=memory.inside(base, index.term)), None
        return memory.element(run, base, index.term), base
    if isinstance(node, tree.Unary) and node.op == "*":
        pointer = _as_operand(run, "*", run.evaluate(node.operand, scope), node.operand)
        if pointer.type.op == "class" and operators.is_member(run, "*", pointer.type):
            return operators.on_object(run, "*", node.span, pointer, [], scope), None
        return (pointer, None) if pointer.type.op == "kind" else (memory.element(run, pointer, ZERO), pointer)
    if isinstance(node, tree.Member) and node.part.arguments is not None:
        return Value(run.fresh(node.part.name)), None  # a variable template, read through an object
    if isinstance(node, tree.Member):
        whole, pointer_or_none = _place(run, node.receiver, scope)
        if node.is_arrow:
            whole = operators.as_pointer(run, whole, node.span, scope)
            whole, pointer_or_none = memory.element(run, whole, ZERO), whole
        part = memory.field_of(run, whole, node.part.name)
        return part, pointer_or_none
    return memory.only_named(run, run.evaluate(node, scope)), None


def _as_operand(run: Machine, op: str, value: Value, node: tree.Node) -> Value:
    """An object that lacks an operator takes part as the pointer that it converts to."""
    if value.type.op != "class" or lookup.member(run, value.type, f"operator{op}"):
        return value
    return conversions.to_pointer(run, value, node.span) or value


def _has_a_subscript_to_follow(run: Machine, of: Term) -> bool:
    """Of CUTLASS's own, only a `Coord`'s is worth it, for the width of a stride."""
    is_own = not of.key.definition.span.source.is_cutlass
    return is_own or (run.notes_widths and lookup.member(run, of, "kRank") is not None)


def _loaded(run: Machine, node: tree.Node, scope: Scope) -> Value:
    found, pointer = _place(run, node, scope)
    may_be_empty = isinstance(node, tree.Unary) and isinstance(found.type, Symbol)  # as `*shared_storage` may
    if pointer is None:
        return _from_memory(run, node, found) if isinstance(node, tree.Member) else found
    return found if may_be_empty else memory.loaded(run, node.span, pointer, found)


def _unary(run: Machine, node: tree.Unary, scope: Scope) -> Value:
    if node.op == "*":
        return _loaded(run, node, scope)
    if node.op == "&":
        return memory.address_of(memory.only_named(run, _place(run, node.operand, scope)[0]))
    if node.op == "...":
        items = _expanded(run, node.operand, scope)
        return Value(run.evaluate(node.operand, scope).term if items is None else UNSET, PACK, items=items)
    if node.op in ("sizeof", "decltype", "sizeof..."):
        return _unevaluated(run, node, scope)
    return memory.as_temporary(arithmetic.unary(run, node.op, run.evaluate(node.operand, scope)))


def _unevaluated(run: Machine, node: tree.Unary, scope: Scope) -> Value:
    mark = run.mark()
    found = run.evaluate(node.operand, scope)
    run.go_back(mark)
    if node.op == "sizeof...":
        count = run.opaque(found.term, "the size of a pack") if found.items is None else Const(len(found.items))
        return Value(count, types.SIZE)
    is_dependent = found.type is types.UNKNOWN and isinstance(found.term, Symbol)
    if node.op == "decltype":
        of = Symbol("template", ("type", found.term), "decltype()", inputs=(found.term,))
        return Value(of if found.type is types.UNKNOWN else found.type, types.TYPE)
    is_type = found.type is types.TYPE or (is_dependent and found.place is None)
    return Value(layout.size_of(run, found.term if is_type else found.type), types.SIZE)


def _expanded(run: Machine, pattern: tree.Node, scope: Scope) -> list[Value] | None:
    """A pattern's value for each element of the packs in it. None if the packs are not known."""
    named = dict.fromkeys(tree.names_in(pattern))
    found = {name: next((each.names[name] for each in scope.outward() if name in each.names), None) for name in named}
    packs = {name: value.items for name, value in found.items() if value and value.type is PACK}
    known = [items for items in packs.values() if items is not None]
    if not packs or len(known) < len(packs):
        return None
    values = []
    for row in zip(*known, strict=False):
        inside = Scope(scope)
        inside.names = dict(zip(packs, row, strict=True))
        values.append(run.evaluate(pattern, inside))
    return values


def _fold(run: Machine, node: tree.Fold, scope: Scope) -> Value:
    lists = [_expanded(run, operand, scope) for operand in node.operands]
    values = [
        value
        for items, each in zip(lists, node.operands, strict=True)
        for value in (items if items is not None else [run.evaluate(each, scope)])
    ]
    if all(items is None for items in lists) or node.op not in ("+", "*", "&", "|", "&&", "||"):
        return Value(run.opaque(node, "a fold", *(each.term for each in values)))
    folded = values[0] if values else Value(Const(node.op == "&&"), types.BOOL)
    for value in values[1:]:
        folded = arithmetic.binary(run, node.op, folded, value)
    return folded


def _binary(run: Machine, node: tree.Binary, scope: Scope) -> Value:
    left = run.evaluate(node.left, scope)
    if node.op in ("&&", "||"):
        return _logical(run, node, terms.truth(left.term), scope)
    right = run.evaluate(node.right, scope)
    if node.op == ",":
        return right
    if types.TYPE in (left.type, right.type):  # a cast that was read as arithmetic
        return Value(run.opaque(node, node.span.text[:60], left.term, right.term))
    kinds = left.type.op, right.type.op
    may_be_free = "enum" in kinds or ("class" in kinds and not operators.is_member(run, node.op, left.type))
    if may_be_free and (own := operators.free(run, node.op, node.span, [left, right], scope)):
        return own
    if kinds == ("class", "integer") and node.op in ("+", "-"):
        left = _as_operand(run, node.op, left, node.left)
    if "class" in (left.type.op, right.type.op):
        return operators.on_object(run, node.op, node.span, left, [right], scope)
    if node.op in _NOTED and (left.term.has_symbols or right.term.has_symbols) and not run.is_checking:
        _note(run, node, left, right)
    if run.notes_widths:
        left, right = widths.operands(run, node, left, right)
        return widths.result(run, node, left, right, arithmetic.binary(run, node.op, left, right))
    return arithmetic.binary(run, node.op, left, right)


def _note(run: Machine, node: tree.Binary, left: Value, right: Value) -> None:
    if "builtin" not in (left.type.op, right.type.op):
        operands = node.left.span, node.right.span
        defined = memory.definition(left), memory.definition(right)
        run.effects.append(Operation(*run.here(node.span), node.op, left.term, right.term, operands, defined))


def _logical(run: Machine, node: tree.Binary, left: Term, scope: Scope) -> Value:
    goes_on = left if node.op == "&&" else terms.negate(left)
    right = branches.fork(run, goes_on, node.left.span, lambda: run.evaluate(node.right, scope), None)
    if right is NOTHING:
        return Value(Const(node.op == "||"), types.BOOL)
    return Value(terms.apply(node.op, left, terms.truth(right.term)), types.BOOL)


def _assign(run: Machine, node: tree.Assign, scope: Scope) -> Value:
    value = run.evaluate(node.value, scope)
    target, pointer = _place(run, node.target, scope)
    memory.only_named(run, target)
    if target.type.op not in ("integer", "pointer") and (done := _assigned_by_a_call(run, node, target, value, scope)):
        return done
    stored = value.term if node.op in ("", "|", "&") else None  # to do these twice changes nothing
    if node.op and operators.class_of(target.type):
        value = Value(run.opaque(_spelled(node), f"operator{_spelled(node)}()", target.term, value.term))
    elif node.op:
        sides = widths.operands(run, node, target, value) if run.notes_widths else (target, value)
        value = arithmetic.binary(run, node.op, *sides)
    value = run.convert(value, target.type, node.span)
    if run.notes_widths:
        widths.note_store(run, node.span, node.target, value)
    if run.notes_addresses:
        addresses.note_store(run, node.span, target, value.term)
    _note_store(run, node, pointer, target, stored)
    memory.store(run, target, value)
    if isinstance(target.place, Ref) and (not run.is_device or (value.term.args and target.place.path)):
        name = target.place.name.rpartition(".")[2]
        run.effects.append(Assignment(*run.here(node.span), name, value.term, bool(target.place.path), node.value.span))
    return Value(target.term, target.type) if node.is_postfix else Value(value.term, value.type, target.place)


def _spelled(node: tree.Assign) -> str:
    return node.op * 2 if node.value.span == node.span else f"{node.op}="


def _assigned_by_a_call(run: Machine, node: tree.Assign, target: Value, value: Value, scope: Scope) -> Value | None:
    """A copy of an object is taken to be memberwise, unless it is in shared memory."""
    if target.type is utilities.TIED:
        utilities.assign_tied(run, target, value, node.span)
        return target
    op = _spelled(node)
    given = [value] if op.endswith("=") else [operators.POSTFIX] if node.is_postfix else []
    if target.type.op == "enum":
        return operators.free(run, op, node.span, [target, *given], scope) if node.op else None
    is_copy = not node.op and value.type.op not in ("integer", "enum", "builtin", "pointer")
    is_shared = is_copy and any(each.address and memory.is_shared(each.address) for each in (target, value))
    is_memberwise = is_copy and not (is_shared and copies.has_an_assignment(run, target.type, value.type))
    if is_memberwise or not operators.is_member(run, op, target.type):
        return None
    before = run.mark()
    result = memory.only_named(run, operators.on_object(run, op, node.span, target, given, scope))
    if len(run.writes) == before.writes:  # it was not entered
        memory.store(run, target, result)
    return result if node.is_postfix else target


def _note_store(run: Machine, node: tree.Assign, pointer: Value | None, target: Value, stored: Term | None) -> None:
    if pointer or isinstance(target.place, Term):
        if access := memory.note_access(run, node.span, pointer, target, is_store=True):
            access.stored = stored
    elif run.is_device and isinstance(node.target, tree.Call):  # an element of a CuTe tensor
        run.effects.append(Access(*run.here(node.span), True, target.term, ZERO, None, target.term, stored))


def _conditional(run: Machine, node: tree.Conditional, scope: Scope) -> Value:
    test = branches.decided(run, run.evaluate(node.condition, scope).term)
    found: list[Value] = []

    def arm(written: tree.Node) -> Value:
        found.append(run.evaluate(written, scope))
        return found[-1]

    value = branches.fork(run, test, node.condition.span, lambda: arm(node.yes), lambda: arm(node.no))
    if not isinstance(test, Const):
        return memory.either_record(run, node.span, test, value, *found) if len(found) == 2 else value
    skipped = node.no if test.value else node.yes
    other = _type_of_dead_code(run, skipped, scope) if value.type.op in ("integer", "enum") else types.UNKNOWN
    is_mixed = other is not value.type and (types.integer_of(other) or other.op == "builtin")
    return run.convert(value, branches.common_type(test, value.type, other), node.span) if is_mixed else value


def _type_of_dead_code(run: Machine, node: tree.Node, scope: Scope) -> Term:
    mark, exits, was_typing = run.mark(), len(run.exits), run.is_typing
    run.is_typing = True
    of = run.evaluate(node, scope).type
    run.is_typing = was_typing
    run.go_back(mark)
    del run.exits[exits:]
    return of


def _cast(run: Machine, node: tree.Cast, scope: Scope) -> Value:
    named, value = run.evaluate(node.type, scope), run.evaluate(node.operand, scope)
    is_signed = isinstance(node.operand, tree.Unary) and node.operand.op in "+-"  # `(a)-1` may be a difference
    if named.type is not types.TYPE and (named.type is not types.UNKNOWN or is_signed):
        return Value(run.opaque(node, node.span.text[:60], named.term, value.term))
    if node.is_reference:
        of = value.type if isinstance(named.term, Symbol) else named.term
        if isinstance(value.place, Ref) and value.place.cell.is_local and types.is_pun(value.type, of):
            return aliases.read(run, aliases.within(value.place), of, of)
        if isinstance(value.place, Ref) and value.place.cell.is_local and of.op == "array" and of is not value.type:
            return aliases.read(run, aliases.around(aliases.within(value.place)), of, of)
        return Value(types.reinterpreted(value.term, of), of, value.place, load=value.load)
    if named.term is types.VOID:
        memory.only_named(run, value)
    value = widths.converted(run, value, named.term, node.span, node.type.span) if run.notes_widths else value
    value = run.convert(value, named.term, node.span)
    return value if type(named) is ReferenceType else memory.as_temporary(value)


def _braces(run: Machine, node: tree.Braces, scope: Scope) -> Value:
    given = templates.spread(run, node.items, scope)
    items = [value for value, _ in given]
    if node.type is None:
        return objects.braced(items, node.designators)
    spans = [each.span for _, each in given]
    return objects.construct(run, run.type_of(node.type, scope), items, spans, node.span, tuple(node.designators))


def _lambda(run: Machine, node: tree.Lambda, scope: Scope) -> Value:
    captured = Scope(scope)
    for name in node.copied:
        found = scope.local(name)
        if found and isinstance(found.place, Ref) and found.place.cell.is_local:
            captured.names[name] = passing.copied(run, run.at(found.place, found.type))
        elif found and found.address and found.variable and found.variable.is_reference and _is_scalar(found):
            captured.names[name] = passing.copied(run, memory.loaded(run, node.span, None, found))
    for name, initializer in node.initialised:
        value = run.evaluate(initializer, scope)
        captured.names[name] = passing.copied(run, value) if name in node.copied else value
    closure = Closure(node.function, captured, calls.oracle_at(run, node.span))
    run.closures.append((closure, run.path))
    return Value(Term("closure", key=closure), Term("closure", key=closure))


def _check(run: Machine, node: tree.Check, scope: Scope) -> Value:
    if node.is_static and run.is_scouting:
        return NOTHING
    saved = run.is_checking, run.is_constant
    run.is_checking, run.is_constant = True, run.is_constant or node.is_static
    value = run.evaluate(node.condition, scope)
    run.is_checking, run.is_constant = saved
    holds = terms.truth(value.term)
    if node.is_static and run.path:
        run.constraints.append(terms.apply("||", terms.negate(run.path.guard()), holds))
    elif value.type is types.BOOL or isinstance(node.condition, tree.Binary | tree.Name):  # and not a status code
        run.assume(holds, node.span)
    return NOTHING


def _build(run: Machine, node: tree.Build, scope: Scope) -> Value:
    if (is_taken := holds_on(node.condition, run.is_device)) is not None:
        return Value(Const(is_taken), types.BOOL)
    spelled = "".join(node.condition.split())
    is_negated = spelled.startswith("!") and not re.search(r"[&|<>=]", spelled)
    spelled = re.sub(r"^defined\((\w+)\)$", r"defined\1", spelled[is_negated:])
    holds = terms.truth(Symbol("build", spelled, spelled.rstrip("'").replace("defined", "defined "), 0, 1))
    return Value(terms.negate(holds) if is_negated else holds, types.BOOL)


def _opaque(run: Machine, node: tree.Opaque, scope: Scope) -> Value:
    if node.reason:
        run.unknown(node.span, node.reason, "syntax")
    named = [found for name in node.names if (found := scope.local(name))]
    for found in named:
        if isinstance(found.place, Ref) and found.place.cell.is_local:
            run.forget(found.place)
    inputs = [memory.only_named(run, run.evaluate(node.operand, scope)).term] if node.operand else []
    return Value(run.opaque(node, node.span.text[:60] if node.span.end - node.span.start < 400 else "(…)", *inputs))


def _chevrons(run: Machine, node: tree.Chevrons, scope: Scope) -> Value:
    run.primitives.launch(run, node, scope)
    return NOTHING


HANDLERS: dict[type, Callable[[Machine, Any, Scope], Value]] = {
    tree.Literal: _literal,
    tree.Name: _name,
    tree.Derived: _derived,
    tree.Class: lookup.class_of,
    tree.Member: _loaded,
    tree.Index: _loaded,
    tree.Unary: _unary,
    tree.Binary: _binary,
    tree.Assign: _assign,
    tree.Conditional: _conditional,
    tree.Cast: _cast,
    tree.Call: call_sites.evaluate,
    tree.Chevrons: _chevrons,
    tree.Braces: _braces,
    tree.Lambda: _lambda,
    tree.Fold: _fold,
    tree.Asm: assembly.evaluate,
    tree.Check: _check,
    tree.Build: _build,
    tree.Opaque: _opaque,
    tree.Requirements: requirements.evaluate,
    tree.Ends: range_for.goes_on,
    tree.Element: range_for.element,
}
