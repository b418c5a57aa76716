"""What the syntax of an operand shows, with no name looked up: its number, its name, and what it grows with."""

from __future__ import annotations

import re
from collections import Counter

from cutlint.cxx import types
from cutlint.cxx.expressions import LAUNCH_VARIABLES
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field

_GROWING_SIDES = {
    **dict.fromkeys(("+", "*", "<<", "|", "&"), ("left", "right")),
    **dict.fromkeys(("-", "/", ">>"), ("left",)),
}
_NAMED_CONSTANT = re.compile(r"(?:\w+::)*(?:k[A-Z]\w*|[A-Z][A-Z0-9_]{2,})|(?:\w+::)+[A-Z]\w*")
_DIVIDES = re.compile(r"(?i)div")  # `ceil_div`, `cdiv`, `DIVUP`


def integer(node: Node) -> int | None:
    """The value of an integer literal, with its sign."""
    spelled = nodes.compact(node) if node.type in ("number_literal", "unary_expression") else ""
    literal = types.literal(spelled.removeprefix("-"))
    sign = -1 if spelled.startswith("-") else 1
    return sign * literal[0] if literal else None


def name(node: Node) -> str:
    """The last name of a variable, a member or an accessor such as `size(0)`. For `blockIdx.x` it is `blockIdx`."""
    if node.type == "call_expression":
        return nodes.callee_name(node) if all(integer(each) is not None for each in nodes.arguments(node)) else ""
    if node.type == "field_expression" and (whole := nodes.text(field(node, "argument"))) in LAUNCH_VARIABLES:
        return whole
    return nodes.last_name(node) if node.type in (*nodes.NAMES, "field_expression") else ""


def is_named_like_a_constant(node: Node) -> bool:
    """`kRows`, `MAX_ROWS` or `Mode::First`."""
    return bool(_NAMED_CONSTANT.fullmatch(nodes.compact(node)))


def may_fall_with(node: Node) -> list[str]:
    """Its identifiers in divisors, remainders, subscripts, conditions, and what is subtracted or negated."""
    return list(Counter(nodes.words(node)) - Counter(grows_with(node)))


def grows_with(node: Node) -> list[str]:
    """The identifiers that stand where a larger value makes it larger."""
    found, pending = [], [node]
    while pending:
        current = nodes.uncast(pending.pop())
        found += [] if current.named_child_count else nodes.words(current)
        pending += filter(None, _growing_parts(current))
    return found


def _growing_parts(node: Node) -> list[Node | None]:
    if node.type == "binary_expression":
        return [field(node, side) for side in _GROWING_SIDES.get(nodes.operator(node), ())]
    if node.type == "unary_expression" and nodes.operator(node) != "+":
        return []
    if node.type == "conditional_expression":
        return [field(node, "consequence"), field(node, "alternative")]
    if node.type == "subscript_expression":
        return [field(node, "argument")]
    if _DIVIDES.search(nodes.callee_name(node)):
        return [field(node, "function"), *nodes.arguments(node)[:1]]
    return [*node.named_children]
