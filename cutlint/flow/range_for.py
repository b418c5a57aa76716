"""What the length of a range-based `for` depends on."""

from __future__ import annotations

from cutlint.flow import call_sites, lookup, tree
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.scopes import Scope
from cutlint.flow.store import Value
from cutlint.values import terms

_ENDS = ("begin", "end")


def ends(run: Machine, node: tree.Ends, scope: Scope) -> Value:
    """A class says where its range starts and ends. Any other range that has a name is taken for an array."""
    if not (run.is_device or node.is_temporary):
        return NOTHING
    mark = run.mark()
    whole = run.evaluate(node.range, scope)
    found = [whole] if node.is_temporary else []
    if run.is_device and whole.type.op == "class" and all(lookup.member(run, whole.type, name) for name in _ENDS):
        found = [call_sites.on_object(run, whole, CallSite(node.span, name, [], [], scope)) for name in _ENDS]
    run.go_back(mark)
    return Value(terms.tuple_of(*(each.term for each in found)))
