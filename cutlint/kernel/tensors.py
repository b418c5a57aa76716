"""What a framework's tensor guarantees of its extents."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial, reduce

from cutlint.flow.effects import Effect, Invocation
from cutlint.flow.evaluator import Trace
from cutlint.values import terms
from cutlint.values.terms import ONE, ZERO, Const, Symbol, Term, apply

_EXTENTS = re.compile(r"(?i)size|shape|numel|stride|extent|dims|width|height|cols|rows")
_VIEWS = ("view", "reshape", "unflatten")


def is_an_extent(symbol: Symbol) -> bool:
    return any(_EXTENTS.search(each.step) for each in symbol.wholes())


def of_totals(*values: Term) -> Iterator[Term]:
    """A tensor's `numel()` is a multiple of its extents. One that is counted from the end may be any of the others."""
    symbols = terms.symbols_in(*values)
    for total in (each for each in symbols if each.step == "numel()"):
        extents = [each for each in symbols if each.base is total.base and each.step == "size()" and each.inputs]
        for is_from_the_end in (False, True):
            own: list[Term] = [each for each in extents if _is_negative(each.inputs[0]) == is_from_the_end]
            yield apply("==", apply("%", total, reduce(partial(apply, "*"), [ONE, *own])), ZERO)


def _is_negative(term: Term) -> bool | None:
    return term.value < 0 if isinstance(term, Const) else None


def of_views(at: Effect, host: Trace, grid: Term) -> Iterator[Term]:
    """A new shape for a tensor is refused unless it divides the old one, so it may check what a grid is divided by."""
    divisors = {each.args[1] for each in terms.subterms(grid) if each.op == "/" and each.args[1].has_symbols}
    views = (each.site for each in host.of(Invocation) if each.site.name in _VIEWS and each.order < at.order)
    for site in views if divisors else ():
        if shared := [each for each in terms.subterms(*(given.term for given in site.arguments)) if each in divisors]:
            yield Symbol("unknown", site, f"{site.name}()", inputs=tuple(shared))
