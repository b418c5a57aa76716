"""Looks for sampled values under which a fault goes away. Then the fault was the sample's, and not the code's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from cutlint.flow.geometry import MAX_THREADS
from cutlint.kernel.execution import runs
from cutlint.kernel.execution.blame import Blame
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.execution.runs import Run
from cutlint.kernel.execution.samples import Sampler
from cutlint.kernel.execution.valuation import Sample
from cutlint.values import ranges
from cutlint.values.terms import Symbol

MOST_REPAIRS = 120  # runs, for one case
_MOST_VALUES = 12  # of one variable
Resize = Callable[[Sample], Sample]


@dataclass
class Repairs:
    sampler: Sampler
    count: int = 0

    @property
    def are_spent(self) -> bool:
        return self.count > MOST_REPAIRS

    def better(self, blame: Blame, given: Symbol | None, resize: Resize | None) -> Run | None:
        """A run that gets past a fault. The variable that is `given` keeps its value, which the code provides for."""
        run, best = blame.run, None
        options = {
            each: [*self._fitting(blame, each), *self.sampler.choices(each)[:_MOST_VALUES]] for each in blame.suspects
        }
        for variable, value in in_turn(options):
            is_new = variable is not given and value != run.sample.values[variable]
            other = self._with(run.sample, variable, value, given, resize) if is_new else None
            if other and _gets_past(other, blame.fault):
                if other.has_ended:
                    return other
                best = other if _progress(other) > _progress(best or run) else best
        return best

    def _fitting(self, blame: Blame, variable: Symbol) -> list[int]:
        """A value at which the barrier's count is what it gets."""
        fault, tried = blame.fault, range(1, MAX_THREADS + 1)
        counts = (fault.state.init or fault.at).event.action.counts
        count = self.sampler.program.variables(counts[-1]) if counts else None
        if count is None or variable not in count.symbols:
            return []
        found = ranges.varying(count, blame.run.sample.values, variable, tried)
        return [value for value, number in zip(tried, found, strict=True) if number == fault.gets][:1]

    def _with(
        self, sample: Sample, variable: Symbol, value: int, given: Symbol | None, resize: Resize | None
    ) -> Run | None:
        other = self.sampler.mended(sample, variable, value)
        if other is None or (given and other.values[given] != sample.values[given]):
            return None
        self.count += 1
        if self.are_spent:
            return None
        changed = [each for each, number in other.values.items() if number != sample.values[each]]
        try:
            return runs.run(self.sampler, resize(other) if resize and self.sampler.moves_loops(changed) else other)
        except Obstacle:
            return None


def in_turn(options: Mapping[Symbol, Sequence[int]]) -> Iterator[tuple[Symbol, int]]:
    """Each variable's first value, then each one's second."""
    for position in range(max(map(len, options.values()), default=0)):
        yield from ((each, values[position]) for each, values in options.items() if position < len(values))


def _gets_past(run: Run, fault: Fault) -> bool:
    """A run that ends because it never comes so far mends nothing."""
    needed = fault.state.phase + bool(fault.stuck)
    return not (run.fault and run.fault.is_like(fault)) and run.depths.get(fault.at.event.action, -1) >= needed


def _progress(run: Run) -> float:
    if run.fault is None:
        return run.has_ended
    return run.fault.steps / sum(len(each.events) for each in run.roles)
