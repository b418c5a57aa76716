"""Finds checks that must hold: `assert`, its well-known relatives, and a project's own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.cxx import names
from cutlint.cxx.frames import Expression
from cutlint.syntax import nodes
from cutlint.syntax.checks import RELATIONS, is_check
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.prepass import closing_paren
from cutlint.syntax.source import Source, Span, remembered
from cutlint.values import terms

_OPENS = re.compile(rb"\s*\(")
_STREAMED = re.compile(rb"\s*<<[^;]*")
_QUOTED = re.compile(rb'"[^"]*"')


class Assertion(NamedTuple):
    """One check. `relation` is set where the macro's name holds the comparison, as in `CHECK_GE(a, b)`."""

    name: str
    span: Span
    inside: Span  # between the parentheses
    relation: str
    is_certain: bool  # False when only its name says that the macro is a check

    @property
    def arguments(self) -> list[Node]:
        """The arguments, parsed apart from the code around them. Empty if they do not parse."""
        source, start, end = self.inside
        return _arguments(source, start, end)

    @property
    def message(self) -> str:
        """The string literals in and after the check. A value between two of them appears as it is spelled."""
        source, start, end = self.inside
        streamed = _STREAMED.match(source.code, self.span.end)
        pieces, previous = [], None
        for literal in _QUOTED.finditer(source.code, start, streamed.end() if streamed else end):
            between = (
                source.code[previous : literal.start()].decode(errors="replace").strip(" \n,<+)") if previous else ""
            )
            pieces += [f" {between} " if between else "", source.literal(*literal.span())]
            previous = literal.end()
        return "".join(pieces)

    def in_place(self, node: Node) -> Expression | None:
        """A node of the arguments as part of its function, where its names can be resolved."""
        return names.expression_at(self.span.source, node.start_byte, node.end_byte)


class Comparison(NamedTuple):
    """`larger >= smaller`, or `>`, that a check requires. `operator` is the token that says so."""

    larger: Node
    smaller: Node
    is_strict: bool
    span: Span
    operator: Span
    is_alternative: bool = False  # it is one side of `||`


@remembered
def _arguments(source: Source, start: int, end: int) -> list[Node]:
    return nodes.fragment(source.code[start:end], start)


@remembered
def assertions(source: Source) -> list[Assertion]:
    found = []
    named = {b"assert", b"static_assert", b"_Static_assert", *map(str.encode, source.surroundings.assert_macros)}
    for word in source.macro_words | (named & source.words):
        if (is_certain := is_check(source, word.decode())) is None:
            continue
        name = word.decode()
        for start in source.find(name):
            opened = _OPENS.match(source.code, start + len(word))
            if opened and (closing := closing_paren(source.code, opened.end() - 1)):
                extents = Span(source, start, closing + 1), Span(source, opened.end(), closing)
                found.append(Assertion(name, *extents, RELATIONS.get(name[-3:], ""), is_certain))
    return sorted(found, key=lambda assertion: assertion.span.start)


def comparisons(assertion: Assertion) -> list[Comparison]:
    """The orderings that a check requires, with negations pushed inward."""
    source, given = assertion.span.source, assertion.arguments
    if not assertion.relation:
        return list(_required(source, given[0], True)) if given else []
    name = Span(source, assertion.span.start + len(assertion.name) - 2, assertion.span.start + len(assertion.name))
    if len(given) < 2 or assertion.relation[0] not in "<>":
        return []
    return [
        _ordered(assertion.relation, given[0], given[1], Span(source, given[0].start_byte, given[1].end_byte), name)
    ]


def _ordered(op: str, left: Node, right: Node, span: Span, token: Span) -> Comparison:
    larger, smaller = (left, right) if op[0] == ">" else (right, left)
    return Comparison(nodes.uncast(larger), nodes.uncast(smaller), len(op) == 1, span, token)


def _required(source: Source, node: Node, holds: bool) -> Iterator[Comparison]:
    node = nodes.unwrapped(node)
    op, left, right, token = (
        nodes.operator(node, source.raw),
        field(node, "left"),
        field(node, "right"),
        field(node, "operator"),
    )
    if op == "!" and (operand := field(node, "argument")):
        yield from _required(source, operand, not holds)
    elif op in ("&&", "||") and left and right:
        inner = [*_required(source, left, holds), *_required(source, right, holds)]
        if (op == "&&") == holds:
            yield from inner
        elif len(inner) == 1:
            yield inner[0]._replace(is_alternative=True)
    elif op in ("<", "<=", ">", ">=") and left and right and token:
        written = Span(source, token.start_byte, token.start_byte + len(op))
        yield _ordered(op if holds else terms.NEGATED[op], left, right, source.span(node), written)
