"""What `initialize` of CUTLASS 3's GEMM adapter enqueues.

It clears a workspace for the stream-K scheduler, and for an epilogue that reduces. For other kernels it only fills in
their parameters on the host.
"""

from __future__ import annotations

from cutlint.cxx import types
from cutlint.kernel.primitives.names import name_of
from cutlint.values.terms import Symbol, Term

_PLAIN_SCHEDULERS = ("PersistentScheduler", "StaticPersistentScheduler", "DynamicPersistentScheduler", "GroupScheduler")
_PLAIN_FUSIONS = ("LinearCombination", "LinCombEltAct", "ScaledAcc")
_FUSION = 14  # its place among the arguments of the epilogue's `CollectiveBuilder`


def initialises_on_the_host(adapter: Term) -> bool:
    kernel = _arguments(adapter, "GemmUniversalAdapter")
    parts = _arguments(kernel[0], "GemmUniversal") if kernel else ()
    is_plain = all(each is types.VOID or name_of(each) in _PLAIN_SCHEDULERS for each in parts[3:4])
    return len(parts) >= 3 and is_plain and _has_no_reduction(parts[2])


def _has_no_reduction(epilogue: Term) -> bool:
    builder = epilogue.base if isinstance(epilogue, Symbol) else None
    given = _arguments(builder.key[1] if builder.is_a("type") else builder, "CollectiveBuilder") if builder else ()
    return bool(given) and all(name_of(each) in _PLAIN_FUSIONS for each in given[_FUSION : _FUSION + 1])


def _arguments(of: Term, template: str) -> tuple[Term, ...]:
    """Those of an instance of a template, whether or not its header was found."""
    return () if name_of(of) != template else of.inputs if isinstance(of, Symbol) else of.args
