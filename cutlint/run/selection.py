"""Which files a run lints, and with which settings and build."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from cutlint.errors import UsageError
from cutlint.findings import Trouble
from cutlint.project import changes, compile_commands, links
from cutlint.project.includes import Build, Includes
from cutlint.project.layout import Listing, Project, folder_of, is_unit, is_within, lineage, project_root
from cutlint.run.configuration import Configurations
from cutlint.run.settings import Settings

_MOST_NAMED = 5  # nested repositories in one note


class Job(NamedTuple):
    """One file to lint."""

    path: str
    project: Project
    build: Build
    settings: Settings
    named: str  # the path by which it was reached, which may go through symbolic links
    trouble: str = ""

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
        self._project, self._build = cache(self._new_project), cache(self._new_build)
        self._real = cache(os.path.realpath)
        self._graphs: dict[tuple[Project, Build], Includes] = {}
        self.bystanders: set[str] = set()  # headers that the hook lints only for what a commit's units do to them
        self._texts_before: Callable[[], dict[str, bytes]] = dict

    def jobs(self, paths: Sequence[str]) -> list[Job]:
        """The jobs for the paths on a command line, under all the flags that choose files."""
        jobs = self._for_hook(paths) if self.flags.hook else self._for_user(paths)
        while self._graphs:
            self._graphs.popitem()[1].index.save()
        return jobs

    def _for_user(self, paths: Sequence[str]) -> list[Job]:
        jobs = self._named(paths)
        if self.flags.since:
            roots = {job.project.root for job in jobs} | {project_root(self._real(path)) for path in paths}
            changed = changes.changed_since(sorted(roots), self.flags.since)
            jobs = _joined(self._reconfigured(jobs, changed), self._affected(jobs, changed, through_includers=True))
        headers = _headers(paths) if self.flags.with_includers else frozenset()
        around = self._all_in({project_root(each) for each in headers})
        return _joined(jobs, self._affected(around, changes.Changes(headers)))

    def _for_hook(self, paths: Sequence[str]) -> list[Job]:
        """pre-commit names every file and submodule of a commit. Each stands for the sources that it can affect."""
        root = project_root(os.getcwd())
        changed = changes.being_committed(root)
        submodules = {*self._project(root, None).submodules, *changed.paths}
        folders = [each for each in paths if os.path.isdir(each) and self._real(each) not in submodules]
        sources = [each for each in paths if os.path.isfile(each) and self.configurations.is_source(self._real(each))]
        files = frozenset(self._real(each) for each in paths if os.path.isfile(each))
        inputs = files | {each for each in changed.paths if not os.path.isfile(each)}
        everything = self._all_in([root])
        affected = self._affected(everything, changes.Changes(inputs)) if inputs else []
        named = self._named([*folders, *sources, *self.included(affected, files - {*map(self._real, sources)})])
        jobs = _joined(named, affected, self._reconfigured(everything, changed))
        units = [job for job in named if is_unit(job.path) and job.path in changed.paths]
        used = self._used_by(units, everything)
        self.bystanders = {job.path for job in used} - {job.path for job in jobs}
        self._texts_before = partial(changes.before_the_commit, root, [job.path for job in units])
        return _joined(jobs, used)

    def before_the_commit(self, paths: Sequence[str]) -> list[Job]:
        """The jobs for some `bystanders`, with the units as they were."""
        return Selection(self.flags, self._texts_before())._named(paths)

    def _reconfigured(self, jobs: Iterable[Job], changed: changes.Changes) -> list[Job]:
        @cache
        def has_changed(folder: str) -> bool:
            own, *outer = map(self.configurations.at, lineage(folder))
            files = [own.file, own.baseline, *(each.baseline for each in outer if not own.baseline)]
            return any(each and self._real(each) in changed.paths for each in files)

        folders = tuple(os.path.join(each, "") for each in changed.reconfigured)
        return [job for job in jobs if job.path.startswith(folders) or has_changed(os.path.dirname(job.path))]

    def _affected(self, jobs: Iterable[Job], changed: changes.Changes, through_includers: bool = False) -> list[Job]:
        affected = cache(lambda graph: changes.Affected(graph, changed, through_includers))
        return [job for job in jobs if job.path in affected(self._graph(job))]

    def _used_by(self, users: Iterable[Job], jobs: Iterable[Job]) -> list[Job]:
        """The jobs for the headers whose functions can get their launches and template arguments from some files."""
        read = self._read_for(users)
        return [job for job in jobs if job.path in read and changes.takes_from_includers(self._graph(job), job.path)]

    def included(self, jobs: Iterable[Job], paths: frozenset[str]) -> list[str]:
        """Those of some files that a job includes, which shows them to be C++ whatever their names."""
        return sorted(paths & self._read_for(jobs)) if paths else []

    def _read_for(self, jobs: Iterable[Job]) -> set[str]:
        return set().union(*(self._graph(job).paths_read_for(job.path) for job in jobs))

    def _graph(self, job: Job) -> Includes:
        if (key := (job.project, job.build)) not in self._graphs:
            self._graphs[key] = Includes(*key, not self.flags.no_cache)
        return self._graphs[key]

    def files_in(self, roots: Iterable[str]) -> set[str]:
        return {path for root in roots for path in self._project(root, self.configurations.at(root).cutlass).own_files}

    def _all_in(self, roots: Iterable[str]) -> list[Job]:
        return [job for root in sorted(roots) for job in self._of(root)[0]]

    def _named(self, paths: Sequence[str]) -> list[Job]:
        found = {self._real(given): self._of(given) for given in paths}
        for named, (_, listing) in found.items():
            self.notes += [Trouble(named, text) for text in _left_out(named, listing, found)] if listing else []
        return _joined(*(jobs for jobs, _ in found.values()))

    def _of(self, given: str) -> tuple[list[Job], Listing | None]:
        """What a path stands for. What is named is linted, unless exclusions are forced."""
        named = self._real(given)
        if not os.path.exists(given) and named not in self.texts:
            raise UsageError(f"{given}: no such file or folder")
        root = project_root(named)
        project = self._project(root, self.configurations.required_at(folder_of(named)).cutlass)
        is_forced = self.flags.force_exclude or self.flags.hook
        foreign = project.foreign(root) if is_forced else []

        def is_wanted(path: str) -> bool:
            is_excluded = self.configurations.excludes(path, root if is_forced else named, self.flags.force_exclude)
            return not is_excluded and not any(is_within(path, each) for each in foreign)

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
        command = compile_commands.nearest(self._commands, path) or compile_commands.NO_COMMAND
        build = self._build(project, settings, command, os.path.dirname(path))
        return Job(path, project, build, settings, named, command.trouble)

    def _new_build(self, project: Project, settings: Settings, command: compile_commands.Command, folder: str) -> Build:
        include_paths = (*map(self._real, settings.include_paths), *command.include_paths)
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
    return Selection(flags).jobs(paths)


def _left_out(folder: str, listing: Listing, named: Collection[str]) -> Iterator[str]:
    if not listing.sources:
        yield "has no file to lint (ignored, excluded and vendored files are left out)"
    if nested := [os.path.relpath(each, folder) for each in listing.nested if each not in named]:
        more = f" and {len(nested) - _MOST_NAMED} more" if len(nested) > _MOST_NAMED else ""
        yield f"nested repositories are left out unless they are named: {', '.join(nested[:_MOST_NAMED])}{more}"
    if listing.failure:
        yield f"git-ignored files are linted too: {listing.failure}"


def _joined(*lists: Iterable[Job]) -> list[Job]:
    """The first job for each file."""
    jobs = {job.path: job for each in reversed(lists) for job in reversed(list(each))}
    return [jobs[path] for path in sorted(jobs)]


def _headers(paths: Iterable[str]) -> frozenset[str]:
    return frozenset(path for path in map(os.path.realpath, paths) if os.path.isfile(path) and not is_unit(path))
