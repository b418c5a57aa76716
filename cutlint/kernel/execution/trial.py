"""Tries one case of a kernel: at several sizes, and with each value that its branches provide for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from cutlint.flow.effects import GUESSED
from cutlint.flow.evaluator import Trace
from cutlint.kernel.execution import runs, sizes
from cutlint.kernel.execution.blame import Blame
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.execution.program import Program
from cutlint.kernel.execution.repairs import Repairs, Resize, in_turn
from cutlint.kernel.execution.runs import Run
from cutlint.kernel.execution.samples import CLUSTER, Sampler
from cutlint.kernel.execution.valuation import Sample
from cutlint.kernel.execution.variables import Variables
from cutlint.kernel.instances import Case
from cutlint.values import witness
from cutlint.values.terms import Symbol

MOST_VARIATIONS = 8  # of the values that the code's branches provide for, and of the sizes that it tests for zero


@dataclass(eq=False)
class Trial:
    """`hang` is a fault that no other choice of values explains. `obstacle` says why some run was undecided."""

    sampler: Sampler
    ended: list[Run] = field(default_factory=list)
    usual: Sample | None = None  # the first that has ended, whether or not it came to a barrier
    hang: Blame | None = None
    obstacle: Obstacle | None = None

    def __post_init__(self) -> None:
        self._repairs, self._sizes = Repairs(self.sampler), sizes.Sizes(self.sampler)

    @property
    def is_real(self) -> bool:
        """Whether a launch gives the instance, and the first values that were chosen for the rest have served."""
        return self.sampler.case.launch is not None and not self._repairs.count

    def conduct(self) -> None:
        first = self.sampler.first()
        if first is None:
            raise Obstacle("no values were found that pass its asserts", self.sampler.span, "sample")
        if (usual := self._try(first, None)) is None:
            return
        self.usual = usual
        others = [(each, 1 - usual.values[each]) for each in self.sampler.usage.overloads]
        for variable, value in (*islice(self._variations(usual), MOST_VARIATIONS), *others[:MOST_VARIATIONS]):
            if not self.hang and (sample := self.sampler.mended(usual, variable, value)):
                self._try(sample.changed(CLUSTER, 1) if CLUSTER in sample.values else sample, variable)

    def _variations(self, usual: Sample) -> Iterator[tuple[Symbol, int]]:
        """The other values that the code's branches provide for. A size of 0 is not among them."""
        usage, kinds, options = self.sampler.usage, self.sampler.kinds, {}
        for variable in (each for each in usage.variables if each in usage.controls and each not in self.sampler.shape):
            is_flag = variable in usage.flags
            if kinds[variable] == "parameter" or (kinds[variable] == "input" and is_flag):
                named = usage.provided_for(variable)
                options[variable] = [each for each in named if each != usual.values[variable] and (each or is_flag)]
        return in_turn(options)

    def _try(self, sample: Sample, given: Symbol | None) -> Sample | None:
        """Run a sample at several sizes. Returns it, with any values that had to be changed, if the longest ends."""
        short = self._sizes.short(sample)
        long = runs.run(self.sampler, self._sizes.long(short))
        if long.obstacle and long.obstacle.cause == "cluster" and sample.values.get(CLUSTER) == 1:
            return self._try(sample.changed(CLUSTER, 2), given)
        simpler = None if long.has_ended or long.sample == short else runs.run(self.sampler, short)
        if simpler and simpler.fault and long.fault and simpler.fault.is_like(long.fault):
            mended = self._settled(simpler, given, self._sizes.short)  # a short run is quicker to mend, and to read
            return self._try(mended.sample, given) if mended.has_ended and not self._repairs.are_spent else None
        if simpler and long.obstacle and long.obstacle.cause == "length":
            self._settled(simpler, given, self._sizes.short)
        if self.hang or not (long := self._settled(long, given, self._sizes.long)).has_ended:
            return None
        short = self._sizes.short(long.sample)
        self._other_sizes(short, long.sample, given)
        return short

    def _other_sizes(self, short: Sample, long: Sample, given: Symbol | None) -> None:
        usual = [(None, self._sizes.ragged(long, short)), (None, short)] if given is None else []
        for variable, other in (*usual, *islice(self._sizes.empty(long), 1 if given else MOST_VARIATIONS)):
            if not self.hang and other != long and self.sampler.is_even(other):
                self._settled(runs.run(self.sampler, other), variable or given, None)

    def _settled(self, run: Run, given: Symbol | None, resize: Resize | None) -> Run:
        """Note how a run has come out, after an attempt to mend its sample."""
        while run.fault:
            blame = Blame(self.sampler, run, run.fault, resize is None and given is None)
            if blame.tile_ends:
                self._accuse_the_last_tile(blame)
                break
            better = self._repairs.better(blame, given, resize)
            if self._rests_on_an_overload(run, better, given):
                self.ended.clear()
                raise Obstacle(f"a run is stuck, but {GUESSED}", run.fault.at.event.action.site, "unknown")
            if better is None:
                self._accuse(blame)
                break
            run = better
        if run.has_ended and run.has_partners:
            self.ended.append(run)
        self.obstacle = self.obstacle or run.obstacle
        return run

    def _accuse_the_last_tile(self, blame: Blame) -> None:
        """Code that cuts its last tile short provides for any size, so a round one mends nothing.

        If a whole tile does not serve either, the callers may have some other size in mind.
        """
        sample, sampler = blame.run.sample, self.sampler
        wholes = ((each, witness.value_at(tile, dict(sample.values))) for each, tile in blame.tile_ends.items())
        others = filter(None, (sampler.mended(sample, each, size) for each, size in wholes if size))
        blame.needs_odd_sizes = any(runs.run(sampler, each).has_ended for each in others)
        if blame.needs_odd_sizes:
            self._accuse(blame)
        else:
            site = blame.fault.at.event.action.site
            blame.run.obstacle = Obstacle("a run is stuck, but its callers may pass other sizes", site, "unknown")

    def _rests_on_an_overload(self, stuck: Run, better: Run | None, given: Symbol | None) -> bool:
        """Only one of them is called, so a run that ends with the other clears nothing."""
        overloads = self.sampler.usage.overloads
        if better is None:
            return given in overloads
        return any(better.sample.values[each] != stuck.sample.values[each] for each in overloads)

    def _accuse(self, blame: Blame) -> None:
        is_cut_short = self._repairs.are_spent and blame.suspects
        if doubt := blame.doubt or ("other values than those tried may be meant" if is_cut_short else ""):
            blame.run.obstacle = Obstacle(f"a run is stuck, but {doubt}", blame.fault.at.event.action.site, "unknown")
        else:
            self.hang = blame


def conducted(sampler: Sampler) -> Trial:
    trial = Trial(sampler)
    try:
        trial.conduct()
    except Obstacle as obstacle:
        trial.obstacle = trial.obstacle or obstacle
    return trial


def tried(trace: Trace, case: Case, with_arguments: bool = True) -> Trial:
    """If the launch's own arguments make too long a run, small ones are sampled in their place."""
    trial = conducted(Sampler(Program(trace, Variables(case, with_arguments)), case))
    is_too_long = trial.obstacle is not None and trial.obstacle.cause == "length" and not (trial.ended or trial.hang)
    return tried(trace, case, False) if is_too_long and with_arguments and case.launch else trial
