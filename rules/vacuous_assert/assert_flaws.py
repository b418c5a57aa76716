"""Finds, from spelling alone, the ways in which a check tests less than it appears to."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from cutlint.cxx import assert_text
from cutlint.cxx.asserts import Assertion
from cutlint.cxx.operands import integer, is_named_like_a_constant
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.source import Span

Kind = Literal["string", "constant", "assignment", "differs", "may_differ", "operand", "itself"]

_MEASURES = re.compile(r"sizes?|strides?|n?dim|numel|rank|shape|extent|length|dtype|scalar_type|device|rows?|columns?")
_READS = re.compile(rf"{_MEASURES.pattern}|(?:is|has)(?:_\w+|[A-Z]\w*)|empty|data(?:_ptr)?|defined|[mnk]|u?int\w*_t")


class Flaw(NamedTuple):
    kind: Kind
    span: Span
    other: Span | None = None  # what it repeats or clashes with


def flaws(check: Assertion) -> Iterator[Flaw]:
    source = check.span.source
    if check.inside.has_directive:
        return  # the operands may belong to different builds
    if not _may_be_flawed(check) or not (given := check.arguments):
        return
    if check.relation:
        if len(given) > 1 and check.relation != "!=" and _is_self_comparison(check, given[0], given[1]):
            yield Flaw("itself", Span(source, given[0].start_byte, given[1].end_byte))
        return
    if check.is_certain:  # another macro may take a message, or a status that it is handed on purpose
        yield from _always_true(check, given[0])
        yield from _assignments(check, given[0])
    yield from _redundancies(check, given[0])


def _may_be_flawed(check: Assertion) -> bool:
    tests = (assert_text.may_test_a_literal_or_assign, assert_text.may_repeat_an_operand)
    return bool(check.relation) or any(test(check) for test in tests)


def _always_true(check: Assertion, condition: Node) -> Iterator[Flaw]:
    source = check.span.source
    whole = nodes.unwrapped(condition)
    if whole.type == "true" and check.message and assert_text.follows_else(check):
        yield Flaw("constant", source.span(whole))  # a branch that exists only to complain
    alternatives = _operands(check, whole, "||")
    for each in alternatives:
        if each.type == "comma_expression":
            each = field(each, "right") or each
        if each.type in nodes.STRINGS:
            yield Flaw("string", source.span(each))
        elif len(alternatives) > 1 and integer(each) and each != alternatives[0]:  # `1 || x` is a switch
            yield Flaw("constant", source.span(each))


def _assignments(check: Assertion, condition: Node) -> Iterator[Flaw]:
    """Double parentheses, and a value that comes from a call, both say that the assignment is meant."""
    pending = [] if nodes.unwrapped(condition) != condition else [condition]
    while pending:
        node = pending.pop()
        operator, value = _operator(check, node), field(node, "right")
        if node.type == "assignment_expression" and operator == "=" and value and is_repeatable(check, value):
            yield Flaw("assignment", check.span.source.span(node))
        elif operator in ("&&", "||"):
            pending += map(nodes.unwrapped, node.named_children)
        elif node.type == "binary_expression":
            pending += node.named_children


def _redundancies(check: Assertion, condition: Node) -> Iterator[Flaw]:
    span = check.span.source.span
    pending = [(condition, True)]
    while pending:
        node, is_required = pending.pop()
        node = nodes.unwrapped(node)
        operator, left, right = _operator(check, node), field(node, "left"), field(node, "right")
        if operator == "!" and (operand := field(node, "argument")):
            pending.append((operand, False))
        elif operator in ("==", "<=", ">=") and left and right and _is_self_comparison(check, left, right):
            yield from [Flaw("itself", span(node))] if is_required else []  # `!(N == N)` is meant to fail
        elif operator in ("&&", "||"):
            operands = _operands(check, node, operator)
            pending += [(each, is_required) for each in operands if each != node]
            if not is_repeatable(check, node):
                continue
            seen: dict[str, Node] = {}
            for each in operands:
                first = seen.setdefault(_spelling(check, each), each)
                if first != each and each.type not in ("true", "false", "number_literal", *nodes.STRINGS):
                    yield Flaw("operand", span(each), span(first))
            if operator == "||" and is_required:
                yield from itertools.islice(_exclusions(check, operands), 1)


def _exclusions(check: Assertion, alternatives: list[Node]) -> Iterator[Flaw]:
    """`x != A || x != B`."""
    span = check.span.source.span
    seen: dict[str, tuple[Node, Node]] = {}
    for each in alternatives:
        left, right = field(each, "left"), field(each, "right")
        if _operator(check, each) != "!=" or not left or not right:
            continue
        for subject, value in ((left, right), (right, left)):
            is_constant = integer(value) is not None or is_named_like_a_constant(value)
            if not is_constant or subject.type == "number_literal":
                continue
            first, other = seen.setdefault(_spelling(check, subject), (each, value))
            now, before = integer(value), integer(other)
            if now is None or before is None:
                if nodes.compact(value) != nodes.compact(other):
                    yield Flaw("may_differ", span(each), span(first))
            elif (now - before) % 2**32:  # an `unsigned` can equal both -1 and 0xffffffff
                yield Flaw("differs", span(each), span(first))
            break


def _is_self_comparison(check: Assertion, left: Node, right: Node) -> bool:
    """At run time `x == x` may be a test for NaN, so there only sizes and the like count."""
    left = nodes.unwrapped(left)
    if left.type == "number_literal" or _spelling(check, left) != _spelling(check, right):
        return False
    if left.type == "sizeof_expression" and "complete" in check.message:  # it only has to compile
        return False
    is_measure = _MEASURES.fullmatch(nodes.callee_name(left))
    return check.is_static or bool(is_measure and is_repeatable(check, left))


def _operands(check: Assertion, node: Node, operator: str) -> list[Node]:
    found, pending = [], [node]
    while pending:
        current = nodes.unwrapped(pending.pop())
        left, right = field(current, "left"), field(current, "right")
        if left and right and _operator(check, current) == operator:
            pending += [right, left]
        else:
            found.append(current)
    return found


def is_repeatable(check: Assertion, node: Node) -> bool:
    """Whether evaluating it again gives the same value and does nothing more."""
    kinds = ("call_expression", "update_expression", "assignment_expression", "new_expression")
    return check.is_static or all(
        nodes.cast_parts(each) or _READS.fullmatch(nodes.callee_name(each)) for each in nodes.descendants(node, kinds)
    )


def _operator(check: Assertion, node: Node) -> str:
    return nodes.operator(node, check.span.source.raw)


def _spelling(check: Assertion, node: Node) -> str:
    return check.span.source.span(nodes.unwrapped(node)).spelling
