"""Finds a block, and inputs, that take the other arm of a branch than the usual sample does."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import chain, filterfalse, islice
from typing import Any

from cutlint.flow.geometry import BLOCK, GRID_SIZE, MOST_BLOCKS
from cutlint.kernel.effects import BulkCopy, Commit, Drain
from cutlint.kernel.execution.constraints import Constraints, clauses
from cutlint.kernel.execution.program import Action, synchronises
from cutlint.kernel.execution.samples import Arm, Sampler
from cutlint.kernel.execution.valuation import Sample
from cutlint.kernel.started import Started, callers_bear_out
from cutlint.syntax.source import remembered
from cutlint.values import ranges, terms, witness
from cutlint.values.substitution import substitute
from cutlint.values.terms import ZERO, Const, Symbol, Term, apply

Test = Callable[[Action], bool]
_MOST_ARMS = 3  # of each kind, in one kernel
_MOST_SEARCHES = 12
_FIRST_BLOCKS = range(9)


def others(tried: Sequence[tuple[Sampler, Sample]], is_use: Test, is_seen: Test) -> Iterator[tuple[Sampler, Arm]]:
    """Those that come to uses which no run has, then those that skip a barrier. `is_seen` may change in between."""
    searches = [_Search(*each) for each in tried]
    entered = ((each.sampler, arm) for each in searches for arm in _entering(each, is_use, is_seen))
    skipped = ((each.sampler, arm) for each in searches for arm in _skipping(each, is_use))
    return chain(islice(entered, _MOST_ARMS), islice(skipped, _MOST_ARMS))


def _entering(search: _Search, is_use: Test, is_seen: Test) -> Iterator[Arm]:
    """The branches with the most uses come first."""
    wanted = {each: search.tests(each) for each in search.sampler.program.actions if is_use(each) and not is_seen(each)}
    for tests, _ in Counter(filter(search.can_mend, wanted.values())).most_common(_MOST_SEARCHES):
        if any(own == tests and not is_seen(each) for each, own in wanted.items()) and (arm := search.arm(tests)):
            yield arm


def _skipping(search: _Search, is_use: Test) -> Iterator[Arm]:
    """Ways from one use to another, past a branch that has a barrier or a wait in it."""
    run = {each: tests for each in search.sampler.program.actions if search.passes(tests := search.tests(each))}
    uses = [*filter(is_use, run)]
    branches: dict[Term, list[Action]] = {}
    for action in filter(_orders, run):
        for test in filter(search.can_change, run[action]):
            branches.setdefault(test, []).append(action)
    for test, actions in islice(branches.items(), _MOST_SEARCHES):
        outside = [each for each in uses if test not in run[each]]
        for action in reversed(actions):
            if beside := _beside(action, outside):
                earlier = run[action][: run[action].index(test)]  # it is this test that skips it, and no earlier one
                if arm := search.arm((terms.negate(test), *(own for each in beside for own in run[each]), *earlier)):
                    yield arm
                break


def _beside(action: Action, uses: list[Action]) -> list[Action]:
    """The uses before and after an action, if it has both. In a loop, one may be on another trip."""
    at = bisect_left(uses, action.effect.order, key=lambda each: each.effect.order)
    if 0 < at < len(uses):
        return uses[at - 1 : at + 1]
    looped = [each for each in uses if not set(action.loops).isdisjoint(each.loops)]
    return looped[-1:] + looped[:1]


def _orders(action: Action) -> bool:
    effect = action.effect
    signals = isinstance(effect, BulkCopy) and bool(effect.barriers)
    return signals or synchronises(effect) or isinstance(effect, Commit | Drain)


class _Search:
    def __init__(self, sampler: Sampler, sample: Sample) -> None:
        self.sampler, self._world = sampler, sampler.world(sample)
        self._ascending = sample.ascending
        self.memo: dict[Hashable, Any] = {}
        self._start = {**sample.values, **dict.fromkeys(BLOCK.values(), 0)}
        indices = self._world.indices(0).items()
        self._shape: dict[Term, Term] = {
            index: Const(value) for index, value in indices if isinstance(value, int) and index not in self._start
        }

    def tests(self, action: Action) -> tuple[Term, ...]:
        """Its branches' tests that the whole block passes alike, and that a sample settles."""
        branches = (each.condition for each in action.effect.path.steps() if each.kind != "loop")
        parts = (part for each in branches for part in clauses(self.sampler.program.variables(each)))
        alike = (self._with_arrays(each) for each in parts if not each.varies)
        return tuple(each for each in alike if self._value(each) is not None)

    @remembered
    def _with_arrays(self, test: Term) -> Term:
        """All elements of an array have its number, so one that is loaded can be chosen as any other input can."""
        loads = (each for each in terms.subterms(test) if each.op == "load")
        return substitute(test, {each: each.args[0] for each in loads if each.args[0] not in self._ascending})

    @remembered
    def _value(self, term: Term) -> int | None:
        return witness.value_at(substitute(term, self._shape), self._start)

    def _is_free(self, symbol: Symbol) -> bool:
        return symbol in BLOCK.values() or self.sampler.kinds.get(symbol) == "input"

    def can_mend(self, tests: tuple[Term, ...]) -> bool:
        failed = [each for each in tests if self._value(each) == 0]
        return bool(failed) and all(map(self.can_change, failed))

    def can_change(self, test: Term) -> bool:
        return any(map(self._is_free, test.symbols))

    def passes(self, tests: tuple[Term, ...]) -> bool:
        return all(map(self._value, tests))

    def arm(self, tests: tuple[Term, ...]) -> Arm | None:
        demands = [*tests, *self._in_the_grid(tests)]
        values = self._solved(demands)
        if values is None:
            return None
        place: dict[Term, Term] = {index: Const(values[index]) for index in BLOCK.values()}
        changed = [each for each in tests if not self._value(each)]
        placed = ([substitute(each, self._shape | place) for each in own] for own in (demands, changed))
        arm = Arm(tuple(each.key for each in place.values()), *placed)
        return None if self._callers_rule_out(terms.all_of([*arm.changed])) else arm

    def _solved(self, demands: list[Term]) -> dict[Symbol, int] | None:
        """One value is changed at a time, so a size that is past all blocks of the grid has to start again, small."""
        constraints = Constraints([substitute(each, self._shape) for each in demands])
        choices, kept = partial(self._choices, demands), [*filterfalse(self._is_free, self._start)]
        tested = (each for each in terms.symbols_in(*demands) if each in self._start and self._is_free(each))
        small = self._start | {each: choices(each)[0] for each in tested}
        return constraints.solved(self._start, choices, kept) or constraints.solved(small, choices, kept)

    def _callers_rule_out(self, claim: Term) -> bool:
        started = Started.of(self.sampler.program.trace, self.sampler.case)
        is_of_inputs = claim.has_symbols and all(map(witness.is_input, claim.symbols))
        return bool(started and is_of_inputs and callers_bear_out(started, claim, started.given) is False)

    def _in_the_grid(self, tests: tuple[Term, ...]) -> Iterator[Term]:
        """A run starts at the first block of a cluster. A grid that is not sampled can be as large as its range."""
        tested = terms.symbols_in(*tests)
        for (axis, index), cluster in zip(BLOCK.items(), self._world.cluster, strict=True):
            if index in tested:
                grid = self.sampler.program.variables(GRID_SIZE[axis])
                most = ranges.range_of(substitute(grid, self._shape)).high
                yield apply("<", index, grid)
                yield apply("<", index, Const(int(min(most, MOST_BLOCKS[axis]))))
                yield apply("==", apply("%", index, Const(cluster)), ZERO)

    def _choices(self, demands: list[Term], symbol: Symbol) -> Sequence[int]:
        """The first few blocks, and those at and beside the numbers that the index is compared with."""
        if symbol not in BLOCK.values():
            return self.sampler.choices(symbol)
        numbers = {self._value(each) for each in terms.subterms(*(e for e in demands if symbol in e.symbols))}
        beside = {each + step for each in numbers if each for step in (-1, 0, 1)}
        return sorted(each for each in {*_FIRST_BLOCKS, *beside} if each >= 0)
