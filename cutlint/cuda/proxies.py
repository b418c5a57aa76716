"""The writes, fences, barriers and TMA operations of a function, in source order and with its callees spliced in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from cutlint.cuda import buffers, launches
from cutlint.cxx import expressions, names
from cutlint.cxx.frames import Expression, Frame
from cutlint.syntax import nodes, ptx
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.source import Source, Span, remembered

# "load" is anything that hands an mbarrier to TMA, and "opaque" a call that may hide a fence.
Kind = Literal["write", "fence", "init_fence", "barrier", "store", "init", "load", "opaque"]

_MOST_DEPTH = 4
_MOST_STEPS = 20_000
_STORES = re.compile(rb"TMA_STORE|TMA_REDUCE|BULK_COPY_S2G|tma_store|shared_to_global|bulk_group|cp_async_bulk\b")
_INITS = re.compile(rb"init(?:ialize_barrier)?(?:\s*+\(|\.shared)")
_LOADS = re.compile(rb"expect_t|transaction_bytes|complete_tx|global_to_shared|arrive_tx")
_OPCODES: dict[Kind, str] = {
    "fence": r"fence\.proxy\.async(?!\.global).*",
    "init_fence": r"fence\.mbarrier_init.*",
    "barrier": r"bar(?:rier)?\..*|mbarrier\.arrive(?!.*expect_tx).*",
    "store": r"cp\.(?:reduce\.)?async\.bulk\..*bulk_group.*",
    "load": r"cp\.async\.bulk\..*complete_tx.*|mbarrier\..*expect_tx.*",
    "init": r"mbarrier\.init.*",
    "write": r"st(?:matrix)?\.(?!async).*shared.*",
}
# The names that CUDA, libcu++ and CUTLASS give to those instructions.
_FUNCTIONS: dict[Kind, str] = {
    "fence": r"fence_view_async_shared|tma_store_fence|fence_proxy_async(?!_global)\w*",
    "init_fence": r"fence_barrier_init|fence_mbarrier_init",
    "barrier": r"__syncthreads\w*|__syncwarp|sync|arrive|arrive_and_wait|cluster_sync|producer_commit",
    "store": r"cp_(?:reduce_)?async_bulk\w*_shared_to_global",
    "load": r"cp_async_bulk\w*_global_to_shared|\w*expect_t(?:x|ransaction)|set_barrier_transaction_bytes"
    r"|barrier_arrive_tx",
    "init": r"init|mbarrier_init|initialize_barrier",
}
_OPCODE, _FUNCTION = (
    re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in table.items()))
    for table in (_OPCODES, _FUNCTIONS)
)
_KINDS: dict[str | None, Kind] = {kind: kind for kind in _OPCODES}
_STORE_ATOM = re.compile(r"TMA_STORE|TMA_REDUCE|BULK_COPY_S2G")
_WORTH_ENTERING = re.compile(r"tma|bulk|fence|sync|bar|init|store|sts|st_|stmatrix|copy_", re.IGNORECASE)
_FENCE_LIKE = re.compile(r"fence|pipeline", re.IGNORECASE)
_OTHER_FENCES = re.compile(r"__threadfence|warpgroup_fence|cp_async_fence|tmem|tcgen05|descriptor|tensormap|_global")
_STEPS = ("call_expression", "gnu_asm_expression", "assignment_expression", "declaration")


@dataclass(eq=False)
class Event:
    kind: Kind
    route: tuple[Expression, ...]  # the calls that lead to it, then the thing itself
    operands: list[Expression]

    @cached_property
    def buffers(self) -> set[buffers.Buffer]:
        if self.route[-1].node.type == "assignment_expression" and buffers.is_private(self.operands[0]):
            return set()
        return {buffer for operand in self.operands for buffer in buffers.viewed(operand)}

    @property
    def span(self) -> Span:
        """Its place in the function that was traced, or in one of that function's lambdas."""
        function = self.route[0].frame.function
        return [place for place in self.route if place.frame.function is function][-1].span

    @cached_property
    def branches(self) -> dict[object, bool]:
        """The side that it is on of each `if` around it. Compile-time tests are known by their spelling."""
        sides: dict[object, bool] = {}
        for depth, (node, _) in enumerate(self.route):
            for test in (each for each in nodes.ancestors(node) if each.type == "if_statement"):
                condition = field(test, "condition")
                if condition is None or nodes.contains(condition, node):
                    continue
                side = nodes.contains(field(test, "consequence"), node)
                sides[tuple(place.node for place in self.route[:depth]), test] = side
                if _is_constexpr(test):
                    condition = nodes.unwrapped(condition)
                    if nodes.operator(condition) == "!" and (inner := field(condition, "argument")):
                        condition, side = nodes.unwrapped(inner), not side
                    sides[nodes.compact(condition)] = side
        return sides

    def is_narrower_than(self, other: Event) -> bool:
        """Whether it is under a run-time test that the other is not under."""
        return any(
            isinstance(test, tuple) and not _is_constexpr(test[1]) and test not in other.branches
            for test in self.branches
        )

    def excludes(self, other: Event) -> bool:
        """Whether the two lie in different branches of an `if` or an `#if`."""
        source, start, _ = self.span
        return source.exclusive(start, other.span.start) or any(
            other.branches.get(test, side) != side for test, side in self.branches.items()
        )


def _is_constexpr(test: Node) -> bool:
    return any(child.type == "constexpr" for child in test.children)


def functions(source: Source) -> list[Frame]:
    """The functions that may issue a TMA store or initialise a barrier for TMA, and their callers in the file."""
    offsets = [match.start() for match in _STORES.finditer(source.raw)]
    if _LOADS.search(source.raw):
        offsets += [match.start() for match in _INITS.finditer(source.raw)]
    if not offsets:
        return []
    found = _functions_at(source, offsets)
    helpers = {frame.owner.name for frame in found if frame.owner and not launches.is_kernel(frame.owner)}
    found += _functions_at(source, [offset for name in sorted(helpers) for offset in source.find(name)])
    return list(dict.fromkeys(found))


def _functions_at(source: Source, offsets: list[int]) -> list[Frame]:
    items = {
        item: offset
        for offset in offsets
        if (item := source.outline.item_at(offset)) and item.function_name and item.start <= item.brace < offset
    }
    places = [names.expression_at(source, item.brace, item.brace + 1) for item in items]
    return [place.frame for place in places if place and place.frame.owner and place.frame.owner.body]


def trace(function: Frame, thorough: bool = False) -> list[Event]:
    """A function's events. Only a thorough trace enters every callee, whatever its name and file."""
    return list(_Tracer(thorough).body(function, ()))


@dataclass
class _Tracer:
    thorough: bool
    steps: int = 0

    def body(self, frame: Frame, route: tuple[Expression, ...]) -> Iterator[Event]:
        for node in _steps(frame.owner.body if frame.owner else None):
            self.steps += 1
            if self.steps > _MOST_STEPS:
                return
            here = (*route, Expression(node, frame))
            if node.type == "call_expression":
                yield from self.call(node, frame, here)
            elif node.type == "gnu_asm_expression":
                yield from _instructions(node, frame, here)
            elif node.type == "declaration":
                yield from self.constructor(node, frame, here)
            elif (target := field(node, "left")) and target.type != "identifier":
                yield Event("write", here, [Expression(target, frame)])

    def constructor(self, node: Node, frame: Frame, here: tuple[Expression, ...]) -> Iterator[Event]:
        named = field(node, "type")
        if re.search(r"Pipeline(?!\w*(?:State|Params|Storage))", nodes.last_name(named)):
            yield Event("init_fence", here, [])  # CUTLASS's pipelines end their constructors with one
        elif self.thorough and named and named.type in nodes.NAMES:
            declarator = field(node, "declarator")
            given = nodes.children(field(declarator, "value") or field(declarator, "parameters"))
            for inside in expressions.constructors(names.type_named(named, frame), given, frame)[:1]:
                yield from self.body(inside, here) if len(here) <= _MOST_DEPTH else ()

    def call(self, node: Node, frame: Frame, here: tuple[Expression, ...]) -> Iterator[Event]:
        callee = field(node, "function")
        name = nodes.last_name(callee)
        if callee is None or name in nodes.NAMED_CASTS:
            return
        if event := _known_call(callee, name, here):
            yield event
            return
        is_near = callee.type == "identifier" and name.encode() in _defined_in(frame.source)
        local = names.in_scopes(name, callee, frame) if callee.type == "identifier" else []
        is_hinted = _WORTH_ENTERING.search(name) and not frame.source.is_cutlass
        entered = expressions.callees(node, frame) if self.thorough or is_near or local or is_hinted else []
        entered = [inside for inside in entered if inside.owner and inside.owner.body]
        if entered and len(here) <= _MOST_DEPTH:
            for inside in entered:
                yield from self.body(inside, here)
        elif not _OTHER_FENCES.search(name) and _FENCE_LIKE.search(name):
            yield Event("opaque", here, [])
        elif not nodes.arguments(node) and any(each.declaration.kind == "parameter" for each in local):
            yield Event("opaque", here, [])  # a callback


@remembered
def _defined_in(source: Source) -> set[bytes]:
    found, blocks = set(), [source.outline]
    while blocks:
        for item in blocks.pop().items:
            found.add(item.function_name)
            blocks += [item.inner] if item.inner else []
    return found


def _steps(body: Node | None) -> list[Node]:
    """Operands come before what uses them. A lambda with a name runs where it is called, any other where it stands."""
    found, pending = [], [body] if body else []
    while pending:
        node = pending.pop()
        if node.type in _STEPS:
            found.append(node)
        pending += [
            child
            for child in node.named_children
            if child.type != "lambda_expression" or node.type != "init_declarator"
        ]
    return found[::-1]


def _known_call(callee: Node, name: str, here: tuple[Expression, ...]) -> Event | None:
    call, frame = here[-1]
    given = [Expression(node, frame) for node in nodes.arguments(call)]
    receiver = field(callee, "argument") if callee.type == "field_expression" else None
    operands = [Expression(receiver, frame), *given] if receiver else given
    if match := _FUNCTION.fullmatch(name):
        kind = _KINDS[match.lastgroup]
        if kind == "init":  # of an mbarrier, it takes the barrier and a count
            return Event(kind, here, operands[:1]) if len(operands) == 2 else None
        return Event(kind, here, operands)
    if name == "with":
        return Event("load", here, given)
    if name == "cp_async_bulk" and given:
        return Event("store" if nodes.last_name(given[0].node) == "space_global" else "load", here, given)
    if name not in ("copy", "copy_if", "copy_aligned", "fill", "clear") or not given or receiver:
        return None
    if callee.type == "qualified_identifier" and (scope := nodes.name_parts(callee)[-2:-1]) and scope[0][0] != "cute":
        atom = scope[0][0] + _spelled_out(scope[0][0], callee, frame)
        if _STORE_ATOM.search(atom):
            return Event("store", here, given)
        if "STSM" in atom:
            return Event("write", here, given[-1:])
        return Event("load", here, given) if "TMA_LOAD" in atom or "G2S" in atom else None
    if name in ("fill", "clear"):
        return Event("write", here, given[:1])
    if len(given) == 3:
        atom = nodes.compact(given[0].node)
        if re.search(r"tma|bulk", atom, re.IGNORECASE) or "with" in nodes.words(given[0].node):
            # A load names its mbarrier through `with`; so does a store its descriptor.
            is_load = ".with(" in atom and not re.search("store|reduce", atom, re.IGNORECASE)
            return Event("load", here, given[2:]) if is_load else Event("store", here, given[1:2])
    return Event("write", here, given[-1:])


def _spelled_out(alias: str, at: Node, frame: Frame) -> str:
    return " ".join(nodes.text(each.declaration.type) for each in names.in_scopes(alias, at, frame))


def _instructions(node: Node, frame: Frame, here: tuple[Expression, ...]) -> Iterator[Event]:
    statement = ptx.statement_at(frame.source, node.start_byte, b" " * node.start_byte + (node.text or b""))
    for instruction in ptx.instructions(statement.template) if statement else []:
        if statement and (match := _OPCODE.fullmatch(instruction.opcode)):
            kind = _KINDS[match.lastgroup]
            addresses = [each for each in instruction.operands if each.startswith("[")]
            written = re.findall(r"%(?:\d+|\[\w+\])", " ".join(addresses[1:] if kind == "store" else addresses))
            bound = [operand.expression for each in written if (operand := statement.operand(each))]
            found = [node.descendant_for_byte_range(span.start, span.end) for span in bound]
            yield Event(kind, here, [Expression(each, frame) for each in found if each])
