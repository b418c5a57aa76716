"""The members of a union in shared memory, which have different names and the same bytes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from cutlint.flow.machine import Overlay
from cutlint.kernel import buffers
from cutlint.kernel.buffers import Buffer
from cutlint.values.substitution import substitute
from cutlint.values.terms import Symbol, Term

Overlays = frozenset[Overlay]


class Unions:
    """The elements of an array of unions count as one union, and their addresses tell them apart."""

    def __init__(self, members: Mapping[Term, Overlay]) -> None:
        self._written = members
        self._members = {own: overlay for address, overlay in members.items() for own in _buffers(address)}
        self._objects = {own: whole for (whole, _), *_ in members.values() for own in _buffers(whole)}
        self._firsts: dict[Hashable, str] = {}
        for address, overlay in members.items():
            if overlay.is_at_the_start and isinstance(address, Symbol):
                self._firsts.setdefault(self._of_any_element(overlay).union, address.step)

    def _of_any_element(self, overlay: Overlay) -> Overlay:
        whole, which = overlay.union
        return overlay._replace(union=(next((self._objects[each] for each in _buffers(whole)), whole), which))

    def as_written(self, buffer: Buffer) -> Overlays:
        """The members that a buffer is, or lies in, each in one element."""
        wholes = (Buffer(buffer.root, buffer.path[: at + 1]) for at in range(len(buffer.path)))
        return frozenset(self._members[each] for each in wholes if each in self._members)

    def around(self, buffer: Buffer) -> Overlays:
        return frozenset(map(self._of_any_element, self.as_written(buffer)))

    def rebased(self, address: Term, buffer: Buffer) -> Term:
        """An address in one member, as an address in the first. Where the parts of a member lie is not known."""
        own = [buffer._replace(start=())]
        members = (each for each in address.symbols if each in self._written and _buffers(each) == own)
        firsts: dict[Term, Term] = {
            each: each.base.part(self._firsts[self._of_any_element(self._written[each]).union])
            for each in members
            if each.base and self._written[each].is_at_the_start
        }
        return substitute(address, firsts)


def _buffers(address: Term | None) -> list[Buffer]:
    return [each.buffer._replace(start=()) for each in (buffers.views(address)[:1] if address else ())]


def overlap(one: Overlays, other: Overlays) -> bool:
    return any(own.union == theirs.union and own.member != theirs.member for own in one for theirs in other)
