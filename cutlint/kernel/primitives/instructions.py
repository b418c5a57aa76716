"""The effects of inline PTX."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from cutlint.cxx import types
from cutlint.flow import library, tree
from cutlint.flow.effects import Access, Here
from cutlint.flow.machine import Machine
from cutlint.flow.store import Step, Value
from cutlint.kernel.effects import Barrier, BulkCopy, Fence, MBarrier, Operand, Registers, Sync
from cutlint.syntax import ptx
from cutlint.values import terms
from cutlint.values.terms import ONE, ZERO, Const, Term

_SPECIAL_REGISTERS: dict[str, Term] = {"laneid": library.LANE} | {
    f"{register}.{axis}": symbols[axis]
    for register, symbols in (
        ("tid", library.THREAD),
        ("ntid", library.BLOCK_SIZE),
        ("ctaid", library.BLOCK),
        ("nctaid", library.GRID_SIZE),
    )
    for axis in "xyz"
}
_REFERENCE = re.compile(r"%(?:(\d{1,6})|\[(\w+)\])")
_FEW_MATRICES = re.compile(r"matrix\..*\bx([12])\b")


class _Asm:
    """One `asm` statement that is being run."""

    def __init__(self, run: Machine, node: tree.Asm, values: list[Value]) -> None:
        self.run, self.node, self.values = run, node, values
        self.outputs: dict[int, Term] = {}

    def position(self, written: str) -> int | None:
        match = _REFERENCE.fullmatch(written)
        names = [name for name, _ in self.node.operands]
        if match and match[1]:
            return int(match[1]) if int(match[1]) < len(names) else None
        return names.index(match[2]) if match and match[2] in names else None

    def operand(self, written: str) -> Operand:
        if (position := self.position(written)) is not None:
            return Operand(self.values[position], self.node.operands[position][1].span)
        number = types.literal(written)
        term = Const(number[0]) if number else self.run.fresh(written, *(each.term for each in self.values))
        return Operand(Value(term, types.UNSIGNED), self.node.span)

    def addresses(self, instruction: ptx.Instruction) -> list[Term]:
        inside = [_REFERENCE.search(each) for each in instruction.operands if each.startswith("[")]
        return [self.operand(each[0] if each else "").term for each in inside]

    def gives(self, written: str, term: Term | None) -> None:
        if term and (position := self.position(written)) is not None:
            self.outputs[position] = term

    def barrier(self, instruction: ptx.Instruction) -> None:
        operation: Any = next(word for word in ("sync", "arrive", "red") if word in instruction.opcode.split("."))
        given = instruction.operands[1:-1] if operation == "red" else instruction.operands
        if given:
            count = self.operand(given[1]) if len(given) > 1 else None
            self.run.effects.append(Barrier(*self.here(), operation, self.operand(given[0]), count))

    def here(self) -> Here:
        return self.run.here(self.node.span)

    def mbarrier(self, instruction: ptx.Instruction) -> None:
        words = instruction.opcode.split(".")
        kinds: dict[str, Any] = {
            "init": "init",
            "expect_tx": "expect",
            "arrive": "arrive",
            "try_wait": "wait",
            "test_wait": "wait",
        }
        operation: Any = next((kind for word, kind in kinds.items() if word in words), None)
        last = instruction.operands[-1] if instruction.operands else "["
        for address in self.addresses(instruction)[:1] if operation else []:
            count = None if last.startswith("[") else self.operand(last).term
            self.run.effects.append(MBarrier(*self.here(), operation, address, count))

    def bulk_copy(self, instruction: ptx.Instruction) -> None:
        is_store, addresses = "bulk_group" in instruction.opcode, self.addresses(instruction)
        self.run.effects.append(BulkCopy(*self.here(), is_store, addresses[1:] if is_store else addresses))

    def access(self, instruction: ptx.Instruction) -> None:
        if matrices := _FEW_MATRICES.search(instruction.opcode):  # the other lanes' addresses are not used
            gives_a_row = terms.apply("<", library.LANE, Const(8 * int(matrices[1])))
            self.run.path = Step(self.run.path, gives_a_row, "branch", self.node.span)
        for address in self.addresses(instruction)[:1]:
            self.run.effects.append(Access(*self.here(), instruction.opcode.startswith("st"), address, ZERO, ONE))

    def move(self, instruction: ptx.Instruction) -> None:
        if len(instruction.operands) == 2:
            self.gives(instruction.operands[0], _SPECIAL_REGISTERS.get(instruction.operands[1].lstrip("%")))

    def address_cast(self, instruction: ptx.Instruction) -> None:
        if self.node.outputs == 1 and len(self.values) == 2:
            self.outputs[0] = self.values[1].term

    def shuffle(self, instruction: ptx.Instruction) -> None:
        if len(instruction.operands) > 2:
            target, value, lane = instruction.operands[:3]
            self.gives(target, library.in_one_lane(self.operand(value).term, self.operand(lane).term))

    def election(self, instruction: ptx.Instruction) -> None:
        for other in ptx.instructions(self.node.template):
            if other.opcode.startswith(("mov", "selp")) and other.operands[1:] in (
                ("1",),
                ("1", "0", *other.operands[3:]),
            ):
                self.gives(other.operands[0], library.IS_ELECTED)

    def registers(self, instruction: ptx.Instruction) -> None:
        for count in instruction.operands[:1]:
            self.run.effects.append(Registers(*self.here(), ".inc" in instruction.opcode, self.operand(count).term))


def _plain(effect: Any, *details: str) -> Callable[[_Asm, ptx.Instruction], None]:
    return lambda asm, instruction: asm.run.effects.append(effect(*asm.here(), *details))


_OPCODES: dict[str, Callable[[_Asm, ptx.Instruction], None]] = {
    r"bar(?:rier)?(?:\.cta)?\.(?:sync|arrive|red)\b.*": _Asm.barrier,
    r"barrier\.cluster\.wait.*": _plain(Sync, "cluster", "barrier.cluster.wait"),
    r"bar\.warp\.sync": _plain(Sync, "warp", "bar.warp.sync"),
    r"mbarrier\..*": _Asm.mbarrier,
    r"fence\.proxy\.async(?!\.global).*": _plain(Fence, "async proxy"),
    r"fence\.mbarrier_init.*": _plain(Fence, "mbarrier init"),
    r"cp\.(?:reduce\.)?async\.bulk\..*(?:bulk_group|complete_tx).*": _Asm.bulk_copy,
    r"(?:st|ld)(?:matrix)?\.(?!async).*shared.*|cp\.async\.c[ag]\.shared.*": _Asm.access,
    r"mov\.[usb]32": _Asm.move,
    r"cvta\.to\.shared.*": _Asm.address_cast,
    r"shfl\.sync\.idx.*": _Asm.shuffle,
    r"elect\.sync": _Asm.election,
    r"setmaxnreg\..*": _Asm.registers,
}


@cache
def _steps(template: str) -> list[tuple[Callable[[_Asm, ptx.Instruction], None], ptx.Instruction]]:
    return [
        (handler, instruction)
        for instruction in ptx.instructions(template)
        for pattern, handler in _OPCODES.items()
        if re.fullmatch(pattern, instruction.opcode)
    ]


def run_asm(run: Machine, asm: tree.Asm, operands: list[Value]) -> dict[int, Term]:
    """Add a statement's effects. Returns the values of those outputs that are known."""
    statement, base = _Asm(run, asm, operands), run.path
    for handler, instruction in _steps(asm.template):
        if instruction.predicate:
            holds = run.fresh(f"the predicate {instruction.predicate}", *(each.term for each in operands))
            run.path = Step(base, terms.truth(holds), "branch", asm.span)
        handler(statement, instruction)
        run.path = base
    return statement.outputs
