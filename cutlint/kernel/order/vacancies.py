"""Finds a read of shared memory that only threads which have left the kernel would have written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from cutlint.flow import geometry
from cutlint.flow.effects import Access, Effect
from cutlint.kernel import buffers, threads
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.execution.valuation import World
from cutlint.kernel.execution.variables import Variables
from cutlint.kernel.order.footprints import Use
from cutlint.kernel.order.touches import Touch
from cutlint.kernel.order.trials import Trial
from cutlint.kernel.order.uses import uses_of
from cutlint.kernel.order.ways import Order
from cutlint.kernel.ragged import Ragged
from cutlint.values import terms
from cutlint.values.substitution import substitute
from cutlint.values.terms import Const, Term


class Vacancy(NamedTuple):
    """`reader` makes the `read`, and `writer` would have made the `store`."""

    read: Effect
    reader: int
    store: Effect
    writer: int


class _Unwritten(NamedTuple):
    read: Effect
    reader: int
    memory: object
    offset: int


def vacancy(order: Order, sizes: Ragged, test: Term) -> Vacancy | None:
    """The block is replayed as it is, and again with all its threads passing the test. It may raise an `Obstacle`."""
    uses, case = _plain_uses(order), sizes.started.case
    trial = Trial(order, case, {effect: (use.address, use.size) for effect, use in uses.items()}, uses)
    world = _world(trial, sizes)
    with trial.touches(world) as touches:
        unwritten = [*_unwritten(touches)]
    if not unwritten:
        return None
    without_the_test = Variables(case, with_data=False)
    without_the_test.settle(test, terms.TRUE)
    with trial.touches(replace(world, variables=without_the_test)) as touches:
        return next(_filled(unwritten, [each for each in touches if each.use.is_store]), None)


def _plain_uses(order: Order) -> dict[Effect, Use]:
    """Those of memory that nothing can write unseen."""
    uses = uses_of(order)
    handed = {own for call in order.kernel.unknowns for each in call.handed for own in buffers.buffers(each.term)}
    unseen = {each.root for each in handed}
    unseen |= {each.memory[0].root for each in uses.values() if each.tensor or each.overlays or each.queue == "load"}
    return {effect: use for effect, use in uses.items() if use.memory[0].root not in unseen}


def _world(trial: Trial, sizes: Ragged) -> World:
    """The sizes that the test does not need stay large."""
    sampler, usual = trial.sampler, trial.usual()
    given = {each: substitute(sizes.started.on_host(each), sizes.numbers) for each in sampler.variables}
    fixed = {each: value.value for each, value in given.items() if isinstance(value, Const)}
    values = sampler.constraints.solved({**usual.values, **fixed}, sampler.choices, fixed)
    place = [sizes.numbers[each] for each in geometry.BLOCK.values()]
    if values is None or not all(isinstance(each, Const) for each in place):
        raise Obstacle("no values were found for that block", sampler.span, "sample")
    return replace(sampler.world(usual._replace(values=values)), first_block=tuple(each.key for each in place))


def _unwritten(touches: list[Touch]) -> Iterator[_Unwritten]:
    """For each effect, the first cell that a thread is sure to read and that none writes."""
    found: set[Effect] = set()
    for read in (each for each in touches if isinstance(each.effect, Access) and not each.use.is_store):
        stores = [each for each in touches if each.use.is_store and each.use.memory == read.use.memory]
        if read.effect in found or not all(each.is_known and not _is_cut(each, read) for each in stores):
            continue
        for cell in sorted(set(read.cells).difference(*(each.cells for each in stores))):
            sure = [t for t in threads.members(read.cells[cell]) if any(e.threads >> t & 1 for e in read.at(cell, t))]
            if sure:
                found.add(read.effect)
                yield _Unwritten(read.effect, sure[0], read.use.memory, cell * read.grain)
                break


def _is_cut(store: Touch, read: Touch) -> bool:
    """Whether a loop that ends before the read has trips that were not run."""
    around = dict(read.beats[0].moment.loops())
    own = store.beats[0].moment.loops()
    return any(trip.outer.passage(loop).rest.possible for loop, trip in own if loop not in around)


def _filled(unwritten: list[_Unwritten], stores: list[Touch]) -> Iterator[Vacancy]:
    for read, reader, memory, offset in unwritten:
        for store in (each for each in stores if each.use.memory == memory and each.effect.order < read.order):
            if writers := store.cells.get(offset // store.grain):
                yield Vacancy(read, reader, store.effect, threads.members(writers)[0])
