"""Chooses a sample's sizes, by trying what they do to the loops: just long enough, or just short enough."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

from cutlint.flow.effects import Trips
from cutlint.kernel.execution.samples import LADDER, SURVEYED_TRIPS, Sampler, Survey
from cutlint.kernel.execution.valuation import Sample
from cutlint.values.terms import Symbol

_OUTER_TRIPS = 3
_LEVELS = (1, 2, 4, 16, 64, 256, 1024)


class Sizes:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self._usage, self._survey = sampler, sampler.usage, sampler.survey

    def short(self, sample: Sample) -> Sample:
        """The smallest sizes at which the most loops make a trip."""
        sizes = [*self._usage.sizes, *self._usage.extents]
        others = set(self._sampler.variables) - set(sizes)
        best, most = sample, -1
        for level in _LEVELS if sizes else ():
            values = self._sampler.constraints.solved(
                {**sample.values, **dict.fromkeys(sizes, level)}, self._sampler.choices, others
            )
            if values is not None and self._sampler.is_even(tried := sample._replace(values=values)):
                trips = [each[0] for each in self._survey(tried).values()]
                if (busy := sum(0 < each < SURVEYED_TRIPS for each in trips)) > most:
                    best, most = tried, busy
                if trips and all(trips):
                    break
        return best

    def long(self, short: Sample) -> Sample:
        """The smallest sizes at which the inner loops go twice round the stages, and the outer ones repeat."""
        lengths, sample = self._usage.lengths, short
        rings = [
            self._survey(short).get(each.trips, (1,))[0] for each in self._sampler.program.loops if each.initialises
        ]
        stages = min(max([2, *rings]), SURVEYED_TRIPS - 3)
        outer = {
            loop for action in self._sampler.program.actions for loop in [e for e in action.loops if e in lengths][:-1]
        }
        inner = 2 * stages + 1 if stages < 7 else stages + 2
        targets = {loop: _OUTER_TRIPS if loop in outer else inner for loop in lengths}
        for _ in range(2):  # one size may have to grow before another makes a difference
            reached = set(self._survey(sample))
            for variable in self._usage.variables:
                own = {loop: trips for loop, trips in targets.items() if variable in lengths[loop]}
                sample = self._tuned(sample, variable, own) if own else sample
            if set(self._survey(sample)) == reached:
                break
        return sample

    def _tuned(self, sample: Sample, variable: Symbol, targets: dict[Trips, int]) -> Sample:
        """The smallest value of one variable that brings its loops as close to their targets as any."""

        def score(value: int) -> int:
            found = self._survey(sample.changed(variable, value), targets)
            return sum(1 + min(*found[loop], trips) for loop, trips in targets.items() if loop in found)

        start, survey = sample.values[variable], self._survey(sample)
        is_long_enough = score(start) == len(targets) + sum(targets.values())
        is_too_long = any(survey.get(loop, (0,))[0] > trips + 1 for loop, trips in targets.items())
        rungs = [each for each in LADDER if (each < start if is_long_enough else each > start)]
        rungs = (
            self._sampler.constraints.allowed(sample.values, variable, rungs)
            if is_too_long or not is_long_enough
            else []
        )
        if rungs and not all(loop in survey for loop in targets):  # too much of one size can rule a loop out again
            del rungs[rungs.index(max(rungs[4::4] or rungs, key=score)) + 1 :]
        if not rungs or (best := score(rungs[-1])) < score(start) + (not is_long_enough):
            return sample
        tuned = (sample.changed(variable, each) for each in rungs[bisect_left(rungs, best, key=score) :][:8])
        found = next(filter(self._sampler.is_even, tuned), sample)
        return sample if is_long_enough and _length(self._survey(found)) >= _length(survey) else found

    def ragged(self, long: Sample, short: Sample) -> Sample:
        """One more of each size that was grown, where no check forbids it."""
        sample = long
        for variable, value in long.values.items():
            if value != short.values[variable] and self._sampler.constraints.allowed(
                sample.values, variable, [value + 1]
            ):
                sample = sample.changed(variable, value + 1)
        return sample

    def empty(self, long: Sample) -> Iterator[tuple[Symbol, Sample]]:
        arrays = {each.args[0] for each in self._usage.parts if each.op == "load"}
        for variable in self._usage.tested_for_zero:
            if self._sampler.constraints.allowed(long.values, variable, [0]):
                yield variable, long.changed(variable, 0)
                if variable in arrays and variable not in long.ascending:
                    yield variable, long._replace(gap=variable)


def _length(survey: Survey) -> int:
    return sum(trips[0] for trips in survey.values())
