from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cutlint.api import Finding, Kernel, Outcome, Rule, Source, Span
from cutlint.flow import tree
from cutlint.kernel import barriers
from cutlint.kernel.barriers import Use
from cutlint.kernel.instances import Case, is_a_block
from cutlint.kernel.topics import NAMED_BARRIERS
from cutlint.values import terms, witness
from cutlint.values.terms import Const, Term

from .. import hangs
from ..verdicts import Verdict, by_kernel, worst
from . import runs
from .meeting import Meeting

_VARIED = 3  # samples whose neighbours are tried


class BarrierThreadCount(Rule):
    """A named barrier whose thread count does not fit the threads that use it.

    The hardware counts whole warps, and opens the barrier when the count is reached (PTX ISA, the instruction
    `barrier`). A count that is too small opens it while some warps are still writing. One that is too large hangs.

    ```cpp
    if (warp < 8) {
      NamedBarrier::sync(128, 0);  // wrong: any four of the eight warps open it
      NamedBarrier::sync(256, 0);  // right
    }
    ```

    **Proves** (`error`): the count is no multiple of 32, or is more than a block can have. On an H100, a count of 48
    ends the kernel with an illegal instruction.

    **Assumes** (`warning`): that the kernel's tests of the thread index say which threads a role has, and that its
    loops and its tests of loaded data come out alike for all of them. A count is right if the warps at this place,
    alone or with those at other places on the same id, are exactly that many. Otherwise it is reported as too small, as
    too large, or as other than its partner's. Template arguments that nothing binds get sampled values which pass the
    `static_assert`s, and the count is reported only if it is wrong for every sample, and stays wrong when any one value
    is changed (but for making two parameters equal). With no launch in sight, the block
    is taken to fill its launch bounds.

    Where the kernel can be run (`docs/hangs.md`), the run adds what it knows: more warps than the count in one phase,
    or two counts in one phase, are reported, and an undecided count that just the right warps meet is clean.

    **Cannot see**, with no such run: counts that are known only at run time; roles that an unknown caller or an opaque
    value selects; groups that take turns on one id; partners in a call that cannot be followed. These are undecided.
    """

    id = "barrier-thread-count"

    def check(self, source: Source) -> Iterator[Outcome]:
        outcomes = list(by_kernel(self, source, NAMED_BARRIERS, self._verdicts))
        if outcomes:
            yield from hangs.added_to(runs.settled(outcomes, source), self, source, runs.account)

    def _verdicts(self, kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        every = [each for each in barriers.uses(kernel, source) if each.count]
        real = [each for each in every if each.effect.operation != "declare"]
        judged = set()
        for use in every:
            key = use.site, use.barrier, use.count, use.effect.operation, use.effect.path
            is_wrapper = not kernel.is_kernel and use.is_forwarded and not isinstance(use.count, Const)
            if use.site.source is source and not is_wrapper and key not in judged:
                judged.add(key)
                partners = [each for each in real if _may_meet(use, each)]
                yield use.site, _Trial(self, use, partners, kernel).verdict()


@dataclass
class _Trial:
    """One use of a barrier under each of a kernel's cases, with samples for what a case leaves open."""

    rule: Rule
    use: Use
    partners: list[Use]
    kernel: Kernel

    @cached_property
    def _relevant(self) -> list[Term]:
        return list(dict.fromkeys(term for each in (self.use, *self.partners) for term in _terms(each)))

    @cached_property
    def _plausible(self) -> list[Term]:
        """A count, and each role in a sum of them, is whole warps."""
        counts = [each.count for each in (self.use, *self.partners) if each.count]
        return [is_a_block(part) for each in counts for part in (each, *terms.addends(each)) if part.has_symbols]

    def verdict(self) -> Verdict:
        return worst(map(self._of_case, self.kernel.cases_for(self.use.effect, self._relevant)))

    def _of_sample(self, sample: Case) -> Verdict:
        return Meeting(self.rule, self.use, self.partners, self.kernel, sample).verdict()

    def _of_case(self, case: Case) -> Verdict:
        """A sampled value is only a guess, so the count has to be wrong for every sample and for its neighbours."""
        samples = self.kernel.samples(case, self.use.effect, self._relevant, self._plausible) or [case]
        verdicts = {each: self._of_sample(each) for each in samples}
        wrong = [each for each, verdict in verdicts.items() if isinstance(verdict, Finding)]
        if not wrong or not wrong[0].sampled:
            return worst(verdicts.values())
        is_split = any(each not in wrong and not self._is_coincidence(each) for each in samples)
        if is_split or any(self._fits_nearby(case, each) for each in wrong[:_VARIED]):
            reason = f"the count fits for some template arguments, but not for {wrong[0].assumptions or 'all'}"
            return self.rule.undecided(self.use.site, reason)
        return verdicts[wrong[0]]

    def _fits_nearby(self, case: Case, sample: Case) -> bool:
        others = self.kernel.variations(case, sample, self.use.effect, self._plausible)
        return any(not self._is_coincidence(each) and self._of_sample(each) is None for each in others)

    def _is_coincidence(self, sample: Case) -> bool:
        """Whether the count's template parameter equals another. Two that always had to be equal would be one."""
        parameters = {each: value for each, value in sample.sampled.items() if isinstance(each.key, tree.Parameter)}
        own = [value for each, value in parameters.items() if each is self.use.count]
        return bool(own) and list(parameters.values()).count(own[0]) > 1


def _terms(use: Use) -> list[Term]:
    """What decides who comes, and how many are expected."""
    tests = [part for step in use.effect.path.steps() for part in terms.conjuncts(step.condition)]
    own = [
        each
        for each in tests
        if all(
            symbol.origin in ("thread", "launch", "iteration") or witness.is_fixed(symbol) for symbol in each.symbols
        )
    ]
    return [use.barrier, use.count or terms.ZERO, *own]


def _may_meet(use: Use, other: Use) -> bool:
    is_apart = isinstance(use.barrier, Const) and isinstance(other.barrier, Const) and use.barrier is not other.barrier
    return not is_apart and not use.effect.shares_no_block_with(other.effect)
