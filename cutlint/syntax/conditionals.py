"""Reads a file's directives from the top: which `#if`s are open, and what is known of the macros."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from cutlint.syntax.conditions import Known, holds
from cutlint.syntax.directives import asked_for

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

    def about(self, name: str) -> Known | None:
        """What holds of a macro here, as `Included` tells it."""
        if name in self._known:
            return {name: self._known[name]}
        if name in self._changed:
            return {}
        answers = [(found, around) for at, around in self._includes if (found := self._included(at, name)) is not None]
        if not answers:
            return None
        found = answers[-1][0]
        # The last `#include` may only repeat a guarded header, so one that says otherwise leaves the macro open.
        is_agreed = all(each == found for each, _ in answers) and None not in found.values()
        return found if is_agreed and any(around <= self._unsure() for _, around in answers) else {}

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
    guard: int | None  # the offset of the include guard's `#define`
    is_guarded: bool  # by that, or by `#pragma once`


def read(masked: bytes, defines: Mapping[str, str], included: Included) -> Reading:
    """An include guard is left open: what is inside it holds after every `#include` of the file."""
    listed, live, state = list(directives(masked)), set(), Conditionals(defines, included)
    guard = _guard(listed, masked)
    is_only_a_default = guard and listed[-2] is guard
    for directive in listed[:-1] if guard and not is_only_a_default else listed:
        if directive.name in ("define", "include") and not state.is_ruled_out:
            live.add(directive.start)
        state.read(directive)
    has_pragma = any(each.name == "pragma" and each.text.strip() == "once" for each in listed)
    return Reading(live, state, guard.start if guard else None, has_pragma or bool(guard))


def _guard(listed: list[Directive], masked: bytes) -> Directive | None:
    """The `#define` that starts an `#ifndef` for its macro, if that goes on to the end of the file."""
    rest = [each for each in listed if each.name not in ("include", "pragma")]
    if len(rest) < 3 or masked[rest[-1].end :].strip():
        return None
    test, define, *inside, last = rest
    name, *body = define.text.split() or [""]
    is_asked = asked_for(_PREFIXES.get(test.name, "") + test.text, True) == (name, True)
    depths = accumulate(each.name.startswith("if") - (each.name == "endif") for each in inside)
    is_whole = all(depth >= each.name.startswith("el") for each, depth in zip(inside, depths, strict=True))
    is_guard = is_asked and is_whole and (define.name, last.name) == ("define", "endif") and body in ([], ["1"])
    return define if is_guard else None
