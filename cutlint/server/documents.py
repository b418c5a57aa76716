"""The editor's open files, and places in them in the editor's units."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

from lsprotocol import types
from pygls.workspace import PositionCodec

from cutlint.findings import Location
from cutlint.server.analysis import Answer

_LINE_END = re.compile(r"\r\n?|\n")  # the protocol's, which are fewer than `str.splitlines` knows
_BOM = "\ufeff"


@dataclass(eq=False)
class Document:
    """One version of an open file. `shown` is what the editor shows, which at first is an earlier version's."""

    uri: str
    path: str
    text: str
    version: int
    is_cpp: bool
    codec: PositionCodec
    shown: list[types.Diagnostic] = field(default_factory=list)
    answer: Answer | None = None
    is_published: bool = False

    @cached_property
    def lines(self) -> list[str]:
        return _LINE_END.split(self.text)

    @cached_property
    def line_end(self) -> str:
        first = _LINE_END.search(self.text)
        return first[0] if first else "\n"

    def position(self, line: int, column: int) -> types.Position:
        written = self.lines[line - 1] if line <= len(self.lines) else ""
        before = written[: column - 1 + (line == 1 and written.startswith(_BOM))]
        return types.Position(line - 1, self.codec.client_num_units(before))

    def range(self, place: Location) -> types.Range:
        return types.Range(self.position(place.line, place.column), self.position(place.end_line, place.end_column))


def range_on_disk(place: Location, codec: PositionCodec) -> types.Range:
    """A place in a file that is not open. Only its first line is at hand, so it ends there."""
    end = place.end_column - 1 if place.end_line == place.line else None
    cuts = (place.source_line[: place.column - 1], place.source_line[:end])
    return types.Range(*(types.Position(place.line - 1, codec.client_num_units(each)) for each in cuts))
