"""What one replay has found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from cutlint.flow.effects import Effect
from cutlint.flow.geometry import WARP

# "race": no barrier between two threads' accesses. "in flight": an access to what asynchronous work still uses.
# "unshared": that work has been waited for, but by another thread. "released": its stage is handed back too early.
Kind = Literal["race", "in flight", "unshared", "released"]


@dataclass(eq=False)
class Hazard:
    """`first` and `second` are run by `threads`, at `positions` in the replay. With a `doubt` it is undecided."""

    kind: Kind
    first: Effect
    second: Effect
    doubt: str = ""
    threads: tuple[int, int] | None = None
    positions: tuple[int, int] = (0, 0)
    offset: int | None = None  # in bytes, into the buffer
    size: int = 1  # of an element
    wait: Effect | None = None  # the last one for the work
    is_on_next_trip: bool = False
    rests_on_data: bool = False  # one of the threads comes only if its data passes a test
    is_in_step: bool = False  # the threads are of one warp, all of which makes the first access
    is_by_phase: bool = False  # other phases of the same mbarriers would order the two

    @property
    def is_in_a_warp(self) -> bool:
        return self.threads is not None and self.threads[0] // WARP == self.threads[1] // WARP

    @property
    def key(self) -> tuple[Kind, frozenset[Effect]]:
        return self.kind, frozenset([self.first, self.second])


@dataclass
class Hazards:
    """The worst for each pair of effects. `seen` has the effects that were run."""

    found: dict[object, Hazard] = field(default_factory=dict)
    seen: set[Effect] = field(default_factory=set)

    def add(self, hazard: Hazard) -> None:
        known = self.found.get(hazard.key)
        if known is None or (known.doubt and not hazard.doubt):
            self.found[hazard.key] = hazard

    def has(self, kind: Kind, first: Effect, second: Effect) -> bool:
        known = self.found.get((kind, frozenset([first, second])))
        return known is not None and not known.doubt
