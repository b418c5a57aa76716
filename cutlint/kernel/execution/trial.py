"""Tries one case of a kernel on several samples, and tells a fault of the code from a fault of the sample."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from cutlint.flow.evaluator import Trace
from cutlint.kernel.execution import runs
from cutlint.kernel.execution.blame import Blame
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.execution.program import Program
from cutlint.kernel.execution.runs import Run
from cutlint.kernel.execution.samples import CLUSTER, Sampler
from cutlint.kernel.execution.valuation import Sample
from cutlint.kernel.execution.variables import Variables
from cutlint.kernel.instances import Case
from cutlint.values.terms import Symbol

MOST_VARIATIONS = 8  # of the values that the code's branches provide for
MOST_REPAIRS = 120  # runs that look for values under which a fault goes away


@dataclass(eq=False)
class Trial:
    """`hang` is a fault that no other choice of values explains. `obstacle` says why some run was undecided."""

    sampler: Sampler
    ended: list[Run] = field(default_factory=list)
    hang: Blame | None = None
    obstacle: Obstacle | None = None
    _repairs: int = 0

    @property
    def program(self) -> Program:
        return self.sampler.program

    @property
    def is_real(self) -> bool:
        """Whether a launch gives the instance, and the first values that were chosen for the rest have served."""
        return self.sampler.case.launch is not None and not self._repairs

    def conduct(self) -> None:
        first = self.sampler.first()
        if first is None:
            raise Obstacle("no values were found that pass its asserts", self.sampler.span, "sample")
        usual = self._try(first, None)
        for variable, value in list(self._variations(usual))[:MOST_VARIATIONS] if usual else ():
            if usual and not self.hang and (sample := self.sampler.mended(usual, variable, value)):
                self._try(sample.changed(CLUSTER, 1) if CLUSTER in sample.values else sample, variable)

    def _variations(self, usual: Sample) -> Iterator[tuple[Symbol, int]]:
        """The other values that the code's branches provide for. A size of 0 is not among them."""
        usage, kinds = self.sampler.usage, self.sampler.kinds
        options = {
            each: [value for value in usage.provided_for(each) if value != usual.values[each] and (value or is_flag)]
            for each in usage.variables
            if each in usage.controls and each not in self.sampler.shape
            for is_flag in [each in usage.flags]
            if kinds[each] == "parameter" or (kinds[each] == "input" and is_flag)
        }
        return _in_turn(options)

    def _try(self, sample: Sample, given: Symbol | None) -> Sample | None:
        """Run a sample at several sizes. Returns it, with any values that had to be changed, if the longest ends."""
        short = self.sampler.short(sample)
        long = runs.run(self.sampler, self.sampler.long(short))
        if long.obstacle and long.obstacle.cause == "cluster" and sample.values.get(CLUSTER) == 1:
            return self._try(sample.changed(CLUSTER, 2), given)
        simpler = None if long.has_ended or long.sample == short else runs.run(self.sampler, short)
        if simpler and simpler.fault and long.fault and _is_same(simpler.fault, long.fault):
            mended = self._settled(simpler, given, is_long=False)  # a short run is quicker to mend, and to read
            return self._try(mended.sample, given) if mended.has_ended and self._repairs <= MOST_REPAIRS else None
        is_too_long = long.obstacle is not None and long.obstacle.cause == "length"
        long = self._settled(long, given)
        if is_too_long and simpler:
            self._settled(simpler, given, is_long=False)
        if not long.has_ended:
            return None
        short = self.sampler.short(long.sample)
        self._other_sizes(short, long.sample, given)
        return short

    def _other_sizes(self, short: Sample, long: Sample, given: Symbol | None) -> None:
        usual = [(None, self.sampler.ragged(long, short)), (None, short)] if given is None else []
        for variable, other in (*usual, *islice(self.sampler.empty(long), 1 if given else MOST_VARIATIONS)):
            if not self.hang and other != long and self.sampler.is_even(other):
                self._settled(runs.run(self.sampler, other), variable or given)

    def _settled(self, run: Run, given: Symbol | None, is_long: bool = True) -> Run:
        """Note how a run has come out, after an attempt to mend its sample."""
        while run.fault:
            blame = Blame(self.sampler, run, run.fault)
            if (better := self._repaired(run, blame, given, is_long)) is None:
                is_cut_short = self._repairs > MOST_REPAIRS and blame.suspects
                doubt = blame.doubt or ("other values than those tried may be meant" if is_cut_short else "")
                if doubt:
                    run.obstacle = Obstacle(f"a run is stuck, but {doubt}", run.fault.at.event.action.site, "unknown")
                self.hang = None if doubt else blame
                break
            run = better
        if run.has_ended and run.has_partners:
            self.ended.append(run)
        self.obstacle = self.obstacle or run.obstacle
        return run

    def _repaired(self, run: Run, blame: Blame, given: Symbol | None, is_long: bool) -> Run | None:
        """A run that gets past a fault, because a sampled value was not one that the kernel is meant for."""
        best = None
        for variable, value in _in_turn({each: self.sampler.choices(each)[:12] for each in blame.suspects}):
            if variable is not given and value != run.sample.values[variable]:
                other = self._with(run.sample, variable, value, given, is_long)
                if other and _gets_past(other, blame.fault):
                    if other.has_ended:
                        return other
                    best = other if _progress(other) > _progress(best or run) else best
        return best

    def _with(self, sample: Sample, variable: Symbol, value: int, given: Symbol | None, is_long: bool) -> Run | None:
        other = self.sampler.mended(sample, variable, value)
        if other is None or (given and other.values[given] != sample.values[given]):
            return None
        self._repairs += 1
        changed = [each for each, number in other.values.items() if number != sample.values[each]]
        try:
            return (
                runs.run(self.sampler, self.sampler.resized(other, changed, is_long))
                if self._repairs <= MOST_REPAIRS
                else None
            )
        except Obstacle:
            return None


def _in_turn(options: Mapping[Symbol, Sequence[int]]) -> Iterator[tuple[Symbol, int]]:
    """Each variable's first value, then each one's second."""
    for position in range(max(map(len, options.values()), default=0)):
        yield from ((each, values[position]) for each, values in options.items() if position < len(values))


def _gets_past(run: Run, fault: Fault) -> bool:
    """A run that ends because it never comes so far mends nothing."""
    needed = fault.state.phase + bool(fault.stuck)
    return not (run.fault and _is_same(run.fault, fault)) and run.depths.get(fault.at.event.action, -1) >= needed


def _is_same(one: Fault, other: Fault) -> bool:
    return not set(one.actions).isdisjoint(other.actions)


def _progress(run: Run) -> float:
    return run.fault.steps / sum(len(each.events) for each in run.roles) if run.fault else 1


def tried(trace: Trace, case: Case, with_arguments: bool = True) -> Trial:
    trial = Trial(Sampler(Program(trace, Variables(case, with_arguments)), case))
    try:
        trial.conduct()
    except Obstacle as obstacle:
        trial.obstacle = trial.obstacle or obstacle
    is_too_long = trial.obstacle is not None and trial.obstacle.cause == "length" and not trial.ended
    return tried(trace, case, False) if is_too_long and with_arguments and case.launch else trial
