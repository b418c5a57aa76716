"""An mbarrier's `init` has to be seen by the threads that use it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from cutlint.api import Effect
from cutlint.kernel import buffers, sites, threads
from cutlint.kernel.effects import MBarrier, Pipeline
from cutlint.kernel.order import signals
from cutlint.kernel.order.ways import Order, Way
from cutlint.values import terms
from cutlint.values.terms import Term

from .. import races
from ..races import Doubt, Judgement, Race


def judge(order: Order) -> Iterator[Judgement]:
    told: set[Effect] = set()
    for init in order.where(_initialises):
        later = order.within(_uses_a_barrier, init.order, order.end.order)
        use = next((each for each in later if _is_same(init, each) and _is_by_others(order, init, each)), None)
        if use and not told.intersection(order.within(_initialises, -1, use.order)):
            judgement = _judged(order, init, use)
            told |= {init} if isinstance(judgement, Race) else set()
            yield judgement


def _initialises(effect: Effect) -> bool:
    if isinstance(effect, Pipeline):
        return effect.operation == "construct" and effect.steps != []
    return isinstance(effect, MBarrier) and effect.operation == "init" and buffers.is_in("shared", effect.address)


def _uses_a_barrier(effect: Effect) -> bool:
    return isinstance(effect, MBarrier | Pipeline) and (signals.releases(effect) or signals.acquires(effect))


def _is_same(init: Effect, use: Effect) -> bool:
    if isinstance(init, Pipeline) or isinstance(use, Pipeline):
        return getattr(init, "pipeline", None) is getattr(use, "pipeline", None)
    return (
        isinstance(init, MBarrier)
        and isinstance(use, MBarrier)
        and bool(buffers.buffers(init.address) & buffers.buffers(use.address))
    )


def _selection(effect: Effect) -> set[Term]:
    return {each for each in effect.path.known if each.varies}


def _is_by_others(order: Order, init: Effect, use: Effect) -> bool:
    """Threads that each set up a barrier of their own are not told from those that share one."""
    if init.shares_no_block_with(use):
        return False
    if isinstance(init, Pipeline):
        return True
    if not _selection(init) or _selection(init) <= _selection(use):
        return False
    roles = [
        (case.role(init), case.role(use)) for case in order.kernel.cases if case.reaches(init) and case.reaches(use)
    ]
    return any(theirs.threads & ~own.threads and not theirs.doubts for own, theirs in roles)


def _judged(order: Order, init: Effect, use: Effect) -> Judgement:
    """The thread that initialises leaves its branch before the barrier, so the way is that of the one that uses."""
    before = Effect(init.span, init.frame, use.path, None, init.order)
    cover = order.cover(Way(before, use), signals.meets, partial(_may_publish, _is_in_one_warp(order, init, use)))
    if not cover.is_missing:
        return races.unless_missing(cover, init, "make it visible")
    if not (order.kernel.is_kernel or order.where(signals.meets)):
        return Doubt(init, "its callers may let only one thread come")
    if init.excludes(use, True) and any(_is_same(each, use) for each in order.within(_initialises, -1, init.order)):
        return Doubt(init, "one role sets it up anew, and a handshake may keep the others away meanwhile")
    name = sites.spelled_name(use, getattr(use, "address", None) or getattr(use, "pipeline", terms.UNSET))
    return Race(
        use,
        f"`{name}` is used with no barrier since its initialisation, which other threads may not have seen",
        [(init, "one thread initialises it"), (use, "others may use it before that")],
        "call `__syncthreads()`, or in a cluster `cute::cluster_sync()`, after the last `init`",
        races.skipping(cover, "barrier"),
    )


def _is_in_one_warp(order: Order, init: Effect, use: Effect) -> bool:
    """Whether all the users may be in the warps that initialise. A pipeline picks its own thread for that."""
    cases = [case for case in order.kernel.cases if case.reaches(init) and case.reaches(use) and case.block.source]
    roles = [(case.role(init), case.role(use)) for case in cases]
    return not any(theirs.threads & ~threads.in_whole_warps(own.threads) and not theirs.doubts for own, theirs in roles)


def _may_publish(is_in_one_warp: bool, effect: Effect) -> bool:
    is_a_warp_sync = signals.is_in_a_warp(effect) and effect.kind == "sync"
    return signals.may_order(effect) or signals.acquires(effect) or (is_in_one_warp and is_a_warp_sync)
