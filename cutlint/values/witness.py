"""Searches small inputs for one that makes a condition true. Finding none proves nothing."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from cutlint.values import terms
from cutlint.values.provenance import dependencies
from cutlint.values.ranges import Column, evaluate
from cutlint.values.substitution import substitute
from cutlint.values.terms import Const, Symbol, Term

Inputs = dict[Symbol, int]
_Row = tuple[int, ...]
_Ranked = tuple[tuple[int, ...], _Row]  # the lowest rank is the best
_SAMPLES = 1500
_SETTINGS = ((4, (4,)), (2, (32,)), (8, (2, 8, 32)), (4, (32, 8, 2)))  # every sizeof, and the other constants
_SMALL = (1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9)


def value_at(term: Term, inputs: Inputs) -> int | None:
    return evaluate(term, {symbol: [value] for symbol, value in inputs.items()}, 1)[0]


def find(condition: Term, symbols: Sequence[Symbol], prefer: Term = terms.TRUE) -> Inputs | None:
    """Values for these symbols, positive but for flags, at which the condition holds, whatever the other symbols are.

    Of the inputs found, it takes one at which `prefer` holds too, then the one with the fewest and smallest numbers.
    """
    numbers = counted(condition)
    are_flags = tuple(symbol.high == 1 or symbol not in numbers for symbol in symbols)
    best_of = partial(_best, condition, prefer, symbols)
    best = best_of(_sample(are_flags, _large_values(condition)))
    return dict(zip(symbols, _shrunk(best, best_of), strict=True)) if best else None


def _large_values(condition: Term) -> _Row:
    """Those at and beside the condition's constants and their products."""
    constants = {part.value for part in terms.subterms(condition) if isinstance(part, Const) and 4 < part.value < 2**24}
    products = {a * b for a in sorted(constants)[-4:] for b in (1, 2, 3, *sorted(constants)[-4:])}
    return tuple(sorted({value + nudge for value in constants | products | {16, 32, 64, 128} for nudge in (-1, 0, 1)}))


@lru_cache(maxsize=16)
def _sample(are_flags: tuple[bool, ...], large: _Row) -> list[_Row]:
    generator = random.Random(0)
    columns = [
        generator.choices(range(2), k=_SAMPLES)
        if is_flag
        else generator.choices(_SMALL, k=_SAMPLES // 2) + generator.choices([*_SMALL, *large], k=_SAMPLES // 2)
        for is_flag in are_flags
    ]
    return list(dict.fromkeys(zip(*columns, strict=True))) or [()]


def _best(condition: Term, prefer: Term, symbols: Sequence[Symbol], rows: list[_Row]) -> _Ranked | None:
    points: dict[Symbol, Column] = dict(zip(symbols, zip(*rows, strict=True), strict=True))
    done: dict[Term, Column] = {}
    holds = evaluate(condition, points, len(rows), done)
    if not any(holds):
        return None
    liked = evaluate(prefer, points, len(rows), done)
    return min(
        ((not like, sum(value > 1 for value in row), sum(row)), row)
        for row, ok, like in zip(rows, holds, liked, strict=True)
        if ok
    )


def counted(condition: Term) -> set[Term]:
    """The operands that are more than tested for zero. A symbol that is not among them is a flag."""
    others = (each for each in terms.subterms(condition) if each.op not in ("==", "!=") or terms.ZERO not in each.args)
    return {operand for each in others for operand in each.args}


class Witness(NamedTuple):
    """Inputs, and the values assumed for the compile-time constants that the source leaves open."""

    inputs: Inputs
    assumed: Inputs

    def of(self, term: Term) -> int | None:
        return value_at(term, self.inputs | self.assumed)

    def __str__(self) -> str:
        given = self.inputs | self.assumed
        return ", ".join(f"{symbol.label} = {value}" for symbol, value in given.items()) or "every input"


def is_compile_time(symbol: Symbol) -> bool:
    return symbol.origin == "template" or symbol.root.is_a("undeclared") or symbol.is_a("sizeof")


def is_fixed(term: Term) -> bool:
    """Whether a term has one value in each instance of each build."""
    return all(is_compile_time(symbol) or symbol.origin == "build" for symbol in term.symbols)


def is_input(symbol: Symbol) -> bool:
    return symbol.origin in ("parameter", "member")


def find_for_any_constants(claim: Term, given: Term, prefer: Term = terms.TRUE) -> Witness | None:
    """Inputs for which a claim holds under the conditions `given`.

    The values of open constants are not ours to choose, so the claim needs a witness under each of several settings.
    """
    wanted = {symbol for symbol in claim.symbols if not is_compile_time(symbol)}
    parts = _without_bystanders(given, wanted)
    for _ in range(3):
        connected = [part for part in parts if not wanted.isdisjoint(_run_time_causes(part))]
        wanted.update(symbol for part in connected for symbol in part.symbols if not is_compile_time(symbol))
    condition = terms.all_of([claim, *connected, *(part for part in parts if not part.has_symbols)])
    symbols = terms.symbols_in(condition)
    inputs = [symbol for symbol in symbols if is_input(symbol) or symbol.is_a("choice")]
    constants = [symbol for symbol in symbols if is_compile_time(symbol)]
    witnesses = []
    for sizes, numbers in _SETTINGS if constants else _SETTINGS[:1]:
        assumed = {
            symbol: sizes if symbol.is_a("sizeof") else int(min(symbol.high, numbers[position % len(numbers)]))
            for position, symbol in enumerate(constants)
        }
        fixed: dict[Term, Term] = {symbol: Const(value) for symbol, value in assumed.items()}
        found = find(substitute(condition, fixed), inputs, substitute(prefer, fixed))
        if found is None:
            return None
        witnesses.append(Witness(found, assumed))
    return witnesses[0]


def _without_bystanders(given: Term, wanted: set[Symbol]) -> list[Term]:
    """Solve for the inputs that only the conditions mention: random samples would hardly ever meet `a == b`."""

    def is_bystander(term: Term) -> bool:
        return isinstance(term, Symbol) and is_input(term) and term not in wanted

    for part in terms.conjuncts(given):
        for mine, other in (part.args, part.args[::-1]) if part.op == "==" else ():
            if is_bystander(mine) and other.has_symbols and other.symbols <= wanted:
                given = substitute(given, {mine: other})
    orderings = ("<", "<=", ">", ">=")
    return (
        [
            part
            for part in terms.conjuncts(given)
            if part.op not in orderings or not any(map(is_bystander, part.symbols))
        ]
        if given != terms.FALSE
        else [given]
    )


def _run_time_causes(condition: Term) -> set[Symbol]:
    opaque = [symbol for symbol in condition.symbols if symbol.origin == "unknown"]
    return set(condition.symbols).union(*map(dependencies, opaque))


def _shrunk(best: _Ranked, best_of: Callable[[list[_Row]], _Ranked | None]) -> _Row:
    """Lower one or two numbers at a time for as long as that gives a better witness."""
    for _ in range(40):
        row = best[1]
        moves = [
            (at, smaller)
            for at, value in enumerate(row)
            for smaller in {1, 2, 3, value // 2, value - 1}
            if 0 < smaller < value
        ]
        changes = [dict([first, second]) for first in moves for second in moves if first <= second]
        better = best_of([row, *(tuple(change.get(at, value) for at, value in enumerate(row)) for change in changes)])
        if better is None or better == best:
            break
        best = better
    return best[1]
