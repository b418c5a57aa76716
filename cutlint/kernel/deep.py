"""`--deep`: the instances that libclang finds in whole translation units."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from cutlint.cxx.deep.oracle import Instantiation, Oracle, reachable
from cutlint.flow import places, traits
from cutlint.flow.modes import Mode
from cutlint.kernel import hosts
from cutlint.kernel.generalise import spread
from cutlint.kernel.hosts import Launched
from cutlint.kernel.instances import Case, Instance
from cutlint.project.compile_commands import Command
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, remembered

MOST_UNITS = 2  # that are parsed for one file: each takes up to a minute
MOST_KERNELS = 16  # of one unit


@remembered
def _oracle(unit: Source, command: Command) -> Oracle:
    from cutlint.cxx.deep.unit import oracle_of  # it loads libclang

    files = {each.path: each.raw for each in unit.surroundings.visible(unit) if each.is_on_disk}
    return oracle_of(command, files, unit.surroundings.uses_cache)


def _oracles(source: Source) -> list[tuple[Source, Oracle]]:
    units = source.surroundings.units_with(source) if source.surroundings.is_deep else []
    return [(unit, _oracle(unit, command)) for unit, command in spread(units, MOST_UNITS)]


def obstacle(source: Source) -> str:
    """Why libclang has nothing to say about a file, if it has not."""
    found = _oracles(source)
    if any(_is_in(source, each) for _, oracle in found for each in reachable([*oracle.kernels, *oracle.launchers])):
        return ""
    return next((oracle.obstacle for _, oracle in found if oracle.obstacle), "no translation unit instantiates it")


def refusal(source: Source) -> str:
    """Why libclang could not read the file as a unit, if it could not."""
    return next((oracle.obstacle for unit, oracle in _oracles(source) if unit is source), "")


def _is_in(source: Source, function: Instantiation, items: list[Item] | None = None) -> bool:
    return function.path == source.path and (items is None or source.outline.item_at(function.body) in items)


def _launches(unit: Source, launcher: Instantiation) -> Iterator[Launched]:
    if function := places.instantiated(launcher, unit):
        yield from hosts.launches_in(hosts.traced(unit, function, "host", oracle=launcher), unit, [{}], False)


def launches(source: Source, items: list[Item]) -> Iterator[Launched]:
    """The launches in the instances of some of a file's functions."""
    for unit, oracle in _oracles(source):
        for launcher in spread([each for each in oracle.launchers if _is_in(source, each, items)], MOST_KERNELS):
            yield from _launches(unit, launcher)


def _reaching(oracle: Oracle, source: Source, items: list[Item]) -> list[Instantiation]:
    return [each for each in oracle.kernels if any(_is_in(source, inner, items) for inner in reachable([each]))]


def instances(
    source: Source, items: list[Item] | None, mode: Mode, of_launches: Callable[[list[Launched], Mode], list[Instance]]
) -> Iterator[Instance]:
    """The kernels that reach some of a file's functions, or with None, all of its own unit's.

    They have their launches where those can be followed.
    """
    for unit, oracle in _oracles(source):
        wanted = _reaching(oracle, source, items) if items else [*oracle.kernels] * (unit is source)
        for kernel in spread(wanted, MOST_KERNELS):
            launchers = [each for each in oracle.launchers if kernel in each.callees.values()]
            callers = [each for each in oracle.launchers if not set(launchers).isdisjoint(each.callees.values())]
            found = [
                each
                for launcher in (*launchers, *callers)
                for each in _launches(unit, launcher)
                if each.launch.oracle is kernel
            ]
            function = places.instantiated(kernel, unit)
            if found:
                yield from of_launches(found[:1], mode)
            elif function:
                trace = hosts.traced(unit, function, mode, oracle=kernel)
                yield Instance(
                    function.name, function.span, [trace], True, [Case(traits.TypeBinding({}), bounds=trace.bounds)]
                )
