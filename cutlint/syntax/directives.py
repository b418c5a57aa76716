"""Macro definitions and `#include` lines."""

from __future__ import annotations

import re
from typing import NamedTuple

INCLUDE = re.compile(rb'#[ \t]*include[ \t]*([<"])([^>"\r\n]+)[>"]')
_DEFINE = re.compile(rb"#[ \t]*define[ \t]+(\w+)(\([^)]*\))?((?:[^\\\r\n]++|\\[ \t]*(?:\r\n?|\n)|\\)*+)")
# Libraries define these away for old compilers, in branches that no CUDA build takes.
_KEYWORDS = frozenset(
    [b"constexpr", b"noexcept", b"nullptr", b"static_assert", b"inline", b"const", b"override", b"final", b"alignas"]
)
_IS_DEFINED = re.compile(r"\s*(!?)\s*defined[\s(]+(\w+)[\s)]*")
_NOISE = re.compile(r"/\*.*?\*/|//[^\r\n]*|\\[ \t]*(?=[\r\n])", re.DOTALL)


class Macro(NamedTuple):
    """A `#define`. `parameters` is None for an object-like macro; `start` and `end` delimit the body."""

    name: str
    parameters: tuple[str, ...] | None
    raw_body: bytes
    directive: int
    start: int
    end: int

    @property
    def body(self) -> str:
        return _NOISE.sub(" ", self.raw_body.decode(errors="replace")).strip()


def macros_in(raw: bytes) -> list[Macro]:
    return [
        Macro(
            match[1].decode(),
            match[2] and tuple(re.findall(r"\w+|\.\.\.", match[2].decode(errors="replace"))),  # type: ignore[arg-type]
            match[3],
            match.start(),
            *match.span(3),
        )
        for match in _DEFINE.finditer(raw)
        if match[1] not in _KEYWORDS
    ]


def asked_for(test: str, outcome: bool) -> tuple[str, bool] | None:
    """The macro that an `#if` only tests for, and whether this outcome means that it is missing."""
    match = _IS_DEFINED.fullmatch(test)
    return (match[2], outcome == bool(match[1])) if match else None


def is_commented(raw: bytes, directive: int) -> bool:
    before = raw[max(0, directive - 200) : directive]
    return b"//" in before[max(before.rfind(b"\n"), before.rfind(b"\r")) + 1 :]
