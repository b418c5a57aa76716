"""The shared memory that one effect reads or writes."""

from __future__ import annotations

from typing import NamedTuple

from cutlint.kernel.buffers import Buffer, View
from cutlint.kernel.effects import Queue
from cutlint.kernel.order.unions import Overlays, overlap
from cutlint.values.terms import Term


class Use(NamedTuple):
    """`memory` is what two uses must share to be compared.

    A CuTe tensor's layout is not followed, so each of its stages counts as one byte. Such a use has its `tensor`, and
    `is_whole` if it touches all of that stage.
    """

    memory: tuple[Buffer, bool]
    address: Term
    size: Term
    is_store: bool
    queue: Queue | None = None
    tensor: View | None = None
    is_whole: bool = False
    overlays: Overlays = frozenset()
    member: Buffer | None = None  # that it was written as, where `memory` is a struct around that

    def is_apart_from(self, other: Use) -> bool:
        """Whether they are in different members of one struct, whatever their indices."""
        if self.member is None or other.member is None or self.member == other.member:
            return False
        is_nested = self.member.is_inside(other.member) or other.member.is_inside(self.member)
        return not (is_nested or overlap(self.overlays, other.overlays))
