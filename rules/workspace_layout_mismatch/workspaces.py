"""Where a class puts each of its components in a shared workspace, as a term over the components' sizes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cutlint.cxx import expressions, names
from cutlint.cxx.declarations import Declaration, declared_in
from cutlint.cxx.frames import Frame
from cutlint.flow.evaluator import Trace
from cutlint.kernel import constants, search
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.source import Source, Span
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import substitute
from cutlint.values.terms import ZERO, Const, Symbol, Term

SIZE = "get_workspace_size"
WALKS = ("initialize_workspace", "to_underlying_arguments")
_UNALIGNED, _LARGE = 4, 1028  # sizes that no alignment above that of an `int` divides


class Placement(NamedTuple):
    """A component's share of the workspace. `step` is the last statement that went into the offset."""

    size: Symbol
    offset: Term
    step: Span
    function: str


class Layout(NamedTuple):
    """What one class does with its workspace. `problem` says why that cannot be followed."""

    span: Span
    total: Term
    placements: list[Placement]
    total_steps: dict[Symbol, Span]  # the statement that the total has reached when a component is added
    problem: str = ""


def layouts(source: Source) -> Iterator[Layout]:
    """The classes that ask at least one component for its size and hand workspace on."""
    has_a_walk = any(source.has_word(name.encode()) for name in WALKS)  # most files that lack one are never outlined
    items = search.items_naming(source, [SIZE.encode()]) if has_a_walk else []
    users = [item for item in items if item.block.is_class and source.find(SIZE, item.brace, item.end)]
    for block in dict.fromkeys(item.block for item in users):
        found = [[each for each in declared_in(source, block, name) if each.body] for name in (SIZE, *WALKS)]
        if not found[0] or not any(found[1:]):
            continue
        if any(len(overloads) > 1 for overloads in found):
            yield Layout(found[0][0].span, ZERO, [], {}, "the workspace functions are overloaded")
            continue
        yield _layout([names.frame_of(source, each[0]) for each in found if each])


def _layout(frames: list[Frame]) -> Layout:
    sizing, *walks = frames
    assert sizing.owner
    span = sizing.owner.span
    sizes: set[Symbol] = set()
    runs: dict[Frame, Trace] = {}
    for frame in frames:
        asked: dict[Symbol, str] = {}
        for size, call in _component_calls(frame, SIZE):
            if nodes.enclosing(call, (*nodes.LOOPS, "lambda_expression")):
                return Layout(span, ZERO, [], {}, "the components are visited in a loop or a lambda")
            passed = nodes.compact(field(call, "arguments"))
            if asked.setdefault(size, passed) != passed:
                return Layout(span, ZERO, [], {}, f"`{size.label}` is asked for two sizes")
        sizes.update(asked)
        assumed: dict[tuple[int, int], Term] = {call.byte_range: size for size, call in _component_calls(frame, SIZE)}
        if frame.owner and (run := constants.trace_around(frame.source, frame.owner.node.start_byte, assumed)):
            runs[frame] = run
    if len(runs) < len(frames):
        return Layout(span, ZERO, [], {}, "a workspace function does not parse")
    placements = [each for frame in walks for each in _placements(frame, runs[frame]) if each.size in sizes]
    returned = list(nodes.descendants(sizing.owner.body, ["return_statement"]))
    if not placements or not returned:
        return Layout(span, ZERO, [], {})
    last = returned[-1]
    steps = dict.fromkeys(sizes, _last_step(last, last, sizing))
    steps.update({size: _last_step(last, call, sizing) for size, call in _component_calls(sizing, SIZE)})
    return Layout(span, runs[sizing].result.term, placements, steps)


def _component_calls(frame: Frame, name: str) -> Iterator[tuple[Symbol, Node]]:
    """The calls of another class's function, each with the symbol for the size of that class's workspace."""
    body = frame.owner.body if frame.owner else None
    for offset in frame.source.find(name, body.start_byte, body.end_byte) if body else []:
        word = body.descendant_for_byte_range(offset, offset + len(name)) if body else None
        callee = nodes.whole_name(word) if word else None
        if callee and callee.parent and field(callee.parent, "function") == callee:
            component = Span(frame.source, callee.start_byte, offset).compact.removesuffix("template").rstrip(":.->")
            if component not in ("", "this"):
                yield Symbol("parameter", ("workspace size", component), component, 0), callee.parent


def _placements(frame: Frame, run: Trace) -> Iterator[Placement]:
    function = frame.owner
    assert function
    bases = [each for each in function.parameters if _is_untyped_pointer(each)]
    if len(bases) != 1:
        return
    base = run.parameters[function.parameters.index(bases[0])]
    calls = [each for name in WALKS for each in _component_calls(frame, name)]
    for size, call in calls:
        for argument in nodes.arguments(call):
            seen = run.seen.get(nodes.unwrapped(argument).byte_range)
            address = seen.term if seen else ZERO
            if base in dependencies(address):
                offset = substitute(address, {base: ZERO})
                yield Placement(size, offset, _last_step(argument, argument, frame), function.name)


def _is_untyped_pointer(parameter: Declaration) -> bool:
    return parameter.indirection == "*" and nodes.last_name(parameter.type) in ("void", "char", "uint8_t", "byte")


def _last_step(expression: Node, before: Node, frame: Frame) -> Span:
    """The latest assignment before a node to a variable in the expression, else where the expression is computed."""
    words = list(nodes.descendants(expression, ["identifier"]))
    writes = [
        write
        for word in words
        for write in (expressions.assignments_to(nodes.text(word), frame.owner) if frame.owner else [])
        if write.end_byte <= before.start_byte
    ]
    if writes:
        return frame.source.span(max(writes, key=lambda write: write.end_byte))
    for found in names.in_scopes(nodes.text(expression), expression, frame) if words == [expression] else []:
        initializer = found.declaration.initializer
        if initializer and found.declaration.kind == "variable" and not found.declaration.item:
            return (
                _last_step(initializer, initializer, frame)
                if initializer.type != "identifier"
                else found.declaration.span
            )
    return frame.source.span(before)


def is_decidable(*compared: Term) -> bool:
    """Whether the terms depend only on components' sizes and on at most one open constant, the alignment."""
    others = [symbol for symbol in terms.symbols_in(*compared) if not symbol.is_a("workspace size")]
    has_choice = any(term.op == "select" for term in terms.subterms(*compared))
    return not has_choice and len(others) <= 1 and all(map(witness.is_compile_time, others))


def sizes_where(condition: Term, used: Symbol) -> witness.Inputs | None:
    """Sizes, with some for the component `used`, at which a condition holds. An open alignment is taken as 16."""
    symbols = terms.symbols_in(condition, used)
    sizes = [symbol for symbol in symbols if symbol.is_a("workspace size")]
    small = {symbol: _UNALIGNED if symbol in sizes else 16 for symbol in symbols}
    tried = [small, *(small | {size: other} for other in (_LARGE, 0) for size in sizes)]
    for inputs in tried:
        if inputs[used] and substitute(condition, {key: Const(n) for key, n in inputs.items()}) == terms.TRUE:
            return inputs
    return None
