"""`nvcuda::wmma`: a warp moves a tile between memory and a fragment. Each call waits for all its lanes."""

from __future__ import annotations

from collections.abc import Callable

from cutlint.cxx import types
from cutlint.flow import geometry, layout, unfollowed
from cutlint.flow.effects import Access, CallSite
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.store import Value
from cutlint.kernel import buffers
from cutlint.kernel.primitives import groups
from cutlint.kernel.primitives.names import name_of
from cutlint.values.terms import Const, Symbol, Term, apply

_SIDES = {
    "matrix_a": (1, 3),
    "matrix_b": (3, 2),
    "accumulator": (1, 2),
}  # which template arguments are rows and columns
_IS_BY_ROWS = {"row_major": True, "mem_row_major": True, "col_major": False, "mem_col_major": False}
_LANE = apply("%", geometry.THREAD_RANK, Const(geometry.WARP))


def _move(run: Machine, site: CallSite) -> Value | None:
    """A tile in shared memory whose shape is not known is left to count as a call that is not followed."""
    if len(site.arguments) < 3 or site.candidates or site.receiver:
        return None
    is_store = site.name == "store_matrix_sync"
    fragment, pointer = site.arguments[1::-1] if is_store else site.arguments[:2]
    if buffers.is_in("shared", pointer.term):
        if (share := _share(run, site, fragment.type, pointer)) is None:
            return None
        offset, size = share
        address, stored = apply("+", pointer.term, offset), fragment.term if is_store else None
        groups.sync("warp", run, site)
        run.effects.append(
            Access(*run.here(site.span), is_store, pointer.term, offset, size, address, stored, "matrix")
        )
        groups.sync("warp", run, site)
    elif not buffers.views(pointer.term):
        return None
    if not is_store:
        unfollowed.forget(run, fragment, [pointer.term, geometry.THREAD["x"]])
    return NOTHING


def _share(run: Machine, site: CallSite, fragment: Term, pointer: Value) -> tuple[Term, Term] | None:
    """The offset and the size of a lane's bytes. Which lane has which is not specified, so they are dealt in order."""
    given, element = fragment.inputs if isinstance(fragment, Symbol) else fragment.args, types.element_of(pointer.type)
    layouts = [*(each.term for each in site.arguments[3:]), *given[5:]]
    if len(given) < 5 or name_of(given[0]) not in _SIDES or not layouts or name_of(layouts[0]) not in _IS_BY_ROWS:
        return None
    if element is None or name_of(given[4]) in ("s4", "u4", "b1"):
        return None
    rows, columns = (given[at] for at in _SIDES[name_of(given[0])])
    length = columns if _IS_BY_ROWS[name_of(layouts[0])] else rows
    count, size = apply("/", apply("*", rows, columns), Const(geometry.WARP)), layout.size_of(run, element)
    first = apply("*", _LANE, count)
    position = apply("+", apply("*", apply("/", first, length), site.arguments[2].term), apply("%", first, length))
    return apply("*", position, size), apply("*", count, size)


def _compute(run: Machine, site: CallSite) -> Value | None:
    """These write their first argument, and touch no memory."""
    if not site.arguments or site.candidates or site.receiver:
        return None
    unfollowed.forget(run, site.arguments[0], [each.term for each in site.arguments])
    return NOTHING


FUNCTIONS: dict[str, Callable[[Machine, CallSite], Value | None]] = {
    r"(?:load|store)_matrix_sync": _move,
    r"fill_fragment|b?mma_sync": _compute,
}
