"""A block, a tile and a cluster as groups: their `sync`, and cooperative groups' handles for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from cutlint.cxx import types
from cutlint.flow import geometry
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.store import Value
from cutlint.kernel.effects import Extent, Sync
from cutlint.kernel.primitives.names import name_of
from cutlint.values.terms import Const, Symbol, Term, apply


class Group(NamedTuple):
    scope: Extent
    size: Term | None = None  # of a tile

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
    tile = handle.term.inputs[-1:] if isinstance(handle.term, Symbol) and "tiled_partition" in names else ()
    sizes = (each for each in (*tile, *handle.type.args[:1]) if isinstance(each, Const) and each.value <= geometry.WARP)
    return Group("warp", size) if (size := next(sizes, None)) else None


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
    group = group_of(site.receiver)
    rank = group.rank if group else None
    return Value(rank or run.opaque(site.receiver.term, f"{site.name}()", geometry.THREAD["x"]), types.UNSIGNED)


def _tile_rank(run: Machine, site: CallSite) -> Value | None:
    group = group_of(site.receiver) if site.receiver and not site.candidates else None
    return Value(apply("/", geometry.THREAD_RANK, group.size), types.UNSIGNED) if group and group.size else None


FUNCTIONS: dict[str, Callable[[Machine, CallSite], Value | None]] = {
    r"sync": _sync,
    r"thread_rank": _thread_rank,
    r"meta_group_rank": _tile_rank,
}
