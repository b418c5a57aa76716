"""Finds a block, and inputs, that take a branch which the usual sample leaves out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from cutlint.flow.geometry import BLOCK, GRID_SIZE, MOST_BLOCKS
from cutlint.kernel.execution.constraints import Constraints, clauses
from cutlint.kernel.execution.program import Action
from cutlint.kernel.execution.samples import Arm, Sampler
from cutlint.kernel.execution.valuation import Sample
from cutlint.values import ranges, terms, witness
from cutlint.values.substitution import substitute
from cutlint.values.terms import ZERO, Const, Symbol, Term, apply

MOST_ARMS = 3  # of one kernel
_MOST_SEARCHES = 12
_FIRST_BLOCKS = range(9)


def left_out(sampler: Sampler, sample: Sample, is_wanted: Callable[[Action], bool]) -> Iterator[Arm]:
    """Those with the most actions come first. `is_wanted` is asked again before each, as runs reach more."""
    search = _Search(sampler, sample)
    wanted = {action: search.tests(action) for action in filter(is_wanted, sampler.program.actions)}
    for tests, _ in Counter(filter(search.can_mend, wanted.values())).most_common(_MOST_SEARCHES):
        if any(own == tests and is_wanted(action) for action, own in wanted.items()) and (arm := search.arm(tests)):
            yield arm


class _Search:
    def __init__(self, sampler: Sampler, sample: Sample) -> None:
        self._sampler, self._world = sampler, sampler.world(sample)
        self._start = {**sample.values, **dict.fromkeys(BLOCK.values(), 0)}
        indices = self._world.indices(0).items()
        self._shape: dict[Term, Term] = {
            index: Const(value) for index, value in indices if isinstance(value, int) and index not in self._start
        }

    def tests(self, action: Action) -> tuple[Term, ...]:
        """Its branches' tests that the whole block passes alike, and that a sample settles."""
        branches = (each.condition for each in action.effect.path.steps() if each.kind != "loop")
        parts = (part for each in branches for part in clauses(self._sampler.program.variables(each)))
        return tuple(each for each in parts if not each.varies and self._value(each) is not None)

    def _value(self, term: Term) -> int | None:
        return witness.value_at(substitute(term, self._shape), self._start)

    def _is_free(self, symbol: Symbol) -> bool:
        return symbol in BLOCK.values() or self._sampler.kinds.get(symbol) == "input"

    def can_mend(self, tests: tuple[Term, ...]) -> bool:
        failed = [each for each in tests if self._value(each) == 0]
        return bool(failed) and all(any(map(self._is_free, each.symbols)) for each in failed)

    def arm(self, tests: tuple[Term, ...]) -> Arm | None:
        demands = [*tests, *self._in_the_grid(tests)]
        kept = [each for each in self._start if not self._is_free(each)]
        constraints = Constraints([substitute(each, self._shape) for each in demands])
        small = {
            each: self._choices([], each)[0]
            for each in terms.symbols_in(*tests)
            if each in self._start and each not in kept
        }
        # One value is changed at a time, so a size that is past all blocks of the grid has to start small.
        starts = self._start, self._start | small
        values = next(
            filter(None, (constraints.solved(e, partial(self._choices, demands), kept) for e in starts)), None
        )
        if values is None:
            return None
        place: dict[Term, Term] = {index: Const(values[index]) for index in BLOCK.values()}
        return Arm(tuple(each.key for each in place.values()), [substitute(e, self._shape | place) for e in demands])

    def _in_the_grid(self, tests: tuple[Term, ...]) -> Iterator[Term]:
        """A run starts at the first block of a cluster. A grid that is not sampled can be as large as its range."""
        tested = terms.symbols_in(*tests)
        for (axis, index), cluster in zip(BLOCK.items(), self._world.cluster, strict=True):
            if index in tested:
                grid = self._sampler.program.variables(GRID_SIZE[axis])
                most = ranges.range_of(substitute(grid, self._shape)).high
                yield apply("<", index, grid)
                yield apply("<", index, Const(int(min(most, MOST_BLOCKS[axis]))))
                yield apply("==", apply("%", index, Const(cluster)), ZERO)

    def _choices(self, demands: list[Term], symbol: Symbol) -> Sequence[int]:
        """The first few blocks, and those at and beside the numbers that the index is compared with."""
        if symbol not in BLOCK.values():
            return self._sampler.choices(symbol)
        numbers = {self._value(each) for each in terms.subterms(*(e for e in demands if symbol in e.symbols))}
        beside = {each + step for each in numbers if each for step in (-1, 0, 1)}
        return sorted(each for each in {*_FIRST_BLOCKS, *beside} if each >= 0)
