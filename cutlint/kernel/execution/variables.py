"""Restates a trace's terms, under one case, in what a run can give numbers to.

That is the thread's and the block's indices, the symbols of loops, places in shared memory, and variables: values that
the source does not fix, for which a sample has a number. Any other symbol stays as it is, and is not known.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache, reduce
from typing import Any, Literal

from cutlint.flow import geometry, memory, tree
from cutlint.flow.effects import Trips
from cutlint.kernel.instances import Case
from cutlint.syntax.source import remembered
from cutlint.values import terms
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import mapped
from cutlint.values.terms import Symbol, Term
from cutlint.values.witness import is_compile_time, is_input

# A "constant" or a "guess" is computed by code that was not followed, so it may be tied to any other variable.
Kind = Literal["build", "parameter", "constant", "input", "guess"]
_LOADS = ("__ldg()", "__ldca()", "__ldcg()", "__ldcs()")
_SAME_PLACE = ("", "barrier_", "data()", "begin()")
_KEEP_AN_ADDRESS = ("+", "-", "&", "|", "^", *terms.WRAPS)


def members(symbol: Symbol) -> list[str] | None:
    """The names that lead from a symbol's root to it, unless an element or a call is on the way."""
    if symbol.base is None:
        return []
    above = members(symbol.base)
    return None if above is None or symbol.step[-1] in ")]" else [*above, symbol.step]


def loop_of(symbol: Symbol) -> Trips | None:
    key = symbol.root.key
    found = key[1] if isinstance(key, tuple) and key[0] in ("carried", "after") else key
    return found if isinstance(found, Trips) else None


class Variables:
    """Calling it restates a term. Without `with_arguments`, the kernel's arguments are variables whatever is passed.

    Without `with_data`, what each thread loads for itself is not known. With it, all threads load the same number.
    """

    def __init__(self, case: Case, with_arguments: bool = True, with_data: bool = True) -> None:
        self._case, self.with_arguments, self._with_data = case, with_arguments, with_data
        self._done: dict[Term, Term] = {}
        self.memo: dict[Hashable, Any] = {}
        self.kinds: dict[Symbol, Kind] = {}
        self.given: dict[Symbol, Term] = {}  # what the launch or the case puts in place of a symbol
        self.moving: set[Symbol] = set()  # those of loops

    def __call__(self, term: Term) -> Term:
        if not term.has_symbols:
            return term
        if term not in self._done:
            self._done[term] = self._symbol(term) if isinstance(term, Symbol) else mapped(term, self)
        return self._done[term]

    def settle(self, condition: Term, answer: Term) -> None:
        self._done[condition] = answer

    @remembered
    def on_host(self, term: Term) -> Term:
        """All that the host computes is the same for every thread, and so can be sampled."""
        if isinstance(term, Symbol):
            return self._variable(term)
        return terms.rebuilt(term, tuple(map(self.on_host, term.args))) if term.has_symbols else term

    def _variable(self, symbol: Symbol, kind: Kind | None = None) -> Symbol:
        self.kinds.setdefault(symbol, kind or _kind(symbol))
        return symbol

    def _symbol(self, symbol: Symbol) -> Term:
        root, is_plain = symbol.root, members(symbol) is not None
        if root.origin == "thread" or (root.origin == "launch" and not root.is_a("grid")) or root.is_a("answer"):
            return symbol
        if symbol in _GRID:
            size = self._case.bind(symbol)
            return terms.apply("max", self.on_host(size), geometry.CLUSTER_SIZE[symbol.key[1]])
        if is_plain and loop_of(symbol):
            self.moving.add(symbol)
            return symbol
        if symbol.name == "__shfl_sync()" and len(symbol.inputs) == 3:
            return Term("shuffle", (self(symbol.inputs[1]), self(symbol.inputs[2])))
        if place := self._in_shared_memory(symbol):
            return place
        if is_plain and (self.with_arguments or not is_input(root)) and self._case.bind(symbol) is not symbol:
            self.given[symbol] = self.on_host(self._case.bind(symbol))
            return self.given[symbol]
        return self._loaded(symbol) or self._not_followed(symbol)

    def _in_shared_memory(self, symbol: Symbol) -> Term | None:
        if symbol.base is None and symbol.origin == "shared":
            return Term("place", key=symbol.key)
        outer = symbol.inputs[0] if symbol.is_a("whole") else symbol.base
        if outer is None or symbol.origin == "template" or not self.is_address(whole := self(outer)):
            return None
        if symbol.step == "()":  # of a view whose class is not known
            return None
        if symbol.step == "[]":
            return Term("stored", (terms.apply("+", whole, self(symbol.inputs[0])),))
        return Term("field", (whole,), symbol.step) if symbol.step not in _SAME_PLACE else whole

    @remembered
    def is_address(self, term: Term) -> bool:
        """Whether a restated term is a place in shared memory, or what is stored there."""
        if isinstance(term, Symbol):
            return term in self.moving and bool(term.root.inputs) and self.is_address(self.first(term))
        inner = term.args[1:] if term.op == "select" else term.args if term.op in _KEEP_AN_ADDRESS else ()
        return term.op in ("place", "stored", "field") or any(map(self.is_address, inner))

    def _loaded(self, symbol: Symbol) -> Term | None:
        """An element of global memory. Its array is the variable."""
        if symbol.varies and not self._with_data:
            return None
        if symbol.name in _LOADS and symbol.inputs:
            pointer, offset = memory.split(symbol.inputs[0])
            return self(terms.as_symbol(pointer).part("[]", (offset,)))
        array = _array_of(symbol)
        if array is None:
            return None
        element = symbol
        while element.base and element.step != "[]":
            element = element.base
        return Term("load", (self._variable(array, "input"), self(element.inputs[0]))) if element.base else None

    def _not_followed(self, symbol: Symbol) -> Symbol:
        return self._variable(sampled) if (sampled := _as_sampled(symbol)) else symbol

    @remembered
    def part(self, symbol: Symbol, whole: Term) -> Term:
        """What a loop's symbol stands for, given the whole of its variable."""
        return self(reduce(terms.member, members(symbol) or [], whole))

    def first(self, symbol: Symbol) -> Term:
        return self.part(symbol, symbol.root.inputs[0])

    @remembered
    def _definitions(self, symbol: Symbol) -> list[Term]:
        loop, root = loop_of(symbol), symbol.root
        if loop is None or root.origin == "iteration":
            return []
        if root.is_a("carried"):
            found, moments = [self.first(symbol)], [loop.following]
        else:
            found = [*map(self, (loop.test, loop.leaves, loop.returns, loop.goes_on))]
            moments = [loop.tested, loop.left, loop.following]
        return found + [self.part(symbol, values[root.key[2]]) for values in moments if root.key[2] in values]

    @remembered
    def behind(self, *symbols: Symbol) -> list[Term]:
        """The terms that loops' symbols are computed from, and theirs in turn."""
        found: dict[Term, None] = {}
        pending, seen = list(symbols), set(symbols)
        while pending:
            for term in self._definitions(pending.pop()):
                found[term] = None
                if fresh := (term.symbols & self.moving) - seen:
                    seen |= fresh
                    pending += [each for each in self._symbols_in(term) if each in fresh]
        return list(found)

    @remembered
    def _symbols_in(self, term: Term) -> list[Symbol]:
        return terms.symbols_in(term)

    @remembered
    def sources(self, term: Term) -> frozenset[Symbol]:
        """The symbols that a restated term depends on, through loops too."""
        inner = (each.symbols for each in self.behind(*term.symbols & self.moving))
        return term.symbols.union(*inner)


@lru_cache(maxsize=4096)  # each case asks again
def _as_sampled(symbol: Symbol) -> Symbol | None:
    """What was not followed can be sampled if it is the same for all threads and on all trips, as an extent is."""
    root = symbol.root
    if root.is_a("changed") or root is terms.UNSET or loop_of(root):
        return None
    if is_compile_time(symbol) or not (symbol.varies or any(map(loop_of, dependencies(symbol)))):
        return None if root.key == ("opaque", "element") else symbol
    is_extent = symbol.step == "size()" or (symbol.step.isdigit() and symbol.base and symbol.base.step != "()")
    return Symbol("unknown", ("extent", symbol), symbol.label) if is_extent else None


def _array_of(term: Term) -> Symbol | None:
    """An input without its subscripts. A pointer that a loop moves is taken where it starts."""
    if not isinstance(term, Symbol):
        pointers = term.args[1:] if term.op == "select" else term.args[:1] if term.op in ("+", "-") else ()
        return next(filter(None, map(_array_of, pointers)), None)
    if term.base is None:
        return (
            _array_of(term.inputs[0])
            if term.is_a("whole") or term.is_a("carried")
            else term
            if is_input(term)
            else None
        )
    whole = _array_of(term.base)
    return whole.part(term.step) if whole and term.step[-1] != ")" else None


def _kind(symbol: Symbol) -> Kind:
    if symbol.origin == "build":
        return "build"
    if is_compile_time(symbol):
        return "parameter" if isinstance(symbol.key, tree.Parameter) and not symbol.key.is_type else "constant"
    return "input" if (is_input(symbol) and members(symbol) is not None) or symbol in _GRID else "guess"


_GRID = frozenset(geometry.GRID_SIZE.values())
