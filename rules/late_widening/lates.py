"""The products that are widened too late, by the sum that they end up in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, get_args

from cutlint.flow.widths import Widening
from cutlint.kernel import sums
from cutlint.kernel.magnitudes import degree, has_an_index
from cutlint.kernel.marked_runs import Run
from cutlint.kernel.sums import Addend, Multiplied
from cutlint.values import terms
from cutlint.values.terms import Term

from .sinks import Fate, Sink, sinks


class Late(NamedTuple):
    """A narrow product, which is widened and then multiplied by `scale`."""

    multiplied: Multiplied
    widening: Widening
    scale: Term

    @property
    def degree(self) -> int:
        return degree(self.multiplied.term)

    @property
    def is_cast(self) -> bool:
        return self.widening.written is not None and self.widening.span.contains(self.multiplied.product.span)

    @property
    def is_a_count_of_rows(self) -> bool:
        """Whether it is scaled by an extent afterwards, so that it is far smaller than the offset."""
        is_a_volume = self.degree > 2 and not has_an_index(self.multiplied.term)
        return degree(self.scale) > 0 and not is_a_volume


class Sum(NamedTuple):
    """`lates` has the likeliest to wrap first. `wide_degree` is the highest among the addends that are safe."""

    sink: Sink
    lates: list[Late]
    wide_degree: int = 0


def sums_of(run: Run) -> Iterator[Sum]:
    """Each late product once, in the largest sum that needs it. A cast says by itself that 64 bits are wanted."""
    found = sorted(map(_sum, sinks(run)), key=lambda each: -len(each.lates))
    needed, small, unknown, held = ([each for each in found if each.sink.fate == fate] for fate in get_args(Fate))
    casts = (each for each in run.trace.of(Widening) if each.written)
    alone = [_sum(Sink(each.marked, "unknown")) for each in casts]
    done: set[Term] = set()
    for total in (*needed, *small, *map(_casts_in, (*unknown, *held, *alone)), *unknown):
        if lates := [each for each in total.lates if each.multiplied.term not in done]:
            done.update(each.multiplied.term for each in lates)
            yield total._replace(lates=lates)


def _casts_in(total: Sum) -> Sum:
    return Sum(Sink(total.sink.term, "needs", "a value"), [e for e in total.lates if e.is_cast], total.wide_degree)


def _lates(addend: Addend) -> list[Late]:
    widening = addend.widening
    return [Late(each, widening, addend.scale) for each in sums.products(addend.term)] if widening else []


def _sum(sink: Sink) -> Sum:
    """A layout's offset starts or ends with its innermost coordinate, bare. The outermost is at the other end."""
    addends = sums.addends(sink.term)
    lates = [each for addend in addends for each in _lates(addend)]
    first = terms.addends(addends[0].term)[0]
    ordered = lates[::-1] if not sums.products(first) and degree(first) < 2 else lates
    wide = [each.degree for each in addends if not each.widening]
    return Sum(sink, sorted(ordered, key=lambda each: -each.degree), max(wide, default=0))
