"""Which lanes of a warp come to an operation, where their indices alone do not settle it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from cutlint.flow.geometry import WARP
from cutlint.kernel import sites, threads
from cutlint.kernel.effects import WarpOperation
from cutlint.kernel.instances import Case
from cutlint.values import terms
from cutlint.values.provenance import dependencies
from cutlint.values.terms import Const, Symbol, Term

ALL = 2**WARP - 1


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
        """Where a part of the operation's guard is written."""
        path = self.operation.path
        steps = (each for each in path.steps() if test in terms.conjuncts(self.case.test(each.condition)))
        return sites.cited_test(next(steps, path))

    def are_named_by(self, mask: Term) -> bool:
        """Whether a mask is those that are active, or the whole warp's ballot on just the tests that they pass."""
        if not isinstance(mask, Symbol):
            return False
        if mask.name != "__ballot_sync()" or len(mask.inputs) != 2 or _may_be_read_again(mask.inputs[1]):
            return is_active_mask(mask)
        voters, asked = mask.inputs[0], set(terms.conjuncts(terms.truth(mask.inputs[1])))
        passed = self.operation.path.known
        return is_full_mask(voters) and asked <= passed and all(map(self.agree_on, passed - asked))

    def agree_on(self, test: Term) -> bool:
        return threads.is_the_same_in_a_warp(self.case.test(test), self.case.block)


def is_full_mask(mask: Term) -> bool:
    return isinstance(mask, Const) and mask.value & ALL == ALL


def is_active_mask(mask: Term) -> bool:
    return isinstance(mask, Symbol) and mask.name == "__activemask()"


def _may_be_read_again(question: Term) -> bool:
    """Whether a term stands for memory or for a call, which may give something else the next time."""
    return any(each.step.endswith(("]", ")")) or each.is_a("opaque") for each in dependencies(question))
