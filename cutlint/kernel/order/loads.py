"""Who waits for a TMA load's mbarrier, in whatever phase. That is all that is known where phases are not counted."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property

from cutlint.kernel.effects import MBarrier, Pipeline
from cutlint.kernel.order import refills, signals
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.touches import Touch


def barriers_of(load: Touch) -> set[Hashable]:
    return {place for beat in load.beats for place, _ in refills.barriers_of(beat)}


def waiters(beat: Beat, barriers: set[Hashable]) -> int:
    """The threads that may wait for one of some barriers in a beat."""
    return _among(_waits(beat), barriers)


def _waits(beat: Beat) -> list[tuple[Hashable, int]]:
    if not signals.acquires(beat.effect):
        return []
    if isinstance(beat.effect, MBarrier):
        return refills.barriers_of(beat)
    return [(None, beat.possible)] if isinstance(beat.effect, Pipeline) else []


def _among(waits: Sequence[tuple[Hashable, int]], barriers: set[Hashable]) -> int:
    return sum(own for place, own in waits if place is None or place in barriers or None in barriers)


class Roles:
    """Another role's wait can stand anywhere in the text, so a replay does not tell when it ends a load."""

    def __init__(self, beats: Sequence[Beat]) -> None:
        self._beats = beats

    @cached_property
    def _waits(self) -> set[tuple[tuple[Hashable, int], ...]]:
        hidden = {((None, each.possible),) for each in self._beats if signals.may_order(each.effect)}
        return hidden | {tuple(_waits(each)) for each in self._beats}

    def is_handed_over(self, load: Touch) -> bool:
        barriers = barriers_of(load)
        return any((own := _among(each, barriers)) and not own & load.threads for each in self._waits)
