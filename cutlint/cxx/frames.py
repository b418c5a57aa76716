"""A frame is a place in the syntax tree, with the template arguments that are known there."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from cutlint.cxx.declarations import Declaration, class_of
from cutlint.syntax.nodes import Node
from cutlint.syntax.outline import Block
from cutlint.syntax.source import Source, Span, remembered

MAX_DEPTH = 16  # of nested template instances


@dataclass(eq=False)
class Frame:
    """A namespace, a class or a function. `parent` is the frame around it in the source."""

    source: Source
    block: Block
    owner: Declaration | None = None
    parent: Frame | None = None
    arguments: dict[Declaration, Expression] = field(default_factory=dict)
    depth: int = 0
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def outward(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent

    @property
    def function(self) -> Declaration | None:
        """The function that this frame is in."""
        owners = (frame.owner for frame in self.outward())
        return next((owner for owner in owners if owner and owner.kind == "function" and owner.item), None)

    @property
    def enclosing_class(self) -> Frame | None:
        return next((frame for frame in self.outward() if frame.owner and frame.owner.kind == "class"), None)


class Expression(NamedTuple):
    """A node, and the frame in which its names have their meaning."""

    node: Node
    frame: Frame

    @property
    def span(self) -> Span:
        return self.frame.source.span(self.node)


class Found(NamedTuple):
    """What a name refers to. `frame` is the one that declares it, and `use` is where that frame's code uses it."""

    declaration: Declaration
    frame: Frame
    use: Node | None = None


class Type(NamedTuple):
    """A type. `name` is its spelling."""

    kind: Literal["integer", "builtin", "enum", "class", "pointer", "unknown"]
    name: str
    declaration: Declaration | None = None  # of an enum, a class, or the template parameter that leaves it unknown
    frame: Frame | None = None  # inside a class; around an enum
    element: Type | None = None


UNKNOWN_TYPE = Type("unknown", "")


@remembered
def frame_of_block(source: Source, block: Block) -> Frame:
    """The frame of a namespace, or of a class with no template arguments given."""
    if not block.is_class or block.parent is None:
        return Frame(source, block)
    return Frame(source, block, class_of(source, block), frame_of_block(source, block.parent))
