"""One run: a program under one sample, in each of the orders that are tried."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from cutlint.kernel.execution import events, faults, hardware
from cutlint.kernel.execution.events import Event, Obstacle, Place
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.execution.hardware import Hardware, Role, State, Visit
from cutlint.kernel.execution.program import Action, Program, has_partners
from cutlint.kernel.execution.samples import Sampler
from cutlint.kernel.execution.transactions import Transactions
from cutlint.kernel.execution.valuation import Sample


@dataclass(eq=False)
class Run:
    """With neither an obstacle nor a fault, it has ended."""

    sample: Sample
    obstacle: Obstacle | None = None
    fault: Fault | None = None
    in_any_order: bool = False  # of the fault
    depths: dict[Action, int] = field(default_factory=dict)  # see `Hardware`
    roles: list[Role] = field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        return not (self.obstacle or self.fault)

    @property
    def has_partners(self) -> bool:
        return any(has_partners(each.effect) and not each.initialises for each in self.depths)

    @property
    def has_shared_copies(self) -> bool:
        """Whether one role's copy may have ended a phase that in truth waits for another's too."""
        unsized = (
            {each.place for each in role.events if each.operation == "complete" and each.size is None}
            for role in self.roles
        )
        return any(count > 1 for count in Counter(chain.from_iterable(unsized)).values())

    def exactly_counted(self) -> Iterator[Action]:
        """The uses of named barriers whose count is that of all the warps which use their id with that count."""
        users: dict[tuple[Place, int | None], dict[Role, set[Action]]] = {}
        for role in self.roles:
            for event in (each for each in role.events if each.place.kind == "named"):
                users.setdefault((event.place, event.count), {}).setdefault(role, set()).add(event.action)
        for (_, count), own in users.items():
            if sum(role.size for role in own) == count:
                yield from set().union(*own.values())


def run(sampler: Sampler, sample: Sample) -> Run:
    try:
        world = sampler.world(sample)
        if math.prod(world.cluster) > 1 and not sampler.is_even(sample):
            raise Obstacle("no sizes were found that keep a cluster's blocks in step", sampler.span, "sample")
        roles = hardware.roles_of(events.unrolled(sampler.program, world), world.block.size)
        mbarriers = _initialised(sampler.program, roles)
    except Obstacle as obstacle:
        return Run(sample, obstacle)
    ends = [*_ends(roles, mbarriers, is_strict=False)]
    if not any(each for _, each in ends) and mbarriers and _meet_on_each_trip(roles):
        ends += _ends(roles, mbarriers, is_strict=True)
    last, fault = next((each for each in ends if each[1]), ends[0])
    fault = fault or (faults.stale_wait(last, roles) if mbarriers else None)
    return Run(sample, None, fault, all(each for _, each in ends), last.depths, roles)


def _ends(roles: list[Role], mbarriers: dict[Place, State], is_strict: bool) -> Iterator[tuple[Hardware, Fault | None]]:
    for order in _orders(roles):
        done = Hardware(order, {place: replace(each, visits=[]) for place, each in mbarriers.items()}, is_strict)
        yield done, faults.fault_of(done, roles)


def _meet_on_each_trip(roles: list[Role]) -> bool:
    """Then no role gets far ahead, and it matters which of them starts a trip."""
    return any(each.trip and each.operation == "sync" for role in roles[1:] for each in role.events)


def _orders(roles: list[Role]) -> Iterator[list[Role]]:
    """A right program ends in any order. A wrong one fails most readily when some role is far ahead, or far behind."""
    yield roles
    if len(roles) > 1:
        yield roles[::-1]
    if len(roles) > 2:
        yield roles[len(roles) // 2 :] + roles[: len(roles) // 2]


def _initialised(program: Program, roles: list[Role]) -> dict[Place, State]:
    """Each mbarrier as its first `init` leaves it. Whether all threads see that in time is a question of races."""
    visits = [Visit(role, event) for role in roles for event in role.events if event.place.kind == "mbarrier"]
    states: dict[Place, State] = {}
    users: dict[Place, list[Event]] = {}
    for visit in visits:
        event = visit.event
        users.setdefault(event.place, []).append(event)
        if event.operation == "init":
            state = states.setdefault(event.place, State(event.count, init=visit))
            if state.count != event.count:
                raise Obstacle("two barriers seem to lie in one place", event.action.site, "sample")
    for place, own in users.items():
        if place in states:
            states[place].counts_bytes = _are_bytes_known(program, own)
        elif stray := next((each for each in own if each.operation in ("wait", "signal")), None):
            raise Obstacle("this barrier is not seen to be initialised", stray.action.site, "sample")
    return states


def _are_bytes_known(program: Program, own: list[Event]) -> bool:
    if any(each.size is None for each in own) or not any(each.operation == "complete" for each in own):
        return False
    return Transactions(program, own).are_comparable
