from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cutlint.api import Effect, Finding, Kernel, Outcome, Rule, Source, Span, kernels
from cutlint.flow.effects import Access, Assignment, Operation, Unknown
from cutlint.flow.library import BLOCK_SIZE, WARP
from cutlint.flow.store import Step
from cutlint.kernel import barriers, threads
from cutlint.kernel.effects import Barrier, Sync, is_block_wide
from cutlint.kernel.instances import Case
from cutlint.kernel.primitives import BLOCK_BARRIERS
from cutlint.values import terms, witness
from cutlint.values.terms import Const, Symbol, Term

from .verdicts import Verdict, by_site, worst

_SOME_BLOCK, _SOME_ROWS = threads.Block(4 * WARP, 1, 1, "launch"), threads.Block(WARP, 4, 2, "launch")
_SIZES = (1, 3, 33, 97)  # tried for the run-time values in a test of the thread index


class DivergentSyncthreads(Rule):
    """A `__syncthreads()` that only some threads of the block reach.

    The barrier waits for every warp that has not exited (PTX ISA, the instructions `barrier` and `exit`). In one role's
    branch it therefore waits until the other roles end, which is a hang if they are waiting for this one. If they come
    to a later `__syncthreads()` instead, the two pair up, and that one lets them through too early.

    ```cpp
    if (warp >= 4) {
      produce();
    } else {
      consume();
      __syncthreads();             // wrong
      NamedBarrier::sync(128, 0);  // right
    }
    ```

    **Proves** (`warning`): a test of the thread, lane or warp index, or an election, keeps some threads from a
    block-wide barrier (also `bar.sync` with no count, and a thread block's `sync`), in the kernel or in anything that it
    calls, and they go on working with no such barrier in their own branches. A role that runs a loop and then returns
    counts too. Block-uniform and compile-time conditions, and surplus threads that only leave the kernel, are not
    reported.

    **Assumes**: that the threads for which a branch was written exist; that a block has more than one warp unless its
    launch or its launch bounds say otherwise; that a size which the index is compared with can be any that the host's
    checks allow; and that the other roles have no barrier in a function whose definition is not found.

    **Cannot see**: tests of data that each thread loads for itself, and loops whose length differs between threads
    (these sites are undecided); roles that each have barriers, but not equally many.
    """

    id = "divergent-syncthreads"
    level = "warning"

    def check(self, source: Source) -> Iterator[Outcome]:
        return by_site(self, source, BLOCK_BARRIERS, self._verdicts(source))

    def _verdicts(self, source: Source) -> Iterator[tuple[Span, Verdict]]:
        for kernel in kernels(source, BLOCK_BARRIERS, _is_under_a_split):
            for barrier in filter(_waits_for_the_block, kernel.effects):
                if all(call.source is not source for call in barrier.calls):
                    continue
                splits = [step for step in barrier.path.steps() if step.condition.varies]
                judged = [(_site(barrier, step), step) for step in reversed(splits)]
                yield from (
                    (site, self._judge(barrier, step, site, kernel)) for site, step in judged if site.source is source
                )
                if barrier.span.source is source and not splits:
                    yield barrier.span, None if kernel.is_kernel else self._without_a_caller(barrier)

    def _without_a_caller(self, barrier: Effect) -> Verdict:
        """A helper that no kernel is seen to call may be given the thread's index."""
        tests = [step.condition for step in barrier.path.steps() if step.kind == "branch"]
        given = next((each for each in terms.symbols_in(*tests) if witness.is_input(each)), None)
        reason = f"whether a thread gets here depends on {barriers.depends_on(given)}" if given else ""
        return self.undecided(barrier.span, reason) if reason else None

    def _judge(self, barrier: Effect, step: Step, site: Span, kernel: Kernel) -> Verdict:
        verdicts = []
        for case in kernel.cases_for(barrier, [step.condition])[:8]:
            split = _Split(barrier, step, kernel, case)
            if split.is_uniform or not split.others_work or split.is_paired:
                continue
            doubt = split.doubt()
            verdicts.append(self.undecided(site, doubt) if doubt else self._report(split, site))
        return worst(verdicts)

    def _report(self, split: _Split, site: Span) -> Finding:
        barrier = split.barrier
        own = f"`{barrier.name}()`" if isinstance(barrier, Sync) else "this barrier"
        called = next((frame.function.name for frame in barrier.frame.outward() if frame.call == site), None)
        callee = f"`{called}`" if called else "this lambda"
        subject = own if called is None else f"the {own.removeprefix('this ')} in {callee}"
        test = [(split.step.span, "this test depends on the thread")] if split.step.span else []
        work = [
            (each.calls[len(_common_calls(each, barrier))], "other threads work here, with no block-wide barrier")
            for each in split.others_work[:1]
        ]
        return self.finding(
            site,
            f"{subject} waits for the whole block, but only some of its threads get here",
            label="the other threads never arrive",
            related=[*test, *([(barrier.span, "the barrier")] if called is not None else []), *work],
            notes=["assumes that the other threads exist, and that no hidden callee syncs for them"],
            help="move it to where every thread passes, or use a named barrier with this role's thread count",
            formerly=barrier.calls,
        )


def _waits_for_the_block(effect: Effect) -> bool:
    return is_block_wide(effect) and (
        isinstance(effect, Barrier) or (isinstance(effect, Sync) and effect.scope == "block")
    )


def _is_under_a_split(effect: Effect) -> bool:
    return _waits_for_the_block(effect) and any(each.varies for each in effect.path.known)


def _common_calls(first: Effect, second: Effect) -> list[Span]:
    shared = []
    for mine, theirs in zip(first.calls[:-1], second.calls[:-1], strict=False):
        if mine != theirs:
            break
        shared.append(mine)
    return shared


def _site(barrier: Effect, step: Step) -> Span:
    """The call beside the test. But an edit to the barrier's file has to show there if the test's does not include it."""
    calls, home = barrier.calls, barrier.span.source
    test = step.span or barrier.span
    holder = test.source.outline.item_at(test.start)
    beside = [
        at
        for at, call in enumerate(calls)
        if call.source is test.source and call.source.outline.item_at(call.start) is holder
    ]
    later = [at for at in beside if calls[at].start >= test.start] or beside
    inner = calls[later[0] if later else 0 :]
    return next(
        (call for call in inner if home.is_cutlass or call.source.surroundings.sees(call.source, home)), barrier.span
    )


@dataclass
class _Split:
    """One test of the thread on the way to a barrier."""

    barrier: Effect
    step: Step
    kernel: Kernel
    case: Case

    @cached_property
    def condition(self) -> Term:
        return terms.all_of([each for each in terms.conjuncts(self.case.bind(self.step.condition)) if each.varies])

    @cached_property
    def before(self) -> int:
        """The threads that get as far as the test."""
        return threads.role(
            self.case.bind(self.step.parent.guard()) if self.step.parent else terms.TRUE, self.case.block
        ).threads

    @cached_property
    def passing(self) -> tuple[int, int]:
        sure, may = threads.passing(self.condition, self.case.block)
        return sure & self.before, may & self.before

    @property
    def is_uniform(self) -> bool:
        return self.passing[0] == self.before or not self.passing[1]

    @cached_property
    def _trace(self) -> list[Effect]:
        return next(each.effects for each in self.kernel.traces if each.function is self.barrier.frame.root.function)

    def _is_for_others(self, effect: Effect) -> bool:
        """Whether threads that fail the test can run an effect."""
        if self.step.known - (self.step.parent.known if self.step.parent else set()) <= effect.path.known:
            return False
        if effect.excludes(self.barrier) or not self.case.reaches(effect):
            return False
        return bool(self.case.role(effect).threads & self.before & ~self.passing[0])

    def _is_theirs_alone(self, effect: Effect) -> bool:
        if effect.excludes(self.barrier, by_thread=True) or terms.negate(self.step.condition) in effect.path.known:
            return True
        theirs = [
            each
            for each in effect.path.known
            if each.op == "==" == self.step.condition.op and each is not self.step.condition
        ]
        is_other_value = any(each.args[0] is self.step.condition.args[0] for each in theirs)
        return is_other_value or not self.case.role(effect).threads & self.passing[1]

    @cached_property
    def others_work(self) -> list[Effect]:
        """What the other threads do in place of the barrier: in their own branches first, then after the test."""
        outer_loops = self.step.parent.steps() if self.step.parent else []
        loop = next((each for each in outer_loops if each.kind == "loop"), None)
        found = [
            each for each in self._trace if not isinstance(each, Operation | Assignment) and self._is_for_others(each)
        ]
        own = [each for each in found if self._is_theirs_alone(each) and self._is_near(each)]
        if self.step.kind == "exit" and self._leaves_the_kernel:  # a store or two on the way out hold nobody up
            return [
                each
                for each in own
                if len(each.loops) > len([s for s in outer_loops if s.kind == "loop"])
                or not isinstance(each, Access | Unknown)
            ]
        later = [each for each in found if each.order > self.barrier.order or (loop and loop in each.loops)]
        ends_here = self.kernel.is_kernel or self.barrier.frame.root.function.name == "operator()"
        return own + later or ([] if ends_here else [self.barrier])  # after a helper, its caller goes on

    @property
    def _leaves_the_kernel(self) -> bool:
        return not any(
            each.order > self.barrier.order and self._is_for_others(each) and not self._is_theirs_alone(each)
            for each in self._trace
        )

    def _is_near(self, effect: Effect) -> bool:
        """Whether no barrier that all threads pass comes between an effect and this one."""
        low, high = sorted((effect.order, self.barrier.order))
        return not any(low < each.order < high for each in self._common_barriers)

    @cached_property
    def _common_barriers(self) -> list[Effect]:
        before = self.step.parent.known if self.step.parent else frozenset()
        return [
            each
            for each in self._trace
            if is_block_wide(each) and not any(part.varies for part in each.path.known - before)
        ]

    @property
    def is_paired(self) -> bool:
        """Whether the other threads have a block-wide barrier of their own."""
        return any(
            is_block_wide(each) and self._is_for_others(each) and self._is_theirs_alone(each) for each in self._trace
        )

    def doubt(self) -> str:
        """Why all threads may pass alike after all; empty if the test is known to divide them."""
        if limit := next(
            (each for each in self.kernel.unknowns if each.cause != "call" and self._is_for_others(each)), None
        ):
            return f"the other threads may sync on line {limit.span.line}, where {limit.reason}"
        if self.step.kind == "loop":
            return "the loop around it may run longer for some threads than for others"
        if self.barrier.is_guess:
            return "it is not known which overload is called"
        trials = self._trials()
        if trials is None:
            return f"whether a thread gets here depends on {barriers.depends_on(self._opaque() or self.condition)}"
        return "" if trials and all(trials) else "every thread of the block may pass the test of the thread index"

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
        return any(each is not self.barrier and self._is_theirs_alone(each) for each in self.others_work)

    def _divides(self, case: Case) -> bool:
        case = self._with_a_block(case)
        first = case.bind(terms.first_trip(self.step.condition))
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
            if terms.substitute(known, values) is not terms.FALSE and self._shows(
                terms.substitute(condition, values), case
            ):
                return True
        return False

    def _with_a_block(self, case: Case) -> Case:
        """A test against `blockDim` says the same of most blocks, so any will do if the launch does not give one."""
        reads_size = not terms.dependencies(self.step.condition).isdisjoint(BLOCK_SIZE.values())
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
