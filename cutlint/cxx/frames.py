"""A frame is a place in the code together with what is known there: the arguments of a call or a template."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from cutlint.cxx.clang import Instance
from cutlint.cxx.declarations import Declaration, class_of
from cutlint.syntax.nodes import Node
from cutlint.syntax.outline import Block
from cutlint.syntax.source import Source, Span, remembered
from cutlint.values.terms import Term

MAX_DEPTH = 16  # of nested calls and template instances


@dataclass(eq=False)
class Frame:
    """A namespace, class, function, lambda or macro. `parent` is the frame around it in the source."""

    source: Source
    block: Block
    owner: Declaration | None = None
    parent: Frame | None = None
    site: Node | None = None  # where a lambda or macro stands in its parent
    arguments: dict[Declaration, Expression] = field(default_factory=dict)
    deduced: dict[Declaration, Callable[[], Type]] = field(default_factory=dict)
    this: Term | None = None
    depth: int = 0
    calls: tuple[Declaration, ...] = ()  # the functions that were entered on the way here
    known: Instance | None = None  # under --deep
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def outward(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent

    @property
    def instance(self) -> Instance | None:
        """What libclang's whole translation unit says about the code in this frame."""
        known = self.known or (self.parent.known if self.parent else None)
        return known if known and known.path == self.source.path else None

    @property
    def function(self) -> Declaration | None:
        """The function that this frame is in, looking out of lambdas and macros."""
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
    """A type. `name` is C++ that libclang understands for a built-in type, and the user's spelling otherwise."""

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
