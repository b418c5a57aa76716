"""Finds pointer members and what is done with them in a file's text, so that only their classes need be parsed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from cutlint.cxx import names
from cutlint.cxx.frames import Expression
from cutlint.syntax.outline import Block
from cutlint.syntax.source import Source, Span

_POINTER_MEMBER = re.compile(rb"\*\s*(?:(?:const|__restrict__)\s+)*(\w+)\s*(?:=\s*\w+\s*|\{\w*\}\s*)?;")
_INTEGER_BEFORE = re.compile(rb"(?i)(?:int(?!8)\w*|index\w*|idx\w*|long|short|unsigned|size_t)\s*(?:const\s*)?\Z")
_SCALED_ELEMENT = re.compile(rb"\.(\w+)\[[^\];]{1,80}\]\s*\)*\s*\*")
_MAY_MOVE = re.compile(rb"[+-]=|= *&?\w+ *[+[]|_cast<|advance")
_BYTES = (b"char", b"uint8_t", b"byte")
_POINTER = rb"\b(?:\s++const\b)?\s*+\*"
_BYTE_ALIAS = re.compile(rb"using\s++(\w++)\s*+=[\w\s:]{0,30}?\b(?:%b)%b" % (b"|".join(_BYTES), _POINTER))
_MOST_ALIASES = 8
_DECLARED = rb"\s*+(?:const\s++)?(?:__restrict__\s++)?(\w++)\s*+(?:[;\[{]|=\s*+nullptr)"
_SUBSCRIPT = rb"\s*+(?:\[[^\[\]]{0,40}\]\s*+)?"
_STEP = re.compile(_SUBSCRIPT + rb"(?:\+(?!\+)|-(?![->]))")
_SIZE = re.compile(rb"\b(?:sizeof(?:_bits|_bytes)?(?:_v)?|OffsetBytes)\s*+[<(]\s*+(?:typename\s++)?([\w:]++)")
_MOST_HOMES = 4


def index_arrays(source: Source) -> set[str]:
    """The pointers to integers that are declared and read here, and the members whose elements are multiplied."""
    raw = source.raw
    declared = {
        match[1]
        for match in _POINTER_MEMBER.finditer(raw)
        if _INTEGER_BEFORE.search(raw, max(0, match.start() - 30), match.start())
    }
    read = {name for name in declared if re.search(rb"%b\s*(?:\[|\+[^+=])" % name, raw)}
    return {name.decode() for name in read | set(_SCALED_ELEMENT.findall(raw))}


def moving_classes(source: Source, naming: Iterable[str]) -> list[Block]:
    """The classes that have one of some names in them, and may move a pointer."""
    items = (source.outline.item_at(at) for name in sorted(naming) for at in source.find(name))
    blocks = dict.fromkeys(item.block for item in items if item and item.block.is_class)
    return [each for each in blocks if _MAY_MOVE.search(source.code, each.start, each.end)]


def byte_steps(source: Source) -> Iterator[tuple[Span, Block]]:
    """Where a class adds to, or subtracts from, a member that seems to point to bytes."""
    for name in _byte_pointers(source.raw):
        for at in source.find(name.decode()):
            item = source.outline.item_at(at) if _STEP.match(source.code, at + len(name)) else None
            if item and item.block.is_class and name.decode() in item.block.by_name:
                yield Span(source, at, at + len(name)), item.block


def _byte_pointers(raw: bytes) -> list[bytes]:
    aliases = sorted(set(_BYTE_ALIAS.findall(raw)))[:_MOST_ALIASES]
    types = [*(each + _POINTER for each in _BYTES), *(each + rb"\b" for each in aliases)]
    declared = {name for each in types for name in re.findall(each + _DECLARED, raw)}
    return [name for name in sorted(declared) if re.search(name + _SUBSCRIPT + rb"(?:\+|-=)", raw)]


def sizes_taken(source: Source, block: Block) -> Iterator[tuple[Span, Expression]]:
    """Where a class's own methods ask for the size of a type, each with that type's name."""
    for match in _SIZE.finditer(source.code, block.start, block.end):
        item = source.outline.item_at(match.start())
        is_in_a_method = item is not None and item.block is block and item.brace <= match.start()
        if is_in_a_method and (named := names.expression_at(source, *match.span(1))):
            yield Span(source, match.start(), match.end() + 1), named


def words_stored_in(source: Source, member: str) -> set[str]:
    """The names from which the nearest files compute a member."""
    word = member.encode()
    homes = [header for header in source.surroundings.visible(source) if word in header.words][:_MOST_HOMES]
    store = re.compile(rb"\b%b\s*(?:=(?!=)([^;]*)|[({]([^;{}\n]*))" % word)
    stored = b" ".join(b"".join(match) for home in homes for match in store.findall(home.code))
    return set(re.findall(r"[A-Za-z_]\w*", stored.decode(errors="replace")))
