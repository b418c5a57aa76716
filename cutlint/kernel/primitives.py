"""The one table of primitives: PTX, intrinsics, libcu++, cooperative groups and CUTLASS's classes, as effects.

A project's own wrappers are not listed. They are followed down to these.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from cutlint.cxx import types
from cutlint.flow import call_sites, calls, library, tree
from cutlint.flow.effects import Access, CallSite, Here
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.scopes import Scope
from cutlint.flow.store import Origin, Step, Value
from cutlint.kernel import launches, relevance
from cutlint.kernel.effects import Barrier, BulkCopy, Fence, MBarrier, Operand, Pipeline, Registers, Sync, WarpOperation
from cutlint.syntax import ptx
from cutlint.syntax.source import Source, Span
from cutlint.values import terms
from cutlint.values.terms import ONE, ZERO, Const, Symbol, Term, apply

MANAGER = "NamedBarrierManager"
# The words by which a function can be seen to use a kind of primitive. PTX is matched as text.
NAMED_BARRIERS = frozenset(
    b"NamedBarrier NamedBarrierSync NamedBarrierManager __barrier_sync __barrier_sync_count bar.sync bar.arrive bar.red "
    b"barrier.sync barrier.arrive barrier.red bar.cta barrier.cta".split()
)
BLOCK_BARRIERS = frozenset(
    b"__syncthreads __syncthreads_and __syncthreads_or __syncthreads_count this_thread_block bar.sync barrier.sync "
    b"bar.cta barrier.cta".split()
)
MBARRIERS = frozenset(
    b"ClusterBarrier ClusterTransactionBarrier initialize_barrier arrive_and_expect_tx expect_transaction mbarrier.init "
    b"set_barrier_transaction_bytes mbarrier_init barrier_arrive_tx expect_tx".split()
)
SYNCHRONISATION = NAMED_BARRIERS | BLOCK_BARRIERS | MBARRIERS
BULK_STORES = frozenset(
    b"bulk_group cp_async_bulk TMA_STORE TMA_REDUCE BULK_COPY_S2G tma_store _shared_to_global".split()
)

_PIPELINE_METHOD = re.compile(
    r"(?:producer|consumer)_(?:try_|test_)?(?:acquire|commit|wait|release|tail|expect_transaction)"
)
_PIPELINE_CLASS = re.compile(r"\w*Pipeline(?!\w*(?:State|Params|Storage))\w*|OrderedSequenceBarrier")
_STORE_ATOM = re.compile(r"TMA_STORE|TMA_REDUCE|BULK_COPY_S2G")
_LOAD_ATOM = re.compile(r"TMA_LOAD|TMA_2SM_LOAD|G2S")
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


def name_of(of: Term | None) -> str:
    """A type's name without its scope and arguments, whether or not its definition is known."""
    if isinstance(of, Symbol):
        return of.name.removesuffix("()").rpartition("::")[2]
    return "" if of is None else of.key.name if of.op == "class" else of.key if of.op == "library" else ""


def _operands(site: CallSite) -> list[Operand]:
    return [Operand(*each) for each in zip(site.arguments, site.spans, strict=True)]


def _sync(scope: Any) -> Callable[[Machine, CallSite], Value | None]:
    def handle(run: Machine, site: CallSite) -> Value:
        run.effects.append(Sync(*run.here(site.span), scope, site.name))
        return Value(run.fresh(f"{site.name}()"), types.INT)  # what a block agrees on does not depend on the thread

    return handle


def _group_sync(run: Machine, site: CallSite) -> Value | None:
    """`group.sync()` and `sync(group)` of cooperative groups."""
    group = site.receiver or next(iter(site.arguments), None)
    if group is None or site.candidates:
        return None
    names = f"{name_of(group.type)} {name_of(group.term)}".split()
    for scope, known in (
        ("block", ("thread_block", "this_thread_block")),
        ("cluster", ("cluster_group", "this_cluster")),
    ):
        if not set(known).isdisjoint(names):
            return _sync(scope)(run, site)
    return None


def _barrier_intrinsic(run: Machine, site: CallSite) -> Value | None:
    given = _operands(site)
    if given:
        run.effects.append(Barrier(*run.here(site.span), "sync", given[0], given[1] if len(given) > 1 else None))
    return NOTHING


def _warp(run: Machine, site: CallSite) -> Value:
    given = site.arguments
    run.effects.append(WarpOperation(*run.here(site.span), site.name, _operands(site)))
    if site.name == "__syncwarp":
        return _sync("warp")(run, site) or NOTHING
    is_broadcast = site.name == "__shfl_sync" and len(given) == 3
    if is_broadcast and (term := library.in_one_lane(given[1].term, given[2].term)):
        return Value(term, given[1].type, origin=given[1].origin)
    of = given[1].type if site.name.startswith("__shfl") and len(given) > 1 else types.UNSIGNED
    return Value(calls.result_of(run, site), of)


def _fence(orders: Any) -> Callable[[Machine, CallSite], Value | None]:
    def handle(run: Machine, site: CallSite) -> Value:
        if not any("space_global" in name_of(each.term) for each in site.arguments):
            run.effects.append(Fence(*run.here(site.span), orders))
        return NOTHING

    return handle


def _address(value: Value) -> Term:
    """Where an mbarrier is, whether the object or a pointer to it is given."""
    is_pointer = value.type.op in ("pointer", "array")
    return value.place if isinstance(value.place, Term) and not is_pointer else value.term


def _mbarrier(operation: Any, *counts: int) -> Callable[[Machine, CallSite], Value | None]:
    """A function that takes the barrier first, or a method. `counts` are the numbers of further arguments."""

    def handle(run: Machine, site: CallSite) -> Value | None:
        given = [site.receiver, *site.arguments] if site.receiver else site.arguments
        if site.owner and not site.receiver and not (given and given[0].type.op == "pointer"):
            return None  # the static forms take the barrier's address
        owner = name_of(site.owner)
        is_cutlass = owner.startswith("Cluster") and owner.endswith("Barrier")
        if (site.candidates and not is_cutlass) or len(given) - 1 not in counts:
            return None
        run.effects.append(
            MBarrier(*run.here(site.span), operation, _address(given[0]), given[1].term if given[1:] else None)
        )
        is_a_guess = site.name in ("arrive", "wait") and not is_cutlass and site.owner is not types.UNKNOWN
        return None if is_a_guess else Value(run.fresh(f"{site.name}()"))

    return handle


def _wait(run: Machine, site: CallSite) -> Value | None:
    is_ordered = name_of(site.owner) == "OrderedSequenceBarrier" or not site.candidates
    return _pipeline(run, site) if not site.arguments and is_ordered else _mbarrier("wait", 1)(run, site)


def _arrive(run: Machine, site: CallSite) -> Value | None:
    is_ordered = name_of(site.owner) == "OrderedSequenceBarrier"
    return _pipeline(run, site) if is_ordered else _mbarrier("arrive", 0, 1, 2)(run, site)


def _pipeline(run: Machine, site: CallSite) -> Value | None:
    if site.receiver is None:
        return None
    run.effects.append(Pipeline(*run.here(site.span), site.name, site.receiver.term))
    return Value(run.fresh(f"{site.name}()"))


def _registers(run: Machine, site: CallSite) -> Value:
    for count in (site.template or [])[:1]:
        run.effects.append(Registers(*run.here(site.span), "dealloc" not in site.name, count.term))
    return NOTHING


def _bulk_copy(run: Machine, site: CallSite) -> Value:
    destination = name_of(site.arguments[0].term) if site.arguments else ""
    is_store = site.name.endswith("shared_to_global") or destination == "space_global"
    run.effects.append(BulkCopy(*run.here(site.span), is_store, [_address(each) for each in site.arguments]))
    return NOTHING


def _with(run: Machine, site: CallSite) -> Value | None:
    """`tma.with(barrier)` hands an mbarrier to TMA."""
    if site.receiver and not site.candidates:
        run.effects.append(BulkCopy(*run.here(site.span), False, [_address(each) for each in site.arguments]))
    return None


def _write(run: Machine, site: CallSite, view: Value) -> Value:
    run.effects.append(Access(*run.here(site.span), True, view.term, ZERO, None))
    return NOTHING


def _copy(run: Machine, site: CallSite) -> Value | None:
    """CuTe's `copy`. A TMA atom is known by its type, or else by what the code calls it."""
    given = site.arguments
    if site.candidates or len(given) < 2 or (site.receiver and not site.qualifier):
        return None
    atom = name_of(site.owner) if site.owner else "".join(site.qualifier[-1:]).replace("cute", "")
    if _STORE_ATOM.search(atom) or _LOAD_ATOM.search(atom):
        run.effects.append(BulkCopy(*run.here(site.span), not _LOAD_ATOM.search(atom), [*map(_address, given)]))
        return NOTHING
    if atom:
        return _write(run, site, given[-1]) if "STSM" in atom else NOTHING
    spelled = site.spans[0].text.lower() if len(given) == 3 else ""
    if "tma" not in spelled and "bulk" not in spelled and ".with(" not in spelled:
        return _write(run, site, given[-1])
    is_load = ".with(" in spelled and "store" not in spelled and "reduce" not in spelled
    run.effects.append(BulkCopy(*run.here(site.span), not is_load, [given[2 if is_load else 1].term]))
    return NOTHING


def _fill(run: Machine, site: CallSite) -> Value | None:
    return _write(run, site, site.arguments[0]) if site.arguments and not (site.receiver or site.candidates) else None


def _managed(run: Machine, of: Term, span: Span, operation: Any) -> None:
    """`NamedBarrierManager<Threads, First, Count>` dispatches over a pack to the ids from `First` on."""
    if len(of.args) == 3:
        threads, first, count = of.args
        index = Symbol("iteration", of, "the manager's index", low=0)
        index.last, index.reaches_last = apply("-", count, ONE), True
        operands = Operand(Value(apply("+", first, index)), span), Operand(Value(threads), span)
        operands[0].value.origin = Origin(definitions=tuple(filter(span.contains, run.unit.spellings.get(of, ()))))
        run.effects.append(Barrier(*run.here(span), operation, *operands))


def _ignored(run: Machine, site: CallSite) -> Value:
    return NOTHING


_FUNCTIONS: dict[str, Callable[[Machine, CallSite], Value | None]] = {
    r"__syncthreads(?:_and|_or|_count)?": _sync("block"),
    r"cluster_sync|cluster_wait|__cluster_barrier_wait": _sync("cluster"),
    r"sync": _group_sync,
    r"__barrier_sync(?:_count)?": _barrier_intrinsic,
    r"__(?:shfl(?:_up|_down|_xor)?|ballot|any|all|match_any|match_all|reduce_\w+)_sync|__syncwarp": _warp,
    r"fence_view_async_shared|tma_store_fence|fence_proxy_async(?!_global)\w*": _fence("async proxy"),
    r"fence_barrier_init|fence_mbarrier_init": _fence("mbarrier init"),
    r"init|mbarrier_init|initialize_barrier": _mbarrier("init", 1),
    r"\w*expect_t(?:x|ransaction)|set_barrier_transaction_bytes|barrier_arrive_tx": _mbarrier("expect", 1, 2, 3, 4),
    r"wait_barrier|wait_parity|try_wait|test_wait": _mbarrier("wait", 1, 2),
    r"arrive_barrier|arrive_and_wait": _mbarrier("arrive", 0),
    r"wait": _wait,
    r"arrive": _arrive,
    r"warpgroup_reg_(?:de)?alloc": _registers,
    r"cp_(?:reduce_)?async_bulk(?:\w*_(?:shared_to_global|global_to_shared))?": _bulk_copy,
    r"with": _with,
    r"copy|copy_if|copy_aligned": _copy,
    r"fill|clear": _fill,
    r"synclog_\w+|cluster_arrive\w*|tma_store_(?:arrive|wait)|cp_async_(?:fence|wait)|prefetch_tma_descriptor": _ignored,
}


@cache
def _handler(name: str) -> Callable[[Machine, CallSite], Value | None] | None:
    if _PIPELINE_METHOD.fullmatch(name):
        return _pipeline
    return next((handler for pattern, handler in _FUNCTIONS.items() if re.fullmatch(pattern, name)), None)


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


class Cuda:
    """The table, as the evaluator asks it."""

    def call(self, run: Machine, site: CallSite) -> Value | None:
        if launches.through_call(run, site):
            return Value(run.fresh(f"{site.name}()"))
        if site.owner and name_of(site.owner) == MANAGER:
            _managed(run, site.owner, site.span, "declare")
            run.unknown(site.span, f"which of its barriers a `{MANAGER}` uses is not followed", name=site.name)
            return NOTHING
        handler = _handler(site.name)
        return handler(run, site) if handler else None

    def may_synchronise(self, run: Machine, function: tree.Function, site: CallSite) -> bool:
        return relevance.may_synchronise(run.unit.source, function, site)

    def is_inert(self, header: Source) -> bool:
        return relevance.is_inert(header)

    def constructs(self, run: Machine, of: Term, span: Span) -> bool:
        is_pipeline = bool(_PIPELINE_CLASS.fullmatch(name_of(of)))
        if is_pipeline:  # their constructors initialise their barriers, and end with this fence
            run.effects.append(Fence(*run.here(span), "mbarrier init"))
        return is_pipeline

    def constructed(self, run: Machine, made: Value, span: Span) -> None:
        if made.type.op == "class" and name_of(made.type) == "NamedBarrier":
            mark = run.mark()
            call_sites.on_object(run, made, CallSite(span, "sync", [], [], run.unit.around(made.type.key.definition)))
            used = [each for each in run.effects[mark.effects :] if isinstance(each, Barrier)]
            run.go_back(mark)
            run.effects += [Barrier(*run.here(span), "declare", each.barrier, each.count) for each in used[:1]]

    def named(self, run: Machine, of: Term, span: Span) -> None:
        if name_of(of) == MANAGER:
            _managed(run, of, span, "declare")

    def instructions(self, run: Machine, asm: tree.Asm, operands: list[Value]) -> dict[int, Term]:
        statement, base = _Asm(run, asm, operands), run.path
        for handler, instruction in _steps(asm.template):
            if instruction.predicate:
                holds = run.fresh(f"the predicate {instruction.predicate}", *(each.term for each in operands))
                run.path = Step(base, terms.truth(holds), "branch", asm.span)
            handler(statement, instruction)
            run.path = base
        return statement.outputs

    def launch(self, run: Machine, node: tree.Chevrons, scope: Scope) -> None:
        launches.with_chevrons(run, node, scope)


CUDA = Cuda()
