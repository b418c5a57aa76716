"""How large a size or an offset can get, and the smallest input at which it passes a limit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

from cutlint.cxx.types import Integer
from cutlint.flow.effects import Assignment, Effect
from cutlint.flow.evaluator import Trace
from cutlint.flow.geometry import BLOCK, BLOCK_SIZE, GRID_SIZE, MOST_BLOCKS, THREAD
from cutlint.flow.widths import TOTALS, is_open
from cutlint.kernel import inputs
from cutlint.kernel.instances import Case
from cutlint.values import ranges, terms, thresholds, witness
from cutlint.values.provenance import dependencies
from cutlint.values.ranges import Range
from cutlint.values.substitution import first_trip, substitute
from cutlint.values.terms import MARKED, MIRRORED, ONE, WRAPS, ZERO, Const, Symbol, Term
from cutlint.values.witness import Inputs

_ASSUMED, _ASSUMED_SIZEOF = 128, 4  # for the constants that no instance gives
_MOST_SYMBOLS = 40  # of a condition that is looked at


@lru_cache(maxsize=2**14)
def plain(term: Term) -> Term:
    """A term as its author meant it: with no marks, and no wrapping at 32 bits or more."""
    if term.op == MARKED or (term.op in WRAPS and term.args[1].key >= 32):
        return plain(term.args[0])
    return terms.rebuilt(term, tuple(map(plain, term.args))) if term.args and term.has_symbols else term


@lru_cache(maxsize=2**14)
def degree(term: Term) -> int:
    """How many run-time extents are multiplied in a term. An index counts as the extent that it runs over."""
    if isinstance(term, Symbol):
        return _degree_of_symbol(term)
    found = [*map(degree, term.args)] if term.has_symbols else [0]
    if term.op in MIRRORED or term.op in ("&&", "||") or not term.has_symbols:
        return 0
    if term.op == "*":
        return max(found) if rounds(term) else sum(found)
    if term.op == "/":
        return max(found[0] - found[1], min(found[0], 1))
    if term.op in ("%", "&", "min"):
        return min(found)
    return max(found[1:]) if term.op == "select" else found[0] if term.op in ("<<", ">>") else max(found)


def rounds(product: Term) -> bool:
    """`x / m * m` is no larger than `x`."""
    sides = [*map(plain, product.args)]
    return product.op == "*" and any(one.op == "/" and one.args[1] is other for one, other in (sides, sides[::-1]))


def is_a_total(term: Term) -> bool:
    """Whether it counts all of a tensor: it is a product of extents, or has a `numel()` that nothing divides."""
    return degree(term) > 1 or any(getattr(each, "step", "") in TOTALS for each in terms.addends(plain(term)))


def _degree_of_symbol(symbol: Symbol) -> int:
    if symbol.last:
        return int(any(is_open(each) and each.origin != "iteration" for each in symbol.last.symbols))
    if not is_open(symbol) or symbol.origin == "build":
        return 0
    if symbol.origin == "launch":
        return int(symbol in (*BLOCK.values(), *GRID_SIZE.values()))
    if symbol.origin != "unknown" or symbol.is_a("carried"):
        return 1
    return int(any(degree(each) for part in (*symbol.inputs, symbol.base) if part for each in part.symbols))


def is_index(symbol: Symbol) -> bool:
    """Whether it differs between blocks, threads or trips."""
    return symbol.varies or symbol.origin == "iteration" or symbol.is_a("carried") or symbol in BLOCK.values()


def has_an_index(term: Term) -> bool:
    return any(map(is_index, dependencies(term)))


class Excess(NamedTuple):
    """The inputs at which an amount passes a limit, first the one that grows. With none, it always does.

    `assumed` has the values that were chosen for constants which are not known.
    """

    values: Inputs
    assumed: Inputs
    named: Mapping[Term, Term] = {}  # the parts of the amount that are taken for inputs
    names: Mapping[Term, str] = {}  # the variables that hold inputs which are hard to spell

    def __str__(self) -> str:
        listed = [inputs.listed({symbol: value}, self.names) for symbol, value in self.values.items()]
        return (
            f"from {listed[0]}{' with ' * (len(listed) > 1)}{', '.join(listed[1:])}" if listed else "in the last block"
        )

    @property
    def when(self) -> str:
        return f" at {inputs.listed(self.values, self.names)}" if self.values else ""

    @property
    def notes(self) -> list[str]:
        return [f"assuming {inputs.listed(self.assumed)}"] if self.assumed else []

    def of(self, term: Term) -> int | None:
        return witness.value_at(substitute(term, self.named), self.values | self.assumed)


class Setting:
    """What is known where an effect happens: the tests and checks before it, and those before its kernel's launch."""

    def __init__(self, at: Effect, trace: Trace, case: Case) -> None:
        self._at, self._trace, self._case = at, trace, case

    def bound(self, term: Term) -> Term:
        return plain(self._case.bind(plain(term)))

    @cached_property
    def _tests(self) -> list[Term]:
        found, case = [inputs.established(self._at, self._trace)], self._case
        if case.launch and case.host:
            found.append(case.on_host(inputs.established(case.launch, case.host)))
        return terms.conjuncts(terms.all_of(found))

    @cached_property
    def given(self) -> list[Term]:
        chosen = [self.bound(each) for each in self._tests if len(each.symbols) <= _MOST_SYMBOLS]
        return terms.conjuncts(terms.all_of(chosen))

    @cached_property
    def integers(self) -> dict[Term, Integer]:
        """The types of the inputs, and of what the host computes for the launch."""
        host = self._case.host.integers if self._case.host else {}
        own = [(self.bound(term), of) for term, of in self._trace.integers.items() if isinstance(term, Symbol)]
        theirs = [(plain(self._case.on_host(term)), of) for term, of in host.items()]
        return dict(sorted([*own, *theirs], key=lambda each: -each[1].values.high))

    def range(self, term: Term, trusted_bits: int = 32) -> Range:
        """Sizes are taken not to be negative, and what is kept in up to `trusted_bits` to fit there."""
        bound = self.bound(term)
        if isinstance(bound, Const):
            return Range(bound.value, bound.value)
        known: dict[Term, Range] = {each: Range(0, math.inf) for each in _behind(bound)}
        known |= {each: Range(0, of.values.high) for each, of in self.integers.items() if of.bits <= trusted_bits}
        for axis in "xyz" if self._case.launch else "":
            for index, size in ((BLOCK, GRID_SIZE), (THREAD, BLOCK_SIZE)):
                if index[axis] in bound.symbols:
                    known[index[axis]] = Range(0, self.range(size[axis], trusted_bits).high - 1)
        for axis in "yz":
            known[BLOCK[axis]] = known.get(BLOCK[axis], ranges.ANY) & Range(0, MOST_BLOCKS[axis] - 1)
        relevant = [each for each in self.given if not each.symbols.isdisjoint(bound.symbols)]
        return ranges.range_of(bound, terms.all_of(relevant), known)

    def may_be_checked(self, term: Term, limit: int) -> bool:
        """Whether something that a term's inputs come from is compared with a number near a limit."""
        roots = {each.root for each in dependencies(self._farthest(term)) if witness.is_input(each)}
        tests = (each for each in self._tests if _has_a_number(each, limit // 4, 2 * limit + 2))
        return any(each.root in roots for test in tests for each in dependencies(self.bound(test)))

    def is_asked_about(self, sizes: set[Term]) -> bool:
        """Whether a test is of what unseen code makes of a size, as with `fits(bytes)` or an occupancy query."""
        answers = (each for each in terms.symbols_in(*self.given) if each.origin == "unknown" and not each.is_loaded)
        return any(terms.unwrapped(self.bound(handed)) in sizes for each in answers for handed in each.inputs)

    def excess(self, term: Term, limit: int, trusted_bits: int = 32) -> Excess | None:
        """The smallest input at which a term passes a limit in the last block, or on the last trip."""
        amount = substitute(self._farthest(term), self._named)
        symbols = terms.symbols_in(amount)
        assumed = {each: _assumed(each) for each in symbols if not degree(each) and not witness.is_input(each)}
        indices = [substitute(self._farthest(each), self._named) for each in plain(term).symbols if is_index(each)]
        leading = set(terms.symbols_in(*indices))
        free = sorted((each for each in symbols if each not in assumed), key=lambda each: each not in leading)
        if not free:
            return Excess({}, {}) if isinstance(amount, Const) and amount.value > limit else None
        given = substitute(terms.all_of([*self.on_the_inputs, *self._limits(trusted_bits)]), self._named)
        found = thresholds.first_past(amount, Const(limit), given, free, assumed)
        return None if found is None else Excess(found, assumed, self._named, self._names)

    @cached_property
    def _names(self) -> dict[Term, str]:
        runs = [(self._trace, self._case.bind), *([(self._case.host, self._case.on_host)] if self._case.host else [])]
        held = [
            (bind(plain(value.term)), each.name) for run, bind in runs for each, value in reversed(run.final.items())
        ]
        return {term: name for term, name in held if isinstance(term, Symbol) and term.inputs and term.step == "[]"}

    @cached_property
    def _named(self) -> dict[Term, Term]:
        """A variable of the host stands for an input where its value is a choice that cannot be computed."""
        host, bind = (self._case.host, self._case.on_host) if self._case.host else (self._trace, self._case.bind)
        own = [each for each in host.effects if isinstance(each, Assignment) and not each.frame.depth]
        values = [(plain(bind(each.term)), each.name) for each in reversed(own) if each.term.op in ("select", *WRAPS)]
        return {term: Symbol("parameter", ("named", term), name, 0) for term, name in values if _is_opaque_choice(term)}

    @cached_property
    def on_the_inputs(self) -> list[Term]:
        """What is given, but for the tests of a thread, a block or a trip."""
        return [each for each in self.given if not has_an_index(each)]

    def _limits(self, trusted_bits: int) -> Iterator[Term]:
        for term, of in self.integers.items():
            if of.bits <= trusted_bits:
                yield terms.apply("<=", term, Const(int(of.values.high)))
        for axis, most in MOST_BLOCKS.items():
            yield terms.apply("<", BLOCK[axis], Const(most))
            yield terms.apply("<=", self.bound(GRID_SIZE[axis]), Const(most))

    def _farthest(self, term: Term) -> Term:
        """A term at the last value of each index. One with no known end stays."""
        found = self.bound(first_trip(plain(term)))
        found = self._on_the_last_trip(substitute(found, self._guarded(found)))
        remainders = [each for each in terms.subterms(found) if each.op == "%" and isinstance(each.args[1], Const)]
        found = substitute(found, {each: _last(each.args[1]) for each in remainders if degree(each.args[0])})
        return substitute(found, dict.fromkeys(THREAD.values(), ZERO) | self._ends(BLOCK, GRID_SIZE))

    def in_the_last_thread(self, index: Term) -> Term:
        """An index on the last trip, in the last thread of the launch."""
        ends = self._ends(THREAD, BLOCK_SIZE) | self._ends(BLOCK, GRID_SIZE)
        return substitute(self._on_the_last_trip(self.bound(index)), ends)

    def _on_the_last_trip(self, term: Term) -> Term:
        for _ in range(3):  # the end of one loop may depend on another's counter
            ends: dict[Term, Term] = {each: self.bound(each.last) for each in term.symbols if each.last}
            term = self.bound(first_trip(substitute(term, ends)))
        return term

    def _ends(self, index: dict[str, Symbol], size: dict[str, Symbol]) -> dict[Term, Term]:
        return {index[axis]: _last(self.bound(size[axis])) for axis in "xyz" if self._case.launch}

    def _guarded(self, amount: Term) -> dict[Term, Term]:
        """The last values of the indices that a test keeps below some size."""
        found: dict[Term, Term] = {}
        parts = set(terms.subterms(amount))
        for test in (each for each in self.given if each.op in inputs.ORDERINGS):
            index, bound = test.args if test.op[0] == "<" else test.args[::-1]
            if not any(map(is_index, index.symbols)) or any(map(is_index, bound.symbols)):
                continue
            last = bound if "=" in test.op else _last(bound)
            moves = any(each.origin == "iteration" for each in index.symbols)
            if self._case.launch and not moves and not any(each.step for each in index.symbols if is_index(each)):
                last = terms.apply("min", last, self.in_the_last_thread(index))
            found.setdefault(index if index in parts or moves else max(terms.addends(index), key=degree), last)
        return found


def _behind(term: Term) -> list[Symbol]:
    return [own for each in term.symbols for own in (each, *(each.last.symbols if each.last else ()))]


def _has_a_number(test: Term, least: int, most: int) -> bool:
    return any(isinstance(each, Const) and least <= each.value <= most for each in terms.subterms(test))


def _is_opaque_choice(term: Term) -> bool:
    return term.op == "select" and degree(term) > 0 and any(each.origin == "unknown" for each in term.symbols)


def _last(count: Term) -> Term:
    return terms.apply("-", count, ONE)


def _assumed(symbol: Symbol) -> int:
    return _ASSUMED_SIZEOF if symbol.is_a("sizeof") else int(min(symbol.high, _ASSUMED))
