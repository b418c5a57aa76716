"""C++ types, as terms, so that a type can depend on a template argument as a number can. Integer conversions."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from cutlint.values.terms import Const, Symbol, Term, apply, select, truth


class Integer(NamedTuple):
    """An integer type, as on the 64-bit Linux hosts that CUDA code is written for."""

    name: str
    bits: int
    signed: bool

    def wrap(self, value: int) -> int:
        if self.name == "bool":
            return int(value != 0)
        value %= 1 << self.bits
        return value - (1 << self.bits) if self.signed and value >> (self.bits - 1) else value


def _integer(bits: int, signed: bool) -> Term:
    name = {8: "char", 16: "short", 32: "int", 64: "long"}[bits]
    return Term("integer", key=Integer(name if signed else f"unsigned {name}", bits, signed))


BOOL = Term("integer", key=Integer("bool", 8, False))
INT, UNSIGNED, LONG, SIZE = _integer(32, True), _integer(32, False), _integer(64, True), _integer(64, False)
UNKNOWN = Symbol("unknown", "type", "an unknown type")
TYPE = Term("kind", key="a type")  # the type of an expression that names a type
VOID, FLOAT, DOUBLE = (Term("builtin", key=name) for name in ("void", "float", "double"))
DIM3 = Term("library", key="dim3")
OPS = frozenset(["integer", "builtin", "pointer", "array", "enum", "class", "library"])

_KEYWORDS = re.compile(r"(?:(?:unsigned|signed|long|short|int|char)\s*)+")
_FIXED_WIDTH = re.compile(r"(u?)int(8|16|32|64)_t")
_ALIASES = {
    "bool": BOOL, "size_t": SIZE, "uintptr_t": SIZE, "uint": UNSIGNED,
    "ssize_t": LONG, "ptrdiff_t": LONG, "intptr_t": LONG, "byte": _integer(8, False),
}  # fmt: skip
_BUILTIN_NAMES = {
    1: "void __nv_fp8_e4m3 __nv_fp8_e5m2 float_e4m3_t float_e5m2_t",
    2: "half __half nv_half nv_bfloat16 __nv_bfloat16 half_t bfloat16_t",
    4: "float half2 __half2 nv_bfloat162 __nv_bfloat162 tfloat32_t",
    8: "double float2 int2 uint2",
    16: "float4 int4 uint4 double2 uint128_t",
}
BUILTIN_SIZES = {name: size for size, names in _BUILTIN_NAMES.items() for name in names.split()}
_SAME = {"__half": "half", "nv_half": "half", "__nv_bfloat16": "nv_bfloat16"}
_LITERAL = re.compile(r"(0x[0-9a-f]+|0b[01]+|[1-9]\d*|0[0-7]*)([ulz]*)")


@cache
def builtin(spelled: str) -> Term | None:
    """The type that keywords or a standard name spell."""
    if fixed := _FIXED_WIDTH.fullmatch(spelled):
        return _integer(int(fixed[2]), not fixed[1])
    if _KEYWORDS.fullmatch(spelled):
        bits = 8 if "char" in spelled else 16 if "short" in spelled else 64 if "long" in spelled else 32
        return _integer(bits, "unsigned" not in spelled)
    return Term("builtin", key=_SAME.get(spelled, spelled)) if spelled in BUILTIN_SIZES else _ALIASES.get(spelled)


def literal(spelled: str) -> tuple[int, Term] | None:
    """The value and the type of an integer literal."""
    match = _LITERAL.fullmatch(spelled.lower().replace("'", "")) if len(spelled) < 90 else None
    if match is None:
        return None
    digits, suffix = match.groups()
    value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
    for candidate in (LONG, SIZE) if suffix.strip("u") else (INT, UNSIGNED, LONG, SIZE):
        is_allowed = "u" not in suffix if candidate.key.signed else "u" in suffix or digits[0] == "0"
        if is_allowed and candidate.key.wrap(value) == value:
            return value, candidate
    return None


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


def promoted(integer: Integer) -> Term:
    return INT if integer.bits < 32 else Term("integer", key=integer)


@cache
def common(left: Integer, right: Integer) -> Term:
    """The type in which arithmetic on two integers is done."""
    return max(promoted(left), promoted(right), key=lambda each: (each.key.bits, not each.key.signed))


def converted(term: Term, integer: Integer) -> Term:
    """A value after conversion. A run-time value is taken to fit into 32 bits and more."""
    if isinstance(term, Const):
        return Const(integer.wrap(term.value))
    if integer.name == "bool":
        return truth(term)
    if term.op == "select" and all(isinstance(arm, Const) for arm in term.args[1:]):
        return select(term.args[0], converted(term.args[1], integer), converted(term.args[2], integer))
    if integer.bits >= 32:
        return term
    half = Const(integer.signed << integer.bits - 1)
    return apply("-", apply("unsigned", apply("+", term, half), Const(integer.bits)), half)
