from __future__ import annotations

import re
from collections.abc import Iterator

from cutlint.api import Clean, Finding, Fix, Outcome, Rule, Source, Span
from cutlint.cxx import expressions, names
from cutlint.cxx.asserts import Assertion, Comparison, assertions, comparisons
from cutlint.cxx.declarations import Declaration
from cutlint.kernel import constants
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node

from . import assert_wording as wording

_MAY_COMPARE = re.compile(rb"[^-<>][<>](?![<>(]|::|\s*[,)])|>\(")


class InvertedAssert(Rule):
    """A range check that passes only out of range.

    Such a check stops every valid input and lets every invalid one through. It survives because `-DNDEBUG` removes it
    from the builds that get tested.

    ```cpp
    assert(slot >= kMaxSlots && "Slot exceeds the table");  // wrong
    assert(slot < kMaxSlots && "Slot exceeds the table");   // right
    ```

    **Proves** (`error`): the message contradicts the condition ("must be at most", "too many"), or the checked value
    goes on to subscript an array whose size is the bound. It reads `assert`, `static_assert`, the checks of CUTLASS,
    PyTorch, TVM and their like, and any macro of yours that fails when its first argument is false.

    **Assumes** (`warning`): with no other evidence, that a variable named like an index (`idx`, `tid`, `lane`) is one,
    and that it has to stay below a value named like its count.

    **Fix** (unsafe): turns the comparison round.

    **Cannot see**: a check with no telling message, subscript or names; messages that are not in English; a bound that
    is off by one; checks written as `if (...) throw`.
    """

    id = "inverted-assert"

    def check(self, source: Source) -> Iterator[Outcome]:
        every = assertions(source)
        for position, assertion in enumerate(every):
            if not assertion.relation and not _MAY_COMPARE.search(
                source.code, assertion.inside.start - 1, assertion.inside.end
            ):
                continue
            if not assertion.arguments:
                if re.search(rb"\s[<>]=?\s|[<>]=", source.code[assertion.inside.start : assertion.inside.end]):
                    yield self.undecided(assertion.span, "the condition does not parse")
                continue
            for comparison in comparisons(assertion):
                yield self._judge(assertion, comparison, every[max(0, position - 1) : position + 2]) or Clean(
                    comparison.span
                )

    def _judge(self, assertion: Assertion, comparison: Comparison, neighbours: list[Assertion]) -> Finding | None:
        source = assertion.span.source
        larger, smaller = source.span(comparison.larger).text, source.span(comparison.smaller).text
        claims = wording.claims(assertion.message)
        votes = [wording.agreement(claim, larger, smaller) for claim in claims]
        if any(vote > 0 for vote in votes) or _is_half_of_a_range(comparison, [assertion]):
            return None
        demand = f"`{larger}` {'>' if comparison.is_strict else '>='} `{smaller}`"
        if any(votes) and not _explains_another(assertion, comparison, claims):
            return self._report(
                assertion, comparison, f"this check requires {demand}, but its message says the opposite"
            )
        if (
            comparison.is_alternative
            or (smaller.isdecimal() and smaller == "0")
            or _is_half_of_a_range(comparison, neighbours)
        ):
            return None
        if subscript := _subscript_past_the_end(assertion, comparison):
            message = f"this check requires {demand}, which is past the end of the array that it then indexes"
            return self._report(
                assertion, comparison, message, related=[(subscript, f"this array has `{smaller}` elements")]
            )
        if wording.is_index(larger) and wording.is_count_of(smaller, larger) and not _is_rebased(assertion, comparison):
            message = f"this check requires {demand}, which is out of range, assuming an index and its count"
            return self._report(assertion, comparison, message, is_proved=False)
        return None

    def _report(
        self,
        assertion: Assertion,
        comparison: Comparison,
        message: str,
        related: list[tuple[Span, str]] | None = None,
        is_proved: bool = True,
    ) -> Finding:
        return self.finding(
            comparison.span,
            message,
            label="fails for valid values, and passes for invalid ones",
            level="error" if is_proved else "warning",
            related=related or [],
            help="turn the comparison round",
            fix=Fix.of("turn the comparison round", (comparison.operator, _turned(assertion, comparison))),
        )


def _turned(assertion: Assertion, comparison: Comparison) -> str:
    """The operator that requires the opposite. The bound itself stays allowed if the message says that it is."""
    written = assertion.relation or comparison.operator.text
    is_negated = (len(written) == 1) != comparison.is_strict
    allows_equal = comparison.is_strict or wording.includes_the_bound(assertion.message)
    turned = ("<" if written[0] == ">" else ">") + "=" * (allows_equal != is_negated)
    return {"<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}[turned] if assertion.relation else turned


def _is_half_of_a_range(comparison: Comparison, checks: list[Assertion]) -> bool:
    """Whether the larger side also has an upper bound, or the smaller side a lower one that is not just 0."""
    larger, smaller = nodes.compact(comparison.larger), nodes.compact(comparison.smaller)
    source = comparison.span.source
    function = source.outline.item_at(comparison.span.start)
    others = [
        other
        for check in checks
        for other in comparisons(check)
        if source.outline.item_at(other.span.start) is function
    ]
    return any(
        (nodes.compact(other.smaller) == larger and not larger.isdecimal())
        or (len(checks) == 1 and nodes.compact(other.larger) == smaller and not smaller.isdecimal())
        for other in others
    )


def _explains_another(assertion: Assertion, comparison: Comparison, claims: list[wording.Claim]) -> bool:
    """Whether each claim is borne out by another comparison of the same check."""
    source = assertion.span.source
    others = [
        (source.span(other.larger).text, source.span(other.smaller).text)
        for other in comparisons(assertion)
        if other != comparison
    ]
    return all(any(wording.agreement(claim, *other) > 0 for other in others) for claim in claims)


def _subscript_past_the_end(assertion: Assertion, comparison: Comparison) -> Span | None:
    source, index = assertion.span.source, nodes.compact(comparison.larger)
    item = source.outline.item_at(assertion.span.start)
    subscripts = re.compile(rb"(\w)\s*(?:\[|\.at\()\s*%b\s*[\])]" % re.escape(index.encode()))
    for match in subscripts.finditer(source.code, assertion.span.end, item.end if item else 0):
        word = names.expression_at(source, *match.span(1))
        checked, bound = assertion.in_place(comparison.larger), assertion.in_place(comparison.smaller)
        used = names.expression_at(source, match.end() - 2, match.end() - 1)
        block = nodes.enclosing(checked.node, ["compound_statement"]) if checked else None
        if not (word and checked and bound and used and nodes.contains(block, word.node)):
            continue
        if checked.node.type == "identifier" and constants.value(source, checked.node) != constants.value(
            source, used.node
        ):
            continue
        array = nodes.whole_name(word.node)
        if source.find(nodes.last_name(array), assertion.span.end, array.start_byte):
            return None  # it may have been resized
        extents = [
            constants.value(each.declaration.source, _extent(each.declaration))
            for each in expressions.referred(array, word.frame)
        ]
        if (
            constants.value(source, bound.node) in extents
            or nodes.compact(comparison.smaller) == f"{nodes.compact(array)}.size()"
        ):
            return Span(source, array.start_byte, match.end())
    return None


def _extent(array: Declaration) -> Node | None:
    name, given = nodes.name_parts(array.type)[-1] if array.type else ("", None)
    if array.indirection == "[":
        return array.extent
    return given[1] if name.lower() == "array" and given and len(given) > 1 and "*" not in array.indirection else None


def _is_rebased(assertion: Assertion, comparison: Comparison) -> bool:
    """Whether the function subtracts the count from the index or loops up to it, which makes it a lower bound."""
    source = assertion.span.source
    item = source.outline.item_at(assertion.span.start)
    code = b"".join(source.code[item.start : item.end].split()).decode(errors="replace") if item else ""
    return any(
        f"{nodes.compact(comparison.larger)}{op}{nodes.compact(comparison.smaller)}" in code for op in ("-", "-=", "<")
    )
