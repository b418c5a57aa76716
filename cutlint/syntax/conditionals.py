"""Reads a file's directives from the top: which `#if`s are open, and what is known of the macros."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from cutlint.syntax.conditions import Known, holds

# What the header of the `#include` at an offset leaves of a macro. None if it has no word on it, and empty if not sure.
Included = Callable[[int, str], Known | None]

_DIRECTIVE = re.compile(rb"#[ \t]*(\w*)((?:[^\\\n]++|\\[ \t]*\n|\\)*+)")
_HEAD = re.compile(r"\s*(\w+)(\()?")
_NAME = re.compile(r"\b(?!defined\b)[A-Za-z_]\w*")
_PREFIXES = {"if": "", "ifdef": "defined ", "ifndef": "!defined "}
_MOST_NAMES = 200  # behind one condition


class Directive(NamedTuple):
    name: str
    text: str
    start: int
    end: int


class Opening(NamedTuple):
    """The start of a branch. `is_taken` is the outcome of its own test, if that is known."""

    start: int
    is_taken: bool | None
    condition: str


def directives(masked: bytes) -> Iterator[Directive]:
    for match in _DIRECTIVE.finditer(masked):
        yield Directive(match[1].decode(), match[2].decode(errors="replace").replace("\\", " "), *match.span())


def _nothing(directive: int, name: str) -> None:
    """For text that is read without its headers."""


class Conditionals:
    """`-D` overrides the file, and the file its headers."""

    def __init__(self, defines: Mapping[str, str], included: Included | None = None) -> None:
        self._defines, self._included = defines, included or _nothing
        self._known: dict[str, str | None] = dict(defines)
        self._changed: set[str] = set()  # in any build
        self._includes: list[tuple[int, set[Opening]]] = []  # each with the branches around it that some builds lack
        self._pushed: list[dict[str, str | None]] = []
        self._groups: list[list[Opening]] = []
        self._states: list[list[dict[str, str | None]]] = []  # of each group: before it, and after each branch

    @property
    def is_ruled_out(self) -> bool:
        """Whether no build has the text that comes next."""
        return any(last.is_taken is False or any(each.is_taken for each in rest) for *rest, last in self._groups)

    def read(self, directive: Directive) -> list[Opening]:
        """Returns the branches of the group that this directive closes."""
        name, text, _, end = directive
        if name.startswith("if"):
            self._states.append([dict(self._known)])
            self._groups.append([self._opening(name, text, end)])
        elif name.startswith(("elif", "else")) and self._groups:
            self._states[-1].append(self._known)
            self._known = dict(self._states[-1][0])
            self._groups[-1].append(self._opening(name.removeprefix("el"), text, end))
        elif name == "endif" and self._groups:
            self._close([each.is_taken for each in self._groups[-1]])
            return self._groups.pop()
        elif name in ("define", "undef", "include", "pragma") and not self.is_ruled_out:
            self._note(directive)
        return []

    def is_guard(self, define: Directive) -> bool:
        """Whether the only open branch is that of an `#ifndef` which starts with this definition of its macro."""
        name, *body = define.text.split() or [""]
        tests = [re.findall(r"!|\w+", each.condition) for group in self._groups for each in group]
        return define.name == "define" and body in ([], ["1"]) and tests == [["!", "defined", name]]

    def about(self, name: str) -> Known | None:
        """What holds of a macro here, as `Included` tells it."""
        if name in self._known:
            return {name: self._known[name]}
        if name in self._changed:
            return {}
        for at, branches in reversed(self._includes):
            if (found := self._included(at, name)) is not None:
                return found if branches <= self._unsure() and None not in found.values() else {}
        return None

    def _unsure(self) -> set[Opening]:
        return {last for *rest, last in self._groups if None in (each.is_taken for each in (*rest, last))}

    def _opening(self, directive: str, text: str, start: int) -> Opening:
        if directive not in _PREFIXES:
            return Opening(start, True, "")
        condition = _PREFIXES[directive] + text
        known: dict[str, str | None] = {}
        names = _NAME.findall(condition)
        for name in names:
            if name not in known and len(known) < _MOST_NAMES:
                known |= self.about(name) or {}
                names += _NAME.findall(known.get(name) or "")
        return Opening(start, holds(condition, known), condition)

    def _note(self, directive: Directive) -> None:
        name, text, start, _ = directive
        head = _HEAD.match(text) if name in ("define", "undef") else None
        if head and head[1] not in self._defines:
            self._known[head[1]] = None if name == "undef" else head[1] if head[2] else text[head.end() :]
            self._changed.add(head[1])
        elif name in ("include", "pragma") and None in self._known.values():  # either may define it again
            self._known = {macro: body for macro, body in self._known.items() if body is not None}
        if name == "pragma" and "push_macro" in text:  # which one is in a string, and so is masked
            self._pushed.append(dict(self._known))
        elif name == "pragma" and "pop_macro" in text and self._pushed:
            self._known = dict(self._known.items() & self._pushed.pop().items())
        elif name == "include":
            self._includes.append((start, self._unsure()))

    def _close(self, taken: list[bool | None]) -> None:
        """Keep what all the branches that may have been taken agree on."""
        before, *ends = [*self._states.pop(), self._known]
        outcomes = [*taken, True]
        ways = zip([*ends, before], outcomes[: outcomes.index(True) + 1], strict=False)
        first, *others = (end for end, is_taken in ways if is_taken is not False)
        for other in others:
            first = dict(first.items() & other.items())
        self._known = first


class Reading(NamedTuple):
    """`live` has the offsets of the `#define`s and `#include`s that some build has. `end` is the state after them."""

    live: set[int]
    end: Conditionals


def read(masked: bytes, defines: Mapping[str, str], included: Included) -> Reading:
    """An include guard is left open: what is inside it holds after every `#include` of the file."""
    found = Reading(set(), Conditionals(defines, included))
    listed = [each for each in directives(masked) if each.name != "pragma" or each.text.strip() != "once"]
    last_endif = listed[-1] if len(listed) > 3 and listed[-1].name == "endif" else None  # 3 are only a default
    for directive in listed:
        if directive.name in ("define", "include") and not found.end.is_ruled_out:
            found.live.add(directive.start)
        if directive is not last_endif or not found.end.is_guard(listed[1]):
            found.end.read(directive)
    return found
