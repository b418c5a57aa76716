"""The waits with which code orders work on the default stream by itself."""

from __future__ import annotations

from collections.abc import Collection

from cutlint.flow.effects import CallSite, Effect, Invocation
from cutlint.flow.store import Step, Value
from cutlint.kernel.effects import Launch
from cutlint.values.terms import ZERO, Term

from . import algorithms

FOR_ALL = ("cudaDeviceSynchronize", "cuCtxSynchronize")
_FOR_ONE = ("cudaStreamSynchronize", "cuStreamSynchronize")
_FOR_EVENT = ("cudaStreamWaitEvent", "cuStreamWaitEvent")
COPIES = frozenset([b"cudaMemcpy", b"cudaMemcpy2D", b"cudaMemcpyFromSymbol", b"cuMemcpyDtoH"])  # that block


def is_awaited(work: Effect, later: list[Invocation]) -> bool:
    """By the host, or by a stream that waits for an event which is recorded after it."""
    is_record = isinstance(work, Invocation) and "EventRecord" in work.site.name
    records = [] if is_record else [each for each in later if _records_on_default(each.site)]
    return any(_waits_for_default(each.site, marker) for each in later for marker in (work, *records))


def holds_up_the_default(site: CallSite) -> bool:
    return site.name in _FOR_EVENT and [each.term for each in site.arguments[:1]] == [ZERO]


def _records_on_default(site: CallSite) -> bool:
    return site.name == "cudaEventRecord" and all(each.term is ZERO for each in site.arguments[1:])


def _waits_for_default(site: CallSite, work: Effect) -> bool:
    """Whether a call waits for the default stream, or makes a stream wait for the event that was recorded on it."""
    given = [each.term for each in site.arguments]
    if site.name in _FOR_EVENT and isinstance(work, Invocation):
        return _records(work, site.arguments[1:2])
    return site.name in FOR_ALL or (site.name in _FOR_ONE and given == [ZERO])


def may_be_while_idle(
    work: Effect, effects: list[Effect], streams: Collection[Term], copiers: Collection[bytes]
) -> bool:
    """Whether the host has waited for the streams, and may wait for the work before it names one of them again.

    Only a copy to the host is sure to end before it returns (CUDA Runtime API, "API synchronization behavior").
    """
    calls = [each for each in effects if isinstance(each, Launch | Invocation) and not each.excludes(work)]
    later = (each for each in calls if each.order > work.order)
    ends = (each for each in later if _may_copy_back(each, copiers) or _waits_for_the_record(each, work))
    copy = work if isinstance(work, Invocation) and algorithms.has_the_default_policy(work.site) else next(ends, None)
    return copy is not None and all(_is_idle(stream, work, copy, calls) for stream in streams)


def _waits_for_the_record(effect: Effect, work: Effect) -> bool:
    if not (isinstance(effect, Invocation) and isinstance(work, Invocation)):
        return False
    return effect.site.name.endswith("EventSynchronize") and _records(work, effect.site.arguments[:1])


def _records(call: Invocation, event: list[Value]) -> bool:
    recorded = [each.term for each in call.site.arguments[:1]]
    return "EventRecord" in call.site.name and recorded == [each.term for each in event]


def _is_idle(stream: Term, work: Effect, copy: Effect, calls: list[Launch | Invocation]) -> bool:
    earlier = (each for each in reversed(calls) if each.order < work.order and _around(each) <= _around(work))
    wait = next((each for each in earlier if _waits_for(each, stream)), None)
    if wait is None:
        return False
    loops = {step for step in _around(work) - _around(wait) if step.kind == "loop"}
    between = (each for each in calls if wait.order < each.order < copy.order or loops & _around(each))
    return not any(_uses(each, stream) for each in between)


def _around(effect: Effect) -> set[Step]:
    return {step for step in effect.path.steps() if step.kind != "exit"}


def _waits_for(effect: Launch | Invocation, stream: Term) -> bool:
    name = effect.site.name if isinstance(effect, Invocation) else ""
    return name in FOR_ALL or (name in _FOR_ONE and _uses(effect, stream))


def _uses(effect: Launch | Invocation, stream: Term) -> bool:
    given = effect.site.arguments if isinstance(effect, Invocation) else [effect.stream.value] if effect.stream else []
    return any(each.term is stream or stream in each.term.symbols for each in given)


def _may_copy_back(effect: Launch | Invocation, copiers: Collection[bytes]) -> bool:
    """`copiers` are the functions that lead to a blocking copy."""
    if isinstance(effect, Launch):
        return False
    name = effect.site.name.encode()
    return (name in COPIES or name in copiers) and not any(each.text.endswith("ToDevice") for each in effect.site.spans)
