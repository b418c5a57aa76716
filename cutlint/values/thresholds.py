"""The smallest input at which an amount passes a limit. Amounts are taken to grow with their inputs."""

from __future__ import annotations

from collections.abc import Sequence

from cutlint.values import ranges, terms
from cutlint.values.terms import Const, Symbol, Term
from cutlint.values.witness import Inputs, counted

_USUAL = (1024, 128, 1, 2**16, 2**20)  # for the inputs that do not grow, in the order in which they are tried
_POWERS = [2**power for power in range(41)]
_MOST_INPUTS = 12
_PROBES = 32


def first_past(amount: Term, limit: Term, given: Term, inputs: Sequence[Symbol], fixed: Inputs) -> Inputs | None:
    """Lets one of the inputs grow, the first if that will do, so that no condition that is `given` is false.

    That one comes first in the result. With a smaller value for it, the limit is not passed.
    """
    past = terms.apply(">", amount, limit)
    numbers = counted(past)
    conditions = [each for each in terms.conjuncts(given) if not each.symbols.isdisjoint(inputs)]
    sizes = [each for each in inputs if each in numbers and each.high > 1]
    usuals = _USUAL if len(sizes) < 3 else sorted(_USUAL, key=lambda each: each != 128)
    for usual in usuals if len(inputs) <= _MOST_INPUTS else ():
        for flag in (1, 0) if len(sizes) < len(inputs) else (1,):
            start = fixed | {each: _nearest(each, usual if each in sizes else flag, conditions) for each in inputs}
            for growing in sizes:
                if size := _first(past, terms.all_of(conditions), growing, start):
                    return {growing: size} | {each: start[each] for each in inputs if each is not growing}
    return None


def _nearest(symbol: Symbol, wanted: int, conditions: list[Term]) -> int:
    """A value that passes the conditions which are about this symbol alone."""
    own = terms.all_of([each for each in conditions if each.symbols == {symbol}])
    named = [each.value + nudge for each in terms.subterms(own) if isinstance(each, Const) for nudge in (0, -1, 1)]
    tried = sorted({wanted, *_POWERS, *named}, key=lambda each: (abs(each - wanted), each))
    tried = [each for each in tried if max(symbol.low, 0) <= each <= symbol.high]
    holds = ranges.evaluate(own, {symbol: tried}, len(tried))
    return next((value for value, is_true in zip(tried, holds, strict=True) if is_true != 0), wanted)


def _first(past: Term, given: Term, growing: Symbol, start: Inputs) -> int | None:
    def first_of(test: Term, tried: Sequence[int], failing: tuple[int | None, ...] = (0, None)) -> int | None:
        answers = ranges.varying(test, start, growing, tried)
        return next((value for value, answer in zip(tried, answers, strict=True) if answer not in failing), None)

    high = first_of(past, _POWERS)
    if high is None or high == 1:
        return None
    low = high // 2
    while high - low > 1:
        step = -(-(high - low) // _PROBES)
        high = first_of(past, range(low + step, high, step)) or high
        low = max(low, high - step)
    rounded = [-(-high // power) * power for power in _POWERS[:14]]  # a check may ask for a multiple
    tried = sorted(each for each in {*range(high, high + _PROBES), *rounded} if each <= growing.high)
    return first_of(terms.apply("&&", past, given), tried, failing=(0,))
