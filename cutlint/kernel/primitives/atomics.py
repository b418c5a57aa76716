"""libcu++'s `atomic_ref` to shared memory. Its methods can race with ordinary code, as when a counter is cleared."""

from __future__ import annotations

from collections.abc import Callable

from cutlint.flow import layout, memory
from cutlint.flow.effects import Access, CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.store import Value
from cutlint.kernel.primitives.names import name_of
from cutlint.values.terms import ZERO, Symbol, Term

_CLASS = "atomic_ref"
_METHODS = ("load", "store", "exchange", "compare_exchange_", "fetch_")


def construct(run: Machine, of: Term, given: list[Value]) -> Term | None:
    if name_of(of) != _CLASS or len(given) != 1:
        return None
    referent = memory.only_named(run, given[0])
    if not (referent.address and memory.points_into_shared_memory(memory.address_of(referent))):
        return None
    return Symbol("unknown", (_CLASS, layout.size_of(run, referent.type)), f"{_CLASS}()", inputs=(referent.address,))


def _temporary(run: Machine, site: CallSite) -> Value | None:
    """Without its header, `atomic_ref<T>(x)` looks like the call of a function."""
    of = Term("library", tuple(each.term for each in site.template or []), _CLASS)
    made = None if site.candidates or site.receiver else construct(run, of, site.arguments)
    return Value(made, of) if made else None


def note_use(run: Machine, site: CallSite) -> None:
    if site.receiver and site.arguments and site.name.startswith("compare_exchange_"):  # it hands back what it found
        memory.store(run, site.arguments[0], Value(run.fresh(f"{site.name}()", varies=True)))
    made = site.receiver.term if site.receiver else None
    if isinstance(made, Symbol) and made.is_a(_CLASS) and site.name.startswith(_METHODS):
        [address], is_store = made.inputs, site.name != "load"
        run.effects.append(Access(*run.here(site.span), is_store, address, ZERO, made.key[1], address, manner="atomic"))


FUNCTIONS: dict[str, Callable[[Machine, CallSite], Value | None]] = {_CLASS: _temporary}
