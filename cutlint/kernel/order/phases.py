"""Finds which phase of an mbarrier each arrival, load and wait is for, by running a replay's links.

A wait names only a parity. It is for the earliest phase that agrees with what its threads know to have ended, since
nothing holds them back any longer.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from cutlint.kernel import threads
from cutlint.kernel.effects import BulkCopy, MBarrier
from cutlint.kernel.execution import lanes
from cutlint.kernel.order import signals
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.links import ANY, Link, Links, Phase, barriers_of

_MORE = 1  # the fact that a thread may know more than is seen, from a handshake that is not followed
_Steps = Iterator[bool]  # whether a group has moved since it was last asked


@dataclass(eq=False)
class _Gate:
    """One phase of any barrier. Sets of facts are bit masks: each arrival is a fact, and so is the phase's end."""

    missing: int
    end: int = 0
    arrivals: int = 0
    news: int = 0  # what those who have come knew
    comers: int = 0
    is_sure: bool = True  # no arrival that is meant for the next phase can overtake one of its own


@dataclass(eq=False)
class _Mbarrier:
    count: int
    has_bytes: bool = False
    phases: list[_Gate] = field(default_factory=list)


@dataclass(eq=False)
class _Group:
    """Threads that do the same. Each knows what it has done itself, but not that the others have."""

    threads: int
    knows: int = 0
    has_done: int = 0
    arrived_in: dict[Hashable, int] = field(default_factory=dict)


class _Step(NamedTuple):
    link: Link
    operand: int | None = None  # of an mbarrier: each thread's arrivals, or the parity


class _Found(NamedTuple):
    link: Link
    number: int
    is_exact: bool = True  # and not only the earliest that it can be


class _Ambiguous(Exception):
    """Which arrivals make up a phase of this barrier depends on the order in which threads come."""


def counted(links: Links) -> Links:
    """The same links, with the phases of those mbarriers that can be followed."""
    counts = _counts(links)
    while counts:
        run = _Run(links, counts)
        try:
            return links | run.links()
        except _Ambiguous as error:
            del counts[error.args[0]]
    return links


def _counts(links: Links) -> dict[Hashable, int]:
    """The mbarriers that are set up once, and whose every use is known and is this block's."""
    uses: dict[Hashable, list[Beat]] = defaultdict(list)
    for beat in (each for each in links if isinstance(each.effect, MBarrier) and not each.is_cut):
        for barrier, _ in barriers_of(beat):
            uses[barrier].append(beat)
    if any(signals.releases(each.effect) for each in uses[ANY]):
        return {}
    found = {barrier: _count(barrier, own) for barrier, own in uses.items() if barrier != ANY}
    return {barrier: number for barrier, number in found.items() if number}


def _count(barrier: Hashable, uses: list[Beat]) -> int | None:
    inits = [each for each in uses if _operation(each) == "init"]
    others = [each for each in uses if _operation(each) != "init"]
    if len(inits) != 1 or len({each.doubts for each in others}) != 1 or not all(map(_is_plain, others)):
        return None
    among = next(own for place, own in barriers_of(inits[0]) if place == barrier)
    (number, _), *rest = _operands(inits[0], among)
    return None if rest else number


def _is_plain(beat: Beat) -> bool:
    effect = beat.effect
    assert isinstance(effect, MBarrier)
    has_a_token = effect.operation == "wait" and effect.count is None
    is_known = has_a_token or all(each is not None for each, _ in _operands(beat, beat.possible))
    is_known &= effect.operation not in ("use", "complete")
    return is_known and beat.threads == beat.possible and _is_local(beat, effect)


def _is_local(beat: Beat, effect: MBarrier) -> bool:
    """Only the first block of a cluster is replayed, so a peer's arrivals would be missed."""
    ranks = {lanes.rank_of(each or 0) for each, _ in lanes.groups(beat.of(effect.address), beat.possible)}
    is_alone = math.prod(beat.moment.world.cluster) == 1
    return is_alone and ranks == {0} and (effect.blocks is None or beat.of(effect.blocks) == 1)


def _operation(beat: Beat) -> str:
    return beat.effect.operation if isinstance(beat.effect, MBarrier) else ""


def _operands(beat: Beat, among: int) -> list[tuple[int | None, int]]:
    effect = beat.effect
    assert isinstance(effect, MBarrier)
    found = lanes.groups(beat.of(effect.count if effect.operation in ("init", "wait") else effect.arrivals), among)
    return [(None if lanes.is_address(number) else number, own) for number, own in found]  # it is in shared memory


def _gives_up(beat: Beat) -> bool:
    """A wait that may give up does, unless a loop tries it again."""
    answer = getattr(beat.effect, "answer", None)
    return answer is not None and not beat.moment.world.assumed.get(answer)


class _Run:
    """The groups take turns. One that is stuck, or whose loop is cut, leaves the rest of its links as they are."""

    def __init__(self, links: Links, counts: dict[Hashable, int]) -> None:
        self._facts = (1 << each for each in count(1))
        self._mbarriers = {barrier: _Mbarrier(number) for barrier, number in counts.items()}
        for beat in (each for each in links if isinstance(each.effect, BulkCopy) or _operation(each) == "expect"):
            for barrier in self._mbarriers.keys() & dict(barriers_of(beat)):
                self._mbarriers[barrier].has_bytes = True
        self._steps = [step for own in links.values() for step in self._split(own)]
        self._block = next(iter(links)).moment.world.block
        self._gates: dict[Hashable, _Gate] = {}
        for link, _ in self._steps:
            if isinstance(link.gives, Phase):
                self._gates.setdefault(link.gives, _Gate(0)).missing += link.threads.bit_count()
        self._found: dict[_Found, int] = defaultdict(int)

    def _is_counted(self, link: Link) -> bool:
        return link.barrier in self._mbarriers

    def _split(self, links: Sequence[Link]) -> Iterator[_Step]:
        """A load's other operands are no barriers."""
        is_a_load = any(isinstance(each.beat.effect, BulkCopy) and self._is_counted(each) for each in links)
        for link in filter(self._is_counted, links) if is_a_load else links:
            if self._is_counted(link) and not is_a_load:
                parts = _operands(link.beat, link.threads)
                yield from (_Step(link._replace(threads=own), number) for number, own in parts)
            else:
                yield _Step(link)

    def links(self) -> Links:
        groups = threads.alike({each.link.threads for each in self._steps}, self._block.size)
        running = [self._course(_Group(each)) for each in groups]
        while sum(next(each, False) for each in running):
            pass
        return self._rewritten()

    def _course(self, group: _Group) -> _Steps:
        for link, operand in (each for each in self._steps if each.link.threads & group.threads):
            if link.beat.is_cut and isinstance(link.beat.effect, MBarrier):
                return
            if not self._is_counted(link):
                yield from self._pass(group, link)
            elif isinstance(link.beat.effect, BulkCopy):
                self._load(group, link)
            elif link.gives:
                self._arrive(group, link, operand or 0)
                yield True
            else:
                yield from self._wait(group, link, operand)

    def _pass(self, group: _Group, link: Link) -> _Steps:
        """Any link but one of an mbarrier that is counted."""
        key = link.barrier
        if not link.is_sure or (key and not isinstance(key, Phase)):
            group.knows |= _MORE if link.takes or link.kind != "handshake" else 0
            return
        comers = link.threads & threads.in_whole_warps(group.threads) if link.kind == "warp" else link.threads
        gate = self._gates[key] if key else self._gates.setdefault((link.beat, comers), _Gate(comers.bit_count()))
        self._come(group, gate, 1)
        yield True
        if link.kind != "handshake":
            yield from self._learn(group, gate)
        if link.kind == "meeting" and comers == self._block.everyone and not self._has_phases():
            group.knows &= ~_MORE  # there was nothing to know yet

    def _has_phases(self) -> bool:
        return any(each.phases for each in self._mbarriers.values())

    def _come(self, group: _Group, gate: _Gate, times: int) -> None:
        gate.missing -= times * group.threads.bit_count()
        gate.news |= group.knows | group.has_done
        gate.comers |= group.threads

    def _learn(self, group: _Group, gate: _Gate) -> _Steps:
        while gate.missing > 0:
            yield False
        group.knows |= gate.news | gate.end
        yield True

    def _phase(self, mbarrier: _Mbarrier, number: int) -> _Gate:
        while len(mbarrier.phases) <= number:
            mbarrier.phases.append(_Gate(mbarrier.count, next(self._facts)))
        return mbarrier.phases[number]

    def _arrive(self, group: _Group, link: Link, times: int) -> None:
        mbarrier = self._mbarriers[link.gives]
        number = sum(not each.missing for each in mbarrier.phases)
        if number > _ended(group, mbarrier):  # it could as well have come before the last phase had ended
            earlier = mbarrier.phases[number - 1]
            if group.knows & _MORE or not group.threads & earlier.comers:
                raise _Ambiguous(link.gives)
            earlier.is_sure &= earlier.comers.bit_count() == 1
        gate, fact = self._phase(mbarrier, number), next(self._facts)
        gate.arrivals |= fact
        group.has_done |= fact
        group.knows |= fact if group.threads.bit_count() == 1 else 0
        group.arrived_in[link.gives] = number
        self._come(group, gate, times)
        if gate.missing < 0:
            raise _Ambiguous(link.gives)
        self._found[_Found(link, number)] |= group.threads

    def _load(self, group: _Group, link: Link) -> None:
        """Its bytes may be expected before it is started, or afterwards."""
        mbarrier, known = self._mbarriers[link.gives], group.knows | group.has_done
        begun = (number for number, each in enumerate(mbarrier.phases) if each.arrivals & known)
        number = max([_ended(group, mbarrier), *begun])
        self._phase(mbarrier, number).news |= known
        self._found[_Found(link, number)] |= group.threads

    def _wait(self, group: _Group, link: Link, parity: int | None) -> _Steps:
        mbarrier = self._mbarriers[link.takes]
        latest = _ended(group, mbarrier) - 1
        number = group.arrived_in.get(link.takes) if parity is None else latest + (latest - parity) % 2
        if number is None:
            group.knows |= _MORE
            return
        # Phase -1 is the one that a new barrier counts as ended. A wait for it orders nothing.
        found = _Found(link, -1 if _gives_up(link.beat) else number, parity is None or not group.knows & _MORE)
        if found.number >= 0:
            yield from self._learn(group, self._phase(mbarrier, number))
        self._found[found] |= group.threads

    def _rewritten(self) -> Links:
        """A link with no phase stays beside each arrival or load that a wait with no exact phase may be for."""
        found: Links = {link.beat: [] for link, _ in self._steps if self._is_counted(link)}
        exact: dict[Link, int] = defaultdict(int)
        for (link, number, is_exact), own in self._found.items():
            exact[link] |= own if is_exact else 0
            found[link.beat].append(self._in_phase(link._replace(threads=own), number))
        rest = [link._replace(threads=link.threads & ~exact[link]) for link, _ in self._steps if link.beat in found]
        waited = {each.takes for each in rest if each.threads}
        twins = [each.in_any_phase() for listed in found.values() for each in listed if each.gives]
        for link in (*(each for each in twins if each.gives in waited), *(each for each in rest if each.threads)):
            found[link.beat].append(link)
        return found

    def _in_phase(self, link: Link, number: int) -> Link:
        phase, gates = Phase(link.barrier, number), self._mbarriers[link.barrier].phases
        is_sure = link.beat.threads == link.beat.possible and all(each.is_sure for each in gates[: number + 1])
        return link._replace(is_sure=is_sure, gives=link.gives and phase, takes=link.takes and phase)


def _ended(group: _Group, mbarrier: _Mbarrier) -> int:
    """How many phases a group knows to have ended. One that expects bytes can outlast its arrivals."""
    for number in range(len(mbarrier.phases), 0, -1):
        gate = mbarrier.phases[number - 1]
        if group.knows & gate.end or not (gate.missing or mbarrier.has_bytes or gate.arrivals & ~group.knows):
            return number
    return 0
