"""Finds values that pass a kernel's asserts and its host's checks, close to the ones that are asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from cutlint.values import ranges, terms
from cutlint.values.terms import Symbol, Term

_MOST_CHANGES = 60
_MOST_STALLS = 8  # steps at which no change mends anything
_HARD = 100  # what a demand weighs against a wish
Values = Mapping[Symbol, int]
_Breaches = list[tuple[Term, ranges.Column]]  # the conditions that fail for some of a symbol's values, and for which


class _Options(NamedTuple):
    """The values that a symbol could have in place of its own, which comes first in the breaches."""

    others: Sequence[int]
    breaches: _Breaches


def clauses(condition: Term) -> list[Term]:
    """Conditions that together say the same, so that mending one of them counts for something."""
    if condition.op == "||" and len(parts := clauses(condition.args[1])) > 1:
        return [terms.apply("||", condition.args[0], each) for each in parts]
    return [part for each in condition.args for part in clauses(each)] if condition.op == "&&" else [condition]


class Constraints:
    """A condition on a symbol that has no value is taken to hold."""

    def __init__(self, demands: Sequence[Term], wishes: Sequence[Term] = ()) -> None:
        self._weights = dict.fromkeys(wishes, 1) | dict.fromkeys(demands, _HARD)
        self._own: dict[Symbol, list[Term]] = {}
        for condition in self._weights:
            for symbol in condition.symbols:
                self._own.setdefault(symbol, []).append(condition)

    def _breaches(self, values: Values, symbol: Symbol, tried: Sequence[int]) -> _Breaches:
        points: dict[Symbol, ranges.Column] = {other: [value] for other, value in values.items()}
        points[symbol] = tried
        done: dict[Term, ranges.Column] = {}
        columns = ((each, ranges.evaluate(each, points, len(tried), done)) for each in self._own.get(symbol, []))
        return [(each, holds) for each, holds in columns if 0 in holds]

    def allowed(self, values: Values, symbol: Symbol, tried: Sequence[int]) -> list[int]:
        costs = _costs(self._breaches(values, symbol, tried), len(tried), self._weights)
        return [each for each, cost in zip(tried, costs, strict=True) if cost < _HARD]

    def _failing(self, values: Values) -> list[Term]:
        points: dict[Symbol, ranges.Column] = {symbol: [value] for symbol, value in values.items()}
        done: dict[Term, ranges.Column] = {}
        return [each for each in self._weights if ranges.evaluate(each, points, 1, done)[0] == 0]

    def waive(self, values: Values, kept: set[Symbol]) -> None:
        """Drop the conditions that fail, unless they have one of some symbols."""
        self._weights |= {each: 0 for each in self._failing(values) if kept.isdisjoint(each.symbols)}

    def solved(
        self, start: Values, choices: Callable[[Symbol], Sequence[int]], kept: Collection[Symbol] = ()
    ) -> dict[Symbol, int] | None:
        """Each step changes the one value that mends the most. If none mends anything, what fails gets more weight."""
        values, weights, stalls = dict(start), dict(self._weights), 0
        options: dict[Symbol, _Options] = {}  # they hold until a value changes
        for _ in range(_MOST_CHANGES):
            failing = self._failing(values)
            demands = [each for each in failing if weights[each] >= _HARD]
            free = [each for each in terms.symbols_in(*failing) if each in values and each not in kept]
            if any(each.symbols.isdisjoint(free) for each in demands) or (demands and stalls > _MOST_STALLS):
                return None
            options = options or {each: self._options(values, each, choices(each)) for each in free}
            gain, _, symbol, value = min(_moves(options, weights), key=lambda each: each[:2])
            if symbol and gain < 0:
                values[symbol], options = value, {}
            elif demands:
                weights |= {each: 2 * weights[each] + 1 for each in demands}
                stalls += 1
            else:
                return values
        return None

    def _options(self, values: Values, symbol: Symbol, others: Sequence[int]) -> _Options:
        return _Options(others, self._breaches(values, symbol, [values[symbol], *others]))


def _costs(breaches: _Breaches, count: int, weights: Mapping[Term, int]) -> list[int]:
    costs = [0] * count
    for condition, holds in breaches:
        costs = [cost + weights[condition] * (is_true == 0) for cost, is_true in zip(costs, holds, strict=True)]
    return costs


def _moves(
    options: Mapping[Symbol, _Options], weights: Mapping[Term, int]
) -> Iterator[tuple[int, int, Symbol | None, int]]:
    """Each change, with what it adds to the cost and how far down the list of choices it is."""
    yield 0, 0, None, 0
    for symbol, (others, breaches) in options.items():
        now, *costs = _costs(breaches, 1 + len(others), weights)
        yield from ((cost - now, at, symbol, others[at]) for at, cost in enumerate(costs))
