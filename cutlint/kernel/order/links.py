"""What each beat does to order threads. `phases` then adds which phase of an mbarrier it is for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

from cutlint.flow.effects import Access
from cutlint.kernel import buffers, threads
from cutlint.kernel.effects import Barrier, BulkCopy, ClusterArrival, MBarrier, Pipeline, Sync
from cutlint.kernel.execution import lanes
from cutlint.kernel.execution.lanes import Lanes
from cutlint.kernel.order import signals
from cutlint.kernel.order.beats import Beat

ANY, _GLOBAL = "any barrier", "a flag in global memory"
Kind = Literal["warp", "meeting", "handshake"]


class Phase(NamedTuple):
    barrier: Hashable
    number: int


class Link(NamedTuple):
    """A beat that orders threads. Those of a meeting are all that its barrier waits for."""

    beat: Beat
    kind: Kind
    threads: int
    is_sure: bool
    gives: Hashable = None  # the barrier on which they arrive, or its `Phase` if that is known
    takes: Hashable = None  # and that on which they wait

    @property
    def barrier(self) -> Hashable:
        return self.gives or self.takes

    @property
    def has_an_mbarriers_phase(self) -> bool:
        return isinstance(self.beat.effect, MBarrier | BulkCopy) and isinstance(self.barrier, Phase)

    def in_any_phase(self) -> Link:
        if not self.has_an_mbarriers_phase:
            return self
        gives, takes = (each.barrier if isinstance(each, Phase) else None for each in (self.gives, self.takes))
        return self._replace(is_sure=False, gives=gives, takes=takes)


Links = dict[Beat, list[Link]]


def links_of(beats: Sequence[Beat]) -> Links:
    """Counts the phases of the hardware barriers whose users are the same each time."""
    regular, turns = _regular(beats), Counter[tuple[Hashable, int]]()

    def numbered(link: Link) -> Link:
        if (barrier := link.barrier) not in regular:
            return link
        turns[barrier, link.threads] += 1
        phase = Phase(barrier, turns[barrier, link.threads])
        return link._replace(gives=link.gives and phase, takes=link.takes and phase)

    return {beat: [*map(numbered, _links(beat))] for beat in beats}


def _links(beat: Beat) -> Iterable[Link]:
    effect, is_sure = beat.effect, beat.threads == beat.possible
    if signals.is_in_a_warp(effect):
        yield Link(beat, "warp", beat.possible, is_sure)
    elif isinstance(effect, Access) and not buffers.is_in("shared", effect.address):
        polls = not effect.is_store or (effect.manner == "atomic" and beat.moment.loop is not None)
        yield Link(beat, "handshake", beat.possible, False, effect.is_store and _GLOBAL, polls and _GLOBAL)
    elif signals.may_order(effect) or isinstance(effect, Access):  # a flag
        yield Link(beat, "meeting", beat.possible, False, ANY, ANY)
    elif signals.brings_bytes(effect):  # a wait for them ends only after it has been started
        yield from (Link(beat, "handshake", comers, False, barrier) for barrier, comers in barriers_of(beat))
    elif (gives := signals.releases(effect)) | (takes := signals.acquires(effect)):
        kind: Kind = "meeting" if signals.meets(effect) else "handshake"
        for barrier, comers in barriers_of(beat):
            key = None if _is_complete(beat, comers) else barrier
            yield Link(beat, kind, comers, is_sure and barrier != ANY, gives and key, takes and key)


def _regular(beats: Sequence[Beat]) -> set[Hashable]:
    users: dict[Hashable, list[tuple[Beat, int]]] = {}
    for beat in (each for each in beats if isinstance(each.effect, Barrier) and signals.releases(each.effect)):
        for barrier, comers in barriers_of(beat):
            users.setdefault(barrier, []).append((beat, comers))
    return set() if ANY in users else {barrier for barrier, own in users.items() if _is_regular(own)}


def _is_regular(uses: list[tuple[Beat, int]]) -> bool:
    groups = {comers for _, comers in uses}
    total = sum(each.bit_count() for each in groups)
    is_sure = all(beat.threads == beat.possible and not beat.doubts for beat, _ in uses)
    return is_sure and sum(groups).bit_count() == total and all(_count(beat) == total for beat, _ in uses)


def barriers_of(beat: Beat) -> list[tuple[Hashable, int]]:
    """Each barrier that a beat uses, with the threads that do."""
    effect = beat.effect
    if isinstance(effect, Barrier | MBarrier | BulkCopy):
        named = [effect.barrier.term] if isinstance(effect, Barrier) else signals.mbarriers_of(effect)
        found = [group for each in named for group in lanes.groups(beat.of(each), beat.possible)]
        return [(ANY if number is None else ("at", lanes.offset_of(number)), own) for number, own in found]
    if isinstance(effect, Pipeline) and signals.is_a_turn(effect):  # each group waits for the one before it
        return [(ANY, own) for _, own in lanes.groups(beat.of(signals.whose_turn(effect)), beat.possible)]
    is_of_block = isinstance(effect, Sync) and effect.scope == "block"
    key = ("at", 0) if is_of_block else "cluster" if isinstance(effect, Sync | ClusterArrival) else ANY
    return [(ANY if isinstance(effect, Pipeline) else key, beat.possible)]


def _count(beat: Beat) -> Lanes:
    count = beat.effect.count if isinstance(beat.effect, Barrier) else None
    return beat.of(count.term) if count else beat.moment.world.block.size


def _is_complete(beat: Beat, comers: int) -> bool:
    return signals.meets(beat.effect) and _count(beat) in (
        comers.bit_count(),
        threads.in_whole_warps(comers).bit_count(),
    )
