"""Respells the valid C++ that tree-sitter rejects or misreads. Every byte keeps its offset."""

from __future__ import annotations

import re

from cutlint.syntax.nodes import Node, field
from cutlint.syntax.prepass import blank, closing_paren

CALL_OPERATOR = "operator__"  # stands for `operator()` where it is called by name
# In each pattern, the first group is replaced.
_RESPELLED = {
    re.compile(rb"(?<!>)(?<!operator)(>=)"): b"<=",  # in template arguments; operators are read back from the file
    re.compile(rb"(\(throw)\b"): b"abort(",
    re.compile(rb"(?:[;{}>:]\s*)(operator\(\))\s*\((?![^;{]*\)\s*(?:const\s*)?\{)"): CALL_OPERATOR.encode(),
    re.compile(rb"\b(typename)\s+decltype\b"): b"",
    re.compile(rb"(\*)\s*=\s*nullptr\s*[,>)]"): b"",
    re.compile(
        rb"(?:\A[\w\s:]*\w\s|,)\s*\w+\s*(:)(?!:)(?=[^{}?]*;\s*\Z)"
    ): b"=",  # a bit-field, parsed outside its class
    re.compile(rb"\b(?<![dg] )(long)\("): b"$i64",
    re.compile(rb"\b(?<!d )(short)\("): b"$_i16",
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
_BEFORE_BINARY = re.compile(rb"\)(?=\s+[-+*&]\s|\s*[*&]\d|\s*&&|\s*\+[^+]|\*\()")  # as nobody writes a cast
_NOT_IN_A_TYPE = {"*": b"/", "&": b"^", "&&": b"||"}  # operators are read back from the file
_AFTER_GREATER = re.compile(rb"(?<=>)[>=]")


def misreadings(root: Node, code: bytes) -> dict[int, bytes]:
    """What to write at which offsets, where the parser has accepted an expression as something else."""
    return _false_casts(root, code) or _false_templates(root, code)


def _false_templates(root: Node, code: bytes) -> dict[int, bytes]:
    """In `a < b >> c` and `a < b >= c` it splits the operator, to close `a<b>`. The mirrored one binds as tightly."""
    edits: dict[int, bytes] = {}
    for match in _AFTER_GREATER.finditer(code, root.start_byte, root.end_byte):
        token = root.descendant_for_byte_range(*match.span())
        is_split = token and token.start_byte == match.start() and token.type in (">", "=")
        if is_split and token and token.parent and token.parent.type in ("binary_expression", "assignment_expression"):
            edits[match.start() - 1] = b"<" + match[0].replace(b">", b"<")
    return edits


def _false_casts(root: Node, code: bytes) -> dict[int, bytes]:
    """It takes `(a) - b` for a cast."""
    edits: dict[int, bytes] = {}
    for match in _BEFORE_BINARY.finditer(code, root.start_byte, root.end_byte):
        token = root.descendant_for_byte_range(*match.span())
        cast = token.parent if token else None
        named = field(cast, "type") if cast and cast.type == "cast_expression" else None
        if cast and named and _may_be_a_value(named):
            inner = next(iter(declarator.children), None) if (declarator := field(named, "declarator")) else None
            if inner and inner.type in _NOT_IN_A_TYPE:
                edits[inner.start_byte] = _NOT_IN_A_TYPE[inner.type]
            else:  # a name or a call needs no parentheses
                edits |= {cast.start_byte: b" ", match.start(): b" "}
    return edits


def _may_be_a_value(named: Node) -> bool:
    is_builtin = named.children[0].type in ("primitive_type", "sized_type_specifier", "type_qualifier")
    return (named.text or b"").endswith(b")") or not (is_builtin or (named.text or b"").endswith((b"*", b"&", b"_t")))


def edited(code: bytes, edits: dict[int, bytes]) -> bytes:
    result = bytearray(code)
    for offset, new in edits.items():
        result[offset : offset + len(new)] = new
    return bytes(result)


def misleads(code: bytes) -> bool:
    """Whether the parser would accept the code, but as something that it is not."""
    return b"long(" in code or b"short(" in code or _has_nested_index(code)


def _has_nested_index(code: bytes) -> bool:
    return bool(_INDEXED_CALL.search(code) and _MISLEADING.search(code))


def repaired(code: bytes) -> bytes:
    result = bytearray(_INDEXED_CALL.sub(rb"$\1$", code) if _has_nested_index(code) else code)
    for pattern, new in _RESPELLED.items():
        for match in pattern.finditer(code):
            result[match.start(1) : match.end(1)] = new or blank(match[1])
    for match in _DECLTYPE.finditer(code):  # `decltype(x){}` becomes a call that is not known
        closing = closing_paren(code, match.end())
        if closing and (braces := _EMPTY_BRACES.match(code, closing + 1)):
            result[match.start() : match.end()] = b"__object"
            result[braces.start() : braces.end()] = blank(braces[0])
    return bytes(result)
