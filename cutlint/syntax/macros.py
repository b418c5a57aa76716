"""Expands the macros in one declaration, as text. Every byte of the result knows where in the file it came from."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cutlint.syntax import prepass
from cutlint.syntax.annotations import annotations_among
from cutlint.syntax.checks import is_check
from cutlint.syntax.definitions import in_force
from cutlint.syntax.directives import Macro
from cutlint.syntax.source import Source, Span, remembered, words_in

SHARED = "__cutlint_shared_"  # with a number: stands for an argument that a switch macro repeats
EITHER = "__cutlint_either_"  # with a macro's name: a call with the body from each `#if` branch
# CUTLASS redefines the first two, to log their calls. Projects define the others for toolkits before CUDA 9.
_INTRINSICS = frozenset(
    b"__syncthreads __syncwarp __shfl_sync __shfl_up_sync __shfl_down_sync __shfl_xor_sync __ballot_sync __any_sync "
    b"__all_sync".split()
)
_MOST_BYTES = 2**20
_MOST_DEPTH = 40
_OPENS = re.compile(rb"\s*\(")
_PUNCTUATION = re.compile(rb"[(),]")
_PASTE = re.compile(rb"\s*##\s*")
_USE = re.compile(rb"(?:(?<!#)(#)\s*)?\b(\w+)\b")
_OPERAND_IN_PARENTHESES = re.compile(rb"(?<![\w>)\]])(?<![\w>)\]] )\(\s*(\w+)\s*\)(?=\s*[-+*&])")
_NAME = re.compile(rb"(?!\w*_t\Z|(?:unsigned|int|long|float|double|char|short|bool)\Z)\w+")
_STARTS_WITH_ARGUMENTS = re.compile(rb"[^;{]*,\s*[\[{]")
_TRAILING_COMMA = re.compile(rb",\s*(?=\))")


class Text(NamedTuple):
    """Code with its unmasked twin. An origin is an offset in the file, or `~n` inside the body of the nth macro use."""

    code: bytes
    raw: bytes
    origins: array[int]

    def cut(self, start: int, end: int | None = None) -> Text:
        return Text(self.code[start:end], self.raw[start:end], self.origins[start:end])

    def stripped(self) -> Text:
        return self.cut(len(self.code) - len(self.code.lstrip()), len(self.code.rstrip()))


def _joined(texts: Iterable[Text]) -> Text:
    parts = list(texts)
    origins = array("i")
    for part in parts:
        origins += part.origins
    return Text(b"".join(part.code for part in parts), b"".join(part.raw for part in parts), origins)


def _made(code: bytes, use: int, raw: bytes | None = None) -> Text:
    return Text(code, code if raw is None else raw, array("i", [~use]) * len(code))


class Expander:
    """The macros of one file's declaration. `unit` is the file through which the compiler reads it."""

    def __init__(self, source: Source, unit: Source, kept: frozenset[str]) -> None:
        self.source, self.unit, self._kept = source, unit, kept
        self.shared: list[Text] = []
        self._uses: list[Span] = []
        self._written = 0

    def finds_macros(self, start: int, end: int) -> bool:
        return bool(self._names(self.source.prepared.with_macros[start:end], frozenset()))

    def expanded(self, start: int, end: int, code: bytes | None = None) -> Text:
        """A stretch of the file. `code` stands in for what the pre-pass made of it."""
        code = code or self.source.prepared.with_macros[start:end]
        return self._expand(Text(code, self.source.raw[start:end], array("i", range(start, end))), frozenset())

    def span(self, text: Text, start: int, end: int) -> Span:
        """Where a stretch of expanded text is in the file. What a macro's body supplies is at the macro's use."""
        limit = len(text.origins) - 1
        ends = (text.origins[min(start, limit)], text.origins[min(max(start, end - 1), limit)])
        extents = [(at, at + 1) if at >= 0 else self._uses[~at][1:] for at in ends]
        return Span(self.source, min(extents[0][0], extents[1][0]), max(extents[0][1], extents[1][1]))

    def _names(self, code: bytes, hidden: frozenset[str]) -> list[str]:
        words = self.unit.surroundings.macros_among(self.unit, words_in(code))
        names = (word.decode() for word in words - _INTRINSICS)
        return [name for name in names if name not in hidden and name not in self._kept and not self.is_check(name)]

    def is_check(self, name: str) -> bool:
        return is_check(self.unit, name) is not None

    def _expand(self, text: Text, hidden: frozenset[str]) -> Text:
        names = self._names(text.code, hidden) if len(hidden) < _MOST_DEPTH else []
        parts, done = [], 0
        for start, name in sorted((at, each) for each in names for at in prepass.find_word(text.code, each.encode())):
            if start >= done and self._written < _MOST_BYTES and (used := self._use(text, start, name, hidden)):
                parts += [text.cut(done, start), used[0]]
                done = used[1]
                self._written += len(used[0].code)
        return _joined([*parts, text.cut(done)]) if parts else text

    def _use(self, text: Text, start: int, name: str, hidden: frozenset[str]) -> tuple[Text, int] | None:
        """What one use of a macro stands for, and where the use ends."""
        end = start + len(name)
        at = self.span(text, start, end).start
        options = self._definitions(name, at)
        if len(options) == 1 and options[0].parameters is None and options[0].body.isidentifier():
            aliased = self._definitions(options[0].body, at)  # `#define A B` lets `A(x)` use `B`
            options = (
                aliased
                if aliased and aliased[0].parameters is not None and not self.is_check(aliased[0].name)
                else options
            )
        given: list[Text] = []
        if options and options[0].parameters is not None:
            opened = _OPENS.match(text.code, end)
            closing = prepass.closing_paren(text.code, opened.end() - 1) if opened else None
            if opened is None or closing is None:
                return None
            given, end = _arguments(text.cut(opened.end(), closing), options[0]), closing + 1
        if not options:
            return None
        use = len(self._uses)
        self._uses.append(self.span(text, start, end))
        bodies = [self._expand(self._filled(macro, given, use, hidden), hidden | {name}) for macro in options]
        if len(bodies) > 1:
            listed = [part for body in bodies for part in (_made(b",", use), body)][1:]
            bodies = [_made(f"{EITHER}{name}(".encode(), use), *listed, _made(b")", use)]
        elif (closing := self._called_after(bodies[0], text, end, at)) and bodies[0].code.strip() != name.encode():
            bodies, end = [self._expand(_joined([bodies[0], text.cut(end, closing + 1)]), hidden)], closing + 1
        return _joined([_made(b" ", use), *bodies, _made(b" ", use)]), end

    def _called_after(self, body: Text, text: Text, end: int, at: int) -> int | None:
        """Where the arguments end, if an expansion is the name of a macro that the text goes on to call."""
        opened, name = _OPENS.match(text.code, end), body.code.strip().decode(errors="replace")
        options = self._definitions(name, at) if opened and name.isidentifier() else []
        is_called = opened and options and options[0].parameters is not None
        return prepass.closing_paren(text.code, opened.end() - 1) if opened and is_called else None

    def _definitions(self, name: str, at: int) -> list[Macro]:
        return in_force(self.source, self.unit, name, at)

    def _filled(self, macro: Macro, given: list[Text], use: int, hidden: frozenset[str]) -> Text:
        code = _rewritten(self.unit, macro)
        body = _made(code, use, macro.raw_body)
        arguments = dict(zip(_parameter_names(macro), given, strict=False))
        parts, done = [], 0
        ready: dict[bytes, Text] = {}
        for match in _USE.finditer(code) if arguments else ():
            if (argument := arguments.get(match[2])) is None:
                continue
            if match[1]:
                quoted = argument.raw.replace(b'"', b"'").replace(b"\\", b" ")
                argument = _made(b'"%b"' % (b" " * len(quoted)), use, b'"%b"' % quoted)
            elif not _is_pasted(code, *match.span()):
                if match[2] not in ready:
                    is_repeated = len(prepass.find_word(code, match[2])) > 1
                    ready[match[2]] = self._argument(self._expand(argument, hidden), is_repeated, use)
                argument = ready[match[2]]
            parts += [body.cut(done, match.start()), argument]
            done = match.end()
        filled = _joined([*parts, body.cut(done)])
        tidied = _tidied(filled)
        if len(tidied.code) < len(filled.code):
            self.unit.surroundings.pasted |= words_in(tidied.code) - words_in(filled.code)
        return tidied

    def _argument(self, argument: Text, is_repeated: bool, use: int) -> Text:
        """Switch macros nest, and copying their bodies would grow with the product of their cases."""
        code = argument.code.strip()
        is_lambda = code.startswith(b"[") and code.endswith(b"}")
        is_block = code.endswith((b";", b"}")) and not _STARTS_WITH_ARGUMENTS.match(code)
        if not is_repeated or b";" not in code or code.count(b";") == code.count(SHARED.encode()) == 1:
            return argument
        if not (is_lambda or is_block):
            return argument
        self.shared.append(argument.stripped())
        name = f"{SHARED}{len(self.shared) - 1}"
        return _made((name if is_lambda else f"{{{name};}}").encode(), use)


@remembered
def _rewritten(unit: Source, macro: Macro) -> bytes:
    code = bytearray(prepass.mask(macro.raw_body))
    words = words_in(bytes(code))
    named = frozenset(word for word in words if word.startswith(b"CUT") or unit.macros(word.decode()))
    prepass.rewrite(code, annotations_among(words, named, unit.macros))
    return bytes(code)


def _parameter_names(macro: Macro) -> list[bytes]:
    return [b"__VA_ARGS__" if name == "..." else name.encode() for name in macro.parameters or ()]


def _arguments(inside: Text, macro: Macro) -> list[Text]:
    count = len(macro.parameters or ())
    commas = list(_top_level_commas(inside.code))[: max(0, count - 1)]
    cuts = zip([0, *(at + 1 for at in commas)], [*commas, None], strict=True)
    given = [inside.cut(start, end).stripped() for start, end in cuts]
    return given + [inside.cut(0, 0)] * (count - len(given))


def _top_level_commas(code: bytes) -> Iterator[int]:
    depth = 0
    for token in _PUNCTUATION.finditer(code):
        depth += (token[0] == b"(") - (token[0] == b")")
        if not depth and token[0] == b",":
            yield token.start()


def _is_pasted(code: bytes, start: int, end: int) -> bool:
    before = code[max(0, start - 40) : start].rstrip()
    return (before.endswith(b"##") and not before[:-2].rstrip().endswith(b",")) or bool(_PASTE.match(code, end))


def _tidied(text: Text) -> Text:
    """Paste tokens, drop the comma before empty `__VA_ARGS__`, and keep `(a) - b` from being parsed as a cast."""
    if b"##" in text.code:
        cuts = [0, *(at for paste in _PASTE.finditer(text.code) for at in paste.span()), len(text.code)]
        text = _joined(text.cut(start, end) for start, end in zip(cuts[::2], cuts[1::2], strict=True))
    code = _TRAILING_COMMA.sub(lambda comma: prepass.blank(comma[0]), text.code)
    code = _OPERAND_IN_PARENTHESES.sub(lambda m: b" %b " % m[0][1:-1] if _NAME.fullmatch(m[1]) else m[0], code)
    return text._replace(code=code)
