"""Namespaces that macros open and close, such as `LIB_NAMESPACE_BEGIN` and `NAMESPACE_END(lib)`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from cutlint.syntax import prepass
from cutlint.syntax.annotations import Macros
from cutlint.syntax.directives import Macro

_OPENS = re.compile(r"(?:\s*(?:inline\s+)?namespace\b[^{};]*\{)+[^{}]*")
_LINKAGE = re.compile(r'\s*extern\s*"[^"]*"\s*\{\s*')
_NAMED = re.compile(r"(inline\s+)?namespace\b([^{]*)")
_WRITTEN = re.compile(rb'(?:\b(?:inline\s+)?namespace\b[\w:\s]*+|\bextern\s*"[^"]*"\s*)?\{|\}')
_PRAGMA = re.compile(r"(?:_Pragma|__pragma|__attribute__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_USE = re.compile(r"(\w+)(?:\s*\(([^()]*)\))?")
_ARGUMENTS = re.compile(rb"[ \t]*\([^(){};]*\)")
_ONLY_FORWARDS = re.compile(r"[\w\s(),]+")
_MOST_FORWARDS = 4  # from one macro to the next
_MOST_CHARACTERS = 1000


class Namespace(NamedTuple):
    """A macro supplies `opening`, `closing` or both. An unnamed or inline namespace has the name ""."""

    opening: prepass.Extent
    closing: prepass.Extent
    name: str
    is_linkage: bool  # it is `extern "C"`

    def written_in(self, code: bytes) -> list[int]:
        """The offsets of its braces that no macro supplies."""
        return [end - 1 for _, end in (self.opening, self.closing) if code[end - 1] in b"{}"]


def among(words: Iterable[bytes], macros: Macros) -> list[bytes]:
    """The macros that may open or close one."""
    return [word for word in words if _has_a_lone_brace(word.decode(), macros, _MOST_FORWARDS)]


def _has_a_lone_brace(name: str, macros: Macros, depth: int) -> bool:
    bodies = [macro.body for macro in macros(name)] if depth else []
    named = {word for each in bodies if _ONLY_FORWARDS.fullmatch(each) for word in re.findall(r"\w+", each)}
    is_lone = any(each.count("{") != each.count("}") for each in bodies)
    return is_lone or any(_has_a_lone_brace(each, macros, depth - 1) for each in named)


def found_in(code: bytes, words: Iterable[bytes], macros: Macros) -> list[Namespace]:
    """In the order of their starts. A written brace pairs with a macro's only if all of the file's then balance."""
    uses = ((use, code[use[0] : use[1]].decode(errors="replace")) for use in _uses(code, words))
    made = [(use, _PRAGMA.sub(" ", _expanded(text, macros, _MOST_FORWARDS))) for use, text in uses]
    written = [(each.span(), each[0].decode(errors="replace")) for each in _WRITTEN.finditer(code)]
    found, opened, is_balanced = [], [], True
    for extent, head in (each for use, text in sorted(made + written) for each in _levels(use, text)):
        if head is not None:
            opened.append((extent, head))
        elif not opened:
            is_balanced = False
        elif (start := opened.pop())[1]:
            found.append(Namespace(start[0], extent, _name(start[1]), bool(_LINKAGE.fullmatch(start[1]))))
    most_written = 1 if is_balanced and not opened else 0
    return sorted(each for each in found if len(each.written_in(code)) <= most_written)


def _levels(use: prepass.Extent, text: str) -> Iterator[tuple[prepass.Extent, str | None]]:
    """Each lone brace with its own part of the use. The head is None for `}`, and empty for a loop or a switch."""
    count = text.count("{") - text.count("}")
    is_namespace = _OPENS.fullmatch(text) or _LINKAGE.fullmatch(text)
    heads = re.findall(r"[^{]*\{", text) if is_namespace else ["" if count > 0 else None] * abs(count)
    cuts = [*range(*use)[: len(heads)], use[1]]
    return zip(pairwise(cuts), heads, strict=False)


def _name(head: str) -> str:
    named = _NAMED.search(head)
    return "".join(named[2].split()) if named and not named[1] else ""


def _uses(code: bytes, words: Iterable[bytes]) -> Iterator[prepass.Extent]:
    for word in words:
        for at in prepass.each_place(code, word):
            arguments = _ARGUMENTS.match(code, at + len(word))
            yield at, arguments.end() if arguments else at + len(word)


def _size(macro: Macro) -> tuple[int, int]:
    """Braces come first, so that a macro that opens and one that closes are taken from the same build."""
    return abs(macro.body.count("{") - macro.body.count("}")), len(macro.body)


def _expanded(text: str, macros: Macros, depth: int) -> str:
    """Of several definitions the simplest counts. The others add the namespace of a version, or of a wrapper."""

    def body(use: re.Match[str]) -> str:
        macro = min(macros(use[1]), key=_size, default=None)
        if macro is None:
            return use[0]
        given = dict(zip(macro.parameters or (), (use[2] or "").split(","), strict=False))
        return _expanded(re.sub(r"\w+", lambda word: given.get(word[0], word[0]), macro.body), macros, depth - 1)

    return _USE.sub(body, text) if depth and len(text) < _MOST_CHARACTERS else text
