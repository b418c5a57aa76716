"""Takes a marked offset or size apart: what is added up in 64 bits, and what was multiplied in 32 before that."""

from __future__ import annotations

import re
from typing import NamedTuple

from cutlint.flow import memory
from cutlint.flow.effects import Effect
from cutlint.flow.evaluator import Trace
from cutlint.flow.widths import Offset, Product, Widening, is_marked
from cutlint.kernel import buffers, launches, search
from cutlint.kernel.instances import Case
from cutlint.kernel.magnitudes import Setting, degree, plain, rounds
from cutlint.kernel.model import model_of
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, Span, remembered
from cutlint.values import terms
from cutlint.values.substitution import Binding
from cutlint.values.terms import MARKED, ONE, UNSET, WRAPS, Term

_MULTIPLIES = re.compile(rb"(?<!char|void|onst|auto|turn)(?<=[\w)\]>}])\s*(?:\*=?\s*[\w(*]|<<\s*[\dk(])|numel|nbytes")
_WIDE = re.compile(rb"64|size|long|Long|ptrdiff|index_t|[sS]tride|[aA]lloc|numel")
_MOST_CASES = 4
_MOST_ADDENDS = 64


class Addend(NamedTuple):
    """A part of a sum. It is multiplied by `scale` in 64 bits, after its `widening` if it has one."""

    term: Term
    scale: Term = ONE
    widening: Widening | None = None

    @property
    def degree(self) -> int:
        return degree(self.term) + degree(self.scale)


def addends(total: Term) -> list[Addend]:
    """Those of a value of 64 bits, in the order in which they are written. Each arm of a choice is among them."""
    found: list[Addend] = []
    pending = [Addend(total)]
    while pending and len(found) < _MOST_ADDENDS:
        term, scale, _ = current = pending.pop()
        if isinstance(term.key, Widening):
            found.append(Addend(term.args[0], scale, term.key))
        elif term.op == "*" and is_marked(term):
            sides = [(own, other) for own, other in (term.args, term.args[::-1]) if is_marked(own)]
            pending += [Addend(own, terms.apply("*", scale, other)) for own, other in reversed(sides)]
        elif term.op in ("/", ">>") and is_marked(term.args[0]) and not degree(term.args[1]):
            pending.append(Addend(term.args[0], scale))
        elif parts := _summed(term):
            pending += [Addend(each, scale) for each in reversed(parts)]
        else:
            found.append(current)
    return found


def _summed(term: Term) -> tuple[Term, ...]:
    if term.op in ("+", "-", "max", "sum"):
        return term.args
    return term.args[1:] if term.op == "select" else term.args[:1] if term.op in WRAPS else ()


class Multiplied(NamedTuple):
    """A product in at most 32 bits, and the sum that it is a part of before anything is divided or subtracted."""

    product: Product
    term: Term
    total: Term

    @property
    def limit(self) -> int:
        integer = self.product.integer
        return int(integer.values.high) if integer else 2**31 - 1

    @property
    def inner(self) -> list[Product]:
        """Itself, and the products that it is made of."""
        return [each.key for each in terms.subterms(self.term) if isinstance(each.key, Product)]

    def site(self, user: Effect, source: Source) -> Span | None:
        """A helper's product is put down to the caller that uses it, and a helper's use to the caller's product."""
        outer = min(user, self.product, key=lambda each: each.frame.depth)
        if outer.span.source is not source:
            return None
        return next((each.span for each in self.inner if each.span.source is source), outer.span)


def products(narrow: Term) -> list[Multiplied]:
    """The outermost products that a narrow value grows with."""
    found: dict[Term, Multiplied] = {}
    pending, seen = [(narrow, narrow)], set()
    while pending:
        term, total = pending.pop()
        if term in seen or not is_marked(term):
            continue
        seen.add(term)
        if isinstance(term.key, Product) and rounds(plain(term)):
            pending += [(each, each) for each in term.key.term.args]
        elif isinstance(term.key, Product):
            found[term] = Multiplied(term.key, term, total)
        elif term.op == "+" or term.op in WRAPS:
            pending += [(each, total) for each in reversed(term.args)]
        elif term.op != MARKED:
            parts = term.args[:1] if term.op in ("/", ">>") else _summed(term)
            pending += [(each, each) for each in reversed(parts)]
    return list(found.values())


def is_on_chip(offset: Offset) -> bool:
    """Whether a pointer is into shared memory, or into a thread's own array."""
    base = memory.split(offset.pointer)[0]
    is_local = base is UNSET or base.op in ("within", "address")
    return is_local or memory.is_shared(offset.pointer) or buffers.is_in("shared", offset.pointer)


class Run(NamedTuple):
    """A function's effects with their marks, and what is known of its callers."""

    trace: Trace
    cases: list[Case]
    is_device: bool

    def settings(self, at: Effect) -> list[Setting]:
        """One for each of a few launches that reach an effect."""
        cases = {case.launch: case for case in reversed(self.cases) if case.reaches(at)}
        chosen = [*reversed(cases.values())][:_MOST_CASES] or [Case(Binding({}))]
        return [Setting(at, self.trace, each) for each in chosen]


@remembered
def runs_of(source: Source) -> list[Run]:
    """The file's functions that multiply or cut sizes. Kernels and launches are looked for only where that matters."""
    model = model_of(source)
    items = [each for each in source.outline.everything() if each.is_function and not each.inner]
    items = [each for each in items if _has(_MULTIPLIES, source, each)]
    on_host = [each for each in items if not search.is_device_code(source, each)]
    on_device = [each for each in items if search.is_device_code(source, each)]
    sizing = [e for e in on_host if _has(_WIDE, source, e, e.start) or search.has_words(source, e, launches.WORDS)]
    found = [Run(model.trace(each, "host widths"), [], False) for each in model.functions(sizing)]
    alone = [Run(model.trace(each, "own widths"), [], True) for each in model.functions(on_device)]
    suspect = {run.trace.function.item for run in alone if any(_is_suspect(each) for each in run.trace.effects)}
    found += [run for run in alone if run.trace.function.item not in suspect]
    kernels = model.running([each for each in on_device if each in suspect], "widths")
    return [*found, *(Run(trace, kernel.cases, True) for kernel in kernels for trace in kernel.traces)]


def _has(pattern: re.Pattern[bytes], source: Source, item: Item, start: int | None = None) -> bool:
    return bool(pattern.search(source.code, item.brace if start is None else start, item.end))


def _is_suspect(effect: Effect) -> bool:
    return isinstance(effect, Product) and degree(effect.term) > 0
