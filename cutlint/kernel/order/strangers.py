"""Which threads of two touches nothing orders."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cutlint.flow.effects import Access, Effect
from cutlint.kernel import threads
from cutlint.kernel.order.knowledge import Knowledge
from cutlint.kernel.order.links import Link
from cutlint.kernel.order.touches import Touch


class Strangers:
    def __init__(self, links: Sequence[Link], size: int) -> None:
        self._knowledge = Knowledge(links, size)
        self.has_roles = any(each.takes for each in links)  # so what stands later in the text can come first

    def pairs(self, first: Touch, second: Touch, ones: int, others: int, is_sure: bool) -> Iterator[tuple[int, int]]:
        """With `is_sure`, those that nothing is sure to order. Other warps come first."""
        for group in self._knowledge.groups(ones):
            left = others & ~self.after(first, group, second.position, is_sure)
            for theirs in self._knowledge.groups(left) if self.has_roles else ():
                if self.after(second, theirs, first.position, is_sure) & group:
                    left &= ~theirs
            if _is_a_matrix_load(first.effect) and len(threads.warps(group)) == 1:
                left &= ~threads.in_whole_warps(group)
            thread = _lowest(group & ~left or group)
            if left := left & ~(1 << thread):
                yield thread, _lowest(left & ~threads.in_whole_warps(group) or left)

    def after(self, touch: Touch, group: int, position: int, is_sure: bool) -> int:
        """The threads for which a group's touch is over at a position."""
        if touch.use.queue == "load":
            return self._knowledge.landed(touch.beats[-1], position, is_sure)
        return self._knowledge.informed(group, touch.position, position, is_sure)


def _is_a_matrix_load(effect: Effect) -> bool:
    """A warp's lanes make it together, so none of them goes on before all have read."""
    return isinstance(effect, Access) and effect.manner == "matrix" and not effect.is_store


def _lowest(mask: int) -> int:
    return (mask & -mask).bit_length() - 1
