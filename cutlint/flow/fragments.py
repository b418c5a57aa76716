"""Local objects whose stores are not followed. What is read from one is taken to differ between threads."""

from __future__ import annotations

from cutlint.flow import geometry
from cutlint.flow.machine import Machine
from cutlint.values.terms import Symbol, Term

_BLANK = "blank"


def blank(name: str) -> Symbol:
    """A local object or array that was made from nothing."""
    return Symbol("unknown", ("changed", _BLANK, object()), name)


def before_loops(held: Term) -> Term:
    """What a variable held before the loops that are changing it."""
    while isinstance(held, Symbol) and held.is_a("carried"):
        held = held.inputs[0]
    return held


def is_blank(held: Term) -> bool:
    """Whether it was made from nothing, though earlier trips of a loop may have filled it."""
    first = before_loops(held)
    return isinstance(first, Symbol) and first.is_a("changed") and first.key[1] is _BLANK


def is_one(run: Machine, whole: Term) -> bool:
    """One that already depends on the thread needs no more care, and does not count."""
    may_be = whole.has_symbols and not whole.varies and run.is_device and not run.is_constant
    return may_be and run.primitives.is_in_registers(whole)


def own(element: Symbol) -> Symbol:
    """An element of a fragment, as a value that depends on the thread."""
    return Symbol("unknown", ("whole", element), "()", inputs=(element, geometry.THREAD["x"]))
