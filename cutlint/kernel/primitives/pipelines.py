"""CUTLASS's pipeline classes and `OrderedSequenceBarrier`, as what they do to their mbarriers.

Their own code is not entered, because it computes who signals whom with CuTe's layouts. For a cluster of one or two
blocks, that is simple to state. Members have CUTLASS's names, so that a project's subclass can use them.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial, reduce

from cutlint.cxx import types
from cutlint.flow import call_sites, geometry, library, lookup, templates, tree
from cutlint.flow.effects import CallSite, Trips
from cutlint.flow.machine import Machine
from cutlint.flow.store import START, Ref, Step, Value
from cutlint.kernel.effects import Drain, Fence, Operand, Pipeline
from cutlint.kernel.primitives import mbarriers
from cutlint.kernel.primitives.mbarriers import Use
from cutlint.kernel.primitives.names import address_of, name_of
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.terms import FALSE, ONE, TRUE, UNSET, ZERO, Const, Symbol, Term, apply, member, select

METHOD = re.compile(
    r"(?:producer|consumer)_(?:try_|test_)?(?:acquire|commit(?:_local)?|wait|release|tail|expect_transaction|get_barrier)"
)
ORDERED = "OrderedSequenceBarrier"
_CLASS = re.compile(rf"\w*Pipeline(?!\w*(?:State|Params|Storage))\w*|{ORDERED}")
_TMA = ("PipelineTmaAsync", "PipelineTmaUmmaAsync")
_BY_THREADS = ("PipelineAsync", "PipelineTransactionAsync", "PipelineUmmaAsync", "PipelineUmmaConsumerAsync")
_WITHOUT_BARRIERS = ("PipelineTmaStore", "PipelineEmpty")
_KNOWN = (*_TMA, *_BY_THREADS, *_WITHOUT_BARRIERS, ORDERED)
_TWO, _BARRIER_BYTES, _WARPGROUP = Const(2), Const(8), Const(4 * geometry.WARP)
_SIGNALLERS = {32: (0, 2), 128: (0, 40)}  # which thread of a warp or a warpgroup signals each block of a pair


def known_class(run: Machine, of: Term | None) -> Term | None:
    """The class in the table that a type is, or derives from."""
    if of is None or of.op not in ("class", "library"):
        return None
    if name_of(of) in _KNOWN and (of.op == "library" or of.key.definition.span.source.is_cutlass):
        return of
    bases = lookup.bases(run, templates.class_scope(run, of)) if of.op == "class" else []
    return next(filter(None, (known_class(run, each) for each in bases)), None)


def is_one(of: Term) -> bool:
    """By its name, since most are members of a template argument."""
    return bool(_CLASS.fullmatch(name_of(of)))


def construct(run: Machine, of: Term, given: list[Value], span: Span) -> Term | None:
    if not is_one(of):
        return None
    made: Term = run.opaque(of, f"{name_of(of)}()", *(each.term for each in given))
    if len(given) == 1 and name_of(of) not in _WITHOUT_BARRIERS:
        made = given[0].term  # a copy
    elif len(given) > 1:
        made = _with_members(made, of, given)
        effect = Pipeline(*run.here(span), "construct", made)
        if run.path and (known := known_class(run, of)) and not any(each.type.op == "enum" for each in given):
            _Steps(run, effect, known).construct(given)
            run.path = effect.path
        run.effects.append(effect)
    run.effects.append(Fence(*run.here(span), "mbarrier init"))
    return made


def _with_members(made: Term, of: Term, given: list[Value]) -> Term:
    storage, has_cluster = address_of(given[0]), name_of(of) in _TMA and len(given) > 2
    members = {
        "full_barrier_ptr_": member(storage, "full_barrier_"),
        "empty_barrier_ptr_": member(storage, "empty_barrier_"),
        "params_": given[1].term,
        "cluster": _blocks_in(given[2].term) if has_cluster else ONE,
        "stage_": ZERO,
    }
    for name, value in members.items():
        made = terms.with_member(made, name, value)
    return made


def _blocks_in(shape: Term) -> Term:
    """A cluster's shape that only a compiler can compute is that of the launch."""
    size = library.size_of(shape)
    is_known = all(isinstance(each.key, tree.Parameter) or each.origin == "build" for each in size.symbols)
    return size if is_known else reduce(partial(apply, "*"), list[Term](geometry.CLUSTER_SIZE.values()))


def method(run: Machine, site: CallSite) -> Value | None:
    if site.receiver is None:
        return None
    state = Operand(site.arguments[0], site.spans[0]) if site.arguments else None
    effect = Pipeline(*run.here(site.span), site.name, site.receiver.term, state)
    known = known_class(run, site.owner) if run.path else None
    steps = _Steps(run, effect, known) if known else None
    if site.name.startswith("producer_commit") and steps and steps.takes_callback(site):
        _call_back(run, site, steps.full().address)
    elif site.name.startswith("producer_commit") and len(site.arguments) == 2 and not steps:
        run.effects.append(Drain(*run.here(site.span), "cp.async"))  # the second may be `cpasync_barrier_arrive`
    if "_try_" in site.name or "_test_" in site.name:
        effect.token = mbarriers.answer(*(each.term for each in site.arguments[1:2]))
    if steps:
        steps.method(site)
        run.path = effect.path
    effect.order = len(run.effects)
    run.effects.append(effect)
    if site.name == "producer_get_barrier" and steps:
        return Value(steps.full().address, types.pointer(types.SIZE))
    return Value(effect.token or run.fresh(f"{site.name}()"))


def _call_back(run: Machine, site: CallSite, barrier: Term) -> None:
    """`producer_commit(state, function)` hands the function the stage's barrier."""
    callee = site.arguments[1]
    call = CallSite(
        site.span, name_of(callee.term), [Value(barrier, types.pointer(types.SIZE))], [site.span], site.scope
    )
    call.is_statement = True
    if not (call.name in mbarriers.NAMES and mbarriers.call(run, call)):
        call_sites.on_value(run, callee, call)


def for_each(run: Machine, effect: Pipeline, count: Term) -> Symbol:
    """Puts a call's steps into a loop."""
    trips = effect.trips = Trips(effect.path, run.loop)
    trips.iteration = Symbol("iteration", trips, "a stage", low=0)
    trips.test = apply("<", trips.iteration, count)
    run.path = Step(trips.path, trips.test, "loop", effect.span)
    return trips.iteration


class _Steps:
    """Fills in the steps of one call."""

    def __init__(self, run: Machine, effect: Pipeline, of: Term) -> None:
        self.run, self.effect, self.of, self.name = run, effect, of, name_of(of)
        self.stages = of.args[0] if of.args else ONE
        state = effect.state.term if effect.state else UNSET
        listed = [*state.args, ZERO, ZERO] if state.op == "list" else None
        self.index, self.phase = listed[:2] if listed else (self._read(state, each) for each in ("index_", "phase_"))
        effect.steps = []

    def _read(self, whole: Term, name: str) -> Term:
        return (self.run.path or START).settled(member(whole, name))

    def _own(self, name: str) -> Term:
        return self._read(self.effect.pipeline, name)

    def _param(self, name: str, default: Term = ZERO) -> Term:
        found = self._read(self._own("params_"), name)
        return default if found is UNSET else found

    def _use(self, ring: str, index: Term) -> Use:
        address = apply("+", self._own(f"{ring}_barrier_ptr_"), apply("*", index, _BARRIER_BYTES))
        assert self.effect.steps is not None
        return Use(self.run, self.effect.span, address, self.effect.steps)

    def full(self) -> Use:
        return self._use("full", self.index)

    def _empty(self) -> Use:
        return self._use("empty", self.index)

    @property
    def _pair(self) -> Term:
        """How many blocks share one MMA."""
        atom = self.of.args[2 if self.name == "PipelineTmaUmmaAsync" else 1 :][:1] if "Umma" in self.name else ()
        return library.size_of(library.static_value(atom[0]) or atom[0]) if atom else ONE

    @property
    def _all_threads_release(self) -> Term:
        """Before CUTLASS 3.6, and in a cluster, one thread of each warpgroup signals a block."""
        version = re.findall(r"\d+", self.run.unit.source.surroundings.cutlass_version)
        return FALSE if version and [*map(int, version)] < [3, 6] else apply("==", self._own("cluster"), ONE)

    def construct(self, given: list[Value]) -> None:
        flags = given[2 if self.name in ("PipelineAsync", "PipelineTransactionAsync") else 3 :][:1]
        when = terms.all_of([*(terms.truth(each.term) for each in flags), apply("==", geometry.THREAD["x"], ZERO)])
        if self.name == ORDERED:
            stage = for_each(self.run, self.effect, apply("*", *self.of.args[:2]))
            self._use("full", stage).emit("init", self._param("group_size"), when)
        elif self.name not in _WITHOUT_BARRIERS:
            stage = for_each(self.run, self.effect, self.stages)
            for ring, count in zip(("full", "empty"), self._counts(), strict=True):
                self._use(ring, stage).emit("init", count, when)

    def _counts(self) -> tuple[Term, Term]:
        cluster, consumers = self._own("cluster"), self._param("num_consumers")
        if self.name == "PipelineTmaUmmaAsync":
            return ONE, apply("/", cluster, self._pair)
        if self.name == "PipelineTmaAsync":
            groups = apply("/", apply("+", consumers, Const(_WARPGROUP.value - 1)), _WARPGROUP)
            empty = select(self._all_threads_release, consumers, apply("*", cluster, groups))
            return self._param("num_producers", ONE), empty
        return self._param("producer_arv_count", ONE), self._param("consumer_arv_count", ONE)

    def takes_callback(self, site: CallSite) -> bool:
        last = site.arguments[-1] if len(site.arguments) == 2 else None
        is_undeclared = last is not None and name_of(last.term) in mbarriers.NAMES
        return last is not None and (last.term.op in ("function", "closure") or is_undeclared)

    def method(self, site: CallSite) -> None:
        if self.name == ORDERED:
            self._take_turn(site)
        elif (answer := self.effect.token) and self.name not in _WITHOUT_BARRIERS:
            barrier = self.full() if site.name.startswith("consumer") else self._empty()
            barrier.emit("wait", self.phase, terms.negate(terms.any_of([*answer.inputs])), answer=answer)
        elif self.name not in _WITHOUT_BARRIERS:
            token = site.arguments[-1].term if site.arguments else UNSET
            skips = token.inputs if isinstance(token, Symbol) and token.is_a("answer") else ()
            waits = terms.negate(skips[0]) if skips else TRUE
            actions: dict[str, Callable[[], None]] = {
                "producer_acquire": partial(self._acquire, waits),
                "producer_commit": partial(self._commit, site),
                "producer_commit_local": partial(self._commit, site),
                "producer_expect_transaction": partial(self._expect, site),
                "producer_tail": self._tail,
                "consumer_wait": partial(self.full().emit, "wait", self.phase, waits),
                "consumer_release": self._release,
            }
            actions.get(site.name, lambda: None)()

    def _acquire(self, waits: Term) -> None:
        self._empty().emit("wait", self.phase, waits)
        if self.name in _TMA:
            self.full().arrive_and_expect(self._param("transaction_bytes"), when=self._param("is_leader"))

    def _expect(self, site: CallSite) -> None:
        if self.name in _TMA:
            self.full().emit("expect", site.arguments[-1].term, self._param("is_leader"))
        else:
            self.full().expect(self._param("transaction_bytes"))

    def _commit(self, site: CallSite) -> None:
        if self.name == "PipelineUmmaAsync":
            self._commit_mma(self.full(), self._pair)
        elif self.name == "PipelineUmmaConsumerAsync" and not self.takes_callback(site):
            self._to_leader(self.full(), geometry.RANK, ONE if site.name.endswith("local") else self._pair)
        elif self.name in ("PipelineAsync", "PipelineTransactionAsync"):
            self.full().arrive()

    def _commit_mma(self, use: Use, blocks: Term) -> None:
        use.commit(select(apply("==", blocks, ONE), apply("<<", ONE, geometry.RANK), Const(0b11)))

    def _to_leader(self, use: Use, otherwise: Term, pair: Term) -> None:
        use.arrive_at(select(apply("==", pair, ONE), otherwise, ZERO))

    def _release(self) -> None:
        if self.name == "PipelineTmaAsync":
            self._release_to_cluster()
        elif self.name == "PipelineTmaUmmaAsync":
            self._commit_mma(self._empty(), self._own("cluster"))
        elif self.name == "PipelineUmmaConsumerAsync":
            self._commit_mma(self._empty(), self._pair)
        else:
            self._to_leader(self._empty(), self._param("dst_blockid", geometry.RANK), self._pair)

    def _release_to_cluster(self) -> None:
        everyone = self._all_threads_release
        self._empty().arrive_at(None, everyone)
        is_one_warp = apply("==", self._param("num_consumers"), Const(geometry.WARP))
        for rank in range(2):
            in_warp, in_group = (
                apply("==", apply("%", geometry.THREAD["x"], Const(size)), Const(lanes[rank]))
                for size, lanes in _SIGNALLERS.items()
            )
            exists = apply("<", Const(rank), self._own("cluster"))
            signals = terms.all_of([terms.negate(everyone), exists, select(is_one_warp, in_warp, in_group)])
            self._empty().arrive_at(Const(rank), signals)

    def _tail(self) -> None:
        position = apply("+", self.index, for_each(self.run, self.effect, self.stages))
        parity = apply("^", self.phase, apply("/", position, self.stages))
        self._use("empty", apply("%", position, self.stages)).wait(parity)

    def _take_turn(self, site: CallSite) -> None:
        depth, length = self.of.args[:2]
        group, turn = self._param("group_id"), self._own("stage_")
        row = apply("*", apply("%", turn, depth), length)
        if site.name == "wait":
            parity = apply("%", apply("+", apply("/", turn, depth), apply("==", group, ZERO)), _TWO)
            self._use("full", apply("+", row, group)).wait(parity)
            return
        if site.name == "arrive":
            self._use("full", apply("+", row, apply("%", apply("+", group, ONE), length))).arrive()
        if site.receiver and isinstance(site.receiver.place, Ref):
            self.run.write(site.receiver.place.part("stage_"), apply("+", turn, ONE))
