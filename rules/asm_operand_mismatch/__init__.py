from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Outcome, Rule, Source
from cutlint.syntax import ptx

from .asm_operands import Usage


class AsmOperandMismatch(Rule):
    """Inline PTX whose text and operand list disagree.

    The compiler does not read the instructions in an `asm` statement. It believes the operand list: an input keeps its
    value, and each register holds what it was given. A write to an input is lost, or changes a value that other code
    still uses. A register that is passed twice in place of its neighbour gives a wrong result without any diagnostic.

    ```cpp
    asm volatile("cvt.u64.u32 %0, %1;" :: "l"(wide), "r"(narrow));   // wrong
    asm volatile("cvt.u64.u32 %0, %1;" : "=l"(wide) : "r"(narrow));  // right
    ```

    **Proves** (`error`): the destination of an instruction is an input operand, or the text refers to an operand that
    is not in the list. Addresses such as `[%0]` are reads. A write to an input can work by luck in one build.

    **Assumes** (`warning`): that registers which count up but for one, as in `a[0], a[2], a[2], a[3]` or
    `{%0, %2, %2, %3}`, were meant to count up, if the skipped one is left out; and that one
    numbered variable is not meant to take two outputs. Broadcasts and repeated constants are left alone.

    **Cannot see**: statements inside `#define`s, text that a macro supplies, registers in the wrong order, and
    constraints of the wrong width. A statement with an `#if` or a macro among its operands is undecided.
    """

    id = "asm-operand-mismatch"
    is_quick = True
    triggers = (b"asm",)

    def check(self, source: Source) -> Iterator[Outcome]:
        clean: set[bytes] = set()  # generated headers repeat one statement for each element type
        for span in ptx.unread_statements(source):
            if (shape := ptx.shape(span)) in clean:
                yield Clean(span)
            elif (found := ptx.statement_at(source, span.start)) and found.sections and "%" in found.template:
                outcomes = list(self._judge(found))
                if not outcomes and found.span.end <= span.end:
                    clean.add(shape)
                yield from outcomes or [Clean(found.span)]

    def _judge(self, statement: ptx.Statement) -> Iterator[Outcome]:
        instructions = ptx.instructions(statement.template)
        if not any("." in instruction.opcode for instruction in instructions):
            return  # host assembly, or a register fence
        if not statement.is_read_in_full:
            yield self.undecided(statement.span, "a macro or an `#if` decides which operands it has")
            return
        usage = Usage(statement, instructions)
        if missing := usage.missing():
            yield self.finding(
                statement.span,
                f"the text refers to `{missing[0]}`, but there is no such operand",
                label=f"operands given: {len(usage.operands)}",
                help="operands are numbered from `%0`, outputs first",
            )
            return
        for position, instruction in usage.written_inputs().items():
            operand = usage.operands[position]
            yield self.finding(
                operand.expression,
                f"`{instruction.opcode}` writes `%{position}`, which is an input operand",
                label="the compiler takes this to be unchanged",
                help=f'make it an output: `"={operand.constraint}"`, or `"+{operand.constraint}"` if it is also read',
            )
        for repeat in usage.repeats():
            yield self.finding(
                repeat.span,
                f"`{repeat.repeated}` takes two outputs, so one is lost"
                if repeat.is_output
                else f"`{repeat.repeated}` is used twice and `{repeat.skipped}` never",
                level="warning",
                help=f"replace one of the two with `{repeat.skipped}`" if repeat.skipped else "",
            )
