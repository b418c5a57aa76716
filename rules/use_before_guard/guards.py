"""The loads that are made at an index before the test which keeps that index in range."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cutlint.api import Effect, Span
from cutlint.flow import memory
from cutlint.flow.effects import Access, Operation, Unknown
from cutlint.flow.evaluator import Trace
from cutlint.flow.geometry import BLOCK
from cutlint.flow.store import Step
from cutlint.kernel import buffers
from cutlint.kernel.magnitudes import has_an_index, plain
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import substitute
from cutlint.values.terms import MIRRORED, ZERO, Const, Symbol, Term

_ANY_TRIP = Symbol("iteration", "any", "a loop's trip")


class Reach(NamedTuple):
    """An access, or a call that is handed an address."""

    effect: Effect
    address: Term
    is_load: bool

    @property
    def offset(self) -> Term:
        return plain(memory.split(self.address)[1])

    @property
    def buffer(self) -> Term:
        return memory.split(self.address)[0]


class Guard(NamedTuple):
    """A test that lets only an index in range pass. With no `bound`, it stops a negative one."""

    test: Term
    value: Term  # the index
    bound: Term | None
    at: Effect  # the comparison, or the first effect after it
    span: Span | None
    ends_the_thread: bool = False

    @property
    def is_strict(self) -> bool:
        return self.test.op in ("<", ">")

    @property
    def limit(self) -> str:
        return f"`{self.bound!r}`" if self.bound else "0"


class Early(NamedTuple):
    """`guarded` is an access to the same buffer that does have the test."""

    load: Reach
    guard: Guard
    guarded: Reach | None
    other_test: Term | None  # one before the load, which may do instead
    is_written_anyway: bool  # at that index or past it, by the threads that fail the test
    is_used_anyway: bool  # by those threads


def early_loads(trace: Trace) -> Iterator[Early]:
    reaches = [each for effect in trace.effects for each in _reaches(effect) if each.offset.has_symbols]
    guards = _guards(trace) if reaches else {}
    for load in (each for each in reaches if each.is_load) if guards else ():
        for guard in (guards[part] for part in _scaled(load.offset) if part in guards):
            for each in (each for each in guard if each.at.order > load.effect.order):
                yield from _early(load, each, reaches, trace)


def _reaches(effect: Effect) -> Iterator[Reach]:
    if isinstance(effect, Access) and effect.manner not in ("named", "member"):
        yield Reach(effect, effect.address, not effect.is_store)
    elif isinstance(effect, Unknown) and effect.name.endswith(("load", "store")):
        is_load = effect.name.endswith("load")
        yield from (Reach(effect, each.term, is_load) for each in effect.handed[:1] if each.term.op == "+")


def _scaled(offset: Term) -> list[Term]:
    """The parts that an offset grows with. One under a `min`, a `%` or a choice is kept in range by that."""
    found: dict[Term, None] = {}
    pending = [offset]
    while pending:
        if (term := pending.pop()) not in found and term.has_symbols:
            found[term] = None
            pending += term.args if term.op in ("+", "*") else term.args[:1] if term.op == "<<" else ()
    return list(found)


def _guards(trace: Trace) -> dict[Term, list[Guard]]:
    found: dict[Term, list[Guard]] = {}
    for guard in (*_on_the_paths(trace), *_comparisons(trace)):
        found.setdefault(guard.value, []).append(guard)
    return found


def _on_the_paths(trace: Trace) -> Iterator[Guard]:
    seen: set[Step] = set()
    for effect in trace.effects:
        step: Step | None = effect.path
        while step and step not in seen:
            seen.add(step)
            for test in terms.conjuncts(step.condition) if step.kind != "loop" else ():
                yield from (Guard(test, *each, effect, step.span, step.kind == "exit") for each in _bounded(test))
            step = step.parent


def _comparisons(trace: Trace) -> Iterator[Guard]:
    """Those that only choose a value are on no effect's path."""
    for each in trace.effects:
        if isinstance(each, Operation) and each.op in ("<", ">"):
            test = terms.apply(each.op, each.left, each.right)
            yield from (Guard(test, value, bound, each, each.span) for value, bound in _bounded(test) if bound)


def _bounded(test: Term) -> Iterator[tuple[Term, Term | None]]:
    readings = [(test.op, test.args), (MIRRORED[test.op], test.args[::-1])] if test.op in MIRRORED else []
    for op, (index, bound) in readings:
        index, bound = plain(index), plain(bound)
        if op in ("<", "<=") and _is_a_size(bound) and _is_an_index(index):
            yield index, bound
        elif (op, bound) in ((">=", ZERO), (">", Const(-1)), ("!=", Const(-1))) and _is_loaded(index):
            yield index, None


def _is_loaded(term: Term) -> bool:
    return isinstance(term, Symbol) and term.step == "[]"


def _is_an_index(term: Term) -> bool:
    return has_an_index(term) or any(not (witness.is_input(e) or witness.is_fixed(e)) for e in term.symbols)


def _is_a_size(term: Term) -> bool:
    """One that the host knows. A length that is loaded may be far below what was allocated."""
    own = [each for each in term.symbols if not witness.is_fixed(each)]
    return bool(own) and all(witness.is_input(each) and not any(map(_is_loaded, each.wholes())) for each in own)


def _early(load: Reach, guard: Guard, reaches: list[Reach], trace: Trace) -> Iterator[Early]:
    known = [*load.effect.path.known, *terms.conjuncts(load.effect.checked)]
    if guard.test in known or any(terms.negate(each) in guard.at.path.known for each in load.effect.path.known):
        return
    if guard.bound is None and _has_room_for_a_sentinel(load.offset, guard.value):
        return
    own = {each for each in guard.value.symbols if not witness.is_fixed(each) and each.high > 1}
    own -= guard.bound.symbols if guard.bound else set()
    tests = [each for each in known if not each.symbols.isdisjoint(own) and not _counts_trips(each, guard)]
    test, offset = _on_any_trip(guard.test), _on_any_trip(load.offset)
    same = [each for each in reaches if each.buffer is load.buffer and _on_any_trip(each.offset) is offset]
    guarded = [each for each in same if test in map(_on_any_trip, each.effect.path.known)]
    if any(not each.is_load and each not in guarded and each.effect.order < load.effect.order for each in same):
        return  # the thread has filled that element itself
    is_global = not buffers.is_in("shared", load.address)
    if guarded or (is_global and (guard.ends_the_thread or _is_hoisted(load, guard, trace))):
        is_written = any(_is_a_free_store(each, load, own) for each in reaches if each.effect.order > guard.at.order)
        firsts = next(iter(guarded), None), next(iter(tests), None)
        yield Early(load, guard, *firsts, is_written, _is_used_on_failure(load, guard, trace))


def _is_used_on_failure(load: Reach, guard: Guard, trace: Trace) -> bool:
    buffer, offset = memory.split(load.address)
    value, fails = terms.as_symbol(buffer).part("[]", (offset,)), terms.negate(guard.test)
    theirs = (each for each in trace.of(Access) if each.order > load.effect.order and fails in each.path.known)
    used = (term for each in theirs for term in (each.address, each.stored or ZERO))
    return any(value in dependencies(each) for each in used)


def _is_a_free_store(other: Reach, load: Reach, own: set[Symbol]) -> bool:
    """Whether it writes what a load reads, or a later element, with no test of the index."""
    if other.is_load or other.buffer is not load.buffer:
        return False
    written, read = _on_any_trip(other.offset), _on_any_trip(load.offset)
    if not read.symbols <= written.symbols or any(not own.isdisjoint(e.symbols) for e in other.effect.path.known):
        return False
    return witness.find(terms.apply("<", written, read), terms.symbols_in(written)) is None


def _has_room_for_a_sentinel(offset: Term, index: Term) -> bool:
    """As in `table[index + 1]`, where -1 stands for none."""
    lowest = substitute(offset, {index: Const(-1)})
    return isinstance(lowest, Const) and lowest.value >= 0


def _is_hoisted(load: Reach, guard: Guard, trace: Trace) -> bool:
    """Whether the test comes directly after the load. One of the thread's index alone may only pick a role."""
    if guard.bound is None or not any(e in BLOCK.values() or e.origin == "iteration" for e in guard.value.symbols):
        return False
    between = trace.effects[load.effect.order + 1 : guard.at.order]
    steps = set(guard.at.path.steps()) - set(load.effect.path.steps())
    is_tested = any(each.kind == "exit" or load.buffer in dependencies(each.condition) for each in steps)
    return not is_tested and all(
        isinstance(e, Operation) or (isinstance(e, Access) and not e.is_store) for e in between
    )


def _counts_trips(test: Term, guard: Guard) -> bool:
    """The test of a loop over whole tiles says nothing about the threads of the last."""
    return guard.value.varies and not test.varies and any(each.origin == "iteration" for each in test.symbols)


def _on_any_trip(term: Term) -> Term:
    return substitute(plain(term), {each: _ANY_TRIP for each in term.symbols if each.origin == "iteration"})
