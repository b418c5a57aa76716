"""The files that a path stands for, each with its settings and build."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from cutlint.errors import UsageError
from cutlint.findings import Trouble
from cutlint.project import compile_commands, links
from cutlint.project.builds import Build
from cutlint.project.includes import Graphs, Includes
from cutlint.project.layout import Listing, Project, project_root
from cutlint.project.paths import folder_of, lineage
from cutlint.run.configuration import Configurations
from cutlint.run.settings import Settings

_MOST_NAMED = 5  # nested repositories in one note


class Job(NamedTuple):
    """One file to lint."""

    path: str
    graphs: Graphs
    build: Build
    settings: Settings
    named: str  # the path by which it was reached, which may go through symbolic links
    trouble: str = ""

    @property
    def project(self) -> Project:
        return self.graphs.project

    @property
    def graph(self) -> Includes:
        return self.graphs.of(self.build)

    @property
    def way_out(self) -> str | None:
        return links.way_out(self.named, self.project.root) if self.named != self.path else None


class Selection:
    """Turns paths into jobs, and notes what it leaves out. `texts` stand in for files, which need not exist."""

    def __init__(self, flags: Settings, texts: dict[str, bytes] | None = None) -> None:
        for folder in flags.include_paths:
            if not os.path.isdir(folder):
                raise UsageError(f"include path {folder}: no such folder")
        self.flags, self.texts = flags, {} if texts is None else texts
        self.configurations = Configurations(flags)
        self.notes: list[Trouble] = []
        self._commands = compile_commands.load(flags.database) if flags.database else []
        self._database = compile_commands.Database(self._commands)
        self._project, self._build = cache(self._new_project), cache(self._new_build)
        self.real = cache(os.path.realpath)
        self._graphs: dict[Project, Graphs] = {}

    def save_indexes(self) -> None:
        for graphs in self._graphs.values():
            graphs.index.save()

    def submodules(self, root: str) -> Iterable[str]:
        return self._project(root, None).submodules

    def files_in(self, roots: Iterable[str]) -> set[str]:
        return {path for root in roots for path in self._project(root, self.configurations.at(root).cutlass).own_files}

    def all_in(self, roots: Iterable[str]) -> list[Job]:
        return [job for root in sorted(roots) for job in self._of(root)[0]]

    def named(self, paths: Sequence[str]) -> list[Job]:
        found = {self.real(given): self._of(given) for given in paths}
        for named, (_, listing) in found.items():
            self.notes += [Trouble(named, text) for text in _left_out(named, listing, found)] if listing else []
        return joined(*(jobs for jobs, _ in found.values()))

    def _of(self, given: str) -> tuple[list[Job], Listing | None]:
        """What a path stands for. What is named is linted, unless exclusions are forced."""
        named = self.real(given)
        if not os.path.exists(given) and named not in self.texts:
            raise UsageError(f"{given}: no such file or folder")
        root = project_root(named)
        project = self._project(root, self.configurations.required_at(folder_of(named)).cutlass)
        is_forced = self.flags.force_exclude or self.flags.hook
        foreign = set(project.foreign(root) if is_forced else ())

        def is_wanted(path: str) -> bool:
            is_excluded = self.configurations.excludes(path, root if is_forced else named, self.flags.force_exclude)
            return not is_excluded and (not foreign or foreign.isdisjoint((path, *lineage(os.path.dirname(path)))))

        if not os.path.isdir(named):
            return [self._job(named, given, root)] if not is_forced or is_wanted(named) else [], None
        sources, nested, failure = project.listing(named)
        wanted = Listing([*filter(is_wanted, sources)], [*filter(is_wanted, nested)], failure)
        inside = len(os.path.join(named, ""))
        return [self._job(path, os.path.join(given, path[inside:]), root) for path in wanted.sources], wanted

    def _job(self, path: str, named: str, root: str) -> Job:
        settings = self.configurations.at(os.path.dirname(path))
        project = self._project(root, settings.cutlass)
        path = project.real(path)
        if project not in self._graphs:
            self._graphs[project] = Graphs(project, not self.flags.no_cache, partial(self._nearest_build, project))
        graphs, command = self._graphs[project], self._database.nearest(path)
        if self._commands and not graphs.of(self._nearest_build(project, path)).is_in_cutlass(path):
            command = self._database.of_user(path, graphs.direct_includers)
        build = self._build(project, settings, command, os.path.dirname(path))
        return Job(path, graphs, build, settings, named, command.trouble)

    def _nearest_build(self, project: Project, path: str) -> Build:
        folder = path.rpartition(os.sep)[0] or os.sep
        return self._build(project, self.configurations.at(folder), self._database.nearest(path), folder)

    def _new_build(self, project: Project, settings: Settings, command: compile_commands.Command, folder: str) -> Build:
        include_paths = (*map(self.real, settings.include_paths), *command.include_paths)
        return Build(
            project.cutlass_for(folder, include_paths),
            include_paths,
            tuple(dict((*command.defines, *settings.defines)).items()),
            frozenset(settings.assert_macros),
            settings.deep,
            int(command.architecture or 0),
            command.forced_includes,
        )

    def _new_project(self, root: str, cutlass: str | None) -> Project:
        return Project(root, cutlass, self._commands, self.configurations.is_source, self.texts, self.flags.hook)


def plan(paths: Sequence[str], flags: Settings) -> list[Job]:
    return Selection(flags).named(paths)


def read_for(jobs: Iterable[Job]) -> set[str]:
    return set().union(*(job.graph.paths_read_for(job.path) for job in jobs))


def _left_out(folder: str, listing: Listing, named: Collection[str]) -> Iterator[str]:
    if not listing.sources:
        yield "has no file to lint (ignored, excluded and vendored files are left out)"
    if nested := [os.path.relpath(each, folder) for each in listing.nested if each not in named]:
        more = f" and {len(nested) - _MOST_NAMED} more" if len(nested) > _MOST_NAMED else ""
        yield f"nested repositories are left out unless they are named: {', '.join(nested[:_MOST_NAMED])}{more}"
    if listing.failure:
        yield f"git-ignored files are linted too: {listing.failure}"


def joined(*lists: Iterable[Job]) -> list[Job]:
    """The first job for each file."""
    jobs = {job.path: job for each in reversed(lists) for job in reversed(list(each))}
    return [jobs[path] for path in sorted(jobs)]
