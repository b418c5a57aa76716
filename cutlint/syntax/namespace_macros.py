"""Namespaces that macros open and close, such as `LIB_NAMESPACE_BEGIN` and `NAMESPACE_END(lib)`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cutlint.syntax import prepass
from cutlint.syntax.annotations import Macros

_OPENS = re.compile(r"(?:\s*(?:inline\s+)?namespace\b[^{};]*\{)+[^{}]*")
_LINKAGE = re.compile(r'\s*extern\s*"[^"]*"\s*\{\s*')
_NAMED = re.compile(r"(inline\s+)?namespace\b([^{]*)")
_PRAGMA = re.compile(r"(?:_Pragma|__pragma|__attribute__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_USE = re.compile(r"(\w+)(?:\s*\(([^()]*)\))?")
_ARGUMENTS = re.compile(rb"[ \t]*\([^(){};]*\)")
_ONLY_FORWARDS = re.compile(r"[\w\s(),]+")
_MOST_FORWARDS = 4  # from one macro to the next
_MOST_CHARACTERS = 1000


class Namespace(NamedTuple):
    """`opening` and `closing` are the uses of the two macros. An unnamed or inline namespace has the name ""."""

    opening: prepass.Extent
    closing: prepass.Extent
    name: str
    is_linkage: bool  # it is `extern "C"`


def among(words: Iterable[bytes], macros: Macros) -> list[bytes]:
    """The macros that may open or close one."""
    return [word for word in words if _has_a_lone_brace(word.decode(), macros, _MOST_FORWARDS)]


def _has_a_lone_brace(name: str, macros: Macros, depth: int) -> bool:
    bodies = [macro.body for macro in macros(name)] if depth else []
    named = {word for each in bodies if _ONLY_FORWARDS.fullmatch(each) for word in re.findall(r"\w+", each)}
    is_lone = any(each.count("{") != each.count("}") for each in bodies)
    return is_lone or any(_has_a_lone_brace(each, macros, depth - 1) for each in named)


def found_in(code: bytes, words: Iterable[bytes], macros: Macros) -> list[Namespace]:
    """In the order of their starts. A pair counts only if the braces between them balance."""
    found, opened = [], []
    for use in sorted(_uses(code, words)):
        text = _PRAGMA.sub(" ", _expanded(code[use[0] : use[1]].decode(errors="replace"), macros, _MOST_FORWARDS))
        if text.count("{") > text.count("}"):  # those of loops and switches have closing macros of their own
            opened.append((use, text))
        elif text.count("{") < text.count("}") and opened:
            opening, head = opened.pop()
            is_balanced = code.count(b"{", opening[1], use[0]) == code.count(b"}", opening[1], use[0])
            if is_balanced and ((linkage := _LINKAGE.fullmatch(head)) or _OPENS.fullmatch(head)):
                found.append(Namespace(opening, use, _name(head), bool(linkage)))
    return sorted(found)


def _name(head: str) -> str:
    names = ("".join(name.split()) for is_inline, name in _NAMED.findall(head) if not is_inline)
    return "::".join(filter(None, names))


def _uses(code: bytes, words: Iterable[bytes]) -> Iterator[prepass.Extent]:
    for word in words:
        for at in prepass.each_place(code, word):
            arguments = _ARGUMENTS.match(code, at + len(word))
            yield at, arguments.end() if arguments else at + len(word)


def _expanded(text: str, macros: Macros, depth: int) -> str:
    """Of several definitions the shortest counts. The others add the namespace of a version, or of a wrapper."""

    def body(use: re.Match[str]) -> str:
        macro = min(macros(use[1]), key=lambda each: len(each.body), default=None)
        if macro is None:
            return use[0]
        given = dict(zip(macro.parameters or (), (use[2] or "").split(","), strict=False))
        return _expanded(re.sub(r"\w+", lambda word: given.get(word[0], word[0]), macro.body), macros, depth - 1)

    return _USE.sub(body, text) if depth and len(text) < _MOST_CHARACTERS else text
