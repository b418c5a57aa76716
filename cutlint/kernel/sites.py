"""Where a reader looks for an effect, and what a reader calls its barrier."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from cutlint.flow.effects import Effect
from cutlint.flow.store import Step
from cutlint.syntax.directives import macros_in
from cutlint.syntax.source import Source, Span
from cutlint.values import terms
from cutlint.values.terms import Const, Symbol, Term

_WRAPPER = 400  # bytes of a body that does one thing
_ASM_WRAPPER = 1200  # if that is to run some PTX
_RECEIVER = re.compile(r"(\w+)(?:\[.*?\]|\(\))*(?:\.|->)(?:template )?\w+\(")


def site_of(effect: Effect) -> Span:
    """The outermost call in a chain of functions that do nothing else. A use of CUTLASS stands outside CUTLASS."""
    site = effect.span
    is_in_cutlass = all(each.source.is_cutlass for each in effect.calls[1:] or effect.calls)
    is_asm = site.source.code.startswith((b"asm", b"__asm"), site.start)
    for frame in effect.frame.outward():
        function = frame.function
        is_library = site.source.is_model or (site.source.is_cutlass and not is_in_cutlass)
        is_thin = function.item is not None and function.size < (_ASM_WRAPPER if is_asm else _WRAPPER)
        if frame.call is None or not (is_library or (is_thin and not _has_a_loop(effect, function.extent))):
            break
        site, is_asm = frame.call, False
    return site


def _has_a_loop(effect: Effect, body: Span | None) -> bool:
    """Whether a function repeats an effect, other than to spin on it or to initialise an array."""
    is_plain = getattr(effect, "operation", "") == "init" or getattr(effect, "answer", None)
    return not is_plain and any(body and each.span and body.contains(each.span) for each in effect.loops)


def nearest_in(source: Source, effect: Effect) -> Span | None:
    """The last place in a file on the way to an effect."""
    return next((each for each in reversed(effect.calls) if each.source is source), None)


def cited(span: Span) -> str:
    """A place as a message names it. The message may stand in another file."""
    return f"{os.path.basename(span.source.path)}:{span.line}"


def cited_test(step: Step) -> str:
    return f"the test at {cited(step.span)}" if step.span else "a test"


def macro_behind(span: Span) -> Span | None:
    """The body of the file's own macro whose use a span is."""
    name = re.match(r"\w+", span.text)
    earlier = [each for each in macros_in(span.source.raw) if name and each.name == name[0] and each.end < span.start]
    return Span(span.source, earlier[-1].start, earlier[-1].end) if earlier else None


def spelled_name(effect: Effect, address: Term) -> str:
    """What the code calls an mbarrier or its pipeline: the object whose method it calls, if it calls one."""
    match = _RECEIVER.search(site_of(effect).text.partition("(")[0] + "(")
    return match[1] if match else name_of(address)


def name_of(address: Term) -> str:
    """The member or the variable that an mbarrier is, or is an element of; else its offset in shared memory."""
    base, *offsets = terms.addends(address)
    if base.op == "&":
        return name_of(base.args[0])
    while isinstance(base, Symbol) and base.base and not base.step.isidentifier():
        base = base.base
    if isinstance(base, Symbol) and base.key == "dynamic":
        fixed = [each for each in offsets if all(symbol.origin in ("template", "build") for symbol in each.symbols)]
        total = sum(each.value for each in fixed if isinstance(each, Const))
        parts = [*(repr(each) for each in fixed if each.has_symbols), *([str(total)] if total else [])]
        return " + ".join([base.name, *(["…"] if len(parts) > 2 else []), *parts[-2:]])
    return base.name if isinstance(base, Symbol) else repr(base)


def beside(effect: Effect, others: Iterable[Effect]) -> Span:
    """An effect's place in the innermost function that leads to the others too, or in a lambda of that function."""
    shared = set(effect.frame.outward()).intersection(*(each.frame.outward() for each in others))
    functions = [frame.function for frame in effect.frame.outward() if frame in shared] or [effect.frame.root.function]
    bodies = [each.extent for each in functions if each.item and each.extent]
    body = next((each for each in bodies if functions[0].item or each.contains(functions[0].span)), None)
    return next((call for call in reversed(effect.calls) if body and body.contains(call)), effect.span)
