"""Objects in shared memory that a class's own code copies. It may touch only some of their members."""

from __future__ import annotations

from cutlint.cxx import types
from cutlint.flow import lookup, templates
from cutlint.flow.machine import Machine
from cutlint.values.terms import Symbol, Term


def may_be_read_in_part(run: Machine, of: Term) -> bool:
    """Whether a class defines a copy constructor or a conversion, for which a load of an object may stand."""
    return of in _taken(run, of, of.key.definition.name) or any(run.unit.conversions(of.key.definition))


def has_an_assignment(run: Machine, of: Term, source: Term) -> bool:
    """Whether a class defines `operator=` for a type. A template is never the one that copies."""
    taken = _taken(run, of, "operator=") if of.op == "class" and source is not types.UNKNOWN else []
    return source in taken or (source is not of and any(isinstance(each, Symbol) for each in taken))


def _taken(run: Machine, of: Term, name: str) -> list[Term]:
    """The types of the first parameters of a class's functions that have a body."""
    scope = templates.class_scope(run, of)
    if (_taken, name) not in scope.memo:
        found = lookup.own_functions(run, scope, name)
        defined = [each for each in found if each.function.extent and each.function.parameters]
        with run.apart():
            scope.memo[_taken, name] = [run.type_of(each.function.parameters[0].type, each.scope) for each in defined]
    taken: list[Term] = scope.memo[_taken, name]
    return taken
