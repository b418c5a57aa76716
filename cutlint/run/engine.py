"""Jobs and rules in, findings out. The analysis is imported only once a file needs it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from itertools import groupby
from typing import TYPE_CHECKING

from cutlint.errors import RefusedError
from cutlint.findings import Result
from cutlint.project.includes import Build, Includes
from cutlint.project.layout import Project
from cutlint.run import registry, workers
from cutlint.run.cache import Cache
from cutlint.run.selection import Job

if TYPE_CHECKING:
    from cutlint.api import Rule

_BATCH = 8  # files, so that a library with one unit still keeps all cores busy
Progress = Callable[[int], object]  # called after each file, with the number of all files
_Results = Generator[tuple[str, Result], None, None]


def run(jobs: Sequence[Job], rules: Sequence[Rule], progress: Progress | None = None) -> Result:
    """Lint the files in this process, and without the cache."""
    return _total(jobs, lambda project, build, paths: _checked(Includes(project, build), paths, rules, 0), progress)


def run_installed(
    jobs: Sequence[Job], rule_ids: Sequence[str], progress: Progress | None, processes: int, uses_cache: bool
) -> Result:
    """Lint the files in worker processes."""

    def results(project: Project, build: Build, paths: list[str]) -> _Results:
        return _known_or_checked(Includes(project, build, uses_cache), paths, rule_ids, processes)

    return _total(jobs, results, progress)


def _total(
    jobs: Sequence[Job], results_of: Callable[[Project, Build, list[str]], _Results], progress: Progress | None
) -> Result:
    groups: dict[tuple[Project, Build], list[str]] = {}
    for job in jobs:
        groups.setdefault((job.project, job.build), []).append(job.path)
    total = Result()
    for (project, build), paths in groups.items():
        with closing(results_of(project, build, paths)) as results:
            for _, result in results:
                total.add(result)
                if progress:
                    progress(len(jobs))
    total.sort()
    return total


def _known_or_checked(includes: Includes, paths: list[str], rule_ids: Sequence[str], processes: int) -> _Results:
    # --deep reads system headers, which this cache's keys do not cover. It keeps libclang's answers itself.
    cache = Cache(includes, rule_ids) if includes.uses_cache and not includes.build.is_deep else None
    known = {path: result for path in paths if cache and (result := cache.get(path))}
    yield from known.items()
    if fresh := [path for path in paths if path not in known]:
        with closing(_checked(includes, fresh, [*map(registry.load, rule_ids)], processes)) as results:
            for path, result in results:
                if cache:
                    cache.put(path, result)
                yield path, result
    if cache:
        cache.save()
    includes.index.save()


def _checked(includes: Includes, paths: list[str], rules: Sequence[Rule], processes: int) -> _Results:
    from cutlint.project.workspace import Workspace
    from cutlint.run.checker import check_file

    if processes:
        _preload(includes, paths)
    batches = _batches(includes, paths) if len(paths) > 1 else [paths]
    workspace = Workspace(includes)
    seconds = workers.seconds_for(workspace.is_deep)
    return workers.results(lambda path: check_file(path, workspace, rules), batches, processes, seconds)


def _batches(includes: Includes, paths: list[str]) -> list[list[str]]:
    """The headers of one unit share its kernels. The unit comes last, since those are freed once it is linted."""
    homes = {path: includes.home(path) for path in paths}
    ordered = sorted(paths, key=lambda path: (homes[path], homes[path] == path))
    units = [list(files) for _, files in groupby(ordered, homes.get)]
    return [files[first : first + _BATCH] for files in units for first in range(0, len(files), _BATCH)]


def _preload(includes: Includes, paths: list[str]) -> None:
    """Once here, and not in each worker. A worker that is killed would also leave git running."""
    for path in paths:
        with suppress(RefusedError):
            includes.reach(path)
    _ = includes.direct_includers if includes.uses_cache or len(paths) > 1 else includes.project.own_files
