"""What the comparisons of a host's bound with a device's need have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from cutlint.api import Span
from cutlint.values.substitution import first_trip, substitute
from cutlint.values.terms import ZERO, Symbol, Term
from cutlint.values.witness import Witness


class Mismatch(NamedTuple):
    """An input for which the device needs more than the host provides."""

    kind: Literal["count", "grid", "block", "surplus", "memory", "array"]
    provided: int
    needed: int
    witness: Witness
    host: Span
    device: Span
    link: Span  # the cut-off, or the launch
    assumption: str = ""
    maker: Span | None = None  # the function that stores a count
    words: Mapping[str, str] = {}  # for the message

    @property
    def cause(self) -> tuple[str, Span]:
        """Mismatches with one cause are reported once."""
        return self.kind, {"count": self.link, "array": self.device}.get(self.kind, self.host)


class Comparison(NamedTuple):
    """One site: a mismatch, a reason why it cannot be decided, or neither if no input showed a difference."""

    site: Span
    mismatch: Mismatch | None = None
    reason: str = ""


def in_first_trip(term: Term) -> Term:
    """A term with the first values of the variables that a counted loop carries along."""
    return first_trip(term, lambda each: each.key[1].iteration.last is not None)


def in_block(index: Term, block: Symbol, number: Term) -> Term:
    """An index in the first thread and the first trip of one block."""
    first: dict[Term, Term] = {symbol: ZERO for symbol in index.symbols if symbol.origin in ("thread", "iteration")}
    return substitute(index, {**first, block: number})
