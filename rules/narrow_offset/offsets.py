"""The narrow offsets that grow with the problem, and the totals that are cut."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from cutlint.api import Effect, Source, Span
from cutlint.flow import memory
from cutlint.flow.effects import next_value
from cutlint.flow.geometry import BLOCK
from cutlint.flow.widths import Cut, Offset, is_marked
from cutlint.kernel import buffers, sums
from cutlint.kernel.magnitudes import degree, is_a_total, plain
from cutlint.kernel.marked_runs import Run
from cutlint.kernel.sums import Addend, Multiplied
from cutlint.values import terms
from cutlint.values.provenance import dependencies
from cutlint.values.terms import Symbol, Term


class Narrow(NamedTuple):
    offset: Offset
    multiplied: Multiplied
    site: Span
    doubt: str


def by_buffer(run: Run, source: Source) -> list[list[Narrow]]:
    """In each list the product with the most extents comes first."""
    found: dict[Hashable, dict[Term, Narrow]] = {}
    for offset in run.trace.effects if run.is_device else ():
        if isinstance(offset, Offset) and is_marked(offset.count) and not sums.is_on_chip(offset):
            base = memory.split(offset.pointer)[0]
            buffer = base if getattr(base, "step", "") == "[]" else buffers.buffers(offset.pointer) or base
            for each in _narrow(run, offset, source):
                found.setdefault(buffer, {}).setdefault(each.multiplied.term, each)
    return [sorted(each.values(), key=lambda own: -degree(own.multiplied.term)) for each in found.values()]


def _narrow(run: Run, offset: Offset, source: Source) -> Iterator[Narrow]:
    is_wide = offset.integer is not None and offset.integer.bits > 32
    addends = sums.addends(offset.count) if is_wide else [Addend(offset.count)]
    wide = max((each.degree for each in addends if is_wide and not each.widening), default=0)
    for addend in (each for each in addends if each.widening or not is_wide):
        for multiplied in (each for each in sums.products(addend.term) if degree(each.term)):
            site = multiplied.site(offset, source)
            if site and (_grows(multiplied.term) or not run.trace.function.is_kernel):
                yield Narrow(offset, multiplied, site, _doubt(run, multiplied, degree(addend.scale), wide))


def _doubt(run: Run, multiplied: Multiplied, scale: int, wide: int) -> str:
    if multiplied.product.integer is None:
        return "the type of a factor is not known"
    if not run.trace.function.is_kernel and dependencies(multiplied.term).isdisjoint(BLOCK.values()):
        return "no kernel is seen to give it a block's index"
    if scale:
        return "it is scaled after it is widened, so it may be a count of rows that stays small"
    return "it may be an inner term, since the sum has a 64-bit one" if wide >= max(2, degree(multiplied.term)) else ""


def _grows(term: Term) -> bool:
    return any(each in BLOCK.values() or each.step == "[]" for each in dependencies(term))


def cuts(run: Run, source: Source) -> list[Cut]:
    """Of totals: on the host all, and on the device those that become an offset. One extent is taken to fit."""
    found = _in_offsets(run) if run.is_device else [each for each in run.trace.effects if not each.frame.depth]
    own = [each for each in found if isinstance(each, Cut) and each.span.source is source and each.target.bits == 32]
    return [each for each in own if is_a_total(each.term) or is_a_running_sum(each.term)]


def _in_offsets(run: Run) -> list[Effect]:
    counts = [each.count for each in run.trace.of(Offset) if not sums.is_on_chip(each)]
    found = [each.key for each in terms.subterms(*counts) if isinstance(each.key, Cut)]
    return [each for each in found if _grows(each.term) and degree(each.term) > 1]


def is_a_running_sum(term: Term) -> bool:
    """Whether a loop adds products of extents up in it."""
    own = plain(term)
    if not (isinstance(own, Symbol) and own.is_from_a_loop and own.key[2]):
        return False
    following = next_value(own) or own
    return any(each.op == "*" and degree(each) for each in terms.addends(plain(following)))
