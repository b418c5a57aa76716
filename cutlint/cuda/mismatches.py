"""What the comparisons of a host's bound with a device's need have in common."""

from __future__ import annotations

from typing import Literal, NamedTuple

from cutlint.semantics import names
from cutlint.semantics.frames import Expression
from cutlint.semantics.witness import Witness
from cutlint.syntax import nodes
from cutlint.syntax.source import Span


class Mismatch(NamedTuple):
    """An input for which the device needs more than the host provides."""

    kind: Literal["count", "grid", "memory"]
    provided: int
    needed: int
    witness: Witness
    host: Span
    device: Span
    link: Span  # the cut-off, or the launch
    assumption: str = ""


class Comparison(NamedTuple):
    """One site: a mismatch, a reason why it cannot be decided, or neither if no input showed a difference."""

    site: Span
    mismatch: Mismatch | None = None
    reason: str = ""


def definition(expression: Expression) -> Span:
    """Where a variable gets its value; the expression itself if it is no variable."""
    node = nodes.uncast(expression.node)
    found = names.resolve(node, expression.frame) if node.type == "identifier" else []
    declaration = found[0].declaration if found else None
    if declaration and declaration.kind == "variable" and declaration.initializer and not declaration.item:
        return Span(declaration.source, declaration.name_node.start_byte, declaration.initializer.end_byte)
    return (
        declaration.span if declaration and declaration.kind == "variable" and not declaration.item else expression.span
    )
