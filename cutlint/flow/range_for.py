"""The length and the elements of a range-based `for`."""

from __future__ import annotations

from cutlint.cxx import types
from cutlint.flow import call_sites, lookup, memory, tree
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.scopes import Scope
from cutlint.flow.store import Value
from cutlint.values import terms, witness
from cutlint.values.terms import ONE, Term, apply

_ENDS = ("begin", "end")


def goes_on(run: Machine, node: tree.Ends, scope: Scope) -> Value:
    """An array in device code has one trip for each element. Of other ranges, only what they depend on is known."""
    mark = run.mark()
    whole = run.evaluate(node.range, scope) if run.is_device or node.is_temporary else NOTHING
    length, ends = _length(run, whole), _ends(run, node, whole, scope)
    run.go_back(mark)
    if length is None:
        return Value(run.opaque(node, node.span.text[:60] if node.span.end - node.span.start < 400 else "(…)", ends))
    assert run.loop
    run.loop.iteration.last = apply("-", length, ONE)
    return Value(apply("<", run.loop.iteration, length), types.BOOL)


def element(run: Machine, node: tree.Element, scope: Scope) -> Value:
    assert run.loop
    if run.loop.iteration.last is None:
        return run.evaluate(node.some, scope)
    return run.evaluate(
        tree.Index(node.span, node.range, tree.Literal(node.span, run.loop.iteration, types.INT)), scope
    )


def _length(run: Machine, whole: Value) -> Term | None:
    whole = memory.as_plain_array(run, whole) or whole
    extent = whole.type.args[1:2] if run.is_device and whole.type.op == "array" else ()
    return next(filter(witness.is_fixed, extent), None)


def _ends(run: Machine, node: tree.Ends, whole: Value, scope: Scope) -> Term:
    """A class says where its range starts and ends. Any other range that has a name is taken for an array."""
    found = [whole] if node.is_temporary else []
    if run.is_device and whole.type.op == "class" and all(lookup.member(run, whole.type, name) for name in _ENDS):
        found = [call_sites.on_object(run, whole, CallSite(node.span, name, [], [], scope)) for name in _ENDS]
    return terms.tuple_of(*(each.term for each in found))
