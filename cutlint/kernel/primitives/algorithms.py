"""The standard library's, Thrust's and cub's algorithms that one thread runs over a range of shared memory."""

from __future__ import annotations

from cutlint.cxx import namespaces, types
from cutlint.flow import arithmetic, layout, memory, unfollowed
from cutlint.flow.effects import Access, CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.store import Value
from cutlint.values.terms import ONE, ZERO, Const, Term, apply

_LIBRARIES = ("std", "thrust", "cub")
_COPIES = ("copy", "copy_n")
_FILLS = ("fill", "fill_n")
_SEARCHES = ("lower_bound", "upper_bound", "binary_search", "LowerBound", "UpperBound")
_READS = ("reduce", "accumulate", "count", "min_element", "max_element")
_REWRITES = ("sort", "stable_sort", "sort_by_key", "stable_sort_by_key", "iota", "sequence", "reverse")
_NAMES = frozenset([*_COPIES, *_FILLS, *_SEARCHES, *_READS, *_REWRITES])


def call(run: Machine, site: CallSite) -> Value | None:
    if site.name not in _NAMES or not run.is_device:
        return None
    library = "".join(namespaces.without_alias(run.unit.source, site.qualifier)[-1:])
    given = site.arguments[library == "thrust" :]  # on the device, a policy comes first
    if library not in _LIBRARIES or len(given) < 2 or not any(map(memory.points_into_shared_memory, given)):
        return None
    count = _count(run, *given[:2]) or run.fresh("the length of a range", varies=True)
    third = next(iter(given[2:]), None)
    _note(run, site, given[0], count, third)
    if site.name in _COPIES and third:
        unfollowed.forget_pointees(run, third, [given[0].term, count])
        return arithmetic.binary(run, "+", third, Value(count, types.LONG))
    return Value(unfollowed.result_of(run, site))


def _count(run: Machine, first: Value, second: Value) -> Term | None:
    """A range is given by its length or by its end."""
    if types.integer_of(second.type):
        return second.term
    if (element := types.element_of(first.type)) is None:
        return None
    (start, low), (end, high) = memory.split(first.term), memory.split(second.term)
    return apply("/", apply("-", high, low), layout.size_of(run, element)) if start is end else None


def _note(run: Machine, site: CallSite, first: Value, count: Term, third: Value | None) -> None:
    if site.name in _SEARCHES:  # what they read after the middle depends on the data
        _touch(run, site, first, apply("min", count, ONE), start=apply("/", count, Const(2)))
    elif site.name in _FILLS and third:
        _touch(run, site, first, count, third.term)
    else:
        _touch(run, site, first, count, run.fresh("(…)", varies=True) if site.name in _REWRITES else None)
    if third and site.name.endswith("_by_key"):
        _touch(run, site, third, count, run.fresh("(…)", varies=True))
    elif third and site.name in _COPIES:
        _touch(run, site, third, count, run.opaque("bytes", "(…)", first.term, *unfollowed.own_behind(run, [first])))


def _touch(
    run: Machine, site: CallSite, pointer: Value, count: Term, stored: Term | None = None, start: Term = ZERO
) -> None:
    if memory.points_into_shared_memory(pointer):
        size = layout.size_of(run, pointer.type.args[0])
        offset, length = apply("*", start, size), apply("*", count, size)
        address, is_store = apply("+", pointer.term, offset), stored is not None
        run.effects.append(Access(*run.here(site.span), is_store, pointer.term, offset, length, address, stored))
