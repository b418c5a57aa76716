"""What an effect does for the order between threads."""

from __future__ import annotations

from collections.abc import Sequence

from cutlint.flow.effects import Effect, Unknown
from cutlint.flow.geometry import THREAD, WARP
from cutlint.kernel import relevance, sites
from cutlint.kernel.effects import (
    Barrier,
    BulkCopy,
    ClusterArrival,
    Collective,
    Convergence,
    Foreign,
    MBarrier,
    Pipeline,
    Sync,
    WarpOperation,
)
from cutlint.kernel.search import Words
from cutlint.kernel.topics import DRAINS, PROXY_FENCES, SYNCHRONISATION, WARP_OPERATIONS
from cutlint.values.terms import ZERO, Const, Term, apply

_ORDERING = SYNCHRONISATION | WARP_OPERATIONS | {b"cooperative_groups", b"sync("}
_OTHER_FENCES = (
    "__threadfence",
    "warpgroup_fence",
    "cp_async_fence",
    "tmem",
    "tcgen05",
    "descriptor",
    "tensormap",
    "_global",
)


def meets(effect: Effect) -> bool:
    """Whether it is a barrier at which each thread both arrives and waits."""
    if isinstance(effect, Barrier):
        return effect.operation in ("sync", "red")
    return isinstance(effect, Sync) and effect.scope != "warp"


def is_in_a_warp(effect: Effect) -> bool:
    """A shuffle, a vote or an election is no fence, but no lane gets past it before all have come."""
    return isinstance(effect, WarpOperation | Convergence) or (isinstance(effect, Sync) and effect.scope == "warp")


def releases(effect: Effect) -> bool:
    """Whether another thread can learn from it that this one has come so far."""
    if isinstance(effect, MBarrier):
        return effect.arrivals is not ZERO
    if isinstance(effect, Pipeline):
        return effect.operation.startswith(("producer_commit", "consumer_release", "arrive")) and effect.steps != []
    return (
        meets(effect)
        or isinstance(effect, ClusterArrival)
        or (isinstance(effect, Barrier) and effect.operation == "arrive")
    )


def brings_bytes(effect: Effect) -> bool:
    return isinstance(effect, BulkCopy) or (isinstance(effect, MBarrier) and effect.operation == "complete")


def acquires(effect: Effect) -> bool:
    """Whether it waits for other threads."""
    if isinstance(effect, Pipeline):
        return effect.operation in ("consumer_wait", "producer_acquire", "producer_tail", "wait") and effect.steps != []
    return meets(effect) or (isinstance(effect, MBarrier) and effect.operation == "wait")


def mbarriers_of(effect: Effect) -> Sequence[Term]:
    if isinstance(effect, BulkCopy):
        return effect.barriers
    return [effect.address] if isinstance(effect, MBarrier) else []


def is_a_turn(effect: Pipeline) -> bool:
    """Whether it is a method of an `OrderedSequenceBarrier`."""
    return effect.operation in ("wait", "arrive")


def whose_turn(effect: Pipeline) -> Term:
    """What the threads of one group have in common. If their barrier is not known, groups are warpgroups."""
    return effect.steps[0].address if effect.steps else apply("/", THREAD["x"], Const(4 * WARP))


def may_order(effect: Effect) -> bool:
    """Whether it may order threads in a way that is not followed."""
    is_other_use = isinstance(effect, MBarrier) and effect.operation == "use"
    return is_other_use or isinstance(effect, Collective | Foreign) or may_hide(effect, _ORDERING)


def may_drain(effect: Effect) -> bool:
    """A pipeline of TMA stores waits in its `producer_acquire`. Any pipeline of an unknown class may be one."""
    if isinstance(effect, Pipeline):
        return effect.operation in ("producer_acquire", "producer_tail") and not effect.steps
    return may_hide(effect, DRAINS)


def may_hide(effect: Effect, topic: Words) -> bool:
    return isinstance(effect, Unknown) and relevance.may_hide_by_name(effect, topic)


def doubt(effect: Effect, what: str) -> str:
    """Why a site is undecided, if this effect may do what is missing."""
    name = getattr(effect, "name", "") or getattr(effect, "operation", "")
    return f"{f'`{name}`' if name else 'the code'} at {sites.cited(effect.span)} may {what}"


def may_fence(effect: Effect) -> bool:
    """A callback may hold a proxy fence, and so may a function that is named for one or that the project's are in."""
    if not isinstance(effect, Unknown):
        return False
    name = effect.name.lower()
    is_named = ("fence" in name or "pipeline" in name) and not any(other in name for other in _OTHER_FENCES)
    is_listed = relevance.is_known_to_reach(effect, PROXY_FENCES)
    return effect.cause != "call" or name == "operator()" or is_named or is_listed
