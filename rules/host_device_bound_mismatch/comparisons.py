"""Chooses the launches whose kernels are worth running, and makes each kind of comparison on them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from cutlint.api import Source, Span
from cutlint.flow import geometry, tree
from cutlint.flow.effects import Operation, Unknown
from cutlint.flow.evaluator import Trace
from cutlint.kernel.effects import Launch
from cutlint.kernel.generalise import spread
from cutlint.kernel.hosts import Launched
from cutlint.kernel.inputs import ORDERINGS
from cutlint.kernel.model import Model, model_of
from cutlint.kernel.started import Started
from cutlint.kernel.topics import SHARED_VARIABLES
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.terms import Symbol, Term

from . import block_coverage, grid_coverage, shared_memory, static_arrays, stored_bounds, surplus_threads
from .mismatches import Comparison

_MOST_CASES = 6  # of one launch, with different numbers


def comparisons(source: Source) -> Iterator[Comparison]:
    yield from stored_bounds.compare_members(source)
    model, wanted = model_of(source), []
    every = model.launched(partial(_needs_callers, model))
    bound = {each.launch.span for each in every if each.launch.kernel}  # a wrapper's, by its callers
    for launched in every:
        launch = launched.launch
        if launch.kernel is None and launch.span.source is source and launch.span not in bound:
            yield Comparison(_site(launch, source), reason=f"the definition of the kernel `{launch.name}` is not known")
        elif launch.kernel and (
            _has_a_bound(launch) or _has_an_array(model, launch) or block_coverage.may_fall_short(launch)
        ):
            wanted.append(launched)
        elif launch.kernel:
            yield _by_the_host_alone(launch, _site(launch, source))
    by_site = _by_site(wanted, source)
    for site in list(by_site):
        starts = by_site.pop(site)  # each keeps what it has worked out about all the tests before it
        distinct = {_numbers(each): each for each in starts if each.is_likely} or {None: starts[0]}
        for started in spread(list(distinct.values()), _MOST_CASES):
            yield from _of_launch(started, site)
    implied = [each for each in model.implied_launches if each.launch.kernel and _is_rounded(each.launch)]
    for starts in _by_site(implied, source).values():
        yield from grid_coverage.compare(starts[0])


def _by_site(launched: list[Launched], source: Source) -> dict[Span, list[Started]]:
    hosts = {each.launch: each.trace for each in launched}
    found: dict[Span, list[Started]] = {}
    for kernel in model_of(source).started_by(launched):
        for case in kernel.cases:
            if launch := case.launch:
                started = Started(launch, hosts[launch], kernel.traces[0], case, source)
                found.setdefault(_site(launch, source), []).append(started)
    return found


def _site(launch: Launch, source: Source) -> Span:
    return next((each for each in (launch.grid.span, *reversed(launch.calls)) if each.source is source), launch.span)


def _has_a_bound(launch: Launch) -> bool:
    """Whether the host rounds something, or sizes shared memory. If not, the kernel need not be run."""
    has_memory = launch.kernel is not None and _may_use_dynamic_memory(launch.kernel.candidate.function)
    return (has_memory and not _unknown_size(launch)) or _is_rounded(launch)


def _has_an_array(model: Model, launch: Launch) -> bool:
    """A generic kernel can get one with the code that it is handed."""
    if launch.kernel is None or _unknown_size(launch):
        return False
    given = terms.subterms(*launch.kernel.bindings.values())
    is_handed_one = model.has(SHARED_VARIABLES) and any(each.op in ("class", "closure", "function") for each in given)
    return is_handed_one or model.may_reach(launch.kernel.candidate.function, SHARED_VARIABLES)


def _starts(launched: Launched, source: Source) -> list[Started]:
    return [starts[0] for starts in _by_site([launched], source).values()]


def _needs_callers(model: Model, launched: Launched) -> bool:
    """Whether the template arguments of the function that launches can change a bound, or a verdict on one."""
    launch = launched.launch
    origins = {each.origin for each in terms.symbols_in(*_sizes(launch), *_counts(launch))}
    has_open_call = any(each.is_dependent for each in launched.trace.of(Unknown))
    if (
        launch.kernel is None
        or _unknown_size(launch)
        or "template" in origins
        or (has_open_call and "unknown" in origins)
    ):
        return True
    if _has_an_array(model, launch) and any(map(static_arrays.depends_on_template, _starts(launched, model.source))):
        return True
    if not _has_a_bound(launch):
        return False
    return (
        _may_use_dynamic_memory(launch.kernel.candidate.function)  # known without a run of the kernel
        or any(_hides_its_bound(each.traces[0]) for each in model.started_by([launched]))
        or _is_in_doubt(launched, model.source)
    )


def _is_in_doubt(launched: Launched, source: Source) -> bool:
    """Whether a launch is undecided as it stands. The cause may lie in a branch that an instance leaves out."""
    site = _site(launched.launch, source)
    return any(each.reason for started in _starts(launched, source) for each in _of_launch(started, site))


def _hides_its_bound(kernel: Trace) -> bool:
    """Whether a kernel leaves the test of its index to its template arguments."""
    tests = [each for each in kernel.effects if isinstance(each, Operation) and each.op in ORDERINGS]
    sides = [terms.tuple_of(each.left, each.right) for each in tests]
    by_block = [each for each in sides if not dependencies(each).isdisjoint(geometry.BLOCK.values())]
    is_dependent = any(each.origin == "template" for value in by_block for each in dependencies(value))
    return not by_block or is_dependent


def _may_use_dynamic_memory(kernel: tree.Function) -> bool:
    return kernel.span.source.has_word(b"extern")


def _sizes(launch: Launch) -> list[Term]:
    return [each.term for each in (launch.grid, launch.block, launch.shared_memory) if each]


def _counts(launch: Launch) -> list[Term]:
    return [launch.grid.term, *(each.term for each in launch.arguments if each.value.type.op == "integer")]


def _is_rounded(launch: Launch) -> bool:
    return any(part.op in ("/", ">>") and part.has_symbols for part in terms.subterms(*_counts(launch)))


def _unknown_size(launch: Launch) -> Symbol | None:
    size = launch.shared_memory.term if launch.shared_memory else terms.ZERO
    is_opaque = isinstance(size, Symbol) and not witness.is_input(size) and not size.is_a("sizeof")
    is_class = isinstance(size, Symbol) and size.is_a("sizeof") and size.origin != "template"
    return size if isinstance(size, Symbol) and (is_opaque or is_class) else None


def _by_the_host_alone(launch: Launch, site: Span) -> Comparison:
    size = _unknown_size(launch)
    return Comparison(site, reason=f"the size of shared memory depends on `{size.label}`" if size else "")


def _numbers(started: Started) -> object:
    """With the tests of the grid's inputs, by which a switch picks an instance that checks nothing."""
    grid, *others = map(started.case.on_host, _sizes(started.launch))
    tests = terms.conjuncts(started.case.on_host(started.launch.guard))
    others += [started.case.bind(each.whole) for each in started.kernel.shared.values()]
    return started.kernel, grid, *others, *(each for each in tests if not each.symbols.isdisjoint(grid.symbols))


def _of_launch(started: Started, site: Span) -> list[Comparison]:
    found = [
        *stored_bounds.compare_arguments(started),
        *grid_coverage.compare(started),
        *block_coverage.compare(started),
        *surplus_threads.compare(started),
        *shared_memory.compare(started),
        *static_arrays.compare(started),
    ]
    return found or [Comparison(site)]
