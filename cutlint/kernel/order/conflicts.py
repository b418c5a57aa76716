"""Looks for two threads that touch one cell, one of them to write it, with nothing to order them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from cutlint.flow.effects import Access, Effect, Unknown
from cutlint.flow.geometry import RANK_SHIFT
from cutlint.kernel import threads
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.order import cuts, rivals, switches, tables, unions, values
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.hazards import Hazard, Hazards, Kind
from cutlint.kernel.order.links import Link
from cutlint.kernel.order.strangers import Strangers
from cutlint.kernel.order.touches import Touch
from cutlint.values.provenance import dependencies
from cutlint.values.terms import Term

_LAYOUTS = "which threads share an element depends on CuTe's layouts"
_UNION = "two members of a union, or a struct and its member, may be in use at once, and their offsets are not known"
_HANDSHAKE = "a handshake that is not followed may order them"
_CUT = "a loop between the accesses is longer than is run"
_MOST_CELLS = 96  # of one pair of touches, spread over all that they share
_MOST_WORK = 60_000  # touches times links, between two barriers for the whole block
_MOST_DOUBTS = 3  # after so many, a pair of effects stays undecided


def may_conflict(first: Touch, second: Touch) -> bool:
    one, other = first.effect, second.effect
    if first.use.memory != second.use.memory or not (first.use.is_store or second.use.is_store):
        return False
    if first.use.is_apart_from(second.use):
        return False
    if first.use.queue == "load" and isinstance(other, Unknown):
        return False
    are_atomic = all(isinstance(each, Access) and each.manner == "atomic" for each in (one, other))
    queues = {first.use.queue, second.use.queue}
    are_copies = None not in queues and queues != {"load", "bulk"}
    return not (are_atomic or are_copies or one.excludes(other))


def _are_overlaid(first: Touch, second: Touch) -> bool:
    one, other = first.use, second.use
    is_hazard = (one.is_store or other.is_store) and not first.effect.excludes(second.effect)
    return is_hazard and one.memory != other.memory and unions.overlap(one.overlays, other.overlays)


def _are_disjoint(first: Touch, second: Touch) -> bool:
    are_known = all(not each.use.tensor and each.is_known for each in (first, second))
    return are_known and first.cells.keys().isdisjoint(second.cells.keys())


def shared_cells(first: Touch, second: Touch) -> list[int]:
    cells = first.cells
    found = sorted(cells.keys() & second.cells.keys())
    found = [each for each in found if (cells[each] | second.cells[each]).bit_count() > 1 or first.use.queue]
    return found[:: -(-len(found) // _MOST_CELLS) or 1]


def hazard_at(kind: Kind, first: Touch, second: Touch, cell: int, pair: tuple[int, int]) -> Hazard:
    one, other = next(first.at(cell, pair[0])), next(second.at(cell, pair[1]))
    size, warp = other.of(second.use.size), threads.in_whole_warps(1 << pair[0])
    return Hazard(
        kind, first.effect, second.effect, _doubt(first, second, one, other), pair, (first.position, second.position),
        cell * first.grain % 2**RANK_SHIFT, size if isinstance(size, int) else 1,
        first.landing.effect if first.landing else None, one.effect.order > other.effect.order,
        is_in_step=bool(warp >> pair[1] & 1) and not warp & ~one.threads,
    )  # fmt: skip


def _doubt(first: Touch, second: Touch, one: Beat, other: Beat) -> str:
    is_partial = any(isinstance(each.effect, Access) and each.effect.may_be_partial for each in (first, second))
    if is_partial and first.use.size is not second.use.size:
        return "code that is not followed may read only other members of the object"
    own, theirs = one.doubts - other.doubts, other.doubts - one.doubts
    if _causes(own) & _causes(theirs):
        return "it is not known whether both accesses are made"
    if switches.is_switched(one, own) or switches.is_switched(other, theirs):
        return "a value in shared memory says on which trips the access is made"
    moving = one.moment.world.variables.moving
    do_both_move = all(not each.use.address.symbols.isdisjoint(moving) for each in (first, second))
    if (first.own_cuts != second.own_cuts and do_both_move) or cuts.may_misplace(first, second):
        return _CUT
    return ""


def _causes(tests: frozenset[Term]) -> set[Term]:
    return {symbol for each in tests for symbol in dependencies(each) if symbol.origin != "launch"}


class Epoch:
    """What happens between two barriers for the whole block."""

    def __init__(self, hazards: Hazards, size: int, doubts: dict[object, int], stores: list[Touch]) -> None:
        self.touches: list[Touch] = []
        self.links: list[Link] = []
        self._hazards, self._size, self._doubts, self._stores = hazards, size, doubts, stores

    @cached_property
    def _strangers(self) -> Strangers:
        return Strangers(self.links, self._size)

    @cached_property
    def _in_any_phase(self) -> Strangers:
        return Strangers([each.in_any_phase() for each in self.links], self._size)

    @cached_property
    def _in_step(self) -> Strangers:
        by_warps = [each._replace(threads=threads.in_whole_warps(each.threads)) for each in self.links]
        return Strangers(by_warps, self._size)

    @cached_property
    def _counted(self) -> set[Beat]:
        return {each.beat for each in self.links if each.has_an_mbarriers_phase}

    def unlanded(self, position: int) -> list[Touch]:
        """The loads that no thread has waited for, as far as their phases are known."""
        loads = (each for each in self.touches if each.use.queue == "load" and each.beats[-1] in self._counted)
        return [each for each in loads if not self._strangers.after(each, each.threads, position, False)]

    def check(self) -> None:
        if len(self.touches) * len(self.links) > _MOST_WORK and self._strangers.has_roles:
            raise Obstacle("the kernel is past the budget of handshakes", self.links[0].beat.effect.span, "length")
        by_memory: dict[object, list[Touch]] = {}
        for touch in self.touches:
            by_memory.setdefault(touch.use.memory, []).append(touch)
        for touches in by_memory.values():
            for first, second in rivals.pairs(touches, self.links):
                if second.landing is None and (kind := self._kind(first)) and may_conflict(first, second):
                    self._compare(kind, first, second)
        self._check_unions()

    def _kind(self, first: Touch) -> Kind | None:
        """None for work whose end no link tells. `Flights` follows that."""
        if first.landing or not first.use.queue:
            return "unshared" if first.landing else "race"
        if first.is_handed_over:
            return "race"
        return "in flight" if first.use.queue == "load" and first.beats[-1] in self._counted else None

    def _check_unions(self) -> None:
        """Each touch in a union, with the latest of each effect on another of its members."""
        latest: dict[Effect, Touch] = {}
        for second in (each for each in self.touches if each.use.overlays):
            for first in (each for each in latest.values() if _are_overlaid(each, second)):
                key = ("union", first.effect, second.effect)
                if key not in self._doubts and self._may_be_unordered(first, second):
                    self._doubts[key] = 1
                    self._hazards.add(Hazard("race", first.effect, second.effect, _UNION))
            latest[second.effect] = second

    def _may_be_unordered(self, first: Touch, second: Touch) -> bool:
        return any(self._strangers.pairs(first, second, first.threads, second.threads, True))

    def _compare(self, kind: Kind, first: Touch, second: Touch) -> None:
        key = (kind, first.effect, second.effect)
        if self._doubts.get(key, 0) >= _MOST_DOUBTS or self._hazards.has(*key):
            return
        found = None
        for hazard in self._hazards_of(kind, first, second):
            found = hazard if found is None or _rank(hazard) < _rank(found) else found
            if not any(_rank(found)):
                break
        if found:
            self._hazards.add(found)
            self._doubts[key] = self._doubts.get(key, 0) + 1

    def _hazards_of(self, kind: Kind, first: Touch, second: Touch) -> Iterator[Hazard]:
        if self._strangers.has_roles and _are_disjoint(first, second):  # as most stages are. Their order costs more
            return
        if not self._may_be_unordered(first, second):
            return
        if first.use.tensor and second.use.tensor:
            yield from self._of_tensors(kind, first, second)
            return
        if first.use.tensor or second.use.tensor:
            yield Hazard(kind, first.effect, second.effect, _LAYOUTS)
            return
        if not (first.is_known and second.is_known):
            yield from self._of_table(kind, first, second)
            yield Hazard(kind, first.effect, second.effect, "it is not known whether the accesses overlap")
        for cell in shared_cells(first, second):
            ones, others = first.cells[cell], second.cells[cell]
            pairs = [*self._strangers.pairs(first, second, ones, others, False)]
            for pair in pairs[:2]:
                yield from self._judged(kind, first, second, cell, pair)
            if not pairs and any(self._strangers.pairs(first, second, ones, others, True)):
                is_cut = first.own_cuts or second.own_cuts
                yield Hazard(kind, first.effect, second.effect, _CUT if is_cut else _HANDSHAKE)
                return

    def _of_table(self, kind: Kind, first: Touch, second: Touch) -> Iterator[Hazard]:
        filling, lookup = (first, second) if first.is_known else (second, first)
        cells = tables.cells_of(lookup, filling, self._stores) if filling.is_known and kind == "race" else []
        comers, owners = lookup.beats[0].given_data, {filling.cells[each] for each in cells}
        sides = [(each, comers) if filling is first else (comers, each) for each in owners if comers]
        is_sure = all(each.threads == each.possible for each in filling.beats)
        if sides and is_sure and all(any(self._strangers.pairs(first, second, *each, False)) for each in sides):
            doubt = _doubt(first, second, first.beats[0], second.beats[0])
            places, is_on_next_trip = (first.position, second.position), first.effect.order > second.effect.order
            yield Hazard(kind, first.effect, second.effect, doubt, None, places, is_on_next_trip=is_on_next_trip)

    def _of_tensors(self, kind: Kind, first: Touch, second: Touch) -> Iterator[Hazard]:
        """An MMA and a copy deal a tile out differently, and TMA takes all of it. Any barrier may be the right one."""
        one, other = first.use.tensor, second.use.tensor
        assert one and other
        is_known = first.is_known and second.is_known
        is_own = one.partition is other.partition and not (first.use.queue == "bulk" or second.use.queue == "bulk")
        if (is_known and first.cells.keys().isdisjoint(second.cells)) or (
            is_own and (one.partition or first is second)
        ):
            return
        comers = first.threads & second.threads
        between = [each for each in self.links if first.position < each.beat.position < second.position]
        are_unlike = one.is_for_mma != other.is_for_mma and one.partition and other.partition
        is_sure = is_known and comers and (are_unlike or "bulk" in (first.use.queue, second.use.queue))
        is_sure = (
            is_sure and first.use.is_whole and second.use.is_whole and not any(e.threads & comers for e in between)
        )
        doubt = _doubt(first, second, first.beats[0], second.beats[0]) if is_sure else _LAYOUTS
        wait = first.landing.effect if first.landing else None
        is_on_next_trip = first.effect.order > second.effect.order
        yield Hazard(
            kind,
            first.effect,
            second.effect,
            doubt,
            None,
            (first.position, second.position),
            wait=wait,
            is_on_next_trip=is_on_next_trip,
        )

    def _judged(self, kind: Kind, first: Touch, second: Touch, cell: int, pair: tuple[int, int]) -> Iterator[Hazard]:
        hazard = hazard_at(kind, first, second, cell, pair)
        one, other = next(first.at(cell, pair[0])), next(second.at(cell, pair[1]))
        sameness = values.sameness(first, second, cell, pair)
        if sameness == "perhaps":
            hazard = replace(hazard, doubt="the threads may all write one value")
        if not self._come(first, second, one, other, pair):
            unknown = replace(hazard, doubt="it is not known which threads make the accesses")
            may_come = _comes_with_data(one, other, pair) and not _is_a_pivot(first, second, cell, pair)
            hazard = replace(hazard, rests_on_data=True) if may_come else unknown
        if sameness != "yes":
            yield self._beside_phases(hazard, first, second, pair) if self._counted else hazard

    def _beside_phases(self, hazard: Hazard, first: Touch, second: Touch, pair: tuple[int, int]) -> Hazard:
        """Many kernels let one lane arrive for its warp, with no `__syncwarp()` before it."""
        one, other = (1 << each for each in pair)
        if not hazard.is_in_a_warp and not any(self._in_step.pairs(first, second, one, other, False)):
            return replace(hazard, doubt="a warp may stay in step with the lane that arrives or waits for it")
        return replace(hazard, is_by_phase=not any(self._in_any_phase.pairs(first, second, one, other, False)))

    def _come(self, first: Touch, second: Touch, one: Beat, other: Beat, pair: tuple[int, int]) -> bool:
        """Both threads are known to, or one side is and races with whichever thread the other side has."""
        is_sure = [bool(beat.threads >> thread & 1) for beat, thread in zip((one, other), pair, strict=True)]
        if all(is_sure) or not any(is_sure):
            return all(is_sure)
        unsure, sure, beat = (second, first, one) if is_sure[0] else (first, second, other)
        partners = (sure.cells.get(cell, 0) & beat.threads for cell in unsure.cells)
        return all(len(threads.warps(each)) > 1 for each in partners) and not self.links


def _comes_with_data(one: Beat, other: Beat, pair: tuple[int, int]) -> bool:
    """Only one side may rest on data. Two tests of it can keep each other's threads out, as where one thread wins."""
    sides = [*zip((one, other), pair, strict=True)]
    is_one_sure = any(beat.threads >> thread & 1 for beat, thread in sides)
    return is_one_sure and all(beat.given_data >> thread & 1 for beat, thread in sides)


def _is_a_pivot(first: Touch, second: Touch, cell: int, pair: tuple[int, int]) -> bool:
    """Whether the writer reads the cell along with the others. Its test may then compare a value with itself."""
    read, (reader, writer) = (second, pair[::-1]) if first.use.is_store else (first, pair)
    return not read.use.is_store and not set(read.at(cell, reader)).isdisjoint(read.at(cell, writer))


def _rank(hazard: Hazard) -> tuple[bool, bool]:
    return bool(hazard.doubt), hazard.is_in_a_warp
