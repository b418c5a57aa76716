from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Fix, Outcome, Rule, Source
from cutlint.syntax import ptx

from . import ordering


class AsmMissingMemoryClobber(Rule):
    """An inline PTX barrier, fence or wait without a `"memory"` clobber.

    The compiler does not read the text of an `asm` statement. `volatile` keeps the statement in place, but only the
    clobber is documented to stop memory optimisations around it (Inline PTX Assembly in CUDA, 1.2.3, "Incorrect
    Optimization"). Without it, a value that was loaded before a barrier may be reused after it.

    ```cpp
    asm volatile("bar.sync 1, 128;");               // wrong
    asm volatile("bar.sync 1, 128;" ::: "memory");  // right
    ```

    With nvcc 13.0 the GPU suite reads stale values across a barrier that has an output and is not `volatile`. A
    `volatile` barrier without the clobber gives the right result there, so that form is a hazard with no miscompile
    shown. It is also by far the commoner one, which is why the rule is off by default.

    **Proves** (`warning`): the statement has no `"memory"` clobber, and holds a `bar` or `barrier`, a `fence` or
    `membar`, an mbarrier arrival or wait, or a wait for `cp.async`, `wgmma` or an earlier grid. Statements in macros
    count.

    **Assumes**: that the instruction is there to order ordinary loads and stores. `.relaxed` forms are left alone.

    **Fix** (safe): adds the clobber, unless a first colon would turn a `%` in the text into an operand.

    **Cannot see**: opcodes and clobbers that come from a macro, and a caller that supplies the clobber in a statement
    of its own.
    """

    id = "asm-missing-memory-clobber"
    level = "warning"
    on_by_default = False
    is_quick = True
    triggers = ordering.TRIGGERS

    def check(self, source: Source) -> Iterator[Outcome]:
        for site in ordering.orderings(source):
            statement = site.statement
            if "memory" in statement.clobbers:
                yield Clean(statement.span)
            elif "?" in statement.clobbers or statement.may_end_in_macro:
                yield self.undecided(statement.span, "a macro may supply the clobbers")
            else:
                yield self._report(site)

    def _report(self, site: ordering.Ordering) -> Finding:
        statement = site.statement
        return self.finding(
            statement.span,
            f'the {site.kind} `{site.opcode}` has no "memory" clobber',
            label="the compiler may move loads and stores across this",
            notes=[]
            if statement.is_volatile
            else ["it is not `volatile` either, so nvcc takes it for plain arithmetic"],
            help='add "memory" after the third colon',
            fix=_with_clobber(statement),
        )


def _with_clobber(statement: ptx.Statement) -> Fix | None:
    if statement.sections > 3 or statement.ending is None:
        return None
    if statement.sections == 0 and "%" in statement.template:  # once there is a colon, `%` starts an operand
        return None
    lead = "," if statement.clobbers else f" {':' * (3 - statement.sections)}".rstrip()
    return Fix.of("add the clobber", (statement.ending, f'{lead} "memory"'), is_safe=True)
