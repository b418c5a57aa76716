"""The modes of a run, and which calls each of them enters."""

from __future__ import annotations

from typing import Literal

from cutlint.cxx import types
from cutlint.flow import tree
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.store import Ref, Value

_TINY = 200
_MOST_HELPERS = 2  # one inside another, in a run of all of a file's host code
_SMALL = 2500  # bytes of a host function that is entered for its value alone


# Which calls a run enters, besides lambdas and `constexpr` functions:
# "device" and "whole host" all, and "own device" and "own host" none;
# "dispatch" those that are handed code, which is enough to learn template arguments, and "host" the small ones too.
# "record" is "device", and keeps the value of each of the function's own expressions.
# "subscripts" enters only small functions, and notes how far each subscript reaches.
# "indices" enters the device functions that give a number.
# "widths" is "device" with the marks of `widths`. "own widths" and "host widths" are "indices" with them.
# "addresses" is "indices" with the notes of `addresses`. It enters the object's methods and what takes a pointer too.
DeviceMode = Literal["device", "own device", "subscripts", "record", "indices", "widths", "own widths", "addresses"]
Mode = DeviceMode | Literal["host", "own host", "dispatch", "whole host", "host widths"]
# These differ in nothing but the calls that they enter.
_ALIKE: list[list[Mode]] = [["device", "indices", "own device"], ["host", "whole host", "dispatch", "own host"]]


def alike(mode: Mode) -> list[Mode]:
    """The other modes that can share its run."""
    return [each for group in _ALIKE if mode in group for each in group if each != mode]


def follows(run: Machine, mode: Mode, function: tree.Function, site: CallSite) -> bool:
    """Device code is followed everywhere. Host code is, where it computes a value or is handed a kernel."""
    if mode in ("own host", "own device"):
        return False
    if mode == "subscripts":
        return function.size < _TINY
    if run.is_scouting:
        return _may_write(function, site)
    if mode == "addresses":
        return _bears_on_addresses(function, site)
    if mode in ("indices", "own widths"):
        return _gives_a_number(function, site)
    if run.is_device or mode == "whole host":
        return True
    is_handed_code = any(each.term.op in ("function", "closure") for each in (*site.arguments, *(site.template or [])))
    if mode == "host widths" and not is_handed_code:
        return run.frame.depth < _MOST_HELPERS and not site.is_statement and _gives_a_number(function, site)
    return is_handed_code or (mode != "dispatch" and function.size < _SMALL)


def _holds_numbers(value: Value) -> bool:
    return value.type.op in ("integer", "enum", "class", "select", "closure") or value.term.op in (
        "address",
        "with",
        "const",
    )


def _may_write(function: tree.Function, site: CallSite) -> bool:
    """Whether a call can change a variable that the evaluator keeps track of."""
    if site.receiver and not function.is_const and not function.is_static:
        return True
    pairs = zip(function.parameters, site.arguments, strict=False)
    return (
        any(
            value.term.op in ("address", "closure")
            or (each.is_reference and not each.is_const and _holds_numbers(value))
            for each, value in pairs
        )
        or function.has_pack
    )


def _gives_a_number(function: tree.Function, site: CallSite) -> bool:
    """Whether a call may compute an index, a role or a count."""
    if function.size < _TINY or function.is_constructor:
        return True
    outputs = zip(function.parameters, site.arguments, strict=False)
    if any(each.is_reference and not each.is_const and types.integer_of(value.type) for each, value in outputs):
        return True
    is_integer = isinstance(function.result, tree.Literal) and function.result.term.op == "integer"
    return not site.is_statement and (is_integer or function.size < _SMALL // 3)


def _bears_on_addresses(function: tree.Function, site: CallSite) -> bool:
    """A functor in a member, such as a permutation, stays a call, so that what it gives can be told from the rest."""
    place = site.receiver.place if site.receiver else None
    if isinstance(place, Ref) and not place.cell.is_local and (not place.path or site.name == "operator()"):
        return not place.path
    return _gives_a_number(function, site) or any(each.type.op == "pointer" for each in site.arguments)
