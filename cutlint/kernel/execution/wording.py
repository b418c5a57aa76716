"""A run's threads and numbers, in words."""

from __future__ import annotations

from collections.abc import Iterable

from cutlint.flow import tree
from cutlint.flow.geometry import BLOCK, WARP
from cutlint.kernel import threads
from cutlint.kernel.execution.hardware import Visit
from cutlint.kernel.execution.samples import CLUSTER, THREADS, Sampler
from cutlint.kernel.execution.valuation import Sample
from cutlint.values.terms import Const, Symbol
from cutlint.values.witness import is_input

_MOST_VALUES = 8
_LONGEST_NAME = 40
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")


def who(visits: Iterable[Visit]) -> tuple[str, bool]:
    """Such as "one lane of each of warps 0-3", and whether that is a plural."""
    mask, ranks = 0, set[int]()
    for role, event in visits:
        mask, ranks = mask | role.share(event), ranks | {role.rank}
    warps = threads.warps(mask)
    lanes = {(mask >> WARP * each & 2**WARP - 1).bit_count() for each in warps}
    named = threads.described(warps, "warp") + (" of the second block" if ranks == {1} else "")
    if lanes == {WARP}:
        return named, len(warps) > 1
    if len(lanes) > 1:
        return f"{mask.bit_count()} threads of {named}", True
    some = "one lane" if lanes == {1} else f"{max(lanes)} lanes"
    return f"{some} of {'each of ' * (len(warps) > 1)}{named}", lanes != {1}


def ordinal(number: int) -> str:
    """Counted from 0."""
    ending = "th" if 10 <= number % 100 < 13 else {0: "st", 1: "nd", 2: "rd"}.get(number % 10, "th")
    return _ORDINALS[number] if number < len(_ORDINALS) else f"{number + 1}{ending}"


def listed(parts: list[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def inputs(sampler: Sampler, sample: Sample, first: Iterable[Symbol] = ()) -> str:
    """Such as "kStages = 3 and k_tiles = 4". A long list is cut after the values that matter most."""
    kinds, usage = sampler.kinds, sampler.usage
    lengths = [each for each in usage.variables if any(each in own for own in usage.lengths.values())]
    others = [each for each in usage.variables if each in usage.controls and kinds[each] in ("parameter", "input")]
    stages = [each for each in usage.variables if each in usage.stages]  # a set's order differs from run to run
    shown = [each for each in dict.fromkeys([*first, *lengths, *stages, *others]) if each not in (CLUSTER, THREADS)]
    given = sampler.program.variables.given.items()
    names = {term: each for each, term in given if isinstance(term, Symbol) and kinds[term] == "guess"}
    values = _of_the_launch(sampler) | {
        _label(names.get(each, each)): sample.values[each] for each in shown if each in sample.values
    }
    parts = [f"{name} = {value}" for name, value in values.items()]
    if sample.gap:
        parts.insert(0, f"every second {_label(sample.gap)} = 0")
    parts = parts if len(parts) <= _MOST_VALUES else [*parts[: _MOST_VALUES - 1], "others"]
    world = sampler.world(sample)
    shape = [f"a block of {world.block.size}"] * (THREADS in sample.values) + ["a cluster of 2"] * (2 in world.cluster)
    return listed([*shape, *_place(sampler), *parts])


def chosen(sampler: Sampler, sample: Sample, variables: list[Symbol]) -> str:
    """The same for just some variables."""
    parts = [f"{_label(each)} = {sample.values[each]}" for each in variables if each is not THREADS][:_MOST_VALUES]
    shape = [f"a block of {sampler.world(sample).block.size}"] * (THREADS in variables)
    return listed([*shape, *_place(sampler), *parts])


def _place(sampler: Sampler) -> list[str]:
    indices = zip(BLOCK.values(), sampler.arm.first_block, strict=True)
    return [f"{index.label} = {number}" for index, number in indices if number]


def _of_the_launch(sampler: Sampler) -> dict[str, int]:
    launch = sampler.case.launch
    bindings = launch.kernel.bindings.items() if launch and launch.kernel else ()
    named = {each: sampler.case.on_host(term) for each, term in bindings if isinstance(each.key, tree.Parameter)}
    given = {each: term for each, term in sampler.program.variables.given.items() if is_input(each)}
    numbers = [*list(named.items())[:3], *given.items()]
    return {repr(each): term.value for each, term in numbers if isinstance(term, Const)}


def _label(variable: Symbol) -> str:
    label = variable.label.replace("[0]", "[…]")
    return label if len(label) <= _LONGEST_NAME else f"…{label[-_LONGEST_NAME:]}"
