"""Runs the destructors of a project's local objects, in which a guard may arrive, release or wait."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cutlint.flow import calls, layout, lookup, templates, tree
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import Candidate, ClassScope
from cutlint.flow.store import Ref, Value
from cutlint.values.terms import Term


class _Destructor(NamedTuple):
    members: tuple[str, ...]  # from the object to the part that it destroys
    candidate: Candidate
    owner: Term


def begin(run: Machine, declaration: tree.Variable, variable: Value) -> None:
    is_own = isinstance(variable.place, Ref) and variable.place.cell.declaration is declaration
    if is_own and not declaration.is_static and _destructors(run, variable.type):
        run.alive.append(variable)


def end(run: Machine, kept: int) -> None:
    """Destroy all but the first few. Every way on from a declaration leaves its block, so each ends on that path."""
    path = run.path
    while len(run.alive) > kept:
        variable = run.alive.pop()
        assert isinstance(variable.place, Ref)
        cell = variable.place.cell
        if cell.declaration and not (run.returned and run.returned.place == variable.place):  # the caller has that one
            for members, candidate, owner in _destructors(run, variable.type):
                run.path = cell.born
                this, name = run.at(Ref(cell, members), owner), candidate.function.name
                site = CallSite(cell.declaration.span, name, [], [], candidate.scope, is_statement=True)
                calls.call(run, site.on(this, owner, (candidate,)))
    run.path = path


def _destructors(run: Machine, of: Term) -> list[_Destructor]:
    if of.op != "class" or of.key.definition.span.source.is_cutlass:
        return []
    scope = templates.class_scope(run, of)
    if _Destructor not in scope.memo:
        scope.memo[_Destructor] = []  # for a class that seems to hold itself
        run.nesting += 1
        scope.memo[_Destructor] = [*_in_order(run, scope)] if run.nesting < lookup.MOST_NESTING else []
        run.nesting -= 1
    found: list[_Destructor] = scope.memo[_Destructor]
    return found


def _in_order(run: Machine, scope: ClassScope) -> Iterator[_Destructor]:
    if own := run.unit.destructor(scope.definition):
        yield _Destructor((), Candidate(own, scope, own), scope.type)
    for field in reversed(layout.own_fields(run, scope)):
        if not field.variable.is_reference and not field.variable.is_in_union:
            for each in _destructors(run, layout.field_type(run, field)):
                yield each._replace(members=(field.variable.name, *each.members))
    for base in reversed(lookup.bases(run, scope)):
        yield from _destructors(run, base)
