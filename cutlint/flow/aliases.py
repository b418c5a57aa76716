"""Expressions that stand for a local variable without being a plain name for it, or for one of its members.

Their place is a term with the op "within". Its operands, if it has any, say when each of its variables is meant.
With none, it is some part of them: a write forgets them, and a read gives a symbol. Both depend on which part it is.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cutlint.flow import fragments
from cutlint.flow.machine import Machine
from cutlint.flow.store import UNION_BYTES, Ref, Value
from cutlint.values import terms
from cutlint.values.terms import UNSET, Symbol, Term


class _Targets(NamedTuple):
    refs: tuple[Ref, ...]
    is_open: bool = False  # it may be none of them
    position: tuple[Term, ...] = ()  # what decides which part of them it is


def within(ref: Ref) -> Term:
    return Term("within", key=ref)


def decayed(array: Value) -> Term | None:
    """The pointer that a local array converts to."""
    ref = array.place
    return within(ref) if array.type.op == "array" and isinstance(ref, Ref) and ref.cell.is_local else None


def one_of(conditions: Sequence[Term], refs: Sequence[Ref], is_open: bool = False) -> Term:
    return Term("within", tuple(conditions), _Targets(tuple(refs), is_open))


def _any_of(refs: Sequence[Ref]) -> Term:
    return within(refs[0]) if len(refs) == 1 else one_of((), refs)


def either(test: Term, yes: Value, no: Value) -> Term | None:
    """The place of `test ? yes : no`, if both are variables."""
    refs = [each.place for each in (yes, no) if isinstance(each.place, Ref) and _is_named(each.place)]
    is_lvalue = len(refs) == 2 and yes.type is no.type and yes.type.op != "array"
    return one_of([test, terms.negate(test)], refs) if is_lvalue else None


def _is_named(ref: Ref) -> bool:
    return ref.cell.declaration is not None or not ref.cell.is_local


def is_within(place: Ref | Term | None) -> bool:
    return isinstance(place, Term) and place.op == "within"


def _refs(place: Term) -> tuple[Ref, ...]:
    return (place.key,) if isinstance(place.key, Ref) else place.key.refs


def variable_of(pointer: Term) -> Ref | None:
    refs = _refs(pointer) if pointer.op in ("address", "within") else ()
    return refs[0] if len(refs) == 1 else None


def _position(place: Term) -> tuple[Term, ...]:
    """The terms that decide which bytes are meant."""
    return () if isinstance(place.key, Ref) else (*place.args, *place.key.position)


def at(place: Term, *position: Term) -> Term:
    """The part of a place that an index or an offset picks."""
    unknown = dict.fromkeys(each for each in (*_position(place), *position) if each.has_symbols)
    return Term("within", key=_Targets(_refs(place), position=tuple(unknown))) if unknown else place


def around(pointer: Term) -> Term:
    """All that a pointer into local variables can reach by arithmetic."""
    is_exact = pointer.op == "address" or pointer.args
    wholes = [*dict.fromkeys(_whole_array(Ref(cell, path[:-1] if is_exact else path)) for cell, path in _refs(pointer))]
    return at(_any_of(wholes), *_position(pointer))


def _is_element(ref: Ref) -> bool:
    return bool(ref.path) and ref.path[-1].isdigit()


def _whole_array(ref: Ref) -> Ref:
    return _whole_array(Ref(ref.cell, ref.path[:-1])) if _is_element(ref) else ref


def read(run: Machine, place: Term, of: Term, *position: Term) -> Value:
    """What is at such a place now. `position` tells apart the parts of a variable."""
    values = [run.read(ref) for ref in _refs(place)]
    if not place.args:
        name = f"a part of {_refs(place)[0].name}"
        element = run.opaque("element", name, *values, *position, *_position(place))
        held = zip(_refs(place), values, strict=True)
        is_own = any(ref.cell.type.op not in ("array", "class") and fragments.is_one(run, each) for ref, each in held)
        return Value(fragments.own(element) if is_own else element, of, place)
    chosen: Term = run.fresh("an element past the first few", *place.args[:1]) if place.key.is_open else UNSET
    for condition, term in reversed([*zip(place.args, values, strict=True)]):
        chosen = terms.select(condition, term, chosen)
    return Value(chosen, of, place)


def part(place: Term, name: str) -> Term:
    """The place of a member."""
    return one_of(place.args, [ref.part(name) for ref in _refs(place)], place.key.is_open) if place.args else place


def write(run: Machine, place: Term, term: Term) -> None:
    if not place.args:
        forget(run, place, term)
    for condition, ref in zip(place.args, _refs(place), strict=False):
        run.write(ref, terms.select(condition, term, run.read(ref)))


def _starts(run: Machine, pointer: Term) -> tuple[Term, ...]:
    """The pointers that one may have come from: by arithmetic, a choice or a loop. `UNSET` is all those to memory."""
    known, pending = run.starts, [pointer]
    while pointer not in known:
        earlier = _earlier(term := pending[-1])
        if missing := [each for each in earlier if each not in known]:
            pending += missing
        else:
            own = term if term.op in ("address", "within") else UNSET
            known[pending.pop()] = (*dict.fromkeys(start for each in earlier for start in known[each]),) or (own,)
    return known[pointer]


def _earlier(pointer: Term) -> tuple[Term, ...]:
    if isinstance(pointer, Symbol):
        return pointer.inputs[:1] if pointer.is_from_a_loop else ()
    return pointer.args[1:] if pointer.op == "select" else pointer.args[:1] if pointer.op in ("+", "-") else ()


def _is_local(pointer: Term) -> bool:
    return pointer.op == "within" or (pointer.op == "address" and pointer.key.cell.is_local)


def pointed_to(run: Machine, base: Term, offset: Term) -> Term | None:
    """The place at an offset from a pointer, if that is sure to be in local variables."""
    starts = _starts(run, base)
    if not all(map(_is_local, starts)):
        return None
    if starts == (base,) and offset is terms.ZERO:
        return base
    places = [around(each) for each in starts]
    refs = [*dict.fromkeys(ref for each in places for ref in _refs(each))]
    return at(_any_of(refs), base, offset, *(term for each in places for term in _position(each)))


def contents(run: Machine, pointer: Term) -> list[Term]:
    """What the variables hold that a pointer can lead into, and what picks the part of them."""
    starts = [each for each in _starts(run, pointer) if each is not UNSET]
    return [term for each in starts for term in (*map(run.read, _refs(each)), *_position(each))]


def forget(run: Machine, pointer: Term, *causes: Term) -> None:
    """Something may have been stored through a pointer: the variables that it can point into are no longer known."""
    for start in _starts(run, pointer):
        if start is not UNSET:
            for ref in dict.fromkeys(map(_whole_array, _refs(start))):
                run.forget(ref, *causes, pointer, *_position(start))


def of_union(run: Machine, whole: Ref, name: str, of: Term) -> Value:
    """A member that shares its bytes with others. It is known until one of them is written to."""
    storage = whole.part(UNION_BYTES)
    held = run.read(storage)
    is_untouched = held is UNSET or (isinstance(held, Symbol) and held.step == UNION_BYTES)
    return Value(run.read(whole.part(name)) if is_untouched else terms.member(held, name), of, within(storage))


def reference(value: Value) -> Term | None:
    """What a reference member holds that is bound to a local variable. Its operand keeps what that depends on."""
    ref = value.place
    is_variable = isinstance(ref, Ref) and ref.cell.is_local and ref.cell.declaration
    return Term("reference", (value.term,), ref) if is_variable else None


def forget_referents(run: Machine, holder: Term, *causes: Term) -> None:
    """An object is handed to code that is not followed, which may write through its reference members."""
    while holder.op == "with":
        holder, held = holder.args
        if held.op == "reference":
            run.forget(held.key, *causes)
