"""Which threads have learnt, through barriers, that another has come to some point."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

from cutlint.flow.effects import Access
from cutlint.flow.geometry import WARP
from cutlint.kernel import buffers, threads
from cutlint.kernel.effects import Barrier, BulkCopy, ClusterArrival, MBarrier, Pipeline, Sync
from cutlint.kernel.execution import lanes
from cutlint.kernel.execution.lanes import Lanes
from cutlint.kernel.order import signals
from cutlint.kernel.order.beats import Beat

_ANY, _GLOBAL = "any barrier", "a flag in global memory"
Kind = Literal["warp", "meeting", "handshake"]


class Link(NamedTuple):
    """A beat that orders threads. Those of a meeting are all that its barrier waits for."""

    beat: Beat
    kind: Kind
    threads: int
    is_sure: bool
    gives: Hashable = None  # the barrier on which they arrive
    takes: Hashable = None  # and that on which they wait


class Links:
    """Counts the phases of the hardware barriers whose users are the same each time. An mbarrier's are not counted."""

    def __init__(self, beats: Sequence[Beat]) -> None:
        self._turns: dict[tuple[Hashable, int], int] = {}
        users: dict[Hashable, list[tuple[Beat, int]]] = {}
        for beat in (each for each in beats if isinstance(each.effect, Barrier) and signals.releases(each.effect)):
            for barrier, comers in _barriers(beat):
                users.setdefault(barrier, []).append((beat, comers))
        self._regular = set() if _ANY in users else {barrier for barrier, own in users.items() if _is_regular(own)}

    def of(self, beat: Beat) -> list[Link]:
        effect, is_sure = beat.effect, beat.threads == beat.possible
        if signals.is_in_a_warp(effect):
            return [Link(beat, "warp", beat.possible, is_sure)]
        if isinstance(effect, Access) and not buffers.is_in("shared", effect.address):
            polls = not effect.is_store or (effect.manner == "atomic" and beat.moment.loop is not None)
            return [Link(beat, "handshake", beat.possible, False, effect.is_store and _GLOBAL, polls and _GLOBAL)]
        if signals.may_order(effect) or isinstance(effect, Access):  # a flag
            return [Link(beat, "meeting", beat.possible, False, _ANY, _ANY)]
        if isinstance(effect, BulkCopy) and effect.barriers:  # a wait for its bytes ends only after it has been started
            return [Link(beat, "handshake", comers, False, barrier) for barrier, comers in _barriers(beat)]
        gives, takes = signals.releases(effect), signals.acquires(effect)
        found = []
        for barrier, comers in _barriers(beat) if gives or takes else ():
            key = None if _is_complete(beat, comers) else barrier
            if key in self._regular:
                self._turns[key, comers] = self._turns.get((key, comers), 0) + 1
                key = _Phase(key, self._turns[key, comers])
            kind: Kind = "meeting" if signals.meets(effect) else "handshake"
            found.append(Link(beat, kind, comers, is_sure and barrier != _ANY, gives and key, takes and key))
        return found


class _Phase(NamedTuple):
    barrier: Hashable
    number: int


def _is_regular(uses: list[tuple[Beat, int]]) -> bool:
    groups = {comers for _, comers in uses}
    total = sum(each.bit_count() for each in groups)
    is_sure = all(beat.threads == beat.possible and not beat.doubts for beat, _ in uses)
    return is_sure and sum(groups).bit_count() == total and all(_count(beat) == total for beat, _ in uses)


def _barriers(beat: Beat) -> list[tuple[Hashable, int]]:
    effect = beat.effect
    if isinstance(effect, Barrier | MBarrier | BulkCopy):
        named = [effect.barrier.term] if isinstance(effect, Barrier) else signals.mbarriers_of(effect)
        found = [group for each in named for group in lanes.groups(beat.of(each), beat.possible)]
        return [(_ANY if number is None else ("at", lanes.offset_of(number)), own) for number, own in found]
    if isinstance(effect, Pipeline) and signals.is_a_turn(effect):  # each group waits for the one before it
        return [(_ANY, own) for _, own in lanes.groups(beat.of(signals.whose_turn(effect)), beat.possible)]
    is_of_block = isinstance(effect, Sync) and effect.scope == "block"
    key = ("at", 0) if is_of_block else "cluster" if isinstance(effect, Sync | ClusterArrival) else _ANY
    return [(_ANY if isinstance(effect, Pipeline) else key, beat.possible)]


def _count(beat: Beat) -> Lanes:
    count = beat.effect.count if isinstance(beat.effect, Barrier) else None
    return beat.of(count.term) if count else beat.moment.world.block.size


def _is_complete(beat: Beat, comers: int) -> bool:
    return signals.meets(beat.effect) and _count(beat) in (
        comers.bit_count(),
        threads.in_whole_warps(comers).bit_count(),
    )


class Knowledge:
    """Within a stretch that has no barrier for the whole block.

    A handshake whose phase is not known only makes an order possible.
    """

    def __init__(self, links: Sequence[Link], size: int) -> None:
        self._links = links
        self._groups = [(2**WARP - 1) << start for start in range(0, size, WARP)]
        for mask in {each.threads for each in links}:
            self._groups = [part for each in self._groups for part in (each & mask, each & ~mask) if part]
        self._links_at = {
            group: [each.beat.position for each in links if each.threads & group] for group in self._groups
        }
        self._learnt: dict[tuple[int, int, bool], list[tuple[int, int]]] = {}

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
            self._learnt[key] = self._spread(*key)
        learnt = self._learnt[key]
        return learnt[bisect_left(learnt, (before,)) - 1][1]

    def _spread(self, group: int, start: int, is_sure: bool) -> list[tuple[int, int]]:
        """All who have been told, from each position on. A wait may stand earlier in the text, so it takes passes."""
        links = [each for each in self._links if each.is_sure or not is_sure]
        given: dict[Hashable, Link] = {}
        count = -1
        while count < len(given):
            count, found, known = len(given), [(-1, 0)], 0
            for link in links:
                known |= group if link.beat.position >= start else 0
                if link.threads & ~found[-1][1] and (told := _told(link, known, given)):
                    known |= told
                    found.append((link.beat.position, found[-1][1] | told))
                if link.gives and link.threads & known and (isinstance(link.gives, _Phase) or not is_sure):
                    given.setdefault(link.gives, link)
        return found


def _told(link: Link, known: int, given: dict[Hashable, Link]) -> int:
    if link.takes and _is_answered(link, given):
        return link.threads
    if link.kind == "warp":
        return link.threads & threads.in_whole_warps(link.threads & known)
    return link.threads if link.kind == "meeting" and link.threads & known else 0


def _is_answered(wait: Link, given: dict[Hashable, Link]) -> bool:
    """A thread cannot wait for what it will only do later."""
    arrivals = given.values() if wait.takes == _ANY else [given[each] for each in (wait.takes, _ANY) if each in given]
    return any(each.beat.position < wait.beat.position or not each.threads & wait.threads for each in arrivals)
