"""Notes the addresses that a run computes, the pointers that it moves, and how its compile-time flags are spelled."""

from __future__ import annotations

from dataclasses import dataclass

from cutlint.cxx import types
from cutlint.flow import memory, tree
from cutlint.flow.effects import Effect, Frame
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import Scope
from cutlint.flow.store import Ref, Value
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.substitution import assuming
from cutlint.values.terms import ZERO, Symbol, Term, apply
from cutlint.values.witness import is_fixed


@dataclass(slots=True, eq=False)
class Address(Effect):
    """An operation that points to, or reaches, the element at `term`, which is `pointer + offset`."""

    term: Term
    pointer: Term
    offset: Term


@dataclass(slots=True, eq=False)
class Advance(Effect):
    """A variable that may be a pointer is moved by `amount`, however that is written."""

    variable: Ref
    before: Term
    after: Term
    amount: Term


@dataclass(slots=True, eq=False)
class Flag(Effect):
    """An expression that template arguments decide, in words that all of the class's methods can use."""

    holds: Term


def note_value(run: Machine, node: tree.Node, value: Value, scope: Scope) -> None:
    address = value.address or (value.term if _may_point(value.type) else ZERO)
    if address.op in ("+", "-") and isinstance(node, tree.Binary | tree.Index | tree.Unary | tree.Assign):
        run.effects.append(Address(*run.here(node.span), address, *memory.split(address)))
    elif _may_be_a_flag(node, value) and is_at_home(run.frame) and not _names_a_local(node, scope):
        run.effects.append(Flag(*run.here(node.span), terms.truth(value.term)))


def _may_be_a_flag(node: tree.Node, value: Value) -> bool:
    is_test = value.type is types.BOOL or (isinstance(node, tree.Name) and value.type is not types.TYPE)
    return is_test and value.term.has_symbols and is_fixed(value.term)


def is_at_home(frame: Frame) -> bool:
    """Whether a frame runs a method of the class that the run started in, or a lambda in one."""
    first, span = frame.root.function, frame.function.span
    around = [each.function for each in frame.outward() if each.function.item and _holds(each.function, span)]
    return span.source is first.span.source and any(_class_name(each) == _class_name(first) for each in around)


def _holds(function: tree.Function, span: Span) -> bool:
    return function.span == span or (function.extent is not None and function.extent.contains(span))


def _class_name(function: tree.Function) -> str:
    return function.owner[-1].name if function.owner else function.item.block.name if function.item else ""


def _names_a_local(node: tree.Node, scope: Scope) -> bool:
    return any(each and each.variable for each in map(scope.local, tree.names_in(node)))


def note_store(run: Machine, span: Span, target: Value, stored: Term) -> None:
    amount = _added(target.term, stored) if _may_point(target.type) else None
    if isinstance(target.place, Ref) and amount and amount is not ZERO:
        run.effects.append(Advance(*run.here(span), target.place, target.term, stored, amount))


def _may_point(of: Term) -> bool:
    return of.op in ("pointer", "select") or isinstance(of, Symbol)


def _added(before: Term, after: Term, choices: int = 4) -> Term | None:
    """The difference, if one is the other with something added, on each arm of a few nested choices."""
    if after is before:
        return ZERO
    if after.op == "select" and choices:
        test = after.args[0]
        arms = zip((test, terms.negate(test)), after.args[1:], strict=True)
        yes, no = (_added(assuming(before, holds), arm, choices - 1) for holds, arm in arms)
        return terms.select(test, yes, no) if yes and no else None
    earlier = _added(before, after.args[0], choices) if after.op in ("+", "-") else None
    return apply(after.op, earlier, after.args[1]) if earlier else None


def earlier_values(pointer: Term) -> list[Term]:
    """A pointer, and those from which it was stepped, on any path."""
    found: dict[Term, None] = {}
    pending = [pointer]
    while pending:
        if (term := pending.pop()) not in found:
            found[term] = None
            if isinstance(term, Symbol):
                pending += term.inputs[:1] if term.is_from_a_loop else ()
            else:
                pending += term.args[1:] if term.op == "select" else term.args[:1] if term.op in ("+", "-") else ()
    return list(found)


def is_carried_in(term: Term, variable: Ref) -> bool:
    """Whether a term stands for what some trips of a loop have left in a variable."""
    return isinstance(term, Symbol) and term.is_from_a_loop and term.key[2] == variable
