"""C++ types, as terms, so that a type can depend on a template argument as a number can. Integer conversions."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from cutlint.values.ranges import Range, is_bounded, usual
from cutlint.values.terms import ONE, WRAPS, Const, Symbol, Term, addends, apply, select, truth


class Integer(NamedTuple):
    """An integer type, as on the 64-bit Linux hosts that CUDA code is written for."""

    name: str
    bits: int
    signed: bool

    @property
    def values(self) -> Range:
        return _values(self)

    def wrap(self, value: int) -> int:
        if self.name == "bool":
            return int(value != 0)
        value %= 1 << self.bits
        return value - (1 << self.bits) if self.signed and value >> (self.bits - 1) else value


@cache
def _values(integer: Integer) -> Range:
    low = -(1 << integer.bits - 1) if integer.signed else 0
    return Range(low, 1 if integer.name == "bool" else low + (1 << integer.bits) - 1)


def _integer(bits: int, signed: bool, name: str = "") -> Term:
    name = name or {8: "char", 16: "short", 32: "int", 64: "long"}[bits]
    prefix = "unsigned " if not signed else "signed " if bits == 8 else ""
    return Term("integer", key=Integer(prefix + name, bits, signed))


BOOL = Term("integer", key=Integer("bool", 8, False))
INT, UNSIGNED, LONG, SIZE = _integer(32, True), _integer(32, False), _integer(64, True), _integer(64, False)
CHAR = Term("integer", key=Integer("char", 8, True))
LONG_LONG, UNSIGNED_LONG_LONG = _integer(64, True, "long long"), _integer(64, False, "long long")
UNKNOWN = Symbol("unknown", "type", "an unknown type")
TYPE = Term("kind", key="a type")  # the type of an expression that names a type
VOID, FLOAT, DOUBLE = (Term("builtin", key=name) for name in ("void", "float", "double"))
DIM3 = Term("library", key="dim3")
OPS = frozenset(["integer", "builtin", "pointer", "array", "enum", "class", "library"])

_KEYWORDS = re.compile(r"(?:(?:unsigned|signed|long|short|int|char)\s*)+")
_FIXED_WIDTH = re.compile(r"(u?)int(8|16|32|64)_t")
_ALIASES = {
    "bool": BOOL, "char": CHAR, "size_t": SIZE, "uintptr_t": SIZE, "uint": UNSIGNED,
    "ssize_t": LONG, "ptrdiff_t": LONG, "intptr_t": LONG, "byte": _integer(8, False),
    "$i64": LONG, "$_i16": _integer(16, True),  # as `repairs` spells `long(x)` and `short(x)`
}  # fmt: skip
_BUILTIN_NAMES = {
    1: "void __nv_fp8_e4m3 __nv_fp8_e5m2 __nv_fp8_e8m0 __nv_fp4_e2m1 __nv_fp4x2_e2m1 float_e4m3_t float_e5m2_t",
    2: "half __half nv_half nv_bfloat16 __nv_bfloat16 half_t bfloat16_t"
    " __nv_fp8x2_e4m3 __nv_fp8x2_e5m2 __nv_fp4x4_e2m1",
    4: "float half2 __half2 nv_bfloat162 __nv_bfloat162 tfloat32_t __nv_fp8x4_e4m3 __nv_fp8x4_e5m2",
    8: "double",
    16: "uint128_t",
}
# Of CUDA's vectors, by the stem of their names.
_COMPONENTS = {
    "char": ("signed char", 1), "uchar": ("unsigned char", 1), "short": ("short", 2), "ushort": ("unsigned short", 2),
    "int": ("int", 4), "uint": ("unsigned", 4), "float": ("float", 4), "double": ("double", 8),
    "long": ("long", 8), "ulong": ("unsigned long", 8),
    "longlong": ("long long", 8), "ulonglong": ("unsigned long long", 8),
}  # fmt: skip
BUILTIN_SIZES = {name: size for size, names in _BUILTIN_NAMES.items() for name in names.split()} | {
    f"{stem}{count}": size * count for stem, (_, size) in _COMPONENTS.items() for count in (2, 3, 4)
}
del BUILTIN_SIZES["uint3"]  # it is the type of `threadIdx`, whose members must stay known in a copy
_SAME = {"__half": "half", "nv_half": "half", "__nv_bfloat16": "nv_bfloat16"}
_VECTOR = re.compile(rf"({'|'.join(_COMPONENTS)}|(?:__)?half|(?:__)?nv_bfloat16)[234]")
_LITERAL = re.compile(r"(0x[0-9a-f]+|0b[01]+|[1-9]\d*|0[0-7]*)([ulz]*)")


def component_of(of: Term) -> Term | None:
    """The type of `x` in CUDA's `int2` and its kin. They are structs, which no number converts to."""
    name = _VECTOR.fullmatch(of.key) if of.op == "builtin" else None
    return builtin(_COMPONENTS.get(name[1], (name[1],))[0]) if name else None


def alignment_of(name: str) -> int:
    """Of one of `BUILTIN_SIZES`. A vector of three is aligned as its components are."""
    size = BUILTIN_SIZES[name]
    return size // 3 if size % 3 == 0 else min(size, 16)


@cache
def builtin(spelled: str) -> Term | None:
    """The type that keywords or a standard name spell."""
    if fixed := _FIXED_WIDTH.fullmatch(spelled):
        return _integer(int(fixed[2]), not fixed[1])
    if _KEYWORDS.fullmatch(spelled) and spelled not in _ALIASES:
        bits = 8 if "char" in spelled else 16 if "short" in spelled else 64 if "long" in spelled else 32
        return _integer(bits, "unsigned" not in spelled, "long long" * (spelled.count("long") == 2))
    return Term("builtin", key=_SAME.get(spelled, spelled)) if spelled in BUILTIN_SIZES else _ALIASES.get(spelled)


def literal(spelled: str) -> tuple[int, Term] | None:
    """The value and the type of an integer literal."""
    match = _LITERAL.fullmatch(spelled.lower().replace("'", "")) if len(spelled) < 90 else None
    if match is None:
        return None
    digits, suffix = match.groups()
    value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
    wide = (LONG_LONG, UNSIGNED_LONG_LONG) if "ll" in suffix else (LONG, SIZE)
    for candidate in wide if suffix.strip("u") else (INT, UNSIGNED, *wide):
        is_allowed = "u" not in suffix if candidate.key.signed else "u" in suffix or digits[0] == "0"
        if is_allowed and candidate.key.wrap(value) == value:
            return value, candidate
    return None


def floating(*operands: Term) -> Term:
    """The type of arithmetic on operands of which at least one is no integer."""
    return next(each for each in (DOUBLE, FLOAT, *operands) if each in operands and each.op == "builtin")


def pointer(element: Term) -> Term:
    return Term("pointer", (element,))


def element_of(of: Term) -> Term | None:
    """What a pointer or an array holds."""
    return of.args[0] if of.op in ("pointer", "array") else None


def integer_of(of: Term) -> Integer | None:
    """The width and sign of an integer type, or of the one under an enum or one of CuTe's constants."""
    if of.op == "enum":
        of = of.args[0]
    elif of.op == "library" and of.key == "Int":
        of = INT
    integer: Integer | None = of.key if of.op == "integer" else None
    return integer


def is_pun(own: Term, seen_as: Term) -> bool:
    """Whether a number's bytes are taken for another type's. An integer or a pointer as wide keeps their meaning."""
    is_number = own.op in ("integer", "enum", "builtin") and own is not VOID
    is_other = seen_as.op in OPS and seen_as is not VOID and seen_as is not own
    return is_number and is_other and (not _width(own) or _width(own) != _width(seen_as))


def _width(of: Term) -> int:
    integer = integer_of(of)
    return integer.bits if integer else 64 if of.op == "pointer" else 0


def reinterpreted(term: Term, of: Term) -> Term:
    """A constant as it reads through a pointer or a reference of the other sign."""
    return Const(of.key.wrap(term.value)) if of.op == "integer" and isinstance(term, Const) else term


def holding(values: list[Range]) -> Term:
    """The first of the types of arithmetic that holds some values."""
    return next((of for of in (INT, UNSIGNED, LONG) if all(each.is_within(of.key.values) for each in values)), SIZE)


def unpacked(of: Term) -> Term:
    """A bit-field's declared type. Any other type is itself."""
    return (builtin(of.key.name) or of) if of.op == "integer" else of


@cache
def promoted(integer: Integer) -> Term:
    if integer.bits <= 32:
        return UNSIGNED if integer.bits == 32 and not integer.signed else INT
    return unpacked(Term("integer", key=integer))


@cache
def common(left: Integer, right: Integer) -> Term:
    """The type in which arithmetic on two integers is done."""
    both = promoted(left), promoted(right)
    chosen = max(both, key=lambda each: (each.key.bits, not each.key.signed))
    is_long_long = LONG_LONG in both or UNSIGNED_LONG_LONG in both
    return _integer(64, chosen.key.signed, "long long") if is_long_long else chosen


def converted(term: Term, target: Integer, source: Integer | None = None) -> Term:
    """A value after conversion. See `fitted`."""
    if isinstance(term, Const):
        return Const(target.wrap(term.value))
    if target.name == "bool":
        return truth(term)
    if term.op == "select" and all(isinstance(arm, Const) for arm in term.args[1:]):
        return select(term.args[0], *(converted(arm, target) for arm in term.args[1:]))
    if source and source.bits < target.bits:
        term = exact(term, source)
    if target.bits in (32, 64):
        return fitted(term.args[0] if term.op in WRAPS and term.args[1].key >= target.bits else term, target)
    return term if is_bounded(term) and usual(term).is_within(target.values) else _wrapped(term, target)


def fitted(term: Term, integer: Integer) -> Term:
    """A run-time value in a type of 32 or 64 bits, wrapped if ordinary inputs take it past the type's limits.

    An unsigned one may stay below zero, so that `threadIdx.x - 128` is still a plain difference when it becomes an
    `int`. `exact` gives its value where that matters.
    """
    low, high = usual(term)
    return term if -(1 << integer.bits - 1) <= low and high <= integer.values.high else _wrapped(term, integer)


def exact(term: Term, integer: Integer) -> Term:
    """The very number that a term of this type stands for."""
    if isinstance(term, Const):
        return Const(integer.wrap(term.value))
    return _wrapped(term, integer) if not integer.signed and _may_be_negative(term) else term


def _may_be_negative(term: Term) -> bool:
    if usual(term).low < 0 or is_bounded(term):
        return usual(term).low < 0
    if term.op == "-":  # but `a + b - 1` is the usual way to round up
        return not (term.args[0].op == "+" and term.args[1] is ONE)
    return any(isinstance(each, Const) and each.value < 0 for each in addends(term))


def _wrapped(term: Term, integer: Integer) -> Term:
    return apply("signed" if integer.signed else "unsigned", term, Const(integer.bits))
