"""Jobs and rules in, findings out. The analysis is imported only once a file needs it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from itertools import groupby
from typing import TYPE_CHECKING

from cutlint.errors import RefusedError
from cutlint.findings import Result
from cutlint.project.includes import Build, Graphs, Includes
from cutlint.project.layout import Project
from cutlint.run import registry, workers
from cutlint.run.cache import Cache
from cutlint.run.selection import Job

if TYPE_CHECKING:
    from cutlint.api import Rule

_BATCH = 8  # files, so that a library with one unit still keeps all cores busy
Progress = Callable[[int], object]  # called after each file, with the number of all files
_Groups = dict[Build, list[str]]  # of one project's files
_Results = Generator[tuple[str, Result], None, None]


def run(jobs: Sequence[Job], rules: Sequence[Rule], progress: Progress | None = None) -> Result:
    """Lint the files in this process, and without the cache."""
    return _total(jobs, lambda project, groups: _checked(Graphs(project), groups, rules, 0), progress)


def run_installed(
    jobs: Sequence[Job], rule_ids: Sequence[str], progress: Progress | None, processes: int, uses_cache: bool
) -> Result:
    """Lint the files in worker processes."""

    def results(project: Project, groups: _Groups) -> _Results:
        return _known_or_checked(Graphs(project, uses_cache), groups, rule_ids, processes)

    return _total(jobs, results, progress)


def _total(
    jobs: Sequence[Job], results_of: Callable[[Project, _Groups], _Results], progress: Progress | None
) -> Result:
    projects: dict[Project, _Groups] = {}
    for job in jobs:
        projects.setdefault(job.project, {}).setdefault(job.build, []).append(job.path)
    total = Result()
    for project, groups in projects.items():
        with closing(results_of(project, groups)) as results:
            for _, result in results:
                total.add(result)
                if progress:
                    progress(len(jobs))
    total.sort()
    return total


def _known_or_checked(graphs: Graphs, groups: _Groups, rule_ids: Sequence[str], processes: int) -> _Results:
    caches = _caches(graphs, groups, rule_ids)
    known = {path: result for path, cache in caches.items() if (result := cache.get(path))}
    yield from known.items()
    fresh = {build: own for build, paths in groups.items() if (own := [each for each in paths if each not in known])}
    if fresh:
        with closing(_checked(graphs, fresh, [*map(registry.load, rule_ids)], processes)) as results:
            for path, result in results:
                if path in caches:
                    caches[path].put(path, result)
                yield path, result
        edited = graphs.index.changed()
        for cache in set(caches.values()):
            cache.save(edited)
    graphs.index.save()


def _caches(graphs: Graphs, groups: _Groups, rule_ids: Sequence[str]) -> dict[str, Cache]:
    """Each file's. --deep reads system headers, which their keys do not cover. It keeps libclang's answers itself."""
    builds = [each for each in groups if graphs.index.uses_cache and not each.is_deep]
    stamp = builds and registry.code_stamp()
    by_build = {each: Cache(graphs.of(each), each, rule_ids, stamp) for each in builds}
    return {path: cache for build, cache in by_build.items() for path in groups[build]}


def _checked(graphs: Graphs, groups: _Groups, rules: Sequence[Rule], processes: int) -> _Results:
    from cutlint.run import builds

    for build, paths in builds.joined(graphs, groups).items():
        with closing(_checked_under(graphs, build, paths, rules, processes)) as results:
            yield from results


def _checked_under(graphs: Graphs, build: Build, paths: list[str], rules: Sequence[Rule], processes: int) -> _Results:
    from cutlint.project.workspace import Workspace
    from cutlint.run.checker import check_file

    includes = graphs.of(build)
    if processes:
        _preload(includes, paths)
    batches = _batches(includes, paths) if len(paths) > 1 else [paths]
    workspace = Workspace(graphs, build)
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
    _ = includes.includers(*paths) if includes.index.uses_cache or len(paths) > 1 else includes.project.own_files
