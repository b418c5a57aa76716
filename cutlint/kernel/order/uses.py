"""What each effect does to shared memory."""

from __future__ import annotations

from itertools import zip_longest

from cutlint.flow import memory
from cutlint.flow.effects import Access, Effect, Repetition, Unknown
from cutlint.kernel import buffers, spins
from cutlint.kernel.buffers import Buffer, View
from cutlint.kernel.effects import BulkCopy, Commit, MBarrier, Queue
from cutlint.kernel.execution.variables import loop_of
from cutlint.kernel.order import signals
from cutlint.kernel.order.footprints import Use
from cutlint.kernel.order.records import Records
from cutlint.kernel.order.unions import Unions, overlap
from cutlint.kernel.order.ways import Order, Way
from cutlint.syntax.source import remembered
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.terms import ONE, ZERO, Symbol, Term

_STAGES = Symbol("shared", "stages", "a tensor")


@remembered
def uses_of(order: Order) -> dict[Effect, Use]:
    """Memory that is only read, or only filled by TMA for the tensor cores, has no race."""
    found = {each: use for each in order.where(_may_use) if not each.is_guess and (use := _use(order, each))}
    found = Records(order.trace.members, _unions(order), _flags(order)).joined(found)
    found = {effect: _pooled(order, use) for effect, use in found.items()}
    written = {each.memory[0] for each in found.values() if each.is_store} - _flags(order)
    written &= {
        use.memory[0] for effect, use in found.items() if use.queue != "load" and not isinstance(effect, Unknown)
    }
    covered = frozenset().union(*(each.overlays for each in found.values() if each.is_store and each.queue != "load"))
    written |= {each.memory[0] for each in found.values() if overlap(each.overlays, covered)}
    copied = {each.memory for each in found.values() if each.queue in ("cp.async", "bulk")}
    return {
        effect: use
        for effect, use in found.items()
        if use.memory[0] in written and (use.memory in copied or not isinstance(effect, Unknown))
    }


@remembered
def _unions(order: Order) -> Unions:
    return Unions(order.trace.overlays)


def are_overlaid(order: Order, one: Term, other: Term) -> bool:
    """Whether two addresses are in different members of a union."""
    own, theirs = (
        frozenset(each for buffer in buffers.buffers(address) for each in _unions(order).as_written(buffer))
        for address in (one, other)
    )
    return overlap(own, theirs)


def starts_its_union(order: Order, address: Term) -> bool:
    overlay = order.trace.overlays.get(address)
    return overlay is not None and overlay.is_at_the_start


def guessed_stores(order: Order) -> list[Effect]:
    """Those in an overload that may not be the one that is called. No replay has them."""
    return [each for each in order.where(_may_use) if isinstance(each, Access) and each.is_store and each.is_guess]


def _pooled(order: Order, use: Use) -> Use:
    buffer, has_stages = use.memory
    return use._replace(memory=(_aliases(order).get(buffer, buffer), has_stages))


@remembered
def _aliases(order: Order) -> dict[Buffer, Buffer]:
    """Variables between which one pointer chooses count as one memory."""
    found: dict[Buffer, Buffer] = {}
    for address in filter(None, map(_address, order.where(_may_use))):
        own = [each.buffer for each in buffers.views(address) if each.space == "shared" and not each.is_tensor]
        heads = [found.setdefault(each, each) for each in (buffer._replace(start=()) for buffer in own)]
        found = {each: heads[0] if head in heads else head for each, head in found.items()} if heads[1:] else found
    return found


def flag_accesses(order: Order) -> list[Effect]:
    """The loads and stores with which threads signal each other by hand."""
    flags = _flags(order)
    return [each for each in order.where(_may_use) if isinstance(each, Access) and _variable(each) in flags]


def global_flag_accesses(order: Order) -> list[Effect]:
    """The polls of global memory, and the stores that may end them."""
    spins = ((each, spin_of(order, each)) for each in order.where(_is_global))
    polls = [each for each, loop in spins if loop and not order.within(_may_use, loop.start - 1, loop.order)]
    polled = {own for each in polls for own in _roots(each)}
    stores = (each for each in order.where(_is_global) if isinstance(each, Access) and each.is_store) if polls else ()
    return [*polls, *(each for each in stores if not polled.isdisjoint(_roots(each)))]


def _is_global(effect: Effect) -> bool:
    return isinstance(effect, Access) and effect.manner != "named" and not _may_use(effect)


def _roots(effect: Effect) -> set[Symbol]:
    """A peer's flag is often reached through a table of pointers, so all in one argument count as one."""
    start = memory.split(_address(effect) or ZERO)[0]
    return {each.root for each in dependencies(start) if witness.is_input(each)}


@remembered
def _flags(order: Order) -> set[Buffer]:
    return {_variable(each) for each in order.where(_may_use) if _is_polled(order, each)}


def _variable(effect: Effect) -> Buffer:
    view = _shared_view(effect)
    assert view
    return view.buffer._replace(start=())


def _is_polled(order: Order, effect: Effect) -> bool:
    loop = spin_of(order, effect)
    inside = order.within(_may_use, loop.start - 1, loop.order) if loop else []
    return loop is not None and all(_variable(each) == _variable(effect) for each in inside)


def spin_of(order: Order, effect: Effect) -> Repetition | None:
    """The loop, with no counter and no barrier, that reads one place again and again until it has changed."""
    loop = next(iter(order.loops_around(effect)), None)
    if not (loop and isinstance(effect, Access)) or (effect.is_store and effect.manner != "atomic"):
        return None
    is_open = loop.trips.iteration.last is None and spins.ends_by(loop.trips, effect.address)
    is_still = all(loop_of(each) is not loop.trips for each in dependencies(effect.address))
    return loop if is_open and is_still and not order.within(signals.meets, loop.start - 1, loop.order) else None


def _may_use(effect: Effect) -> bool:
    return _shared_view(effect) is not None


def _address(effect: Effect) -> Term | None:
    """A call that is not followed is taken to read the first pointer into shared memory that it is handed."""
    if isinstance(effect, Unknown):
        pointers = (each.term for each in effect.handed if each.type.op == "pointer")
        return next((each for each in pointers if buffers.is_in("shared", each)), None)
    if isinstance(effect, Access):
        return effect.address if effect.manner != "named" else None
    return effect.shared if isinstance(effect, BulkCopy) and (effect.is_store or _is_plain_load(effect)) else None


def _is_plain_load(copy: BulkCopy) -> bool:
    """One into this block alone, by its address."""
    views = buffers.views(copy.shared) if copy.shared and copy.barriers and copy.blocks is None else ()
    return bool(views) and not any(each.is_tensor for each in views)


def _shared_view(effect: Effect) -> View | None:
    address = _address(effect)
    return next((each for each in buffers.views(address) if each.space == "shared"), None) if address else None


def _use(order: Order, effect: Effect) -> Use | None:
    view, address = _shared_view(effect), _address(effect)
    assert view and address
    queue = _queue(order, effect)
    is_store = queue == "load" or (isinstance(effect, Access) and effect.is_store)
    if not view.is_tensor:  # of a box that TMA copies, only the start is known, unless its bytes are expected
        size = getattr(effect, "size", None) or _expected_bytes(order).get(effect, ONE)
        return Use((view.buffer._replace(start=()), False), address, size, is_store, queue)
    if isinstance(address, Symbol) and address.step == "data()":
        return None
    is_whole = len(buffers.views(address)) == 1 and view.buffer not in _moved(order) and _is_whole(order, effect, view)
    place = terms.apply("+", _STAGES, view.stage or ZERO)
    return Use((view.buffer, view.stage is not None), place, ONE, is_store, queue, view, is_whole)


@remembered
def _expected_bytes(order: Order) -> dict[Effect, Term]:
    """The size of each load, where all loads on an array of mbarriers have an `expect_tx` of their own."""
    loads = [each for each in order.of(BulkCopy) if not each.is_store]
    found: dict[Effect, Term] = {}
    arrays = {buffer for each in loads for barrier in each.barriers for buffer in buffers.buffers(barrier)}
    handed = (value.term for each in order.of(Unknown) for value in each.handed)  # such a call may load a part
    for array in arrays.difference(*map(buffers.buffers, handed)) if arrays else ():
        copies = [each for each in loads if any(array in buffers.buffers(barrier) for barrier in each.barriers)]
        uses = [each for each in order.of(MBarrier) if array in buffers.buffers(each.address)]
        pairs = [*zip_longest(copies, (each for each in uses if each.operation in ("expect", "use", "complete")))]
        if all(copy and use and _is_expected(copy, use) for copy, use in pairs):
            found |= {copy: use.count for copy, use in pairs if use.count}
    return found


def _is_expected(copy: BulkCopy, use: MBarrier) -> bool:
    is_alike = use.address in copy.barriers and use.path.known == copy.path.known
    return use.operation == "expect" and is_alike and copy.blocks is None and use.blocks is None


def _queue(order: Order, effect: Effect) -> Queue | None:
    if isinstance(effect, BulkCopy):
        return "bulk" if effect.is_store else "load"
    return "cp.async" if is_async_copy(order, effect) else None


def is_async_copy(order: Order, effect: Effect) -> bool:
    """CuTe's `copy` from global memory is a `cp.async` if a commit follows it before any barrier."""
    if not isinstance(effect, Access) or effect.manner == "cp.async":
        return isinstance(effect, Access)
    if effect.size or not (effect.stored and buffers.is_in("global", effect.stored)):
        return False
    return any(isinstance(each, Commit) for each in order.on(Way(effect, order.end), _ends_a_group)[:1])


def _ends_a_group(effect: Effect) -> bool:
    return signals.meets(effect) or (isinstance(effect, Commit) and effect.queue == "cp.async")


@remembered
def _moved(order: Order) -> set[Buffer]:
    """Those of which a tensor is pointed elsewhere, as in `tile.data() = tile.data() + size`."""
    stores = [each.address for each in order.of(Access) if each.is_store]
    return {buffer for each in stores if getattr(each, "step", "") == "data()" for buffer in buffers.buffers(each)}


def _is_whole(order: Order, effect: Effect, view: View) -> bool:
    """A loop with nothing in it that orders or commits is taken to go over all the values of a coordinate."""
    loops = order.loops_around(effect)
    plain = {each.trips.iteration for each in loops if not order.within(_ends_a_group, each.start - 1, each.order)}
    moving = [{e for e in each.symbols if not witness.is_compile_time(e)} for each in view.coordinates]
    return all(each and each <= plain for each in moving)
