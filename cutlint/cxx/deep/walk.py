"""Finds the kernels and launchers of a parsed unit, and follows their calls."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cutlint.cxx.deep import libclang as c
from cutlint.cxx.deep.classes import Classes
from cutlint.cxx.deep.facts import Facts
from cutlint.cxx.deep.libclang import Cursor, api
from cutlint.cxx.deep.oracle import Extent, Instantiation, Oracle
from cutlint.cxx.deep.problems import Problem
from cutlint.cxx.deep.sources import File, Files
from cutlint.cxx.deep.tree import Reader

_LAUNCH_BOUNDS = re.compile(r"launch_bounds\(sizeof\(char ?\[(\d+)\]")  # as prelude.h spells it


class Walk:
    def __init__(self, files: Files, problems: Sequence[Problem]) -> None:
        self._files, self._reader = files, Reader()
        self._classes = Classes(files)
        self._errors: defaultdict[int, set[int]] = defaultdict(set)
        for problem in problems:
            self._errors[problem.file.handle].add(problem.offset)
        self._known: dict[int, Instantiation | None] = {}  # by the address of any declaration of the function
        self._pending: list[tuple[Cursor, File, Extent, Instantiation]] = []
        self._oracle = Oracle()

    def oracle(self) -> Oracle:
        functions = list(self._functions_in(api.getTranslationUnitCursor(self._files.unit)))
        self._follow([function for function in functions if _is_kernel(function)])
        if self._oracle.kernels:
            rest = [function for function in functions if function.declaration not in self._known]
            self._follow([function for function in rest if self._mentions_a_kernel(function)])
        return self._oracle

    def _functions_in(self, scope: Cursor) -> Iterator[Cursor]:
        for cursor in c.children(scope):
            if cursor.kind in c.FUNCTIONS and self._files.of(cursor).is_followed:
                yield cursor
            elif cursor.kind in c.SCOPES and self._files.of(cursor).is_followed:
                yield from self._functions_in(cursor)

    def _mentions_a_kernel(self, function: Cursor) -> bool:
        """A quick search, which spares most functions the full reading. It looks inside lambdas too."""
        found = []

        def look(cursor: Cursor) -> int:
            if cursor.kind == c.NAME and (named := api.getCursorReferenced(cursor)).kind in c.FUNCTIONS:
                known = self._known.get(api.getCursorDefinition(named).declaration)
                if known and known.is_kernel:
                    found.append(known)
                    return c.BREAK
            return c.RECURSE

        c.visit(function, look)
        return bool(found)

    def _follow(self, roots: Sequence[Cursor]) -> None:
        for root in roots:
            if not _is_in_template(root):
                self._instantiation_of(root)
        while self._pending:
            self._fill(*self._pending.pop())

    def _instantiation_of(self, function: Cursor) -> Instantiation | None:
        """A function's entry, which is filled in later, or None if there is no body to point to."""
        if function.declaration not in self._known:
            definition = api.getCursorDefinition(function)
            definition = definition if definition.kind in c.FUNCTIONS else function
            if definition.declaration not in self._known:
                self._known[definition.declaration] = self._begin(definition)
            self._known[function.declaration] = self._known[definition.declaration]
        return self._known[function.declaration]

    def _begin(self, function: Cursor) -> Instantiation | None:
        if not self._files.of(function).is_followed:
            return None
        own_body = _body(function)
        body = own_body or _lost_body(function)
        if body is None:
            return None
        handle, start, end = c.span(body)
        file, is_kernel = self._files[handle], _is_kernel(function)
        found = Instantiation(file.path, start, c.spelling(function), is_kernel)
        if is_kernel:
            found.max_threads = _max_threads(function)
            self._oracle.kernels.append(found)
        if own_body:
            self._pending.append((function, file, (start, end), found))
        else:
            found.broken = [(start, end)]
        # A body that a macro wrote is still read, since a switch macro's lambda leads to the lambda passed to it.
        return found if is_kernel or _is_written_out(found, file) else None

    def _fill(self, function: Cursor, file: File, body: Extent, found: Instantiation) -> None:
        facts = Facts(file.text, self._instantiation_of, self._classes)
        for node in self._reader.read(function, file):
            facts.add(node)
        found.values, found.callees, found.classes = facts.values(), facts.callees(), facts.classes
        # An error does not say in which instantiation it arose, so it counts for all.
        start = c.place(api.getCursorLocation(function))[1] if function.kind == c.CONSTRUCTOR else body[0]
        errors = [(offset, offset + 1) for offset in self._errors[file.handle] if start <= offset < body[1]]
        found.broken = sorted({*facts.broken, *errors})
        if facts.names_a_kernel and not found.is_kernel and _is_written_out(found, file):
            self._oracle.launchers.append(found)


def _is_kernel(function: Cursor) -> bool:
    return any(child.kind == c.GLOBAL_ATTRIBUTE for child in c.children(function))


def _is_written_out(function: Instantiation, file: File) -> bool:
    """False if a macro or the compiler made the body."""
    return file.text.startswith(b"{", function.body)


def _is_in_template(function: Cursor) -> bool:
    """A class template's method that is defined outside of it looks like a plain method."""
    scope = api.getCursorSemanticParent(function)
    while scope.kind in c.CLASSES:
        scope = api.getCursorSemanticParent(scope)
    return scope.kind in c.TEMPLATES


def _body(function: Cursor) -> Cursor | None:
    return next((child for child in c.children(function) if child.kind in c.STATEMENTS), None)


def _lost_body(function: Cursor) -> Cursor | None:
    """The template's body, if an error made clang discard the whole of its instantiation."""
    if not api.isInvalidDeclaration(function):
        return None
    pattern = api.getSpecializedCursorTemplate(function)
    while pattern.kind in c.FUNCTIONS or pattern.kind in c.TEMPLATES:
        if body := _body(api.getCursorDefinition(pattern)):
            return body
        pattern = api.getSpecializedCursorTemplate(pattern)
    return None


def _max_threads(kernel: Cursor) -> int | None:
    bounds = _LAUNCH_BOUNDS.search(c.heading(kernel))
    return int(bounds[1]) or None if bounds else None
