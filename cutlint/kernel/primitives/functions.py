"""The effects of intrinsics and of the libraries' functions, by name."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from cutlint.cxx import types
from cutlint.flow import geometry, library, memory, unfollowed
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.store import Origin, Value
from cutlint.kernel.effects import (
    Barrier,
    ClusterArrival,
    Convergence,
    Fence,
    GridWait,
    MBarrier,
    Operand,
    Registers,
    WarpOperation,
)
from cutlint.kernel.primitives import atomics, collectives, groups, mbarriers, memcpy_async, pipelines, transfers, wmma
from cutlint.kernel.primitives.names import name_of
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.terms import ONE, ZERO, Const, Symbol, Term, apply


def _operands(site: CallSite) -> list[Operand]:
    return [Operand(*each) for each in zip(site.arguments, site.spans, strict=True)]


def _barrier_intrinsic(run: Machine, site: CallSite) -> Value | None:
    given = _operands(site)
    if given:
        run.effects.append(Barrier(*run.here(site.span), "sync", given[0], given[1] if len(given) > 1 else None))
    return NOTHING


def _warp(run: Machine, site: CallSite) -> Value:
    given = site.arguments
    run.effects.append(WarpOperation(*run.here(site.span), site.name, next(iter(_operands(site)), None)))
    if site.name == "__syncwarp":
        return groups.sync("warp", run, site)
    is_broadcast = site.name == "__shfl_sync" and len(given) == 3
    if is_broadcast and (term := geometry.in_one_lane(given[1].term, given[2].term)):
        return Value(term, given[1].type, origin=given[1].origin)
    of = given[1].type if site.name.startswith("__shfl") and len(given) > 1 else types.UNSIGNED
    return Value(unfollowed.result_of(run, site), of)


def _election(run: Machine, site: CallSite) -> Value | None:
    if site.arguments or site.receiver:
        return None
    run.effects.append(Convergence(*run.here(site.span)))
    return Value(geometry.IS_ELECTED, types.UNSIGNED)


def _fence(orders: Any) -> Callable[[Machine, CallSite], Value | None]:
    def handle(run: Machine, site: CallSite) -> Value:
        if not any("space_global" in name_of(each.term) for each in site.arguments):
            run.effects.append(Fence(*run.here(site.span), orders))
        return NOTHING

    return handle


def _map_fence(run: Machine, site: CallSite) -> Value | None:
    is_acquire = any(name_of(each.term) == "sem_acquire" for each in site.arguments)
    return _fence("map acquire" if is_acquire else "map release")(run, site)


def _grid_wait(run: Machine, site: CallSite) -> Value:
    run.effects.append(GridWait(*run.here(site.span), is_cutlass=not site.name.startswith("cuda")))
    return NOTHING


def _method(run: Machine, site: CallSite) -> Value | None:
    """`wait`, `arrive` and `advance`, of an `OrderedSequenceBarrier`, an mbarrier, a group or a pipeline's state."""
    is_ordered = name_of(pipelines.known_class(run, site.owner)) == pipelines.ORDERED
    if is_ordered or (site.name == "wait" and not site.arguments and not site.candidates):
        return pipelines.method(run, site)
    if site.name == "advance" and site.receiver and site.arguments and isinstance(site.owner, Symbol):
        memory.store(run, site.receiver, Value(apply("+", site.receiver.term, site.arguments[0].term)))
        return site.receiver
    return (site.name == "wait" and memcpy_async.wait_of_a_group(run, site)) or mbarriers.call(run, site)


def _cluster_arrival(run: Machine, site: CallSite) -> Value:
    run.effects.append(ClusterArrival(*run.here(site.span)))
    return NOTHING


def _of_cluster(run: Machine, site: CallSite) -> Value | None:
    """A block's rank, and a peer's address, by cooperative groups or by CuTe."""
    given = [each.term for each in site.arguments]
    if site.name != "block_rank":
        return Value(geometry.in_block(*given), site.arguments[0].type) if len(given) == 2 else None
    return Value(geometry.RANK, types.UNSIGNED) if site.receiver and _is_a_cluster(site.receiver) else None


def _split_cluster_barrier(run: Machine, site: CallSite) -> Value | None:
    if not (site.receiver and _is_a_cluster(site.receiver)):
        return None
    return groups.sync("cluster", run, site) if site.name == "barrier_wait" else _cluster_arrival(run, site)


def _is_a_cluster(group: Value) -> bool:
    return "cluster" in name_of(group.type) + name_of(group.term)


def _remote_store(run: Machine, site: CallSite) -> Value | None:
    """CuTe's `store_shared_remote(value, address, barrier, rank)`."""
    if len(site.arguments) != 4:
        return None
    barrier = geometry.in_block(site.arguments[2].term, site.arguments[3].term)
    run.effects.append(MBarrier(*run.here(site.span), "complete", barrier, Const(4)))
    return NOTHING


def _registers(run: Machine, site: CallSite) -> Value:
    for count in (site.template or [])[:1]:
        run.effects.append(Registers(*run.here(site.span), "dealloc" not in site.name, count.term))
    return NOTHING


def managed(run: Machine, of: Term, span: Span, operation: Any) -> None:
    """`NamedBarrierManager<Threads, First, Count>` dispatches over a pack to the ids from `First` on."""
    if len(of.args) == 3:
        threads, first, count = of.args
        index = Symbol("iteration", of, "the manager's index", low=0)
        index.last, index.reaches_last = apply("-", count, ONE), True
        operands = Operand(Value(apply("+", first, index)), span), Operand(Value(threads), span)
        operands[0].value.origin = Origin(definitions=tuple(filter(span.contains, run.unit.spellings.get(of, ()))))
        run.effects.append(Barrier(*run.here(span), operation, *operands))


def _stream_creation(run: Machine, site: CallSite) -> Value | None:
    """The new stream's symbol has its flags as an input. With none set, it waits for the default stream."""
    if not site.arguments:
        return None
    flags = site.arguments[1].term if len(site.arguments) > 1 else ZERO
    made = Symbol("unknown", ("stream", object()), "a new stream", inputs=(flags,))
    memory.store(run, memory.element(run, site.arguments[0], ZERO), Value(made))
    return Value(run.fresh(f"{site.name}()"))


def _pitched_allocation(run: Machine, site: CallSite) -> Value | None:
    """Its rows are padded, so its address is made from a width that is rounded up."""
    if len(site.arguments) < 2:
        return None
    extent = site.arguments[1].term
    is_3d = site.name.endswith("3D")
    sizes = terms.as_symbol(extent).inputs if is_3d else [each.term for each in site.arguments[2:]]
    padded = [library.round_up(each, run.fresh("the alignment of a row")) for each in sizes[:1]]
    for output in site.arguments[: 1 if is_3d else 2]:
        unfollowed.forget_pointees(run, output, [*padded, *sizes[1:]])
    return Value(run.fresh(f"{site.name}()"))


def _ignored(run: Machine, site: CallSite) -> Value:
    return NOTHING


_FUNCTIONS: dict[str, Callable[[Machine, CallSite], Value | None]] = {
    r"__syncthreads(?:_and|_or|_count)?": partial(groups.sync, "block"),
    r"cluster_sync|cluster_wait|__cluster_barrier_wait|barrier_cluster_wait": partial(groups.sync, "cluster"),
    r"__barrier_sync(?:_count)?": _barrier_intrinsic,
    r"__(?:shfl(?:_up|_down|_xor)?|ballot|any|all|match_any|match_all|reduce_\w+)_sync|__syncwarp": _warp,
    r"elect_one_sync": _election,
    r"fence_view_async_shared|tma_store_fence|fence_proxy_async(?!_global)\w*": _fence("async proxy"),
    r"fence_barrier_init|fence_mbarrier_init": _fence("mbarrier init"),
    r"tma_descriptor_fence_release": _fence("map release"),
    r"tma_descriptor_fence_acquire": _fence("map acquire"),
    r"fence_proxy_tensormap_generic": _map_fence,
    r"wait|arrive|advance": _method,
    r"warpgroup_reg_(?:de)?alloc": _registers,
    r"cudaStreamCreate(?:WithFlags|WithPriority)?|cuStreamCreate(?:WithPriority)?": _stream_creation,
    r"cudaMalloc(?:Pitch|3D)|cuMemAllocPitch": _pitched_allocation,
    r"cluster_arrive\w*|__cluster_barrier_arrive\w*|barrier_cluster_arrive": _cluster_arrival,
    r"block_rank|map_shared_rank|set_block_rank|__cluster_map_shared_rank": _of_cluster,
    r"barrier_(?:arrive|wait)": _split_cluster_barrier,
    r"store_shared_remote": _remote_store,
    r"synclog_\w+|prefetch_tma_descriptor|launch_dependent_grids": _ignored,
    r"cudaGridDependencySynchronize|wait_on_dependent_grids": _grid_wait,
    **transfers.FUNCTIONS,
    **memcpy_async.FUNCTIONS,
    **groups.FUNCTIONS,
    **collectives.FUNCTIONS,
    **atomics.FUNCTIONS,
    **wmma.FUNCTIONS,
}


@cache
def handler_of(name: str) -> Callable[[Machine, CallSite], Value | None] | None:
    found = next((handler for pattern, handler in _FUNCTIONS.items() if re.fullmatch(pattern, name)), None)
    return found or (mbarriers.call if name in mbarriers.NAMES else None)
