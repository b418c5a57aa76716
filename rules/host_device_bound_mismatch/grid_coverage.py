"""Compares a launch's grid with the extent that its kernel checks against."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cutlint.cuda.asserts import asserted_before, assertions, preconditions
from cutlint.cuda.launches import Launch, launches
from cutlint.cuda.mismatches import Comparison, Mismatch, assumed_of, definition
from cutlint.cxx.frames import Expression, Frame
from cutlint.semantics import library, values
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node
from cutlint.values import terms, witness
from cutlint.values.terms import ONE, ZERO, Term, apply, substitute

_PER_THREAD = {*library.THREAD.values(), *library.BLOCK.values()}


def compare(launch: Launch) -> Iterator[Comparison]:
    """A grid is too small if the block after its last would have passed all of the kernel's checks of that axis."""
    kernel = launch.kernel
    for axis in "xyz" if "blockIdx" in nodes.text(launch.body) else "":
        if not kernel or _strides(kernel, axis):
            continue
        grid = launch.extent(0, axis)
        if not any(part.op in ("/", ">>") for part in terms.subterms(grid)):
            continue
        checks = [
            each
            for each in _checks(launch, kernel)
            if each[1].symbols & set(library.BLOCK.values()) == {library.BLOCK[axis]}
        ]
        if checks and not any(_loops_to(index, extent) for _, index, extent in checks):
            yield _compare_axis(launch, kernel, axis, checks)


def _checks(launch: Launch, kernel: Frame) -> Iterator[tuple[Node, Term, Term]]:
    """Each `index < extent` that decides whether a thread does its work."""
    for node in nodes.descendants(kernel.owner.body if kernel.owner else None, ["binary_expression"]):
        if (
            nodes.operator(node) in ("<", "<=", ">", ">=")
            and (test := launch.on_host(values.value(node, kernel))).op in terms.MIRRORED
        ):
            for op, (index, extent) in ((test.op, test.args), (terms.MIRRORED[test.op], test.args[::-1])):
                is_extent = any(map(witness.is_input, extent.symbols)) and _PER_THREAD.isdisjoint(
                    terms.dependencies(extent)
                )
                index = substitute(index, {each: each.inputs[0] for each in index.symbols if each.is_carried})
                if is_extent:
                    yield node, index, extent if op in ("<", ">=") else apply("+", extent, ONE)


def _loops_to(index: Term, extent: Term) -> bool:
    """Whether a thread's loop runs on until it meets the extent, however few blocks there are."""
    counters = [symbol for symbol in index.symbols if symbol.origin == "iteration"]
    return any(
        each.last is None
        or (any(map(witness.is_input, each.last.symbols & extent.symbols)) and not _is_capped(each.last))
        for each in counters
    )


def _is_capped(last: Term) -> bool:
    return any(part.op in ("min", "select") for part in terms.subterms(last))


def _strides(kernel: Frame, axis: str) -> bool:
    """Whether a kernel, or what it calls, may look at the grid's size and so make up for a small one."""
    body = nodes.text(kernel.owner.body if kernel.owner else None)
    if re.search(rf"gridDim\s*(?:\.\s*{axis}|[^.\s])|this_grid|atomic(?:Add|Inc)\w*\s*\([^;]*\b1u?\s*\)", body):
        return True
    return any(
        "gridDim" in macro.body for word in set(re.findall(r"\w+", body)) for macro in kernel.source.macros(word)
    )


def _compare_axis(launch: Launch, kernel: Frame, axis: str, checks: list[tuple[Node, Term, Term]]) -> Comparison:
    grid, block = launch.extent(0, axis), library.BLOCK[axis]
    site = Expression(launch.configuration[0], launch.call.frame)
    # `start + 32 <= n` picks a fast path for whole tiles; it is the checks of the start itself that drop work
    starts = [
        each
        for each in checks
        if substitute(each[1], {symbol: ZERO for symbol in each[1].symbols if not witness.is_input(symbol)}) == ZERO
    ]
    checks = starts or checks
    beyond = []
    for node, index, extent in checks:
        first: dict[Term, Term] = {symbol: ZERO for symbol in index.symbols if symbol.origin in ("thread", "iteration")}
        start = launch.on_device(substitute(index, {**first, block: grid}))
        if not {symbol for symbol in extent.symbols if witness.is_input(symbol)}.isdisjoint(grid.symbols):
            beyond.append(
                (node, start, launch.on_device(extent), launch.on_device(substitute(index, {**first, block: ONE})))
            )
    if not beyond:
        return Comparison(site.span, reason="the grid is not computed from the extent that the kernel checks")
    node, start, extent, step = beyond[0]
    claim = terms.all_of([apply("<", each[1], each[2]) for each in beyond] + [apply(">", step, ZERO)])
    device = step.symbols | extent.symbols
    one_sided = [
        symbol
        for symbol in terms.symbols_in(claim)
        if (symbol in device) != (symbol in grid.symbols)
        or not (witness.is_input(symbol) or witness.is_compile_time(symbol))
    ]
    if any(
        part.op in ("%", "&", "min") and block in part.symbols
        for _, index, _ in checks
        for part in terms.subterms(index)
    ):
        return Comparison(site.span, reason="the kernel's index does not grow steadily with the block index")
    if one_sided:
        return Comparison(site.span, reason=f"the relation of `{one_sided[0].label}` to the launch is not known")
    given = terms.all_of([launch.on_host(preconditions(*launch.call)), launch.on_device(asserted_before(node, kernel))])
    found = witness.find_for_any_constants(claim, given, prefer=apply(">", grid, ZERO))
    if found is None:
        return Comparison(site.span)
    if _may_handle_the_rest(launch, kernel, extent):
        return Comparison(site.span, reason="the grid falls short, but other code may handle the remainder")
    covered, needed = found.of(start) or 0, found.of(extent) or 0
    return Comparison(
        site.span,
        Mismatch(
            "grid", covered, needed, found, definition(site), kernel.source.span(node), site.span, assumed_of(found)
        ),
    )


def _may_handle_the_rest(launch: Launch, kernel: Frame, extent: Term) -> bool:
    """Whether either side takes a remainder of the extent, or another launch starts where this grid ends."""
    host = launch.call.frame
    inputs = {symbol for symbol in extent.symbols if witness.is_input(symbol)}
    for frame in (host, kernel):
        for node in nodes.descendants(frame.owner.body if frame.owner else None, ["binary_expression"]):
            if (
                nodes.operator(node) in ("%", "-", "&")
                and len((term := launch.on_host(values.value(node, frame))).args) == 2
            ):
                whole, taken = term.args
                is_rest = (
                    whole.symbols
                    and whole.symbols <= extent.symbols
                    and (term.op != "-" or not inputs.isdisjoint(taken.symbols))
                )
                in_check = any(nodes.contains(test, node) for test in _asserted(frame))
                if is_rest and not in_check and (whole == extent or frame is kernel):
                    return True
    others = [other for other in launches(host.source) if other.call.frame is host and other is not launch]
    passed = [values.value(node, host) for other in others for node in nodes.arguments(other.call.node)]
    return any(part == launch.extent(0, axis) and part.symbols for part in terms.subterms(*passed) for axis in "xyz")


def _asserted(frame: Frame) -> list[Node]:
    spans = [each.span for each in assertions(frame.source)]
    body = frame.owner.node if frame.owner else None
    return [
        node
        for _, start, end in spans
        if body and body.start_byte < start < body.end_byte and (node := body.descendant_for_byte_range(start, end))
    ]
