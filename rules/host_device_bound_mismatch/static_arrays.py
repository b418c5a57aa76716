"""Compares a kernel's `__shared__` arrays with the indices that a launch's threads form."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from cutlint.flow import geometry, memory
from cutlint.flow.effects import Access, Jump
from cutlint.flow.layout import Sizes
from cutlint.kernel import threads
from cutlint.kernel.generalise import spread
from cutlint.kernel.inputs import is_about_the_build
from cutlint.kernel.model import model_of
from cutlint.kernel.started import Started, assumed_of, callers_bear_out, search
from cutlint.kernel.threads import Block
from cutlint.values import ranges, terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import first_trip, substitute
from cutlint.values.terms import ONE, ZERO, Const, Symbol, Term, apply

from .mismatches import Comparison, Mismatch

_MOST_ACCESSES = 60
_MOST_LOOPS = 3  # around one access, whose first and last trips are tried in every combination
_ADDRESS_BITS = Const(32)  # so `p[threadIdx.x - 1]` steps back, although the index is unsigned
_IS_USED = "that the value is used"


class _Use(NamedTuple):
    access: Access
    array: Symbol
    sizes: Sizes
    offset: Term


class _Reach(NamedTuple):
    """An access on some trips of its loops, in the host's inputs. `element` is the farthest one that it touches."""

    element: Term
    length: Term
    guard: Term

    @property
    def is_outside(self) -> Term:
        return apply("||", apply("<", self.element, ZERO), apply(">=", self.element, self.length))


def compare(started: Started) -> Iterator[Comparison]:
    uses = [each for each in _uses(started) if started.case.reaches(each.access)]
    stores_first = sorted(spread(uses, _MOST_ACCESSES), key=lambda each: not each.access.is_store)
    passed = _passed_blocks(started) if uses else {}
    found = [each for use in stores_first for each in _compare_use(started, use, passed)]
    yield from [each for each in found if each.mismatch][:1] or found[:1]


def depends_on_template(started: Started) -> bool:
    """Whether a number that the launching function's callers choose goes into an array's size, or into an index."""
    parts = (started.on_device(part) for each in _uses(started) for part in (each.offset, each.sizes.whole))
    return any(each.origin == "template" and not each.is_a("sizeof") for part in parts for each in part.symbols)


def _uses(started: Started) -> list[_Use]:
    """`ldmatrix` ignores the addresses of some lanes, and a place that is only named may be the end of a range."""
    found: dict[object, _Use] = {}
    for access in started.kernel.of(Access) if started.kernel.shared else ():
        array, offset = memory.split(access.address)
        sizes = started.kernel.shared.get(array)
        if sizes and sizes.element and access.size and access.manner not in ("named", "matrix") and not access.is_guess:
            assert isinstance(array, Symbol)
            found.setdefault((access.address, access.path, access.is_store), _Use(access, array, sizes, offset))
    return list(found.values())


def _passed_blocks(started: Started) -> dict[Term, Term]:
    """For a parameter that is an extent of the block, the largest number that a caller passes."""
    host, extents = started.host, {terms.unwrapped(started.extent(started.launch.block, axis)) for axis in "xyz"}
    positions = [at for at, each in enumerate(host.parameters) if each in extents]
    callers = model_of(started.viewer).callers(host.function) if positions and host.function.name else None
    calls = [call for call, _, _ in callers.of_instance(host, started.case.on_host)] if callers else []
    passed = [(at, given.term) for at in positions for call in calls for given in call.site.arguments[at : at + 1]]
    numbers = sorted((term.value, at) for at, term in passed if isinstance(term, Const))
    return {host.parameters[at]: Const(value) for value, at in numbers}


def _compare_use(started: Started, use: _Use, passed: dict[Term, Term]) -> Iterator[Comparison]:
    on_any_trip = _reach(started, use)
    for lasts in _extreme_trips(use.offset):
        reach = _on_trips(started, on_any_trip, lasts)
        if reach.length.has_symbols or not all(map(_can_be_tried, reach.element.symbols)):
            continue
        caps = _caps(terms.tuple_of(reach.element, reach.guard, *started.case.extents), started)
        caps = passed | caps if reach.element.varies else caps
        for place in _places_outside(started, reach, caps):
            is_held = bool(started.kernel.of(Jump)) or _may_be_held(started, on_any_trip, caps)
            yield from _judged(started, use, reach, place, is_held)


def _can_be_tried(symbol: Symbol) -> bool:
    return symbol.origin == "thread" or symbol in geometry.BLOCK.values() or witness.is_input(symbol)


def _extreme_trips(offset: Term) -> Iterator[frozenset[Symbol]]:
    """The sets of loops that are on their last trip. The others are on their first."""
    counters = [each for each in terms.symbols_in(first_trip(offset)) if each.last and each.reaches_last]
    for are_last in product((False, True), repeat=min(len(counters), _MOST_LOOPS)):
        yield frozenset(each for at, each in enumerate(counters) if are_last[min(at, _MOST_LOOPS - 1)])


def _reach(started: Started, use: _Use) -> _Reach:
    access, (whole, size) = use.access, use.sizes
    assert access.size and size
    start = apply("signed", use.offset, _ADDRESS_BITS)
    before = apply("/", apply("-", start, apply("-", size, ONE)), size)
    last = apply("/", apply("+", start, apply("-", access.size, ONE)), size)
    counts = [terms.select(apply("<", start, ZERO), before, last), apply("/", whole, size)]
    if isinstance(size, Symbol) and _only_scales(size, use):
        counts = [substitute(each, {size: ONE}) for each in counts]
    return _Reach(*map(started.on_device, [*counts, apply("&&", access.guard, access.checked)]))


def _only_scales(size: Symbol, use: _Use) -> bool:
    """Whether the size of an element that is not known drops out, because all that is counted is elements."""

    def is_a_multiple(term: Term) -> bool:
        if term.op in ("+", "-"):
            return all(map(is_a_multiple, term.args))
        if term.op == "*":
            return any(is_a_multiple(a) and size not in b.symbols for a, b in (term.args, term.args[::-1]))
        return term in (size, ZERO)

    return use.access.size is size and is_a_multiple(use.offset) and is_a_multiple(use.sizes.whole)


def _on_trips(started: Started, reach: _Reach, lasts: frozenset[Symbol]) -> _Reach:
    """The end of one loop may depend on another's counter. What a loop carries along is known on its first trip."""
    guard = terms.all_of([reach.guard, *(apply(">=", each, ZERO) for each in lasts)])
    parts = terms.tuple_of(*reach._replace(guard=guard))
    while True:
        parts = started.on_device(first_trip(parts, lambda each: each.key[1].iteration not in lasts))
        counters = [each for each in parts.symbols if each.origin == "iteration"]
        if not counters:
            return _Reach(*terms.components(parts) or ())
        parts = substitute(parts, {each: each.last if each in lasts and each.last else ZERO for each in counters})


def _caps(term: Term, started: Started) -> dict[Term, Term]:
    """The largest values that a check or a `min` provides for. The range of a type says nothing about an input."""
    found: dict[Term, Term] = {}
    for part in terms.subterms(started.on_host(term)):
        if (isinstance(part, Symbol) or part.op == "min") and all(map(witness.is_input, part.symbols)):
            most = _most(part, started.given)
            if most < (part.high if isinstance(part, Symbol) else math.inf) and math.isfinite(most):
                found[part] = Const(int(most))
    return found


@lru_cache(maxsize=256)
def _most(term: Term, given: Term) -> float:
    return ranges.range_of(term, given).high


def _largest_block(started: Started, caps: dict[Term, Term]) -> Block:
    """Along an axis that nothing caps, only the first thread is sure to be there."""
    extents = [substitute(started.extent(started.launch.block, axis), caps) for axis in "xyz"]
    x, y, z = (max(each.value, 1) if isinstance(each, Const) else 1 for each in extents)
    return Block(x, y, z, "launch") if x * y * z <= geometry.MAX_THREADS else Block(1, 1, 1, "launch")


def _places_outside(started: Started, reach: _Reach, caps: dict[Term, Term]) -> Iterator[dict[Term, Term]]:
    """The first thread that may leave the array in the first block and, if the index has the block's, in the second."""
    block, at_caps = _largest_block(started, caps), [substitute(each, caps) for each in reach]
    for second in ("", *(axis for axis in "xyz" if geometry.BLOCK[axis] in reach.element.symbols)):
        place: dict[Term, Term] = {index: Const(axis == second) for axis, index in geometry.BLOCK.items()}
        own = _Reach(*(substitute(each, place) for each in at_caps))
        outside = threads.passing(own.is_outside, block)[0]
        if outside and (outside := outside & threads.passing(own.guard, block)[1]):
            yield place | _coordinates(threads.members(outside)[0], block)


def _coordinates(thread: int, block: Block) -> dict[Term, Term]:
    own = thread % block.x, thread // block.x % block.y, thread // (block.x * block.y)
    return {geometry.THREAD[axis]: Const(each) for axis, each in zip("xyz", own, strict=True)}


def _judged(started: Started, use: _Use, reach: _Reach, place: dict[Term, Term], is_held: bool) -> Iterator[Comparison]:
    site, name = started.place(started.launch.block), f"`{use.array.name}`"
    tests = [each for each in terms.conjuncts(reach.guard) if not is_about_the_build(each)]
    known = [each for each in tests if all(map(_can_be_tried, each.symbols))]
    claim = substitute(terms.all_of([reach.is_outside, *known, *_is_launched(started, place)]), place)
    found, doubt = search(claim, started.given)
    if found is None and not doubt:
        return
    if found is None or is_held or known != tests or callers_bear_out(started, claim, started.given) is False:
        yield Comparison(site, reason=f"an index can leave {name}, unless a test or the callers keep it inside")
        return
    numbers = found.of(reach.length) or 0, found.of(substitute(reach.element, place)) or 0
    assumed = " and ".join(filter(None, [assumed_of(found), _IS_USED * (not use.access.is_store)]))
    spans = started.definition(started.launch.block), use.access.span, site
    words = {"who": f"{_thread_named(place)} {'writes' if use.access.is_store else 'reads'}", "array": name}
    yield Comparison(site, Mismatch("array", *numbers, found, *spans, assumed, words=words))


def _is_launched(started: Started, place: dict[Term, Term]) -> Iterator[Term]:
    for index, setting in ((geometry.THREAD, started.launch.block), (geometry.BLOCK, started.launch.grid)):
        yield from (apply("<", index[e], started.extent(setting, e)) for e in "xyz" if place[index[e]] is not ZERO)


def _may_be_held(started: Started, reach: _Reach, caps: dict[Term, Term]) -> bool:
    """Whether a test keeps the index inside for small inputs, as `i < n` does. Those of the grid are not kept small."""
    grid = started.launch.grid
    alone: dict[Term, Term] = {index: ZERO for e, index in geometry.BLOCK.items() if started.extent(grid, e) is ONE}
    element, guard = (
        substitute(started.on_device(first_trip(each)), caps | alone) for each in (reach.element, reach.guard)
    )
    for test in terms.conjuncts(guard):
        indices = _indices(test.symbols) or _indices(dependencies(test)) - alone.keys()
        if indices and indices <= element.symbols and test.symbols - indices - started.on_host(grid.term).symbols:
            return True
    return False


def _indices(symbols: Iterable[Symbol]) -> set[Symbol]:
    return {each for each in symbols if each.origin in ("thread", "iteration") or each in geometry.BLOCK.values()}


def _thread_named(place: dict[Term, Term]) -> str:
    x, y, z = (place[geometry.THREAD[axis]] for axis in "xyz")
    is_later = any(place[each] is not ZERO for each in geometry.BLOCK.values())
    own = f"({x}, {y}, {z})" if z is not ZERO else f"({x}, {y})" if y is not ZERO else f"{x}"
    return f"thread {own}{' of the second block' * is_later}"
