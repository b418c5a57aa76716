"""Which threads of a block pass a condition, found by trying each one. A set of threads is a bit mask."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from cutlint.flow.effects import next_value
from cutlint.flow.geometry import MAX_THREADS, THREAD, WARP
from cutlint.values import ranges, terms
from cutlint.values.provenance import dependencies
from cutlint.values.ranges import Column
from cutlint.values.terms import FALSE, Const, Symbol, Term

_FULL_WARP = (1 << WARP) - 1
_VOTE = re.compile(r"__(?:ballot|any|all|reduce_\w+)_sync\(\)")
_COUNTS_BITS = re.compile(r"__(?:popc|ffs|clz|brev)(?:ll)?\(\)")


class Block(NamedTuple):
    """A block's shape. If it is not known, it is tried as the longest row that there can be."""

    x: int = MAX_THREADS
    y: int = 1
    z: int = 1
    source: str = ""  # "launch", or "launch bounds", which are only a maximum

    @property
    def size(self) -> int:
        return self.x * self.y * self.z

    @property
    def extents(self) -> dict[Symbol, int]:
        """How many values each index takes. Only a launch says how many rows there are."""
        rows = {THREAD["y"]: self.y, THREAD["z"]: self.z} if self.source == "launch" else {}
        return {THREAD["x"]: self.x, **rows}

    @property
    def everyone(self) -> int:
        return (1 << self.size) - 1


class Role(NamedTuple):
    """The threads that may reach a place. `doubts` are the tests of the thread that could not be decided."""

    threads: int
    doubts: tuple[Term, ...] = ()


@lru_cache(maxsize=64)
def _indices(block: Block) -> dict[Symbol, Column]:
    every = range(block.size)
    found: dict[Symbol, Column] = {THREAD["x"]: [each % block.x for each in every]}
    if block.source == "launch":
        found[THREAD["y"]] = [each // block.x % block.y for each in every]
        found[THREAD["z"]] = [each // (block.x * block.y) for each in every]
    return found


@lru_cache(maxsize=64)
def index_column(axis: str, block: Block) -> tuple[int | None, ...] | int:
    """An index in each thread, or 0 if it is that in all."""
    return tuple(_indices(block)[THREAD[axis]]) if getattr(block, axis) > 1 else 0


@lru_cache(maxsize=4096)
def per_thread(term: Term, block: Block) -> Column | None:
    """A term's value in each thread, if the thread's index is all that it depends on."""
    indices = _indices(block)
    return ranges.evaluate(term, indices, block.size) if all(each in indices for each in term.symbols) else None


@lru_cache(maxsize=16384)
def passing(condition: Term, block: Block) -> tuple[int, int]:
    """The threads that certainly pass a condition, and those that may."""
    if isinstance(condition, Const):
        return (block.everyone, block.everyone) if condition.value else (0, 0)
    if not condition.varies:
        return 0, block.everyone
    if condition.op in ("&&", "||"):
        (sure, may), (other_sure, other_may) = (passing(each, block) for each in condition.args)
        return (sure & other_sure, may & other_may) if condition.op == "&&" else (sure | other_sure, may | other_may)
    column = per_thread(condition, block)
    if column is None:
        return 0, block.everyone
    return mask_of([bool(each) for each in column]), mask_of([each != 0 for each in column])


def mask_of(flags: list[bool]) -> int:
    return int(bytes(flags[::-1]).translate(bytes.maketrans(b"\0\1", b"01")), 2)


@lru_cache(maxsize=16384)
def role(guard: Term, block: Block) -> Role:
    """The threads that pass a guard. A test that does not depend on the thread is taken to pass for all."""
    parts = [(part, *passing(part, block)) for part in terms.conjuncts(guard) if part.varies or part is FALSE]
    threads = block.everyone
    for _, _, may in parts:
        threads &= may
    return Role(threads, tuple(part for part, sure, _ in parts if threads & ~sure))


@lru_cache(maxsize=4096)
def is_the_same_in_a_warp(term: Term, block: Block) -> bool:
    """Whether all lanes get one value, known or not. A loop's variable does if no trip brings in a difference."""
    seen, pending = {term}, [term]
    while pending:
        parts = _open_parts(pending.pop(), block)
        if parts is None:
            return False
        pending += set(parts) - seen
        seen.update(parts)
    return True


def _open_parts(term: Term, block: Block) -> tuple[Term, ...] | None:
    """The parts that must be the same in a warp for a term to be. None if it may differ anyway."""
    if isinstance(term, Symbol) and term.is_a("carried"):
        return (*term.inputs, next_value(term) or term)
    if not term.varies:
        return tuple(each for each in dependencies(term) if each.is_a("carried"))
    if (column := per_thread(term, block)) is not None:
        return () if all(value == column[thread - thread % WARP] for thread, value in enumerate(column)) else None
    if (alike := _beside_whole_warps(term, block)) is not None:
        return alike
    return (_told_apart_by(term) if isinstance(term, Symbol) else term.args) or None


def _beside_whole_warps(term: Term, block: Block) -> tuple[Term, ...] | None:
    """The rest of a quotient such as `(blockIdx.x * 128 + threadIdx.x) / 32`, in which the lane drops out."""
    if term.op not in ("/", ">>") or not isinstance(by := term.args[1], Const):
        return None
    parts = terms.addends(terms.unwrapped(term.args[0]))
    own, alike = [each for each in parts if each.varies], tuple(each for each in parts if not each.varies)
    is_whole = (by.value if term.op == "/" else 1 << min(max(by.value, 0), WARP)) % WARP == 0
    if not (is_whole and len(own) == 1 and alike and all(map(_is_whole_warps, alike))):
        return None
    column = per_thread(warp := terms.apply("/", own[0], Const(WARP)), block)
    return alike if column is not None and is_the_same_in_a_warp(warp, block) else None


def _is_whole_warps(count: Term) -> bool:
    count = terms.unwrapped(count)
    return (
        count.value % WARP == 0
        if isinstance(count, Const)
        else count.op == "*" and any(map(_is_whole_warps, count.args))
    )


def _told_apart_by(symbol: Symbol) -> tuple[Term, ...]:
    """The terms in which two lanes must differ for a symbol to differ; empty if it may differ anyway."""
    if symbol.is_a("after"):
        return (*symbol.inputs, *symbol.key[1].ends)
    if symbol.base:  # what is loaded follows from its address
        return () if symbol.step.endswith(")") else (symbol.base, *symbol.inputs)
    if _COUNTS_BITS.fullmatch(symbol.name):
        return symbol.inputs
    if not symbol.inputs or not isinstance(mask := symbol.inputs[0], Const):  # or lanes may come in several groups
        return ()
    if symbol.name == "__shfl_sync()" and len(symbol.inputs) == 3:  # a fourth is a width, which splits the warp
        return symbol.inputs[2:]
    return (mask,) if _VOTE.fullmatch(symbol.name) else ()


def members(threads: int) -> list[int]:
    return [thread for thread, bit in enumerate(f"{threads:b}"[::-1]) if bit == "1"]


@lru_cache(maxsize=4096)
def in_whole_warps(threads: int) -> int:
    """The hardware counts a warp as 32 threads if any of its lanes comes."""
    return sum(_FULL_WARP << start for start in range(0, threads.bit_length(), WARP) if threads >> start & _FULL_WARP)


def alike(sets: Iterable[int], size: int) -> list[int]:
    """A block's warps, cut so that each of some sets of threads has all of a part or none of it."""
    parts = [_FULL_WARP << start & (1 << size) - 1 for start in range(0, size, WARP)]
    for mask in sets:
        parts = [part for each in parts for part in (each & mask, each & ~mask) if part]
    return parts


def warps(threads: int) -> list[int]:
    return sorted({thread // WARP for thread in members(threads)})


def described(numbers: list[int], noun: str) -> str:
    """Such as "warps 0-3, 8"."""
    starts = [each for each in numbers if each - 1 not in numbers]
    ends = [each for each in numbers if each + 1 not in numbers]
    runs = [str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True)]
    return f"{len(numbers)} {noun}s" if len(runs) > 4 else f"{noun}{'s' * (len(numbers) > 1)} {', '.join(runs)}"
