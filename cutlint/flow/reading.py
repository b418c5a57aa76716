"""The text that is being lowered, and the way back from its syntax nodes to the user's file."""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property

from cutlint.flow import tree
from cutlint.syntax import nodes, prepass
from cutlint.syntax.macros import Expander, Text
from cutlint.syntax.nodes import Node
from cutlint.syntax.source import Source, Span, string_value


class Reader:
    """Expressions, statements and declarations hold each other, so their lowerings meet here. See `lowering`."""

    def __init__(self, expander: Expander, text: Text | None, whole: Span) -> None:
        self.expander, self.text, self.whole = expander, text, whole
        self.source: Source = expander.source
        self.raw = text.raw if text else self.source.raw
        self.code = prepass.without_statement_macros(text.code) if text else self.source.code
        self.assigned: list[str] = []  # the names that have been assigned to so far, for the loops around them
        self.classes: dict[int, tree.Class] = {}  # by their starts: one with no name can only be referred to so
        self.calls = self.exits = 0  # how many there have been; a subscript counts as a call

    def expression(self, node: Node | None, /) -> tree.Node:
        raise NotImplementedError

    def statement(self, node: Node | None, /) -> tree.Node:
        raise NotImplementedError

    def declarations(self, node: Node, /) -> list[tree.Declaration]:
        raise NotImplementedError

    def function(self, node: Node, /) -> tree.Function:
        raise NotImplementedError

    def repeated(self, number: int) -> tree.Node:
        raise NotImplementedError

    def span(self, node: Node) -> Span:
        return self.between(node.start_byte, node.end_byte)

    def between(self, start: int, end: int) -> Span:
        return self.expander.span(self.text, start, end) if self.text else Span(self.source, start, end)

    def word(self, node: Node | None) -> str:
        return self.code[node.start_byte : node.end_byte].decode(errors="replace") if node else ""

    def string(self, node: Node | None) -> str:
        literals = nodes.descendants(node, ("string_literal", "raw_string_literal"))
        return "".join(string_value(self.raw, each.start_byte, each.end_byte) for each in literals)

    def opaque(self, node: Node, reason: str) -> tree.Opaque:
        return tree.Opaque(self.span(node), reason, tuple(dict.fromkeys(nodes.words(node))))

    @cached_property
    def branches(self) -> list[prepass.Branch]:
        """The `#if` branches that start inside the declaration."""
        found = self.source.prepared.branches
        return found[bisect_left(found, (self.whole.start,)) : bisect_left(found, (self.whole.end,))]
