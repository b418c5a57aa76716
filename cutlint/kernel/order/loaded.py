"""Terms that come from data, which no sample can give, and which may be anything."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from cutlint.kernel import buffers
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.terms import Symbol, Term


def is_data(term: Term) -> bool:
    """Whether it comes from memory, and has the thread's index in it only to say from where."""
    sources = set(_sources(term, set()))
    loaded = {each for each in sources if each.step == "[]"}
    return bool(loaded) and all(witness.is_fixed(each) or witness.is_input(each) for each in sources - loaded)


@lru_cache(maxsize=1024)
def tests_own_data(test: Term) -> bool:
    """Whether each thread tests what it has loaded for itself, with nothing else that is not known."""
    sources = set(_sources(test, set()))
    loaded = {each for each in sources if each.step == "[]"}
    others = (each for each in sources - loaded if each.origin not in ("thread", "iteration", "launch"))
    is_plain = all(witness.is_fixed(each) or witness.is_input(each) or each.is_a("float") for each in others)
    return is_plain and any(each.varies for each in loaded)


@lru_cache(maxsize=1024)
def loaded_if(test: Term) -> list[Term]:
    """The conditions under which a test gets data, and not the default of a masked load."""
    parts = terms.subterms(test, *(own for each in dependencies(test) if each.step != "[]" for own in each.inputs))
    choices = [each.args for each in parts if each.op == "select" and not _has_data(each.args[0])]
    return [mask if _has_data(a) else terms.negate(mask) for mask, a, b in choices if _has_data(a) != _has_data(b)]


def _has_data(term: Term) -> bool:
    return any(each.step == "[]" for each in _sources(term, set()))


def _sources(term: Term, seen: set[Symbol]) -> Iterator[Symbol]:
    for symbol in term.symbols - seen:
        seen.add(symbol)
        inner = [*symbol.inputs, *filter(None, [symbol.base])]
        if not inner or (symbol.step == "[]" and buffers.views(symbol)):
            yield symbol
        else:
            yield from (source for each in inner for source in _sources(each, seen))
