"""Describes a variable's class, so that the evaluator can keep track of an object whose type it could not compute."""

from __future__ import annotations

from cutlint.cxx.deep import libclang as c
from cutlint.cxx.deep.libclang import Cursor, Type, api
from cutlint.cxx.deep.oracle import ClassType
from cutlint.cxx.deep.sources import Files

_MOST_DEPTH = 3  # of template arguments. A collective's go on for pages
_OF_CUTE = ("C", "tuple")


class Classes:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._known: dict[tuple[int, int], ClassType | None] = {}

    def of(self, variable: Cursor) -> ClassType | None:
        """None for CuTe's classes, which are not followed."""
        found = self._described(api.getCursorType(variable), _MOST_DEPTH)
        return found if found and found.path else None

    def _described(self, of: Type, depth: int) -> ClassType | None:
        of = api.getCanonicalType(of)
        if of.kind != c.RECORD_TYPE or not depth:
            return None
        if (of.address, depth) not in self._known:
            self._known[of.address, depth] = self._class(of, depth)
        return self._known[of.address, depth]

    def _class(self, of: Type, depth: int) -> ClassType | None:
        declaration = api.getTypeDeclaration(of)
        name, file = c.spelling(declaration), self._files.of(declaration)
        if not file.is_followed and name not in _OF_CUTE:
            return None
        count = api.Type_getNumTemplateArguments(of)
        arguments = tuple(self._argument(of, declaration, position, depth - 1) for position in range(count))
        parent = api.getCursorSemanticParent(declaration)
        outer = self._described(api.getCursorType(parent), depth) if parent.kind in c.CLASSES else None
        offset = c.place(api.getCursorLocation(declaration))[1]
        return ClassType(name, file.path if file.is_followed else "", offset, arguments, outer)

    def _argument(self, of: Type, declaration: Cursor, position: int, depth: int) -> ClassType | int | None:
        if api.Cursor_getTemplateArgumentKind(declaration, position) == c.INTEGRAL_ARGUMENT:
            value = int(api.Cursor_getTemplateArgumentValue(declaration, position))
            is_true = value == -1 and api.Cursor_getTemplateArgumentUnsignedValue(declaration, position) == 1
            return 1 if is_true else value
        return self._described(api.Type_getTemplateArgumentAsType(of, position), depth)
