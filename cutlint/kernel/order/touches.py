"""The bytes of shared memory that each thread touches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cutlint.flow.effects import Effect
from cutlint.kernel.execution import lanes
from cutlint.kernel.execution.lanes import Lanes
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.footprints import Use
from cutlint.kernel.order.links import barriers_of

_MOST_CELLS = 512  # of one thread's access


@dataclass(eq=False)
class Touch:
    """The beats of one effect with no other kind of beat between them. Memory is cut into cells of `grain` bytes.

    Asynchronous work touches its bytes again when it has been waited for, at `landing`.
    """

    use: Use
    grain: int
    beats: list[Beat]
    is_computable: bool
    among: int = -1
    landing: Beat | None = None
    cuts: Sequence[Beat] = ()  # those before it that stand for trips which were left out
    is_handed_over: bool = False  # a load that another role waits for

    @property
    def effect(self) -> Effect:
        return self.beats[0].effect

    @property
    def position(self) -> int:
        return (self.landing or self.beats[0]).position

    @cached_property
    def threads(self) -> int:
        found = 0
        for beat in self.beats:
            found |= beat.possible
        return found & self.among

    @property
    def own_cuts(self) -> list[Beat]:
        return [each for each in self.cuts if each.possible & self.threads]

    @cached_property
    def parts(self) -> list[dict[int, int] | None]:
        """For each beat, the threads that may touch each cell. None if the addresses are not known."""
        return [
            _cells(each.of(self.use.address), each.of(self.use.size), each.possible & self.among, self.grain)
            if self.is_computable
            else None
            for each in self.beats
        ]

    @cached_property
    def cells(self) -> dict[int, int]:
        found: dict[int, int] = {}
        for part in {id(each): each for each in self.parts if each}.values():
            shared = {cell: found[cell] | part[cell] for cell in found.keys() & part.keys()}
            found |= part
            found |= shared
        return found

    @property
    def is_known(self) -> bool:
        return None not in self.parts

    def at(self, cell: int, thread: int) -> Iterator[Beat]:
        pairs = zip(self.beats, self.parts, strict=True)
        return (beat for beat, part in pairs if part and part.get(cell, 0) >> thread & 1)


@lru_cache(maxsize=256)
def _cells(addresses: Lanes, size: Lanes, among: int, grain: int) -> dict[int, int] | None:
    if not isinstance(size, int) or lanes.is_address(size):
        return None
    found: dict[int, int] = {}
    count = min(-(-size // grain), _MOST_CELLS)
    for address, own in lanes.groups(addresses, among):
        if address is None or not lanes.is_address(address) or address & lanes.LOADED:  # a row of unknown length
            return None
        first = address // grain
        for cell in range(first, first + count):
            found[cell] = found.get(cell, 0) | own
    return found


def gathered(beats: Sequence[Beat], uses: dict[Effect, Use], computable: set[Effect]) -> Iterator[Touch | Beat]:
    """The beats in order, with those that use memory as touches."""
    grains: dict[object, int] = {}
    for effect, beat in {each.effect: each for each in beats if each.effect in uses and not each.is_cut}.items():
        size = beat.of(uses[effect].size) if uses[effect].queue not in ("bulk", "load") else None
        grain = size & -size if isinstance(size, int) and size > 0 else 16
        grains[uses[effect].memory] = min(grain, grains.get(uses[effect].memory, 16))
    open_touches: dict[Effect, Touch] = {}
    cuts: list[Beat] = []
    for beat in beats:
        use, touch = None if beat.is_cut else uses.get(beat.effect), open_touches.get(beat.effect)
        if use is None or (touch and use.queue == "load" and barriers_of(beat) != barriers_of(touch.beats[0])):
            yield from open_touches.values()
            open_touches, cuts = {}, [*cuts, beat] if beat.is_cut else cuts
        if use is None:
            yield beat
        elif beat.effect in open_touches:
            open_touches[beat.effect].beats.append(beat)
        else:
            open_touches[beat.effect] = Touch(use, grains[use.memory], [beat], beat.effect in computable, cuts=cuts)
    yield from open_touches.values()
