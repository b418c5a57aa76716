"""Runs host code: the functions that launch, under the template arguments that their callers give them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from cutlint.cxx import inclusions
from cutlint.cxx.deep.oracle import Instantiation
from cutlint.flow import evaluator, places, traits, tree
from cutlint.flow.effects import Invocation
from cutlint.flow.evaluator import Trace
from cutlint.flow.modes import Mode
from cutlint.flow.scopes import unit_of
from cutlint.kernel import search
from cutlint.kernel.effects import Launch
from cutlint.kernel.generalise import covering, generalised, pairs, shape
from cutlint.kernel.primitives import CUDA
from cutlint.kernel.search import Place
from cutlint.kernel.users import Family
from cutlint.project.layout import is_unit
from cutlint.syntax.outline import Block
from cutlint.syntax.source import Source, remembered
from cutlint.values.substitution import Binding
from cutlint.values.terms import FALSE, Symbol, Term, spelled

MOST_SHAPES = 6  # of one template: sets of arguments that differ in their classes
_MOST_ROWS = 48
_MOST_CALLERS = 64
_MOST_LEVELS = 5
_DEEPEST = 8  # of template arguments inside each other


class Row(NamedTuple):
    """The arguments that one caller gives a template, and the unit that declares their types."""

    arguments: tuple[Term, ...]
    unit: Source


class Launched(NamedTuple):
    """A launch, with each set of numbers that the symbols of its function are known to take."""

    launch: Launch
    trace: Trace
    unit: Source
    numbers: list[dict[Term, Term]]
    is_partial: bool


class Callers(NamedTuple):
    """A function's calls, each with the run that makes it. `is_complete` if no other file can have one."""

    calls: list[tuple[Invocation, Trace]]
    is_complete: bool
    is_exported: bool  # it is declared for other translation units, whose calls are not in the list

    def of_instance(self, callee: Trace, numbers: Binding) -> Iterator[tuple[Invocation, Trace, Binding]]:
        """The calls that can be of one instance, each with what that says of its caller's template arguments."""
        own = {name: numbers(term) for name, term in _named({**numbers.values, **callee.bindings}).items()}
        for call, caller in self.calls:
            passed = next(given for each, given in call.reached if each.function.span == callee.function.span)
            both = [(term, own[name]) for name, term in _named(passed).items() if name in own]
            if not any(_differ(*each) for each in both):
                yield call, caller, traits.TypeBinding({term: value for term, value in both if _is_parameter(term)})


def _named(bindings: Mapping[Term, Term]) -> dict[str, Term]:
    """Another unit may have lowered a function anew, so its template parameters are matched by their names."""
    return {each.key.name: term for each, term in bindings.items() if _is_parameter(each)}


def _is_parameter(term: Term) -> bool:
    return isinstance(term.key, tree.Parameter)


def _differ(first: Term, second: Term) -> bool:
    """Each unit has its own term for a class, so they must be spelled differently too."""
    return traits.same(first, second) is FALSE and spelled(first, _DEEPEST) != spelled(second, _DEEPEST)


def traced(
    unit: Source,
    function: tree.Function,
    mode: Mode,
    bindings: dict[Term, Term] | None = None,
    oracle: Instantiation | None = None,
) -> Trace:
    """A function is run once for each unit and each set of arguments. Modes that enter the same calls share the run."""
    known = unit_of(unit)
    given = {symbol: term for symbol, term in (bindings or {}).items() if symbol is not term}
    runs: dict[Mode, Trace] = known.memo.setdefault((Trace, function, oracle, *given.items()), {})
    if mode not in runs:
        runs[mode] = evaluator.trace(known, CUDA, function, mode, given, oracle)
        for other in runs[mode].modes:
            runs.setdefault(other, runs[mode])
    return runs[mode]


def parameters_of(function: tree.Function, unit: Source) -> list[Symbol]:
    """The template parameters of a function, after those of the classes around it."""
    found = [*function.owner_template, *function.template]
    for each in inclusions.classes_around(unit, function.span.source, function.item.block) if function.item else ():
        owner = places.class_of(*each, unit)
        found[:0] = owner.template if owner else []
    return [each.symbol for each in found]


def _by_name(parameters: list[Symbol], bindings: dict[Term, Term]) -> tuple[Term, ...]:
    named = _named(bindings)
    return tuple(bindings.get(each) or named.get(each.name, each) for each in parameters)


def by_shape(
    parameters: list[Symbol], rows: list[tuple[Term, ...]]
) -> Iterator[tuple[list[int], dict[Term, Term], list[dict[Term, Term]]]]:
    """For the rows of each shape: positions, arguments that cover them all, and each row's symbol values."""
    groups: dict[Hashable, list[int]] = {}
    for position, row in enumerate(rows):
        groups.setdefault(tuple(map(shape, row)), []).append(position)
    for positions in groups.values():
        values: dict[Term, tuple[Term, ...]] = {}
        columns = list(zip(*(rows[at] for at in positions), strict=True))
        general = dict[Term, Term](zip(parameters, generalised(columns, parameters, values), strict=True))
        yield (
            positions,
            general,
            [{symbol: column[at] for symbol, column in values.items()} for at in range(len(positions))],
        )


class Hosts:
    def __init__(self, family: Family) -> None:
        self._family = family
        self._rows: dict[Place, tuple[list[Row], bool]] = {}
        self._launches: dict[Place, list[Launched]] = {}
        self.memo: dict[Hashable, Any] = {}

    def launches(self, place: Place) -> list[Launched]:
        if place not in self._launches:
            unit = self._family.unit(place.source)
            self._launches[place] = [
                each
                for function in places.functions_of(*place, unit)
                for each in self._launches_of(place, function, unit)
            ]
        return self._launches[place]

    @remembered
    def calls_of(self, function: tree.Function, is_private_method: bool) -> Callers:
        users, is_partial = self._family.users(function.name.encode(), with_included=True)
        users = [each for each in users if each.item.is_function and each.item is not function.item]
        calls, has_other_uses = [], is_partial or len(users) > _MOST_CALLERS
        for user in users[:_MOST_CALLERS]:
            unit = self._family.unit(user.source)
            runs = [traced(unit, each, "host") for each in places.functions_of(*user, unit)]
            own = [(effect, run) for run in runs for effect in run.of(Invocation) if _calls(effect, function)]
            calls += own
            has_other_uses |= not own  # its address is taken, or the call was not understood
        is_private = is_private_method or _is_private(function)
        return Callers(calls, is_private and not has_other_uses, not is_private and _is_exported(function))

    def _launches_of(self, place: Place, function: tree.Function, unit: Source) -> Iterator[Launched]:
        parameters = parameters_of(function, unit)
        rows, is_partial = self._callers(place, function, _MOST_LEVELS) if parameters else ([], False)
        groups = list(by_shape(parameters, [each.arguments for each in rows]))
        if not groups:
            yield from launches_in(traced(unit, function, "host"), unit, [{}], False)
        for positions, general, numbers in groups[:MOST_SHAPES]:
            has_classes = any(shape(each) for each in general.values())
            theirs = rows[positions[0]].unit if has_classes else unit
            for own in places.functions_of(*place, theirs)[:1]:
                bindings = dict[Term, Term](zip(parameters_of(own, theirs), general.values(), strict=False))
                trace = traced(theirs, own, "host", bindings)
                yield from launches_in(trace, theirs, numbers, is_partial or len(groups) > MOST_SHAPES)

    def _callers(self, place: Place, function: tree.Function, levels: int) -> tuple[list[Row], bool]:
        if place not in self._rows:
            self._rows[place] = [], False
            owner = place.item.outermost_class
            is_of_class = owner and not function.template
            name = owner.name.encode() if owner and is_of_class else place.item.function_name
            users, is_partial = self._family.users(name) if levels else ([], False)
            users = [each for each in users if each != place and not search.is_kernel(*each)]
            rows = [row for user in users[:_MOST_CALLERS] for row in self._rows_from(user, function, levels)]
            rows = list({row.arguments: row for row in reversed(rows)}.values())[::-1]
            self._rows[place] = _chosen(*rows), is_partial or len(users) > _MOST_CALLERS
        return self._rows[place]

    def _rows_from(self, user: Place, function: tree.Function, levels: int) -> Iterator[Row]:
        unit = self._family.unit(user.source)
        parameters = parameters_of(function, self._family.unit(function.span.source))
        for caller in places.functions_of(*user, unit):
            calls = [
                (effect, _by_name(parameters, bindings))
                for effect in traced(unit, caller, "dispatch").effects
                if isinstance(effect, Invocation)
                for candidate, bindings in effect.reached
                if candidate.function.span == function.span
            ]
            own = parameters_of(caller, unit)
            above = self._callers(user, caller, levels - 1)[0] if own and calls else []
            for row in above or [Row((), unit)]:
                bind = traits.TypeBinding(dict(zip(own, row.arguments, strict=False)))
                home = row.unit if any(map(shape, row.arguments)) else unit
                reached = [given for effect, given in calls if bind(effect.guard) is not FALSE]
                yield from (Row(tuple(map(bind, given)), home) for given in reached)


@lru_cache(maxsize=16)  # each of a kernel's headers comes to the same callers
def _chosen(*rows: Row) -> list[Row]:
    return covering(rows, lambda row: pairs(row.arguments), _MOST_ROWS)


def _calls(call: Invocation, function: tree.Function) -> bool:
    return any(each.function.span == function.span for each, _ in call.reached)


def _is_private(function: tree.Function) -> bool:
    """Whether it is static or in an unnamed namespace of a source file, or in the file that has `main`."""
    source, item = function.span.source, function.item
    if item is None or not is_unit(source.path):
        return False
    is_static = function.is_static and not item.block.is_class
    return is_static or _is_unnamed(item.block) or "main" in source.outline.by_name


def _is_unnamed(block: Block) -> bool:
    """Whether it is an unnamed namespace, or lies in one."""
    if block.parent is None:
        return False
    return not (block.name or block.is_linkage or block.is_class) or _is_unnamed(block.parent)


def _is_exported(function: tree.Function) -> bool:
    """Whether a source file defines it, and a header declares it or it is `extern "C"`."""
    source, item = function.span.source, function.item
    if item is None or not is_unit(source.path):
        return False
    headers = [each for each in source.surroundings.having(function.name.encode(), source) if each is not source]
    is_c = item.block.is_linkage or source.code.startswith(b"extern", item.start)
    return is_c or any(not each.is_cutlass for each in headers)


def launches_in(trace: Trace, unit: Source, numbers: list[dict[Term, Term]], is_partial: bool) -> Iterator[Launched]:
    return (Launched(each, trace, unit, numbers, is_partial) for each in trace.of(Launch))
