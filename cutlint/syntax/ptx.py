"""Reads inline PTX. It works on bytes, because CUTLASS has megabytes of `asm` that would be slow to parse."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cutlint.syntax.directives import macros_in
from cutlint.syntax.prepass import closing_paren, find_word, mask
from cutlint.syntax.source import Source, Span

KEYWORDS = ("asm", "__asm__", "__asm")
_OPENS = re.compile(rb"\w+\s*(?:(?:volatile|__volatile__|__volatile|inline)\s*)*\(")
_SECTION = re.compile(rb"[():]")
_OPERAND = re.compile(rb'(?:\[\s*(\w+)\s*\]\s*)?("[^"]*")\s*(\()\s*')
_BETWEEN_OPERANDS = re.compile(rb'\)[\s,:]*+(?:\[\s*\w+\s*\]\s*)?"[^"]*"\s*\(\s*')
_BEFORE_OPERANDS = re.compile(rb':[\s:]*+(?:\[\s*\w+\s*\]\s*)?"[^"]*"\s*\(\s*\Z')
_AFTER_OPERANDS = re.compile(rb'(?:[\s:,)]|"[^"]*")*+')
_MMA_VARIANT = re.compile(rb"(?<=\.)sync\.aligned\.m\d[\w.]*")
_LITERAL = re.compile(rb'"(?:\([^"]*\)|[^"]*)"|[A-Za-z_#]\w*')
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_INSTRUCTION = re.compile(
    r"[\s{}]*+(?:[\w$%=]++\s*+:(?!:)[\s{}]*+)*+(?:@\s*(!?\s*[\w%$]+)\s+)?"
    r"([a-z](?:[\w.:?]|(?<=[.:x])%(?:\d++|\[\w++\]))*+)(.*)",  # an operand can spell part of it, as in `cta_group::%2`
    re.DOTALL,
)
_PLAIN_OPERAND = re.compile(r"(?:\{[^{}]*+\}|\[[^\[\]]*+\]|[^,])++")
_REFERENCE = re.compile(r"%%|%(\d{1,6})|%\[(\w+)\]")
# The instructions whose first operand is a destination. A dot must follow, which keeps host assembly out.
_WRITES = re.compile(
    r"(?:abs|activemask|addc?|and|atom|bar(?:rier)?(?:\.cta)?\.red|bfe|bfi|bfind|bmsk|brev|clz|cnot|copysign|cos"
    r"|clusterlaunchcontrol\.query_cancel|createpolicy|cvta?|div|dp[24]a|elect|ex2|fma|fns|getctarank|isspacep|ldu?"
    r"|ldmatrix|lg2|lop3|mad(?:24|c)?|mapa|match|max|mbarrier\.(?:arrive(?:_drop)?|test_wait|try_wait|pending_count)"
    r"|min|mma|mov|movmatrix|mul(?:24)?|multimem\.ld_reduce|neg|not|or|popc|prmt|rcp|redux|rem|rsqrt|sad|selp|setp?"
    r"|shfl?|shl|shr|sin|slct|sqrt|subc?|suld|szext|tanh|tcgen05\.ld|testp|tex|tld4|vote|wgmma\.mma_async"
    r"|wmma\.(?:load|mma)|xor)\."
)


class Instruction(NamedTuple):
    opcode: str
    operands: tuple[str, ...]
    predicate: str = ""

    @property
    def destination(self) -> str:
        """The registers that it writes, as they are spelled. Empty if there are none: an address is read."""
        first = self.operands[0] if self.operands and _WRITES.match(self.opcode) else ""
        return "" if first.startswith("[") else first


class Operand(NamedTuple):
    name: str
    constraint: str
    expression: Span


class Statement(NamedTuple):
    """An `asm` statement. In `template`, `?` stands for a macro among the string literals."""

    span: Span
    template: str
    outputs: list[Operand]
    inputs: list[Operand]
    clobbers: list[str]
    sections: int  # how many colons it has

    @property
    def is_volatile(self) -> bool:
        """Whether it is marked so, or has no outputs, which implies it."""
        source, start, end = self.span
        return not self.outputs or b"volatile" in mask(source.raw[start:end]).partition(b"(")[0]

    @property
    def may_end_in_macro(self) -> bool:
        last = self._unclosed[-1:]
        return last.isalnum() or last == b"_"

    @property
    def ending(self) -> Span | None:
        """The place after its last token inside the parentheses. None if that may belong to one branch of an `#if`."""
        end = self.span.start + len(self._unclosed)
        return None if b"#" in self._unclosed else Span(self.span.source, end, end)

    @property
    def _unclosed(self) -> bytes:
        source, start, end = self.span
        return mask(source.raw[start : end - 1]).rstrip(b" \t\n\\")

    @property
    def is_read_in_full(self) -> bool:
        """Whether the operands can be numbered: no macro stands for some of them, and no `#if` chooses among them."""
        source, start, end = self.span
        code, spans = source.code, [operand.expression for operand in self.outputs + self.inputs]
        first_colon = code.find(b":", start, end)
        if Span(source, first_colon, end).has_directive:
            return False
        if not spans:
            return bool(_AFTER_OPERANDS.fullmatch(code, first_colon, end))
        return bool(
            _BEFORE_OPERANDS.match(code, first_colon, spans[0].start)
            and _AFTER_OPERANDS.fullmatch(code, spans[-1].end, end)
            and all(_BETWEEN_OPERANDS.fullmatch(code[a.end : b.start].lstrip()) for a, b in itertools.pairwise(spans))
        )


def references(text: str) -> list[str]:
    """Each `%1` and `%[name]` in some PTX."""
    return [each[0] for each in _REFERENCE.finditer(text) if each.lastindex]


def position(reference: str, names: Sequence[str]) -> int | None:
    """Which operand a reference stands for, given each operand's name. None if it is no reference, or has none."""
    match = _REFERENCE.fullmatch(reference)
    if match and match[1]:
        return int(match[1]) if int(match[1]) < len(names) else None
    return names.index(match[2]) if match and match[2] in names else None


def instructions(template: str) -> list[Instruction]:
    """The instructions in PTX text, without declarations, labels and comments."""
    found = []
    for statement in _COMMENT.sub(" ", template).split(";"):
        if match := _INSTRUCTION.match(statement):
            operands = tuple(operand.strip() for operand in _PLAIN_OPERAND.findall(match[3]) if operand.strip())
            found.append(Instruction(match[2], operands, match[1] or ""))
    return found


def unread_statements(source: Source) -> list[Span]:
    """Each `asm` outside macros, up to the next semicolon."""
    starts = sorted(offset for keyword in KEYWORDS for offset in source.find(keyword))
    return [Span(source, start, source.code.find(b";", start)) for start in starts]


def shape(statement: Span) -> bytes:
    """Its text without an MMA's sizes and types, in which the statements of generated headers differ."""
    source, start, end = statement
    return _MMA_VARIANT.sub(b"", source.raw[start:end], count=1)


def statements(source: Source, mentioning: re.Pattern[bytes]) -> Iterator[Statement]:
    """Those of a file's `asm` statements, and then of those in its macros, whose text has a pattern."""
    if any(source.has_word(keyword.encode()) for keyword in KEYWORDS):
        for _, start, end in unread_statements(source):
            if mentioning.search(source.raw, start, end) and (found := statement_at(source, start)):
                yield found
        yield from _in_macros(source, mentioning)


def _in_macros(source: Source, mentioning: re.Pattern[bytes]) -> Iterator[Statement]:
    macros = [macro for macro in macros_in(source.raw) if mentioning.search(macro.raw_body)]
    code = mask(source.raw).replace(b"\\", b" ") if macros else b""
    for macro in macros:
        if macro.directive in source.prepared.live_defines:
            starts = (at for keyword in KEYWORDS for at in find_word(code, keyword.encode(), macro.start, macro.end))
            for start in sorted(starts):
                if (found := statement_at(source, start, code)) and found.span.end <= macro.end:
                    yield found


def statement_at(source: Source, start: int, code: bytes | None = None) -> Statement | None:
    """The statement whose keyword is at `start`. `code` stands in for the file's, to read one in a macro."""
    code = code or source.code
    opened = _OPENS.match(code, start)
    if opened is None:
        return None
    cuts, depth = [opened.end() - 1], 1
    for token in _SECTION.finditer(code, opened.end()):
        depth += (token[0] == b"(") - (token[0] == b")")
        if depth == 0 or (depth == 1 and token[0] == b":"):
            cuts.append(token.start())
        if depth == 0:
            break
    else:
        return None
    template, outputs, inputs, clobbers, *_ = [*itertools.pairwise(cuts), (0, 0), (0, 0), (0, 0)]
    return Statement(
        Span(source, start, cuts[-1] + 1),
        "".join(_strings(source, code, *template)),
        _operands(source, code, *outputs),
        _operands(source, code, *inputs),
        _strings(source, code, *clobbers),
        len(cuts) - 2,
    )


def _strings(source: Source, code: bytes, start: int, end: int) -> list[str]:
    tokens = [token for token in _LITERAL.finditer(code, start, end) if token[0] != b"R"]
    return [source.literal(*token.span()) if token[0].startswith(b'"') else "?" for token in tokens]


def _operands(source: Source, code: bytes, start: int, end: int) -> list[Operand]:
    found = []
    while (match := _OPERAND.search(code, start, end)) and (closing := closing_paren(code, match.start(3))):
        found.append(
            Operand(
                (match[1] or b"").decode(),
                source.literal(*match.span(2)),
                Span(source, match.end(), match.end() + len(code[match.end() : closing].rstrip())),
            )
        )
        start = closing
    return found
