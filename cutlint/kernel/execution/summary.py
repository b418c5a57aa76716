"""What `--barriers` says of a kernel's runs, over all its instances."""

from __future__ import annotations

from dataclasses import dataclass, field

from cutlint.findings import Location
from cutlint.kernel.execution import wording
from cutlint.kernel.execution.outcome import outcome_of
from cutlint.kernel.execution.program import has_partners
from cutlint.kernel.execution.story import story_of
from cutlint.kernel.instances import Instance

_MOST_SHOWN = 4  # runs that ended


@dataclass
class Summary:
    """A location's label says what happens there."""

    is_of_kernel: bool = False  # one that has roles which wait for each other
    ended: list[str] = field(default_factory=list)  # the values of each run
    stuck: list[Location] = field(default_factory=list)
    stuck_with: str = ""
    _obstacle: Location | None = None
    _unreached: Location | None = None

    @property
    def obstacle(self) -> Location | None:
        return self._obstacle or self._unreached

    def add(self, kernel: Instance) -> None:
        if not any(map(kernel.reaches, filter(has_partners, kernel.effects))):
            return
        outcome = outcome_of(kernel)
        self.is_of_kernel |= kernel.is_kernel
        if (hang := outcome.hang) and not self.stuck:
            self.stuck = [span.location(text) for span, text in story_of(hang.fault)]
            self.stuck_with = wording.inputs(hang.sampler, hang.run.sample, hang.assumed)
        runs = [(each, run) for each in outcome.trials for run in each.ended]
        runs.sort(key=lambda each: -len(each[1].depths))  # those that did the most come first
        values = [wording.inputs(each.sampler, run.sample) for each, run in runs[: 2 * _MOST_SHOWN]]
        self._add_ended(values)
        if outcome.obstacle:
            self._obstacle = self._obstacle or outcome.obstacle.span.location(outcome.obstacle.reason)
        elif not (values or hang):
            self._unreached = kernel.span.location("no small input that was tried reaches its barriers")

    def merge(self, other: Summary) -> None:
        self.is_of_kernel |= other.is_of_kernel
        if not self.stuck:
            self.stuck, self.stuck_with = other.stuck, other.stuck_with
        self._add_ended(other.ended)
        self._obstacle, self._unreached = self._obstacle or other._obstacle, self._unreached or other._unreached

    def _add_ended(self, values: list[str]) -> None:
        self.ended = [*dict.fromkeys([*self.ended, *values])][:_MOST_SHOWN]
