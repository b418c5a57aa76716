"""The helpers of the standard library and of CuTe that write to their arguments, or hand out references to them."""

from __future__ import annotations

from cutlint.cxx import types
from cutlint.flow import memory
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.store import Value
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.terms import Term

TIED = Term("library", key="tie")  # the type of a tuple of references, which are its value's `items`


def call(run: Machine, site: CallSite) -> Value | None:
    given = site.arguments
    if site.name == "tie":
        return Value(terms.tuple_of(*(each.term for each in given)), TIED, items=given)
    if site.name not in ("swap", "exchange") or len(given) != 2 or site.candidates:
        return None
    first, second = given
    memory.store(run, first, run.convert(second, first.type, site.span))
    if site.name == "exchange":
        return Value(first.term, first.type)
    memory.store(run, second, first)
    return NOTHING


def assign_tied(run: Machine, tied: Value, value: Value, span: Span) -> None:
    """`tie(a, b) = value`."""
    parts = [memory.part_of(run, value, str(at), types.UNKNOWN) for at in range(len(tied.items or []))]
    for target, part in zip(tied.items or [], parts, strict=True):
        memory.store(run, target, run.convert(part, target.type, span))
