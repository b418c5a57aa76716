"""A producer starts with parity 1, so that its first acquires pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from cutlint.api import Effect, Kernel
from cutlint.flow.effects import Unknown
from cutlint.flow.store import Value
from cutlint.kernel import sites, threads
from cutlint.kernel.effects import Pipeline
from cutlint.kernel.primitives.names import name_of as type_name
from cutlint.values import terms
from cutlint.values.substitution import first_trip, substitute
from cutlint.values.terms import ONE, ZERO, Const, Symbol, Term

from .calls import STEPS, Slip, name_of

_HELP = "start from `make_producer_start_state`"


def of_acquire(calls: list[Pipeline]) -> Iterator[Slip]:
    """Unless the producer fills the ring first, or the consumer releases it first."""
    first = {STEPS[each.operation]: each for each in reversed(calls)}
    acquire = first.get("acquire")
    if acquire is None or acquire.state is None or acquire.steps is None:
        return
    is_filled = "fill" in first and first["fill"].order < acquire.order
    is_released = "release" in first and ("wait" not in first or first["release"].order < first["wait"].order)
    if not (is_filled or is_released) and _is_fresh(acquire.state.value):
        label = "waits for a release that cannot come"
        message = f"the producer of `{name_of(acquire)}` starts in the consumer's phase"
        yield Slip(acquire, message, label, _HELP, [(sites.site_of(acquire), label)])


def handed_on(kernel: Kernel, effects: Sequence[Effect]) -> Iterator[Slip]:
    """A kernel hands a collective that is not known a pipeline and its state. `Params::role` says who produces."""
    made = {each.pipeline: each for each in effects if isinstance(each, Pipeline) and each.operation == "construct"}
    uses: dict[Term, list[tuple[Effect, Value]]] = {}
    for call in effects if made else ():
        for pipeline, state in pairwise(call.handed) if isinstance(call, Unknown) else ():
            if type_name(state.type).endswith("PipelineState") and pipeline.term in made:
                uses.setdefault(pipeline.term, []).append((call, state))
    for ring, own in uses.items():
        producer = next((each for each in own if _is_in_producer(kernel, each[0], ring)), None)
        if producer is None or not _is_fresh(producer[1]):
            continue
        consumer = next((state for call, state in own if not _is_in_producer(kernel, call, ring)), None)
        if consumer is None or not _is_flipped(consumer):  # one that starts flipped may release first
            call, label = producer[0], "is handed a state with parity 0"
            story = [(made[ring].span, "these threads' role is `Producer`"), (call.span, label)]
            yield Slip(call, "the producer starts in the consumer's phase", label, _HELP, story)


def _is_fresh(state: Value) -> bool:
    """Whether a state is, on the first trip, as its default constructor makes it."""
    start = first_trip(state.term)
    if isinstance(start, Symbol):
        return start.is_a("changed") and not start.inputs and bool(state.place)
    return all(first_trip(terms.member(start, each)) is ZERO for each in ("index_", "phase_"))


def _is_flipped(state: Value) -> bool:
    return first_trip(terms.member(first_trip(state.term), "phase_")) is ONE


def _is_in_producer(kernel: Kernel, call: Effect, pipeline: Term) -> bool:
    case, role = kernel.cases[0], terms.member(terms.member(pipeline, "params_"), "role")
    names = [each for each in terms.symbols_in(role) if each.origin != "thread" and not each.varies]
    named: dict[Term, Term] = {each: Const(each.name == "Producer") for each in names if each.high > 1}
    produces = threads.passing(terms.truth(substitute(case.bind(role), named)), case.block)[0]
    comers = case.role(call).threads
    return "Producer" in {each.name for each in names} and bool(comers) and not comers & ~produces
