"""From a run that did not end to its cause: which of the barriers that warps are stuck at is to blame, and why."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from cutlint.kernel.effects import MBarrier
from cutlint.kernel.execution.events import Event, Place
from cutlint.kernel.execution.hardware import Hardware, Role, State, Visit
from cutlint.kernel.execution.program import Action

# In the order in which they explain a hang best.
Kind = Literal[
    "count",  # a phase gets another number of arrivals than the barrier expects
    "bytes",  # or of bytes
    "unsignalled",  # nothing ever arrives
    "twice",  # a warp arrives twice in one phase
    "split",  # a barrier for the whole block is one that another role never comes to
    "same parity",  # a role waits for one parity again and again
    "first wait",  # it waits for a phase that only its own later work can end
    "missed phase",  # the barrier has moved past the phase that it waits for
    "starved",  # all that could arrive have finished, or have gone past
    "cycle",  # those that could arrive are stuck themselves
]
_RANKS: tuple[Kind, ...] = Kind.__args__  # type: ignore[attr-defined]


@dataclass(eq=False)
class Fault:
    """`at` is the wait that never ends, or the arrival that is too many."""

    kind: Kind
    at: Visit
    state: State
    users: list[Visit]  # all that is ever done to the barrier
    stuck: list[Visit]
    steps: int  # that were made before it
    gets: int = 0  # arrivals, or bytes

    @property
    def place(self) -> Place:
        return self.at.event.place

    @property
    def signals(self) -> list[Visit]:
        return [each for each in self.users if each.event.operation in ("signal", "arrive", "sync")]

    @property
    def bytes_in_a_phase(self) -> tuple[int, int]:
        """Those that are expected, and those that are copied."""
        phases = max(1, _arrivals(self.users) // (self.state.count or 1))
        return _bytes(self.users, "signal") // phases, _bytes(self.users, "complete") // phases

    @property
    def has_unequal_phases(self) -> bool:
        return len({(each.event.action, each.event.size) for each in self.users}) > len(self.actions)

    @property
    def actions(self) -> list[Action]:
        return list(dict.fromkeys(each.event.action for each in self.users))

    def is_like(self, other: Fault) -> bool:
        """Whether another run's fault is at the same barrier in the source."""
        return not set(self.actions).isdisjoint(other.actions)


def fault_of(run: Hardware, roles: list[Role]) -> Fault | None:
    is_uneven = any(each.counts_bytes and each.outstanding for each in run.states.values())
    if not (run.misuse or run.stuck or is_uneven):
        return None
    return min(_Inquest(run, roles).faults(), key=_rank, default=None)


def stale_wait(run: Hardware, roles: list[Role]) -> Fault | None:
    """In a run that has ended: a wait for every phase that keeps its parity, and so passes early on every second."""
    for place, users in users_of(roles).items():
        inits = {each.event for each in users if each.event.operation == "init"}
        waits = [each for each in users if each.event.operation == "wait"]
        if len(inits) == 1 and (at := _with_one_parity(waits, run.states[place].phase)):
            phases = {run.passed[each.event] for each in waits if each.role is at.role}
            if len(phases) > 1:
                return Fault("same parity", at, run.states[place], users, [], run.steps)
    return None


def users_of(roles: list[Role]) -> dict[Place, list[Visit]]:
    found: dict[Place, list[Visit]] = {}
    for role in roles:
        for event in role.events:
            found.setdefault(event.place, []).append(Visit(role, event))
    return found


def is_outrun(users: list[Visit]) -> bool:
    """Whether an mbarrier gets arrivals for a phase that nobody waits for."""
    count = next((each.event.count for each in users if each.event.operation == "init"), None)
    waits = [each for each in users if each.event.operation == "wait"]
    return count is not None and _arrivals(users) > count * _phases_awaited(waits)


def _rank(fault: Fault) -> tuple[int, bool, bool]:
    is_for_all = fault.place.kind != "mbarrier" and fault.at.event.count is None
    return _RANKS.index(fault.kind), is_for_all, fault.place.kind == "cluster"


@dataclass
class _Inquest:
    run: Hardware
    roles: list[Role]

    @cached_property
    def _users(self) -> dict[Place, list[Visit]]:
        return users_of(self.roles)

    @cached_property
    def _ahead(self) -> list[Visit]:
        return [each for each in self.run.ahead if each.event.operation != "wait"]

    def _fault(self, kind: Kind, at: Visit, gets: int = 0) -> Fault:
        place, stuck = at.event.place, [] if self.run.misuse else self.run.stuck
        return Fault(kind, at, self.run.states[place], self._users[place], stuck, self.run.steps, gets)

    def faults(self) -> Iterator[Fault]:
        misuse = self.run.misuse
        for place, state in self.run.states.items():
            if place.kind == "mbarrier" and (state.phase or state.arrived):
                yield from self._miscounted(place, state)
        if misuse:
            state = self.run.states[misuse.visit.event.place]
            yield self._fault("twice" if misuse.kind == "twice" else "count", misuse.visit, state.arrived)
            return
        for visit in self.run.stuck:
            yield self._of_mbarrier(visit) if visit.event.place.kind == "mbarrier" else self._of_named(visit)

    def _miscounted(self, place: Place, state: State) -> Iterator[Fault]:
        """An mbarrier's sums are those of the whole run, so they do not depend on how far this order has come."""
        users = self._users[place]
        waits = [each for each in users if each.event.operation == "wait"]
        if not waits:
            return
        at = next((each for each in self.run.stuck if each.event.place == place), waits[0])
        arrivals = _in_a_round(users, _phases_awaited(waits))
        if arrivals and arrivals != state.count:
            yield self._fault("count", at, arrivals)
        elif unflipped := _with_one_parity(waits, _arrivals(users) // (state.count or 1)):
            yield self._fault("same parity", unflipped)
        expected, copied = (_bytes(users, operation) for operation in ("signal", "complete"))
        is_awaited = any(each.event.size != 0 for each in users if each.event.operation == "signal")
        if is_awaited and (expected != copied if state.counts_bytes else not any(map(_is_copy, users))):
            yield self._fault("bytes", at)

    def _of_mbarrier(self, visit: Visit) -> Fault:
        role, event = visit
        place = event.place
        state = self.run.states[place]
        ring = {each.place for each in role.events if each.action is event.action}
        if not any(_arrivals(self._users[stage]) for stage in ring):
            return self._fault("unsignalled", visit)
        seen = self.run.seen.get((role, place))
        if state.phase >= (seen or 0) + 2:
            return self._fault("missed phase", visit)
        if not any(each.event.place == place for each in self._ahead):
            return self._fault("starved", visit, state.arrived)
        is_first = seen is None and not event.trip and (self._leads(visit) or self._acquires_an_accumulator(visit))
        return self._fault("first wait" if is_first else "cycle", visit)

    def _leads(self, visit: Visit) -> bool:
        """Whether a role is one that starts a pipeline: the next thing it does is to fetch, or to hand over."""
        role, event = visit
        later = role.events[role.events.index(event) + 1 :]
        following = list(itertools.takewhile(lambda each: each.operation != "wait", later))
        is_acquire = event.action.call is not None and event.action.call.operation == "producer_acquire"
        return is_acquire or any(each.operation == "complete" or each.size != 0 for each in following)

    def _acquires_an_accumulator(self, visit: Visit) -> bool:
        """Whether the role that issues MMAs has signalled nothing yet, and will wait for its operands next."""
        role, event = visit
        at = role.events.index(event)
        earlier, later = role.events[:at], role.events[at + 1 :]
        following = next((each for each in later if each.operation == "wait"), event)
        is_filled = [any(map(_is_copy, self._users[each.place])) for each in (event, following)]
        has_signalled = any(each.operation == "signal" for each in earlier)
        return is_filled == [False, True] and not has_signalled and any(map(_follows_mmas, later))

    def _of_named(self, visit: Visit) -> Fault:
        place, state = visit.event.place, self.run.states[visit.event.place]
        come = {each.role for each in state.visits}
        others = [each for each in self._users[place] if each.role not in come]
        is_coming = any(each.event.place == place and each.role not in come for each in (*self._ahead, *self.run.stuck))
        turns = Counter(each.role for each in self._users[place] if each.event.count is None)
        waiting = [each.role for each in self.run.stuck if each.role.rank == place.rank and each.role not in come]
        if place.kind == "named" and visit.event.count is None and any(turns[e] < turns[visit.role] for e in waiting):
            return self._fault("split", visit)
        if visit.event.count is None or is_coming:
            return self._fault("cycle", visit, state.arrived)
        return self._fault("starved" if others else "unsignalled", visit, state.arrived)


def _follows_mmas(event: Event) -> bool:
    return isinstance(event.action.effect, MBarrier) and event.action.effect.follows_mmas


def _is_copy(visit: Visit) -> bool:
    return visit.event.operation in ("complete", "use")


def _bytes(users: list[Visit], operation: str) -> int:
    return sum(
        (event.size or 0) * role.share(event).bit_count() for role, event in users if event.operation == operation
    )


def _arrivals(users: list[Visit]) -> int:
    return sum(role.arrivals(event) for role, event in users if event.operation == "signal")


def _with_one_parity(waits: list[Visit], phases: int) -> Visit | None:
    """The second wait of a role that waits for every phase, and always in the same way."""
    for role in dict.fromkeys(each.role for each in waits):
        own = [each for each in waits if each.role is role and each.event.count is not None]
        if len({each.event.trip for each in own}) >= max(2, phases) > 1 == len({each.event.count for each in own}):
            return own[1] if phases > 1 else None
    return None


def _phases_awaited(waits: list[Visit]) -> int:
    """How many phases the role that follows the most has to see end."""
    parities: dict[Role, list[int | None]] = {}
    for role, event in waits:
        parities.setdefault(role, [1]).append(event.count and event.count % 2)
    return max((sum(a != b or b is None for a, b in itertools.pairwise(own)) for own in parities.values()), default=0)


def _in_a_round(users: list[Visit], phases: int) -> int:
    """The arrivals in a phase, if all that arrive do so once for each phase that is waited for. Otherwise 0."""
    amounts: dict[tuple[Role, int], list[int]] = {}
    for role, event in users:
        if event.operation == "signal" and event.count:
            amounts.setdefault((role, role.share(event)), []).append(role.arrivals(event))
    rounds = {len(own) for own in amounts.values()}
    is_regular = (
        len(rounds) == 1 and rounds <= {phases, phases + 1} and all(len(set(own)) == 1 for own in amounts.values())
    )
    return sum(own[0] for own in amounts.values()) if is_regular else 0
