"""Structs in shared memory whose bytes are used under two names, as when one is stored whole and read by member.

Each member is otherwise a buffer of its own. Here it is put back at its offset, so that the two can be compared.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from itertools import combinations

from cutlint.flow import memory
from cutlint.flow.effects import Access, Effect
from cutlint.flow.machine import Member, Overlay
from cutlint.kernel import buffers
from cutlint.kernel.buffers import Buffer
from cutlint.kernel.order.footprints import Use
from cutlint.kernel.order.unions import Unions, overlap
from cutlint.values import terms
from cutlint.values.terms import Const, Term

Uses = dict[Effect, Use]
_LARGEST_LOAD = 256  # bytes


class Records:
    """`flags` are the variables that threads poll, which have to keep their names."""

    def __init__(self, members: Mapping[Term, Member], unions: Unions, flags: Collection[Buffer]) -> None:
        self._members, self._unions, self._flags = members, unions, flags

    def joined(self, uses: Uses) -> Uses:
        """Uses of the same bytes get one memory. Where offsets are not known for that, they get overlays."""
        found = {effect: self._overlaid(use) for effect, use in uses.items()}
        if not self._members:
            return found
        plain = {effect: use for effect, use in uses.items() if not use.tensor}
        wholes = {use.memory[0] for effect, use in plain.items() if _may_cover_members(effect, use)}
        for whole in sorted(wholes | _of_mixed_unions(found.values()), key=lambda each: len(each.path)):
            for effect, address in self._placed(whole, plain).items():
                member = plain.pop(effect).memory[0]
                found[effect] = found[effect]._replace(address=address, memory=(whole, False), member=member)
        return self._with_unplaced_members(found)

    def _overlaid(self, use: Use) -> Use:
        buffer = use.memory[0]
        if not (overlays := self._unions.around(buffer)):
            return use
        if not use.tensor and (address := self._unions.rebased(use.address, buffer)) is not use.address:
            use = use._replace(address=address, memory=(buffers.views(address)[0].buffer._replace(start=()), False))
        return use._replace(overlays=overlays)

    def _placed(self, whole: Buffer, uses: Uses) -> dict[Effect, Term]:
        """The addresses in a buffer's members, as offsets into it. All or none, so that a member stays one memory."""
        inside = {effect: use for effect, use in uses.items() if use.memory[0].is_inside(whole)}
        found = {effect: address for effect, use in inside.items() if (address := self._in(whole, use.address))}
        return found if len(found) == len(inside) and not any(each.is_inside(whole) for each in self._flags) else {}

    def _in(self, whole: Buffer, address: Term) -> Term | None:
        if _buffer_of(address) == whole:
            return address
        start, offset = memory.split(address)
        member = self._members.get(start)
        if member is None or member.offset is None or (outer := self._in(whole, member.whole)) is None:
            return None
        return terms.apply("+", terms.apply("+", outer, Const(member.offset)), offset)

    def _with_unplaced_members(self, uses: Uses) -> Uses:
        """A struct that is used whole lies over its members, as one member of a union does over another."""
        sizes = {(_buffer_of(each.whole), each.size) for each in self._members.values()}
        whole = {e for e, use in uses.items() if (use.memory[0], use.size) in sizes and _may_cover_members(e, use)}
        for struct in {uses[each].memory[0] for each in whole}:
            for effect, use in uses.items():
                is_whole = effect in whole and use.memory[0] == struct
                if is_whole or use.memory[0].is_inside(struct):
                    uses[effect] = use._replace(overlays=use.overlays | {Overlay((None, struct), is_whole, False)})
        return uses


def _buffer_of(address: Term) -> Buffer | None:
    return next((each.buffer._replace(start=()) for each in buffers.views(address) if each.space == "shared"), None)


def _may_cover_members(effect: Effect, use: Use) -> bool:
    """A large object that seems to be loaded is more likely handed by reference to code that is not known."""
    is_small = isinstance(use.size, Const) and use.size.value <= _LARGEST_LOAD
    return use.is_store or (is_small and isinstance(effect, Access))


def _of_mixed_unions(uses: Iterable[Use]) -> set[Buffer]:
    """The objects with a union whose members are not one memory yet."""
    kinds = {(use.memory, use.overlays) for use in uses if use.overlays and not use.tensor}
    pairs = ((own, theirs) for (one, own), (other, theirs) in combinations(kinds, 2) if one != other)
    places = {each.union[0] for own, theirs in pairs for each in own if overlap(frozenset([each]), theirs)}
    return {buffer for each in places if each and (buffer := _buffer_of(each))}
