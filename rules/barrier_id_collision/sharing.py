"""Which of the claims on one hardware barrier can be in use at the same time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cutlint.api import Effect, Kernel
from cutlint.flow import tree
from cutlint.kernel import barriers, threads
from cutlint.kernel.barriers import Arrival
from cutlint.kernel.claims import Claim
from cutlint.kernel.effects import Pipeline, is_block_wide
from cutlint.kernel.instances import Case
from cutlint.values import witness
from cutlint.values.terms import Const


@dataclass
class Sharing:
    """The claims of one kernel, under one set of template arguments."""

    kernel: Kernel
    case: Case
    claims: list[Claim]

    def collisions(self) -> Iterator[tuple[Claim, Claim]]:
        """Each pair, with the one to blame first: a fixed id before a range, else the later."""
        by_id: dict[int, list[Claim]] = {}
        for later in self.claims:
            for hardware in later.ids:
                for earlier in by_id.setdefault(hardware, []):
                    if self._collide(earlier, later, hardware):
                        yield (earlier, later) if later.is_indexed and not earlier.is_indexed else (later, earlier)
                by_id[hardware].append(later)

    def _collide(self, first: Claim, second: Claim, hardware: int) -> bool:
        are_named_apart = first.use.site != second.use.site and self._are_two_roles(first, second, hardware)
        if not are_named_apart and not self._are_strangers(first, second, hardware):
            return False
        one, other = first.use.effect, second.use.effect
        if first.use.effect.is_guess or second.use.effect.is_guess or one.shares_no_block_with(other):
            return False
        if are_named_apart and self._take_turns(first, second, hardware):
            return False
        return not self._are_separated(one, other, self._meetings_of(first, second, hardware))

    def _are_strangers(self, first: Claim, second: Claim, hardware: int) -> bool:
        """Whether two groups with no warp in common each wait for their own number, and nothing gives them turns."""
        if first.count is not second.count or not isinstance(first.count, Const) or not self.kernel.is_kernel:
            return False
        if hardware in self._with_arrivals:
            return False
        mine, theirs = (self._warps(each, hardware) or 0 for each in (first, second))
        are_whole = mine.bit_count() == theirs.bit_count() == first.count.value
        return are_whole and not mine & theirs and not self._has_ordered_roles

    @cached_property
    def _with_arrivals(self) -> set[int]:
        return {hardware for each in self.claims if each.operation == "arrive" for hardware in each.ids}

    @cached_property
    def _has_ordered_roles(self) -> bool:
        return any(isinstance(each, Pipeline) and each.operation == "wait" for each in self.kernel.effects)

    def _are_two_roles(self, first: Claim, second: Claim, hardware: int) -> bool:
        counts_differ = (
            all(isinstance(each.count, Const) for each in (first, second)) and first.count is not second.count
        )
        names = [each.declaration for each in (first, second) if each.declaration]
        is_local = any(isinstance(each, tree.Variable) and each.item is None for each in names)
        in_one_function = first.use.effect.frame.root is second.use.effect.frame.root and _holder(first) is _holder(
            second
        )
        if len(names) < 2 or first.name == second.name or (is_local and not in_one_function):
            # A number says nothing about its purpose, and each function may have its own word for one barrier.
            return counts_differ and self._are_two_groups(first, second, hardware)
        if counts_differ or first.is_indexed == second.is_indexed:
            return True
        return not any(self._needs_partner(each, hardware) for each in (first, second))

    def _alike(self, claim: Claim, hardware: int) -> list[Claim]:
        return [
            each
            for each in self.claims
            if (each.name, each.count) == (claim.name, claim.count) and hardware in each.ids
        ]

    def _warps(self, claim: Claim, hardware: int) -> int | None:
        found = barriers.comers(claim.use, self.case)
        is_known = found and barriers.is_bounded_role(found.by_id.values(), self.case.block)
        return threads.in_whole_warps(found.by_id.get(hardware, 0)) if found and is_known else None

    def _completes(self, claim: Claim, hardware: int) -> bool | None:
        """Whether the uses with this name and count bring just the threads that they count; None if not known."""
        arrivals = {each: self._warps(each, hardware) for each in self._alike(claim, hardware)}
        known = {each: Arrival(warps, each.operation != "arrive") for each, warps in arrivals.items() if warps}
        if len(known) < len(arrivals) or not isinstance(claim.count, Const):
            return None
        has_wait = any(each.waits for each in known.values())
        return has_wait and barriers.can_complete(known[claim], known.values(), claim.count.value)

    def _needs_partner(self, claim: Claim, hardware: int) -> bool:
        """A name may stand for one member of a range, and supply the arrivals or the wait that the range lacks."""
        only_arrives = all(each.operation == "arrive" for each in self._alike(claim, hardware))
        return only_arrives or self._completes(claim, hardware) is False

    def _are_two_groups(self, first: Claim, second: Claim, hardware: int) -> bool:
        """Whether two counts are two barriers. A count that is just wrong is `barrier-thread-count`'s."""
        complete = [self._completes(each, hardware) for each in (first, second)]
        if False in complete or (None in complete and (first.name == second.name or not self.kernel.is_kernel)):
            return False
        groups = [self._group(each, hardware) for each in (first, second)]
        return (
            None in complete
            or self._waits_outside(first, groups[1], hardware)
            or self._waits_outside(second, groups[0], hardware)
        )

    def _group(self, claim: Claim, hardware: int) -> int:
        group = 0
        for each in self._alike(claim, hardware):
            group |= self._warps(each, hardware) or 0
        return group

    def _waits_outside(self, claim: Claim, group: int, hardware: int) -> bool:
        """Whether threads that are not of a group can already wait at this barrier while that group uses it."""
        return claim.operation != "arrive" and bool((self._warps(claim, hardware) or 0) & ~group)

    def _take_turns(self, first: Claim, second: Claim, hardware: int) -> bool:
        """A barrier is free again once it completes, so the threads that all wait on it can use it again."""
        pair = first, second
        if first.count is not second.count or any(
            e.operation == "arrive" for each in pair for e in self._alike(each, hardware)
        ):
            return False
        if first.use.effect.frame.root is not second.use.effect.frame.root:
            return False
        groups = [self._group(each, hardware) for each in pair]
        if all(groups):
            return groups[0] == groups[1]
        tests = [{each for each in claim.use.effect.path.known if each.varies} for claim in pair]
        return tests[0] == tests[1] and not (first.is_indexed or second.is_indexed)

    def _meetings_of(self, first: Claim, second: Claim, hardware: int) -> set[Effect]:
        """The uses of other barriers at which all the warps of two groups wait for each other."""
        mine, theirs = self._group(first, hardware), self._group(second, hardware)
        if not (mine and theirs):
            return set()
        waits = [each for each in self.claims if each.operation != "arrive" and len(each.ids) == 1]
        come = {each: self._warps(each, each.ids[0]) or 0 for each in waits if hardware not in each.ids}
        return {
            each.use.effect
            for each, warps in come.items()
            if not (mine | theirs) & ~warps and each.count is Const(warps.bit_count())
        }

    def _are_separated(self, early: Effect, late: Effect, meetings: set[Effect]) -> bool:
        """Whether the whole block, or both groups, synchronise on every way from either effect to the other."""
        trace = next((each for each in self.kernel.traces if each.function is early.frame.root.function), None)
        if trace is None or early.frame.root is not late.frame.root:
            return False
        syncs = [each for each in trace.effects if each in meetings or is_block_wide(each)]
        syncs = [each for each in syncs if self._is_on_the_way(each, early, late)]
        between = [each for each in syncs if early.order < each.order < late.order]
        loop = next((each for each in reversed(early.loops) if each in late.loops), None)
        return bool(between) and (loop is None or any(loop in each.loops for each in syncs if each not in between))

    def _is_on_the_way(self, sync: Effect, early: Effect, late: Effect) -> bool:
        """Whether it happens whenever both do. One of two arms that a template argument picks between counts too."""
        shared = early.path.known & late.path.known
        return self.case.reaches(sync) and all(each in shared or witness.is_fixed(each) for each in sync.path.known)


def _holder(claim: Claim) -> object:
    """The function in which the id is written."""
    site = claim.use.site
    return site.source.outline.item_at(site.start)
