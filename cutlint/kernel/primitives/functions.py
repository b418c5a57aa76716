"""The effects of intrinsics and of the libraries' functions, by name."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from cutlint.cxx import types
from cutlint.flow import calls, library, memory
from cutlint.flow.effects import Access, CallSite
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.store import Origin, Value
from cutlint.kernel.effects import (
    ANY_BLOCK,
    Barrier,
    BulkCopy,
    ClusterArrival,
    Fence,
    MBarrier,
    Operand,
    Registers,
    Sync,
    WarpOperation,
)
from cutlint.kernel.primitives import mbarriers, pipelines
from cutlint.kernel.primitives.names import address_of, name_of
from cutlint.syntax.source import Span
from cutlint.values.terms import ONE, ZERO, Const, Symbol, Term, apply

_STORE_ATOM = re.compile(r"TMA_STORE|TMA_REDUCE|BULK_COPY_S2G")
_LOAD_ATOM = re.compile(r"TMA_LOAD|TMA_2SM_LOAD|G2S")


def _operands(site: CallSite) -> list[Operand]:
    return [Operand(*each) for each in zip(site.arguments, site.spans, strict=True)]


def _sync(scope: Any) -> Callable[[Machine, CallSite], Value | None]:
    def handle(run: Machine, site: CallSite) -> Value:
        run.effects.append(Sync(*run.here(site.span), scope, site.name))
        return Value(run.fresh(f"{site.name}()"), types.INT)  # what a block agrees on does not depend on the thread

    return handle


def _group_sync(run: Machine, site: CallSite) -> Value | None:
    """`group.sync()` and `sync(group)` of cooperative groups."""
    group = site.receiver or next(iter(site.arguments), None)
    if group is None or site.candidates:
        return None
    names = f"{name_of(group.type)} {name_of(group.term)}".split()
    for scope, known in (
        ("block", ("thread_block", "this_thread_block")),
        ("cluster", ("cluster_group", "this_cluster")),
    ):
        if not set(known).isdisjoint(names):
            return _sync(scope)(run, site)
    return None


def _barrier_intrinsic(run: Machine, site: CallSite) -> Value | None:
    given = _operands(site)
    if given:
        run.effects.append(Barrier(*run.here(site.span), "sync", given[0], given[1] if len(given) > 1 else None))
    return NOTHING


def _warp(run: Machine, site: CallSite) -> Value:
    given = site.arguments
    run.effects.append(WarpOperation(*run.here(site.span), site.name, _operands(site)))
    if site.name == "__syncwarp":
        return _sync("warp")(run, site) or NOTHING
    is_broadcast = site.name == "__shfl_sync" and len(given) == 3
    if is_broadcast and (term := library.in_one_lane(given[1].term, given[2].term)):
        return Value(term, given[1].type, origin=given[1].origin)
    of = given[1].type if site.name.startswith("__shfl") and len(given) > 1 else types.UNSIGNED
    return Value(calls.result_of(run, site), of)


def _fence(orders: Any) -> Callable[[Machine, CallSite], Value | None]:
    def handle(run: Machine, site: CallSite) -> Value:
        if not any("space_global" in name_of(each.term) for each in site.arguments):
            run.effects.append(Fence(*run.here(site.span), orders))
        return NOTHING

    return handle


def _method(run: Machine, site: CallSite) -> Value | None:
    """`wait`, `arrive` and `advance`, which an `OrderedSequenceBarrier`, an mbarrier and a pipeline's state share."""
    is_ordered = name_of(pipelines.known_class(run, site.owner)) == pipelines.ORDERED
    if is_ordered or (site.name == "wait" and not site.arguments and not site.candidates):
        return pipelines.method(run, site)
    if site.name == "advance" and site.receiver and site.arguments and isinstance(site.owner, Symbol):
        memory.store(run, site.receiver, Value(apply("+", site.receiver.term, site.arguments[0].term)))
        return site.receiver
    return mbarriers.call(run, site)


def _cluster_arrival(run: Machine, site: CallSite) -> Value:
    run.effects.append(ClusterArrival(*run.here(site.span)))
    return NOTHING


def _of_cluster(run: Machine, site: CallSite) -> Value | None:
    """A block's rank, and a peer's address, by cooperative groups or by CuTe."""
    given = [each.term for each in site.arguments]
    if site.name != "block_rank":
        return Value(library.in_block(*given), site.arguments[0].type) if len(given) == 2 else None
    is_cluster = site.receiver and "cluster" in name_of(site.receiver.type) + name_of(site.receiver.term)
    return Value(library.RANK, types.UNSIGNED) if is_cluster else None


def _remote_store(run: Machine, site: CallSite) -> Value | None:
    """CuTe's `store_shared_remote(value, address, barrier, rank)`."""
    if len(site.arguments) != 4:
        return None
    barrier = library.in_block(site.arguments[2].term, site.arguments[3].term)
    run.effects.append(MBarrier(*run.here(site.span), "complete", barrier, Const(4)))
    return NOTHING


def _registers(run: Machine, site: CallSite) -> Value:
    for count in (site.template or [])[:1]:
        run.effects.append(Registers(*run.here(site.span), "dealloc" not in site.name, count.term))
    return NOTHING


def _bulk_copy(run: Machine, site: CallSite) -> Value:
    given = site.arguments
    destination = name_of(given[0].term) if given else ""
    is_store = site.name.endswith("shared_to_global") or destination == "space_global"
    listed = [each for each in given if not mbarriers.is_tag(each)]  # to, from, bytes, barrier and perhaps a mask
    is_plain = (
        site.name in ("cp_async_bulk", "memcpy_async_tx", "cp_async_bulk_global_to_shared")
        and len(listed) > 3
        and not is_store
    )
    size, _, blocks = [*(each.term for each in listed[2:]), None][:3] if is_plain else (None, None, ANY_BLOCK)
    barriers = (
        [] if is_store else [*map(address_of, listed[3:4] if site.name.endswith(("bulk", "tensor")) else listed[-1:])]
    )
    run.effects.append(BulkCopy(*run.here(site.span), is_store, [*map(address_of, given)], barriers, size, blocks))
    return NOTHING


def _with(run: Machine, site: CallSite) -> Value | None:
    """`tma.with(barrier, mask)` hands an mbarrier to TMA."""
    if site.receiver and not site.candidates:
        operands = [*map(address_of, site.arguments)]
        blocks = None if operands[1:2] in ([], [ZERO]) else ANY_BLOCK
        run.effects.append(BulkCopy(*run.here(site.span), False, operands, operands[:2], blocks=blocks))
    return None


def _write(run: Machine, site: CallSite, view: Value) -> Value:
    run.effects.append(Access(*run.here(site.span), True, view.term, ZERO, None))
    return NOTHING


def _copy(run: Machine, site: CallSite) -> Value | None:
    """CuTe's `copy`. A TMA atom is known by its type, or else by what the code calls it."""
    given = site.arguments
    if site.candidates or len(given) < 2 or (site.receiver and not site.qualifier):
        return None
    atom = name_of(site.owner) if site.owner else "".join(site.qualifier[-1:]).replace("cute", "")
    if _STORE_ATOM.search(atom) or _LOAD_ATOM.search(atom):
        size = given[3].term if "G2S" in atom and len(given) == 4 else None
        is_store, blocks = not _LOAD_ATOM.search(atom), ANY_BLOCK if "MULTICAST" in atom or "2SM" in atom else None
        operands = [*map(address_of, given)]
        barriers = [] if is_store else operands[1:2]
        run.effects.append(BulkCopy(*run.here(site.span), is_store, operands, barriers, size, blocks))
        return NOTHING
    if atom:
        return _write(run, site, given[-1]) if "STSM" in atom else NOTHING
    spelled = site.spans[0].text.lower() if len(given) == 3 else ""
    if "tma" not in spelled and "bulk" not in spelled and ".with(" not in spelled:
        return _write(run, site, given[-1])
    is_load = ".with(" in spelled and "store" not in spelled and "reduce" not in spelled
    run.effects.append(BulkCopy(*run.here(site.span), not is_load, [given[2 if is_load else 1].term]))
    return NOTHING


def _fill(run: Machine, site: CallSite) -> Value | None:
    return _write(run, site, site.arguments[0]) if site.arguments and not (site.receiver or site.candidates) else None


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


def _ignored(run: Machine, site: CallSite) -> Value:
    return NOTHING


_FUNCTIONS: dict[str, Callable[[Machine, CallSite], Value | None]] = {
    r"__syncthreads(?:_and|_or|_count)?": _sync("block"),
    r"cluster_sync|cluster_wait|__cluster_barrier_wait|barrier_cluster_wait": _sync("cluster"),
    r"sync": _group_sync,
    r"__barrier_sync(?:_count)?": _barrier_intrinsic,
    r"__(?:shfl(?:_up|_down|_xor)?|ballot|any|all|match_any|match_all|reduce_\w+)_sync|__syncwarp": _warp,
    r"fence_view_async_shared|tma_store_fence|fence_proxy_async(?!_global)\w*": _fence("async proxy"),
    r"fence_barrier_init|fence_mbarrier_init": _fence("mbarrier init"),
    pipelines.METHOD.pattern: pipelines.method,
    r"wait|arrive|advance": _method,
    r"warpgroup_reg_(?:de)?alloc": _registers,
    r"cp_(?:reduce_)?async_bulk(?:\w*_(?:shared_to_global|global_to_shared)|_tensor)?|memcpy_async_tx": _bulk_copy,
    r"cudaStreamCreate(?:WithFlags|WithPriority)?|cuStreamCreate(?:WithPriority)?": _stream_creation,
    r"with": _with,
    r"copy|copy_if|copy_aligned": _copy,
    r"fill|clear": _fill,
    r"cluster_arrive\w*|__cluster_barrier_arrive\w*|barrier_cluster_arrive": _cluster_arrival,
    r"block_rank|map_shared_rank|set_block_rank|__cluster_map_shared_rank": _of_cluster,
    r"store_shared_remote": _remote_store,
    r"synclog_\w+": _ignored,
    r"tma_store_(?:arrive|wait)|cp_async_(?:fence|wait)|prefetch_tma_descriptor": _ignored,
}


@cache
def handler_of(name: str) -> Callable[[Machine, CallSite], Value | None] | None:
    found = next((handler for pattern, handler in _FUNCTIONS.items() if re.fullmatch(pattern, name)), None)
    return found or (mbarriers.call if name in mbarriers.NAMES else None)
