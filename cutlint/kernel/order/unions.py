"""The members of a union in shared memory, which have different names and the same bytes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from cutlint.flow.machine import Overlay
from cutlint.kernel import buffers
from cutlint.kernel.buffers import Buffer
from cutlint.values.substitution import substitute
from cutlint.values.terms import Term

Overlays = frozenset[Overlay]


class Unions:
    def __init__(self, members: Mapping[Term, Overlay]) -> None:
        self._members = {
            view.buffer._replace(start=()): (address, overlay)
            for address, overlay in members.items()
            for view in buffers.views(address)[:1]
        }
        self._firsts: dict[Hashable, Term] = {}
        for address, overlay in members.items():
            if overlay.is_at_the_start:
                self._firsts.setdefault(overlay.union, address)

    def around(self, buffer: Buffer) -> Overlays:
        """The members that a buffer is, or lies in."""
        wholes = (Buffer(buffer.root, buffer.path[: at + 1]) for at in range(len(buffer.path)))
        return frozenset(self._members[each][1] for each in wholes if each in self._members)

    def rebased(self, address: Term, buffer: Buffer) -> Term:
        """An address in one member, as an address in the first. Where the parts of a member lie is not known."""
        member, overlay = self._members.get(buffer._replace(start=()), (address, None))
        is_known = overlay and overlay.is_at_the_start
        return substitute(address, {member: self._firsts[overlay.union]}) if overlay and is_known else address


def overlap(one: Overlays, other: Overlays) -> bool:
    return any(own.union == theirs.union and own.member != theirs.member for own in one for theirs in other)
