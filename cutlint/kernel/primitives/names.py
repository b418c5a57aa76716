"""What a primitive's arguments are called, and where they lie."""

from __future__ import annotations

from cutlint.flow.store import Value
from cutlint.values.terms import Symbol, Term


def name_of(of: Term | None) -> str:
    """A type's name without its scope and arguments, whether or not its definition is known."""
    if isinstance(of, Symbol):
        return of.name.removesuffix("()").rpartition("::")[2]
    return "" if of is None else of.key.name if of.op == "class" else of.key if of.op == "library" else ""


def address_of(value: Value) -> Term:
    """Where an object in shared memory is, whether the object or a pointer to it is given."""
    is_pointer = value.type.op in ("pointer", "array")
    return value.address if value.address and not is_pointer else value.term
