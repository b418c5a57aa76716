"""Decides whether a barrier id stays within the hardware's."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.cxx import slices
from cutlint.cxx.frames import Found, frame_of_block
from cutlint.cxx.namespaces import namespace_members
from cutlint.semantics import library
from cutlint.syntax.source import Source, remembered
from cutlint.values import ranges, terms
from cutlint.values.ranges import Range
from cutlint.values.terms import Const, Symbol, Term

HARDWARE_BARRIERS = 16
_MOST_TRIALS = 2000


class Overflow(NamedTuple):
    """A hardware id past the last that the source reaches, or the least of several."""

    hardware: int
    is_least: bool
    choices: dict[Symbol, int]
    conditions: tuple[Term, ...]  # the arms of `?:` and `if` that give this id


class Reserved(NamedTuple):
    """What the CUTLASS in use keeps for itself."""

    offset: int
    names: dict[int, str]
    release: str  # "CUTLASS 4.2", or "CUTLASS" if the version is not known


def possible(barrier: Term, guard: Term, threads: int | None) -> Range:
    """The hardware ids that a term can give. They travel in 32-bit unsigned registers."""
    known: dict[Term, Range] = {library.THREAD["x"]: Range(0, threads - 1)} if threads else {}
    found = ranges.range_of(barrier, guard, known)
    if found.is_empty or found.high < 2**32:
        return found
    return ranges.range_of(terms.apply("unsigned", barrier, Const(32)), guard, known) if found.low >= 2**31 else found


def is_in_range(barrier: Term, guard: Term, threads: int | None) -> bool:
    found = possible(barrier, guard, threads)
    return found.is_empty or (found.low >= 0 and found.high < HARDWARE_BARRIERS)


def overflow(barrier: Term, guard: Term, threads: int | None) -> Overflow | None:
    """The smallest overflow that the source proves reachable. An unknown index counts with its smallest value only."""
    found = []
    for arm, conditions in itertools.islice(_arms(terms.assuming(barrier, guard)), 32):
        reached = terms.all_of([guard, *conditions])
        free = {symbol: options for symbol in terms.symbols_in(arm) if (options := _proved_values(symbol, threads))}
        rows = itertools.islice(itertools.product(*free.values()), _MOST_TRIALS)
        for choices in [{}, *(dict(zip(free, row, strict=True)) for row in rows if row)]:
            fixed: dict[Term, Term] = {symbol: Const(value) for symbol, value in choices.items()}
            decisive = [part for part in terms.conjuncts(reached) if not terms.dependencies(part).isdisjoint(choices)]
            if not all(_is_satisfied(terms.substitute(part, fixed)) for part in decisive):
                continue
            ids = possible(terms.substitute(arm, fixed), terms.substitute(reached, fixed), threads)
            if not ids.is_empty and HARDWARE_BARRIERS <= ids.low < 2**31:
                found.append(Overflow(int(ids.low), ids.size > 1, choices, conditions))
    return min(found, key=lambda each: (each.hardware, each.is_least), default=None)


def _is_satisfied(condition: Term) -> bool:
    return ranges.range_of(terms.truth(condition)).low >= 1


def _arms(term: Term) -> Iterator[tuple[Term, tuple[Term, ...]]]:
    choice = next((part for part in terms.subterms(term) if part.op == "select"), None)
    if choice is None:
        yield term, ()
        return
    for condition, arm in ((choice.args[0], choice.args[1]), (terms.negate(choice.args[0]), choice.args[2])):
        for inner, conditions in _arms(terms.assuming(terms.substitute(term, {choice: arm}), condition)):
            yield inner, (condition, *conditions)


def _proved_values(symbol: Symbol, threads: int | None) -> list[int]:
    """Values that a loop counter or the thread index certainly takes."""
    if symbol == library.THREAD["x"] and threads:
        return sorted({*range(0, min(threads, library.MAX_THREADS), 32), *range(min(threads, 32)), threads - 1})
    if symbol.last and symbol.reaches_last:
        last = ranges.range_of(symbol.last).low
        return list(range(int(min(last, 63)) + 1)) if last >= 0 else []
    return []


@remembered
def reserved(source: Source) -> Reserved:
    """The reservations in the `cutlass/arch/barrier.h` that a file sees."""
    found = namespace_members(("cutlass", "arch"), "ReservedNamedBarriers", frame_of_block(source, source.outline))
    if not found or found[0].declaration.kind != "enum":
        return Reserved(0, {}, "CUTLASS")
    enum, frame, _ = found[0]
    numbered = {
        entry.name: constant.value for entry in enum.parameters if (constant := slices.constant_of(Found(entry, frame)))
    }
    offset = numbered.pop("FirstUserBarrier", 0)
    version = source.surroundings.cutlass_version if enum.source.is_cutlass else ""
    return Reserved(offset, {value: name for name, value in numbered.items()}, f"CUTLASS {version}".strip())
