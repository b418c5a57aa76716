"""Turns the tree of a body into the tables of its `Instantiation`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from cutlint.cxx.deep import libclang as c
from cutlint.cxx.deep.classes import Classes
from cutlint.cxx.deep.libclang import Cursor, api
from cutlint.cxx.deep.oracle import ClassType, Extent, Instantiation
from cutlint.cxx.deep.tree import Node, is_name_of

_LITERAL = re.compile(rb"\d[\w']*|true|false|'.{1,4}'")
_Fact = TypeVar("_Fact")


class Facts:
    """What one body says at each extent.

    A macro or a pack expansion puts several expressions at one extent. So those with nothing to say are noted too, as
    None, and an extent keeps its fact only if all agree.
    """

    def __init__(
        self, text: bytes, instantiation_of: Callable[[Cursor], Instantiation | None], classes: Classes
    ) -> None:
        self._text, self._instantiation_of, self._class_of = text, instantiation_of, classes.of
        self.classes: dict[int, ClassType] = {}
        self._values: list[tuple[Extent, int | None]] = []
        self._callees: list[tuple[Extent, Instantiation | None]] = []
        self.broken: list[Extent] = []
        self.names_a_kernel = False

    def values(self) -> dict[Extent, int]:
        return _agreed(self._values)

    def callees(self) -> dict[Extent, Instantiation]:
        return _agreed(self._callees)

    def add(self, node: Node, parent: Node | None = None) -> None:
        callee = self._add_callee(node, parent)
        if node.is_broken and node.extent:
            self.broken.append(node.extent)
        if node.kind == c.VARIABLE and (found := self._class_of(node.cursor)):
            self.classes[c.place(api.getCursorLocation(node.cursor))[1]] = found
        if node.kind in c.EXPRESSIONS and node.extent:
            # A function that returns `Int<N>` can do anything besides, so its call is no constant.
            is_value = node.value is not None and not (callee and _has_class_type(node)) and _is_inside(node, parent)
            if not _LITERAL.fullmatch(self._text, *node.extent):
                self._values.append((node.extent, node.value if is_value else None))
            if is_value:
                self._add_calls_within(node)
                return
        for part in node.parts:
            self.add(part, node)

    def _add_calls_within(self, node: Node) -> None:
        for part in node.parts:
            self._add_callee(part, node)
            self._add_calls_within(part)

    def _add_callee(self, node: Node, parent: Node | None) -> Instantiation | None:
        function = _call_operator(node.cursor) if node.kind == c.LAMBDA else node.target
        if function is None and node.kind != c.CALL:
            return None
        callee = None if function is None else self._instantiation_of(function)
        is_called = parent and parent.kind == c.CALL and parent.target and is_name_of(node, parent.target)
        if callee and callee.is_kernel:
            self.names_a_kernel = True
        elif is_called or node.kind == c.MEMBER:
            return None
        if extent := _name_of_constructed(node, parent) or node.extent:
            self._callees.append((extent, callee))
        return callee


def _agreed(facts: Iterable[tuple[Extent, _Fact | None]]) -> dict[Extent, _Fact]:
    found: dict[Extent, _Fact | None] = {}
    for extent, fact in facts:
        if found.setdefault(extent, fact) != fact:
            found[extent] = None
    return {extent: fact for extent, fact in found.items() if fact is not None}


def _has_class_type(node: Node) -> bool:
    is_call = node.target is not None and node.target.kind != c.CONSTRUCTOR
    return is_call and api.getCanonicalType(api.getCursorType(node.cursor)).kind == c.RECORD_TYPE


def _is_inside(node: Node, parent: Node | None) -> bool:
    """False for a part of a macro's body, which has the extent of the macro's whole use."""
    if parent is None or parent.extent is None or node.extent is None:
        return True
    return node.extent != parent.extent and parent.extent[0] <= node.extent[0] and node.extent[1] <= parent.extent[1]


def _name_of_constructed(node: Node, parent: Node | None) -> Extent | None:
    """The extent of `x`, if a node is the call of the constructor in `T x(a)`, `T x{a}` or `T x`."""
    if parent is None or parent.kind != c.VARIABLE or node.kind != c.CALL or node.extent is None:
        return None
    start = c.place(api.getCursorLocation(parent.cursor))[1]
    return (start, start + len(c.spelling(parent.cursor).encode())) if start == node.extent[0] else None


def _call_operator(expression: Cursor) -> Cursor | None:
    """That of a lambda. A generic lambda has only a template, whose instantiations its calls lead to."""
    members = c.children(api.getTypeDeclaration(api.getCursorType(expression)))
    return next((member for member in members if member.kind == c.METHOD and c.spelling(member) == "operator()"), None)
