"""Finds pointer members and what is done with them in a file's text, so that only their classes need be parsed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cutlint.cxx import names
from cutlint.cxx.frames import Expression
from cutlint.syntax.outline import Block, Item
from cutlint.syntax.source import Source, Span, remembered

_POINTER_MEMBER = re.compile(rb"\*\s*(?:(?:const|__restrict__)\s+)*([A-Za-z_]\w*)\s*(?:=\s*\w+\s*|\{\w*\}\s*)?;")
_INTEGER_BEFORE = re.compile(  # with no operator before it, which would make the `*` a product
    rb"(?i)[^\w \t:=+*(?-][\w \t:]*(?:int(?!8)|index|id(?:x|_?t)|offset|size|long|short|unsigned)\w*\s*(?:const\s*)?\Z"
)
_SCALED_ELEMENT = re.compile(rb"\.([A-Za-z_]\w*)\[[^\];]{1,80}\]\s*\)*\s*\*")
_WHOLE = re.compile(rb"(\w+)(?:\s*(?:\.|->)\s*\w*)+\Z")  # the object whose member comes next
_BYTES = (b"char", b"uint8_t", b"byte")
_POINTER = rb"\b(?:\s++const\b)?\s*+\*"
_BYTE_ALIAS = re.compile(rb"using\s++(\w++)\s*+=[\w\s:]{0,30}?\b(?:%b)%b" % (b"|".join(_BYTES), _POINTER))
_MOST_ALIASES = 8
_DECLARED = rb"\s*+(?:const\s++)?(?:__restrict__\s++)?(\w++)\s*+(?:[;\[{]|=\s*+nullptr)"
_SUBSCRIPT = rb"\s*+(?:\[[^\[\]]{0,40}\]\s*+)?"
_STEP = re.compile(_SUBSCRIPT + rb"(?:\+(?!\+)|-(?![->]))")
_SIZE = re.compile(rb"\b(?:sizeof(?:_bits|_bytes)?(?:_v)?|OffsetBytes)\s*+[<(]\s*+(?:typename\s++)?([\w:]++)")
_INITIALISERS = re.compile(rb"\)\s*+:(?!:)")
_BRACKETED = rb"(?:[^;(){}]|\((?:[^;()]|\([^;()]*+\))*+\))*+"  # up to the closing bracket, past two levels of others
_MOST_HOMES = 4


def index_arrays(source: Source) -> set[str]:
    """The pointers to integers that are declared here, and the members whose elements are multiplied.

    One that can be written through, and is never subscripted, is a counter or a flag.
    """
    raw, found = source.raw, set(_SCALED_ELEMENT.findall(source.raw))
    for match in _POINTER_MEMBER.finditer(raw):
        integer = _INTEGER_BEFORE.search(raw, max(0, match.start() - 80), match.start())
        if integer and (b"const" in integer[0] or re.search(rb"%b\s*(?:\[|\+[^+=])" % match[1], raw)):
            found.add(match[1])
    return {name.decode() for name in found}


def classes_reading(source: Source, array: str) -> Iterator[Block]:
    """The classes with a method that seems to reach an array from `this`, and not from a parameter."""
    uses = [(at, item) for at in source.find(array) if (item := source.outline.item_at(at))]
    holders = [item.block for _, item in uses if item.block.is_class and not item.is_function]
    for at, item in ((at, item) for at, item in uses if item.is_function and item.brace < at):
        whole = _WHOLE.search(source.code, max(item.brace, at - 80), at)
        name = whole[1].decode() if whole else array
        for block in [item.block] if item.block.is_class else holders:
            is_member = name == "this" or name in block.by_name or (whole is None and _has_bases(source, block))
            if is_member and _may_have_flags(source, block):
                yield block


def _may_have_flags(source: Source, block: Block) -> bool:
    """Whether it, or a class around it, has a template or a constant."""
    block = (block.item and block.item.outermost_class) or block
    start = block.item.start if block.item else block.start
    return any(source.find(word, start, block.end) for word in ("template", "constexpr"))


def _has_bases(source: Source, block: Block) -> bool:
    return block.item is not None and b":" in source.code[block.item.start : block.start].replace(b"::", b"")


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
        is_in_a_method = item is not None and item.block is block and _code_of(source, item) <= match.start()
        if is_in_a_method and (named := names.expression_at(source, *match.span(1))):
            yield Span(source, match.start(), match.end() + 1), named


def _code_of(source: Source, item: Item) -> int:
    """Where the body starts, or a constructor's initialisers."""
    colon = _INITIALISERS.search(source.code, item.start, item.brace) if item.is_function else None
    return colon.end() if colon else item.brace


@remembered
def words_stored_in(source: Source, member: str) -> set[str]:
    """The names from which the nearest files compute a member."""
    word = member.encode()
    homes = [header for header in source.surroundings.visible(source) if word in header.words][:_MOST_HOMES]
    store = re.compile(rb"\b%b\s*(?:=(?!=)([^;]*)|[({](%b))" % (re.escape(word), _BRACKETED))
    stored = b" ".join(b"".join(match) for home in homes for match in store.findall(home.code))
    return set(re.findall(r"[A-Za-z_]\w*", stored.decode(errors="replace")))
