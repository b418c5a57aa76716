"""The barriers as state machines, and warps that run their events against them in a given order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from cutlint.flow.geometry import WARP
from cutlint.kernel import threads
from cutlint.kernel.execution.events import Event, Place
from cutlint.kernel.execution.program import Action

_LANES = 2**WARP - 1


@dataclass(eq=False)
class Role:
    """Warps of one block that behave alike. They move as one."""

    rank: int
    threads: int
    events: list[Event]

    def share(self, event: Event) -> int:
        return event.threads & self.threads

    def arrivals(self, event: Event) -> int:
        return self.share(event).bit_count() * (event.count or 0)

    @cached_property
    def size(self) -> int:
        """As a named barrier counts it."""
        return threads.in_whole_warps(self.threads).bit_count()


def roles_of(blocks: list[list[Event]], size: int) -> list[Role]:
    found = []
    for rank, events in enumerate(blocks):
        masks = list({each.threads for each in events})
        alike: dict[tuple[int, ...], int] = {}
        for start in range(0, size, WARP):
            conduct = tuple(mask >> start & _LANES for mask in masks)
            alike[conduct] = alike.get(conduct, 0) | _LANES << start & (1 << size) - 1
        found += [Role(rank, own, [each for each in events if each.threads & own]) for own in alike.values()]
    return found


class Visit(NamedTuple):
    role: Role
    event: Event


@dataclass
class State:
    """A barrier. `visits` are the arrivals in its current phase."""

    count: int | None = None
    phase: int = 0
    arrived: int = 0
    visits: list[Visit] = field(default_factory=list)
    init: Visit | None = None
    counts_bytes: bool = True  # else one copy of any size brings all the bytes of a phase
    outstanding: int = 0  # bytes, or whether any are expected
    has_copy: bool = False

    def flip(self) -> None:
        self.phase, self.arrived, self.visits = self.phase + 1, 0, []
        self.outstanding, self.has_copy = 0, False


class Misuse(Exception):
    """An arrival that the barrier cannot take."""

    def __init__(self, kind: Literal["surplus", "twice", "counts"], visit: Visit) -> None:
        super().__init__(kind)
        self.kind, self.visit = kind, visit


@dataclass(eq=False)
class _Progress:
    role: Role
    pending: list[Event]  # the next is the last
    arrivals: dict[Place, int] = field(default_factory=dict)  # the phase of its last arrival
    waiting: dict[Event, int] = field(default_factory=dict)  # at a named barrier, for this phase to end
    copied: set[Place] = field(default_factory=set)  # since it last waited


class Hardware:
    """One run. Each role goes as far as it can whenever those before it in the order cannot go on.

    The last to come to a named barrier is the first to leave it, unless the run `is_strict` about the order.
    """

    def __init__(self, order: Sequence[Role], mbarriers: dict[Place, State], is_strict: bool = False) -> None:
        self.states, self._is_strict = mbarriers, is_strict
        self._roles = [_Progress(role, role.events[::-1]) for role in order]
        self.passed: dict[Event, int] = {}  # the phase in which the first warp has passed each wait
        self.steps = 0
        self.depths: dict[Action, int] = {}  # the latest phase in which each action has succeeded
        self.seen: dict[tuple[Role, Place], int] = {}  # and in which each role has passed each mbarrier
        self.misuse: Misuse | None = None
        try:
            while any(map(self._advance, self._roles)) or any(map(self._diverge, self._roles)):
                pass
        except Misuse as misuse:
            self.misuse = misuse

    @property
    def stuck(self) -> list[Visit]:
        return [Visit(each.role, each.pending[-1]) for each in self._roles if each.pending]

    @property
    def ahead(self) -> Iterator[Visit]:
        """What the roles would still do after the events at which they are stuck."""
        return (Visit(each.role, event) for each in self._roles for event in reversed(each.pending[:-1]))

    def _advance(self, own: _Progress) -> bool:
        before = self.steps
        while own.pending and self._attempt(own, own.pending[-1]):
            if own.pending.pop().place.kind != "mbarrier" and self._is_strict:
                break
        if self.steps > before and not own.pending:  # a barrier for all does not wait for warps that have exited
            for place in (Place("named", own.role.rank, number) for number in range(16)):
                self._settle(place)
            self._settle(Place("cluster"))
        return self.steps > before

    def _diverge(self, own: _Progress) -> bool:
        """A warp's lanes keep in step, until only some of them going ahead can end a wait."""
        held, before = 0, self.steps
        for position in reversed(range(len(own.pending))):
            event = own.pending[position]
            if not held & event.threads and self._attempt(own, event):
                del own.pending[position]
            held |= own.role.share(event)
            if self.steps > before or held == own.role.threads:
                break
        return self.steps > before

    def _attempt(self, own: _Progress, event: Event) -> bool:
        if event.place.kind == "mbarrier":
            state = self.states.get(event.place)
            if state is None:  # an operand of a copy
                self.steps += 1
                return True
            is_done = self._on_mbarrier(own, event, state)
        else:
            state = self.states.setdefault(event.place, State())
            is_done = self._on_named(own, event, state)
        if is_done:
            self.steps += 1
            self.depths[event.action] = max(state.phase, self.depths.get(event.action, 0))
            if event.operation in ("sync", "wait"):
                own.copied.clear()
        return is_done

    def _on_named(self, own: _Progress, event: Event, state: State) -> bool:
        if event not in own.waiting:
            is_second_half = event.place.kind == "cluster" and event.operation == "sync" and event.place in own.arrivals
            own.waiting[event] = own.arrivals.pop(event.place) if is_second_half else state.phase
            if event.place.kind == "cluster" and event.operation == "arrive":
                own.arrivals[event.place] = state.phase
            if not is_second_half:
                self._arrive(Visit(own.role, event), state)
        return event.operation == "arrive" or state.phase > own.waiting[event]

    def _arrive(self, visit: Visit, state: State) -> None:
        role, event = visit
        earlier = [each.event for each in state.visits if each.role is role]
        self.steps += 1
        if state.visits and None not in (state.count, event.count) and state.count != event.count:
            raise Misuse("counts", visit)
        if any(each.operation == event.operation == "arrive" and each.threads & event.threads for each in earlier):
            raise Misuse("twice", visit)
        state.count = event.count
        state.visits.append(visit)
        if all(role.share(each) & event.threads for each in earlier):  # else it is the rest of a warp that has split
            state.arrived += role.size
        if state.count is not None and state.arrived > state.count:
            raise Misuse("surplus", visit)
        self._settle(event.place)

    def _settle(self, place: Place) -> None:
        state = self.states.get(place)
        if state and state.visits:
            come = {each.role for each in state.visits}
            live = (each.role for each in self._roles if each.pending)
            is_all = all(role in come for role in live if place.kind == "cluster" or role.rank == place.rank)
            if is_all if state.count is None else state.arrived == state.count:
                state.flip()

    def _on_mbarrier(self, own: _Progress, event: Event, state: State) -> bool:
        visit = Visit(own.role, event)
        if event.operation == "wait":
            return self._wait(own, event, state)
        if event.operation == "init":
            if state.init and event is not state.init.event and state.phase:
                self.states[event.place] = State(event.count, init=visit, counts_bytes=state.counts_bytes)
            return True
        self._count_bytes(own, event, state)
        if event.operation == "signal" and event.count:
            own.arrivals[event.place] = state.phase
            state.visits.append(visit)
            state.arrived += own.role.arrivals(event)
            if state.arrived > (state.count or 0):
                is_again = any(role is own.role and role.share(e) & event.threads for role, e in state.visits[:-1])
                raise Misuse("twice" if is_again else "surplus", visit)
        if state.arrived == state.count and (not state.outstanding or state.has_copy):
            state.flip()
        return True

    def _wait(self, own: _Progress, event: Event, state: State) -> bool:
        """Warps that make the same wait see the same phase. CUTLASS relies on it: only some of them release a stage."""
        has_ended = state.phase > own.arrivals.get(event.place, -1)
        if has_ended if event.count is None else state.phase % 2 != event.count % 2:
            self.passed.setdefault(event, state.phase)
        if event in self.passed:
            self.seen[own.role, event.place] = self.passed[event]
        return event in self.passed and (has_ended or event.count is not None)

    def _count_bytes(self, own: _Progress, event: Event, state: State) -> None:
        if state.counts_bytes:
            size = (event.size or 0) * own.role.share(event).bit_count()
            state.outstanding += size if event.operation == "signal" else -size
        elif event.operation == "signal":
            state.outstanding |= event.size != 0
        elif event.place not in own.copied:  # copies that are issued together belong to one phase
            own.copied.add(event.place)
            state.has_copy = True
