"""Which buffer a pointer, an element or a CuTe tensor is a view of."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.cxx import names
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import Expression, Frame
from cutlint.semantics import flow
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field

_MOST_STEPS = 200
_VIEWS_ITS_ARGUMENT = re.compile(r"partition_[SD]|retile\w*")
_BYTES = re.compile(r"(?:unsigned)?char|u?int8_t|uintptr_t|std::byte")


class Buffer(NamedTuple):
    """A variable, or a member of it. Subscripts and offsets are left out."""

    variable: Declaration | str
    members: tuple[str, ...]


def viewed(expression: Expression) -> set[Buffer]:
    """The variable that an expression points into, and each one that this variable was made from."""
    found: set[Buffer] = set()
    pending: list[tuple[Node | None, Frame, tuple[str, ...]]] = [(*expression, ())]
    for _ in range(_MOST_STEPS):
        if not pending:
            break
        node, frame, members = pending.pop()
        if node is None:
            continue
        node = nodes.uncast(node)
        if node.type == "field_expression":
            pending.append((field(node, "argument"), frame, (nodes.last_name(node), *members)))
        elif node.type not in ("identifier", "type_identifier"):
            pending += [(inner, frame, members) for inner in _bases(node, frame)]
        elif not (declared := names.in_scopes(nodes.text(node), node, frame)):
            found.add(Buffer(nodes.text(node), members))
        else:
            variable, home, _ = declared[0]
            if argument := home.arguments.get(variable):
                pending.append((*argument, members))
            elif members or not found or not _is_pool(variable):
                found.add(Buffer(variable, members))
                pending += [(origin, home, members) for origin in _origins(variable)]
    return found


def is_private(expression: Expression) -> bool:
    """Whether this is a local variable, or an element or member of one, and so not in shared memory."""
    node, subscripts = nodes.unwrapped(expression.node), 0
    while node.type in ("subscript_expression", "field_expression") and (inner := field(node, "argument")):
        if nodes.operator(node) == "->":
            return False
        node, subscripts = inner, subscripts + (node.type == "subscript_expression")
    declared = names.in_scopes(nodes.text(node), node, expression.frame) if node.type == "identifier" else []
    if not declared or declared[0].declaration.kind != "variable":
        return False
    variable = declared[0].declaration
    is_by_value = "&" not in variable.indirection and subscripts <= variable.indirection.count("[")
    return is_by_value and not _is_shared(variable)


def _is_shared(variable: Declaration) -> bool:
    source, start = variable.source, variable.node.start_byte
    lead = max(source.code.rfind(end, max(0, start - 400), start) for end in (b";", b"{", b"}"))
    return b"__shared__" in source.raw[max(lead, start - 400, 0) : variable.name_node.start_byte]


def _is_pool(variable: Declaration) -> bool:
    """Raw bytes that buffers are carved from. Two buffers from one pool are still two buffers."""
    if "extern" in nodes.words(variable.node)[:2]:
        return True
    made_from = nodes.words(variable.initializer)
    is_aligned = "~" in nodes.text(variable.initializer) or any("align" in word.lower() for word in made_from)
    return is_aligned and bool(_BYTES.fullmatch(nodes.compact(variable.type)))


def _origins(variable: Declaration) -> list[Node]:
    made = variable.initializer if variable.kind == "variable" else None
    if made and variable.position is not None:  # `tma_partition` gives views of its last two arguments
        return nodes.arguments(made)[-2:] if nodes.last_name(field(made, "function")) == "tma_partition" else []
    return [made] if made else []


def _bases(node: Node, frame: Frame) -> Iterator[Node | None]:
    """The operands that an expression's address comes from."""
    if node.type in ("pointer_expression", "subscript_expression"):
        yield field(node, "argument")
    elif node.type == "binary_expression" and nodes.operator(node) in ("+", "-", "&", "^"):
        yield field(node, "left")
    elif node.type == "conditional_expression":
        yield from (field(node, "consequence"), field(node, "alternative"))
    elif node.type == "lambda_expression":
        for statement in flow.returns(field(node, "body")):
            yield from statement.named_children
    elif node.type in ("initializer_list", "argument_list"):
        yield from node.named_children[:1]
    elif node.type == "call_expression" and (callee := field(node, "function")):
        if callee.type == "field_expression" and not _VIEWS_ITS_ARGUMENT.fullmatch(nodes.last_name(callee)):
            yield field(callee, "argument")
        elif callee.type in ("lambda_expression", "call_expression") or any(
            each.declaration.kind in ("variable", "parameter")
            for each in names.in_scopes(nodes.text(callee), callee, frame)
        ):
            yield callee
        else:
            yield from nodes.arguments(node)[:1]
