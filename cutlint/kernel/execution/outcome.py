"""What has become of a kernel, over its cases."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from cutlint.flow.effects import Effect
from cutlint.kernel.effects import Barrier, Sync
from cutlint.kernel.execution import trial
from cutlint.kernel.execution.blame import Blame
from cutlint.kernel.execution.events import Obstacle
from cutlint.kernel.execution.program import synchronises
from cutlint.kernel.execution.trial import Trial
from cutlint.kernel.generalise import covering
from cutlint.kernel.instances import Case, Instance
from cutlint.syntax.source import remembered
from cutlint.values import terms, witness

MOST_CASES = 6


def has_partners(effect: Effect) -> bool:
    """Whether it is more than a barrier for the whole block, at which no role can wait for the wrong thing."""
    is_for_all = isinstance(effect, Sync) or (isinstance(effect, Barrier) and effect.count is None)
    return synchronises(effect) and not is_for_all


@dataclass
class Outcome:
    trials: list[Trial]
    refusal: Obstacle | None = None

    @property
    def hang(self) -> Blame | None:
        return next((each.hang for each in self.trials if each.hang), None)

    @cached_property
    def passed(self) -> set[Effect]:
        """The effects that were part of a run which ended."""
        actions = {action for each in self.trials for run in each.ended for action in run.depths}
        return {effect for each in actions for effect in (each.effect, each.call) if effect}

    @property
    def obstacle(self) -> Obstacle | None:
        return self.refusal or next((each.obstacle for each in self.trials if each.obstacle), None)


@remembered
def outcome_of(kernel: Instance) -> Outcome:
    if not kernel.is_kernel:
        return Outcome([], Obstacle("no kernel is seen to reach it", kernel.span, "unknown"))
    found = Outcome([])
    for case in _distinct(kernel) if any(map(has_partners, kernel.effects)) else ():
        found.trials.append(trial.tried(kernel.traces[0], case))
        if found.hang:
            break
    return found


def _distinct(kernel: Instance) -> list[Case]:
    """Some cases that together take the most different branches to a barrier."""
    effects = [each for each in kernel.effects if synchronises(each)]
    steps = dict.fromkeys(step for each in effects for step in each.path.steps())
    tests = [
        *dict.fromkeys(part for each in steps for part in terms.conjuncts(each.condition) if witness.is_fixed(part))
    ]
    rows = {
        (case.block, case.launch and case.launch.span, *map(case.bind, tests)): case for case in reversed(kernel.cases)
    }
    return [case for _, case in covering(list(rows.items())[::-1], lambda row: enumerate(row[0]), MOST_CASES)]
