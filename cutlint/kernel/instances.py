"""An instance: a kernel's effects, with the launches and the template arguments under which they are known to run."""

from __future__ import annotations

import random
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial, reduce
from typing import Any

from cutlint.flow import geometry, traits
from cutlint.flow.effects import Access, Effect, Unknown
from cutlint.flow.evaluator import Trace
from cutlint.flow.store import Step
from cutlint.kernel import buffers, threads
from cutlint.kernel.effects import Launch
from cutlint.kernel.threads import Block, Role
from cutlint.syntax.source import Span, remembered
from cutlint.values import ranges, terms
from cutlint.values.substitution import Binding, mapped
from cutlint.values.terms import FALSE, Const, Symbol, Term
from cutlint.values.witness import is_compile_time, is_fixed, is_input

MOST_CASES = 64
_SAMPLES = 8
_MOST_SAMPLED = 12  # symbols at once
_MOST_SYMBOLS = 12
_TRIED = (128, 256, 384, 32, 64, 512, 1, 2, 3, 4, 8, 12, 16)
_EVERY_SIZE = (*range(1, geometry.WARP), *range(geometry.WARP, geometry.MAX_THREADS + 1, geometry.WARP))


@dataclass(eq=False)
class Case:
    """One set of numbers for an instance. `bind` puts them into a term, and the launch's arguments and sizes too.

    `sampled` has the values that no source gives, which were chosen to pass the `static_assert`s.
    """

    bind: Binding
    launch: Launch | None = None
    bounds: Term | None = None
    sampled: dict[Symbol, int] = field(default_factory=dict)
    on_host: Binding = field(default_factory=lambda: Binding({}))  # for the terms of the launching function
    host: Trace | None = None  # the run that makes the launch

    memo: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def extents(self) -> list[Term]:
        if self.launch:
            return [self.bind(geometry.BLOCK_SIZE[axis]) for axis in "xyz"]
        return [self.bind(self.bounds)] if self.bounds else []

    @cached_property
    def has_a_shape(self) -> bool:
        """Whether a launch says anything about its block. One whose three extents are all opaque does not."""
        opaque = [each for each in self.extents if isinstance(each, Symbol) and each.base and not is_input(each)]
        return self.launch is not None and len(opaque) < 3

    @cached_property
    def block(self) -> Block:
        sizes = [each.value for each in self.extents if isinstance(each, Const) and each.value > 0]
        if len(sizes) == 3 and sizes[0] * sizes[1] * sizes[2] <= geometry.MAX_THREADS:
            return Block(sizes[0], sizes[1], sizes[2], "launch")
        most = self.bind(self.bounds) if self.bounds else None
        is_bounded = isinstance(most, Const) and 0 < most.value <= geometry.MAX_THREADS
        return Block(most.key, source="launch bounds") if most and is_bounded else Block()

    def guard(self, effect: Effect) -> Term:
        return self.guard_of(effect.path)

    @remembered
    def guard_of(self, step: Step) -> Term:
        if step.parent is None or (earlier := self.guard_of(step.parent)) is FALSE:
            return FALSE if step.parent else terms.TRUE
        return terms.apply("&&", earlier, self.test(step.condition))

    def test(self, condition: Term) -> Term:
        """A condition under this case. A large one about run-time data stays open anyway, and is left as it is."""
        if condition.op in ("&&", "||"):
            return mapped(condition, self.test)
        is_deep = len(condition.symbols) > _MOST_SYMBOLS and not is_fixed(condition)
        return (
            condition
            if is_deep and any(each.origin == "unknown" for each in condition.symbols)
            else self.bind(condition)
        )

    def role(self, effect: Effect) -> Role:
        return threads.role(self.guard(effect), self.block)

    def possible_threads(self, effect: Effect) -> int:
        """Those that its block can have. The checks on the way, the host's too, may bound a size that is not known."""
        if self.block.source == "launch":
            return self.block.everyone
        known = [self.guard(effect), self.bind(effect.checked)]
        known += [self.on_host(self.launch.guard), self.on_host(self.launch.checked)] if self.launch else []
        alike = terms.all_of([each for each in terms.conjuncts(terms.all_of(known)) if not each.varies])
        most = ranges.range_of(self.bind(geometry.BLOCK_SIZE["x"]), alike).high
        return (1 << int(most)) - 1 if 0 < most < self.block.size else self.block.everyone

    def reaches(self, effect: Effect) -> bool:
        return self.guard(effect) is not FALSE

    def with_samples(self, sampled: dict[Symbol, int]) -> Case:
        numbers = Binding({symbol: Const(value) for symbol, value in sampled.items()})
        values = {symbol: numbers(value) for symbol, value in self.bind.values.items()}
        return Case(traits.TypeBinding({**numbers.values, **values}), self.launch, self.bounds, sampled)

    def with_block(self, block: Block) -> Case:
        sizes: dict[Term, Term] = {geometry.BLOCK_SIZE[axis]: Const(getattr(block, axis)) for axis in "xyz"}
        case = replace(self, bind=traits.TypeBinding({**self.bind.values, **sizes}), memo={})
        case.block = block
        return case

    @property
    def assumptions(self) -> str:
        return ", ".join(f"{symbol.label} = {value}" for symbol, value in self.sampled.items() if symbol.high > 1)


@dataclass(eq=False)
class Instance:
    """A kernel. Device code that no kernel is seen to reach is an instance too: a function, or the methods of a class.

    `omission` says which of the kernel's instances have been left out, if any.
    """

    name: str
    span: Span
    traces: list[Trace]
    is_kernel: bool
    cases: list[Case]
    omission: str = ""
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def is_compiled(self) -> bool:
        """Whether it is one of libclang's instantiations."""
        return self.traces[0].is_compiled

    @cached_property
    def effects(self) -> list[Effect]:
        return [effect for trace in self.traces for effect in trace.effects]

    @cached_property
    def unknowns(self) -> list[Unknown]:
        return [each for each in self.effects if isinstance(each, Unknown)]

    @cached_property
    def has_rows(self) -> bool:
        """Whether the code reads `threadIdx.y` or `.z`, so that `threadIdx.x` alone does not count its threads."""
        return any(geometry.THREAD[axis] in trace.read_sizes for trace in self.traces for axis in "yz")

    def reaches(self, effect: Effect) -> bool:
        """Whether one of its cases does."""
        return self._first_case_at(effect.path) < len(self.cases)

    @remembered
    def _first_case_at(self, step: Step) -> int:
        """The cases that do not come as far as the step before are not asked again."""
        later = range(self._first_case_at(step.parent) if step.parent else 0, len(self.cases))
        return next((at for at in later if self.cases[at].guard_of(step) is not FALSE), len(self.cases))

    def shared_sizes(self, case: Case) -> list[Term]:
        """Those of the static `__shared__` variables that are read. nvcc leaves the others out."""
        accesses = [each for each in self.effects if isinstance(each, Access) and not each.is_store]
        used = {own.root for each in accesses if case.reaches(each) for own in buffers.buffers(each.address)}
        return [own.whole for trace in self.traces for address, own in trace.shared.items() if address in used]

    def threads(self, effect: Effect) -> frozenset[int] | None:
        """The threads that run an effect, if every launch has the same block and decides every test of the thread."""
        cases = [case for case in self.cases if case.reaches(effect)]
        roles = {case.role(effect) if case.block.source == "launch" else None for case in cases}
        role = roles.pop() if len(roles) == 1 else None
        return frozenset(threads.members(role.threads)) if role and not role.doubts else None

    def cases_for(self, effect: Effect, relevant: Sequence[Term]) -> list[Case]:
        """The cases that reach an effect, one for each set of values of some terms.

        Code that none of the project's own instances reaches is still read, with its template arguments left open.
        """
        distinct: dict[object, Case] = {}
        for case in self.cases:
            if case.reaches(effect):
                distinct.setdefault((case.block, *case.extents, *map(case.bind, relevant)), case)
        return list(distinct.values()) or [Case(Binding({}), bounds=self.traces[0].bounds)]

    def samples(
        self, case: Case, effect: Effect, relevant: Sequence[Term], required: Iterable[Term] = ()
    ) -> list[Case]:
        """A case with numbers for the compile-time symbols that it leaves in some terms. Empty if none pass."""
        bound = [*map(case.bind, relevant), *case.extents]
        unbound = [each for each in terms.symbols_in(*bound) if is_compile_time(each) or each.origin == "build"]
        if not 0 < len(unbound) <= _MOST_SAMPLED:
            return [] if unbound else [case]
        return [case.with_samples(each) for each in _solutions(tuple(unbound), self._demands(case, effect, required))]

    def variations(self, case: Case, sample: Case, effect: Effect, required: Iterable[Term] = ()) -> Iterator[Case]:
        """A sample with any other value for one symbol. Constants may be tied together, which chance would miss."""
        demands = list(self._demands(case, effect, required))
        for symbol in sample.sampled:
            if symbol.origin != "build":
                others = {each: value for each, value in sample.sampled.items() if each is not symbol}
                for value in _allowed(symbol, demands, others, _EVERY_SIZE):
                    yield case.with_samples({**others, symbol: value})

    def _demands(self, case: Case, effect: Effect, required: Iterable[Term]) -> tuple[Term, ...]:
        """What the template arguments have to satisfy for an effect to happen."""
        reached = [each for step in effect.path.steps() for each in terms.conjuncts(step.condition)]
        conditions = [*_fixed_parts(case, reached), *_asserted(case, self), *_fixed_parts(case, required)]
        if case.extents:
            conditions.append(is_a_block(reduce(partial(terms.apply, "*"), case.extents)))
        return tuple(dict.fromkeys(conditions))


def _fixed_parts(case: Case, conditions: Iterable[Term]) -> list[Term]:
    return [part for each in conditions for part in terms.conjuncts(case.bind(each)) if is_fixed(part)]


@remembered
def _asserted(case: Case, kernel: Instance) -> list[Term]:
    stated = dict.fromkeys(each for trace in kernel.traces for each in trace.constraints)
    return list(dict.fromkeys(_fixed_parts(case, stated)))


def is_a_block(count: Term) -> Term:
    """The condition that a number of threads is whole warps, and no more than a block can have."""
    in_warps = terms.apply("==", terms.apply("%", count, Const(geometry.WARP)), terms.ZERO)
    return terms.all_of(
        [in_warps, terms.apply(">", count, terms.ZERO), terms.apply("<=", count, Const(geometry.MAX_THREADS))]
    )


@lru_cache(maxsize=1024)
def _solutions(unbound: tuple[Symbol, ...], conditions: tuple[Term, ...]) -> list[dict[Symbol, int]]:
    """Values at which no condition is false. The seed is fixed, so every run finds the same."""
    generator = random.Random(0)
    own = {symbol: [each for each in conditions if symbol in each.symbols] for symbol in unbound}
    found: dict[tuple[int, ...], dict[Symbol, int]] = {}
    for _ in range(6 * _SAMPLES):
        chosen: dict[Symbol, int] = {}
        for symbol in generator.sample(unbound, len(unbound)):
            allowed = _allowed(symbol, own[symbol], chosen, _TRIED)
            if not allowed:
                break
            chosen[symbol] = generator.choice(allowed)
        else:
            found.setdefault(tuple(chosen[each] for each in unbound), {each: chosen[each] for each in unbound})
        if len(found) == _SAMPLES:
            break
    return list(found.values())


def _allowed(symbol: Symbol, conditions: list[Term], chosen: dict[Symbol, int], usual: Sequence[int]) -> list[int]:
    named = [each.args[1].key for each in conditions if each.args[:1] == (symbol,) and isinstance(each.args[1], Const)]
    tried = [0, 1] if symbol.high == 1 else list(dict.fromkeys([*usual, *named]))
    holds = ranges.varying(terms.all_of(conditions), chosen, symbol, tried)
    return [value for value, is_true in zip(tried, holds, strict=True) if is_true != 0]
