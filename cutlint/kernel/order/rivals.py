"""Which pairs of touches are worth comparing. To compare all would cost the square of an unrolled kernel's length."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from cutlint.kernel import threads
from cutlint.kernel.order.links import Link
from cutlint.kernel.order.touches import Touch

_FEW = 100  # pairs with a store, which cost less than to list the cells of all touches


class _Sharers(NamedTuple):
    """The threads that share some cell of a touch with another thread, where one of them may write it."""

    threads: int
    are_in_warps: bool  # no such cell is shared between two warps

    def all_pass(self, link: Link) -> bool:
        is_enough = link.kind == "meeting" or (link.kind == "warp" and self.are_in_warps)
        return link.is_sure and is_enough and not self.threads & ~link.threads


def pairs(touches: Sequence[Touch], links: Sequence[Link]) -> Iterator[tuple[Touch, Touch]]:
    """Each touch of one memory, with itself and the earlier ones, latest first.

    One whose cells are known drops out once all who share them have met, but for touches whose cells are not.
    """
    stores = sum(each.use.is_store for each in touches)
    sharers = _sharers(touches) if stores * len(touches) > _FEW else {}
    ahead, live = deque(links if sharers else ()), list[Touch]()
    for count, second in enumerate(touches if stores else (), 1):
        while ahead and ahead[0].beat.position < second.position:
            link = ahead.popleft()
            live = [each for each in live if not (each in sharers and _is_settled(each, sharers[each], link))]
        if second not in sharers or sharers[second].threads:
            live.append(second)
        yield from ((first, second) for first in reversed(live if second in sharers else touches[:count]))


def _is_settled(touch: Touch, sharers: _Sharers, link: Link) -> bool:
    return touch.position < link.beat.position and sharers.all_pass(link)


def _sharers(touches: Sequence[Touch]) -> dict[Touch, _Sharers]:
    known = [each for each in touches if not (each.use.tensor or each.use.queue) and each.is_known]
    users: dict[int, int] = {}
    for touch in known:
        for cell, own in touch.cells.items():
            users[cell] = users.get(cell, 0) | own
    written = set[int]().union(*(each.cells for each in known if each.use.is_store))
    shared = {cell: users[cell] for cell in written if users[cell].bit_count() > 1}
    return {each: _of_groups({*map(shared.__getitem__, shared.keys() & each.cells.keys())}) for each in known}


def _of_groups(groups: set[int]) -> _Sharers:
    return _Sharers(reduce(or_, groups, 0), all(len(threads.warps(each)) == 1 for each in groups))
