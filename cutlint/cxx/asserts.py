"""Finds checks that must hold: `assert`, its well-known relatives, and a project's own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.syntax import nodes
from cutlint.syntax.checks import RELATIONS, is_check
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.prepass import closing_paren
from cutlint.syntax.source import Source, Span, remembered
from cutlint.values import terms

_OPENS = re.compile(rb"\s*\(")
_STREAMED = re.compile(rb"\s*<<[^;]*")
_PLACEHOLDER = re.compile(r"%[lz]*[dui]|\{\}")
_GUARD = re.compile(rb"if\s*(?:constexpr\s*)?(\()(?=[^;{}]{0,200}?[<>][^;{}]{0,200}?(?:&&|\band\b)[^;{}]{0,200}?[<>])")
_GIVES_UP = re.compile(
    rb"\s*(?:\{[^{}]{0,400}?)?\b(?:throw|return|(?:std::)?abort|exit|__trap|assert|[A-Z_]*(?:ERROR|FAIL|THROW))"
)
_QUOTED = re.compile(rb'"[^"]*"')


class Assertion(NamedTuple):
    """One check. `relation` is set where the macro's name holds the comparison, as in `CHECK_GE(a, b)`."""

    name: str
    span: Span
    inside: Span  # between the parentheses
    relation: str
    is_certain: bool  # False when only its name says that the macro is a check
    must_hold: bool = True  # False for the test of an `if` that gives up

    @property
    def arguments(self) -> list[Node]:
        """The arguments, parsed apart from the code around them. Empty if they do not parse."""
        source, start, end = self.inside
        return _arguments(source, start, end)

    @property
    def message(self) -> str:
        """The string literals in and after the check. A value among them appears as it is spelled."""
        source, start, end = self.inside
        streamed = _STREAMED.match(source.code, self.span.end)
        end = streamed.end() if streamed else end
        literals = list(_QUOTED.finditer(source.code, start, end))
        ends = [*(each.start() for each in literals[1:]), end]
        values = [_spelled(source.code[each.end() : stop]) for each, stop in zip(literals, ends, strict=False)]
        texts = [source.literal(*each.span()) for each in literals]
        if texts and not any(values[:-1]) and _PLACEHOLDER.search(whole := "".join(texts)):
            given = iter(values[-1].split(","))
            return _PLACEHOLDER.sub(lambda _: next(given, "").strip(), whole)
        is_last = bool(values) and (streamed or source.code[literals[-1].end() : end].lstrip().startswith(b","))
        values[-1:] = values[-1:] if is_last else [""]
        lead = _spelled(source.code[self.span.end : literals[0].start()]) if literals else ""
        pairs = zip(["", *texts], [lead, *values], strict=False)
        return "".join(f"{text} {value} " if value else text for text, value in pairs)

    @property
    def is_static(self) -> bool:
        return "static_assert" in self.name.lower()


class Comparison(NamedTuple):
    """`larger >= smaller`, or `>`, that a check requires. `operator` is the token that says so."""

    larger: Node
    smaller: Node
    is_strict: bool
    span: Span
    operator: Span
    is_alternative: bool = False  # it is one side of `||`


def _spelled(between: bytes) -> str:
    return between.decode(errors="replace").strip(" \n,<+")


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


def guards(source: Source) -> Iterator[Assertion]:
    """Each `if (a < b && ...)` that throws, fails or returns."""
    code = source.code
    for match in _GUARD.finditer(code) if b"&&" in code or b" and " in code else ():
        closing = closing_paren(code, match.start(1))
        if closing and _GIVES_UP.match(code, closing + 1) and not code[match.start() - 1 : match.start()].isalnum():
            extents = Span(source, match.start(), closing + 1), Span(source, match.end(1), closing)
            yield Assertion("if", *extents, "", is_certain=True, must_hold=False)


def alternatives(assertion: Assertion) -> list[list[Comparison]]:
    """The groups of orderings of which a check requires just one."""
    source = assertion.span.source
    given = [] if assertion.relation else assertion.arguments[:1]
    required = [each for node in given for each in _joined(source, node, assertion.must_hold, "&&")]
    groups = [_joined(source, *each, "||") for each in required]
    return [
        [found for each in group if len(_joined(source, *each, "&&")) == 1 for found in _required(source, *each)]
        for group in groups
        if len(group) > 1
    ]


def _joined(source: Source, node: Node, holds: bool, connective: str) -> list[tuple[Node, bool]]:
    """The parts that a connective joins once negations are pushed inward, each with whether it is to hold."""
    node = nodes.unwrapped(node)
    op, left, right = nodes.operator(node, source.raw), field(node, "left"), field(node, "right")
    if op == "!" and (operand := field(node, "argument")):
        return _joined(source, operand, not holds, connective)
    if op in ("&&", "||") and (op == connective) == holds and left and right:
        return [*_joined(source, left, holds, connective), *_joined(source, right, holds, connective)]
    return [(node, holds)]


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
        else:
            yield from (each._replace(is_alternative=True) for each in inner)
    elif op in ("<", "<=", ">", ">=") and left and right and token:
        written = Span(source, token.start_byte, token.start_byte + len(op))
        yield _ordered(op if holds else terms.NEGATED[op], left, right, source.span(node), written)
