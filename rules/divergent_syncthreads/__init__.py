from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Effect, Finding, Kernel, Outcome, Rule, Source, Span
from cutlint.flow.store import Step
from cutlint.kernel import barriers, sites
from cutlint.kernel.effects import Barrier, Sync, is_block_wide
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.order.uses import uses_of
from cutlint.kernel.order.vacancies import Vacancy
from cutlint.kernel.order.ways import order_of
from cutlint.kernel.ragged import Ragged
from cutlint.kernel.topics import BLOCK_BARRIERS
from cutlint.values import terms, witness

from .. import hangs
from ..verdicts import Verdict, by_kernel, worst
from . import leavers
from .split import Split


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
    block-wide barrier (also `bar.sync` with no count, and a thread block's `sync`), in the kernel or in anything that
    it calls, and they go on working with no such barrier in their own branches. A role that runs a loop and then
    returns counts too, and so do threads that `continue` to another barrier, or that leave a loop early in a real
    launch and come to one. Block-uniform and compile-time conditions are not reported. Nor are threads that only leave
    the kernel, whatever they have tested: the barrier does not wait for them. The exception is a real launch in whose
    first or last block the others then read shared memory that only those threads would have written. That is undecided
    if the size is tested again, or a later store turns on another size or on data, which may discard the value. A
    thread that traps ends them all.

    **Assumes**: that the threads for which a branch was written exist; that a block has more than one warp unless its
    launch, its launch bounds or a check say otherwise; that a size which the index is compared with can be any that the
    host's checks allow; that a value which is read is used; and that the other roles have no barrier in a function
    whose definition is not found. For threads that leave a loop or the kernel, sizes are tried as for
    `warp-mask-mismatch`.

    **Cannot see**: tests of data that each thread loads for itself, tests of a helper's arguments when no caller is
    seen, a `goto` that only some threads take, and other loops whose length differs between threads or of which some
    skip a trip (these sites are undecided, unless all threads count in equal steps and then leave the kernel); roles
    that each have barriers, but not equally many, unless a run of the kernel (`docs/hangs.md`) is stuck at one. A run
    that ends clears nothing, since it may end only because the other warps exit. What threads that leave fail to store
    is missed with no launch, at sizes that are not tried, and in memory that a CuTe tensor, a union, TMA or a call that
    is not followed uses.
    """

    id = "divergent-syncthreads"
    level = "warning"

    def check(self, source: Source) -> Iterator[Outcome]:
        outcomes = list(by_kernel(self, source, BLOCK_BARRIERS, self._verdicts))
        yield from hangs.added_to(outcomes, self, source, _account) if outcomes else ()

    def _verdicts(self, kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        for barrier in filter(_waits_for_the_block, kernel.effects):
            if all(call.source is not source for call in barrier.calls):
                continue
            splits = [step for step in barrier.path.steps() if step.condition.varies]
            order = order_of(kernel, barrier)
            splits += order.later_exits(barrier)
            judged = [(_site(barrier, step.span or barrier.span), step) for step in reversed(splits)]
            yield from (
                (site, self._judge(barrier, step, site, kernel)) for site, step in judged if site.source is source
            )
            jumps = [(_site(barrier, jump.span), jump) for jump in order.jumps_around(barrier)]
            yield from ((site, self._jumped(site, jump)) for site, jump in jumps if site.source is source)
            if barrier.span.source is source and not splits:
                yield barrier.span, None if kernel.is_kernel else self._without_a_caller(barrier)

    def _jumped(self, site: Span, jump: Effect) -> Verdict:
        return self.undecided(site, f"only some threads may take the `goto` at {sites.cited(jump.span)}")

    def _without_a_caller(self, barrier: Effect) -> Verdict:
        """A helper that no kernel is seen to call may be given the thread's index."""
        tests = [step.condition for step in barrier.path.steps() if step.kind == "branch"]
        given = next((each for each in terms.symbols_in(*tests) if witness.is_input(each)), None)
        reason = f"whether a thread gets here depends on {barriers.depends_on(given)}" if given else ""
        return self.undecided(barrier.span, reason) if reason else None

    def _judge(self, barrier: Effect, step: Step, site: Span, kernel: Kernel) -> Verdict:
        verdicts = []
        for case in kernel.cases_for(barrier, [step.condition])[:8]:
            split = Split(barrier, step, kernel, case, site.source)
            if split.is_uniform or split.traps_the_others:
                continue
            if not (split.first_work or split.may_come_unevenly):
                verdicts.append(self._of_leavers(split, site))
            elif not split.is_paired:
                doubt = split.doubt()
                verdicts.append(self.undecided(site, doubt) if doubt else self._report(split, site))
        return worst(verdicts)

    def _of_leavers(self, split: Split, site: Span) -> Verdict:
        try:
            missed = next(leavers.missed_stores(split), None)
        except Obstacle as obstacle:
            return self.undecided(site, f"threads that leave may owe the others a store, but {obstacle.explanation}")
        return self._report_vacancy(split, site, *missed) if missed else None

    def _report_vacancy(self, split: Split, site: Span, vacancy: Vacancy, sizes: Ragged) -> Verdict:
        read, reader, store, writer = vacancy
        name = sites.name_of(uses_of(split.order)[read].address)
        if leavers.may_discard(split, read):
            return self.undecided(site, f"threads that have left do not write `{name}`, which the others read")
        test = [(split.step.span, f"thread {writer} fails this test")] if split.step.span else []
        return self.finding(
            site,
            f"thread {writer} leaves before this barrier without writing its part of `{name}`, "
            f"which thread {reader} then reads{sizes.remark}",
            label="does not wait for threads that have left",
            related=[*test, (store.span, "it would have written here"), (read.span, "this reads what was there")],
            notes=["assumes that the value is used"],
            help="keep every thread until the last barrier, and guard only its loads and stores of global memory",
            cause=split.step.span,
        )

    def _report(self, split: Split, site: Span) -> Finding:
        barrier = split.barrier
        own = f"`{barrier.name}()`" if isinstance(barrier, Sync) else "this barrier"
        called = next((frame.function.name for frame in barrier.frame.outward() if frame.call == site), None)
        callee = f"`{called}`" if called else "this lambda"
        subject = own if called is None else f"the {own.removeprefix('this ')} in {callee}"
        test = [(split.step.span, "this test depends on the thread")] if split.step.span else []
        sizes = split.uneven_trips.remark if split.uneven_trips else ""
        how = f"make its loop's last trip{sizes}" if split.uneven_trips else "get here"
        assert split.first_work
        instead = "go on here" if split.uneven_trips else "work here, with no block-wide barrier"
        work = split.first_work.calls[len(_common_calls(split.first_work, barrier))]
        return self.finding(
            site,
            f"{subject} waits for the whole block, but only some of its threads {how}",
            label="the other threads never arrive",
            related=[
                *test,
                *([(barrier.span, "the barrier")] if called is not None else []),
                (work, f"other threads {instead}"),
            ],
            notes=["assumes that the other threads exist, and that no hidden callee syncs for them"],
            help="move it to where every thread passes, or use a named barrier with this role's thread count",
            formerly=barrier.calls,
            cause=split.step.span,
        )


def _account(fault: Fault) -> hangs.Account | None:
    """A run is stuck at a barrier for all."""
    if fault.place.kind == "mbarrier" or fault.at.event.count is not None:
        return None
    whole = "block" if fault.place.kind == "named" else "cluster"
    return hangs.Account(
        f"this barrier waits for the whole {whole}, while other warps wait for those that are here",
        fault.at.event.action,
        "let every role come to it equally often, or use a named barrier with the threads that do",
    )


def _waits_for_the_block(effect: Effect) -> bool:
    return is_block_wide(effect) and (
        isinstance(effect, Barrier) or (isinstance(effect, Sync) and effect.scope == "block")
    )


def _common_calls(first: Effect, second: Effect) -> list[Span]:
    shared = []
    for mine, theirs in zip(first.calls[:-1], second.calls[:-1], strict=False):
        if mine != theirs:
            break
        shared.append(mine)
    return shared


def _site(barrier: Effect, test: Span) -> Span:
    """The call beside the test. If the test's file does not include the barrier's, a call in that file."""
    calls, home = barrier.calls, barrier.span.source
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
