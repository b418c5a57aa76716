"""Preprocessor directives: macros, and the conditions that `-D` settles."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

_DEFINE = re.compile(rb"#[ \t]*define[ \t]+(\w+)(\([^)]*\))?((?:[^\\\r\n]++|\\[ \t]*(?:\r\n?|\n)|\\)*+)")
# Libraries define these away for old compilers, in branches that no CUDA build takes.
_KEYWORDS = frozenset(
    [b"constexpr", b"noexcept", b"nullptr", b"static_assert", b"inline", b"const", b"override", b"final", b"alignas"]
)
_NOISE = re.compile(r"/\*.*?\*/|//[^\r\n]*|\\[ \t]*(?=[\r\n])", re.DOTALL)
_TEST = re.compile(r"(\w+)(?:\s*([<>]=?|[=!]=)\s*(\d+)[uUlL]*)?")
_COMPARE: dict[str, Callable[[int, int], bool]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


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


def holds(condition: str, defines: Mapping[str, str]) -> bool | None:
    """Whether an `#if` condition is true, or None: a macro that the user did not define may come from anywhere."""
    condition = condition.strip()
    for connective, decisive in (("||", True), ("&&", False)):
        parts = _split(condition, connective)
        if len(parts) > 1:
            answers = {holds(part, defines) for part in parts}
            return decisive if decisive in answers else None if None in answers else not decisive
    if asked := re.fullmatch(r"defined\b\s*\(?\s*(\w+)\s*\)?", condition):
        return asked[1] in defines or None
    if condition.startswith("!") and (condition.endswith(")") or not re.search("[<>=]", condition)):
        answer = holds(condition[1:], defines)
        return None if answer is None else not answer
    if condition.startswith("(") and condition.endswith(")"):
        return holds(condition[1:-1], defines)
    test = _TEST.fullmatch(condition)
    value = defines.get(test[1], test[1]) if test else ""
    if not test or not value.isdecimal():
        return None
    return _COMPARE[test[2]](int(value), int(test[3])) if test[2] else int(value) != 0


def _split(condition: str, connective: str) -> list[str]:
    parts: list[str] = []
    depth = 0
    for piece in condition.split(connective):
        if depth:
            parts[-1] += connective + piece
        else:
            parts.append(piece)
        depth += piece.count("(") - piece.count(")")
    return parts
