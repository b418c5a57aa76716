"""The values of objects: as constructors make them, and as methods and assignments leave them."""

from __future__ import annotations

import dataclasses
import math
import re

from cutlint.cxx import expressions, names, slices
from cutlint.cxx.declarations import Declaration, members
from cutlint.cxx.frames import Found, Frame, Type
from cutlint.semantics import flow, library
from cutlint.semantics.assignments import after_writes, step_of
from cutlint.semantics.lowering import value
from cutlint.semantics.operators import braces, converted
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, children, field
from cutlint.syntax.source import remembered
from cutlint.values import terms
from cutlint.values.terms import ZERO, Const, Symbol, Term, apply, member

THIS = Symbol("member", "this", "this")


_LISTS = ("argument_list", "initializer_list", "parameter_list")


def initialised(target: Type, node: Node, frame: Frame) -> Term:
    """An initialiser, an argument or a returned expression, as an object of the type that it makes."""
    if node.type not in _LISTS:
        return converted(value(node, frame), target)
    return constructed(target, node.named_children, frame) or braces(node, frame)


def construction(node: Node, frame: Frame) -> tuple[Type, list[Node]] | None:
    """The class and the arguments, if a node makes an object: `T(a)`, `T{a}`, `x(a)` in `T x(a);`, or a member's."""
    named, listed = field(node, "function") or field(node, "type"), field(node, "arguments") or field(node, "value")
    if node.type == "field_initializer":
        owner = frame.enclosing_class
        found = names.members_of(Type("class", "", None, owner), nodes.last_name(node.named_children[0]))
        of = expressions.type_of_declared(found[0]) if found else names.type_named(node.named_children[0], frame)
        listed = node.named_children[-1]
    elif node.type in ("init_declarator", "function_declarator"):
        of = names.type_named(field(node.parent, "type"), frame)
        listed = listed or (
            field(node, "parameters") if frame.function and nodes.contains(frame.function.body, node) else None
        )
    else:
        of = names.type_named(named, frame)
    return (of, listed.named_children) if of.kind == "class" and listed and listed.type in _LISTS else None


def constructed(target: Type, given: list[Node], frame: Frame) -> Term | None:
    """The object that a constructor call or a braced list makes."""
    name = target.name.rpartition("::")[2]
    if any(node.type == "initializer_pair" for node in given):
        return None
    if name == "dim3":
        return library.dim3(*(value(node, frame) for node in given))
    if name in library.FUNCTION_NAMES:
        return library.function(name, [], [value(node, frame) for node in given])
    if target.kind != "class" or target.frame is None or target.declaration is None:
        return (
            converted(value(given[0], frame), target)
            if len(given) == 1
            else ZERO
            if not given and target.kind == "integer"
            else None
        )
    if len(given) == 1 and expressions.type_of(given[0], frame).declaration is target.declaration:
        return value(given[0], frame)
    entered = expressions.constructors(target, given, frame)
    if len(entered) == 1:
        return object_after(entered[0], Symbol("unknown", (entered[0], "new"), name))
    if entered or target.frame.block.by_name.get(target.declaration.name):
        return Symbol("unknown", (target.frame, frame, *given), name)
    fields = [each for each in members(target.frame.source, target.frame.block) if each.is_field]
    return terms.record(
        {
            each.name: initialised(expressions.type_of_declared(Found(each, target.frame)), node, frame)
            for each, node in zip(fields, given, strict=False)
        }
    )


def object_after(method: Frame, this: Term) -> Term:
    """An object as a method or constructor leaves it."""
    function, owner = method.owner, method.enclosing_class
    if function is None or function.body is None or owner is None:
        return Symbol("unknown", (method, this), "an object", inputs=(this,))
    inside = with_this(method, this)
    mentioned = set(nodes.words(function.node))
    for name in sorted(mentioned & owner.block.by_name.keys()):
        for declaration, _, _ in names.members_of(Type("class", "", owner.owner, owner), name):
            if declaration.is_field and (
                after := field_value(declaration, function.body.children[-1], inside)
            ) != member(this, name):
                this = terms.with_member(this, name, after)
    return this


@remembered
def with_this(method: Frame, this: Term) -> Frame:
    return method if this == this_of(method) else dataclasses.replace(method, this=this, memo={})


def this_of(frame: Frame) -> Term:
    return next((outer.this for outer in frame.outward() if outer.this), THIS)


def field_value(declaration: Declaration, use: Node, method: Frame) -> Term:
    start = member(this_of(method), declaration.name)
    initializer = method.owner.initializers().get(declaration.name) if method.owner else None
    if initializer and initializer.end_byte <= use.start_byte and method.parent:
        start = initialised(
            expressions.type_of_declared(Found(declaration, method.enclosing_class or method)), initializer, method
        )
    return after_writes(declaration, start, use, method, assigned)


def assigned(variable: Declaration, old: Term, write: flow.Write, frame: Frame) -> Term | None:
    node = write.node
    if write.kind == "asm":
        instruction = frame.source.string(field(node, "assembly_code") or node)
        inputs = [field(operand, "value") for operand in children(field(node, "input_operands"))]
        return (
            value(inputs[0], frame)
            if inputs and library.is_broadcast(instruction)
            else library.special_register(instruction)
        )
    if write.kind == "method":
        entered = expressions.callees(node, frame)
        return object_after(entered[0], old) if len(entered) == 1 else None
    if write.kind != "assignment":
        return None
    if step := step_of(write, frame):
        return apply("+", old, step)
    op, right = nodes.operator(node)[:-1], field(node, "right")
    if right is None or (op and op not in terms.BINARY):
        return None
    return (
        apply(op, old, value(right, frame))
        if op
        else initialised(expressions.type_of(field(node, "left"), frame), right, frame)
    )


def temporary(node: Node, frame: Frame) -> Term | None:
    named, listed = field(node, "type"), field(node, "value")
    name, given = nodes.name_parts(named)[-1] if named else ("", None)
    if re.fullmatch(r"_\d+", name):  # CuTe's compile-time integers
        return Const(int(name[1:]))
    if name in ("Int", "C") and given:
        return value(given[0], frame)
    target = names.type_named(named, frame)
    if target.kind == "unknown" and target.declaration and not children(listed):
        return free_symbol(target.declaration, frame)
    return initialised(target, listed, frame) if listed and (children(listed) or target.kind != "unknown") else None


def free_symbol(declaration: Declaration, frame: Frame) -> Symbol:
    """The symbol for a parameter that has no argument."""
    origin: terms.Origin = "parameter" if declaration.kind == "parameter" else "template"
    integer = (
        None if declaration.indirection.strip("&") else slices.integer_type(names.type_named(declaration.type, frame))
    )
    low = 0 if integer and not integer.signed else -math.inf
    high = 1 if integer and integer.name == "bool" else math.inf
    return Symbol(origin, declaration, declaration.name, declaration.span, low, high)
