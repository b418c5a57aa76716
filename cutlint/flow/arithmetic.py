"""Operators on integers and pointers, with C++'s conversions."""

from __future__ import annotations

from cutlint.cxx import types
from cutlint.flow import aliases, layout
from cutlint.flow.machine import Machine
from cutlint.flow.store import NO_ORIGIN, Origin, Value
from cutlint.values import terms
from cutlint.values.terms import BINARY, NEGATED, ZERO, Const, Symbol, Term, apply

_SIGN_MATTERS = frozenset([*NEGATED, "/", "%", ">>"])
_SHIFTS = ("<<", ">>")
_QUOTIENT = "a quotient of integers"
_FIRST_USER = "FirstUserBarrier"


def binary(run: Machine, op: str, left: Value, right: Value) -> Value:
    if op not in BINARY:
        return Value(run.opaque(op, f"operator{op}()", left.term, right.term))
    is_test = op in NEGATED
    if "builtin" in (left.type.op, right.type.op):  # floating point
        return _of_floats(run, op, left, right)
    if op in ("+", "-") and (moved := _pointer_arithmetic(run, op, left, right)):
        return moved
    first, second = types.integer_of(left.type), types.integer_of(right.type)
    of: Term = types.UNKNOWN
    a, b = left.term, right.term
    if first and second:
        of = types.promoted(first) if op in _SHIFTS else types.common(first, second)
        a, b = _as(a, first, of.key, op), b if op in _SHIFTS else _as(b, second, of.key, op)
    term = apply(op, a, b)
    if of.op == "integer" and not is_test:
        term = _wrapped(run, op, term, of.key, b) if isinstance(term, Const) else types.fitted(term, of.key)
    origin = _origin(op, left, right) if op in ("+", "-") else NO_ORIGIN
    return Value(term, types.BOOL if is_test else of, origin=origin)


def _of_floats(run: Machine, op: str, left: Value, right: Value) -> Value:
    """Nothing is known of them, but for `i < n / 32.f`, with which kernels round up."""
    of = types.floating(left.type, right.type)
    is_integer, made = types.integer_of(left.type) is not None, right.term
    if is_integer and op in NEGATED and isinstance(made, Symbol) and made.key == ("opaque", _QUOTIENT):
        return Value(apply(op, apply("*", left.term, made.inputs[1]), made.inputs[0]), types.BOOL)
    if (
        is_integer
        and op == "/"
        and isinstance(made, Symbol)
        and made.is_a("float")
        and made.inputs not in ((), (ZERO,))
    ):
        return Value(run.opaque(_QUOTIENT, "(…)", left.term, *made.inputs), of)
    made = run.opaque(op, f"operator{op}()", left.term, right.term)
    return Value(terms.truth(made), types.BOOL) if op in NEGATED else Value(made, of)


def _as(term: Term, own: types.Integer, common: types.Integer, op: str) -> Term:
    """An operand in the common type."""
    if isinstance(term, Const):
        return Const(common.wrap(term.value)) if op in _SIGN_MATTERS or term.value > 0 else term
    term = term if own == common else types.converted(term, common, own)
    return types.exact(term, common) if op in _SIGN_MATTERS else term


def _wrapped(run: Machine, op: str, result: Const, integer: types.Integer, right: Term) -> Term:
    is_long_shift = op in _SHIFTS and isinstance(right, Const) and right.value >= integer.bits
    overflows = integer.signed and op != "<<" and integer.wrap(result.value) != result.value
    if is_long_shift or overflows:
        return run.opaque((op, result), "an overflowing constant")
    return Const(integer.wrap(result.value))


def _pointer_arithmetic(run: Machine, op: str, left: Value, right: Value) -> Value | None:
    first, second = types.element_of(left.type), types.element_of(right.type)
    if first and second:
        return Value(apply("/", apply(op, left.term, right.term), layout.size_of(run, first)), types.LONG)
    element, pointer, count = (first, left, right) if first else (second, right, left)
    if element is None:
        return None
    start = aliases.decayed(pointer) or pointer.term
    return Value(apply(op, start, apply("*", count.term, layout.size_of(run, element))), types.pointer(element))


def _origin(op: str, left: Value, right: Value) -> Origin:
    """Of a sum: the origin of the side that looks more like a name than like a number that is added to one."""
    if left.origin is NO_ORIGIN and right.origin is NO_ORIGIN:
        return NO_ORIGIN
    ranks = _rank(left, right), _rank(right, left) if op == "+" else 0
    chosen, other = (left, right) if ranks[0] >= ranks[1] else (right, left)
    return chosen.origin if isinstance(other.term, Const) else chosen.origin._replace(passed=None)


def _rank(value: Value, other: Value) -> int:
    names, definitions, passed = value.origin
    if any(each.is_enumerator and each.declaration.name != _FIRST_USER for each in names):
        return 5 if passed else 4
    if passed and isinstance(other.term, Const) and (isinstance(value.term, Const) or not other.origin.names):
        return 3
    if passed and any(each.declaration.name == _FIRST_USER for each in other.origin.names):
        return 3
    return 2 if names else 1 if definitions or passed else 0


def unary(run: Machine, op: str, operand: Value) -> Value:
    if op == "!":
        return Value(terms.negate(operand.term), types.BOOL)
    if op == "+":
        return binary(run, "+", operand, Value(ZERO, types.INT))
    return binary(run, "-", Value(ZERO if op == "-" else Const(-1), types.INT), operand)
