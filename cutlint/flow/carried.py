"""What a run has learnt of the variables that a loop changes. It spares the loop's later visits a second pass."""

from __future__ import annotations

from collections.abc import Mapping

from cutlint.flow import tree
from cutlint.flow.scopes import Scope
from cutlint.flow.store import Cell, Ref, Value

Members = tuple[str, ...]


class Carried:
    """A variable is kept by the name through which the loop reaches it, since each caller passes its own.

    One that only a lambda from elsewhere can name is kept by its declaration.
    """

    def __init__(self) -> None:
        self._named: dict[tuple[str, Members], None] = {}
        self._declared: dict[tuple[tree.Declaration, Members], None] = {}
        self.miscounted: set[tree.Node] = set()  # the updates of counters that the body changes too

    def learn(self, refs: list[Ref], scope: Scope) -> None:
        places = _places_in(scope) if refs else {}
        for cell, path in refs:
            names = [(name, path[len(whole) :]) for name, whole in places.get(cell, []) if path[: len(whole)] == whole]
            if names:
                self._named[names[0]] = None
            elif cell.declaration:
                self._declared[cell.declaration, path] = None

    def expected(self, scope: Scope, cells: Mapping[tree.Declaration, Cell]) -> list[Ref]:
        wholes = ((_place(scope.local(name)), path) for name, path in self._named)
        named = [Ref(whole.cell, whole.path + path) for whole, path in wholes if whole]
        return [*named, *(Ref(cells[variable], path) for variable, path in self._declared if variable in cells)]


def _place(value: Value | None) -> Ref | None:
    """The variable that a name stands for, or that `this` or a constant pointer points to."""
    place = value and (value.place or value.term.key)
    return place if isinstance(place, Ref) else None


def _places_in(scope: Scope) -> dict[Cell, list[tuple[str, Members]]]:
    visible: dict[str, Value] = {}
    for each in scope.outward():
        visible = each.names | visible
    found: dict[Cell, list[tuple[str, Members]]] = {}
    for name, value in visible.items():
        if place := _place(value):
            found.setdefault(place.cell, []).append((name, place.path))
    return found
