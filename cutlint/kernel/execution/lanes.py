"""Arithmetic on a value that is one number for the whole block, or one for each thread. None is not known.

An address in shared memory is a number too. Its low bits are the hardware's: the block's rank and an offset. Above them
it has a region, which stands for a variable or a member whose place only a compiler knows.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import repeat
from typing import NamedTuple

from cutlint.flow.geometry import RANK_SHIFT, WARP
from cutlint.kernel.threads import mask_of
from cutlint.values.terms import BINARY, HUGE, NEGATED, WRAPS

Number = int | None
Lanes = Number | tuple[Number, ...]

LOADED = 1 << 140  # marks what is stored at an address. As a number it is not known, but its members have places
REGION = 1 << 144
_LOW = 2**32 - 1
_RANKS = _LOW >> RANK_SHIFT << RANK_SHIFT


class Reach(NamedTuple):
    """The threads that come to a place, and those of which it is not known."""

    threads: int
    doubtful: int = 0

    @property
    def possible(self) -> int:
        return self.threads | self.doubtful

    def narrowed(self, other: Reach) -> Reach:
        threads = self.threads & other.threads
        if not (self.doubtful or other.doubtful) and threads == self.threads:
            return self
        return Reach(threads, self.possible & other.possible & ~threads)


def is_address(number: Number) -> bool:
    return number is not None and number >= REGION


def rank_of(address: int) -> int:
    return (address & _RANKS) >> RANK_SHIFT


def offset_of(address: int) -> int:
    """The same for one place in every block."""
    return address & ~_RANKS & ~LOADED


def _on_addresses(op: str, a: int, b: int) -> Number:
    if op in WRAPS:
        return a
    if a < REGION and op in ("+", "&", "|", "^"):
        a, b = b, a
    if b >= REGION:
        is_beside = a // LOADED == b // LOADED and not a & LOADED
        return BINARY[op](a, b) if is_beside and (op == "-" or op in NEGATED) else None
    if op in ("+", "-", "|", "^"):
        return BINARY[op](a, b)
    if op == "&" and b >> RANK_SHIFT - 1 & 1:  # it aligns the address, or changes its rank
        return a & (b | ~_LOW)
    if a & LOADED:
        return None
    if op in ("&", "%", "/", ">>"):  # as for a swizzle. Its region is taken to be aligned
        return BINARY[op](a & _LOW, b)
    return int(op == "!=") if op in ("==", "!=") and not b else None


def _on_numbers(op: str, a: Number, b: Number) -> Number:
    if a is None or b is None:
        known = b if a is None else a
        return 0 if known == 0 and op in ("&&", "*", "&") else 1 if known and op == "||" else None
    if a >= REGION or b >= REGION:
        return _on_addresses(op, a, b)
    result = BINARY[op](a, b)
    return result if result is None or abs(result) < HUGE else None


def each(function: Callable[..., Number], *values: Lanes) -> Lanes:
    if not any(isinstance(value, tuple) for value in values):
        return function(*values)
    column = tuple(map(function, *(value if isinstance(value, tuple) else repeat(value) for value in values)))
    return column[0] if column.count(column[0]) == len(column) else column


def binary(op: str, left: Lanes, right: Lanes) -> Lanes:
    if isinstance(left, tuple) or isinstance(right, tuple):
        return _on_columns(op, left, right)
    return _on_numbers(op, left, right)


@lru_cache(maxsize=2048)
def _on_columns(op: str, left: Lanes, right: Lanes) -> Lanes:
    return each(partial(_on_numbers, op), left, right)


@lru_cache(maxsize=512)
def chosen(test: Lanes, yes: Lanes, no: Lanes) -> Lanes:
    return each(lambda holds, a, b: a if holds or a == b else None if holds is None else b, test, yes, no)


@lru_cache(maxsize=1024)
def passing(test: Lanes, everyone: int) -> Reach:
    if not isinstance(test, tuple):
        return Reach(everyone if test else 0, everyone if test is None else 0)
    return Reach(mask_of([*map(bool, test)]), mask_of([each is None for each in test]) if None in test else 0)


@lru_cache(maxsize=1024)
def flags(threads: int, size: int) -> Lanes:
    return tuple(threads >> thread & 1 for thread in range(size))


@lru_cache(maxsize=512)
def shuffled(value: Lanes, lane: Lanes) -> Lanes:
    if not isinstance(value, tuple):
        return value
    column = value

    def fetched(thread: int, source: Number) -> Number:
        return None if source is None else column[min(thread - thread % WARP + source % WARP, len(column) - 1)]

    return each(fetched, tuple(range(len(column))), lane)


def groups(value: Lanes, among: int) -> list[tuple[Number, int]]:
    """Each number that some of these threads have, with those threads."""
    if not isinstance(value, tuple):
        return [(value, among)]
    return [(number, threads & among) for number, threads in _by_number(value) if threads & among]


@lru_cache(maxsize=512)
def _by_number(column: tuple[Number, ...]) -> list[tuple[Number, int]]:
    found: dict[Number, int] = {}
    for thread, number in enumerate(column):
        found[number] = found.get(number, 0) | 1 << thread
    return list(found.items())
