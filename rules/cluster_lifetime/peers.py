"""What reaches another block of the cluster, and which of its signals that block does not wait for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cutlint.api import Effect, Kernel
from cutlint.flow import geometry
from cutlint.flow.effects import Access
from cutlint.kernel import buffers, launches
from cutlint.kernel.buffers import Buffer
from cutlint.kernel.effects import ANY_BLOCK, MBarrier
from cutlint.kernel.execution import faults
from cutlint.kernel.execution.hardware import Visit
from cutlint.kernel.execution.outcome import outcome_of
from cutlint.kernel.execution.runs import Run
from cutlint.kernel.instances import Case
from cutlint.kernel.order.signals import mbarriers_of
from cutlint.kernel.order.ways import Order
from cutlint.values import ranges, terms
from cutlint.values.terms import Const, Term

from ..races import Judgement, Race

_MOST_BLOCKS = 16


def _addresses(effect: Effect) -> Sequence[Term]:
    return [effect.address] if isinstance(effect, Access) and effect.manner != "named" else mbarriers_of(effect)


def _ranks(effect: Effect) -> list[Term]:
    """A number past the largest cluster was a count, given to the `arrive` of a class that is not CUTLASS's."""
    found = [rank for each in _addresses(effect) if (rank := geometry.block_of(each)) and rank is not geometry.RANK]
    return [e for e in found if not isinstance(e, Const) or (e.value < _MOST_BLOCKS and not _is_only_in(e, effect))]


def _is_only_in(rank: Const, effect: Effect) -> bool:
    """Whether no other block comes to an effect."""
    tests = terms.all_of([each for each in effect.path.known if each.symbols == {geometry.RANK}])
    comes = ranges.varying(tests, {}, geometry.RANK, range(_MOST_BLOCKS))
    return all(own == rank.value or passes == 0 for own, passes in enumerate(comes))


def is_remote(effect: Effect) -> bool:
    """A multicast whose mask is hidden in a type may reach only its own block."""
    blocks = getattr(effect, "blocks", None)
    is_multicast = (
        blocks is not None and blocks is not ANY_BLOCK and blocks is not terms.apply("<<", terms.ONE, geometry.RANK)
    )
    return is_multicast or bool(_ranks(effect))


def leaves_the_block(kernel: Kernel, effect: Effect) -> bool:
    """Code that is written for any size of cluster names rank 0, or a mask, when it has one block too."""
    return any(_may_have_peers(kernel, case) for case in kernel.cases if case.reaches(effect))


def _may_have_peers(kernel: Kernel, case: Case) -> bool:
    launch, written = case.launch, kernel.traces[0].attributes.get("__cluster_dims__")
    if written:
        return any(case.bind(each) is not terms.ONE for each in written)
    if launch and launch.cluster:
        return any(case.on_host(terms.member(launch.cluster.term, axis)) is not terms.ONE for axis in "xyz")
    return launch is None or launch.attributes is not None or launches.is_implied(launch)


def barriers_of(effect: Effect) -> set[Buffer]:
    return {buffer for each in _addresses(effect) if not isinstance(effect, Access) for buffer in buffers.buffers(each)}


def unawaited(order: Order, signals: list[MBarrier]) -> Iterator[Judgement]:
    """By a run of two blocks: a signal for a phase that its owner never waits for, with no cluster sync after it."""
    is_synced = (
        any(getattr(each, "scope", "") == "cluster" for each in order.trace.effects[signals[-1].order :])
        if signals
        else True
    )
    runs = [] if is_synced else [run for each in outcome_of(order.kernel).trials for run in each.ended]
    for visit in (found for run in runs for found in _last_signals(run)):
        yield Race(
            visit.event.action.effect,
            "a peer's barrier is signalled, and that block can exit without waiting for the signal",
            [(visit.event.action.effect, "the last of these may come after the peer's exit")],
            "let each block wait for the last arrivals, as `producer_tail` does, or end with `cute::cluster_sync()`",
        )
        return


def _last_signals(run: Run) -> Iterator[Visit]:
    """A peer that waits for a role's last signal has had its earlier ones too."""
    users = faults.users_of(run.roles)
    for role in run.roles:
        remote = [each for each in role.events if each.operation == "signal" and each.place.rank != role.rank]
        if remote and faults.is_outrun(users[remote[-1].place]):
            yield Visit(role, remote[-1])
