"""The libraries' views of shared memory, such as `span` and `mdspan`, whose elements are found as a pointer's are."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from cutlint.cxx import arrays, types
from cutlint.flow import arithmetic, lookup, memory
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.store import Value
from cutlint.values import terms
from cutlint.values.terms import ZERO, Const, Symbol, Term, apply

_NAMES = ("span", "mdspan")
_STARTS = ("data", "data_handle", "begin")
_ELEMENTS = ("operator()", "at", "front", "back")
_OF_AN_ARRAY = (*_STARTS, *_ELEMENTS, "end")
_SPAN = Term("library", key="span")


def made(run: Machine, of: Term, given: list[Value]) -> Value | None:
    """`of` is the type as it is written, which may leave its arguments to be deduced."""
    if not (run.is_device and given and _name(of) in _NAMES):
        return None
    start = memory.as_plain_array(run, given[0]) or given[0]
    if not memory.points_into_shared_memory(start):
        return None
    element = start.type.args[0]
    if _name(of) == "span":
        lengths = _numbers(given[1:]) if given[1:] else start.type.args[1:2]
        return _view(element, start.term, lengths or [run.fresh("size()")])
    layout = [*map(_name, of.args[2:])]  # and the accessor, which may do anything
    extents = _extents(of.args[1:2], given[1:]) if layout in ([], ["layout_right"], ["layout_left"]) else []
    return _view(element, start.term, extents, is_by_columns=layout == ["layout_left"])


def temporary(run: Machine, site: CallSite) -> Value | None:
    """Without its header, `span<T>(start, count)` looks like the call of a function."""
    if site.name not in _NAMES or site.candidates:
        return None
    return made(run, Term("library", tuple(each.term for each in site.template or []), site.name), site.arguments)


def _view(element: Term, start: Term, extents: Sequence[Term], is_by_columns: bool = False) -> Value:
    """With no extents it is still a view of its buffer, but of elements that are not known."""
    view = Symbol("unknown", ("span", element, is_by_columns), "span()", inputs=(start, *extents))
    return Value(view, Term("library", (element,), "span"))


def _name(of: Term) -> str:
    return of.name.rpartition("::")[2] if isinstance(of, Symbol) else of.key if of.op == "library" else ""


def _numbers(given: list[Value]) -> list[Term]:
    """Those that may be integers."""
    return [each.term for each in given if types.integer_of(each.type) or isinstance(each.type, Symbol)]


def _extents(stated: Sequence[Term], given: list[Value]) -> list[Term]:
    """The constructor is given all of them, or those that the type leaves open."""
    if len(numbers := _numbers(given)) < len(given):
        return []
    if not stated or _name(stated[0]) in ("dextents", "dims"):
        return numbers
    listed = [*stated[0].args[1:]] if _name(stated[0]) == "extents" else []
    is_open = [_name(each) == "dynamic_extent" for each in listed]
    if len(numbers) != sum(is_open):
        return numbers if len(numbers) == len(listed) else []
    return [numbers.pop(0) if is_given else each for each, is_given in zip(listed, is_open, strict=True)]


def _held(value: Value) -> Symbol | None:
    is_one = isinstance(value.term, Symbol) and value.term.is_a("span") and value.type.op != "class"
    return terms.as_symbol(value.term) if is_one else None


def as_pointer(value: Value) -> Value | None:
    """A view with one dimension, for its `[]`."""
    view = _held(value)
    return _start(view) if view and len(view.inputs) == 2 else None


def _start(view: Symbol) -> Value:
    return Value(view.inputs[0], types.pointer(view.key[1]))


def method(run: Machine, receiver: Value, site: CallSite) -> Value | None:
    """Of a span, of an array class, or of cub's raw storage."""
    if site.name == "Alias":
        return _aliased(run, receiver)
    is_an_array = site.name in _OF_AN_ARRAY and arrays.of_class(receiver.type)
    view = _held((is_an_array and made(run, _SPAN, [receiver])) or receiver)
    return _of_span(run, view, site) if view else None


def _of_span(run: Machine, view: Symbol, site: CallSite) -> Value | None:
    start, extents, given = _start(view), view.inputs[1:], _numbers(site.arguments)
    if site.name in _STARTS:
        return start
    if not extents or len(given) < len(site.arguments):
        return None
    if site.name in ("front", "back"):
        given = [ZERO if site.name == "front" else apply("-", extents[0], terms.ONE)]
    if site.name in _ELEMENTS and len(given) == len(extents):
        return memory.loaded(run, site.span, start, memory.element(run, start, _position(view, given)))
    if site.name == "extent" and given[:1] and isinstance(given[0], Const) and given[0].value < len(extents):
        return Value(extents[given[0].value], types.SIZE)
    size = reduce(partial(apply, "*"), extents)
    if site.name in ("size", "end"):
        count = Value(size, types.SIZE)
        return count if site.name == "size" else arithmetic.binary(run, "+", start, count)
    return _part(run, start, size, site) if len(extents) == 1 else None


def _aliased(run: Machine, storage: Value) -> Value | None:
    """The object that cub's `Uninitialized`, or a class that derives from it, has room for."""
    wrapped = [
        each.args[0] for each in lookup.lineage(run, storage.type) if _name(each) == "Uninitialized" and each.args
    ]
    if not (wrapped and storage.address and memory.is_shared(storage.address)):
        return None
    return memory.element(run, Value(storage.address, types.pointer(wrapped[0])), ZERO)


def _position(view: Symbol, indices: list[Term]) -> Term:
    pairs = [*zip(view.inputs[1:], indices, strict=True)]
    position: Term = ZERO
    for extent, index in reversed(pairs) if view.key[2] else pairs:
        position = apply("+", apply("*", position, extent), index)
    return position


def _part(run: Machine, start: Value, size: Term, site: CallSite) -> Value | None:
    """Some of a span's elements. Their bounds may be template arguments."""
    match site.name, [each.term for each in (*(site.template or []), *site.arguments)]:
        case "first", [count]:
            offset: Term = ZERO
        case "last", [count]:
            offset = apply("-", size, count)
        case "subspan", [offset]:
            count = apply("-", size, offset)
        case "subspan", [offset, count]:
            pass
        case _:
            return None
    return _view(start.type.args[0], memory.address_of(memory.element(run, start, offset)).term, [count])
