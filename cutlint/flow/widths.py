"""Marks, inside terms, where a size is multiplied in 32 bits and where its width changes, and notes where it goes.

A term alone cannot tell `a * b` from `int64_t(a) * b`. Only runs that ask for widths have marks.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Literal

from cutlint.cxx import types
from cutlint.cxx.types import Integer
from cutlint.flow import layout, tree
from cutlint.flow.effects import CallSite, Effect
from cutlint.flow.machine import Machine
from cutlint.flow.store import Value
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.terms import MARKED, NEGATED, Symbol, Term
from cutlint.values.witness import is_compile_time

MARK = Symbol("unknown", "mark", "")  # an operand of each mark, so that a term's symbols say whether it has one
_SIZED = re.compile(r"cu(?:da)?(?:Malloc|MemAlloc|HostAlloc|Memcpy|Memset)\w*|[mc]alloc")
_SHAPE = re.compile(r"(?i)shape|problem")
_MAKES_A_TENSOR = ("empty", "zeros", "ones", "full")
TOTALS = ("numel()", "nbytes()")  # the methods of a framework's tensor that count all of it


@dataclass(slots=True, eq=False)
class Product(Effect):
    """A product or a shift in at most 32 bits, or with no `integer`, in a type that is not known."""

    term: Term
    integer: Integer | None
    left: Span
    is_assumed: bool = False  # that a problem shape holds `int`s


@dataclass(slots=True, eq=False)
class Widening(Effect):
    """A value with a `Product` in it becomes 64 bits wide."""

    term: Term
    source: Integer | None
    target: Integer
    written: Span | None = None  # the type, if it is a cast

    @property
    def marked(self) -> Term:
        return Term(MARKED, (self.term, MARK), self)


@dataclass(slots=True, eq=False)
class Cut(Effect):
    """A value of 64 bits is converted to fewer."""

    term: Term
    target: Integer


@dataclass(slots=True, eq=False)
class Offset(Effect):
    """A pointer is moved, or subscripted, by `count` elements of `size` bytes."""

    pointer: Term
    count: Term
    integer: Integer | None
    size: Term
    written: tree.Node  # the pointer

    @property
    def name(self) -> str:
        """Of the variable, member or function that the pointer comes from."""
        return _pointer_name(self.written)


@dataclass(slots=True, eq=False)
class Use(Effect):
    """A marked value is the size of an allocation or a copy, a stride, or is given to some other name."""

    role: Literal["size", "stride", "argument", "member", "variable"]
    name: str
    term: Term


def is_marked(term: Term) -> bool:
    return MARK in term.symbols


def is_open(symbol: Symbol) -> bool:
    """Whether a symbol is a run-time value with no limit of its own."""
    return symbol.high == math.inf and not is_compile_time(symbol) and symbol is not MARK


def _marked(run: Machine, term: Term, effect: Effect) -> Term:
    run.effects.append(effect)
    return Term(MARKED, (term, MARK), effect)


def converted(run: Machine, value: Value, target: Term, span: Span, written: Span | None = None) -> Value:
    """A value as it is about to be converted, with a mark if that changes its width."""
    source, wanted, term = types.integer_of(value.type), types.integer_of(target), value.term
    if run.is_checking or not wanted or wanted.name == "bool" or not (source or isinstance(value.type, Symbol)):
        return value
    is_wide = source is not None and source.bits > 32
    if wanted.bits > 32 and not is_wide and is_marked(term):
        term = _marked(run, term, Widening(*run.here(span), term, source, wanted, written))
    elif wanted.bits <= 32 and is_wide and any(map(is_open, term.symbols)):
        term = _marked(run, term, Cut(*run.here(span), term, wanted))
    else:
        return value
    return Value(term, target, origin=value.origin)


def operands(run: Machine, node: tree.Binary | tree.Assign, left: Value, right: Value) -> tuple[Value, Value]:
    """The two sides of an operator, after the usual conversions."""
    op, span = node.op, node.span
    if op in ("+", "-"):
        first, second = (node.left, node.right) if isinstance(node, tree.Binary) else (node.target, node.value)
        note_offset(run, span, first, left, right)
        note_offset(run, span, second, right, left)
    wide = [each.type for each in (left, right) if (integer := types.integer_of(each.type)) and integer.bits > 32]
    if not wide or op in ("<<", ">>", *NEGATED):
        return left, right
    return converted(run, left, wide[0], span), converted(run, right, wide[0], span)


def result(run: Machine, node: tree.Binary, left: Value, right: Value, value: Value) -> Value:
    """What an operator gives. With a side of 64 bits it has as many, whatever the other's type."""
    if node.op in NEGATED or not all(types.integer_of(e.type) or isinstance(e.type, Symbol) for e in (left, right)):
        return value
    sides = (left,) if node.op in ("<<", ">>") else (left, right)
    if wide := [each.type for each in sides if (integer := types.integer_of(each.type)) and integer.bits > 32]:
        is_count = node.op not in ("+", "-")  # a sum with an unknown type may be a pointer
        return Value(value.term, wide[0]) if value.type is types.UNKNOWN and is_count else value
    is_product = node.op in ("*", "<<") and terms.ONE not in (left.term, right.term)
    if not is_product or not any(map(is_open, value.term.symbols)):
        return value
    unknown = [each.term for each in (left, right) if not types.integer_of(each.type)]
    is_assumed = bool(unknown) and all(map(_is_of_a_shape, unknown))
    of = types.INT if is_assumed else value.type
    product = Product(*run.here(node.span), value.term, types.integer_of(of), node.left.span, is_assumed)
    return Value(_marked(run, value.term, product), of)


def _is_of_a_shape(term: Term) -> bool:
    """CUTLASS's templates take a problem shape of any type, and all of its own builders give them `int`s."""
    parts = [each for each in term.symbols if is_open(each)]
    return bool(parts) and all(each.step.isdigit() and _SHAPE.search(each.label) for each in parts)


def note_offset(run: Machine, span: Span, written: tree.Node, pointer: Value, count: Value) -> None:
    element = types.element_of(pointer.type)
    if element and count.term.has_symbols and not types.element_of(count.type):
        start = pointer.term if pointer.type.op == "pointer" or pointer.address else terms.UNSET
        size = layout.size_of(run, element)
        run.effects.append(Offset(*run.here(span), start, count.term, types.integer_of(count.type), size, written))


def _pointer_name(node: tree.Node) -> str:
    match node:
        case tree.Name(parts=[*_, last]) | tree.Member(part=last):
            return last.name
        case tree.Index(base=inner) | tree.Cast(operand=inner) | tree.Unary(operand=inner) | tree.Call(callee=inner):
            return _pointer_name(inner)
        case tree.Binary(op="+" | "-", left=inner):
            return _pointer_name(inner)
    return node.span.text


def note_store(run: Machine, span: Span, target: tree.Node, value: Value) -> None:
    if not is_marked(value.term):
        return
    role: Literal["stride", "member", "variable"] = "member"
    if isinstance(target, tree.Call):  # `get<2>(stride) = …`, or `layout.stride(0) = …`
        role = "stride" if re.search(r"\b(?:get|stride)\b", target.callee.span.text) else role
    elif isinstance(target, tree.Name | tree.Variable):
        role = "variable"
    run.effects.append(Use(*run.here(span), role, target.span.text, value.term))


def note_call(run: Machine, site: CallSite) -> None:
    """Notes the arguments of a call that is not entered."""
    is_sized = _SIZED.fullmatch(site.name) or (site.name in _MAKES_A_TENSOR and site.qualifier)
    for argument, span in zip(site.arguments, site.spans, strict=True):
        for value in (each for each in argument.items or [argument] if is_marked(each.term)):
            if is_sized and value.type.op != "pointer" and len(argument.items or ()) < 2:  # not one extent of several
                run.effects.append(
                    Use(*run.here(span), "size", site.name, converted(run, value, types.SIZE, span).term)
                )
            else:
                role: Literal["stride", "argument"] = "stride" if site.name == "make_stride" else "argument"
                run.effects.append(Use(*run.here(span), role, site.name, value.term))


def returned(site: CallSite, value: Value) -> Value:
    """A framework's tensor, whose class is seldom in sight, gives its sizes in 64 bits."""
    is_extent = site.name in ("size", "stride") and len(site.arguments) == 1
    is_size = site.receiver and (f"{site.name}()" in TOTALS or (is_extent and site.owner is not types.UNKNOWN))
    return Value(value.term, types.LONG) if is_size and value.type is types.UNKNOWN else value
