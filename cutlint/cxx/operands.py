"""What the syntax of an operand shows, with no name looked up: its number, its name, and what it grows with."""

from __future__ import annotations

import re
from collections import Counter

from cutlint.cxx import types
from cutlint.cxx.expressions import LAUNCH_VARIABLES
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field

_GROWS_WITH_BOTH = ("+", "*", "<<", "|", "&")
_GROWS_WITH_THE_LEFT = ("-", "/", ">>")
_DIVIDES = re.compile(r"(?i)div")  # `ceil_div`, `cdiv`, `DIVUP`


def integer(node: Node) -> int | None:
    """The value of an integer literal, with its sign."""
    spelled = nodes.compact(node) if node.type in ("number_literal", "unary_expression") else ""
    literal = types.literal(spelled.removeprefix("-"))
    return None if literal is None else -literal[0] if spelled.startswith("-") else literal[0]


def callee(node: Node) -> str:
    """The last name of the function, if it is a call."""
    return nodes.last_name(field(node, "function"))


def name(node: Node) -> str:
    """The last name of a variable, a member or an accessor such as `size(0)`. For `blockIdx.x` it is `blockIdx`."""
    if node.type == "call_expression":
        return callee(node) if all(integer(each) is not None for each in nodes.arguments(node)) else ""
    if node.type == "field_expression" and (whole := nodes.text(field(node, "argument"))) in LAUNCH_VARIABLES:
        return whole
    return nodes.last_name(node) if node.type in (*nodes.NAMES, "field_expression") else ""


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
        op, sides = nodes.operator(node), [field(node, "left"), field(node, "right")]
        return sides if op in _GROWS_WITH_BOTH else sides[: op in _GROWS_WITH_THE_LEFT]
    if node.type == "unary_expression" and nodes.operator(node) != "+":
        return []
    if node.type == "conditional_expression":
        return [field(node, "consequence"), field(node, "alternative")]
    if node.type == "subscript_expression":
        return [field(node, "argument")]
    if _DIVIDES.search(callee(node)):
        return [field(node, "function"), *nodes.arguments(node)[:1]]
    return [*node.named_children]
