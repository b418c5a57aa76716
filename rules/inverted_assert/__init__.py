from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Fix, Outcome, Rule, Source, Span
from cutlint.cxx import assert_text
from cutlint.cxx.asserts import Assertion, Comparison, assertions, comparisons
from cutlint.kernel import search
from cutlint.syntax import nodes

from .claims import Claim, claims, includes_the_bound
from .operands import Operand, Reading, reading
from .overruns import Overrun, overruns


class InvertedAssert(Rule):
    """A range check that passes only out of range.

    Such a check stops every valid input and lets every invalid one through. It survives because `-DNDEBUG` removes it
    from the builds that get tested. The rule reads `assert`, `static_assert`, the checks of CUTLASS, PyTorch, TVM and
    their like, with `<<` and `_GT` forms, and any macro of yours that fails when its first argument is false.

    ```cpp
    assert(slot >= kSlots && "slot must be less than kSlots");  // wrong
    assert(slot < kSlots && "slot must be less than kSlots");   // right
    ```

    **Proves** (`error`): the source contradicts itself. Either the message names both operands, and demands or
    refuses a relation between them ("must be at most", "only supports n <= 8", "n > 8 is not supported", "out of range
    [0, n)") that is the opposite of the condition. Or the least value that passes takes a later subscript, loop or copy
    in the same function past the end of its array.

    **Assumes** (`warning`): that a message is about these operands when it names only one, shares only a word with
    them, or is a bare complaint ("too many rows", "not large enough"); and, with no other evidence, that an index has
    to stay below its count.

    **Reads names**: those of the operands, to find them in the message, and to tell an index (`idx`, `tid`, `lane`), a
    count (`num`, `size`), a limit (`max`, `capacity`) and a demand (`min`, `required`). A function with `div` in its
    name is taken to divide by its second argument, so a message about that argument does not bound the result.

    **Fix** (unsafe): turns the comparison round.

    **Cannot see**: a check with no telling message, access or names, which counts as clean; messages that are not in
    English; a bound that is off by one; checks written as `if (...) throw`.
    """

    id = "inverted-assert"
    is_quick = True

    def check(self, source: Source) -> Iterator[Outcome]:
        every = assertions(source)
        for position, assertion in enumerate(every):
            if not assertion.relation and not assert_text.may_order(assertion):
                continue
            if not assertion.arguments and assert_text.plainly_orders(assertion):
                yield self.undecided(assertion.span, "the condition does not parse")
            elif tests := comparisons(assertion):
                yield from self._judge(assertion, tests, every[max(0, position - 1) : position + 2])

    def _judge(self, assertion: Assertion, tests: list[Comparison], neighbours: list[Assertion]) -> Iterator[Outcome]:
        readings = _readings(claims(assertion.message), tests)
        if len(tests) > 1 and any(each.is_alternative for each in tests):
            yield self._of_alternatives(assertion, tests, readings) or Clean(assertion.inside)
            return
        for test, said in zip(tests, readings, strict=True):
            is_explained = (said and said.agrees) or _is_half_of_a_range(test, [assertion], said)
            found = None if is_explained else self._of_comparison(assertion, test, said, neighbours)
            yield found or Clean(test.span)

    def _of_alternatives(
        self, assertion: Assertion, tests: list[Comparison], readings: list[Reading | None]
    ) -> Finding | None:
        """`i < 0 || i >= n`: the test of an `if` that has become a check."""
        wrong = [each for each in readings if each and not each.agrees]
        if len(wrong) < len(tests):
            return None
        return self.finding(
            tests[-1].span,
            "this check passes only for the values that its message rules out",
            label="fails for valid values, and passes for invalid ones",
            level="error" if all(each.is_exact for each in wrong) else "warning",
            help="negate the whole condition",
        )

    def _of_comparison(
        self, assertion: Assertion, test: Comparison, said: Reading | None, neighbours: list[Assertion]
    ) -> Finding | None:
        if said and said.is_exact and not test.is_alternative:
            return self._report(assertion, test, "but its message says the opposite", is_proved=True)
        is_open = not test.is_alternative and not _is_half_of_a_range(test, neighbours, None)
        if is_open and (overrun := _overrun(assertion, test)):
            but = "" if overrun.is_certain else ", unless the two are equal"
            related = [(overrun.access, "this goes past the end of the array")]
            return self._report(assertion, test, f"which is past the end of an array{but}", overrun.is_certain, related)
        if said:
            return self._report(assertion, test, "but its message says the opposite, if it is about these values")
        larger, smaller = _operands(test)
        if is_open and larger.is_index and smaller.counts(larger) and not _is_rebased(assertion, test):
            return self._report(assertion, test, "which is out of range, assuming an index and its count")
        return None

    def _report(
        self,
        assertion: Assertion,
        test: Comparison,
        reason: str,
        is_proved: bool = False,
        related: list[tuple[Span, str]] | None = None,
    ) -> Finding:
        return self.finding(
            test.span,
            f"this check requires {_requirement(test)}, {reason}",
            label="fails for valid values, and passes for invalid ones",
            level="error" if is_proved else "warning",
            related=related or [],
            help="turn the comparison round",
            fix=Fix.of("turn the comparison round", (test.operator, _turned(assertion, test))),
        )


def _operands(test: Comparison) -> tuple[Operand, Operand]:
    span = test.span.source.span
    return Operand(test.larger, span(test.larger).text), Operand(test.smaller, span(test.smaller).text)


def _requirement(test: Comparison) -> str:
    """The comparison, with its operands in the order of the source."""
    larger, smaller = _operands(test)
    equal = "" if test.is_strict else "="
    if test.larger.start_byte < test.smaller.start_byte:
        return f"`{larger.text}` >{equal} `{smaller.text}`"
    return f"`{smaller.text}` <{equal} `{larger.text}`"


def _readings(made: list[Claim], tests: list[Comparison]) -> list[Reading | None]:
    """What the message says of each comparison. A claim belongs to the comparisons that it fits best."""
    sides = [_operands(each) for each in tests]
    said: list[list[Reading]] = [[] for _ in tests]
    for claim in made:
        found = [reading(claim, *each) for each in sides]
        best = max(((each.weight, each.agrees) for each in found if each), default=None)
        for own, each in zip(said, found, strict=True):
            own += [each] if each and (each.agrees or (each.weight, False) == best) else []
    return [max(own, key=lambda each: (each.weight + 2 * each.agrees, each.is_exact), default=None) for own in said]


def _overrun(assertion: Assertion, test: Comparison) -> Overrun | None:
    """Only the check's one lower bound on a variable can be what lets an access run off."""
    source = assertion.span.source
    item = source.outline.item_at(assertion.span.start)
    bounds = [each for each in comparisons(assertion) if _operands(each)[1].number not in (0, 1)]
    if item is None or assertion.is_static or bounds != [test] or _operands(test)[0].number is not None:
        return None
    if not search.may_index_with(source, nodes.words(test.larger), assertion.span.end, item.end):
        return None
    found = [each for each in overruns(source, item) if each.check.start == assertion.span.start]
    return max(found, key=lambda each: each.is_certain, default=None)


def _turned(assertion: Assertion, comparison: Comparison) -> str:
    """The operator that requires the opposite. The bound itself stays allowed if the message says that it is."""
    written = assertion.relation or comparison.operator.text
    is_negated = (len(written) == 1) != comparison.is_strict
    allows_equal = comparison.is_strict or includes_the_bound(assertion.message)
    turned = ("<" if written[0] == ">" else ">") + "=" * (allows_equal != is_negated)
    return {"<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}[turned] if assertion.relation else turned


def _is_half_of_a_range(comparison: Comparison, checks: list[Assertion], said: Reading | None) -> bool:
    """Whether the larger side also has an upper bound, or the smaller side a lower one that is not just 0."""
    if said and said.is_exact:
        return False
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


def _is_rebased(assertion: Assertion, comparison: Comparison) -> bool:
    """Whether the function subtracts the count from the index or loops up to it, which makes it a lower bound."""
    index, count = nodes.compact(comparison.larger), nodes.compact(comparison.smaller)
    return any(assert_text.stands_beside(assertion, f"{index}{op}{count}") for op in ("-", "-=", "<"))
