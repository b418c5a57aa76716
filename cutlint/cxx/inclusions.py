"""Files that are included inside the braces of a class or a namespace, and so declare its members."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.syntax.directives import INCLUDE
from cutlint.syntax.outline import Block, Item
from cutlint.syntax.source import Source, included_files, reading, remembered

Path = tuple[str, ...]
_QUALIFIED = re.compile(r"\w+(?:::\w+)*")


class Host(NamedTuple):
    """The class or the namespace that a file is included in. `namespace` is the innermost one around the file."""

    source: Source
    block: Block
    namespace: Path


def path_of(unit: Source, source: Source, block: Block) -> Path:
    """The namespace around a block. A file that is included in several is taken to be in the one that has them all."""
    paths = [host.namespace if host else () for host in _hosts(unit).get(source, ())]
    if not paths:
        return spelled_out(unit, block.namespace)
    length = next((at for at, names in enumerate(zip(*paths, strict=False)) if len(set(names)) > 1), None)
    return spelled_out(unit, min(paths, key=len)[:length] + block.namespace)


@remembered
def spelled_out(unit: Source, path: Path) -> Path:
    """With the names that macros stand for, as in `namespace LIB_NAMESPACE {`."""
    return tuple(part for name in path for part in _meaning(unit, name).split("::"))


def _meaning(unit: Source, name: str) -> str:
    """A build that renames `cutlass` does so everywhere, and that name has to stay known."""
    body, *others = {macro.body for macro in unit.macros(name) if name.isupper()} or [name]
    return name if others or not _QUALIFIED.fullmatch(body) else body


def is_in_a_namespace(unit: Source, source: Source, item: Item, paths: set[Path]) -> bool:
    """Whether what a file declares outside its classes is a member of one of some namespaces."""
    hosts = _hosts(unit).get(source)
    if hosts and all(host and host.block.is_class for host in hosts):
        return False
    return path_of(unit, source, item.block) in paths


def classes_around(unit: Source, source: Source, block: Block) -> Iterator[tuple[Source, Block]]:
    """The innermost comes first. A file that is included in several classes is in none of them."""
    while block.is_class and block.parent:
        yield source, block
        block = block.parent
    hosts = _hosts(unit).get(source, [])
    if block.parent is None and len(hosts) == 1 and hosts[0]:
        yield from classes_around(unit, hosts[0].source, hosts[0].block)


@remembered
def parts_of(unit: Source, source: Source, block: Block) -> list[tuple[Source, Block]]:
    """A class's body, and the files that are included in it."""
    files = [file for file, hosts in _hosts(unit).items() if any(host and host.block is block for host in hosts)]
    return [(source, block), *((file, file.outline) for file in files)]


def members_of(unit: Source, source: Source, block: Block) -> Iterator[tuple[Source, Item]]:
    """A class's declarations, in the order in which a compiler meets them."""
    return _in_order(source, block, {file for file, _ in parts_of(unit, source, block)[1:]})


def _in_order(source: Source, block: Block, left: set[Source]) -> Iterator[tuple[Source, Item]]:
    directives = [(at, file) for at, file in included_files(source) if block.start <= at < block.end] if left else []
    for _, each in sorted([*directives, *((item.start, item) for item in block.items)], key=lambda pair: pair[0]):
        if isinstance(each, Item):
            yield source, each
        elif each in left:
            left.remove(each)
            yield from _in_order(each, each.outline, left)


@remembered
def _hosts(unit: Source) -> dict[Source, list[Host | None]]:
    """Where a unit includes each file that it has inside some braces. None stands for outside them all."""
    found: dict[Source, list[Host | None]] = {}
    if any(map(_has_inner_includes, unit.surroundings.visible(unit))):
        for root in (*unit.surroundings.implicit, unit):
            _enter(root, None, found, ())
    return {file: hosts for file, hosts in found.items() if any(hosts)}


def _enter(source: Source, host: Host | None, found: dict[Source, list[Host | None]], way: tuple[Source, ...]) -> None:
    """Follow the includes in their order, since a file with a guard is where it is first included."""
    earlier = found.setdefault(source, [])
    is_repeated = any((each and each.block) is (host and host.block) for each in earlier)
    if source.is_cutlass or source in way or is_repeated or (earlier and reading(source).is_guarded):
        return
    earlier.append(host)
    if _has_inner_includes(source):
        included = [(file, _host_at(source, at, host)) for at, file in included_files(source)]
    else:  # which spares the pre-pass
        included = [(file, host) for file in source.surroundings.includes(source)]
    for file, inner in included:
        _enter(file, inner, found, (*way, source))


@remembered
def _has_inner_includes(source: Source) -> bool:
    brace = source.raw.find(b"{")
    if source.is_cutlass or brace < 0 or not INCLUDE.search(source.raw, brace):
        return False
    return any(_host_at(source, at, None) for at, _ in included_files(source))


def _host_at(source: Source, offset: int, outer: Host | None) -> Host | None:
    block = source.outline.block_at(offset)
    if not block.is_class and not block.namespace:
        return outer
    return Host(source, block, (outer.namespace if outer else ()) + block.namespace)
