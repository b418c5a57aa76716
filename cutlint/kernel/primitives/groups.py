"""A block, a tile and a cluster as groups: their `sync`, and cooperative groups' handles for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from cutlint.cxx import types
from cutlint.flow import geometry, memory
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.store import Step, Value
from cutlint.kernel.effects import Convergence, Extent, Sync
from cutlint.kernel.primitives.names import name_of
from cutlint.values.terms import ONE, ZERO, Const, Symbol, Term, apply, record

_BUILT_INS = {
    "thread_index": geometry.THREAD,
    "group_index": geometry.BLOCK,
    "group_dim": geometry.BLOCK_SIZE,
    "dim_threads": geometry.BLOCK_SIZE,
}


class Group(NamedTuple):
    scope: Extent
    size: Term | None = None  # of a tile
    parent: Group | None = None  # that it is cut from, unless that is the block or is not known

    @property
    def threads(self) -> Term | None:
        """How many it has."""
        return self.size or (geometry.BLOCK_THREADS if self.scope == "block" else None)

    @property
    def rank(self) -> Term | None:
        """A thread's, in a block or a tile."""
        if self.size:
            return apply("%", geometry.THREAD_RANK, self.size)
        return geometry.THREAD_RANK if self.scope == "block" else None


def group_of(handle: Value) -> Group | None:
    names = f"{name_of(handle.type)} {name_of(handle.term)}".split()
    if not {"thread_block", "this_thread_block"}.isdisjoint(names):
        return Group("block")
    if not {"cluster_group", "this_cluster"}.isdisjoint(names):
        return Group("cluster")
    given = handle.term.inputs if isinstance(handle.term, Symbol) and "tiled_partition" in names else ()
    written = handle.type.inputs if isinstance(handle.type, Symbol) else handle.type.args
    stated = (*given[-1:], *(written[:1] if "thread_block_tile" in names else ()))
    size = next((each for each in stated if isinstance(each, Const) and each.value <= geometry.WARP), None)
    return Group("warp", size, group_of(Value(given[0])) if given else None) if size else None


def _is_the_grid(site: CallSite) -> bool:
    names = {name_of(site.receiver.type), name_of(site.receiver.term)} if site.receiver else set()
    return not (site.candidates or names.isdisjoint(("grid_group", "this_grid")))


def _receiver(site: CallSite) -> Group | None:
    return group_of(site.receiver) if site.receiver and not site.candidates else None


def sync(scope: Extent, run: Machine, site: CallSite) -> Value:
    run.effects.append(Sync(*run.here(site.span), scope, site.name))
    return Value(run.fresh(f"{site.name}()"), types.INT)  # what a block agrees on does not depend on the thread


def _sync(run: Machine, site: CallSite) -> Value | None:
    """`group.sync()` and `sync(group)`."""
    handle = site.receiver or next(iter(site.arguments), None)
    group = group_of(handle) if handle and not site.candidates else None
    return sync(group.scope, run, site) if group else None


def _thread_rank(run: Machine, site: CallSite) -> Value | None:
    """In a group that is not known, it at least differs between threads."""
    if site.candidates or site.receiver is None:
        return None
    if _is_the_grid(site):
        run.read_sizes.update(each["x"] for each in (geometry.BLOCK, geometry.THREAD))
        return Value(geometry.GRID_RANK, types.UNSIGNED_LONG_LONG)
    group = group_of(site.receiver)
    rank = group.rank if group else None
    return Value(rank or run.opaque(site.receiver.term, f"{site.name}()", geometry.THREAD["x"]), types.UNSIGNED)


def _tile_rank(run: Machine, site: CallSite) -> Value | None:
    """Which tile of its parent a thread is in, or how many there are."""
    group = _receiver(site)
    parent = (group.parent or Group("block")) if group else None
    if not (group and group.size and parent and parent.rank and parent.threads):
        return None
    whole = parent.rank if site.name.endswith("rank") else apply("+", parent.threads, apply("-", group.size, ONE))
    return Value(apply("/", whole, group.size), types.UNSIGNED)


def _count(run: Machine, site: CallSite) -> Value | None:
    if _is_the_grid(site):
        run.read_sizes.update(geometry.GRID_SIZE.values())
        return Value(apply("*", geometry.GRID_BLOCKS, geometry.BLOCK_THREADS), types.UNSIGNED_LONG_LONG)
    group = _receiver(site)
    return Value(group.threads, types.UNSIGNED) if group and group.threads else None


def _built_in(run: Machine, site: CallSite) -> Value | None:
    """A block's own words for `threadIdx`, `blockIdx` and `blockDim`."""
    is_block = _receiver(site) == Group("block")
    return Value(record(_BUILT_INS[site.name]), types.DIM3) if is_block else None


def _together(run: Machine, site: CallSite) -> Value | None:
    """`tile.shfl(x, 0)` and `reduce(tile, x, op)`."""
    handle = site.receiver or next(iter(site.arguments), None)
    group = group_of(handle) if handle and not site.candidates else None
    if not (group and group.size):
        return None
    run.effects.append(Convergence(*run.here(site.span)))
    given = [each.term for each in site.arguments]
    return Value(run.fresh(f"{site.name}()", *given, varies=site.name.endswith("scan")))


def _reduction_into(run: Machine, site: CallSite) -> Value | None:
    """`reduce_store_async(tile, to, x, op)`. Which thread stores is not specified, so it is taken to be the first."""
    group = group_of(site.arguments[0]) if len(site.arguments) == 4 and not site.candidates else None
    if not (group and group.size and group.rank and memory.points_into_shared_memory(site.arguments[1])):
        return None
    _together(run, site)
    to = site.arguments[1]
    if store := memory.note_access(run, site.span, to, memory.element(run, to, ZERO), is_store=True):
        store.path = Step(store.path, apply("==", group.rank, ZERO), "branch", site.span)
    return NOTHING


FUNCTIONS: dict[str, Callable[[Machine, CallSite], Value | None]] = {
    r"sync": _sync,
    r"thread_rank": _thread_rank,
    r"meta_group_(?:rank|size)": _tile_rank,
    r"size|num_threads": _count,
    "|".join(_BUILT_INS): _built_in,
    r"shfl(?:_up|_down|_xor)?|any|all|ballot|reduce|(?:in|ex)clusive_scan": _together,
    r"reduce_store_async": _reduction_into,
}
