"""Whether a test on the way to a block-wide barrier divides the threads, and what the others do."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cutlint.api import Effect, Kernel, Source
from cutlint.flow.effects import GUESSED, Access, Assignment, Operation, Repetition, Trap, Trips, Unknown
from cutlint.flow.geometry import BLOCK_SIZE, MAX_THREADS, WARP
from cutlint.flow.store import START, Step
from cutlint.kernel import barriers, sites, threads
from cutlint.kernel.effects import Convergence, is_block_wide
from cutlint.kernel.execution.variables import loop_of
from cutlint.kernel.instances import Case
from cutlint.kernel.order.ways import Order, order_of
from cutlint.kernel.ragged import Ragged, ragged
from cutlint.kernel.started import Started
from cutlint.syntax.source import remembered
from cutlint.values import guards, terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import assuming, first_trip, substitute
from cutlint.values.terms import Const, Symbol, Term

_SOME_BLOCK, _SOME_ROWS = threads.Block(4 * WARP, 1, 1, "launch"), threads.Block(WARP, 4, 2, "launch")
_SIZES = (1, 3, 33, 97)  # tried for the run-time values in a test of the thread index


@dataclass
class Split:
    """One test of the thread on the way to a barrier."""

    barrier: Effect
    step: Step
    kernel: Kernel
    case: Case
    source: Source

    @cached_property
    def condition(self) -> Term:
        return terms.all_of([each for each in terms.conjuncts(self.case.bind(self._as_tested)) if each.varies])

    @cached_property
    def _as_tested(self) -> Term:
        """With the choices made that the other tests on the way settle, as in `(is_split ? warp : 0) == 0`."""
        alike = [each for each in self.barrier.path.known if not each.varies]
        return assuming(self.step.condition, terms.all_of(alike)) if self.step.kind != "loop" else self.step.condition

    @cached_property
    def before(self) -> int:
        """The threads that get as far as the test."""
        guard = self.case.bind((self.step.parent or START).guard())
        return threads.role(guard, self.case.block).threads & self.case.possible_threads(self.barrier)

    @cached_property
    def passing(self) -> tuple[int, int]:
        sure, may = threads.passing(self.condition, self.case.block)
        return sure & self.before, may & self.before

    @property
    def is_uniform(self) -> bool:
        return self.passing[0] == self.before or not self.passing[1]

    @property
    def traps_the_others(self) -> bool:
        """Whether a thread that fails the test ends the whole kernel."""
        traps = [each.guard for each in self.order.of(Trap)]
        return bool(traps) and guards.implies(self._fails, terms.any_of(traps))

    @cached_property
    def _fails(self) -> Term:
        return terms.all_of([(self.step.parent or START).guard(), terms.negate(self.step.condition)])

    @cached_property
    def order(self) -> Order:
        return order_of(self.kernel, self.barrier)

    @cached_property
    def _trace(self) -> list[Effect]:
        return _effects_in(self.order)

    @cached_property
    def _known_before(self) -> frozenset[Term]:
        return self.step.parent.known if self.step.parent else frozenset()

    @cached_property
    def _tests(self) -> frozenset[Term]:
        return self.step.known - self._known_before

    def _is_for_others(self, effect: Effect) -> bool:
        """Whether threads that fail the test can run an effect."""
        if self._tests <= effect.path.known or not self.case.reaches(effect):
            return False
        has_others = self.case.role(effect).threads & self.before & ~self.passing[0]
        return bool(has_others) and not effect.shares_no_block_with(self.barrier)

    def _is_theirs_alone(self, effect: Effect) -> bool:
        """Another arm of a test before this one is not for those that fail this one."""
        is_apart = effect.is_off(self.barrier.path) and not effect.is_off(self.step.parent or START)
        if is_apart or terms.negate(self.step.condition) in effect.path.known:
            return True
        theirs = [
            each
            for each in effect.path.known
            if each.op == "==" == self.step.condition.op and each is not self.step.condition
        ]
        is_other_value = any(each.args[0] is self.step.condition.args[0] for each in theirs)
        return is_other_value or not self.case.role(effect).threads & self.passing[1]

    @cached_property
    def first_work(self) -> Effect | None:
        return next(self._others_work(), None)

    def _others_work(self) -> Iterator[Effect]:
        """What the other threads do in place of the barrier: in their own branches first, then after the test."""
        loops = [each for each in self.step.steps()[:-1] if each.kind == "loop"]
        work = [each for each in self._trace if not isinstance(each, Operation | Assignment | Trap | Convergence)]
        own = (
            each for each in work if self._is_near(each) and self._is_for_others(each) and self._is_theirs_alone(each)
        )
        if self.step.kind == "exit" and self._leaves_the_kernel:  # a store or two on the way out hold nobody up
            yield from (each for each in own if len(each.loops) > len(loops) or not isinstance(each, Access | Unknown))
            return
        yield from own
        later = (each for each in work if each.order > self.barrier.order or (loops and loops[0] in each.loops))
        yield from filter(self._is_for_others, later)
        if not (self.kernel.is_kernel or self.barrier.frame.root.function.name == "operator()"):
            yield self.barrier  # after a helper, its caller goes on

    @cached_property
    def _leaves_the_kernel(self) -> bool:
        return not self._syncs_on_later_trips and not any(
            each.order > self.barrier.order and self._is_for_others(each) and not self._is_theirs_alone(each)
            for each in self._trace
        )

    @property
    def _syncs_on_later_trips(self) -> bool:
        """Whether the other threads go round a loop to another barrier, which then pairs up with this one."""
        resumed = self._loops_resumed()
        loops = [each for each in self.order.loops_around(self.barrier) if each.trips in resumed]
        others = (each for loop in loops for each in self.order.within(is_block_wide, loop.start - 1, loop.order))
        return any(map(self._is_for_others, others))

    def _is_near(self, effect: Effect) -> bool:
        """Whether no barrier that all threads pass comes between an effect and this one."""
        return self._between_barriers[0] <= effect.order <= self._between_barriers[1]

    @cached_property
    def _between_barriers(self) -> tuple[float, float]:
        """The positions of the nearest barriers before and after this one that all threads pass."""
        before, own = self._known_before, self.barrier.order
        common = [
            each.order
            for each in self._trace
            if is_block_wide(each) and not any(part.varies for part in each.path.known - before)
        ]
        earlier, later = [each for each in common if each < own], [each for each in common if each > own]
        return max(earlier, default=0), min(later, default=math.inf)

    @property
    def is_paired(self) -> bool:
        """Whether the other threads have a block-wide barrier of their own."""
        return any(
            is_block_wide(each) and self._is_for_others(each) and self._is_theirs_alone(each) for each in self._trace
        )

    @property
    def may_come_unevenly(self) -> bool:
        """Whether threads that do nothing else may still come to the barrier more often than others."""
        return self._may_strand_some or self._may_skip_some_trips

    @property
    def _may_skip_some_trips(self) -> bool:
        """After a `continue`, a thread may pass the test on a later trip."""
        if self.step.kind != "exit":
            return False
        return not set(self._loops_resumed()).isdisjoint(map(loop_of, dependencies(self.condition)))

    def _loops_resumed(self) -> list[Trips]:
        """The loops around the test that a thread goes on with if it fails."""
        before = {START, *self.step.steps()[:-1]}
        loops = [each.trips for each in self.order.loops_around(self.barrier) if each.trips.path in before]
        if not loops or guards.implies(self._fails, loops[0].returns):
            return []
        return loops[1:] if guards.implies(self._fails, loops[0].leaves) else loops

    @property
    def _may_strand_some(self) -> bool:
        """Whether it tests what a loop around it may advance for some threads only, so that the others never leave."""
        products = (each.args for each in terms.subterms(self.condition) if each.op == "*")
        uneven = {trip.key for step, trip in products if step.varies and trip.op == "iteration"}
        uneven |= {each.key[1] for each in dependencies(self.condition) if each.is_a("carried") and each.varies}
        return any(each.trips in uneven for each in self.order.loops_around(self.barrier))

    def doubt(self) -> str:
        """Why all threads may pass alike after all; empty if the test is known to divide them."""
        if limit := next(
            (each for each in self.kernel.unknowns if each.cause != "call" and self._is_for_others(each)), None
        ):
            return f"the other threads may sync at {sites.cited(limit.span)}, where {limit.reason}"
        if not self.first_work and self._may_skip_some_trips:
            return f"a thread that fails {sites.cited_test(self.step)} may pass it on a later trip"
        if self.uneven_trips:
            return ""
        if self.step.kind == "loop" or not self.first_work:
            return f"the loop at {self._loop} may run longer for some threads than for others"
        if self.barrier.is_guess:
            return GUESSED
        trials, test = self._trials(), sites.cited_test(self.step)
        if trials is None:
            return f"which threads pass {test} depends on {barriers.depends_on(self._opaque() or self.condition)}"
        return "" if trials and all(trials) else f"it is not known whether any thread of the block fails {test}"

    @cached_property
    def started(self) -> Started | None:
        """None unless the barrier is sure to be in a real launch."""
        return None if self.barrier.is_guess else Started.of(self.order.trace, self.case, self.source)

    @cached_property
    def uneven_trips(self) -> Ragged | None:
        """Sizes at which some threads leave a loop and come to a later barrier, while others are still in it."""
        loops = self.order.loops_around(self.barrier)
        if self.step.kind != "loop" or not (self.started and loops):
            return None
        if any(each.condition.varies for each in self.barrier.path.steps() if each is not self.step):
            return None  # another test may be what parts them
        loop = next((each for each in loops if each.trips.path is self.step.parent), loops[0])
        later = self.order.within(is_block_wide, loop.order, self.order.end.order)
        for sizes in ragged(self.started, self.barrier, "block") if later else ():
            own, next_one = sizes.role(self.barrier), next((e for e in map(sizes.role, later) if e.threads), None)
            if own.threads and not own.doubts and next_one == threads.Role(sizes.block.everyone):
                return sizes
        return None

    @property
    def _loop(self) -> str:
        """A barrier in a loop's own condition has no step for that loop."""
        spans = [each.span for each in self.step.steps() if each.kind == "loop" and each.span]
        return sites.cited(spans[-1] if spans else self.barrier.span)

    def _opaque(self) -> Symbol | None:
        return next(
            (each for each in terms.symbols_in(self.condition) if each.varies and each.origin != "thread"), None
        )

    def _trials(self) -> list[bool] | None:
        """For each sample of the template arguments, whether some run-time values make the test divide the block."""
        if self._opaque():
            return None
        relevant = [self.step.condition]
        return [
            self._divides(each)
            for each in self.kernel.samples(self.case, self.barrier, relevant)
            if self._is_tested(each)
        ]

    def _is_tested(self, case: Case) -> bool:
        """A sample under which every thread or none passes says nothing, if the other threads have a branch."""
        sure, may = threads.passing(case.bind(self.step.condition), case.block)
        return not (case.sampled and self._has_own_branch and (sure == case.block.everyone or not may))

    @cached_property
    def _has_own_branch(self) -> bool:
        return any(each is not self.barrier and self._is_theirs_alone(each) for each in self._others_work())

    def _divides(self, case: Case) -> bool:
        case = self._with_a_block(case)
        first = case.bind(first_trip(self.step.condition))
        condition = terms.all_of([each for each in terms.conjuncts(first) if each.varies])
        checked = case.on_host(terms.all_of([case.launch.guard, case.launch.checked])) if case.launch else terms.TRUE
        known = terms.all_of(
            [
                checked,
                case.bind(self.barrier.checked),
                case.bind(self.step.parent.guard() if self.step.parent else terms.TRUE),
            ]
        )
        for values in _run_time_values(condition):
            sized = _sized_by(case, values)
            if substitute(known, values) is not terms.FALSE and self._shows(substitute(condition, values), sized):
                return True
        return False

    def _with_a_block(self, case: Case) -> Case:
        """A test against `blockDim` says the same of most blocks, so any will do if the launch does not give one."""
        reads_size = not dependencies(self.step.condition).isdisjoint(BLOCK_SIZE.values())
        if case.block.source == "launch" or not reads_size:
            return case
        return case.with_block(_SOME_ROWS if self.kernel.has_rows else _SOME_BLOCK)

    def _shows(self, condition: Term, case: Case) -> bool:
        is_guessed = case.block.source != "launch" and self.kernel.has_rows
        block = _SOME_ROWS if is_guessed else case.block
        sure, may = threads.passing(condition, block)
        if not sure or may == block.everyone:
            return False
        if self._has_own_branch or (block.source and not is_guessed):
            return True
        # With no launch, a bound that only high indices fail may be the block's own size.
        lowest = 0b11 | 1 << WARP if is_guessed else (1 << 2 * WARP) - 1
        return may & lowest != lowest


@remembered
def _effects_in(order: Order) -> list[Effect]:
    return [each for each in order.trace.effects if not isinstance(each, Repetition)]  # the end of a loop is no work


def _sized_by(case: Case, values: dict[Term, Term]) -> Case:
    """A launch may take its block from the size that the kernel tests."""
    sizes = [substitute(each, values) for each in case.extents] if case.launch else []
    numbers = [each.value for each in sizes if isinstance(each, Const) and each.value > 0]
    if case.block.source == "launch" or len(numbers) < 3 or math.prod(numbers) > MAX_THREADS:
        return case
    return case.with_block(threads.Block(numbers[0], numbers[1], numbers[2], "launch"))


def _run_time_values(condition: Term) -> Iterator[dict[Term, Term]]:
    """The first block and the first trip of each loop, with small sizes."""
    symbols = [each for each in terms.symbols_in(condition) if each.origin != "thread"]
    for size in _SIZES if symbols else _SIZES[:1]:
        yield {each: _value_of(each, size) for each in symbols}
    for raised, size in itertools.product(symbols if len(symbols) > 1 else [], _SIZES):  # as in `end - start`
        yield {each: _value_of(each, size if each is raised else 0) for each in symbols}


def _value_of(symbol: Symbol, size: int) -> Term:
    if symbol.origin == "iteration" or symbol.is_a("block"):
        return terms.ZERO
    is_free = witness.is_input(symbol) or symbol.origin == "unknown"
    return Const(int(min(size, symbol.high))) if is_free else symbol
