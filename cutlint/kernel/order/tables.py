"""Accesses whose index is data, as in a histogram. Wherever one falls, it meets a pass over its whole table."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial, reduce
from itertools import count, takewhile

from cutlint.flow.effects import Access
from cutlint.kernel.execution import lanes
from cutlint.kernel.order import loaded
from cutlint.kernel.order.touches import Touch
from cutlint.values import terms


def cells_of(lookup: Touch, filling: Touch, stores: Collection[Touch]) -> list[int]:
    """The cells that a lookup can mean, if `filling` has them all: the next one is never written, so holds nothing."""
    parts = terms.addends(lookup.use.address)
    fixed = [each for each in parts if not loaded.is_data(each)]
    start = lookup.beats[0].of(reduce(partial(terms.apply, "+"), fixed)) if 0 < len(fixed) < len(parts) else None
    if not (isinstance(start, int) and lanes.is_address(start)):
        return []
    found = [*takewhile(filling.cells.__contains__, count(start // filling.grain))]
    own = [each for each in stores if each.use.memory == filling.use.memory and not each.use.is_apart_from(filling.use)]
    is_whole = bool(found) and not any(found[-1] + 1 in each.cells for each in own)
    return found if is_whole and (filling.use.is_store or _counts_in(lookup, found[-1], own)) else []


def _counts_in(lookup: Touch, cell: int, stores: Collection[Touch]) -> bool:
    """An atomic needs a cell that has been set. A plain store may go to any other, so a pass that reads may miss it."""
    is_atomic = isinstance(lookup.effect, Access) and lookup.effect.manner == "atomic"
    return is_atomic and any(cell in each.cells for each in stores)
