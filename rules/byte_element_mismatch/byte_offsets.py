"""The amounts that a class adds to its byte pointers, and whether each counts bytes or elements."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from cutlint.cxx import expressions, names, pointers
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import Expression, Frame
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.outline import Block
from cutlint.syntax.source import Source, Span, remembered

Unit = Literal["bytes", "elements", "number", "unknown"]

_IN_BYTES = re.compile(r"sizeof|byte|bits", re.IGNORECASE)
# CUTLASS's shapes, layouts and iterator interface count in elements.
_EXTENTS = frozenset(
    ["kContiguous", "kStrided", "kRow", "kColumn", "kM", "kN", "kK", "kCount", "kElements", "kElementsPerAccess"]
)
_COUNTER = re.compile(r"(?:^|_)(?:tiles?|iteration|idx|index|steps?)(?:_|$)")
_MAX_DEPTH = 24


class Addend(NamedTuple):
    """One summand of what is added to a byte pointer. `scaling` is where the class uses the element size."""

    span: Span
    pointer: str
    unit: Unit
    scaling: Span


def addends(source: Source) -> Iterator[Addend]:
    """The amounts added to byte-pointer members, in the classes that scale by a template's element size."""
    for pointer, block in pointers.byte_steps(source):
        scaling = _scaling(source, block)
        use = names.expression_at(*pointer) if scaling else None
        if scaling and use and (amounts := _amounts(nodes.whole_name(use.node))) and _is_byte_member(use):
            yield from (Addend(source.span(each), pointer.text, _unit(each, use.frame, 0), scaling) for each in amounts)


@remembered
def _scaling(source: Source, block: Block) -> Span | None:
    """The first place where a method uses the size of a type that is not fixed."""
    sizes = pointers.sizes_taken(source, block)
    return next((span for span, of in sizes if names.type_named(of.node, of.frame).kind == "unknown"), None)


def _is_byte_member(use: Expression) -> bool:
    found = expressions.referred(nodes.whole_name(use.node), use.frame)
    if len(found) != 1 or not found[0].declaration.is_field:
        return False
    pointed = expressions.type_of_declared(found[0])
    while pointed.element:
        pointed = pointed.element
    return pointed.name.rpartition("::")[2] in ("char", "unsigned char", "uint8_t", "byte")


def _amounts(pointer: Node) -> list[Node]:
    """The summands of `pointer += ...` or `pointer + ...`."""
    if pointer.parent and pointer.parent.type == "subscript_expression":
        pointer = pointer.parent
    found: list[Node] = []
    while (
        (step := pointer.parent) and field(step, "left") == pointer and nodes.operator(step) in ("+", "-", "+=", "-=")
    ):
        pending = [field(step, "right")]
        while pending:
            if (amount := pending.pop()) is None:
                continue
            inner = nodes.uncast(amount)
            if inner.type == "binary_expression" and nodes.operator(inner) in ("+", "-"):
                pending += [field(inner, "right"), field(inner, "left")]
            else:
                found.append(amount)
        pointer = step
    return found


def _unit(node: Node | None, frame: Frame, depth: int) -> Unit:
    if node is None or depth > _MAX_DEPTH:
        return "unknown"
    node = nodes.uncast(node)
    if _IN_BYTES.search(nodes.text(node)):
        return "bytes"
    if node.type == "number_literal":  # any other factor may be an element size that is written out
        return "number" if nodes.text(node) in ("0", "1") else "unknown"
    if node.type == "unary_expression":
        return _unit(field(node, "argument"), frame, depth + 1)
    if node.type == "binary_expression" and nodes.operator(node) in ("+", "-", "*"):
        units = {_unit(field(node, side), frame, depth + 1) for side in ("left", "right")}
        strongest: tuple[Unit, ...] = ("bytes", "unknown", "elements", "number")
        return next(unit for unit in strongest if unit in units)
    if node.type in ("call_expression", "subscript_expression"):
        return _unit_of_call(node, frame, depth)
    return _unit_of_name(node, frame, depth) if node.type in (*nodes.NAMES, "field_expression") else "unknown"


def _unit_of_call(node: Node, frame: Frame, depth: int) -> Unit:
    callee, given = field(node, "function"), nodes.arguments(node)
    if given and callee and _is_layout(callee, frame):
        is_scaled = any(_unit(each, frame, depth + 1) == "bytes" for each in given)
        return "unknown" if is_scaled else "elements"
    if len(given) == 1 and (
        nodes.last_name(callee).endswith("Index") or names.type_named(callee, frame).kind == "integer"
    ):
        is_cast = callee is not None and all(
            each.declaration.kind != "function" for each in expressions.referred(callee, frame)
        )
        return _unit(given[0], frame, depth + 1) if is_cast else "unknown"
    owner = field(callee or node, "argument")
    found = expressions.referred(owner, frame) if owner else []
    return "number" if any("Coord" in nodes.text(each.declaration.type) for each in found) else "unknown"


def _is_layout(callee: Node, frame: Frame) -> bool:
    return nodes.last_name(callee) in ("layout", "layout_", "offset") or any(
        each.declaration.kind != "function" and nodes.last_name(each.declaration.type).endswith("Layout")
        for each in expressions.referred(callee, frame)
    )


def _unit_of_name(node: Node, frame: Frame, depth: int) -> Unit:
    name = nodes.last_name(node)
    scopes = [part for part, _ in nodes.name_parts(node)[:-1]]
    if scopes and (name in _EXTENTS or (scopes[-1].endswith("Shape") and name.startswith("k"))):
        return "number" if "Iterations" in nodes.words(node) else "elements"
    if _COUNTER.search(name) and not re.search("inc|stride|advance|size|pitch|step$", name.replace("strided", "")):
        found = expressions.referred(node, frame)
        if all(each.declaration.initializer is None or each.declaration.is_field for each in found):
            return "number"
    for declaration, around, _ in expressions.referred(node, frame)[:1]:
        function = declaration.parent
        if declaration.kind == "parameter" and function and function.name.endswith("pointer_offset"):
            is_offset = declaration is function.parameters[-1] and not _is_reassigned(name, frame)
            return "elements" if is_offset and not _is_given_bytes(function) else "unknown"
        if declaration.initializer and declaration.kind == "variable" and not declaration.is_field:
            if declaration.item or not _is_reassigned(name, frame):
                return _unit(declaration.initializer, around, depth + 4)
            if (
                (loop := declaration.node.parent)
                and loop.type == "for_statement"
                and f"++{name}" in nodes.compact(field(loop, "update"))
            ):
                return "number"
    return "unknown"


def _is_given_bytes(method: Declaration) -> bool:
    """Whether the method's own class passes it a byte count, so that scaling inside it would scale twice."""
    block = method.item.block if method.item else method.source.outline
    for word, frame in names.uses(method.source, method.name, block.start, block.end):
        call = nodes.whole_name(word).parent
        for given in nodes.arguments(call)[-1:]:
            sources = [given, *(each.declaration.initializer for each in expressions.referred(given, frame))]
            if any(_IN_BYTES.search(nodes.text(each)) for each in sources):
                return True
    return False


def _is_reassigned(name: str, frame: Frame) -> bool:
    function = frame.function
    return bool(function and expressions.assignments_to(name, function))
