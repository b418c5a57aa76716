"""The part of name lookup that leaves the file: names at namespace scope."""

from __future__ import annotations

import re
from typing import NamedTuple

from cutlint.cxx.declarations import Declaration, declared_by_item
from cutlint.cxx.frames import Found, Frame, frame_of_block
from cutlint.syntax import nodes
from cutlint.syntax.outline import Item
from cutlint.syntax.prepass import find_word
from cutlint.syntax.source import Source, remembered

Path = tuple[str, ...]
_USE_BEFORE = re.compile(rb"(?:::|\w\.|->|[(<=+!?|\[]|\breturn|\btypename)[ \t]*\Z")
_MENTION = re.compile(rb"namespace\s+([\w:]+)\s*(?:=\s*([\w:]+)\s*)?([;{])")


class _Mentions(NamedTuple):
    opened: set[str]
    used: set[Path]
    aliases: dict[str, Path]


def _path(spelled: bytes) -> Path:
    return tuple(part for part in spelled.decode().split("::") if part)


@remembered
def _own_mentions(source: Source) -> _Mentions:
    found = _Mentions(set(), set(), {})
    for name, target, ending in _MENTION.findall(source.raw):
        if target:
            found.aliases[name.decode()] = _path(target)
        elif ending == b";":
            found.used.add(_path(name))
        else:
            found.opened.update(_path(name))
    return found


@remembered
def _visible_mentions(source: Source) -> _Mentions:
    found = _Mentions({"std", "cute", "cutlass"}, set(), {})
    for header in reversed(source.surroundings.visible(source)):
        own = _own_mentions(header)
        found.opened.update(own.opened)
        found.aliases.update(own.aliases)
        if header is source or not header.is_cutlass:
            found.used.update(own.used)
    return found


def is_namespace(source: Source, name: str) -> bool:
    mentions = _visible_mentions(source)
    return name in mentions.opened or name in mentions.aliases


@remembered
def _candidates(source: Source, name: str, with_cutlass: bool) -> list[tuple[Source, Item]]:
    word = name.encode()
    return [
        (header, item)
        for header in source.surroundings.visible(source)
        if (with_cutlass or not header.is_cutlass) and (source.is_cute or not header.is_cute)
        if word in header.words and (header.is_outlined or _may_declare(header.raw, word))
        for item in header.outline.by_name.get(name, [])
    ]


def _may_declare(raw: bytes, word: bytes) -> bool:
    """A look at the bytes, which spares most headers that only use a name from being outlined."""
    for at in find_word(raw, word):
        line = raw[max(raw.rfind(b"\n", 0, at), at - 200, 0) : at]
        if not _USE_BEFORE.search(line) or (line.endswith(b"::") and b"using" in line and b"=" not in line):
            return True
    return False


def namespace_members(qualifier: Path, name: str, frame: Frame, with_cutlass: bool = True) -> list[Found]:
    """What `qualifier::name` means among the namespaces that a frame sees. The innermost match hides the others."""
    *_, outermost = frame.outward()
    source, inside = outermost.source, outermost.block.namespace
    if qualifier[:1] == ("std",):
        return []
    mentions = _visible_mentions(source)
    if qualifier and qualifier[0] in mentions.aliases:
        qualifier = mentions.aliases[qualifier[0]] + qualifier[1:]
    enclosing = [inside[:length] for length in range(len(inside), -1, -1)]
    ranks = [{outer + qualifier} for outer in enclosing]
    ranks.append({outer + used + qualifier for outer in enclosing for used in mentions.used})
    ranks.append({outer + qualifier + used for outer in enclosing for used in mentions.used if qualifier})
    candidates = _candidates(source, name, with_cutlass)
    for paths in ranks:
        found = [
            declaration
            for header, item in candidates
            if item.block.namespace in paths
            for declaration in declared_by_item(header, item)
            if declaration.name == name and (declaration.kind == "using" or _is_unqualified(declaration))
        ]
        if found:
            return [Found(each, frame_of_block(each.source, each.item.block)) for each in _nearest(found) if each.item]
    return []


def _is_unqualified(declaration: Declaration) -> bool:
    return len(nodes.name_parts(declaration.name_node)) == 1


def _nearest(found: list[Declaration]) -> list[Declaration]:
    """A project's own copy of a CUTLASS declaration stands in for CUTLASS's; overloads add up."""
    if found[0].kind in ("class", "enum") and not found[0].source.is_cutlass:
        return [each for each in found if not each.source.is_cutlass]
    if found[0].kind == "using":
        return [each for each in found if each.kind == "function" or each is found[0]]
    return [each for each in found if not each.source.is_model] or found
