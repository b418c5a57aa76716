"""Which effects read a kernel's input from global memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cutlint.api import Effect
from cutlint.flow.effects import Access, Unknown
from cutlint.kernel import buffers
from cutlint.kernel.buffers import Buffer
from cutlint.kernel.effects import BulkCopy
from cutlint.kernel.order.ways import Order, Way
from cutlint.kernel.primitives import pipelines
from cutlint.values.terms import Term


def is_a_load(effect: Effect) -> bool:
    """A copy into shared memory, or a `load` of a class that is not known, which is handed a pipeline to fill."""
    if isinstance(effect, Unknown):
        is_named = effect.name.startswith("load") and not effect.name.endswith("tail")
        return is_named and any(pipelines.is_one(each.type) for each in effect.handed)
    is_copy = isinstance(effect, Access) and effect.manner == "cp.async" and not effect.is_store
    return is_copy or (isinstance(effect, BulkCopy) and not effect.is_store)


def is_read(effect: Effect) -> bool:
    return is_a_load(effect) or bool(buffers_of(effect, is_store=False))


def buffers_of(effect: Effect, is_store: bool) -> set[Buffer]:
    views = [view for each in _addresses(effect, is_store) for view in buffers.views(each)]
    return {each.buffer for each in views if each.space in ("global", "unknown")}


def _addresses(effect: Effect, is_store: bool) -> Iterator[Term]:
    if isinstance(effect, BulkCopy) and effect.is_store == is_store:
        yield from effect.remote
    elif isinstance(effect, Access) and effect.is_store == is_store and effect.manner != "named":
        yield from [effect.address] if effect.manner != "member" else []
    elif isinstance(effect, Unknown) and "load" in effect.name and not is_store:
        yield from (each.term for each in effect.handed if each.type.op == "pointer")


def waiting_loader(order: Order, waits: Sequence[Effect]) -> Effect | None:
    """A wait that some role makes before it loads."""
    return next((each for each in waits if order.on(Way(each, order.end), is_a_load)), None)
