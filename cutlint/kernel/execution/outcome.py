"""What has become of a kernel, over its cases."""

from __future__ import annotations

from dataclasses import dataclass, field

from cutlint.flow.effects import Effect
from cutlint.kernel.execution import arms, trial
from cutlint.kernel.execution.blame import Blame
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.execution.program import has_partners, synchronises
from cutlint.kernel.execution.samples import Sampler
from cutlint.kernel.execution.trial import Trial
from cutlint.kernel.generalise import covering
from cutlint.kernel.instances import Case, Instance
from cutlint.syntax.source import remembered
from cutlint.values import terms, witness

MOST_TRIED = 32  # cases of one kernel
MOST_ENDED = 8
_ALWAYS_RUN = 3  # after so many have ended, a case has to reach a barrier that none of them has


@dataclass
class Outcome:
    trials: list[Trial]
    refusal: Obstacle | None = None
    passed: set[Effect] = field(default_factory=set)  # as part of a run that ended

    @property
    def hang(self) -> Blame | None:
        return next((each.hang for each in self.trials if each.hang), None)

    @property
    def exactly_counted(self) -> set[Effect]:
        """Named barriers that real launches have run with just the threads that they count, with nothing left open."""
        is_sure = not (self.hang or self.obstacle) and all(each.is_real for each in self.trials)
        ended = [run for each in self.trials for run in each.ended] if is_sure else []
        return {action.effect for run in ended for action in run.exactly_counted()}

    def add(self, tried: Trial) -> None:
        self.trials.append(tried)
        actions = {action for run in tried.ended for action in run.depths}
        self.passed.update(effect for each in actions for effect in (each.effect, each.call) if effect)

    @property
    def obstacle(self) -> Obstacle | None:
        return self.refusal or next((each.obstacle for each in self.trials if each.obstacle), None)


@remembered
def outcome_of(kernel: Instance) -> Outcome:
    if not kernel.is_kernel:
        return Outcome([], Obstacle("no kernel is seen to reach it", kernel.span, "unknown"))
    found, paired = Outcome([]), [*filter(has_partners, kernel.effects)]
    for case in _distinct(kernel, paired):
        ended = sum(bool(each.ended) for each in found.trials)
        if found.hang or ended == MOST_ENDED:
            break
        if ended < _ALWAYS_RUN or any(case.reaches(each) for each in paired if each not in found.passed):
            found.add(trial.tried(kernel.traces[0], case))
    _try_other_arms(found)
    return found


def _try_other_arms(found: Outcome) -> None:
    """One that cannot be run leaves its sites among those that no run comes to."""
    tried = [(each.sampler, each.usual) for each in found.trials if each.usual and not found.hang]
    for sampler, arm in arms.others(tried, lambda each: each.is_essential, lambda each: each.effect in found.passed):
        other = trial.conducted(Sampler(sampler.program, sampler.case, arm))
        if other.ended or other.hang:
            found.add(other)
        if other.hang:
            break


def _distinct(kernel: Instance, paired: list[Effect]) -> list[Case]:
    """Some cases that together take the most different branches to a barrier."""
    steps = dict.fromkeys(step for each in kernel.effects if synchronises(each) for step in each.path.steps())
    tests = dict.fromkeys(part for each in steps for part in terms.conjuncts(each.condition) if witness.is_fixed(part))
    rows: dict[tuple[object, ...], Case] = {}
    for case in kernel.cases:
        if any(map(case.reaches, paired)):
            rows.setdefault((case.block, case.launch and case.launch.span, *map(case.bind, tests)), case)
    return [case for _, case in covering(list(rows.items()), lambda row: enumerate(row[0]), MOST_TRIED)]
