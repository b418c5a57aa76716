"""A function's `__shared__` variables."""

from __future__ import annotations

from copy import copy

from cutlint.cxx import types
from cutlint.flow import lookup, traits, tree
from cutlint.flow.machine import Machine
from cutlint.flow.store import Value
from cutlint.values import terms
from cutlint.values.terms import FALSE, Term


def declared(run: Machine, node: tree.Variable, of: Term) -> Value:
    found = lookup.in_shared_memory(node if node.is_extern else _of_this_instance(run, node), of)
    if isinstance(found.place, Term) and not node.is_extern:
        run.shared[found.place] = of
    return found


def _of_this_instance(run: Machine, node: tree.Variable) -> tree.Variable:
    """Each instance of a function template has its own."""
    frame = next((each for each in run.frame.outward() if each.function.item), run.frame)
    around, bindings = frame.instance or (None, {})
    given = (getattr(around, "type", types.VOID), *bindings.values())
    known = run.shared_by_instance.setdefault(node, {})
    alike = (each for other, each in known.items() if not any(map(_are_unlike, given, other)))
    return next(alike, None) or known.setdefault(given, copy(node) if known else node)


def _are_unlike(first: Term, second: Term) -> bool:
    """Two lambdas are, and so are types that are known by different names alone. Others that may be equal are not."""
    if first.op == second.op == "closure":
        return first.key.function is not second.key.function
    names = [getattr(each, "name", each.key) for each in (first, second) if _is_only_named(each)]
    return len(set(names)) == 2 or traits.same(first, second) is FALSE


def _is_only_named(of: Term) -> bool:
    return of.op == "library" or (isinstance(of, terms.Symbol) and of.is_a("undeclared"))
