"""The values that a term can take."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from cutlint.values import terms
from cutlint.values.substitution import assuming
from cutlint.values.terms import BINARY, MIRRORED, Const, Symbol, Term

Column = Sequence[int | None]
_MOST_POINTS = 8192


class Range(NamedTuple):
    """Every value lies in [low, high]. `low > high` means that there is none."""

    low: float
    high: float

    def __and__(self, other: Range) -> Range:
        return Range(max(self.low, other.low), min(self.high, other.high))

    @property
    def is_empty(self) -> bool:
        return self.low > self.high

    @property
    def is_finite(self) -> bool:
        return -math.inf < self.low <= self.high < math.inf

    def is_within(self, other: Range) -> bool:
        return other.low <= self.low and self.high <= other.high

    @property
    def size(self) -> float:
        return self.high - self.low + 1


ANY, TRUTH, NOTHING = Range(-math.inf, math.inf), Range(0, 1), Range(1, 0)


def evaluate(term: Term, points: Mapping[Symbol, Column], count: int, done: dict[Term, Column] | None = None) -> Column:
    """A term's value at each of `count` points. None is unknown: a symbol with no value, or undefined behaviour.

    A symbol that is the same at all points needs only one value. A sum over a loop counts as one round of it.
    """
    return _spread(_column(term, points, {} if done is None else done), count)


def varying(term: Term, values: Mapping[Symbol, int], symbol: Symbol, tried: Sequence[int]) -> Column:
    """A term's value for each of some values of one symbol, while the others keep theirs."""
    return evaluate(term, {**{other: [value] for other, value in values.items()}, symbol: tried}, len(tried))


def _spread(column: Column, count: int) -> Column:
    return column if len(column) == count else [column[0]] * count


def _column(term: Term, points: Mapping[Symbol, Column], done: dict[Term, Column]) -> Column:
    """One value stands for all points, so that what no point changes is computed once."""
    if term not in done:
        if isinstance(term, Const):
            done[term] = [term.value]
        elif isinstance(term, Symbol):
            done[term] = points.get(term) or [None]
        elif term.op in BINARY or term.op in ("select", "sum"):
            done[term] = _operation(term, points, done)
        else:
            done[term] = [None]
    return done[term]


def _operation(term: Term, points: Mapping[Symbol, Column], done: dict[Term, Column]) -> Column:
    """An operand that no point needs is left out."""
    op, args = term.op, term.args
    first = _column(args[0], points, done)
    if op == "sum":
        return first
    if op == "&&" and first.count(0) == len(first):
        return first[:1]
    if op == "||" and all(first):
        return [1]
    if op == "select" and (all(first) or first.count(0) == len(first)):
        return _column(args[1 if first[0] else 2], points, done)
    second = _column(args[1], points, done)
    if op == "select":
        columns = first, second, _column(args[2], points, done)
        rows = zip(*(_spread(each, max(map(len, columns))) for each in columns), strict=True)
        return [yes if test else no if test is not None or yes == no else None for test, yes, no in rows]
    return [_partly_known(op, first[0], second[0])] if len(first) == len(second) == 1 else _by_point(op, first, second)


def _by_point(op: str, first: Column, second: Column) -> Column:
    count = max(len(first), len(second))
    function = partial(_partly_known, op) if None in first or None in second else BINARY[op]
    found = list(map(function, _spread(first, count), _spread(second, count)))  # type: ignore[arg-type]
    return found[:1] if found[0] == found[-1] and found.count(found[0]) == count else found


def _partly_known(op: str, a: int | None, b: int | None) -> int | None:
    if a is not None and b is not None:
        return BINARY[op](a, b)
    known = b if a is None else a
    if known == 0 and op in ("&&", "*", "&"):
        return 0
    return 1 if known and op == "||" else None


def range_of(term: Term, guard: Term = terms.TRUE, known: Mapping[Term, Range] | None = None) -> Range:
    """A range that holds every value of a term wherever the guard is true. `known` narrows symbols."""
    term = assuming(term, guard)
    if guard == terms.FALSE:
        return NOTHING
    if isinstance(term, Const):
        return Range(term.value, term.value)
    facts = dict(known or {})
    conditions = terms.conjuncts(guard)
    for condition in conditions:
        if condition.op in MIRRORED:
            _learn(facts, condition.op, *condition.args)
            _learn(facts, MIRRORED[condition.op], *condition.args[::-1])
    symbols = terms.symbols_in(term)
    domains = [_admitted(symbol, conditions, facts) for symbol in symbols]
    if any(domain == [] for domain in domains):
        return NOTHING
    facts.update(
        {symbol: Range(domain[0], domain[-1]) for symbol, domain in zip(symbols, domains, strict=True) if domain}
    )
    bounds = _interval(term, facts, {})
    finite = [domain for domain in domains if domain]
    if len(finite) < len(domains) or math.prod(map(len, finite)) > _MOST_POINTS or _has_sum(term):
        return bounds
    rows = list(itertools.product(*finite))
    points = dict(zip(symbols, zip(*rows, strict=True), strict=False))
    allowed = evaluate(_without_sums(conditions), points, len(rows))
    values = [value for value, ok in zip(evaluate(term, points, len(rows)), allowed, strict=True) if ok != 0]
    defined = [value for value in values if value is not None]
    return NOTHING if not values else Range(min(defined), max(defined)) if len(defined) == len(values) else bounds


def usual(term: Term) -> Range:
    """A quick range for ordinary inputs: a value that the source does not bound counts as 1."""
    found: Range | None = getattr(term, "usual", None)
    if found is None:
        if isinstance(term, Const):
            found = Range(term.value, term.value)
        elif isinstance(term, Symbol):
            found = Range(term.low, term.high)
        else:
            found = _of_operation(term.op, [*map(usual, term.args)]) if term.op in (*BINARY, "select") else ANY
        found = found if found.is_finite else Range(1, 1)
        term.usual = found
    return found


def is_bounded(term: Term) -> bool:
    """Whether `usual` holds for all inputs."""
    return all(each.high < math.inf for each in term.symbols)


def _has_sum(term: Term) -> bool:
    return any(part.op == "sum" for part in terms.subterms(term))


def _without_sums(conditions: list[Term]) -> Term:
    return terms.all_of([condition for condition in conditions if not _has_sum(condition)])


def _admitted(symbol: Symbol, conditions: list[Term], facts: dict[Term, Range]) -> list[int] | None:
    """The values of a symbol that the conditions do not rule out, if it has few."""
    bounds = _interval(symbol, facts, {})
    if bounds.is_empty:
        return []
    if bounds.size > _MOST_POINTS:
        return None
    candidates = list(range(int(bounds.low), int(bounds.high) + 1))
    relevant = _without_sums([condition for condition in conditions if symbol in condition.symbols])
    allowed = evaluate(relevant, {symbol: candidates}, len(candidates))
    return [value for value, ok in zip(candidates, allowed, strict=True) if ok != 0]


def _learn(facts: dict[Term, Range], op: str, left: Term, right: Term) -> None:
    low, high = _interval(right, facts, {})
    limits = {
        "<": (-math.inf, high - 1),
        "<=": (-math.inf, high),
        ">": (low + 1, math.inf),
        ">=": (low, math.inf),
        "==": (low, high),
    }
    if op in limits and not isinstance(left, Const):
        facts[left] = facts.get(left, ANY) & Range(*limits[op])


def _interval(term: Term, facts: Mapping[Term, Range], done: dict[Term, Range]) -> Range:
    if term not in done:
        args = [_interval(arg, facts, done) for arg in term.args]
        if isinstance(term, Const):
            found = Range(term.value, term.value)
        elif isinstance(term, Symbol):
            done[term] = found = Range(term.low, term.high)
            if term.last:
                found &= Range(0, max(0, _interval(term.last, facts, done).high))
        else:
            found = _of_operation(term.op, args)
        done[term] = found & facts.get(term, ANY)
    return done[term]


def _of_operation(op: str, args: list[Range]) -> Range:
    if op == "select":
        arms = [arm for arm in args[1:] if not arm.is_empty] or [NOTHING]
        return Range(min(arm.low for arm in arms), max(arm.high for arm in arms))
    if op == "sum":
        return Range(0 if args[0].low >= 0 else -math.inf, math.inf)
    if op not in BINARY or any(arg.is_empty for arg in args):
        return ANY
    return _wrapped(op == "signed", *args) if op in terms.WRAPS else _combine(op, *args)


def _wrapped(is_signed: bool, value: Range, bits: Range) -> Range:
    modulus = 1 << int(bits.low)
    low = -modulus // 2 if is_signed else 0
    if value.is_finite and (turns := (value.low - low) // modulus) == (value.high - low) // modulus:
        return Range(value.low - turns * modulus, value.high - turns * modulus)
    if value.is_finite or modulus <= 2**16:
        return Range(low, low + modulus - 1)
    # A value with no known limit is taken not to wrap upward: indices and sizes stay far below 2**32.
    return value if value.low >= low and value.high == math.inf else Range(low, math.inf)


def _combine(op: str, a: Range, b: Range) -> Range:
    natural = a.low >= 0 and b.low >= 0
    if op == "+":
        return Range(a.low + b.low, a.high + b.high)
    if op == "-":
        return Range(a.low - b.high, a.high - b.low)
    if op in ("<<", ">>") and 0 <= b.low <= b.high < 64 and a.low >= 0:
        return _combine("*" if op == "<<" else "/", a, Range(1 << int(b.low), 1 << int(b.high)))
    if op == "*":
        corners = [x * y if x and y else 0 for x in a for y in b]
        return Range(min(corners), max(corners))
    if op == "/" and b.low > 0:
        corners = [_quotient(x, y) for x in a for y in b]
        return Range(min(corners), max(corners))
    if op == "/" and natural:
        return Range(0, a.high)
    if op == "%" and b.low >= 0:
        return Range(0 if a.low >= 0 else 1 - b.high, min(max(a.high, 0), b.high - 1))
    if op == "&" and (a.low >= 0 or b.low >= 0):
        return Range(0, min(side.high for side in (a, b) if side.low >= 0))
    if op in ("|", "^") and natural:
        top = max(a.high, b.high)
        return Range(max(a.low, b.low) if op == "|" else 0, top if top == math.inf else 2 ** int(top).bit_length() - 1)
    if op in ("min", "max"):
        pick = min if op == "min" else max
        return Range(pick(a.low, b.low), pick(a.high, b.high))
    if op in (*MIRRORED, "&&", "||"):
        return TRUTH
    return _by_magnitude(op, a, b) if a.is_finite and b.is_finite else ANY


def _by_magnitude(op: str, a: Range, b: Range) -> Range:
    """A loose range for operands of either sign."""
    most = 1 << max(int(abs(each)).bit_length() for each in ((*a, *b) if op in ("&", "|", "^", "gcd") else a))
    most <<= int(min(max(b.high, 0), 63)) if op == "<<" else 0
    return Range(-most, most)


def _quotient(x: float, y: float) -> float:
    if math.isinf(x) or math.isinf(y):
        return x if math.isinf(x) else 0
    return BINARY["/"](int(x), int(y)) or 0
