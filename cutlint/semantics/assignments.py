"""Follows a variable through the assignments, branches and loops of its function."""

from __future__ import annotations

import re
from collections.abc import Callable

from cutlint.cxx import expressions, names
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import Found, Frame
from cutlint.semantics import flow, library
from cutlint.semantics.lowering import condition_of, value
from cutlint.semantics.operators import converted
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.values import terms
from cutlint.values.terms import ONE, TRUE, ZERO, Const, Symbol, Term, apply, member, select

Assigned = Callable[[Declaration, Term, flow.Write, Frame], Term | None]
_READS_ONLY = re.compile(r"[A-Z0-9_]+|__\w+|cuda[A-Z]\w+|(?:static_)?assert|\w*printf|u?int\d*_t|size_t|dim3|make_\w+")


def after_writes(variable: Declaration, current: Term, use: Node, frame: Frame, assigned: Assigned) -> Term:
    """A variable's value at a use, given the value that it starts with."""
    source = frame.source
    scope = frame.owner.node if frame.owner else None
    if scope is None or (frame.owner and frame.owner.kind == "macro"):
        return current
    writes = [write for write in flow.writes_in(source, scope, variable.name) if _changes(write, variable, frame)]
    if not writes:
        return current
    repeating = (*nodes.LOOPS, "lambda_expression")
    around = [node for node in nodes.ancestors(use) if node.type in repeating and not _declares(node, variable)]
    events: list[tuple[int, flow.Write, Node | None]] = []
    for write in writes:
        if source.exclusive(write.node.start_byte, use.start_byte):
            continue
        for repeated in around:  # a write that is repeated around the use reaches it from the round before
            later_in_lambda = repeated.type == "lambda_expression" and write.node.start_byte > repeated.start_byte
            if later_in_lambda or (
                nodes.contains(repeated, write.node) and not nodes.contains(field(repeated, "initializer"), write.node)
            ):
                events.append((_loop_start(repeated), write, repeated))
        is_update = any(nodes.contains(field(region, "update"), write.node) for region in around)
        if write.node.end_byte <= use.start_byte and not is_update:
            events.append((write.node.end_byte, write, None))
    here = flow.path_to(source, use)
    for position, write, region in sorted(events, key=lambda event: event[0]):
        if region and position <= use.start_byte:
            alone = (
                sum(
                    nodes.contains(field(region, "update"), other.node)
                    or nodes.contains(field(region, "body"), other.node)
                    for other in writes
                )
                == 1
            )
            changed = _counter(region, write, current, frame) if alone else None
            current = changed or _replaced(current, write.members, lambda old: _forgotten(variable, region, old, frame))  # noqa: B023
        elif not region:
            current = _written(variable, current, write, here, use, frame, assigned)
    return current


def _loop_start(region: Node) -> int:
    initializer = field(region, "initializer")
    return initializer.end_byte if initializer else region.start_byte


def _declares(region: Node, variable: Declaration) -> bool:
    """Whether each round of a loop, or each call of a lambda, has a variable of its own."""
    inside = region if region.type == "lambda_expression" else field(region, "body")
    return variable.item is None and nodes.contains(inside, variable.name_node)


def _changes(write: flow.Write, variable: Declaration, frame: Frame) -> bool:
    use = write.use
    while (
        use.type in ("field_expression", "subscript_expression", "parenthesized_expression")
        and nodes.text(field(use, "argument")) != "this"
    ):
        use = field(use, "argument") or use.named_children[0]
    if all(each.declaration is not variable for each in expressions.referred(use, frame)):
        return False
    if "*" in variable.indirection and write.members:
        return write.kind == "assignment" and write.members[0] != "[]"
    if write.kind not in ("argument", "method"):
        return True
    name = nodes.last_name(field(write.node, "function"))
    if name in library.FUNCTION_NAMES or name in nodes.NAMED_CASTS or _READS_ONLY.fullmatch(name):
        return False
    callee = field(write.node, "function")
    if callee is None or callee.type in ("call_expression", "primitive_type"):
        return False
    functions = [inside.owner for inside in expressions.callees(write.node, frame) if inside.owner]
    if write.kind == "method":
        return any(
            not each.source.is_cutlass or nodes.text(each.type) == "void"
            for each in functions
            if not each.specifiers & {"const method", "static"}
        )
    position = nodes.arguments(write.node).index(write.use)
    receivers = [each.parameters[position] for each in functions if position < len(each.parameters)]
    if receivers:
        return any("&" in each.indirection and "const" not in each.specifiers for each in receivers)
    is_local_scalar = variable.kind == "variable" and not variable.item
    return is_local_scalar and names.type_named(callee, frame).kind == "unknown"


def _forgotten(variable: Declaration, cause: Node, old: Term, frame: Frame) -> Term:
    unknown = Symbol("unknown", ("changed", variable, cause, frame, old), variable.name, variable.span, inputs=(old,))
    limit = field(cause, "condition")
    unknown.is_carried = cause.type == "for_statement" and limit is not None and variable.name not in nodes.words(limit)
    if (
        isinstance(old, Symbol)
        and old.origin == "unknown"
        and old.inputs
        and isinstance(old.key, tuple)
        and old.key[:3] == ("changed", variable, cause)
    ):
        return old
    declared = expressions.type_of_declared(Found(variable, frame)) if not variable.item else None
    return converted(unknown, declared) if declared and declared.kind == "integer" else unknown


def _replaced(whole: Term, path: tuple[str, ...], change: Callable[[Term], Term]) -> Term:
    if not path or path[0] == "[]":
        return change(whole)
    return terms.with_member(whole, path[0], _replaced(member(whole, path[0]), path[1:], change))


def step_of(write: flow.Write, frame: Frame) -> Term | None:
    """How much `++`, `--`, `+=` or `-=` adds."""
    op = nodes.operator(write.node) if write.kind == "assignment" else ""
    amount = ONE if op in ("++", "--") else value(field(write.node, "right"), frame) if op in ("+=", "-=") else None
    return amount if amount is None or op[0] == "+" else apply("-", ZERO, amount)


def _counter(loop: Node, write: flow.Write, first: Term, frame: Frame) -> Term | None:
    """The value of a `for` loop's counter: its first value, plus a step for each iteration."""
    step = step_of(write, frame) if nodes.contains(field(loop, "update"), write.node) and not write.members else None
    if step is None:
        return None
    name = nodes.text(write.use)
    key = (_counter, loop)
    if key not in frame.memo:
        frame.memo[key] = Symbol("iteration", (loop, frame), name, frame.source.span(loop), low=0)
    iteration: Symbol = frame.memo[key]
    iteration.reaches_last = not re.search(r"\b(?:break|return|goto)\b", nodes.text(loop))
    test = nodes.unwrapped(field(loop, "condition") or loop)
    op, sides = nodes.operator(test, frame.source.raw), [field(test, "left"), field(test, "right")]
    if nodes.text(sides[1]) == name and op in terms.MIRRORED:
        op, sides = terms.MIRRORED[op], sides[::-1]
    if (
        iteration.last is None
        and nodes.text(sides[0]) == name
        and name not in nodes.words(sides[1])
        and op in terms.NEGATED
    ):
        limit = value(sides[1], frame)
        falls = isinstance(step, Const) and step.value < 0
        if op in ((">", ">=") if falls else ("<", "<=")) or (op == "!=" and step in (ONE, Const(-1))):
            distance = apply("-", first, limit) if falls else apply("-", limit, first)
            iteration.last = apply(
                "/", apply("-", distance, Const("=" not in op or op == "!=")), apply("-", ZERO, step) if falls else step
            )
    return apply("+", first, apply("*", step, iteration))


def _written(
    variable: Declaration,
    current: Term,
    write: flow.Write,
    here: flow.Path,
    use: Node,
    frame: Frame,
    assigned: Assigned,
) -> Term:
    regions = [node for node in nodes.ancestors(write.node) if node.type in (*nodes.LOOPS, "lambda_expression")]
    regions = [
        node
        for node in regions
        if not nodes.contains(node, use) and not nodes.contains(field(node, "initializer"), write.node)
    ]
    there = flow.path_to(frame.source, regions[-1] if regions else write.node).beyond(here)
    if any(test._replace(outcome=not test.outcome) in here.tests for test in there.tests):
        return current

    def change(old: Term) -> Term:
        if "[]" in write.members:
            return _forgotten(variable, write.node, old, frame)
        new = None
        if regions and regions[0].type == "for_statement" and len(regions) == 1 and (step := step_of(write, frame)):
            taken = condition_of(
                flow.path_to(frame.source, write.node).beyond(
                    flow.path_to(frame.source, field(regions[0], "body") or write.node)
                ),
                frame,
            )
            new = apply("+", old, Term("sum", (select(taken, step, ZERO),)))
        elif not regions:
            new = assigned(variable, old, write, frame)
        is_conditional = any(
            start <= write.node.start_byte < end and not start <= use.start_byte < end
            for group in frame.source.prepared.conditionals
            for start, end in group
        )
        taken = (
            Symbol("build", write.node, variable.name, frame.source.span(write.node), 0, 1) if is_conditional else TRUE
        )
        return select(
            apply("&&", taken, condition_of(there, frame)), new or _forgotten(variable, write.node, old, frame), old
        )

    return _replaced(current, write.members, change)
