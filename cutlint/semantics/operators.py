"""The values of literals, operators and conversions."""

from __future__ import annotations

import re

from cutlint.cxx import expressions, names, slices
from cutlint.cxx.frames import Frame, Type
from cutlint.semantics import library
from cutlint.semantics.lowering import opaque, value
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, children, field
from cutlint.values import terms
from cutlint.values.terms import UNSET, ZERO, Const, Symbol, Term, apply, member, negate, select

_INTEGER_LITERAL = re.compile(r"(-?)(0x[0-9a-f]+|0b[01]+|[1-9]\d*|0[0-7]*)[ulz]*")


_SIGN_MATTERS = frozenset(["<", "<=", ">", ">=", "/", "%", ">>"])


def literal(node: Node, frame: Frame) -> Term | None:
    match = _INTEGER_LITERAL.fullmatch(nodes.text(node).lower().replace("'", ""))
    if match is None or len(match[2]) > 66:
        return None
    return Const(int(match[1] + match[2], 8 if match[2][0] == "0" and match[2].isdigit() else 0))


def binary(node: Node, frame: Frame) -> Term | None:
    op = nodes.operator(node, frame.source.raw)
    sides = [field(node, "left"), field(node, "right")]
    operands = [value(side, frame) for side in sides]
    if op in _SIGN_MATTERS:
        operands = [_wrapped(operand, side, frame) for operand, side in zip(operands, sides, strict=True)]
    return apply(op, *operands) if op in terms.BINARY else None


def _wrapped(term: Term, node: Node | None, frame: Frame) -> Term:
    """Terms are mathematical integers, but an unsigned difference that goes below zero is huge."""
    may_be_negative = term.op == "-" or (isinstance(term, Const) and term.value < 0)
    integer = expressions.integer_of(node, frame) if may_be_negative else None
    return apply("unsigned", term, Const(integer.bits)) if integer and not integer.signed else term


def unary(node: Node, frame: Frame) -> Term:
    operand, op = value(field(node, "argument"), frame), nodes.operator(node)
    if op == "!":
        return negate(operand)
    return operand if op == "+" else apply("-", ZERO if op == "-" else Const(-1), operand)


def conditional(node: Node, frame: Frame) -> Term:
    return select(*(value(field(node, part), frame) for part in ("condition", "consequence", "alternative")))


def cast_value(node: Node, frame: Frame) -> Term | None:
    cast = nodes.cast_parts(node)
    return converted(value(cast[1], frame), names.type_named(cast[0], frame)) if cast else None


def converted(term: Term, target: Type) -> Term:
    """A value as it is after conversion. Conversions to 32 bits and more are taken to keep run-time values."""
    if target.name == "dim3":
        return library.dim3(term)
    if target.kind == "builtin":
        return Symbol("unknown", (term, target.name), f"{target.name}({term})", inputs=(term,))
    if term.op == "with" and target.kind == "integer" and term.args[0] == UNSET:
        term = term.args[1]  # `{5}`
    if target.kind != "integer" or (isinstance(term, Const) and term.value in (0, 1)):
        return term
    integer = slices.integer_type(target)
    if integer is None:
        return term
    if isinstance(term, Const):
        return Const(integer.wrap(term.value)) if integer.bits < 32 or term.value > 0 else term
    if integer.name == "bool":
        return terms.truth(term)
    if not integer.signed and (integer.bits < 32 or isinstance(term, Symbol)) and term != UNSET:
        is_in_range = isinstance(term, Symbol) and term.low >= 0 and integer.bits >= 32
        return term if is_in_range else apply("unsigned", term, Const(integer.bits))
    return term


def size_expression(node: Node, frame: Frame) -> Term | None:
    operand = field(node, "type") or field(node, "value")
    if operand is None:
        return None
    operand = nodes.unwrapped(operand)
    if "[" in nodes.text(field(operand, "declarator")) or any(
        each.declaration.extent for each in expressions.referred(operand, frame)
    ):
        return None
    of = names.type_named(operand, frame)
    is_expression = of.kind == "unknown" and (typed := expressions.type_of(operand, frame)).kind != "unknown"
    return size_of(typed if is_expression else of)


def size_of(of: Type) -> Term:
    """`sizeof` a type. That of a template parameter or a class is a symbol."""
    size = slices.size_of(of)
    if size is not None:
        return Const(size)
    origin: terms.Origin = "template" if of.declaration and of.kind == "unknown" else "unknown"
    return Symbol(origin, ("sizeof", of.declaration or of.name), f"sizeof({of.name})", low=1)


def subscript(node: Node, frame: Frame) -> Term | None:
    array = value(field(node, "argument"), frame)
    indices = tuple(value(index, frame) for index in children(field(node, "indices")))
    if array.op == "with" and len(indices) == 1 and isinstance(indices[0], Const):
        return member(array, str(indices[0].value))
    return element_of(array, "[]", indices, node, frame)


def element_of(whole: Term, step: str, indices: tuple[Term, ...], node: Node, frame: Frame) -> Symbol:
    if not isinstance(whole, Symbol) or whole == UNSET:
        return opaque(node, frame, whole, *indices)
    listed = ", ".join(map(repr, indices))[:60]
    label = f"{whole.label}[{listed}]" if step == "[]" else f"{whole.label}.{step}({listed})".removeprefix("this.")
    return whole.part(step, label, indices)


def braces(node: Node, frame: Frame) -> Term:
    parts = {}
    for position, entry in enumerate(node.named_children):
        designated = entry.type == "initializer_pair"
        name = nodes.compact(field(entry, "designator")).lstrip(".") if designated else str(position)
        parts[name] = value(field(entry, "value") if designated else entry, frame)
    return terms.record(parts)
