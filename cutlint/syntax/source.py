"""One file: its bytes, and everything that is derived from them on demand."""

from __future__ import annotations

import hashlib
import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache, cached_property, partial, wraps
from typing import Any, NamedTuple, Protocol, TypeVar, TypeVarTuple

from cutlint.errors import RefusedError
from cutlint.findings import Edit, Location
from cutlint.syntax import annotations as annotation_words
from cutlint.syntax import conditionals, namespace_macros, nodes, prepass
from cutlint.syntax.conditions import Known
from cutlint.syntax.directives import Macro
from cutlint.syntax.nodes import Node
from cutlint.syntax.outline import Block, Item, by_braces, outline

_SEPARATORS = bytes(byte if bytes([byte]).isalnum() or byte == ord("_") else ord(" ") for byte in range(256))
_MACRO_NAME = re.compile(rb"^CUT|ASSERT|CHECK|ENFORCE|REQUIRE")
_LINE_END = re.compile(rb"\r\n?|\n")
_DIRECTIVE = re.compile(rb"\n[ \t]*#")
_STRING_BODY = re.compile(rb'(?<=R)"([^\s()\\]{0,16})\((.*?)\)\1"|"((?:[^"\\]|\\.)*)"', re.DOTALL)
_ESCAPE = re.compile(r"\\(\r?\n|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": "", "\r\n": ""}


def words_in(text: bytes) -> frozenset[bytes]:
    return frozenset(text.translate(_SEPARATORS).split())


@cache
def _longest_word(text: bytes) -> bytes:
    return max(sorted(words_in(text)), key=len, default=b"")


def string_value(raw: bytes, start: int, end: int) -> str:
    """The contents of one string literal."""
    body = _STRING_BODY.search(raw, start, end)
    content = (body[2] or body[3] or b"").decode(errors="replace") if body else ""
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), content) if body and body[3] else content


class Surroundings(Protocol):
    """What a file sees of the rest of its project."""

    defines: Mapping[str, str]
    assert_macros: frozenset[str]
    cutlass_version: str
    is_deep: bool
    target: int
    uses_cache: bool
    memo: dict[Hashable, Any]
    implicit: list[Source]  # the headers that every file is taken to see
    pasted: set[bytes]  # the names that `##` has made, which no search of the text would find

    def sees(self, source: Source, header: Source) -> bool:
        """Whether a file includes a header, directly or not."""

    def visible(self, source: Source) -> list[Source]:
        """The file itself, then all that it includes, nearest first."""

    def includes(self, source: Source) -> list[Source]:
        """The files that a file includes directly."""

    def included_at(self, source: Source, directive: int) -> Source | None:
        """The file that the `#include` at an offset leads to."""

    def read_first(self, source: Source, directive: int) -> Source | None:
        """The same, if it is one of the project's headers and does not lead back to the file."""

    def includers(self, source: Source) -> list[Source]:
        """The project's files that include a file, directly or not, nearest first."""

    def home(self, source: Source) -> Source:
        """The translation unit that a file's first includers lead up to."""

    def having(self, word: bytes, source: Source) -> list[Source]:
        """The visible files that have a word in them. CuTe's count only for a file of CuTe."""

    def cute_has(self, word: bytes, source: Source) -> bool:
        """Whether a visible file of CuTe has a word in it."""

    def units_with(self, source: Source) -> list[tuple[Source, Any]]:
        """The translation units that a file is part of, each with its command."""

    def macros_among(self, source: Source, words: frozenset[bytes]) -> set[bytes]:
        """Those of the words that a visible file defines as a macro."""

    def macros(self, source: Source, name: str) -> list[tuple[Source, Macro]]:
        """Every definition of a macro in the visible files."""


class Source:
    """A file. `raw` is what the user wrote, and `code` the same after the pre-pass."""

    def __init__(self, path: str, raw: bytes, surroundings: Surroundings, variant: int = 0) -> None:
        self.path, self.raw, self.surroundings, self.variant = path, raw, surroundings, variant
        self.is_cutlass = False  # part of the CUTLASS in use
        self.is_cute = False  # part of its CuTe, whose names are not looked up from outside: see `library`
        self.is_model = False  # cutlint's stand-in for a CUTLASS that is not there
        self.memo: dict[Hashable, Any] = {}

    @property
    def is_on_disk(self) -> bool:
        """Whether this is one of the user's files, which a finding can point at."""
        return not self.is_model and os.path.isabs(self.path)

    @property
    def is_outlined(self) -> bool:
        return "outline" in vars(self)

    def forget(self) -> None:
        """Free all that was derived from the bytes. It is derived again if it is needed."""
        self.memo.clear()
        for derived in ("words", "_vocabulary", "macro_words", "prepared", "code", "outline", "line_starts"):
            vars(self).pop(derived, None)

    def macros(self, name: str) -> list[Macro]:
        return [macro for _, macro in self.surroundings.macros(self, name)]

    @cached_property
    def words(self) -> frozenset[bytes]:
        return words_in(self.raw)

    def has_word(self, word: bytes) -> bool:
        """Most files that are asked once lack the word, and are spared being cut into words."""
        return ("words" in vars(self) or word in self.raw) and word in self.words

    def has(self, text: bytes) -> bool:
        """Whether the file has some bytes anywhere. Its distinct words are far shorter, so they are asked first."""
        return _longest_word(text) in self._vocabulary and text in self.raw

    @cached_property
    def _vocabulary(self) -> bytes:
        return b" ".join(self.words)

    @cached_property
    def macro_words(self) -> frozenset[bytes]:
        """The words that are visible macros, or that are named like CUTLASS's macros or like a check."""
        named = [word for word in filter(bytes.isupper, self.words) if _MACRO_NAME.search(word)]
        return frozenset(named) | self.surroundings.macros_among(self, self.words)

    @cached_property
    def prepared(self) -> prepass.Prepared:
        found = annotation_words.annotations_among(self.words, self.macro_words, self.macros)
        try:
            return prepass.prepare(self.raw, found, self.surroundings.defines, self.variant, partial(_included, self))
        except RefusedError as refusal:
            refusal.path = self.path
            raise

    def variants(self, most: int) -> Iterator[Source]:
        """The file itself, then another parse for each further branch of the `#if` groups that split a construct."""
        yield self
        for number in range(1, min(most, self.prepared.variants) if "prepared" in vars(self) else 0):
            yield _variant(self, number)

    @cached_property
    def code(self) -> bytes:
        return self.prepared.code

    @cached_property
    def outline(self) -> Block:
        return outline(self.code, self.raw, opened_by_macros(self))

    def tree(self, item: Item) -> Node:
        """The syntax tree of one declaration. That of a class has an empty body: its members are items."""
        if item not in self.memo:
            self.memo[item] = self.parsed(item)
        root: Node = self.memo[item]
        return root

    def parsed(self, item: Item) -> Node:
        """The same for one reading, after which it is freed."""
        inner = item.inner
        extents = [(item.start, inner.start), (inner.end, item.end)] if inner else [(item.start, item.end)]
        return self.memo.get(item) or nodes.parse(self.code, *((start, max(start, end)) for start, end in extents))

    def find(self, word: str, start: int = 0, end: int | None = None) -> list[int]:
        """Where a word stands in code, outside comments, strings and directives."""
        encoded = word.encode()
        if encoded not in self.words:
            return []
        if end is not None:
            return prepass.find_word(self.code, encoded, start, end)
        found = _concordance(self)[encoded]
        return found[bisect_left(found, start) :]

    def words_of_head(self, item: Item) -> set[str]:
        return {word.decode() for word in words_in(self.code[item.start : item.brace])}

    def annotations(self, start: int, end: int) -> list[Span]:
        """The annotations, such as `__device__`, that the pre-pass removed between two offsets."""
        found = self.prepared.annotations
        return [Span(self, *extent) for extent in found[bisect_left(found, (start,)) : bisect_left(found, (end,))]]

    def exclusive(self, first: int, second: int) -> bool:
        """Whether two offsets lie in different branches of one `#if`."""
        for group in self.prepared.conditionals:
            if group[0][0] <= min(first, second) and max(first, second) < group[-1][1]:
                starts = [start for start, _ in group]
                if bisect_right(starts, first) != bisect_right(starts, second):
                    return True
        return False

    def is_built_with(self, offset: int, other: int) -> bool:
        """Whether every build that has the code at `other` has that at `offset` too."""
        extents = [*(each[:2] for each in self.prepared.branches), *self.prepared.chosen]
        return all(start <= other < end for start, end in extents if start <= offset < end)

    def literal(self, start: int, end: int) -> str:
        return string_value(self.raw, start, end)

    def span(self, node: Node) -> Span:
        return Span(self, node.start_byte, node.end_byte)

    @cached_property
    def line_starts(self) -> list[int]:
        first = len(prepass.BOM) if self.raw.startswith(prepass.BOM) else 0
        return [first, *(match.end() for match in _LINE_END.finditer(self.raw))]

    def position(self, offset: int) -> tuple[int, int]:
        line = max(1, bisect_right(self.line_starts, offset))
        return line, len(self.raw[self.line_starts[line - 1] : offset].decode(errors="replace")) + 1

    def line(self, number: int) -> str:
        start, *end = self.line_starts[number - 1 : number + 1]
        return self.raw[start : end[0] if end else None].decode(errors="replace").rstrip("\r\n")


class Span(NamedTuple):
    """A stretch of a file, in bytes."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        """What the user wrote there, on one line and without comments."""
        written = self.source.raw[self.start : self.end].decode(errors="replace")
        return " ".join(re.sub(r"/\*.*?\*/|//[^\r\n]*", " ", written, flags=re.DOTALL).split())

    @property
    def spelling(self) -> str:
        """For comparing code with its strings and characters, which the pre-pass makes all alike."""
        written = self.source.raw[self.start : self.end]
        return written.decode(errors="replace") if b'"' in written or b"'" in written else self.text.replace(" ", "")

    @property
    def compact(self) -> str:
        """The code there after the pre-pass, with no white space, for comparing spellings."""
        return b"".join(self.source.code[self.start : self.end].split()).decode(errors="replace")

    @property
    def after_arguments(self) -> Span:
        """Of a call: the place after its last token inside the parentheses."""
        end = self.start + len(self.source.code[self.start : self.end - 1].rstrip())
        return Span(self.source, end, end)

    @property
    def has_directive(self) -> bool:
        return bool(_DIRECTIVE.search(self.source.raw, self.start, self.end))

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def fingerprint(self) -> str:
        """A digest of the code here and of the declaration's name. Baselines store it, so it must never change."""
        written = b"".join(prepass.mask(self.source.raw[self.start : self.end]).split())
        item = _outline_by_braces(self.source).item_at(self.start)
        holder = [item.block.name.encode(), item.first_name] if item else []
        return hashlib.sha256(b" ".join([*holder, written])).hexdigest()[:16]

    def contains(self, other: Span) -> bool:
        return self.source.path == other.source.path and self.start <= other.start and other.end <= self.end

    def replaced_by(self, text: str) -> Edit:
        return Edit(self.location(), self.start, self.end, self.source.raw[self.start : self.end], text)

    def location(self, label: str = "") -> Location:
        source = self.source
        start, end = source.position(self.start), source.position(self.end)
        return Location(source.path, *start, *end, label, source.line(start[0]))


class _Remembers(Protocol):
    memo: dict[Hashable, Any]


Owner = TypeVar("Owner", bound=_Remembers)
Rest = TypeVarTuple("Rest")
Answer = TypeVar("Answer")


def remembered(function: Callable[[Owner, *Rest], Answer]) -> Callable[[Owner, *Rest], Answer]:
    """Keep a function's answers on its first argument, so that they go when that does."""

    @wraps(function)
    def ask(owner: Owner, /, *args: *Rest) -> Answer:
        key = (function, args)
        answer: Answer = owner.memo.get(key, key)
        if answer is key:
            answer = owner.memo[key] = function(owner, *args)
        return answer

    return ask


@remembered
def included_files(source: Source) -> list[tuple[int, Source]]:
    """The live `#include`s that lead to a file, each with its offset."""
    found = ((at, source.surroundings.included_at(source, at)) for at, _ in source.prepared.includes)
    return [(at, file) for at, file in found if file]


@remembered
def reading(source: Source) -> conditionals.Reading:
    """The directives alone, which are needed before the macros of other files are known."""
    masked = prepass.mask(source.raw, keeps_splices=True)
    return conditionals.read(masked, source.surroundings.defines, partial(_included, source))


def _included(source: Source, directive: int, name: str) -> Known | None:
    header = source.surroundings.read_first(source, directive)
    return _left_by(header, name) if header else None


@remembered
def _left_by(header: Source, name: str) -> Known | None:
    return reading(header).end.about(name)


@remembered
def opened_by_macros(source: Source) -> list[namespace_macros.Namespace]:
    words = [] if source.is_cutlass else namespace_macros.among(source.macro_words, source.macros)
    return namespace_macros.found_in(source.code, words, source.macros) if words else []


@remembered
def _variant(source: Source, number: int) -> Source:
    other = Source(source.path, source.raw, source.surroundings, number)
    other.is_cutlass, other.is_cute, other.is_model = source.is_cutlass, source.is_cute, source.is_model
    return other


@remembered
def _concordance(source: Source) -> prepass.Concordance:
    return prepass.Concordance(source.code)


@remembered
def _outline_by_braces(source: Source) -> Block:
    return by_braces(source.code) if source.outline.unbalanced or opened_by_macros(source) else source.outline
