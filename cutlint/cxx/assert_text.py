"""What the bytes of a check show before it is parsed. A `may_` test that fails spares it the parser."""

from __future__ import annotations

import re

from cutlint.cxx.asserts import Assertion
from cutlint.syntax.source import Span

_MAY_ORDER = re.compile(rb"[^-<>][<>](?![<>(]|::|\s*[,)])|>\(")
_TWO_ORDERINGS = re.compile(rb"(?:[^-]>|<)[^,]*(?:[^-]>|<)")
_PLAIN_ORDERING = re.compile(rb"\s[<>]=?\s|[<>]=")
_NO_TEMPLATE_ID = re.compile(rb"\s[<>]|[<>]=|^\d")
_LITERAL_OR_STORE = re.compile(rb'\A[\s(]*+(?:\w{0,3}"|true\b)|(?:\|\||\bor\b)[\s(]*+["\d]|=(?<![=!<>]=)(?!=)|"\s*\)')
_JOINS = re.compile(rb"&&|\|\||\band\b|\bor\b")
_COMPARES = re.compile(rb"[=<>]=")
_AFTER_ELSE = re.compile(rb"#[ \t]*else[^\n]*\n\s*\Z")


def _condition(check: Assertion) -> bytes:
    source, start, end = check.inside
    return source.code[start:end]


def may_order(check: Assertion) -> bool:
    return bool(_MAY_ORDER.search(b"(" + _condition(check)))


def may_order_twice(check: Assertion) -> bool:
    return bool(_TWO_ORDERINGS.search(_condition(check)))


def plainly_orders(check: Assertion) -> bool:
    """Whether it has a `<` or a `>` that can be no template's."""
    return bool(_PLAIN_ORDERING.search(_condition(check)))


def may_be_a_template_id(comparison: Span) -> bool:
    """The parser can take `f<T>(x)` for two comparisons."""
    source, start, end = comparison
    return not _NO_TEMPLATE_ID.search(source.raw[start:end])


def may_test_a_literal_or_assign(check: Assertion) -> bool:
    return bool(_LITERAL_OR_STORE.search(_condition(check)))


def may_repeat_an_operand(check: Assertion) -> bool:
    code = _condition(check)
    parts = [part.translate(None, b"()! \t\n").replace(b"not", b"") for part in _JOINS.split(code)]
    *earlier, last = parts  # the last runs on into the message
    if len(set(earlier)) < len(earlier) or any(map(last.startswith, earlier)) or code.count(b"!=") > 1:
        return True
    sides = (_COMPARES.split(part, maxsplit=1) for part in parts)
    return any(right and right[0].startswith(left) for left, *right in sides)


def follows_else(check: Assertion) -> bool:
    """Whether it is the first thing in an `#else` branch."""
    source, start, _ = check.span
    return bool(_AFTER_ELSE.search(source.raw, max(0, start - 200), start))


def stands_beside(check: Assertion, compact: str) -> bool:
    """Whether the declaration around it has some code, white space aside."""
    source, start, _ = check.span
    item = source.outline.item_at(start)
    return item is not None and compact in Span(source, item.start, item.end).compact
