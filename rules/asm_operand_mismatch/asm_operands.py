"""Compares what the text of an `asm` statement does with the operands that it is given."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.syntax import ptx
from cutlint.syntax.ptx import Instruction, Statement
from cutlint.syntax.source import Span

_POSITION = re.compile(r"(\d{1,6}|(?<=[.>])[xyzw]\b)")
_LANES = "xyzw"
_ELEMENT = re.compile(r"[^()]*(?:\[\d{1,6}\]|[.>][xyzw]|\D0{0,2}[01])")


class Repeat(NamedTuple):
    """A register that stands twice. `skipped` is the one that belongs there, if that is known."""

    span: Span
    repeated: str
    skipped: str
    is_output: bool = False


class Usage:
    """The references in a statement's instructions, as positions in its list of operands."""

    def __init__(self, statement: Statement, instructions: list[Instruction]) -> None:
        self.statement, self.instructions = statement, instructions
        self.operands = statement.outputs + statement.inputs
        self._names = [each.name for each in self.operands]

    def _referred(self, text: str) -> list[int]:
        found = (ptx.position(each, self._names) for each in ptx.references(text))
        return [each for each in found if each is not None]

    def missing(self) -> list[str]:
        """The references that have no operand."""
        text = " ".join(part for each in self.instructions for part in (each.predicate, each.opcode, *each.operands))
        return [each for each in dict.fromkeys(ptx.references(text)) if ptx.position(each, self._names) is None]

    def written_inputs(self) -> dict[int, Instruction]:
        """The inputs that are a destination, each with the first instruction that writes it."""
        found: dict[int, Instruction] = {}
        for each in self.instructions:
            for position in self._referred(each.destination):
                is_tied = self.operands[position].constraint.isdecimal()  # it shares an output's register
                if position >= len(self.statement.outputs) and not is_tied:
                    found.setdefault(position, each)
        return found

    def repeats(self) -> list[Repeat]:
        found: dict[Span, Repeat] = {}
        for repeat in itertools.chain(self._repeated_references(), self._repeated_expressions()):
            found.setdefault(repeat.span, repeat)
        return list(found.values())

    def _repeated_references(self) -> Iterator[Repeat]:
        """`{%0, %2, %2, %3}`, where nothing refers to `%1`."""
        unused = set(range(len(self.operands))) - set(self._referred(self.statement.template))
        if not unused or "?" in self.statement.template:  # a macro may refer to the rest
            return
        for instruction in self.instructions:
            row = self._referred(" ".join(instruction.operands))
            for before, here, after in zip([-2, *row], row, [*row[1:], -2], strict=False):
                for skipped in sorted(unused & {before + 1, after - 1}):
                    is_in_line = before + 2 == after or here in (before, after)
                    same_kind = self.operands[skipped].constraint == self.operands[here].constraint
                    if is_in_line and same_kind and row.count(here) > 1:
                        yield Repeat(self.operands[skipped].expression, f"%{here}", f"%{skipped}")

    def _repeated_expressions(self) -> Iterator[Repeat]:
        """`"r"(a[0]), "r"(a[2]), "r"(a[2]), "r"(a[3])`, and two outputs that are one variable."""
        spelled = [operand.expression.compact for operand in self.operands]
        outputs = len(self.statement.outputs)
        if len(set(spelled)) == len(spelled):
            return
        written = set(spelled[:outputs])
        read = {name for name, each in zip(spelled, self.operands, strict=True) if "=" not in each.constraint}
        for row, shortest in self._rows(spelled):
            names = [spelled[position] for position in row]
            slip = _slip(names) if len(set(row)) == len(row) >= shortest else None
            if slip and slip[1] not in (written if row[slip[0]] < outputs else read):
                yield Repeat(self.operands[row[slip[0]]].expression, names[slip[0]], slip[1])
        if len(written) == outputs or any(
            _slip([spelled[each] for each in run]) for run in _runs(list(range(outputs)), spelled)
        ):
            return
        for position, name in enumerate(spelled[:outputs]):
            # A plain name may be a sink for unwanted results; `*p++` is another place each time.
            is_element = _POSITION.search(name) and "++" not in name and "--" not in name
            if is_element and spelled[:outputs].count(name) == 2 and name in spelled[:position]:
                yield Repeat(self.operands[position].expression, name, "", is_output=True)

    def _rows(self, spelled: list[str]) -> Iterator[tuple[list[int], int]]:
        """The operands that may form a sequence, and how many it takes to be one."""
        outputs = len(self.statement.outputs)
        for instruction in self.instructions:
            for vector in instruction.operands:
                if vector.startswith("{"):  # elsewhere than in a matrix fragment, a pair is often a broadcast
                    yield self._referred(vector), 2 if "mma" in instruction.opcode else 3
        yield from ((run, 2) for run in _runs(list(range(outputs)), spelled))
        yield from ((run, 4) for run in _runs(list(range(outputs, len(spelled))), spelled))


def _runs(positions: list[int], spelled: list[str]) -> list[list[int]]:
    """Neighbours that differ only in their last number."""

    def stem(position: int) -> list[str]:
        parts = _POSITION.split(spelled[position])
        return parts[:-2] + parts[-1:]

    return [list(run) for _, run in itertools.groupby(positions, stem)]


def _slip(names: list[str]) -> tuple[int, str] | None:
    """If the names count up but for one, which repeats another: its place, and the name that belongs there."""
    split = [_POSITION.split(name) for name in names]
    if len(set(names)) != len(names) - 1 or len(split[0]) < 3 or not re.match(r"[*&(]*[A-Za-z_]", names[0]):
        return None
    if any(parts[::2] != split[0][::2] for parts in split):
        return None
    if len(names) == 2 and not _ELEMENT.fullmatch(names[0]):  # not `uint16_t(0)` or `ones_f16`
        return None
    columns = range(1, len(split[0]), 2)
    varying = [column for column in columns if len({parts[column] for parts in split}) > 1] or [columns[-1]]
    if len(varying) > 1:
        return None
    column = varying[0]
    numbers = [_LANES.index(parts[column]) if parts[column] in _LANES else int(parts[column]) for parts in split]
    is_lane = split[0][column] in _LANES
    # A fragment starts at a multiple of its length, which settles `{b1, b1}`.
    for first in sorted({numbers[0], numbers[1] - 1}, key=lambda first: first % len(names)):
        wrong = [place for place, number in enumerate(numbers) if number != first + place]
        if first >= 0 and len(wrong) == 1 and names.count(names[wrong[0]]) == 2:
            wanted, parts = first + wrong[0], split[wrong[0]]
            if not is_lane or wanted < len(_LANES):
                parts[column] = _LANES[wanted] if is_lane else str(wanted).zfill(len(split[0][column]))
                return wrong[0], "".join(parts)
    return None
