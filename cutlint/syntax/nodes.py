"""tree-sitter, and small questions about its nodes."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator
from functools import cache

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser, Point, Range

__all__ = ["Node"]

NAMED_CASTS = frozenset(["static_cast", "reinterpret_cast", "const_cast"])
NAMES = frozenset(
    ["identifier", "type_identifier", "qualified_identifier", "template_function", "template_type", "field_identifier"]
)
LOOPS = frozenset(["for_statement", "for_range_loop", "while_statement", "do_statement"])
STRINGS = frozenset(["string_literal", "concatenated_string", "raw_string_literal"])
_SPELLED_OUT = {"and": "&&", "or": "||", "not": "!", "not_eq": "!=", "bitand": "&", "bitor": "|", "xor": "^"}


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_cpp.language()))


def parse(code: bytes | Callable[[int, Point], bytes], *extents: tuple[int, int]) -> Node:
    """Parse only these stretches of `code`. Byte offsets in the tree are those of `code`; points mean nothing."""
    parser = _parser()
    parser.included_ranges = [Range((0, start), (1 << 30, 0), start, end) for start, end in extents]
    return parser.parse(code).root_node


def fragment(code: bytes, start: int) -> list[Node]:
    """Parse expressions with commas between them, as if they stood at offset `start` of a file."""
    lead, whole = max(0, start - 4), b"_=_(" + code + b");"
    root = parse(lambda at, _: whole[at - lead :] if at >= lead else b" ", (lead, lead + len(whole)))
    listing = next(descendants(root, ["argument_list"]), None)
    return listing.named_children if listing and not root.has_error else []


def text(node: Node | None) -> str:
    """A node's text after the pre-pass."""
    return (node.text or b"").decode(errors="replace") if node else ""


def compact(node: Node | None) -> str:
    """A node's text with no white space, for comparing spellings."""
    return "".join(text(node).split())


def words(node: Node | None) -> list[str]:
    return re.findall(r"\b[A-Za-z_]\w*", text(node))


def field(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def children(node: Node | None) -> list[Node]:
    return node.named_children if node else []


def arguments(call: Node | None) -> list[Node]:
    return children(field(call, "arguments"))


def operator(node: Node, raw: bytes | None = None) -> str:
    """An operator in its symbolic spelling. Give the file's bytes to undo what was respelled for the parser."""
    token = node.child_by_field_name("operator")
    if token is None:
        return ""
    if raw is not None and token.type == "<=" and raw[token.end_byte - 1] != ord("="):
        return "<"
    if raw is not None and token.type in ("<=", "<<", "/", "^", "||") and raw[token.start_byte] in b">*&":
        return raw[token.start_byte : token.end_byte].decode()
    return _SPELLED_OUT.get(token.type, token.type)


def ancestors(node: Node) -> Iterator[Node]:
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


def enclosing(node: Node, kinds: Container[str]) -> Node | None:
    return next((parent for parent in ancestors(node) if parent.type in kinds), None)


def descendants(node: Node | None, kinds: Container[str]) -> Iterator[Node]:
    """The nodes of these kinds at or below `node`, in source order."""
    pending = [node] if node else []
    while pending:
        current = pending.pop()
        if current.type in kinds:
            yield current
        pending += reversed(current.named_children)


def contains(outer: Node | None, inner: Node) -> bool:
    return outer is not None and outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte


def unwrapped(node: Node) -> Node:
    """An expression without the parentheses around it."""
    while node.type in ("parenthesized_expression", "condition_clause") and node.named_child_count:
        node = node.named_children[-1]
    return node


def cast_parts(node: Node) -> tuple[Node, Node] | None:
    """The type and the operand of a cast that the syntax alone shows to be one."""
    target = operand = None
    if node.type == "cast_expression":
        target, operand = field(node, "type"), field(node, "value")
    elif node.type == "call_expression" and len(passed := arguments(node)) == 1:
        callee, operand = field(node, "function"), passed[0]
        if callee and callee.type == "primitive_type":
            target = callee
        elif callee and callee.type == "template_function" and text(field(callee, "name")) in NAMED_CASTS:
            target = next(iter(arguments(callee)), None)
    return (target, operand) if target and operand else None


def uncast(node: Node) -> Node:
    """An expression without the parentheses and casts around it."""
    while cast := cast_parts(node := unwrapped(node)):
        node = cast[1]
    return node


def name_parts(node: Node) -> list[tuple[str, list[Node] | None]]:
    """The parts of a name such as `a::B<1>::c`, each with its template arguments."""
    kind = node.type
    if kind == "qualified_identifier":
        scope, name = field(node, "scope"), field(node, "name")
        return [*(name_parts(scope) if scope else []), *(name_parts(name) if name else [])]
    if kind in ("template_function", "template_type", "template_method"):
        return [(compact(field(node, "name")), arguments(node))]
    if kind in ("dependent_name", "dependent_type", "type_descriptor") and node.named_child_count:
        return name_parts(field(node, "type") or node.named_children[0])
    if kind == "field_expression" and (member := field(node, "field")):
        return name_parts(member)
    return [(compact(node), None)]


def last_name(node: Node | None) -> str:
    """`c` for `a::b::c<1>` and for `a.c`."""
    parts = name_parts(node) if node else []
    return parts[-1][0] if parts else ""


def callee_name(call: Node | None) -> str:
    """The last name of the function. Empty for what is no call."""
    return last_name(field(call, "function"))


def whole_name(word: Node) -> Node:
    """The qualified name, template-id or member access that ends in this word."""
    node = word
    while (parent := node.parent) and (
        parent.type == "dependent_name"
        or (parent.type == "field_expression" and field(parent, "field") == node)
        or (parent.type in (*NAMES, "template_method") and field(parent, "name") == node)
    ):
        node = parent
    return node
