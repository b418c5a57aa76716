"""Respells the valid C++ that tree-sitter rejects or misreads. Every byte keeps its offset."""

from __future__ import annotations

import re

from cutlint.syntax.prepass import blank, closing_paren

CALL_OPERATOR = "operator__"  # stands for `operator()` where it is called by name
# In each pattern, the first group is replaced.
_RESPELLED = {
    re.compile(rb"[<,]\s*[\w:]+\s+(>=)\s"): b"!=",  # in template arguments; operators are read back from the file
    re.compile(rb"(\(throw)\b"): b"abort(",
    re.compile(rb"(?:[;{}>:]\s*)(operator\(\))\s*\((?![^;{]*\)\s*(?:const\s*)?\{)"): CALL_OPERATOR.encode(),
    re.compile(rb"\b(typename)\s+decltype\b"): b"",
    re.compile(rb"(\*)\s*=\s*nullptr\s*[,>]"): b"",
    # Macros whose definition was not found, before a declaration and after a parameter.
    re.compile(rb"(?:\A|[;{}>])\s*([A-Z_][A-Z0-9_]+)\s+(?:void|static|inline|constexpr|if|for|while)\b"): b"",
    re.compile(rb"[\w*&]\s+[a-z]\w*\s+([A-Z_][A-Z0-9_]+)\s*\)"): b"",
}
_DECLTYPE = re.compile(rb"\bdecltype(?=\()")
# In `Outer<Inner<a, get<0>(b)>, c>(d)` the parser takes `get < 0` for a comparison, and reports no error.
_MISLEADING = re.compile(rb"\w<[^;(){}<>]*(?:<[^;(){}<>]*)?[,<]\s*[\w:]+<\d>\(")
_INDEXED_CALL = re.compile(rb"(?<=\w)<(\d)>(?=\()")
INDEX_MARK = "$"  # `get$0$` stands for `get<0>`
_EMPTY_BRACES = re.compile(rb"\s*\{\s*\}")


def misleads(code: bytes) -> bool:
    """Whether the parser would accept the code, but as something that it is not."""
    return bool(_INDEXED_CALL.search(code) and _MISLEADING.search(code))


def repaired(code: bytes) -> bytes:
    result = bytearray(_INDEXED_CALL.sub(rb"$\1$", code) if misleads(code) else code)
    for pattern, new in _RESPELLED.items():
        for match in pattern.finditer(code):
            result[match.start(1) : match.end(1)] = new or blank(match[1])
    for match in _DECLTYPE.finditer(code):  # `decltype(x){}` becomes a call that is not known
        closing = closing_paren(code, match.end())
        if closing and (braces := _EMPTY_BRACES.match(code, closing + 1)):
            result[match.start() : match.end()] = b"__object"
            result[braces.start() : braces.end()] = blank(braces[0])
    return bytes(result)
