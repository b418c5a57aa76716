"""The check that needs no run: a `NamedBarrier` object that its function only waits for, in too few threads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cutlint.api import Kernel, Source, Span
from cutlint.flow import memory
from cutlint.kernel import sites, threads
from cutlint.kernel.effects import Barrier
from cutlint.kernel.instances import Case, is_a_block
from cutlint.values import terms, witness
from cutlint.values.terms import Const


class Lone(NamedTuple):
    name: str
    made: Span
    wait: Span


def never_signalled(kernel: Kernel, source: Source) -> Iterator[Lone]:
    barriers = [each for each in kernel.effects if isinstance(each, Barrier)] if kernel.is_kernel else []
    handed = {memory.definition(value) for each in kernel.unknowns for value in each.handed}
    for made in barriers:
        if made.operation == "declare" and made.span.source is source and made.span not in handed:
            uses = [each for each in barriers if each.operation != "declare" and _may_be_one(each, made)]
            is_own = all(
                each.operation == "sync" and each.count and made.frame in each.frame.outward() for each in uses
            )
            if uses and is_own and all(_is_short(kernel, case, uses) for case in kernel.cases):
                wait = sites.site_of(uses[0])
                if wait.source is source and "." in wait.text:
                    yield Lone(wait.text.partition(".")[0], made.span, wait)


def _may_be_one(use: Barrier, made: Barrier) -> bool:
    ids = use.barrier.term, made.barrier.term
    return ids[0] is ids[1] or not all(isinstance(each, Const) for each in ids)


def _is_short(kernel: Kernel, case: Case, uses: list[Barrier]) -> bool:
    """Whether all that can wait are fewer than the count, whatever the template arguments are."""
    count = uses[0].count.term if uses[0].count else terms.ZERO
    tests = [part for each in uses for part in terms.conjuncts(each.guard) if part.varies]
    known = [each for each in tests if all(s.origin == "thread" or witness.is_fixed(s) for s in each.symbols)]
    samples = kernel.samples(case, uses[0], [count, *known], map(is_a_block, (count, *terms.addends(count))))
    return bool(samples) and all(_comers(each, uses) < _number(each.bind(count)) for each in samples)


def _comers(case: Case, uses: list[Barrier]) -> int:
    mask = 0
    for use in uses:
        mask |= case.role(use).threads
    return threads.in_whole_warps(mask).bit_count() if case.block.source and mask else 2**32


def _number(term: terms.Term) -> int:
    return term.value if isinstance(term, Const) else 0
