"""The barrier does not wait for threads that have left, but the others may count on their stores."""

from __future__ import annotations

from collections.abc import Iterator

from cutlint.flow.effects import Access, Effect, Operation
from cutlint.kernel.effects import is_block_wide
from cutlint.kernel.order.uses import uses_of
from cutlint.kernel.order.vacancies import Vacancy, vacancy
from cutlint.kernel.ragged import Ragged, ragged
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.terms import Term

from .split import Split


def missed_stores(split: Split) -> Iterator[tuple[Vacancy, Ragged]]:
    started, test = split.started, split.step.condition
    if started is None or split.step.kind == "loop" or not _shares_memory(split):
        return
    for sizes in ragged(started, split.barrier, "block"):
        found = vacancy(split.order, sizes, test)
        if found and split.order.within(is_block_wide, found.store.order, found.read.order)[:1] == [split.barrier]:
            yield found, sizes


def _shares_memory(split: Split) -> bool:
    """Whether those that pass the test store before the barrier, and read after it."""
    own = [(each, use) for each, use in uses_of(split.order).items() if split.step.known <= each.path.known]
    stored = {use.memory for each, use in own if use.is_store and each.order < split.barrier.order}
    return any(use.memory in stored for each, use in own if not use.is_store and each.order > split.barrier.order)


def may_discard(split: Split, read: Effect) -> bool:
    """Whether another test may pick the values that are valid."""
    return _tests_the_size_again(split, read) or any(map(_picks_threads, _later_tests(split, read)))


def _tests_the_size_again(split: Split, read: Effect) -> bool:
    """Other than for an access up to the read."""
    sizes = set(filter(witness.is_input, split.step.condition.symbols))
    passed = {test for each in split.order.of(Access) if each.order <= read.order for test in each.path.known}
    compared = (each for each in split.order.trace.of(Operation) if each.op in terms.NEGATED)
    tests = (terms.apply(each.op, each.left, each.right) for each in compared)
    return any(not sizes.isdisjoint(e.symbols) and passed.isdisjoint([e, terms.negate(e)]) for e in tests)


def _later_tests(split: Split, read: Effect) -> Iterator[Term]:
    """Those on the way to the stores after a read, and those that go into what they store."""
    for store in (each for each in split.order.of(Access) if each.is_store and each.order > read.order):
        stored = store.stored or terms.ZERO
        parts = terms.subterms(store.guard, stored, *(own for each in dependencies(stored) for own in each.inputs))
        yield from (each for each in parts if each.op in terms.NEGATED and read.path.decide(each) is each)


def _picks_threads(test: Term) -> bool:
    """By a size or by data. A test of what is in shared memory may be of the very value that was not written."""
    causes = dependencies(test)
    return test.varies and any(map(witness.is_input, causes)) and not any(e.origin == "shared" for e in causes)
