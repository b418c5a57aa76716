"""Counts the groups of a thread's asynchronous work, to say what is still in flight."""

from __future__ import annotations

from dataclasses import dataclass, field

from cutlint.flow.effects import Effect
from cutlint.kernel.effects import Commit, Drain, Pipeline, Queue
from cutlint.kernel.order import loads, signals
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.touches import Touch


@dataclass(eq=False)
class Flight:
    """`pending` has the threads whose part is in flight, and `commits[n]` those that have made n + 1 commits since."""

    start: Beat
    queue: Queue
    pending: int
    touch: Touch | None = None
    commits: list[int] = field(default_factory=list)
    passed: Effect | None = None  # the last wait that has left it in flight
    doubt: Effect | None = None  # what may have waited for it


class Flights:
    def __init__(self) -> None:
        self.active: list[Flight] = []

    def issue(self, start: Beat, queue: Queue, threads: int, touch: Touch | None = None) -> Flight:
        self.active.append(flight := Flight(start, queue, threads, touch))
        return flight

    def follow(self, beat: Beat) -> list[tuple[Flight, int]]:
        """Take a beat in. Returns the work that it has waited for, with the threads that did."""
        effect, landed = beat.effect, []
        is_counted = isinstance(effect, Commit | Drain)
        self._follow_loads(beat)
        for flight in (each for each in self.active if each.pending & beat.possible and each.queue != "load"):
            if is_counted and getattr(effect, "queue", None) != flight.queue:
                continue
            if is_counted and not beat.is_cut:
                landed += [(flight, done)] if (done := _counted(flight, beat)) else []
            elif is_counted or (
                signals.may_drain(effect) and (flight.queue == "bulk" or not isinstance(effect, Pipeline))
            ):
                flight.doubt = effect
        for flight, done in landed:
            flight.pending &= ~done
        self.active = [each for each in self.active if each.pending]
        return landed

    def _follow_loads(self, beat: Beat) -> None:
        for flight in (each for each in self.active if each.queue == "load"):
            assert flight.touch
            if signals.acquires(beat.effect) and loads.waiters(beat, loads.barriers_of(flight.touch)):
                flight.pending = 0
            elif signals.may_order(beat.effect):
                flight.doubt = beat.effect


def _counted(flight: Flight, beat: Beat) -> int:
    effect, comers = beat.effect, beat.possible
    if not isinstance(effect, Drain):
        pairs = zip([*flight.commits, 0], [-1, *flight.commits], strict=True)
        flight.commits = [own | fewer & comers for own, fewer in pairs]
        return 0
    flight.passed = effect
    if effect.pending is None:
        return flight.pending & comers
    left = beat.of(effect.pending)
    if not isinstance(left, int) or left < 0:
        flight.doubt = effect
        return 0
    return flight.pending & comers & flight.commits[left] if left < len(flight.commits) else 0
