"""Goes through one unrolled program, and collects its hazards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cutlint.flow.effects import Effect, Unknown
from cutlint.kernel import sites, threads
from cutlint.kernel.effects import BulkCopy, Commit, Issue
from cutlint.kernel.order import conflicts, loads, phases, signals, touches
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.conflicts import Epoch
from cutlint.kernel.order.flights import Flight, Flights
from cutlint.kernel.order.footprints import Use
from cutlint.kernel.order.hazards import Hazard, Hazards
from cutlint.kernel.order.links import Link, links_of
from cutlint.kernel.order.stages import Stages
from cutlint.kernel.order.touches import Touch
from cutlint.kernel.order.ways import Order


def hazards_of(order: Order, beats: Sequence[Beat], uses: dict[Effect, Use], computable: set[Effect]) -> Hazards:
    """Those of some uses of memory. With none, those of the stages of pipelines."""
    if not beats:
        return Hazards()
    items = [*touches.gathered(beats, uses, computable)]
    replay = _Replay(beats, items, None if uses else Stages(order, beats))
    for item in items:
        if isinstance(item, Touch):
            replay.touch(item)
        else:
            replay.follow(item)
    replay.close(None)
    return replay.hazards


class _Replay:
    def __init__(self, beats: Sequence[Beat], items: Sequence[Touch | Beat], stages: Stages | None) -> None:
        stores = [each for each in items if isinstance(each, Touch) and each.use.is_store]
        self.hazards = Hazards(seen={each.effect for each in beats if not each.is_cut})
        self._block = beats[0].moment.world.block
        self._new_epoch = partial(Epoch, self.hazards, self._block.size, {}, stores)
        self._epoch = self._new_epoch()
        self._flights, self._stages = Flights(), stages
        self._links, self._roles = links_of([*filter(None, map(_ordering, items))]), loads.Roles(beats)
        if stores:
            self._links = phases.counted(self._links)
        self._company: dict[Flight, int] = {}  # the threads that are known to come after each copy's start
        self._later = [0] * (len(beats) + 1)  # the threads that do anything from each position on
        for beat in reversed(beats):
            self._later[beat.position] = self._later[beat.position + 1] | beat.possible

    def touch(self, touch: Touch) -> None:
        for flight in self._flights.active:
            if flight.touch and touch.threads & self._company[flight] and conflicts.may_conflict(flight.touch, touch):
                self._in_flight(flight, flight.touch, touch)
        if isinstance(touch.effect, Unknown):
            self.follow(touch.beats[0])
        else:
            self._epoch.touches.append(touch)
        if touch.use.queue == "load":
            self._epoch.links += self._links[touch.beats[-1]]
            touch.is_handed_over = self._roles.is_handed_over(touch)
        if touch.use.queue and not touch.is_handed_over:
            self._issue(touch.beats[0], self._flights.issue(touch.beats[0], touch.use.queue, touch.threads, touch))

    def _issue(self, beat: Beat, flight: Flight) -> None:
        self._company[flight] = threads.in_whole_warps(flight.pending)
        if self._stages and flight.queue in ("wgmma", "bulk", "tcgen05.ld"):
            self._stages.start(flight)

    def _in_flight(self, flight: Flight, work: Touch, touch: Touch) -> None:
        if self.hazards.has("in flight", work.effect, touch.effect):
            return
        are_alike = bool(work.use.tensor) == bool(touch.use.tensor)
        if not (are_alike and work.is_known and touch.is_known):
            self.hazards.add(Hazard("in flight", work.effect, touch.effect, "it is not known whether they overlap"))
        for cell in conflicts.shared_cells(work, touch) if are_alike else ():
            ones, others = work.cells[cell] & flight.pending, touch.cells[cell] & self._company[flight]
            if ones and others:
                pair = threads.members(ones)[0], threads.members(others)[0]
                hazard = conflicts.hazard_at("in flight", work, touch, cell, pair)
                doubt = _doubt(flight, work, touch, cell, pair) or hazard.doubt
                self.hazards.add(replace(hazard, doubt=doubt, wait=flight.passed))
                if flight.doubt or not doubt:
                    return

    def follow(self, beat: Beat) -> None:
        effect = beat.effect
        is_store = isinstance(effect, BulkCopy) and effect.is_store
        if not beat.is_cut and (is_store or isinstance(effect, Issue) or _is_mma_commit(effect)):
            self._issue(beat, self._flights.issue(beat, getattr(effect, "queue", "bulk"), beat.possible))
        for flight, done in self._flights.follow(beat):
            if flight.touch and not flight.doubt:
                self._epoch.touches.append(replace(flight.touch, among=done, landing=beat))
        for hazard in self._stages.follow(beat) if self._stages else ():
            self.hazards.add(hazard)
        for link in self._links[beat]:
            self._link(link)

    def _link(self, link: Link) -> None:
        is_meeting = signals.meets(link.beat.effect)
        for flight in self._flights.active if is_meeting else ():
            self._company[flight] |= link.threads if link.threads & self._company[flight] else 0
        if is_meeting and not self._later[link.beat.position] & ~link.threads and self._has_all_users(link):
            self._start_anew(link)
        else:
            self._epoch.links.append(link)

    def _start_anew(self, link: Link) -> None:
        """A barrier ends no load. Other roles' links stand earlier in the text, but run at the same time."""
        ended = self._epoch
        self.close(link.beat)
        self._epoch.touches += ended.unlanded(link.beat.position)
        starts = {each.beats[-1] for each in self._epoch.touches}
        self._epoch.links += [each for each in ended.links if each.beat in starts or not each.threads & link.threads]

    def _has_all_users(self, link: Link) -> bool:
        return link.threads == self._block.everyone or all(not e.threads & ~link.threads for e in self._epoch.touches)

    def close(self, barrier: Beat | None) -> None:
        """What a barrier under an unknown test has ordered is undecided, unless the same test leads to it."""
        self._epoch.check()
        for touch in self._epoch.touches if barrier else ():
            assert barrier
            is_unsure = barrier.is_cut or barrier.threads != barrier.possible or barrier.doubts - touch.beats[0].doubts
            if is_unsure and touch.use.is_store and not barrier.is_cut:
                reason = f"it is not known whether the barrier at {sites.cited(barrier.effect.span)} runs"
                self.hazards.add(Hazard("race", touch.effect, touch.effect, reason))
        self._epoch = self._new_epoch()


def _ordering(item: Touch | Beat) -> Beat | None:
    """The beat by which it may order threads."""
    if isinstance(item, Beat):
        return item
    return item.beats[0] if isinstance(item.effect, Unknown) else item.beats[-1] if item.use.queue == "load" else None


def _is_mma_commit(effect: Effect) -> bool:
    """The `wgmma`s themselves are often behind a type that is not known."""
    return isinstance(effect, Commit) and effect.queue == "wgmma"


def _doubt(flight: Flight, work: Touch, touch: Touch, cell: int, pair: tuple[int, int]) -> str:
    if flight.doubt:
        return signals.doubt(flight.doubt, "wait for the copy")
    if work.use.tensor and not work.use.is_whole:
        return "it is not known which part of the tensor is copied"
    is_sure = any(each.threads >> pair[1] & 1 for each in touch.at(cell, pair[1]))
    return "" if is_sure else "it is not known which threads make the access"
