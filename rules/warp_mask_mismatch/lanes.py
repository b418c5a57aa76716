"""Which lanes of a warp come to an operation, where their indices alone do not settle it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from cutlint.flow.library import BLOCK, GRID_SIZE, WARP
from cutlint.kernel import sites, threads
from cutlint.kernel.effects import WarpOperation
from cutlint.kernel.instances import Case
from cutlint.values import terms, witness
from cutlint.values.substitution import first_trip, substitute
from cutlint.values.terms import Const, Symbol, Term

ALL = 2**WARP - 1
_LARGE = 2**12  # a size that fills any block


@dataclass
class Lanes:
    operation: WarpOperation
    case: Case

    @cached_property
    def role(self) -> threads.Role:
        return self.case.role(self.operation)

    @cached_property
    def parting(self) -> list[Term]:
        """The tests that are not known, and may let only some lanes of a warp pass."""
        return [each for each in self.role.doubts if not threads.is_the_same_in_a_warp(each, self.case.block)]

    def cited(self, test: Term) -> str:
        return sites.cited_test(self.case.step_of(self.operation, test))

    def are_named_by(self, mask: Term) -> bool:
        """Whether a mask is those that are active, or the whole warp's ballot on just the tests that they pass."""
        if not isinstance(mask, Symbol):
            return False
        if mask.name != "__ballot_sync()" or len(mask.inputs) != 2:
            return mask.name == "__activemask()"
        voters, asked = mask.inputs[0], set(terms.conjuncts(terms.truth(mask.inputs[1])))
        passed = self.operation.path.known
        is_whole = isinstance(voters, Const) and voters.value & ALL == ALL
        return is_whole and asked <= passed and all(map(self._keeps_warps_whole, passed - asked))

    def _keeps_warps_whole(self, test: Term) -> bool:
        return threads.is_the_same_in_a_warp(self.case.test(test), self.case.block)

    @property
    def all_come_in_a_full_block(self) -> bool:
        """Whether only bounds checks part them, which all pass in the first block of a large problem."""
        case = self.case
        indices = {BLOCK[axis] for axis in "xyz" if case.bind(GRID_SIZE[axis]) is not terms.ONE}
        if any(indices.isdisjoint(each.symbols) for each in self.parting):
            return False
        tests = first_trip(terms.all_of(self.parting))
        values: dict[Term, Term] = {
            each: witness.at_the_start(each, _LARGE) for each in tests.symbols if not each.varies
        }
        known = terms.all_of([case.checked(self.operation), case.guard(self.operation)])
        sure, _ = threads.passing(substitute(tests, values), case.block)
        return not self.role.threads & ~sure and substitute(known, values) is not terms.FALSE
