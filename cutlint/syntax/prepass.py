"""Rewrites CUDA into C++ that tree-sitter can parse. Every byte keeps its offset and every line its number."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

from cutlint import limits
from cutlint.errors import RefusedError
from cutlint.syntax.directives import holds

BOM = b"\xef\xbb\xbf"
Extent = tuple[int, int]

_BLANK = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))
_LITERAL_OR_COMMENT = re.compile(
    rb"""//(?:[^\\\n]++|\\[ \t]*\n|\\)*+(?:\n[ \t]*//(?:[^\\\n]++|\\[ \t]*\n|\\)*+)*+
    | /\*(?s:.*?)(?:\*/|\Z)
    | "[=+]?[a-z]"\((?:[\w\[\]]++\),\s*+"[=+]?[a-z]"\()++  # a run of asm operands: one match, and nothing to hide
    | "(?<=R")([^\s()\\"]{0,16})\((?s:.*?)(?:\)\1"|\Z)
    | "(?:[^"\\\n]++|\\[ \t]*\n|\\.)*+"
    | '(?<![0-9a-fA-F]')(?:[^'\\\n]|\\.[0-9a-fA-F]{0,8})'""",
    re.VERBOSE,
)
_DIRECTIVE = re.compile(rb"#[ \t]*(\w*)((?:[^\\\n]++|\\[ \t]*\n|\\)*+)")
_BRACKET_STEP = bytes.maketrans(b"([{)]}", b"\x01\x01\x01\xff\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"([{)]}"))
_SEPARATE = bytes.maketrans(b",{}", b";;;")
_PAREN = re.compile(rb"[()]")
_CALL_OPENS = re.compile(rb"\s*\(")
_WORD_BYTES = frozenset(b"_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
_UNPARSED = re.compile(rb"typename(?=\s+(?:::)?\w+\s*(?:::|<))|\[\[[^\[\];]*\]\]|\\(?=[ \t]*\n)")
_EMPTY_DEFAULT = re.compile(rb"=\s*(\{\s*\})\s*[,)]")
_SPACED_CALL_OPERATOR = re.compile(rb"operator *(\( +\))")
_LAUNCH = re.compile(rb"<<<([^;]{1,2000}?)>>>(?=\s*\()")
_STATEMENT_ARGUMENT_ENDS = re.compile(rb";\s*\)")
_MACRO_NAME_ENDS = re.compile(rb"\b[A-Z][A-Z0-9_]+\s*\Z")
_PLAIN_ARGUMENTS = re.compile(rb"(?:(?:[^,;(){}<=]|\([^();]*\))*+,)*+")
_COMPARISON_LIKE_TEMPLATE = re.compile(rb"<(?<=\s<) (?=[^<>;{}]{0,200}(?:&&|\|\||\band\b|\bor\b)[^<>;{}]{0,200}\s>\s)")


@dataclass
class Prepared:
    """The rewritten bytes, and where the things were that the rewrite removed."""

    code: bytes = b""
    annotations: list[Extent] = field(default_factory=list)
    conditionals: list[list[Extent]] = field(default_factory=list)
    live_defines: set[int] = field(default_factory=set)
    variants: int = 1


def blank(data: bytes | bytearray) -> bytes:
    return bytes(data.translate(_BLANK))


def mask(raw: bytes) -> bytes:
    """Blank comments and the inside of literals, and make every line end a newline."""
    text = raw.replace(b"\r\n", b" \n").replace(b"\r", b"\n")
    if text.startswith(BOM):
        text = b"   " + text[3:]
    return _LITERAL_OR_COMMENT.sub(_masked, text)


def comments(raw: bytes) -> list[Extent]:
    text = raw.replace(b"\r\n", b" \n").replace(b"\r", b"\n")
    return [match.span() for match in _LITERAL_OR_COMMENT.finditer(text) if match[0].startswith(b"/")]


def _masked(match: re.Match[bytes]) -> bytes:
    token = match[0]
    if token[0] == ord("/"):
        return token.translate(_BLANK)
    if token[-1] == ord("(") and match[1] is None:
        return token
    if token[0] == ord("'"):
        return b"'0'".ljust(len(token))
    if match[1] is None and b"\n" not in token:
        return b'"%b"' % token[1:-1].translate(_BLANK)
    if match[1] is None:
        return b'"%b"' % token[1:-1].translate(_BLANK).replace(b" \n", b"\\\n")
    body = token.translate(_BLANK)
    return b'"(%b)"' % body[2:-2] if len(body) >= 4 and b"\n" not in body[-2:] else body


def prepare(
    raw: bytes,
    annotations: Iterable[tuple[bytes, bool]] = (),
    defines: Mapping[str, str] | None = None,
    variant: int = 0,
) -> Prepared:
    """Run the pre-pass.

    `annotations` are the words to blank, each with whether it takes arguments. All `#if` branches stay, except where
    they split one construct: there only branch number `variant` does.
    """
    code = bytearray(mask(raw))
    prepared = Prepared()
    _blank_directives(code, prepared, defines or {}, variant)
    _check_limits(code)
    for word, takes_arguments in annotations:
        _blank_annotation(code, word, takes_arguments, prepared.annotations)
    prepared.annotations.sort()
    frozen = bytes(code)
    for match in _UNPARSED.finditer(frozen):
        _erase(code, *match.span())
    for match in _EMPTY_DEFAULT.finditer(frozen):
        _erase(code, *match.span(1))
        code[match.start(1)] = ord("0")
    for match in _SPACED_CALL_OPERATOR.finditer(frozen):
        code[match.start(1) : match.end(1)] = b"()".ljust(len(match[1]))
    for match in _LAUNCH.finditer(frozen):  # `k<<<a, b>>>(x)` becomes `k(a, b)(x)`
        code[match.start() : match.start(1)] = b"(  "
        code[match.end(1) : match.end()] = b"  )"
    for match in _COMPARISON_LIKE_TEMPLATE.finditer(frozen):  # operators are read back from the original bytes
        code[match.start() + 1] = ord("=")
    for match in _STATEMENT_ARGUMENT_ENDS.finditer(frozen):
        _turn_macro_into_block(code, frozen, match.end() - 1)
    prepared.code = bytes(code)
    return prepared


def _check_limits(code: bytearray) -> None:
    steps = array("b", code.translate(_BRACKET_STEP, _NOT_BRACKETS))
    if len(steps) > limits.NESTING and max(accumulate(steps)) > limits.NESTING:
        raise RefusedError(f"nests brackets more than {limits.NESTING:,} deep")
    if (
        len(code) > limits.EXPRESSION_BYTES
        and max(map(len, code.translate(_SEPARATE, b" \t\n").split(b";"))) > limits.EXPRESSION_BYTES
    ):
        raise RefusedError(f"has an expression of more than {limits.EXPRESSION_BYTES:,} bytes")


def closing_paren(code: bytes | bytearray, opening: int) -> int | None:
    """The offset of the `)` that matches the `(` at `opening`."""
    depth = 0
    for match in _PAREN.finditer(code, opening):
        depth += 1 if match[0] == b"(" else -1
        if depth == 0:
            return match.start()
    return None


def find_word(code: bytes | bytearray, word: bytes, start: int = 0, end: int | None = None) -> list[int]:
    """The offsets at which `word` stands as a whole word."""
    found = []
    at = code.find(word, start, end)
    while at >= 0:
        after = at + len(word)
        if not (at and code[at - 1] in _WORD_BYTES) and not (after < len(code) and code[after] in _WORD_BYTES):
            found.append(at)
        at = code.find(word, after, end)
    return found


def _erase(code: bytearray, start: int, end: int) -> None:
    code[start:end] = code[start:end].translate(_BLANK)


def _blank_annotation(code: bytearray, word: bytes, takes_arguments: bool, found: list[Extent]) -> None:
    for start in find_word(code, word):
        end = start + len(word)
        if takes_arguments and (call := _CALL_OPENS.match(code, end)):
            closing = closing_paren(code, call.end() - 1)
            if closing is None:
                return
            end = closing + 1
        _erase(code, start, end)
        found.append((start, end))


def _blank_directives(code: bytearray, prepared: Prepared, defines: Mapping[str, str], variant: int) -> None:
    open_groups: list[list[tuple[int, bool | None]]] = []  # per branch: where it starts, and whether it is taken
    dead: list[Extent] = []
    for match in _DIRECTIVE.finditer(bytes(code)):
        _erase(code, *match.span())
        name = match[1].decode()
        if name == "define":
            prepared.live_defines.add(match.start())
        elif name.startswith("if"):
            open_groups.append([(match.end(), _taken(name, match[2], defines))])
        elif name.startswith(("elif", "else")) and open_groups:
            open_groups[-1].append((match.end(), _taken(name.removeprefix("el"), match[2], defines)))
        elif name == "endif" and open_groups:
            dead += _settle(code, open_groups.pop(), match.start(), prepared, variant)
    for start, end in dead:
        prepared.live_defines -= {at for at in prepared.live_defines if start <= at < end}


def _taken(name: str, argument: bytes, defines: Mapping[str, str]) -> bool | None:
    condition = argument.decode(errors="replace").replace("\\", " ")
    prefix = {"if": "", "ifdef": "defined ", "ifndef": "!defined "}.get(name)
    if prefix is None:
        return True
    return holds(prefix + condition, defines) if defines or condition.strip().isdecimal() else None


def _settle(
    code: bytearray, group: list[tuple[int, bool | None]], end: int, prepared: Prepared, variant: int
) -> list[Extent]:
    """Blank the branches of one `#if` group that this parse leaves out, and return them."""
    starts = [start for start, _ in group]
    branches = list(zip(starts, [*starts[1:], end], strict=True))
    live = []
    for branch, (_, taken) in zip(branches, group, strict=True):
        if taken is not False:
            live.append(branch)
        if taken:
            break
    if len(live) > 1 and any(_splits_a_construct(code[start:stop]) for start, stop in live):
        prepared.variants = max(prepared.variants, len(live))
        live = [live[min(variant, len(live) - 1)]]
    if len(live) > 1:
        prepared.conditionals.append(live)
    dead = [branch for branch in branches if branch not in live]
    for branch in dead:
        _erase(code, *branch)
    return dead


def _splits_a_construct(branch: bytearray) -> bool:
    unbalanced = branch.count(b"{") != branch.count(b"}") or branch.count(b"(") != branch.count(b")")
    return unbalanced or branch.rstrip()[-1:] not in b";}"


def _turn_macro_into_block(code: bytearray, frozen: bytes, closing: int) -> None:
    """`MACRO(a, b, statements;)` becomes `{ statements; }`."""
    opening = closing
    while frozen.count(b"(", opening, closing) <= frozen.count(b")", opening, closing):
        opening = frozen.rfind(b"(", max(0, closing - 20_000), opening)
        if opening < 0:
            return
    name = _MACRO_NAME_ENDS.search(frozen, max(0, opening - 100), opening)
    arguments = _PLAIN_ARGUMENTS.match(frozen, opening + 1, closing)
    if name and arguments:
        _erase(code, name.start(), arguments.end())
        code[opening] = ord("{")
        code[closing] = ord("}")
