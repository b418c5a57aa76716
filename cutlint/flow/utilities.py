"""The helpers of the standard library and of CuTe that write to their arguments, or hand out references to them."""

from __future__ import annotations

from cutlint.cxx import types
from cutlint.flow import arithmetic, memory
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.store import Ref, Value
from cutlint.syntax.source import Span
from cutlint.values.terms import ONE, ZERO, Const, Term

TIED = Term("library", key="tie")  # the type of a tuple of references, which are its value's `items`
_POINTER_HELPERS = frozenset([
    "addressof", "begin", "data", "next", "launder", "bit_cast", "assume_aligned", "__builtin_assume_aligned",
    "__cvta_shared_to_generic",
])  # fmt: skip


def call(run: Machine, site: CallSite) -> Value | None:
    given = site.arguments
    if site.name in ("tie", "forward_as_tuple") and not site.candidates:
        return Value(run.opaque(TIED, "tie()", *(each.term for each in given)), TIED, items=given)
    if site.name == "get" and len(given) == 1 and site.template and isinstance(site.template[0].term, Const):
        return referent(run, given[0], site.template[0].term.value)
    if site.name in _POINTER_HELPERS and given and not site.candidates:
        return _pointer(run, site)
    if site.name not in ("swap", "exchange") or len(given) != 2 or site.candidates:
        return None
    first, second = given
    for each in given[: 1 if site.name == "exchange" else 2]:
        if each.address and memory.is_shared(each.address):
            memory.note_access(run, site.span, None, each, is_store=True)
    memory.store(run, first, run.convert(second, first.type, site.span))
    if site.name == "exchange":
        return Value(first.term, first.type)
    memory.store(run, second, first)
    return NOTHING


def _pointer(run: Machine, site: CallSite) -> Value | None:
    """Another way to write a pointer into shared memory."""
    first, *rest = site.arguments
    if site.name == "addressof":
        return memory.address_of(memory.only_named(run, first)) if memory.is_shared(first.address or ZERO) else None
    start = memory.as_plain_array(run, first) or first
    if site.name == "__cvta_shared_to_generic":
        start = Value(start.term, types.pointer(types.VOID))
    if not memory.points_into_shared_memory(start):
        return None
    of = site.template[0].term if site.name == "bit_cast" and site.template else types.pointer(start.type.args[0])
    pointer = Value(start.term, of)
    return arithmetic.binary(run, "+", pointer, (*rest, Value(ONE, types.INT))[0]) if site.name == "next" else pointer


def referent(run: Machine, tied: Value, position: int) -> Value | None:
    """What an element of a tuple of references stands for now."""
    if tied.type is not TIED or not tied.items or not 0 <= position < len(tied.items):
        return None
    found = tied.items[position]
    return run.at(found.place, found.type) if isinstance(found.place, Ref) else found


def assign_tied(run: Machine, tied: Value, value: Value, span: Span) -> None:
    """`tie(a, b) = value`."""
    parts = [memory.part_of(run, value, str(at), types.UNKNOWN) for at in range(len(tied.items or []))]
    for target, part in zip(tied.items or [], parts, strict=True):
        memory.store(run, target, run.convert(part, target.type, span))
