"""Compares a launch's dynamic shared memory with the addresses that its kernel forms."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from cutlint.cuda.asserts import asserted_before, preconditions
from cutlint.cuda.launches import Launch, device_code
from cutlint.cuda.mismatches import Comparison, Mismatch, assumed_of, definition
from cutlint.cxx import expressions, names
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import Expression, Frame
from cutlint.semantics import flow, library, values
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.values import terms, witness
from cutlint.values.terms import ONE, ZERO, Symbol, Term, apply, substitute

_MOST_ACCESSES = 40
_ROUND_SIZE = 128


def compare(launch: Launch) -> Iterator[Comparison]:
    kernel = launch.kernel
    if not kernel or b"extern" not in kernel.source.raw:
        return
    found_accesses = (
        (node, end, frame, called)
        for frame, called in device_code(kernel)
        if "extern" in nodes.text(launch.body) + nodes.text(frame.owner.body if frame.owner else None)
        for node, end in _accesses(frame)
    )
    first = next(found_accesses, None)
    if first is None:
        return
    size = launch.setting(2)
    site = Expression(launch.configuration[min(2, len(launch.configuration) - 1)], launch.call.frame)
    unknown = [
        each
        for each in terms.symbols_in(size)
        if each == size or not (witness.is_input(each) or witness.is_compile_time(each))
    ]
    if unknown:
        yield Comparison(
            site.span, reason="" if first[1] == size else f"the size of shared memory depends on `{unknown[0]}`"
        )
        return
    accesses = {
        (end, terms.all_of([called, values.guard(node, frame), asserted_before(node, frame)])): node
        for node, end, frame, called in (first, *islice(found_accesses, _MOST_ACCESSES))
    }.items()
    given = launch.on_host(preconditions(*launch.call))
    reason = "no address in shared memory could be related to its size"
    is_odd = False
    for (end, reached), node in accesses:
        for needed, conditions in _extremes(launch, end, reached):
            if not _is_comparable(needed, conditions, size, launch):
                continue
            reason = ""
            involved = needed.symbols | size.symbols
            binding = [part for part in terms.conjuncts(conditions) if not part.symbols or part.symbols & involved]
            claim, known = terms.all_of([apply(">", needed, size), *binding]), terms.all_of([given, conditions])
            found = witness.find_for_any_constants(claim, known)
            if found and (_rounds_up(end) or witness.find_for_any_constants(*map(_at_multiples, (claim, known)))):
                numbers = found.of(size) or 0, found.of(needed) or 0
                inputs = {symbol: value for symbol, value in found.inputs.items() if witness.is_input(symbol)}
                spans = definition(site), kernel.source.span(node), site.span
                yield Comparison(
                    site.span, Mismatch("memory", *numbers, found._replace(inputs=inputs), *spans, assumed_of(found))
                )
                return
            is_odd |= found is not None
    yield Comparison(
        site.span, reason="it falls short only for odd sizes, which callers may rule out" if is_odd else reason
    )


def _rounds_up(term: Term) -> bool:
    """Whether the kernel pads something, and so expects sizes that are no multiples."""
    rounded = [part.args[0] for part in terms.subterms(term) if part.op in ("/", ">>", "&")]
    rounded = [each.args[0] if each.op == "unsigned" else each for each in rounded]
    return any(each.op in ("+", "-") and isinstance(each.args[1], terms.Const) for each in rounded)


def _at_multiples(term: Term) -> Term:
    sizes = [symbol for symbol in term.symbols if witness.is_input(symbol) and symbol.high > 1]
    return substitute(term, {symbol: apply("*", symbol, terms.Const(_ROUND_SIZE)) for symbol in sizes})


def _extremes(launch: Launch, end: Term, reached: Term) -> Iterator[tuple[Term, Term]]:
    """An access by the first thread in the first round of its loops, then by any thread in the first or last."""
    counters = [symbol for symbol in terms.symbols_in(end, reached) if symbol.origin in ("thread", "iteration")]
    blocks: dict[Term, Term] = dict.fromkeys(library.BLOCK.values(), ZERO)
    lasts = {library.THREAD[axis]: apply("-", library.BLOCK_SIZE[axis], ONE) for axis in "xyz"}
    chosen: dict[Term, Term] = dict(blocks)
    for symbol in sorted(counters, key=lambda each: (each.origin != "thread", each.span.start if each.span else 0)):
        last = substitute(lasts.get(symbol) or (symbol.last if symbol.reaches_last else None) or ZERO, chosen)
        chosen[symbol] = terms.select(Symbol("unknown", ("choice", symbol), symbol.label, None, 0, 1), last, ZERO)
    for choice in (dict.fromkeys(chosen, ZERO), chosen):
        is_counted = [apply(">=", choice[symbol], ZERO) for symbol in counters if symbol.origin == "iteration"]
        has_threads = [apply(">", launch.extent(1, axis), ZERO) for axis in "xyz"]
        yield (
            launch.on_device(substitute(end, choice)),
            launch.on_device(terms.all_of([substitute(reached, choice), *is_counted, *has_threads])),
        )


def _is_comparable(needed: Term, conditions: Term, size: Term, launch: Launch) -> bool:
    """Whether both sides are made from the same things. Two unrelated inputs can always be chosen to disagree."""
    block = {symbol for axis in "xyz" for symbol in launch.extent(1, axis).symbols}
    device = {symbol for symbol in needed.symbols if not symbol.is_a("choice")}
    sized_by = {
        symbol for symbol in size.symbols - block if not (symbol.is_a("sizeof") and symbol.origin == "template")
    }
    is_known = all(witness.is_input(symbol) or witness.is_compile_time(symbol) for symbol in device)
    passed = (
        {
            symbol
            for argument in launch.kernel.arguments.values()
            for symbol in launch.on_host(values.value(*argument)).symbols
        }
        if launch.kernel
        else set()
    )
    switches = {
        symbol
        for symbol in conditions.symbols - size.symbols - block
        if witness.is_compile_time(symbol) or witness.is_input(symbol)
    }
    has_own_switch = any(part.symbols and part.symbols <= switches for part in terms.conjuncts(conditions))
    is_related = {
        symbol for symbol in device if not symbol.is_a("sizeof") or symbol.origin != "template"
    } <= size.symbols
    return (
        is_known
        and is_related
        and sized_by <= device | conditions.symbols | passed
        and not (has_own_switch and size == ZERO)
    )


def _accesses(kernel: Frame) -> Iterator[tuple[Node, Term]]:
    """Each element that the kernel reads, writes or hands to a function, with the offset of the byte after it."""
    body = kernel.owner.body if kernel.owner else None
    for node in nodes.descendants(body, ("subscript_expression", "pointer_expression", "binary_expression")):
        parent = node.parent
        if node.type == "binary_expression":
            callee = (
                nodes.last_name(field(parent.parent, "function")) if parent and parent.type == "argument_list" else ""
            )
            start = (
                _offset(node, kernel) if "load" in callee or "store" in callee or callee.startswith("atomic") else None
            )
            if start is not None:
                yield node, apply("+", start, _element_size(node, kernel))
        elif nodes.operator(node) != "&" and not (
            parent and nodes.operator(parent) == "&" and parent.type == "pointer_expression"
        ):
            start = _element_offset(node, kernel)
            if start is not None and expressions.type_of(node, kernel).kind != "pointer":
                yield node, apply("+", start, _element_size(field(node, "argument"), kernel))


def _element_size(pointer: Node | None, kernel: Frame) -> Term:
    element = expressions.type_of(pointer, kernel).element
    return (
        values.size_of(element)
        if element and element.kind != "pointer"
        else Symbol("unknown", pointer, "an element's size")
    )


def _element_offset(node: Node, kernel: Frame) -> Term | None:
    return _moved(field(node, "argument"), next(iter(nodes.children(field(node, "indices"))), None), "+", kernel)


def _moved(pointer: Node | None, count: Node | None, op: str, kernel: Frame) -> Term | None:
    base = _offset(pointer, kernel) if pointer else None
    if base is None or count is None:
        return base
    return apply(op, base, apply("*", values.value(count, kernel), _element_size(pointer, kernel)))


def _offset(node: Node, kernel: Frame) -> Term | None:
    """How many bytes into dynamic shared memory a pointer points, if it does."""
    node = nodes.uncast(node)
    op, left, right = nodes.operator(node), field(node, "left"), field(node, "right")
    if node.type == "binary_expression" and op in ("+", "-"):
        return _moved(left, right, op, kernel) or (_moved(right, left, op, kernel) if op == "+" else None)
    if op == "&" and (element := field(node, "argument")) and element.type == "subscript_expression":
        return _element_offset(element, kernel)
    found = names.in_scopes(nodes.text(node), node, kernel) if node.type == "identifier" else []
    if found and (argument := kernel.arguments.get(found[0].declaration)) and not _moves(found[0].declaration, kernel):
        return _offset(*argument) if "*" in found[0].declaration.indirection else None
    if len(found) != 1 or found[0].declaration.kind != "variable" or (variable := found[0].declaration).item:
        return None
    if "extern" in variable.specifiers:
        return ZERO
    if "*" not in variable.indirection and nodes.text(variable.type) != "auto":
        return None
    is_earlier = variable.initializer is not None and variable.initializer.end_byte <= node.start_byte
    offset = _offset(variable.initializer, kernel) if variable.initializer and is_earlier else None
    for write in _moves(variable, kernel):
        right = field(write, "right") if nodes.operator(write) == "=" and write.end_byte <= node.start_byte else None
        assigned = _offset(right, kernel) if right and not nodes.enclosing(write, nodes.LOOPS) else None
        if assigned is None:
            return None
        offset = terms.select(values.guard(write, kernel), assigned, offset or terms.UNSET)
    return offset


def _moves(pointer: Declaration, kernel: Frame) -> list[Node]:
    writes = flow.writes_in(kernel.source, kernel.owner.node, pointer.name) if kernel.owner else []
    return [write.node for write in writes if write.kind == "assignment" and not write.members]
