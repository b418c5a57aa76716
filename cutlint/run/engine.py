"""Paths and settings in, findings out."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import cache
from typing import NamedTuple

from cutlint import limits
from cutlint.api import Rule
from cutlint.errors import UsageError
from cutlint.findings import Result
from cutlint.project import compile_commands
from cutlint.project.includes import Build, Workspace
from cutlint.project.layout import Project, is_within, project_root
from cutlint.project.patterns import Patterns
from cutlint.run import workers
from cutlint.run.cache import Cache
from cutlint.run.checker import check_file
from cutlint.run.settings import Settings

Progress = Callable[[int], object]  # called after each file, with the number of all files


class Job(NamedTuple):
    """One file to lint."""

    path: str
    project: Project
    build: Build


def plan(paths: Sequence[str], settings: Settings) -> list[Job]:
    for folder in settings.include_paths:
        if not os.path.isdir(folder):
            raise UsageError(f"include path {folder}: no such folder")
    commands = compile_commands.load(settings.database) if settings.database else []
    project_at = cache(lambda root: Project(root, settings.cutlass, commands))
    excluded = Patterns(os.path.dirname(settings.file or ""), settings.exclude)
    jobs: dict[str, Job] = {}
    for given in paths:
        if not os.path.exists(given):
            raise UsageError(f"{given}: no such file or folder")
        named = os.path.realpath(given)
        project = project_at(project_root(named))
        for path in _files(named, project, excluded, settings.force_exclude):
            jobs.setdefault(path, Job(path, project, _build(path, project, settings)))
    return sorted(jobs.values(), key=lambda job: job.path)


def _files(named: str, project: Project, excluded: Patterns, force_exclude: bool) -> list[str]:
    """What a path on the command line stands for. What is named is linted, unless exclusions are forced."""
    paths = project.files_under(named) if os.path.isdir(named) else [named]
    foreign = project.foreign(project.root) if force_exclude else []
    if force_exclude or not excluded.match(named):
        paths = [
            path for path in paths if not excluded.match(path) and not any(is_within(path, each) for each in foreign)
        ]
    return [os.path.realpath(path) for path in paths]


def _build(path: str, project: Project, settings: Settings) -> Build:
    command = compile_commands.nearest(project.commands, path)
    include_paths = (*map(os.path.realpath, settings.include_paths), *(command.include_paths if command else ()))
    defines = tuple(dict((*(command.defines if command else ()), *settings.defines)).items())
    cutlass = project.cutlass_for(os.path.dirname(path), include_paths)
    target = int(command.architecture or 0) if command else 0
    return Build(cutlass, include_paths, defines, frozenset(settings.assert_macros), settings.deep, target)


def run(
    jobs: Sequence[Job],
    rules: Sequence[Rule],
    progress: Progress | None = None,
    processes: int = 0,
    use_cache: bool = False,
) -> Result:
    """Lint the files, in worker processes if any are allowed."""
    groups: dict[tuple[Project, Build], list[str]] = {}
    for job in jobs:
        groups.setdefault((job.project, job.build), []).append(job.path)
    total = Result()
    for (project, build), paths in groups.items():
        # --deep reads system headers, which this cache's keys do not cover. It keeps libclang's answers itself.
        with closing(
            _results(Workspace(project, build, use_cache), paths, rules, processes, use_cache and not build.is_deep)
        ) as results:
            for result in results:
                total.add(result)
                if progress:
                    progress(len(jobs))
    total.sort()
    return total


def _results(
    workspace: Workspace, paths: list[str], rules: Sequence[Rule], processes: int, use_cache: bool
) -> Generator[Result, None, None]:
    store = Cache(workspace, rules) if use_cache else None
    known = {path: store.get(path) for path in paths} if store else {}
    yield from filter(None, known.values())
    fresh = [path for path in paths if not known.get(path)]
    for path in fresh if processes > 1 and not store else []:
        workspace.preload(path)  # once here, and not once in each worker
    if fresh and processes:
        _ = workspace.project.own_files  # it runs git, which a worker that is killed would leave behind
    seconds = limits.DEEP_SECONDS if workspace.is_deep else limits.SECONDS
    with closing(
        workers.results(lambda path: check_file(path, workspace, rules), fresh, processes, seconds)
    ) as results:
        for path, result in results:
            if store:
                store.put(path, result)
            yield result
    if store:
        store.save()
