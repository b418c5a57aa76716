"""The effects of inline PTX."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache, partial, reduce
from itertools import takewhile
from typing import Any

from cutlint.cxx import types
from cutlint.flow import geometry, tree
from cutlint.flow.effects import Access, Here, Manner
from cutlint.flow.machine import Machine
from cutlint.flow.store import Step, Value
from cutlint.kernel import buffers
from cutlint.kernel.effects import (
    ANY_BLOCK,
    Barrier,
    BulkCopy,
    ClusterArrival,
    Commit,
    Convergence,
    Drain,
    Fence,
    GridWait,
    Issue,
    MapUpdate,
    MBarrier,
    Operand,
    Queue,
    Registers,
    Sync,
    TensorMemory,
    WarpOperation,
)
from cutlint.kernel.primitives import mbarriers, transfers
from cutlint.syntax import ptx
from cutlint.values import terms
from cutlint.values.terms import ONE, ZERO, Const, Term


def _in_clusters(blocks: Mapping[str, Term]) -> Mapping[str, Term]:
    return {axis: terms.apply("/", blocks[axis], geometry.CLUSTER_SIZE[axis]) for axis in "xyz"}


_SPECIAL_REGISTERS: dict[str, Term] = {"laneid": geometry.LANE, "cluster_ctarank": geometry.RANK} | {
    f"{register}.{axis}": symbols[axis]
    for register, symbols in (
        ("tid", geometry.THREAD),
        ("ntid", geometry.BLOCK_SIZE),
        ("ctaid", geometry.BLOCK),
        ("nctaid", geometry.GRID_SIZE),
        ("cluster_ctaid", geometry.CLUSTER_INDEX),
        ("cluster_nctaid", geometry.CLUSTER_SIZE),
        ("clusterid", _in_clusters(geometry.BLOCK)),
        ("nclusterid", _in_clusters(geometry.GRID_SIZE)),
    )
    for axis in "xyz"
}
_OPERATORS = {
    "add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
_ON_MBARRIERS = {"init": "init", "arrive": "expect", "expect_tx": "expect", "complete_tx": "complete"}
_MAY_LEAVE_THE_BLOCK = re.compile(r"multicast|cta_group::(?!1)")
_FEW_MATRICES = re.compile(r"matrix\..*\bx([12])\b")
_ATOMIC = re.compile(r"atom|red|.*\.(?:relaxed|acquire|release)\b")
_BITS, _VECTOR, _ROW_BYTES = re.compile(r"\.[busf](\d+)\b"), re.compile(r"\.v(\d)\b"), 16
_QUEUES: dict[str, Queue] = {
    "bulk": "bulk", "cp.async": "cp.async", "wgmma": "wgmma", "::ld": "tcgen05.ld", "wait": "tcgen05.st",
}  # fmt: skip


class _Asm:
    """One `asm` statement that is being run."""

    def __init__(self, run: Machine, node: tree.Asm, values: list[Value]) -> None:
        self.run, self.node, self.values = run, node, values
        self.outputs: dict[int, Term] = {}
        self.locals: dict[str, Term] = {}  # the registers that it declares itself

    def position(self, written: str) -> int | None:
        return ptx.position(written, [name for name, _ in self.node.operands])

    def operand(self, written: str) -> Operand:
        if (position := self.position(written)) is not None:
            return Operand(self.values[position], self.node.operands[position][1].span)
        number = types.literal(written)
        term = Const(number[0]) if number else self.locals.get(written)
        term = term or self.run.fresh(written, *(each.term for each in self.values))
        return Operand(Value(term, types.UNSIGNED), self.node.span)

    def term(self, written: str) -> Term:
        if written.startswith("!"):
            return terms.negate(self.term(written[1:].strip()))
        position = self.position(written)
        return self.outputs[position] if position in self.outputs else self.operand(written).term

    def addresses(self, instruction: ptx.Instruction) -> list[Term]:
        inside = [each[1:].rstrip("]").split(",")[0] for each in instruction.operands if each.startswith("[")]
        return [reduce(partial(terms.apply, "+"), (self.term(part.strip()) for part in e.split("+"))) for e in inside]

    def gives(self, written: str, term: Term | None) -> None:
        position = self.position(written)
        known: dict[Any, Term] = self.locals if position is None else self.outputs
        key = written if position is None else position
        if term:
            known[key] = term
        else:
            known.pop(key, None)

    def compute(self, instruction: ptx.Instruction) -> None:
        """The few instructions with which wrappers prepare a predicate or a peer's address."""
        name, *words = instruction.opcode.split(".")
        target, *given = [*instruction.operands, "", "", ""][:4]
        first, second = map(self.term, given[:2])
        if name == "mapa":
            result = geometry.in_block(first, second)
        elif name == "selp":
            result = terms.select(self.term(given[2]), first, second)
        else:
            result = terms.apply(_OPERATORS[words[0] if name == "setp" else name], first, second)
        is_plain = not instruction.predicate and (name == "selp" or not given[2])
        self.gives(target, result if is_plain else None)

    def barrier(self, instruction: ptx.Instruction) -> None:
        operation: Any = next(word for word in ("sync", "arrive", "red") if word in instruction.opcode.split("."))
        given = instruction.operands[1:-1] if operation == "red" else instruction.operands
        if given:
            count = self.operand(given[1]) if len(given) > 1 else None
            self.run.effects.append(Barrier(*self.here(), operation, self.operand(given[0]), count))

    def here(self) -> Here:
        return self.run.here(self.node.span)

    def mbarrier(self, instruction: ptx.Instruction) -> None:
        words, addresses = instruction.opcode.split("."), self.addresses(instruction)
        if not addresses:
            self.run.unknown(self.node.span, "the address in this PTX cannot be read", "syntax")
        if not addresses or "inval" in words:
            return
        position = next(at for at, each in enumerate(instruction.operands) if each.startswith("["))
        given = next(map(self.term, instruction.operands[position + 1 :]), None)
        use = mbarriers.Use(self.run, self.node.span, addresses[0], self.run.effects)
        if words[1] in ("try_wait", "test_wait"):
            self._wait(use, instruction, given if "parity" in words else None)
        elif words[1] == "arrive" and "expect_tx" not in words:
            use.arrive(given or ONE)
        elif words[0] == "tcgen05":
            use.commit(given, terms.TRUE)
        elif words[0] == "cp":
            use.arrive()
        else:
            use.emit(_ON_MBARRIERS.get(words[1], "use"), given, arrivals=Const(words[1] == "arrive"))

    def _wait(self, use: mbarriers.Use, instruction: ptx.Instruction, parity: Term | None) -> None:
        if any(each.opcode.startswith("bra") for each in ptx.instructions(self.node.template)):
            use.wait(parity)
        else:
            self.gives(instruction.operands[0], use.poll(parity))

    def bulk_copy(self, instruction: ptx.Instruction) -> None:
        opcode, addresses = instruction.opcode, self.addresses(instruction)
        is_store = "bulk_group" in opcode
        blocks: Term | None = ANY_BLOCK if _MAY_LEAVE_THE_BLOCK.search(opcode) else None
        size = self.term(instruction.operands[2]) if "tensor" not in opcode and instruction.operands[2:] else None
        if size and blocks and instruction.operands[4:]:
            blocks = self.term(instruction.operands[4])
        elif blocks:
            size = None
        shared, remote = (addresses[1:2], addresses[:1]) if is_store else (addresses[:1], addresses[1:2])
        barriers = [] if is_store else addresses[-1:]
        copy = BulkCopy(*self.here(), is_store, next(iter(shared), None), remote, barriers, size, blocks)
        self.run.effects.append(copy)

    def completion(self, instruction: ptx.Instruction) -> None:
        """`st.async` and the others that report their bytes to an mbarrier."""
        for address in self.addresses(instruction)[-1:]:
            blocks = ANY_BLOCK if "multicast" in instruction.opcode else None
            self.run.effects.append(MBarrier(*self.here(), "complete", address, None, blocks=blocks))

    def access(self, instruction: ptx.Instruction) -> None:
        if matrices := _FEW_MATRICES.search(instruction.opcode):  # the other lanes' addresses are not used
            gives_a_row = terms.apply("<", geometry.LANE, Const(8 * int(matrices[1])))
            self.run.path = Step(self.run.path, gives_a_row, "branch", self.node.span)
        name = instruction.opcode.partition(".")[0]
        manner: Manner = (
            "matrix" if name.endswith("matrix") else "atomic" if _ATOMIC.match(instruction.opcode) else "plain"
        )
        if _is_behind_a_branch(self.node.template, instruction):
            self.run.path = Step(
                self.run.path, terms.truth(self.run.fresh("bra", varies=True)), "branch", self.node.span
            )
        size = Const(_ROW_BYTES if manner == "matrix" else _bytes_of(instruction.opcode))
        given = [each.term for each in self.values[self.node.outputs :]]
        for address in self.addresses(instruction)[:1]:
            stored = self.run.opaque("stored", "(…)", *(each for each in given if each is not address))
            self.run.effects.append(
                Access(*self.here(), name[:2] != "ld", address, ZERO, size, address, stored, manner)
            )

    def signal(self, instruction: ptx.Instruction) -> None:
        """A pointer that is kept in shared memory looks like a place there, which `.global` rules out."""
        is_kept = any(buffers.is_in("shared", each) for each in self.addresses(instruction)[:1])
        if not (is_kept and ".global" in instruction.opcode):
            self.access(instruction)

    def generic_access(self, instruction: ptx.Instruction) -> None:
        """One that names no state space, as those of a flag mostly do."""
        if any(buffers.is_in("shared", each) for each in self.addresses(instruction)[:1]):
            self.access(instruction)

    def async_copy(self, instruction: ptx.Instruction) -> None:
        if len(addresses := self.addresses(instruction)) == 2 and len(instruction.operands) > 2:
            size, *rest = instruction.operands[2:]
            reads = self.reads(rest[0]) if len(rest) > ("cache_hint" in instruction.opcode) else terms.TRUE
            transfers.async_copy(self.run, self.node.span, addresses[0], addresses[1], self.term(size), reads)

    def reads(self, written: str) -> Term:
        """A `cp.async` takes how many bytes its source has, or a predicate that says to ignore it."""
        test = terms.truth(self.term(written))
        return test if self.position(written) is not None or types.literal(written) else terms.negate(test)

    def group(self, instruction: ptx.Instruction) -> None:
        """A commit of asynchronous work, or a wait for it."""
        opcode = instruction.opcode
        queue = next(queue for word, queue in _QUEUES.items() if word in opcode)
        if "commit" in opcode:
            self.run.effects.append(Commit(*self.here(), queue))
        else:
            counted = instruction.operands if "wait_group" in opcode else ()
            self.run.effects.append(Drain(*self.here(), queue, next(map(self.term, counted), None)))

    def mma(self, instruction: ptx.Instruction) -> None:
        descriptors = [self.term(each) for each in instruction.operands[1:3] if not each.startswith("{")]
        self.run.effects.append(Issue(*self.here(), "wgmma", descriptors))

    def tensor_memory(self, instruction: ptx.Instruction) -> None:
        operation: Any = "free" if "dealloc" in instruction.opcode else "allocate"
        self.run.effects.append(TensorMemory(*self.here(), operation, "cta_group::2" in instruction.opcode))

    def map_update(self, instruction: ptx.Instruction) -> None:
        for address in self.addresses(instruction)[:1]:
            self.run.effects.append(MapUpdate(*self.here(), address, "cp_fenceproxy" in instruction.opcode))

    def warp_operation(self, instruction: ptx.Instruction) -> None:
        name = instruction.opcode.partition(".sync")[0] + ".sync"
        for mask in instruction.operands[-1:]:
            self.run.effects.append(WarpOperation(*self.here(), name, self.operand(mask)))
            given = [each.term for each in self.values[self.node.outputs :]]
            self.gives(instruction.operands[0].partition("|")[0], self.run.opaque(instruction, f"{name}()", *given))

    def move(self, instruction: ptx.Instruction) -> None:
        if len(instruction.operands) == 2:
            target, source = instruction.operands
            if special := _SPECIAL_REGISTERS.get(source.lstrip("%")):
                self.gives(target, special)
            elif self.position(target) is None:
                self.gives(target, None if instruction.predicate else self.term(source))

    def address_cast(self, instruction: ptx.Instruction) -> None:
        if self.node.outputs == 1 and len(self.values) == 2 and "mapa" not in self.node.template:
            self.outputs[0] = self.values[1].term
        elif len(instruction.operands) == 2:
            self.gives(instruction.operands[0], self.term(instruction.operands[1]))

    def shuffle(self, instruction: ptx.Instruction) -> None:
        if len(instruction.operands) > 2:
            target, value, lane = instruction.operands[:3]
            if broadcast := geometry.in_one_lane(self.operand(value).term, self.operand(lane).term):
                self.gives(target, broadcast)

    def election(self, instruction: ptx.Instruction) -> None:
        self.run.effects.append(Convergence(*self.here()))
        for written in instruction.operands[:1]:
            self.gives(written.rpartition("|")[2].strip(), geometry.IS_ELECTED)
        for other in ptx.instructions(self.node.template):
            if other.opcode.startswith("mov") and other.operands[1:] == ("1",):
                self.gives(other.operands[0], geometry.IS_ELECTED)

    def registers(self, instruction: ptx.Instruction) -> None:
        for count in instruction.operands[:1]:
            self.run.effects.append(Registers(*self.here(), ".inc" in instruction.opcode, self.operand(count).term))


def _is_behind_a_branch(template: str, instruction: ptx.Instruction) -> bool:
    earlier = takewhile(lambda each: each != instruction, ptx.instructions(template)) if "bra" in template else ()
    return any(each.opcode.partition(".")[0] == "bra" for each in earlier)


def _bytes_of(opcode: str) -> int:
    bits, count = _BITS.search(opcode), _VECTOR.search(opcode)
    return max(1, int(bits[1]) // 8 if bits else 1) * (int(count[1]) if count else 1)


def _plain(effect: Any, *details: str) -> Callable[[_Asm, ptx.Instruction], None]:
    return lambda asm, instruction: asm.run.effects.append(effect(*asm.here(), *details))


_OPCODES: dict[str, Callable[[_Asm, ptx.Instruction], None]] = {
    r"bar(?:rier)?(?:\.cta)?\.(?:sync|arrive|red)\b.*": _Asm.barrier,
    r"barrier\.cluster\.wait.*": _plain(Sync, "cluster", "barrier.cluster.wait"),
    r"bar\.warp\.sync": _plain(Sync, "warp", "bar.warp.sync"),
    r"barrier\.cluster\.arrive.*": _plain(ClusterArrival),
    # `cp.async.mbarrier.arrive.noinc` matches the next two: its copies end, and then it arrives.
    r"(?:cp\.async|wgmma)(?:\.bulk)?\.(?:commit|wait)_.*|tcgen05\.wait.*|cp\.async\.mbarrier.*": _Asm.group,
    r"mbarrier\..*|tcgen05\.commit.*|cp\.async\.mbarrier\.arrive\.noinc.*": _Asm.mbarrier,
    r"(?:st\.async|red\.async|clusterlaunchcontrol).*complete_tx.*": _Asm.completion,
    r"setp\.(?:eq|ne|[lg][te])\.[usb]\d+|(?:add|sub|and|or|xor|selp)\.(?:[usb]\d+|pred)|mapa\..*": _Asm.compute,
    r"fence\.proxy\.async(?!\.global).*": _plain(Fence, "async proxy"),
    r"fence\.mbarrier_init.*": _plain(Fence, "mbarrier init"),
    r"cp\.(?:reduce\.)?async\.bulk\..*(?:bulk_group|complete_tx).*": _Asm.bulk_copy,
    r"(?:st|ld|atom|red)\.(?!async).*shared.*|(?:st|ld)matrix\..*|ld\..*global.*": _Asm.access,
    r"(?:st|ld)(?!\.async).*\.(?:acquire|release|relaxed|volatile)\..*|(?:atom|red)\.(?!async).*": _Asm.signal,
    r"(?:st|ld|atom|red)\.(?!async|.*(?:shared|global|local|const|param)).*": _Asm.generic_access,
    r"cp\.async\.c[ag]\.shared.*": _Asm.async_copy,
    r"wgmma\.mma_async.*": _Asm.mma,
    r"wgmma\.fence.*": _plain(Issue, "wgmma"),
    r"tcgen05\.ld\..*": _plain(Issue, "tcgen05.ld"),
    r"tcgen05\.st\..*": _plain(Issue, "tcgen05.st"),
    r"tcgen05\.(?:de)?alloc.*": _Asm.tensor_memory,
    r"tensormap\.(?:cp_fenceproxy.*|replace.*\.global\.b1024.*)": _Asm.map_update,
    r"fence\.proxy\.tensormap.*release.*": _plain(Fence, "map release"),
    r"fence\.proxy\.tensormap.*acquire.*": _plain(Fence, "map acquire"),
    r"griddepcontrol\.wait": _plain(GridWait),
    r"(?:shfl|vote|redux|match\.a\w\w)\.sync.*|bar\.warp\.sync": _Asm.warp_operation,
    r"mov\.[usb]32": _Asm.move,
    r"cvta\.to\.shared.*|cvt\.u32\.u64": _Asm.address_cast,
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
            run.path = Step(base, terms.truth(statement.term(instruction.predicate)), "branch", asm.span)
        handler(statement, instruction)
        run.path = base
    return statement.outputs
