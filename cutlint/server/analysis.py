"""Lints the open files' texts. It runs in a process of its own, which a newer edit or a parser may kill."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from cutlint.errors import RefusedError, UsageError
from cutlint.findings import Location, Result, Trouble
from cutlint.project.workspace import Workspace
from cutlint.report import barrier_map
from cutlint.run import registry
from cutlint.run.checker import check_file
from cutlint.run.configuration import Configurations
from cutlint.run.mapper import Mapper
from cutlint.run.pipeline import Run
from cutlint.run.selection import Job, Selection
from cutlint.run.settings import Settings

Hover = tuple[Location, str]


class Checked(NamedTuple):
    """What the rules gave for a file. It holds for as long as the key is the same."""

    key: Hashable
    result: Result
    hovers: list[Hover]


@dataclass
class Answer:
    """What to show of a file. More answers follow while some rules are `pending`."""

    result: Result
    hovers: list[Hover] | None = None  # None: not known yet
    pending: Collection[str] = ()
    checked: Checked | None = field(default=None, repr=False)


def trouble(path: str, message: str) -> Answer:
    return Answer(Result(trouble=[Trouble(path, message)]), [])


class Analysis:
    """One look at the disk, with some texts in place of their files."""

    def __init__(self, flags: Settings, texts: dict[str, bytes], earlier: Mapping[str, Checked]) -> None:
        self._selection = cache(lambda: Selection(replace(flags, force_exclude=True, with_includers=False), texts))
        self._workspace = cache(lambda graph, build: Workspace(graph, build, not flags.no_cache))
        self._configurations, self._earlier = Configurations(flags), earlier

    def answer(self, path: str, is_cpp: bool, tell: Callable[[Answer], None]) -> None:
        """Tell what is known after each rule, and then all. `is_cpp` if the editor takes the file for C++."""
        try:
            run = Run([path], self._selection()) if is_cpp or self._configurations.is_source(path) else None
            tell(self._linted(run, run.jobs[0], tell) if run and run.jobs else Answer(Result(), []))
        except UsageError as error:
            tell(trouble(path, f"is not linted: {error}"))

    def _linted(self, run: Run, job: Job, tell: Callable[[Answer], None]) -> Answer:
        workspace = self._workspace(job.graph, job.build)
        ids = run.rules_of[job.settings]
        checked = self._earlier.get(job.path)
        if checked is None or checked.key != _key(job, ids, workspace, checked.result):
            mapper = Mapper(with_runs=False)

            def watch(result: Result, pending: Collection[str]) -> None:
                hovers = None if mapper.id in pending else _hovers(mapper, job.path)
                tell(Answer(run.filtered({job.settings: result}), hovers, pending))

            ordered = sorted([mapper, *map(registry.load, ids)], key=lambda rule: not rule.is_quick)
            result = check_file(job.path, workspace, ordered, watch)
            checked = Checked(_key(job, ids, workspace, result), result, _hovers(mapper, job.path))
        workspace.graph.index.save()
        return Answer(run.filtered({job.settings: checked.result}), checked.hovers, checked=checked)


def _hovers(mapper: Mapper, path: str) -> list[Hover]:
    return [each for drawn in mapper.maps for each in barrier_map.hovers(drawn, path)]


def _key(job: Job, rules: Sequence[str], workspace: Workspace, result: Result) -> Hashable:
    try:
        return job.build, tuple(rules), workspace.graph.digest(job.path, result.read_includers)
    except RefusedError as refusal:
        return str(refusal)
