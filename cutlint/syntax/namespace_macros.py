"""Namespaces that macros open and close, such as `LIB_NAMESPACE_BEGIN` and `NAMESPACE_END(lib)`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cutlint.syntax import prepass
from cutlint.syntax.annotations import Macros

_OPENS = re.compile(r"(?:\s*(?:inline\s+)?namespace\b[^{};]*\{)+\s*")
_CLOSES = re.compile(r"\s*\}[\s};]*")
_NAMED = re.compile(r"(inline\s+)?namespace\b([^{]*)")
_PRAGMA = re.compile(r'_Pragma\s*\(\s*"(?:[^"\\]|\\.)*"\s*\)')
_USE = re.compile(r"(\w+)(?:\s*\(([^()]*)\))?")
_ARGUMENTS = re.compile(rb"[ \t]*\([^(){};]*\)")
_STARTS = re.compile(r"(?:inline\s+)?namespace\b|\}|_Pragma\b|(\w+)")
_MOST_FORWARDS = 4  # from one macro to the next
_MOST_CHARACTERS = 1000


class Namespace(NamedTuple):
    """`opening` and `closing` are the uses of the two macros. An unnamed or inline namespace has the name ""."""

    opening: prepass.Extent
    closing: prepass.Extent
    name: str


def among(words: Iterable[bytes], macros: Macros) -> list[bytes]:
    """The macros that may open or close one."""
    return [word for word in words if _starts_like_one(word.decode(), macros, _MOST_FORWARDS)]


def _starts_like_one(name: str, macros: Macros, depth: int) -> bool:
    starts = filter(None, (_STARTS.match(macro.body) for macro in macros(name) if depth))
    return any(not each[1] or _starts_like_one(each[1], macros, depth - 1) for each in starts)


def found_in(code: bytes, words: Iterable[bytes], macros: Macros) -> list[Namespace]:
    """In the order of their starts. A pair counts only if the braces between them balance."""
    found, opened = [], []
    for use in sorted(_uses(code, words)):
        text = _PRAGMA.sub(" ", _expanded(code[use[0] : use[1]].decode(errors="replace"), macros, _MOST_FORWARDS))
        if _OPENS.fullmatch(text):
            names = ("".join(name.split()) for is_inline, name in _NAMED.findall(text) if not is_inline)
            opened.append((use, "::".join(filter(None, names))))
        elif _CLOSES.fullmatch(text) and opened:
            opening, name = opened.pop()
            if code.count(b"{", opening[1], use[0]) == code.count(b"}", opening[1], use[0]):
                found.append(Namespace(opening, use, name))
    return sorted(found)


def _uses(code: bytes, words: Iterable[bytes]) -> Iterator[prepass.Extent]:
    for word in words:
        for at in prepass.each_place(code, word):
            arguments = _ARGUMENTS.match(code, at + len(word))
            yield at, arguments.end() if arguments else at + len(word)


def _expanded(text: str, macros: Macros, depth: int) -> str:
    """Of several definitions the first counts: they differ in the inline namespaces of a version, if at all."""

    def body(use: re.Match[str]) -> str:
        macro = next(iter(macros(use[1])), None)
        if macro is None:
            return use[0]
        given = dict(zip(macro.parameters or (), (use[2] or "").split(","), strict=False))
        return _expanded(re.sub(r"\w+", lambda word: given.get(word[0], word[0]), macro.body), macros, depth - 1)

    return _USE.sub(body, text) if depth and len(text) < _MOST_CHARACTERS else text
