"""The array classes of CUTLASS, CuTe and the standard library, which lie in memory as a plain array does."""

from __future__ import annotations

from typing import NamedTuple

from cutlint.cxx import types
from cutlint.values.terms import ONE, ZERO, Const, Term, apply, select

_PACKING = ("Array", "AlignedArray")  # these put several small elements into one byte
NAMES = ("array", "array_aligned", *_PACKING)


class Array(NamedTuple):
    """`alignment` is what the class asks for, beyond that of its elements."""

    plain: Term
    alignment: Term


def of_class(of: Term) -> Array | None:
    """None for other types, and for a class whose elements may be parts of a byte."""
    name = _library_name(of)
    if name not in NAMES or len(of.args) < 2 or of.args[1] is ZERO:
        return None
    plain, (element, count, *asked) = Term("array", of.args[:2]), of.args
    if name not in _PACKING:
        return Array(plain, ONE if name == "array" else asked[0] if asked else Const(16))
    if not (width := _whole_bytes(element)):
        return None
    size = apply("*", Const(width), count)
    unit = select(apply("%", size, Const(2)), ONE, select(apply("%", size, Const(4)), Const(2), Const(4)))
    return Array(plain, unit if name == "Array" else apply("max", unit, asked[0] if asked else size))


def _library_name(of: Term) -> str:
    is_cutlass = of.op == "class" and of.key.definition.span.source.is_cutlass
    name: str = of.key.name if is_cutlass else of.key if of.op == "library" else ""
    return name


def _whole_bytes(element: Term) -> int | None:
    if integer := types.integer_of(element):
        return None if element is types.BOOL else integer.bits // 8
    return types.BUILTIN_SIZES.get(element.key if element.op == "builtin" else _library_name(element))
