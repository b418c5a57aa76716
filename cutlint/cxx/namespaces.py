"""The part of name lookup that leaves the file: names at namespace scope."""

from __future__ import annotations

import re
from typing import NamedTuple

from cutlint.cxx.declarations import Declaration, declared_by_item
from cutlint.cxx.frames import Found, Frame, frame_of_block
from cutlint.cxx.inclusions import Path, is_in_a_namespace, spelled_out
from cutlint.syntax import nodes
from cutlint.syntax.outline import Item
from cutlint.syntax.prepass import each_place
from cutlint.syntax.source import Source, opened_by_macros, remembered

_USE_BEFORE = re.compile(rb"(?:::|\w\.|->|[(<=+!?|\[]|\breturn|\btypename)[ \t]*\Z")
_QUALIFIED_DECLARATION = re.compile(rb"\A[^=]*(?:using|template\s*<>)[^=]*\Z|\b(?:struct|class)\s+[\w:]+\Z")
_OPERATOR = re.compile(r"operator\W")
_MENTION = re.compile(rb"namespace\s+([\w:]+)\s*(?:=\s*([\w:]+)\s*|\b[A-Z_]\w*(?:\([^{};]*\))?\s*(?=\{))?([;{])")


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
    found.opened.update(name for each in opened_by_macros(source) for name in _path(each.name.encode()))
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
    found.opened.update(spelled_out(source, tuple(found.opened)))
    return found


def without_alias(unit: Source, qualifier: Path) -> Path:
    aliases = _visible_mentions(unit).aliases
    return aliases[qualifier[0]] + qualifier[1:] if qualifier and qualifier[0] in aliases else qualifier


def is_namespace(source: Source, name: str) -> bool:
    mentions = _visible_mentions(source)
    return name in mentions.opened or name in mentions.aliases


@remembered
def opened_namespaces(source: Source) -> frozenset[str]:
    return frozenset(_visible_mentions(source).opened)


@remembered
def candidates(source: Source, name: str, with_cutlass: bool) -> list[tuple[Source, Item]]:
    """The declarations at namespace scope that a file sees, and that may declare a name."""
    word = b"operator" if _OPERATOR.match(name) else name.encode()
    return [
        (header, item)
        for header in source.surroundings.having(word, source)
        if with_cutlass or not header.is_cutlass
        if header is source or _may_declare(header, word)
        for item in header.outline.by_name.get(name, [])
    ]


@remembered
def _may_declare(source: Source, word: bytes) -> bool:
    """A look at the bytes, which spares most headers that only use a name from being outlined."""
    raw = source.raw
    for at in each_place(raw, word):
        line = raw[max(raw.rfind(b"\n", 0, at), at - 200, 0) : at]
        if not _USE_BEFORE.search(line) or (line.endswith(b"::") and _QUALIFIED_DECLARATION.search(line)):
            return True
    return False


@remembered
def searched(unit: Source, qualifier: Path, inside: Path, source: Source) -> list[set[Path]]:
    """The namespaces in which `qualifier::name` is looked for. A match in one set hides those in the later ones."""
    mentions, qualifier = _visible_mentions(unit), without_alias(unit, qualifier)
    enclosing = [inside[:length] for length in range(len(inside), -1, -1)]
    ranks = [{outer + qualifier} for outer in enclosing]
    for directives in (_own_mentions(source).used, mentions.used):
        ranks.append({outer + used + qualifier for outer in enclosing for used in directives})
    ranks.append({outer + qualifier + used for outer in enclosing for used in mentions.used if qualifier})
    return [{spelled_out(unit, path) for path in paths} for paths in ranks]


def namespace_members(qualifier: Path, name: str, frame: Frame) -> list[Found]:
    """What `qualifier::name` means among the namespaces that a frame sees."""
    *_, outermost = frame.outward()
    source = outermost.source
    for paths in searched(source, qualifier, outermost.block.namespace, source) if qualifier[:1] != ("std",) else []:
        found = [
            declaration
            for header, item in candidates(source, name, True)
            if is_in_a_namespace(source, header, item, paths)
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
