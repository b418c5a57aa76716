"""Finds the host functions that launch a kernel, by words alone."""

from __future__ import annotations

import re

from cutlint.cxx import inclusions, namespaces
from cutlint.kernel import launches, search
from cutlint.syntax import prepass
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, remembered

_DIVIDES = re.compile(rb"/|(?:\b|_)[dD]iv|[a-z]Div")
_NAMED_GRID = re.compile(rb"<<<\s*(\w+)\s*,")
_QUALIFIER = re.compile(rb"\b(?:\w++\s*+::\s*+)++\Z")
_TEMPLATE_ID = re.compile(rb"\b(\w++)\s*+<")


@remembered
def launching(source: Source) -> list[Item]:
    """The functions that launch: themselves, through a macro, or by handing a kernel or a grid to one that does."""
    items = [each for each in search.reaching(source, launches.WORDS) if each.is_function]
    direct = set(search.items_at(source, search.mentions(source, launches.WORDS)))
    if direct.issuperset(items):
        return items
    headers = search.own_headers(source)
    kernels = [item for header in headers for item in search.kernels_in(header)]
    given_grids = {name for header in headers for name in _given_a_grid(header)}
    named = {item.function_name for item in kernels if _can_name(source, item)}
    macros = search.macros_reaching(
        headers, launches.WORDS, {b"device_kernel", *given_grids, *(each.function_name for each in kernels)}
    )
    others = set(search.items_naming(source, {b"device_kernel", *named, *macros}))
    others.update(
        each for each in search.items_naming(source, given_grids) if _DIVIDES.search(source.code, each.brace, each.end)
    )
    return [each for each in items if each in direct or each in others]


def hands_to_a_launcher(source: Source, item: Item, name: bytes) -> bool:
    """Whether a function has a name among the template arguments of one that launches, as in `start<Config, body>`.

    If only a macro has the name, it is enough that the function leads to a launch.
    """
    if not source.find(name.decode(), item.start, item.end):
        return item in search.reaching(source, launches.WORDS)
    for at in source.find(name.decode(), item.brace, item.end):
        statement = max(source.code.rfind(end, item.brace, at) for end in (b";", b"{", b"}"))
        templates = _TEMPLATE_ID.findall(source.code, statement, at)
        if templates and not search.names_reaching(source, launches.WORDS).isdisjoint(templates):
            return True
    return False


def _can_name(source: Source, kernel: Item) -> bool:
    """Whether a file has a kernel's name where lookup reaches its namespace. Types often share the name."""
    name = kernel.function_name
    for at in source.find(name.decode()):
        written = _QUALIFIER.search(source.code, max(0, at - 200), at)
        qualifier = tuple(re.findall(r"\w+", written[0].decode() if written else ""))
        item = source.outline.item_at(at)
        ranks = namespaces.searched(source, qualifier, item.block.namespace if item else (), source)
        if any(inclusions.spelled_out(source, kernel.block.namespace) in paths for paths in ranks):
            return True
    return False


@remembered
def _given_a_grid(source: Source) -> list[bytes]:
    """The functions that launch with a grid which is one of their parameters."""
    found = [(match, source.outline.item_at(match.start())) for match in _NAMED_GRID.finditer(source.raw)]
    return [
        item.function_name
        for match, item in found
        if item and item.is_function and prepass.find_word(source.code, match[1], item.start, item.brace)
    ]
