"""The declarations that a project's macros write in a namespace or a class. The outline cannot see their names."""

from __future__ import annotations

import re
from typing import NamedTuple

from cutlint.syntax import prepass
from cutlint.syntax.macros import Expander
from cutlint.syntax.outline import Item, by_braces
from cutlint.syntax.source import Source, remembered

_DECLARES = re.compile(
    r"template\s*<|(?:public|private|protected|struct|class|union|enum|using|typedef|constexpr|static|inline|__device__|__global__|__host__"
    r"|__forceinline__|CUT\w+_DEVICE)\b"
)
_FIRST_WORD = re.compile(r"\w+")
_ARGUMENTS_OPEN = re.compile(rb"\s*\(")
_MOST_FORWARDS = 4  # from one macro to the next


class Use(NamedTuple):
    """A use of a macro. Lowering `item` gives what it declares, and perhaps more."""

    macro: bytes
    item: Item


@remembered
def uses_in(source: Source) -> list[Use]:
    words = () if source.is_cutlass else sorted(source.macro_words)
    macros = [each for each in words if _declares(source, each.decode(), _MOST_FORWARDS) and _is_used(source, each)]
    found = (_use_at(source, macro, at) for macro in macros for at in source.find(macro.decode()))
    return [each for each in found if each]


@remembered
def by_name(source: Source) -> dict[str, list[Item]]:
    found: dict[str, list[Item]] = {}
    for item in dict.fromkeys(use.item for use in uses_in(source)):
        for name in names_of(source, item):
            found.setdefault(name, []).append(item)
    return found


@remembered
def visible(unit: Source) -> dict[str, list[tuple[Source, Item]]]:
    """Those at namespace scope in all the files that a unit sees."""
    found: dict[str, list[tuple[Source, Item]]] = {}
    for header in unit.surroundings.visible(unit):
        for name, items in by_name(header).items():
            found.setdefault(name, []).extend((header, each) for each in items if not each.block.is_class)
    return found


def _declares(source: Source, name: str, depth: int) -> bool:
    """Whether a macro's body starts as a declaration does, and is more than its specifiers."""
    for macro in source.macros(name) if depth else ():
        first = _FIRST_WORD.match(body := macro.body)
        if _DECLARES.match(body) and any(each in body for each in ";{="):
            return True
        if first and first[0] != name and _declares(source, first[0], depth - 1):
            return True
    return False


def _is_used(source: Source, macro: bytes) -> bool:
    """A look at the bytes, which spares the pre-pass for a file that only defines it."""
    return re.search(rb"(?:\A|[\r\n;{}:)])[ \t]*%b\b" % macro, source.raw.removeprefix(prepass.BOM)) is not None


def _use_at(source: Source, macro: bytes, start: int) -> Use | None:
    code, item = source.prepared.with_macros, source.outline.item_at(start)
    if item is None or start > item.brace or code.count(b"(", item.lead, start) != code.count(b")", item.lead, start):
        return None
    opening = _ARGUMENTS_OPEN.match(code, start + len(macro))
    closing = prepass.closing_paren(code, opening.end() - 1) if opening else None
    end = closing + 1 if closing else start + len(macro)
    is_apart = start < item.start or item.inner is not None  # such text is not lowered with the item
    return Use(macro, Item(item.block, start, start, end, end - 1) if is_apart else item)


@remembered
def names_of(source: Source, item: Item) -> list[str]:
    """With those of a declaration that follows the macros with no `;` between."""
    head = Expander(source, source, frozenset()).expanded(item.start, min(item.brace + 1, item.end)).code
    return list(by_braces(head + b"};").by_name)
