"""Takes a marked offset or size apart: what is added up in 64 bits, and what was multiplied in 32 before that."""

from __future__ import annotations

from typing import NamedTuple

from cutlint.flow import memory
from cutlint.flow.effects import Effect
from cutlint.flow.widths import Offset, Product, Widening, is_marked
from cutlint.kernel import buffers
from cutlint.kernel.magnitudes import degree, plain, rounds
from cutlint.syntax.source import Source, Span
from cutlint.values import terms
from cutlint.values.terms import MARKED, ONE, UNSET, WRAPS, Term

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
