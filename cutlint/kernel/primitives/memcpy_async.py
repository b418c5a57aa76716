"""`memcpy_async` of libcu++ and of cooperative groups, and what completes it: a wait, a barrier or a `cuda::pipeline`.

A pipeline's term has members for what its class counts, so that loops and calls carry them as any variable.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from cutlint.cxx import types
from cutlint.flow import branches, geometry, layout
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.store import START, Ref, Value
from cutlint.kernel import buffers
from cutlint.kernel.effects import Commit, Drain, Pipeline, Sync
from cutlint.kernel.primitives import pipelines, transfers
from cutlint.kernel.primitives.groups import group_of
from cutlint.kernel.primitives.mbarriers import Use
from cutlint.kernel.primitives.names import name_of
from cutlint.values import terms
from cutlint.values.terms import ONE, ZERO, Const, Term, apply, member

_TWO, _STAGE_BYTES, _CONSUMED = Const(2), Const(16), Const(8)  # a stage has two barriers, "produced" first
_OF_A_THREAD, _OF_A_BLOCK = Const(1), Const(2)


def construct(of: Term, given: list[Value]) -> Term | None:
    return given[0].term if name_of(of) == "aligned_size_t" and len(given) == 1 else None


def _aligned_size(run: Machine, site: CallSite) -> Value | None:
    """Without libcu++'s headers, the constructor looks like a function."""
    return Value(site.arguments[0].term, types.SIZE) if len(site.arguments) == 1 else None


def _is_cudas(run: Machine, site: CallSite) -> bool:
    is_qualified = site.qualifier[-1:] in (("cuda",), ("cg",), ("cooperative_groups",))
    return run.is_device and not site.receiver and (is_qualified or not site.candidates)


def _read(run: Machine, pipeline: Value, name: str) -> Term:
    return (run.path or START).settled(member(pipeline.term, name))


def _copy(run: Machine, site: CallSite) -> Value | None:
    """libcu++'s take a pipeline or a barrier last, and may take a group first."""
    given = site.arguments
    if not _is_cudas(run, site) or len(given) not in (4, 5):
        return None
    is_on_a_barrier = name_of(given[-1].type) == "barrier"
    if is_on_a_barrier or _read(run, given[-1], "scope") in (_OF_A_THREAD, _OF_A_BLOCK):
        found = _start(run, site, given[0] if len(given) == 5 else None, *(each.term for each in given[-4:-1]))
        if is_on_a_barrier:  # whoever waits for the barrier waits for the copy
            run.effects.append(Drain(*run.here(site.span), "cp.async"))
        return found
    return _copy_of_a_group(run, site) if site.qualifier[-1:] != ("cuda",) and group_of(given[0]) else None


def _copy_of_a_group(run: Machine, site: CallSite) -> Value | None:
    """Cooperative groups' commits by itself. It takes bytes, or how many elements each side has."""
    group, to, *rest = site.arguments
    source, size = rest[-2].term, rest[-1].term
    if len(rest) == 3:
        width = layout.size_of(run, types.element_of(to.type) or types.UNKNOWN) or run.fresh("the size of an element")
        size = apply("*", apply("min", rest[0].term, size), width)
    found = _start(run, site, group, to.term, source, size)
    run.effects.append(Commit(*run.here(site.span), "cp.async"))
    return found


def _start(run: Machine, site: CallSite, handle: Value | None, to: Term, source: Term, size: Term) -> Value | None:
    """How a group shares a copy out is not specified, so all of it is taken to be the first thread's."""
    group = group_of(handle) if handle else None
    rank = ZERO if handle is None else group.rank if group else None
    if rank is None or not buffers.is_in("shared", to) or buffers.is_in("shared", source):
        return None

    def copy() -> Value:
        transfers.async_copy(run, site.span, to, source, size).is_managed = True
        return NOTHING

    return branches.fork(run, apply("==", rank, ZERO), site.span, copy, None)


def wait_of_a_group(run: Machine, site: CallSite) -> Value | None:
    """`wait(group)` and `wait_prior<N>(group)` end with the group's `sync`."""
    group = group_of(site.arguments[0]) if _is_cudas(run, site) and len(site.arguments) == 1 else None
    if group is None:
        return None
    run.effects.append(Drain(*run.here(site.span), "cp.async", site.template[0].term if site.template else ZERO))
    run.effects.append(Sync(*run.here(site.span), group.scope, site.name))
    return NOTHING


def _make_pipeline(run: Machine, site: CallSite) -> Value | None:
    if not _is_cudas(run, site) or len(site.arguments) not in (0, 2, 3):
        return None
    members = _shared_pipeline(run, site, *site.arguments) if site.arguments else {"scope": _OF_A_THREAD}
    return Value(terms.record({**members, "commits": ZERO, "ended": ZERO})) if members else None


def _shared_pipeline(run: Machine, site: CallSite, *given: Value) -> dict[str, Term] | None:
    """A whole block's, in which all threads have both roles or a given number produce."""
    handle, state, *producers = given
    group, of = group_of(handle), types.element_of(state.type) or types.UNKNOWN
    is_counted = all(types.integer_of(each.type) for each in producers)
    if not (group and group.scope == "block" and len(of.args) == 2 and is_counted and run.path):
        return None
    threads = reduce(partial(apply, "*"), list[Term](geometry.BLOCK_SIZE.values()))
    counts = [producers[0].term, apply("-", threads, producers[0].term)] if producers else [threads, threads]
    effect = Pipeline(*run.here(site.span), "construct", state.term, steps=[])
    stage = pipelines.for_each(run, effect, of.args[1])
    for offset, count in zip((ZERO, _CONSUMED), counts, strict=True):
        _barrier(run, effect, stage, offset).emit("init", count, apply("==", geometry.THREAD_RANK, ZERO))
    run.path = effect.path
    run.effects.append(effect)
    run.effects.append(Sync(*run.here(site.span), "block", site.name))
    return {"scope": _OF_A_BLOCK, "state": state.term, "stages": of.args[1]}


def _barrier(run: Machine, effect: Pipeline, stage: Term, offset: Term) -> Use:
    assert effect.steps is not None
    address = apply("+", effect.pipeline, apply("+", apply("*", stage, _STAGE_BYTES), offset))
    return Use(run, effect.span, address, effect.steps)


def method(run: Machine, site: CallSite) -> Value | None:
    """Those of a `cuda::pipeline` have the names of CUTLASS's, and no argument."""
    pipeline = site.receiver
    scope = _read(run, pipeline, "scope") if pipeline and not site.arguments else None
    if pipeline is None or scope not in (_OF_A_THREAD, _OF_A_BLOCK):
        return pipelines.method(run, site)
    if site.name == "producer_commit":
        _commit(run, site, pipeline)
    elif scope is _OF_A_BLOCK:
        _signal(run, site, pipeline)
    elif site.name == "consumer_wait":
        in_flight = apply("-", _read(run, pipeline, "commits"), _read(run, pipeline, "ended"))
        _wait(run, site, pipeline, apply("max", apply("-", in_flight, ONE), ZERO))
    return NOTHING


def _commit(run: Machine, site: CallSite, pipeline: Value) -> None:
    if _read(run, pipeline, "scope") is _OF_A_BLOCK:  # whoever waits for the stage waits for the copies
        run.effects.append(Drain(*run.here(site.span), "cp.async"))
        _signal(run, site, pipeline)
    else:
        run.effects.append(Commit(*run.here(site.span), "cp.async"))
    _write(run, pipeline, "commits", apply("+", _read(run, pipeline, "commits"), ONE))


def _signal(run: Machine, site: CallSite, pipeline: Value) -> None:
    is_producer, stages = site.name.startswith("producer"), _read(run, pipeline, "stages")
    count = _read(run, pipeline, "commits" if is_producer else "ended")
    effect = Pipeline(*run.here(site.span), site.name, _read(run, pipeline, "state"), steps=[])
    is_for_consumed = site.name in ("producer_acquire", "consumer_release")
    barrier = _barrier(run, effect, apply("%", count, stages), _CONSUMED if is_for_consumed else ZERO)
    if site.name in ("producer_acquire", "consumer_wait"):
        barrier.wait(apply("%", apply("+", apply("/", count, stages), Const(int(is_producer))), _TWO))
    else:
        barrier.arrive()
    run.effects.append(effect)
    if site.name == "consumer_release":
        _write(run, pipeline, "ended", apply("+", count, ONE))


def _wait(run: Machine, site: CallSite, pipeline: Value, pending: Term) -> None:
    run.effects.append(Drain(*run.here(site.span), "cp.async", pending))
    _write(run, pipeline, "ended", apply("-", _read(run, pipeline, "commits"), pending))


def _wait_prior(run: Machine, site: CallSite) -> Value | None:
    if not (site.template and site.arguments):
        return None
    _wait(run, site, site.arguments[0], site.template[0].term)
    return NOTHING


def _timed_wait(run: Machine, site: CallSite) -> Value:
    run.unknown_call(site, f"`{site.name}` may give up")
    if site.receiver and isinstance(site.receiver.place, Ref):
        run.forget(site.receiver.place)
    return Value(run.fresh(f"{site.name}()"), types.BOOL)


def _commit_to_a_barrier(run: Machine, site: CallSite) -> Value:
    run.effects.append(Drain(*run.here(site.span), "cp.async"))
    return NOTHING


def _write(run: Machine, pipeline: Value, name: str, value: Term) -> None:
    if isinstance(pipeline.place, Ref):
        run.write(pipeline.place.part(name), value)


FUNCTIONS: dict[str, Callable[[Machine, CallSite], Value | None]] = {
    r"aligned_size_t": _aligned_size,
    r"memcpy_async": _copy,
    r"wait_prior": wait_of_a_group,
    r"make_pipeline": _make_pipeline,
    pipelines.METHOD.pattern: method,
    r"consumer_wait_(?:for|until)": _timed_wait,
    r"pipeline_consumer_wait_prior": _wait_prior,
    r"pipeline_producer_commit|__pipeline_arrive_on": _commit_to_a_barrier,
}
