"""What a value was made from, through the symbols that stand for what could not be followed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache

from cutlint.values.terms import Symbol, Term

_NO_SYMBOLS: frozenset[Symbol] = frozenset()


@lru_cache(maxsize=1024)
def dependencies(term: Term) -> frozenset[Symbol]:
    """A term's symbols, and those that its opaque parts were made from."""
    found = set(fresh := term.symbols)
    while fresh := _NO_SYMBOLS.union(*map(made_from, fresh)) - found:
        found |= fresh
    return frozenset(found)


def made_from(symbol: Symbol) -> frozenset[Symbol]:
    if symbol.made_from is None:
        symbol.made_from = _NO_SYMBOLS.union(*(each.symbols for each in (*symbol.inputs, symbol.base) if each))
    return symbol.made_from


def dependents(term: Term, is_cause: Callable[[Symbol], bool]) -> set[Symbol]:
    """Those of a term's dependencies that are causes, or were made from one."""
    return leading_to({each: made_from(each) for each in dependencies(term)}, is_cause)


def leading_to(sources: Mapping[Symbol, frozenset[Symbol]], is_cause: Callable[[Symbol], bool]) -> set[Symbol]:
    """The symbols that are causes, or have one among their sources, directly or not."""
    users: dict[Symbol, list[Symbol]] = {}
    for symbol, own in sources.items():
        for each in own:
            users.setdefault(each, []).append(symbol)
    found = fresh = set(filter(is_cause, sources))
    while fresh := {user for each in fresh for user in users.get(each, ())} - found:
        found |= fresh
    return found
