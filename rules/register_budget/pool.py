"""What a block's warps ask of its registers, under one set of template arguments."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cutlint.api import Kernel
from cutlint.flow.geometry import MAX_THREADS, WARP
from cutlint.kernel import threads
from cutlint.kernel.effects import Registers
from cutlint.kernel.instances import Case
from cutlint.values import ranges, terms, witness
from cutlint.values.terms import FALSE, ONE, Const, Symbol, Term

WARPGROUP = 4 * WARP
_FILE = 65_536  # registers of one SM
_TRIED = (128, 256, 384, 512, 1, 2, 3, 4, 8, 12, 16, 64, 192)
_MOST_COMBINATIONS = 30_000
_MOST_SAMPLES = 200


@dataclass(eq=False)
class Pool:
    kernel: Kernel
    case: Case
    requests: list[Registers]

    def _number(self, attribute: str, position: int = 0) -> int | None:
        given = self.kernel.traces[0].attributes.get(attribute, [])[position:]
        found = self.case.bind(given[0]) if given else None
        return found.value if isinstance(found, Const) else None

    @cached_property
    def asked(self) -> dict[Registers, tuple[int, int]] | None:
        """Each request's count and threads. None if one of them is not known."""
        found = {}
        for request in filter(self.case.reaches, self.requests):
            count, role = self.case.bind(request.count), self.case.role(request)
            exits = {
                part
                for step in request.path.steps()
                if step.kind == "exit"
                for part in terms.conjuncts(self.case.test(step.condition))
            }
            if not isinstance(count, Const) or not exits.issuperset(role.doubts) or not self.case.block.source:
                return None
            found[request] = count.value, threads.in_whole_warps(role.threads)
        return found

    @cached_property
    def entry(self) -> int | None:
        """What each thread starts with, as ptxas derives it."""
        most, blocks = self._number("__launch_bounds__"), self._number("__launch_bounds__", 1)
        blocks = 1 if lacks_block_count(self.kernel) else blocks  # the most that it can start with
        fits = self._number("__maxnreg__") or (
            most and blocks and _FILE // (math.ceil(most / WARPGROUP) * WARPGROUP * blocks) // 8 * 8
        )
        return min(fits, max(count for count, _ in self.asked.values())) if fits and self.asked else None

    @cached_property
    def by_warp(self) -> list[int]:
        """What each warp ends with. Of requests that run-time tests choose between, the smallest counts."""
        found = []
        for start in range(0, self.case.block.size, WARP):
            own = [(each, count) for each, (count, mask) in (self.asked or {}).items() if mask >> start & 1]
            rivals = [count for each, count in own if each is own[-1][0] or each.excludes(own[-1][0], by_thread=True)]
            found.append(min(rivals, default=self.entry or 0))
        return found

    @property
    def excess(self) -> int:
        return sum(self.by_warp) - (self.entry or 0) * len(self.by_warp)

    @property
    def is_plausible(self) -> bool:
        """Whether each role has somebody in it."""
        return self.asked is not None and all(mask for _, mask in self.asked.values())


def lacks_block_count(kernel: Kernel) -> bool:
    attributes = kernel.traces[0].attributes
    return "__maxnreg__" not in attributes and attributes.get("__launch_bounds__", [])[1:2] in ([], [terms.ZERO])


def relevant(kernel: Kernel, requests: list[Registers]) -> list[Term]:
    tests = [part for each in requests for step in each.path.steps() for part in terms.conjuncts(step.condition)]
    own = [each for each in tests if all(s.origin == "thread" or witness.is_fixed(s) for s in each.symbols)]
    attributes = kernel.traces[0].attributes
    limits = [*attributes.get("__launch_bounds__", [])[:2], *attributes.get("__maxnreg__", [])]
    return [*dict.fromkeys([*(each.count for each in requests), *own, *limits])]


def samples(kernel: Kernel, case: Case, listed: list[Term]) -> list[Case] | None:
    """A case for each set of values that passes the asserts and gives whole warpgroups. None if there are too many."""
    bound = [*map(case.bind, listed), *case.extents]
    unbound = [each for each in terms.symbols_in(*bound) if witness.is_compile_time(each)]
    builds = [each for each in terms.symbols_in(*bound) if each.origin == "build"]
    options = {each: _values(each, bound) for each in (*unbound, *builds)}
    if math.prod(map(len, options.values())) > _MOST_COMBINATIONS:
        return None
    rows = list(itertools.product(*options.values()))
    points: dict[Symbol, ranges.Column] = dict(zip(options, zip(*rows, strict=True), strict=True))
    holds = ranges.evaluate(terms.all_of(list(_demands(kernel, case))), points, len(rows))
    rows = [row for row, is_true in zip(rows, holds, strict=True) if is_true != 0 or not options]
    return (
        [case.with_samples(dict(zip(options, row, strict=True))) for row in rows]
        if len(rows) <= _MOST_SAMPLES
        else None
    )


def _values(symbol: Symbol, bound: list[Term]) -> list[int]:
    uses = [each for each in terms.subterms(*bound) if symbol in each.args]
    named = [arg.value for each in uses if each.op in ("==", "!=") for arg in each.args if isinstance(arg, Const)]
    is_flag = symbol.high == 1 or (symbol not in bound and len(named) == len(uses))
    return sorted({*named, *([0, 1] if symbol.high == 1 else [max(named) + 1] if is_flag else _TRIED)})


def _demands(kernel: Kernel, case: Case) -> Iterator[Term]:
    yield from (
        each for each in map(case.bind, kernel.traces[0].constraints) if each is not FALSE and witness.is_fixed(each)
    )
    size: Term = ONE
    for extent in case.extents:
        size = terms.apply("*", size, extent)
    yield terms.apply("<=", size, Const(MAX_THREADS))
    for part in (size, *(terms.addends(size) if size.has_symbols else ())):
        yield terms.apply("==", terms.apply("%", part, Const(WARPGROUP)), terms.ZERO) if part.has_symbols else ONE
