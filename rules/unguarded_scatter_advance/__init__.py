from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Fix, Outcome, Rule, Source, Span
from cutlint.values import guards

from .addressing import Mode, RowStep, Step, row_steps


class UnguardedScatterAdvance(Rule):
    """A pointer step that is also taken when the row comes from an index.

    An iterator with a `ScatterD`, `Gather` or `PermuteD` flag finds a row in one of two ways: it adds
    `indices[row] * stride` to a pointer that stays put, or it steps the pointer. A step that runs in both modes counts
    the row twice. The address usually stays inside the tensor, so no sanitizer objects.

    ```cpp
    pointer_ += params_.next_group;                 // wrong
    if (!ScatterD) pointer_ += params_.next_group;  // right
    ```

    **Proves** (`error`): the class adds an index to this pointer under a compile-time condition, under any names, and
    the tests around a step from row to row do not rule that condition out. Tests are compared by meaning, so `else`, an
    outer `if`, an early `return` and De Morgan forms all count.

    **Assumes**: that a step moves by rows if its amount is the stride, is computed from it, is used by a guarded step,
    or sits beside such amounts in the parameter object. Constructors, offsets that the caller supplies, steps along a
    row, and local copies in methods that know nothing of the flag need no guard.

    **Fix** (unsafe): puts the step under the missing test, unless a test with the wrong sign is already there.

    **Reads names**: a stride has `stride` or `pitch` in its name or starts with `ld`, and a step along a row has `col`
    or `contig`.

    **Cannot see**: flags that are chosen at run time, index arrays that are not members, and guards in callers outside
    the class.
    """

    id = "unguarded-scatter-advance"
    is_quick = True
    triggers = (b"template", b"constexpr")

    def check(self, source: Source) -> Iterator[Outcome]:
        for row in row_steps(source):
            missing = [mode for mode in row.modes if not row.step.avoids(mode)]
            yield self._report(row, missing) if missing else Clean(row.step.span)

    def _report(self, row: RowStep, missing: list[Mode]) -> Finding:
        step = row.step
        guard = " && ".join(mode.opposite for mode in missing)
        guarded = [other for other in row.siblings if all(other.avoids(mode) for mode in missing)]
        nearest = sorted(
            guarded,
            key=lambda other: (
                other.amount not in (step.amount, *step.amount.args),
                abs(other.span.start - step.span.start),
            ),
        )
        read = min(missing, key=lambda mode: abs(mode.read.start - step.span.start)).read
        return self.finding(
            step.span,
            f"this step of `{step.pointer.name}` lacks the guard `{guard}`",
            label="also runs when the row comes from an index",
            related=[
                *((other.span, "this step has the guard") for other in nearest[:1]),
                (read, "the index already gives the row"),
            ],
            help=f"step only under `if ({guard})`",
            fix=_guarded(step, guard, missing),
        )


def _guarded(step: Step, guard: str, missing: list[Mode]) -> Fix | None:
    statement = step.node.parent
    has_wrong_sign = any(guards.implies(step.guard, mode.condition) for mode in missing)  # a second test would kill it
    if has_wrong_sign or statement is None or statement.type != "expression_statement":
        return None
    source, start, end = step.method.source.span(statement)
    if statement.parent and statement.parent.type == "compound_statement":
        return Fix.of("add the guard", (Span(source, start, start), f"if ({guard}) "))
    return Fix.of("add the guard", (Span(source, start, start), f"{{ if ({guard}) "), (Span(source, end, end), " }"))
