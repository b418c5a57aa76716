"""Instances that differ only in numbers are run once, with symbols where they differ."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from cutlint.flow import traits
from cutlint.values.terms import Symbol, Term

Row = TypeVar("Row")
_STRUCTURED = ("class", "library", "pack", "pointer")


def shape(term: Term) -> Hashable:
    """A template argument without its numbers and its built-in types. Arguments of one shape lead to the same code."""
    if term.op in _STRUCTURED and (term.args or term.op == "class"):
        return term.op, term.key, tuple(map(shape, term.args))
    is_code = term.op in ("function", "closure") or (term.op == "select" and traits.is_type(term))
    return term if is_code else None


def generalised(
    columns: Sequence[tuple[Term, ...]], names: Sequence[Symbol], values: dict[Term, tuple[Term, ...]]
) -> list[Term]:
    """For each column of arguments of one shape, a term that covers them all. `values` gets its symbols' values."""
    return [_general(column, name, values) for column, name in zip(columns, names, strict=True)]


def _general(column: tuple[Term, ...], name: Symbol, values: dict[Term, tuple[Term, ...]]) -> Term:
    first = column[0]
    if all(each is first for each in column):
        return first
    if shape(first) is None:
        symbol = next((known for known, same in values.items() if same == column), None)
        symbol = symbol or (name if name not in values else Symbol("template", (name, len(values)), name.name))
        values[symbol] = column
        return symbol
    own = [each.symbol for each in first.key.definition.template] if first.op == "class" else []
    own = own if len(own) == len(first.args) and first.key.definition.pattern is None else [name] * len(first.args)
    renamed = [Symbol("template", (each.key, "of", name), each.name, each.low, each.high) for each in own]
    inner = list(zip(*(each.args for each in column), strict=True))
    return Term(first.op, tuple(generalised(inner, renamed, values)), first.key)


def covering(rows: Sequence[Row], features: Callable[[Row], Iterable[Hashable]], most: int) -> list[Row]:
    """At most so many rows, each with the most features that those before it lack, then any others."""
    if len(rows) <= most:
        return list(rows)
    left = {position: set(features(row)) for position, row in enumerate(rows)}
    chosen: list[int] = []
    while len(chosen) < most and (new := left.pop(best := max(left, key=lambda each: len(left[each])))):
        chosen.append(best)
        for own in left.values():
            own -= new
    return [rows[position] for position in sorted([*chosen, *spread(list(left), most - len(chosen))])]


def pairs(values: Iterable[Hashable]) -> Iterable[Hashable]:
    """As features: each value, and each two together, since branches often test two flags at once."""
    return itertools.combinations_with_replacement(enumerate(values), 2)


def spread(rows: Sequence[Row], most: int) -> list[Row]:
    """At most so many rows, from all over the list."""
    return list(rows) if len(rows) <= most else [rows[position * len(rows) // most] for position in range(most)]
