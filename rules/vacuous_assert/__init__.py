from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Outcome, Rule, Source
from cutlint.cxx.asserts import Assertion, assertions, guards

from .assert_flaws import Flaw, Kind, flaws
from .bounds import Cover, covers

_PROVEN = ("string", "differs")
_WORDING: dict[Kind, tuple[str, str]] = {
    "string": (
        "this `{name}` cannot fail: a string is always true",
        "put a condition before the message; to fail always, use `false`, or in a template a dependent false",
    ),
    "constant": ("this `{name}` cannot fail: `{text}` is always true", "write out the condition that must hold"),
    "assignment": ("`{text}` assigns instead of comparing", "use `==`"),
    "differs": ("`{other} || {text}` is always true", "use `&&` to rule out both values"),
    "may_differ": (
        "`{other} || {text}` is always true, assuming that the two constants differ",
        "use `&&` to rule out both values",
    ),
    "operand": ("`{text}` is tested twice in one condition", "test what the second was meant to, or remove it"),
    "itself": ("`{text}` compares a value with itself", "one side was probably meant to be something else"),
}


class VacuousAssert(Rule):
    """A check that cannot fail, or that checks less than it says.

    Such a check passes every test, and lets through the very input that it was written to stop.

    ```cpp
    assert("unsupported type");            // wrong: a string is true
    assert(false && "unsupported type");   // right
    assert(m % 8 == 0 && m % 8 == 0);      // wrong: n is never tested
    ```

    **Proves** (`error`): the condition, or one side of its `||`, is a string; it has `x != 1 || x != 2`; or it is a
    range test that every value passes: `x >= 0 || x <= 7`, or `0 <= x < 8`. The same goes for an `if` that throws,
    fails or returns, and whose range test no value passes: `x < 0 && x > 7`.

    **Assumes** (`warning`): that the upper bound of such a range is positive, where it is no constant; and that these
    are slips: `=` for `==`; `x == 1 || 2`; `x != A || x != B` with two named constants; an operand that stands twice
    in one `&&` or `||`; a size or a compile-time value compared with itself; and `true` with a message at the start of
    an `#else`. Left alone are a whole check that is repeated, a `static_assert` that is meant to fail,
    `assert(!"text")`, macros that take only a message, tests for NaN, and an assignment in double parentheses or from a
    call.

    **Reads names**: a constant's, as in `kRows`, `ROWS` or `Mode::Rows`. At run time, a call counts as giving the same
    value twice only if it is named like an accessor (`size`, `stride`, `is_`).

    **Cannot see**: conditions that are always true because of a type (`unsigned >= 0`), equal conditions that are
    spelled differently, checks inside `#define`s, and conditions that have `#if` in them. These count as clean. One
    that does not parse is undecided.
    """

    id = "vacuous-assert"
    is_quick = True

    def check(self, source: Source) -> Iterator[Outcome]:
        for check in assertions(source):
            found: list[Outcome] = [self._report(check, flaw) for flaw in flaws(check)]
            found += [self._report_cover(check, each) for each in covers(check)]
            if not found and not check.arguments and check.inside.text:
                found = [self.undecided(check.span, "the condition does not parse")]
            yield from found or [Clean(check.span)]
        for guard in guards(source):
            yield from (self._report_cover(guard, each) for each in covers(guard))

    def _report_cover(self, check: Assertion, cover: Cover) -> Finding:
        outcome = "always true" if check.must_hold else "never true, so this guard stops nothing"
        assumed = f", assuming that `{cover.assumed}` is {'above 1' if cover.is_chain else 'positive'}"
        kind = "chained comparison" if cover.is_chain else "range test"
        connective = "`&&`" if check.must_hold else "`||`"
        return self.finding(
            cover.span,
            f"this {kind} is {outcome}{assumed if cover.assumed else ''}",
            label="compares the first test's 0 or 1 with the bound" if cover.is_chain else "",
            level="warning" if cover.assumed else "error",
            help=f"join two comparisons with {connective}",
        )

    def _report(self, check: Assertion, flaw: Flaw) -> Finding:
        message, advice = _WORDING[flaw.kind]
        return self.finding(
            flaw.span,
            message.format(name=check.name, text=flaw.span.text, other=flaw.other.text if flaw.other else ""),
            level="error" if flaw.kind in _PROVEN else "warning",
            related=[(flaw.other, "the first test")] if flaw.other else [],
            help=advice,
        )
