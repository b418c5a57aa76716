"""Compares a launch's dynamic shared memory with the addresses that its kernel forms."""

from __future__ import annotations

from collections.abc import Iterator

from cutlint.cuda.asserts import asserted_before
from cutlint.cuda.launches import Launch
from cutlint.cuda.mismatches import Comparison, Mismatch, definition
from cutlint.semantics import expressions, flow, library, names, terms, values, witness
from cutlint.semantics.declarations import Declaration
from cutlint.semantics.frames import Expression, Frame
from cutlint.semantics.terms import ONE, ZERO, Symbol, Term, apply, substitute
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field

_MOST_ACCESSES = 40


def compare(launch: Launch) -> Iterator[Comparison]:
    kernel = launch.kernel
    if not kernel or not kernel.owner or "extern" not in nodes.words(kernel.owner.body):
        return
    accesses = list({(end, values.guard(node, kernel)): node for node, end in _accesses(kernel)}.items())[
        :_MOST_ACCESSES
    ]
    if not accesses:
        return
    size = launch.setting(2)
    site = Expression(launch.configuration[min(2, len(launch.configuration) - 1)], launch.call.frame)
    if all(end == size for (end, _), _ in accesses):
        yield Comparison(site.span)
        return
    unknown = [
        each
        for each in terms.symbols_in(size)
        if each == size or not (witness.is_input(each) or witness.is_compile_time(each))
    ]
    if unknown:
        yield Comparison(site.span, reason=f"the size of shared memory depends on `{unknown[0]}`")
        return
    given = terms.all_of([values.guard(*launch.call), asserted_before(*launch.call)])
    is_decided = False
    for (end, guard), node in accesses:
        reached = terms.all_of([guard, asserted_before(node, kernel)])
        for needed, conditions in _extremes(launch, end, reached):
            if not _is_comparable(needed, conditions, size, launch):
                continue
            is_decided = True
            found = witness.find_for_any_constants(terms.all_of([apply(">", needed, size), conditions]), given)
            if found:
                shown = found._replace(
                    inputs={symbol: value for symbol, value in found.inputs.items() if witness.is_input(symbol)}
                )
                yield Comparison(
                    site.span,
                    Mismatch(
                        "memory",
                        found.of(size) or 0,
                        found.of(needed) or 0,
                        shown,
                        definition(site),
                        kernel.source.span(node),
                        site.span,
                    ),
                )
                return
    yield Comparison(site.span, reason="" if is_decided else "no address in shared memory could be related to its size")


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
        {symbol for argument in launch.kernel.arguments.values() for symbol in values.value(*argument).symbols}
        if launch.kernel
        else set()
    )
    switches = {
        symbol
        for symbol in conditions.symbols - size.symbols - block
        if witness.is_compile_time(symbol) or witness.is_input(symbol)
    }
    has_own_switch = any(part.symbols and part.symbols <= switches for part in terms.conjuncts(conditions))
    is_related = device <= size.symbols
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
    found = names.resolve(node, kernel) if node.type == "identifier" else []
    if len(found) != 1 or found[0].declaration.kind != "variable" or (variable := found[0].declaration).item:
        return None
    if "extern" in variable.specifiers:
        return ZERO
    is_pointer = "*" in variable.indirection or nodes.text(variable.type) == "auto"
    is_earlier = variable.initializer is not None and variable.initializer.end_byte <= node.start_byte
    return (
        _offset(variable.initializer, kernel)
        if variable.initializer and is_pointer and is_earlier and not _is_moved(variable, kernel)
        else None
    )


def _is_moved(pointer: Declaration, kernel: Frame) -> bool:
    writes = flow.writes_in(kernel.source, kernel.owner.node, pointer.name) if kernel.owner else []
    return any(write.kind == "assignment" and not write.members for write in writes)
