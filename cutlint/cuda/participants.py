"""Which threads of a block reach a place, found by trying each thread index on the tests that lead there."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from cutlint.cuda import launches
from cutlint.cxx.frames import Expression, Frame
from cutlint.semantics import flow, library, values
from cutlint.values import ranges, terms
from cutlint.values.terms import Const, Symbol, Term

WARP = 32
_INDEX = library.THREAD["x"]
_FIRST_LANE = terms.apply("==", terms.apply("%", _INDEX, Const(WARP)), terms.ZERO)
_ELECTION = re.compile(r"(?:\w*::)*elect_(?:one_)?sync\(\w*\)")


class Participants(NamedTuple):
    """The threads that may reach a place."""

    threads: frozenset[int]
    is_exact: bool  # every test of the thread index was decided, and the block's unknown size adds no thread

    @property
    def warps(self) -> frozenset[int]:
        return frozenset(thread // WARP for thread in self.threads)


def with_elections(term: Term) -> Term:
    """A term in which an election picks the first lane. Which lane it picks makes no difference to a barrier."""
    elections = [symbol for symbol in term.symbols if _ELECTION.fullmatch(symbol.label.replace(" ", ""))]
    return terms.substitute(term, dict.fromkeys(elections, _FIRST_LANE)) if elections else term


def condition(test: flow.Test, frame: Frame) -> Term:
    return with_elections(values.outcome(test, frame))


def tests_thread(term: Term) -> bool:
    """Whether the thread index itself is part of a term."""
    return any(symbol.origin == "thread" for symbol in term.symbols)


def may_vary(term: Term) -> bool:
    """Whether a term is known to be made from the thread index, if only through a load or a call."""
    return any(symbol.origin == "thread" for symbol in terms.dependencies(term))


def per_thread(term: Term, block: int | None, given: Mapping[Symbol, int] | None = None) -> ranges.Column:
    """A term's value in each thread; None where the index and the `given` values do not settle it."""
    count = min(block or library.MAX_THREADS, library.MAX_THREADS)
    points: dict[Symbol, ranges.Column] = {symbol: [value] * count for symbol, value in (given or {}).items()}
    return ranges.evaluate(term, {**points, _INDEX: range(count)}, count)


def block_size(frame: Frame) -> int | None:
    size = launches.threads_along_x(frame)
    return size if size and 0 < size <= library.MAX_THREADS else None


def guard_at(place: Expression) -> Term:
    return with_elections(values.guard(*place))


def passing(guard: Term, block: int | None, given: Mapping[Symbol, int] | None = None) -> Participants:
    """The threads that pass a guard. A test that is not made from the thread index is taken to pass for all."""
    threads = set(range(block or library.MAX_THREADS) if guard != terms.FALSE else ())
    undecided: set[int] = set()
    for part in filter(may_vary, terms.conjuncts(guard)):
        outcomes = per_thread(part, block, given)
        threads -= {thread for thread, passes in enumerate(outcomes) if passes == 0}
        undecided |= {thread for thread, passes in enumerate(outcomes) if passes is None}
    # A role that recurs, or that has no upper end, shows in the top half of the largest block.
    is_bounded = block is not None or max(threads, default=0) < library.MAX_THREADS // 2
    return Participants(frozenset(threads), is_bounded and not threads & undecided)


def describe(threads: frozenset[int]) -> str:
    """Such as "threads 0-127"."""
    first, last = min(threads), max(threads)
    if first == last:
        return f"thread {first}"
    return f"threads {first}-{last}" if last - first + 1 == len(threads) else f"{len(threads)} threads"
