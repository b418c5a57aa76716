"""Which threads have learnt, through barriers, that another has come to some point, or that a TMA load has landed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from functools import reduce
from operator import and_, or_

from cutlint.kernel import threads
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.links import ANY, Link, Phase

_Learnt = list[tuple[int, int]]  # all who have been told, from each position on
_Given = dict[Hashable, dict[int, Link]]  # for each barrier, the first arrival of each set of threads that knows


class Knowledge:
    """Within a stretch that has no barrier for the whole block.

    A handshake whose phase is not known only makes an order possible.
    """

    def __init__(self, links: Sequence[Link], size: int) -> None:
        self._links = links
        self._groups = threads.alike({each.threads for each in links}, size)
        self._links_at = {
            group: [each.beat.position for each in links if each.threads & group] for group in self._groups
        }
        self._learnt: dict[tuple[int, int, bool], _Learnt] = {}
        self._landed: dict[tuple[Beat, bool], list[_Learnt]] = {}

    def groups(self, among: int) -> list[int]:
        """Threads of one warp that take part in the same links."""
        return [each & among for each in self._groups if each & among]

    def informed(self, group: int, since: int, before: int, is_sure: bool) -> int:
        """The threads that know, before one position, what a group did before another."""
        whole = next(each for each in self._groups if each & group)
        positions = self._links_at[whole]
        following = bisect_right(positions, since)  # nobody is told before the group's next link
        if following == len(positions):
            return 0
        key = (whole, positions[following], is_sure)
        if key not in self._learnt:
            self._learnt[key] = self._spread(*key, {})
        return _before(self._learnt[key], before)

    def landed(self, load: Beat, before: int, is_sure: bool) -> int:
        """The threads that know, before a position, that a load has ended. To have started it tells nothing."""
        if (load, is_sure) not in self._landed:
            own = (each for each in self._links if each.beat is load and (each.is_sure or not is_sure))
            self._landed[load, is_sure] = [
                self._spread(0, 0, is_sure, {each.gives: {each.threads: each}}) for each in own
            ]
        found = [_before(each, before) for each in self._landed[load, is_sure]]
        return reduce(and_ if is_sure else or_, found or [0])

    def _spread(self, group: int, start: int, is_sure: bool, given: _Given) -> _Learnt:
        """A wait may stand earlier in the text than the arrival that ends it, so this takes passes."""
        links = [each for each in self._links if each.is_sure or not is_sure]
        count = -1
        while count < (size := sum(map(len, given.values()))):
            count, found, known = size, [(-1, 0)], 0
            for link in links:
                known |= group if link.beat.position >= start else 0
                if link.threads & ~found[-1][1] and (told := _told(link, known, given)):
                    known |= told
                    found.append((link.beat.position, found[-1][1] | told))
                if link.gives and link.threads & known and (isinstance(link.gives, Phase) or not is_sure):
                    given.setdefault(link.gives, {}).setdefault(link.threads, link)
        return found


def _before(learnt: _Learnt, position: int) -> int:
    return learnt[bisect_left(learnt, (position,)) - 1][1]


def _told(link: Link, known: int, given: _Given) -> int:
    if link.takes and _is_answered(link, given):
        return link.threads
    if link.kind == "warp":
        return link.threads & threads.in_whole_warps(link.threads & known)
    return link.threads if link.kind == "meeting" and link.threads & known else 0


def _is_answered(wait: Link, given: _Given) -> bool:
    """A thread cannot wait for what it will only do later."""
    keys = [wait.takes] if isinstance(wait.takes, Phase) else given if wait.takes == ANY else [wait.takes, ANY]
    arrivals = (link for each in keys if each in given for link in given[each].values())
    return any(each.beat.position < wait.beat.position or not each.threads & wait.threads for each in arrivals)
