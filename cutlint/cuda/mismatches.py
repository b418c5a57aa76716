"""What the comparisons of a host's bound with a device's need have in common."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from cutlint.cxx import names
from cutlint.cxx.frames import Expression
from cutlint.syntax import nodes
from cutlint.syntax.source import Span
from cutlint.values import terms, witness
from cutlint.values.terms import Const, Symbol, Term
from cutlint.values.witness import Witness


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


def sizes_as_inputs(*host: Term) -> dict[Term, Term]:
    """Inputs to stand for the sizes that the host gets from code that cannot be followed, such as a tensor's shape.

    A value that may have been rounded on the way is left unknown.
    """
    found: dict[Term, Term] = {}
    pending = list(host)
    while pending:
        term = pending.pop()
        opaque = [
            each for each in terms.symbols_in(term) if each.origin == "unknown" and not witness.is_compile_time(each)
        ]
        if opaque and term.op in ("unknown", "select") and not any(map(_may_round, terms.subterms(term))):
            label = term.label if isinstance(term, Symbol) else "the size from " + opaque[0].label
            found[term] = Symbol("parameter", ("size", term), label, low=0)
        elif opaque:
            pending += term.args
    return found


def _may_round(term: Term) -> bool:
    if isinstance(term, Symbol):
        has_factor = any(isinstance(each, Const) and each.value > 4 for each in terms.subterms(*term.inputs))
        return has_factor or bool(re.search(r"(?i)round|align|pad|ceil|div", term.label))
    return term.op in ("/", ">>", "&", "<<") or (term.op == "*" and any(isinstance(each, Const) for each in term.args))


def assumed_of(found: Witness) -> str:
    sizes = [f"`{symbol.label}`" for symbol in found.inputs if symbol.is_a("size")]
    return f"that {' and '.join(sizes)} can be any size" if sizes else ""
