from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Fix, Outcome, Rule, Source, Span
from cutlint.cxx import names
from cutlint.values import guards, terms

from .modes import Mode
from .rows import RowStep, row_steps
from .steps import Step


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
    the tests on the way to a step from row to row do not rule that condition out. Tests are compared by meaning, and
    both the index and the step are followed through locals, helpers, lambdas and macros. A method that the class calls
    is judged by those calls. A step is clean too if the method then overwrites the pointer in that mode, or the
    amount is then 0 or loses its stride, as it is written or as a constructor computes it.

    **Assumes**: that a step moves by rows if its amount has the stride in it, is computed from it, is used by a guarded
    step, or sits beside such amounts in the parameter object. If the index is not seen to reach any pointer, it is
    taken to be for the one that has a guarded step. Constructors, offsets that the caller supplies, steps along a row,
    and local copies that get no index and have no guarded step need no guard.

    A step is undecided if its overload may not be called, if its amount is computed from the flag elsewhere, if the
    indexed address subtracts a row again, or if the other mode adds a row of its own and nothing shows that the index
    counts from the start. So is one that may go to the next matrix of a batch: its method does not move the index's
    subscript, and its number of rows is neither a literal nor that of a guarded step. Where callers give the subscript,
    that holds only for a number in a member.

    **Fix** (unsafe): puts the step under the missing test, unless a test with the wrong sign is already there.

    **Reads names**: a stride has `stride` or `pitch` in its name or starts with `ld`, and a step along a row has `col`
    or `contig`. An index array's type is an integer's, or has `index`, `idx`, `IdT`, `offset` or `size` in its name.

    **Cannot see**: flags that are chosen at run time, index arrays that are not members, a stride inside one of
    CUTLASS's layouts, steps of an integer offset in place of the pointer, and guards in callers outside the class.
    """

    id = "unguarded-scatter-advance"
    is_quick = True
    triggers = (b"template", b"constexpr")

    def check(self, source: Source) -> Iterator[Outcome]:
        by_site: dict[Span, list[RowStep]] = {}
        for row in row_steps(source):
            by_site.setdefault(row.step.span, []).append(row)
        for span, rows in by_site.items():
            wrong = sorted((each for each in rows if each.missing), key=lambda each: bool(each.doubt))
            if not wrong:
                yield Clean(span)
            else:
                yield self.undecided(span, wrong[0].doubt) if wrong[0].doubt else self._report(wrong[0])

    def _report(self, row: RowStep) -> Finding:
        step, missing = row.step, row.missing
        spelled = [mode.opposite for mode in missing]
        guard = " && ".join(mode.opposite or repr(terms.negate(mode.condition)) for mode in missing)
        amounts = set(terms.subterms(step.advance.amount))
        guarded = [other for other in row.siblings if all(map(other.avoids, missing))]
        guarded.sort(key=lambda other: (other.advance.amount not in amounts, abs(other.span.start - step.span.start)))
        read = min((mode.read.span for mode in missing), key=lambda each: abs(each.start - step.span.start))
        return self.finding(
            step.span,
            f"this step of `{step.pointer.step}` lacks the guard `{guard}`",
            label="also runs when the row comes from an index",
            related=[
                *((other.span, "this step has the guard") for other in guarded[:1]),
                (read, "the index already gives the row"),
            ],
            help=f"step only under `if ({guard})`",
            fix=_guarded(step, guard, missing) if all(spelled) else None,
        )


def _guarded(step: Step, guard: str, missing: list[Mode]) -> Fix | None:
    written = names.expression_at(*step.span)
    statement = written.node.parent if written else None
    has_wrong_sign = any(guards.implies(step.guard, mode.condition) for mode in missing)  # a second test would kill it
    if has_wrong_sign or statement is None or statement.type != "expression_statement":
        return None
    source, start, end = step.span.source.span(statement)
    if statement.parent and statement.parent.type == "compound_statement":
        return Fix.of("add the guard", (Span(source, start, start), f"if ({guard}) "))
    return Fix.of("add the guard", (Span(source, start, start), f"{{ if ({guard}) "), (Span(source, end, end), " }"))
