"""Whether the source proves that a barrier id gets past the hardware's last."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.flow import geometry
from cutlint.kernel.barriers import HARDWARE_BARRIERS, id_range, relevant
from cutlint.kernel.instances import Case
from cutlint.values import ranges, terms
from cutlint.values.substitution import assuming, substitute
from cutlint.values.terms import Const, Symbol, Term

_MOST_TRIALS = 2000


class Overflow(NamedTuple):
    """A hardware id past the last that the source reaches, or the least of several."""

    hardware: int
    is_least: bool
    choices: dict[Symbol, int]
    conditions: tuple[Term, ...]  # the arms of `?:` and `if` that give this id


def is_in_range(barrier: Term, guard: Term, case: Case) -> bool:
    found = id_range(barrier, guard, case.block)
    return found.is_empty or (found.low >= 0 and found.high < HARDWARE_BARRIERS)


def overflow(barrier: Term, guard: Term, case: Case) -> Overflow | None:
    """The smallest overflow that the source proves reachable. An unknown index counts with its smallest value only."""
    guard = relevant(guard, barrier)
    arms = itertools.islice(_arms(assuming(barrier, guard)), 32)
    found = [each for arm, conditions in arms for each in _overflows(arm, guard, conditions, case)]
    return min(found, key=lambda each: (each.hardware, each.is_least), default=None)


def _overflows(arm: Term, guard: Term, conditions: tuple[Term, ...], case: Case) -> Iterator[Overflow]:
    reached = terms.all_of([guard, *conditions])
    free = {symbol: options for symbol in terms.symbols_in(arm) if (options := _proved_values(symbol, reached, case))}
    decisive = terms.all_of([part for part in terms.conjuncts(reached) if not part.symbols.isdisjoint(free)])
    rows = itertools.islice(itertools.product(*free.values()), _MOST_TRIALS)
    for choices in [{}, *(dict(zip(free, row, strict=True)) for row in rows if row)]:
        fixed: dict[Term, Term] = {symbol: Const(value) for symbol, value in choices.items()}
        if not choices or ranges.range_of(terms.truth(substitute(decisive, fixed))).low >= 1:
            ids = id_range(substitute(arm, fixed), substitute(reached, fixed), case.block)
            if not ids.is_empty and HARDWARE_BARRIERS <= ids.low < 2**31:
                yield Overflow(int(ids.low), ids.size > 1, choices, conditions)


def _arms(term: Term) -> Iterator[tuple[Term, tuple[Term, ...]]]:
    choice = next((part for part in terms.subterms(term) if part.op == "select"), None)
    if choice is None:
        yield term, ()
        return
    for condition, arm in ((choice.args[0], choice.args[1]), (terms.negate(choice.args[0]), choice.args[2])):
        for inner, conditions in _arms(assuming(substitute(term, {choice: arm}), condition)):
            yield inner, (condition, *conditions)


def _proved_values(symbol: Symbol, guard: Term, case: Case) -> list[int]:
    """Values that a loop counter or the thread index certainly takes."""
    count = case.block.extents.get(symbol, 0)
    # Launch bounds are only a maximum. The code bears them out if its own tests end the role there or before.
    is_borne_out = ranges.evaluate(guard, {symbol: [count]}, 1)[0] == 0
    if count and (case.block.source == "launch" or is_borne_out):
        return sorted({*range(0, count, geometry.WARP), *range(min(count, geometry.WARP)), count - 1})
    if symbol.last and symbol.reaches_last:
        last = ranges.range_of(case.bind(symbol.last)).low
        return list(range(int(min(last, 63)) + 1)) if last >= 0 else []
    return []
