from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Outcome, Rule, Source
from cutlint.cxx.asserts import Assertion, assertions

from .assert_flaws import Flaw, Kind, flaws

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
    "check": ("this `{name}` repeats the condition of the one before it", "test what it was meant to, or remove it"),
}


class VacuousAssert(Rule):
    """A check that cannot fail, or that checks less than it says.

    Such a check passes every test, and lets through the very input that it was written to stop.

    ```cpp
    assert("unsupported type");            // wrong: a string is true
    assert(false && "unsupported type");   // right
    assert(m % 8 == 0 && m % 8 == 0);      // wrong: n is never tested
    ```

    **Proves** (`error`): the condition, or one side of its `||`, is a string; or it has `x != 1 || x != 2`.

    **Assumes** (`warning`): that these are slips: `=` for `==`; `x == 1 || 2`; `x != A || x != B` with two named
    constants; an operand that stands twice in one `&&` or `||`; a size or a compile-time value compared with itself;
    the same condition in two checks in a row; and `true` with a message at the start of an `#else`. At run time, a call
    counts as repeated only if it is named like an accessor (`size`, `stride`, `is_...`). `assert(!"text")`, macros
    that take only a message, tests for NaN, and an assignment in double parentheses or from a call are left alone.

    **Cannot see**: conditions that are always true because of types or values (`unsigned >= 0`), equal conditions that
    are spelled differently, checks inside `#define`s, and conditions that have `#if` in them. One that does not
    parse is undecided.
    """

    id = "vacuous-assert"

    def check(self, source: Source) -> Iterator[Outcome]:
        checks = assertions(source)
        for previous, check in zip([None, *checks], checks, strict=False):
            found: list[Outcome] = [self._report(check, flaw) for flaw in flaws(check, previous)]
            if not found and not check.arguments and check.inside.text:
                found = [self.undecided(check.span, "the condition does not parse")]
            yield from found or [Clean(check.span)]

    def _report(self, check: Assertion, flaw: Flaw) -> Finding:
        message, advice = _WORDING[flaw.kind]
        return self.finding(
            flaw.span,
            message.format(name=check.name, text=flaw.span.text, other=flaw.other.text if flaw.other else ""),
            level="error" if flaw.kind in _PROVEN else "warning",
            related=[(flaw.other, "the first test")] if flaw.other else [],
            help=advice,
        )
