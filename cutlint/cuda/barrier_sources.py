"""Where a barrier site's id comes from, for telling the user."""

from __future__ import annotations

from collections.abc import Iterator

from cutlint.cuda.barrier_ids import Overflow
from cutlint.cuda.barriers import Site, Use
from cutlint.cxx import names
from cutlint.cxx.frames import Expression
from cutlint.semantics import values
from cutlint.syntax import nodes
from cutlint.syntax.source import Span
from cutlint.values import terms, witness
from cutlint.values.terms import Const

_LISTS = ("argument_list", "initializer_list", "parameter_list", "template_argument_list")
_REASONS = {
    "parameter": "the id depends on the parameter `{}`, which no caller in this file binds",
    "member": "the id depends on the member `{}`, which no constructor call in this file sets",
    "template": "the id depends on the template argument `{}`, which nothing in this file binds",
    "thread": "the id depends on `{}`, and the number of threads is not known",
    "iteration": "the id depends on the loop counter `{}`, whose bound is not known",
}


def _arguments(site: Site) -> list[Expression]:
    node, frame = site.place
    if node.type == "gnu_asm_expression":
        given = [
            value
            for each in nodes.descendants(node, ["gnu_asm_input_operand"])
            if (value := nodes.field(each, "value"))
        ]
    else:
        given = [
            each
            for listing in nodes.descendants(node, _LISTS)
            if nodes.enclosing(listing, _LISTS) == nodes.enclosing(node, _LISTS)
            for each in listing.named_children
        ]
    return [Expression(each, frame) for each in given]


def threads_as_written(site: Site, use: Use) -> int | str | None:
    """The thread count: a number, or else the argument that supplies it. None is the whole block."""
    threads = use.threads
    if threads is None or isinstance(threads, Const):
        return threads.value if threads else None
    passed = threads.args[0] if threads.op == "unsigned" else threads
    written = (each.span.text for each in _arguments(site) if values.value(*each) in (threads, passed))
    return next(written, passed.label if isinstance(passed, terms.Symbol) else "?")


def argument(site: Site, use: Use) -> Expression:
    """The argument or operand that supplies the id; the whole site if no single one does."""
    candidates = _arguments(site)
    offsets = [
        (offset, values.value(*each) == use.threads, -position)
        for position, each in enumerate(candidates)
        if (offset := offset_of(each, use)) is not None
    ]
    usual = [(offset not in (0, 5, 6, 8), is_count, position) for offset, is_count, position in offsets if offset >= 0]
    if not usual and use.barrier.symbols:
        usual = [
            (False, False, -position)
            for position, each in enumerate(candidates)
            if values.value(*each).symbols & use.barrier.symbols
        ]
    return candidates[-min(usual)[2]] if usual else site.place


def added_to(given: Expression, use: Use) -> int:
    """What is added to an argument on its way to the hardware."""
    return max(0, offset_of(given, use) or 0)


def offset_of(given: Expression, use: Use) -> int | None:
    passed = values.value(*given)
    if isinstance(passed, Const):
        return use.barrier.value - passed.value if isinstance(use.barrier, Const) else None
    at_zero = terms.substitute(use.barrier, {passed: terms.ZERO})
    return at_zero.value if isinstance(at_zero, Const) and at_zero != use.barrier else None


def definitions(given: Expression, depth: int = 3) -> Iterator[Span]:
    """The initialisers, enumerators and macros behind the names in an id."""
    for word in nodes.descendants(given.node if depth else None, ("identifier", "type_identifier")):
        name = nodes.whole_name(word)
        for inside in names.expansions(nodes.text(word), word, given.frame):
            if inside.owner and inside.owner.body and inside.owner.body.named_children:
                yield inside.source.span(inside.owner.body.named_children[0])
        for declaration, frame, _ in names.resolve(name, given.frame) if name.type in nodes.NAMES else []:
            if declaration.kind in ("variable", "enumerator") and not declaration.source.is_cutlass:
                yield declaration.source.span(declaration.initializer or declaration.name_node)
                if declaration.initializer and declaration.kind == "variable":
                    yield from definitions(Expression(declaration.initializer, frame), depth - 1)


def route_end(use: Use) -> list[tuple[Span, str]]:
    """The instruction that a wrapper of the project's own leads to."""
    is_worth_showing = use.route and not use.instruction.source.is_cutlass
    return [(use.instruction, "the id reaches the hardware here")] if is_worth_showing else []


def choices(found: Overflow) -> list[str]:
    return [
        f"this happens in round {value + 1} of the loop over `{symbol.label}`"
        if symbol.origin == "iteration"
        else f"this happens when {symbol.label} is {value}"
        for symbol, value in found.choices.items()
    ]


def why_unknown(use: Use) -> str:
    symbols = terms.symbols_in(use.barrier)
    if not symbols:
        return "the id is negative"
    symbol = min(symbols, key=lambda each: each.origin in ("thread", "build"))
    if symbol.is_a("overload"):
        return f"it is not known {symbol.label}"
    if witness.is_compile_time(symbol) and symbol.origin != "template":
        return f"the id depends on `{symbol.label}`, whose definition was not found"
    return _REASONS.get(symbol.origin, "the id depends on the run-time value `{}`").format(symbol.label)
