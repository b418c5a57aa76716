"""What the compiler knows at each place of each function body. Plain data, which outlives the parse."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

Extent = tuple[int, int]  # byte offsets [start, end) in `Instantiation.path`


class ClassType(NamedTuple):
    """A class, by where its definition has its name. CuTe's have no path. None is an argument that is left out."""

    name: str
    path: str
    offset: int
    arguments: tuple[ClassType | int | None, ...]
    outer: ClassType | None


@dataclass(eq=False)
class Instantiation:
    """One function body as the compiler instantiated it. Plain functions, constructors and lambdas count too.

    An extent that stands for several things, as in a macro or a pack expansion, is left out unless they agree.
    """

    path: str  # the real path of the file with the definition
    body: int  # the offset of the `{` that opens the body or, for a kernel that a macro defines, of the macro
    name: str
    is_kernel: bool = False
    # The maximal constant expressions but for literals, before implicit conversions. `cute::Int<N>` counts as N.
    values: dict[Extent, int] = field(default_factory=dict, repr=False)
    # By the extent of a call, of the name in `T x(a)`, of a function's name that is not called, or of a lambda.
    callees: dict[Extent, Instantiation] = field(default_factory=dict, repr=False)
    # Of its variables, by where their names start.
    classes: dict[int, ClassType] = field(default_factory=dict, repr=False)
    # Where an error may have made code vanish.
    broken: list[Extent] = field(default_factory=list)
    max_threads: int | None = None  # the first argument of `__launch_bounds__`


@dataclass
class Oracle:
    """The kernels of one translation unit, the functions that launch them, and all that those call."""

    launchers: list[Instantiation] = field(default_factory=list)  # their own bodies refer to a kernel
    kernels: list[Instantiation] = field(default_factory=list)
    obstacle: str = ""  # why nothing can be trusted

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the calls as a table: following them would take several stack frames for each call in a chain."""
        functions = reachable([*self.launchers, *self.kernels])
        numbers = {function: number for number, function in enumerate(functions)}
        calls = [{place: numbers[callee] for place, callee in each.callees.items()} for each in functions]
        launchers, kernels = ([numbers[each] for each in roots] for roots in (self.launchers, self.kernels))
        return _linked, ([replace(each, callees={}) for each in functions], calls, launchers, kernels, self.obstacle)


def reachable(roots: Iterable[Instantiation]) -> list[Instantiation]:
    """The roots and all that they lead to, each once."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for function in found:
        for callee in function.callees.values():
            if callee not in seen:
                seen.add(callee)
                found.append(callee)
    return found


def _linked(
    functions: list[Instantiation], calls: list[dict[Extent, int]], launchers: list[int], kernels: list[int], why: str
) -> Oracle:
    for function, numbers in zip(functions, calls, strict=True):
        function.callees = {place: functions[number] for place, number in numbers.items()}
    return Oracle([functions[number] for number in launchers], [functions[number] for number in kernels], why)
