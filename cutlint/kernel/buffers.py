"""Which variable or member an address, or a CuTe tensor, is a view of."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from cutlint.flow import fragments, library, memory
from cutlint.flow.effects import next_value
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.terms import WRAPS, ZERO, Symbol, Term

# A "fragment" has the shape of its buffer. It is registers, or for `wgmma` the buffer's descriptors.
Space = Literal["shared", "global", "fragment", "unknown"]

Sum = tuple[Term, ...]  # of these terms, which `_sum` puts in one order

_DEPTH = 40
_POINTERS: dict[str, Space] = {"make_smem_ptr()": "shared", "make_gmem_ptr()": "global"}
_OF_ITS_ARGUMENT = re.compile(r"(?:partition|retile|make_fragment)\w*\(\)")
_OF_ITS_RECEIVER = ("()", "data()", "begin()", "get()", "compose()", "tile()", "[]")
_KEEPS_THE_DATA = re.compile(
    r"(?:make_tensor|make_[sg]mem_ptr|local_(?:tile|partition)|recast(?:_ptr)?|group_modes|as_position_\w+|\w+_divide"
    r"|coalesce|filter(?:_zeros)?|flatten|composition|domain_offset|raw_pointer_cast|tensor|take|__cvta_\w+|operator\+"
    r"|span|submdspan|atomic_ref)\(\)"
)
_OWNS_ITS_DATA = re.compile(r"(?:make_tensor_like|(?:make|partition)_fragment\w*)\(\)")
_FOR_MMA = re.compile(r"(?:partition|make_tiled_copy)_[ABC](?:\b|_)")
_KEEPS_AN_ADDRESS = ("&", "|", "^", "<<", ">>", "referent", *WRAPS)


class Buffer(NamedTuple):
    """`path` has the members that lead to it. One that is cut from a pool starts at the sum of some terms."""

    root: Term
    path: tuple[str, ...] = ()
    start: Sum = ()

    @property
    def name(self) -> str:
        members = [each for each in self.path if not each.isdigit()]
        return members[-1] if members else repr(self.root)

    def is_inside(self, whole: Buffer) -> bool:
        """Whether it is a member of another, at any depth."""
        return self.root is whole.root and self.path != whole.path and self.path[: len(whole.path)] == whole.path


class View(NamedTuple):
    buffer: Buffer
    space: Space
    is_tensor: bool = False
    partition: Term | None = None  # what has dealt its elements out to the threads
    is_for_mma: bool = False  # in the way that an MMA has its operands
    stage: Term | None = None  # the last mode, if a slice has fixed that alone
    coordinates: tuple[Term, ...] = ()  # others that choose a part of it
    shift: Sum = ()  # the constants that have been added to a pointer


@lru_cache(maxsize=8192)
def views(term: Term, depth: int = _DEPTH) -> tuple[View, ...]:
    """There are several after a choice, and none for a number or for registers."""
    if not depth or not term.has_symbols:
        return ()
    if isinstance(term, Symbol):
        return _of_symbol(term, depth - 1)
    if term.op == "select":
        return tuple(dict.fromkeys(each for arm in term.args[1:] for each in views(arm, depth - 1)))
    if term.op in ("+", "-"):
        return _moved(term, depth - 1)
    if term.op not in _KEEPS_AN_ADDRESS:
        return ()
    return next(filter(None, (views(each, depth - 1) for each in term.args)), ())


def buffers(term: Term | None) -> frozenset[Buffer]:
    """Those in memory."""
    return frozenset(each.buffer for each in views(term) if each.space != "fragment") if term else frozenset()


def is_in(space: Space, term: Term) -> bool:
    return any(each.space == space for each in views(term))


@lru_cache(maxsize=1024)
def is_in_registers(view: Term) -> bool:
    """Whether it is a CuTe tensor that owns its elements, an object that was made from nothing, or a view of those."""
    if not isinstance(view, Symbol):
        starts = view.args[1:] if view.op == "select" else (memory.split(view)[0],) if view.op in ("+", "-") else ()
        return any(map(is_in_registers, starts))
    if fragments.is_blank(view) or _OWNS_ITS_DATA.fullmatch(view.name):
        return True
    is_derived = not view.base and (_is_a_view(view) or view.is_a("whole") or view.key == ("opaque", "element"))
    if is_derived or _OF_ITS_ARGUMENT.fullmatch(view.step):
        return any(map(is_in_registers, view.inputs[:1]))
    is_inside = view.step in _OF_ITS_RECEIVER or not view.step.endswith("()")
    return bool(view.base and is_inside and is_in_registers(view.base))


def _moved(total: Term, depth: int) -> tuple[View, ...]:
    """Two buffers from one pool are still two buffers."""
    start, offset = total.args
    if total.op == "+" and not is_in("shared", start) and offset.op != "*" and _is_shared_address(offset):
        start, offset = offset, start
    fixed = [each for each in terms.addends(offset) if is_still(each) and each is not ZERO]
    return tuple(_shifted(each, offset, fixed) for each in views(start, depth))


def is_still(term: Term) -> bool:
    """Whether it is the same for all threads and on all trips."""
    return not (term.varies or moves(term))


def moves(term: Term) -> bool:
    return any(each.origin == "iteration" or each.is_a("carried") for each in dependencies(term))


def _is_shared_address(term: Term) -> bool:
    return is_in("shared", term) and all(each.origin != "unknown" for each in term.symbols)


def _sum(*parts: Term) -> Sum:
    return tuple(sorted(parts, key=id))


def _shifted(view: View, offset: Term, fixed: list[Term]) -> View:
    root, path, start = view.buffer
    if fixed and root.key == "dynamic" and not path:
        view = view._replace(buffer=Buffer(root, start=_sum(*start, *fixed)))
    else:
        view = view._replace(shift=_sum(*view.shift, *filter(witness.is_fixed, fixed)))
    return view if witness.is_fixed(offset) else view._replace(coordinates=(*view.coordinates, offset))


def _of_symbol(symbol: Symbol, depth: int) -> tuple[View, ...]:
    if symbol.base:
        return _of_part(symbol, symbol.base, depth)
    if symbol.origin == "shared":
        return (View(Buffer(symbol), "shared"),)
    if witness.is_input(symbol):
        return (View(Buffer(symbol), "unknown"),)
    if symbol.is_from_a_loop:
        return _of_looped(symbol, _starts(symbol), depth)
    inner = views(symbol.inputs[0], depth) if symbol.inputs else ()
    if symbol.is_a("whole"):
        return inner
    return tuple(_made_by(symbol, each) for each in inner) if _is_a_view(symbol) else ()


def _starts(variable: Symbol) -> list[Term]:
    """What a loop's variable is at first, and what else a trip sets it to, or exchanges it with."""
    other = next_value(variable)
    if variable.is_a("after") and variable.inputs and fragments.is_blank(terms.as_symbol(variable.inputs[0]).root):
        return [*variable.inputs[1:2]]  # the loop has filled it in
    if isinstance(other, Symbol) and other.is_a("carried"):
        return [*variable.inputs[:1], *other.inputs[:1]]
    return [*variable.inputs[:1], *([other] if other and not moves(other) else ())]


def _of_looped(pointer: Symbol, starts: list[Term], depth: int) -> tuple[View, ...]:
    found = dict.fromkeys(view for each in starts for view in views(each, depth))
    return tuple(each._replace(coordinates=(*each.coordinates, pointer)) for each in found)


def _is_a_view(call: Symbol) -> bool:
    return bool(_KEEPS_THE_DATA.fullmatch(call.name)) or "_fragment_" in call.name


def _made_by(call: Symbol, view: View) -> View:
    if call.name in _POINTERS:
        return view._replace(space=_POINTERS[call.name])
    if "_fragment_" in call.name:
        return view._replace(space="fragment")
    if call.name == "local_partition()":
        return view._replace(partition=terms.tuple_of(*call.inputs[1:]))
    if call.name in ("local_tile()", "domain_offset()", "operator+()"):
        return view._replace(coordinates=(*view.coordinates, *call.inputs[1:]))
    if call.name == "make_tensor()":  # two that start at different places in one array are two buffers
        start = _sum(*view.buffer.start, *view.shift)
        return view._replace(buffer=view.buffer._replace(start=start), is_tensor=True, shift=())
    return view


def _of_part(part: Symbol, whole: Symbol, depth: int) -> tuple[View, ...]:
    if part.step in ("0", "1") and whole.name == "tma_partition()":  # it returns its last two arguments, swapped
        return views(whole.inputs[-1 - int(part.step)], depth) if len(whole.inputs) > 1 else ()
    if _OF_ITS_ARGUMENT.fullmatch(part.step) and part.inputs:
        return tuple(_partitioned(each, part, whole) for each in views(part.inputs[0], depth))
    if part.step == "[]":
        return views(terms.apply("+", whole, part.inputs[0]), depth)
    if whole.is_from_a_loop and whole.inputs and whole.inputs[0].op == "with" and part.step.isidentifier():
        return _of_looped(part, [terms.member(each, part.step) for each in _starts(whole)], depth)
    found = views(whole, depth)
    if part.step in _OF_ITS_RECEIVER:
        return tuple(_sliced(each, part.inputs) for each in found)
    if part.step == "get_tma_tensor()":
        return tuple(each._replace(space="global", is_tensor=True) for each in found)
    if part.step.endswith("()"):
        return ()
    return tuple(each._replace(buffer=each.buffer._replace(path=(*each.buffer.path, part.step))) for each in found)


def _sliced(view: View, given: tuple[Term, ...]) -> View:
    """A tile has two modes, and three once it is partitioned. One more is for the stages."""
    chosen = tuple(each for each in given if not library.is_whole_mode(each))
    if view.stage is None and len(given) > (3 if view.partition else 2) and chosen[-1:] == given[-1:]:
        return view._replace(stage=chosen[-1], coordinates=(*view.coordinates, *chosen[:-1]))
    return view._replace(coordinates=(*view.coordinates, *chosen))


def _partitioned(view: View, call: Symbol, dealer: Symbol) -> View:
    if "fragment" in call.step:
        return view._replace(space="fragment")
    if call.step.startswith("retile"):
        return view
    is_for_mma = any(_FOR_MMA.search(each) for each in (call.step, dealer.root.name))
    return view._replace(is_tensor=True, partition=dealer, is_for_mma=is_for_mma)
