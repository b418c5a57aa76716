"""Which mbarrier says that a stage is full again, and what has been put there by then."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from cutlint.flow.effects import Access, Effect
from cutlint.kernel import buffers
from cutlint.kernel.buffers import Buffer
from cutlint.kernel.effects import BulkCopy, Issue, MBarrier
from cutlint.kernel.execution import lanes
from cutlint.kernel.order import signals
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.ways import Order
from cutlint.values.terms import Term

_Use = tuple[Effect, Hashable, int]  # with the barrier's place, and the threads


def barriers_of(beat: Beat) -> list[tuple[Hashable, int]]:
    """The place of each mbarrier that a beat uses, with the threads that do. None stands for one that is not known."""
    used = signals.mbarriers_of(beat.effect)
    found = [group for each in used for group in lanes.groups(beat.of(each), beat.possible)]
    return [(lanes.offset_of(each) if each and lanes.is_address(each) else None, own) for each, own in found]


def writes_a_buffer(effect: Effect) -> bool:
    return isinstance(effect, Access) and effect.is_store and buffers.is_in("shared", effect.address)


class Refills:
    """A stage's empty barrier is paired with the one that its waiter signals next."""

    def __init__(self, order: Order, beats: Sequence[Beat]) -> None:
        self._order = order
        self._uses: list[_Use] = [
            (beat.effect, place, own)
            for beat in beats
            if isinstance(beat.effect, MBarrier | BulkCopy) and not beat.is_cut and _operation(beat.effect)
            for place, own in barriers_of(beat)
            if place
        ]
        self._threads: dict[tuple[str, Hashable], int] = defaultdict(int)
        for effect, place, own in self._uses:
            self._threads[_operation(effect), place] |= own
        self.full: dict[Hashable, Hashable] = {}
        self._pair()

    def _pair(self) -> None:
        waited: list[_Use] = []
        for use in self._uses:
            effect, place, own = use
            ended = [each for each in waited if each[2] & own and not self._is_passed_over(each, use)]
            if _operation(effect) == "signal":
                self.full |= {empty: place for _, empty, _ in ended if empty not in self.full}
            waited = [(*each[:2], each[2] & ~own) if each in ended else each for each in waited]
            waited = [each for each in waited if each[2]] + [use] * (_operation(effect) == "wait")

    def _is_passed_over(self, wait: _Use, later: _Use) -> bool:
        """An MMA warp waits for an accumulator, and fills it in an inner loop that has barriers with another role."""
        partners = self._threads["wait" if _operation(later[0]) == "signal" else "signal", later[1]]
        return len(later[0].loops) > len(wait[0].loops) and not partners & self._threads["signal", wait[1]]

    def misses(self, start: Effect, release: Effect, full: Hashable) -> bool:
        """Whether the MMAs before a release are seen to read only other variables than a barrier announces."""
        fills = {effect for effect, place, _ in self._uses if place == full and _operation(effect) == "signal"}
        filled = [_variables(address) for each in fills for address in self._written_for(each)]
        work = [each for each in self._order.of(Issue) if start.order <= each.order < release.order]
        read = [_variables(operand) for each in work for operand in each.operands]
        return bool(read and filled) and all(
            one and other and one.isdisjoint(other) for one in read for other in filled
        )

    def _written_for(self, signal: Effect) -> list[Term | None]:
        if isinstance(signal, BulkCopy):
            return [signal.shared]
        waits = [each.order for each, _, _ in self._uses if _operation(each) == "wait" and each.order < signal.order]
        stores = self._order.within(writes_a_buffer, max(waits, default=-1), signal.order)
        return [each.address for each in stores if isinstance(each, Access)]


def _operation(effect: Effect) -> str:
    operation = getattr(effect, "operation", "expect")
    return "wait" if operation == "wait" else "signal" if operation in ("arrive", "expect") else ""


def _variables(address: Term | None) -> set[Buffer]:
    """The parts of one pool count as one, since their sizes are not known."""
    return {each._replace(start=()) for each in buffers.buffers(address)}
