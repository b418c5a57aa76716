"""Range tests that every value passes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.cxx import assert_text, types
from cutlint.cxx.asserts import Assertion, Comparison, alternatives, comparisons
from cutlint.kernel import constants
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node
from cutlint.syntax.source import Source, Span
from cutlint.values.terms import Const

from .assert_flaws import is_repeatable

_ORDERINGS = ("<", "<=", ">", ">=")


class Cover(NamedTuple):
    """A test that is true for all values. `assumed` is a bound that has to be positive for that."""

    span: Span
    is_chain: bool
    assumed: str = ""


def covers(check: Assertion) -> Iterator[Cover]:
    if check.relation or not assert_text.may_order_twice(check) or check.inside.has_directive:
        return
    for group in alternatives(check):
        pairs = itertools.permutations(group, 2)
        yield from itertools.islice(filter(None, (_either_bound(check, *pair) for pair in pairs)), 1)
    yield from filter(None, map(_chain, comparisons(check) if check.must_hold else []))


def _either_bound(check: Assertion, above: Comparison, below: Comparison) -> Cover | None:
    """`x >= low || x <= high`. With `low == high` it may be a test for NaN."""
    source, subject = check.span.source, above.larger
    is_same = source.span(subject).text == source.span(below.smaller).text and subject.type != "number_literal"
    if not is_same or not is_repeatable(check, subject) or (low := _number(source, above.smaller)) is None:
        return None
    ends = sorted([above.span, below.span], key=lambda each: each.start)
    whole, high = Span(source, ends[0].start, ends[1].end), _number(source, below.larger)
    if high is None:  # a range below zero is written with its other end first
        is_index_test = low == 0 and not above.is_strict and ends[0] == above.span
        return Cover(whole, False, source.span(below.larger).text) if is_index_test else None
    return Cover(whole, False) if 0 <= low < high or (low < high and _is_signed(source, subject)) else None


def _chain(test: Comparison) -> Cover | None:
    """`low <= x < high` compares 0 or 1 with `high`."""
    source, inner = test.span.source, test.smaller
    is_bare = (
        inner.parent is not None and inner.parent.byte_range == test.span[1:] and inner.start_byte == test.span.start
    )
    if not is_bare or inner.type != "binary_expression" or nodes.operator(inner, source.raw) not in _ORDERINGS:
        return None
    if assert_text.may_be_a_template_id(source.span(inner)):
        return None
    high = _number(source, test.larger)
    if high is None:
        return Cover(test.span, True, source.span(test.larger).text)
    return Cover(test.span, True) if high >= 1 + test.is_strict else None


def _number(source: Source, node: Node) -> int | None:
    literal = types.literal(nodes.text(node)) if node.type == "number_literal" else None
    value = Const(literal[0]) if literal else constants.value(source, node)
    return value.value if isinstance(value, Const) else None


def _is_signed(source: Source, node: Node) -> bool:
    integer = types.integer_of(constants.type_of(source, node))
    return integer is not None and integer.signed
