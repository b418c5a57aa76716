"""Makes a kernel's instances. A unit has each once, so all its files and rules share what is found out about it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from cutlint.cxx.deep.oracle import Instantiation
from cutlint.flow import geometry, traits, tree
from cutlint.flow.evaluator import Trace
from cutlint.flow.modes import Mode
from cutlint.flow.scopes import Unit, unit_of
from cutlint.kernel import hosts
from cutlint.kernel.effects import Launch
from cutlint.kernel.generalise import covering
from cutlint.kernel.hosts import Launched
from cutlint.kernel.instances import MOST_CASES, Case, Instance
from cutlint.syntax.source import Source, remembered
from cutlint.values import terms
from cutlint.values.substitution import substitute
from cutlint.values.terms import FALSE, Const, Term

_LEFT_OUT = "the kernel has more instances than are run"


class _Given(NamedTuple):
    """A launch, with numbers for the kernel's symbols (`own`) and for those of the function that makes it."""

    launch: Launch
    host: Trace
    own: tuple[tuple[Term, Term], ...]
    theirs: tuple[tuple[Term, Term], ...]


@remembered
def unlaunched(_: Unit, owner: tree.Declaration, *traces: Trace) -> Instance:
    """A kernel that no launch is seen for, or other device code, with its template arguments left open."""
    case = Case(traits.TypeBinding(traces[0].defaults), bounds=traces[0].bounds)
    return Instance(owner.name, owner.span, [*traces], traces[0].function.is_kernel, [case])


def from_launches(found: list[Launched], mode: Mode) -> list[Instance]:
    by_kernel: dict[tuple[tree.Function, Source, Instantiation | None], list[Launched]] = {}
    for each in found:
        if each.launch.kernel:
            by_kernel.setdefault((each.launch.kernel.candidate.function, each.unit, each.launch.oracle), []).append(
                each
            )
    return [instance for key, group in by_kernel.items() for instance in _shared(*key, group, mode)]


def _shared(
    kernel: tree.Function, unit: Source, oracle: Instantiation | None, group: list[Launched], mode: Mode
) -> list[Instance]:
    """Many topics lead to the same launches, and choosing among their cases is costly."""
    memo = unit_of(unit).memo
    given = ((each.launch, each.is_partial, *(tuple(own.items()) for own in each.numbers)) for each in group)
    key = (Instance, kernel, oracle, mode, *given)
    if key not in memo:
        memo[key] = [*_by_shape(kernel, unit, oracle, group, mode)]
    found: list[Instance] = memo[key]
    return found


def _by_shape(
    kernel: tree.Function, unit: Source, oracle: Instantiation | None, group: list[Launched], mode: Mode
) -> Iterator[Instance]:
    parameters = hosts.parameters_of(kernel, unit)
    rows = [arguments_of(each.launch, parameters) for each in group]
    shapes = list(hosts.by_shape(parameters, rows))
    for positions, general, numbers in shapes[: hosts.MOST_SHAPES]:
        trace = hosts.traced(unit, kernel, mode, general, oracle)
        options = [
            (group[at], own, theirs) for at, own in zip(positions, numbers, strict=True) for theirs in group[at].numbers
        ]
        chosen = covering(
            options,
            lambda each: (each[0].launch.span, *each[1].items(), *each[2].items()),
            max(MOST_CASES, len({each.launch.span for each in group})),
        )
        given = [
            _Given(each.launch, each.trace, tuple(own.items()), tuple(theirs.items())) for each, own, theirs in chosen
        ]
        instance = _launched(unit_of(unit), trace, *given)
        is_partial = len(shapes) > hosts.MOST_SHAPES or any(group[at].is_partial for at in positions)
        yield replace(instance, omission=_LEFT_OUT) if is_partial else instance  # the copy shares the memo


@remembered
def _launched(_: Unit, trace: Trace, *given: _Given) -> Instance:
    kernel = trace.function
    own = _operator(kernel, trace)
    name = own.item.block.name if own is not kernel and own.item else kernel.name
    return Instance(name, own.span, [trace], True, [case for each in given if (case := _case(trace, each))])


def _operator(kernel: tree.Function, trace: Trace) -> tree.Function:
    """CUTLASS's kernels only call an operator, perhaps through a wrapper. That is what the user calls the kernel."""
    frames = {each: None for effect in trace.effects for each in effect.frame.outward() if each.depth <= 2}
    called = sorted(
        (each for each in frames if each.function.name in ("operator()", "invoke")),
        key=lambda each: -each.function.size,
    )
    return called[0].function if called and kernel.span.source.is_cutlass else kernel


def arguments_of(launch: Launch, parameters: list[terms.Symbol]) -> tuple[Term, ...]:
    assert launch.kernel
    known = launch.kernel.candidate.scope.class_arguments | launch.kernel.bindings
    return tuple(known.get(each, each) for each in parameters)


def _case(trace: Trace, given: _Given) -> Case | None:
    launch, own, theirs = given.launch, dict(given.own), dict(given.theirs)
    on_host = traits.TypeBinding(theirs)
    if theirs and on_host(launch.guard) is FALSE:
        return None
    values = {**own, **dict(zip(trace.parameters, (each.term for each in launch.arguments), strict=False))}
    tests = [each.args for each in launch.path.known if each.op == "==" and isinstance(each.args[1], Const)]
    chosen = {value: number for value, number in tests if value.has_symbols}  # as by a `switch` over the block's size
    for sizes, setting in ((geometry.GRID_SIZE, launch.grid), (geometry.BLOCK_SIZE, launch.block)):
        values |= {sizes[axis]: substitute(terms.member(setting.term, axis), chosen) for axis in "xyz"}
    return Case(
        traits.TypeBinding(theirs | {symbol: on_host(term) for symbol, term in values.items()}),
        launch,
        trace.bounds,
        on_host=on_host,
        host=given.host,
    )
