"""Jobs and rules in, findings out. The analysis is imported only once a file needs it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from cutlint.errors import RefusedError
from cutlint.findings import Result
from cutlint.project.builds import Build
from cutlint.project.includes import Graphs, Includes
from cutlint.run import registry, workers
from cutlint.run.cache import Cache
from cutlint.run.relay import Relay
from cutlint.run.selection import Job

if TYPE_CHECKING:
    from cutlint.api import Rule
    from cutlint.project.workspace import Workspace

_BATCH = 8  # files, so that a library with one unit still keeps all cores busy
Progress = Callable[[int], object]  # called after each file, with the number of all files
Checker = Callable[[str, "Workspace", Relay | None], Result]
_Groups = dict[Build, list[str]]  # of one project's files
_Results = Generator[tuple[str, Result], None, None]


def run(jobs: Sequence[Job], rules: Sequence[Rule], progress: Progress | None = None) -> Result:
    """Lint the files in this process, and without the cache."""
    found = total(run_checker(jobs, _checker(rules), progress, 0, False).values())
    found.sort()
    return found


def run_checker(
    jobs: Sequence[Job], checker: Checker, progress: Progress | None, processes: int, uses_cache: bool
) -> dict[str, Result]:
    """No result is stored. The cache serves only the index and `--deep`."""
    return _by_file(jobs, _Checks(checker, processes, uses_cache).of, progress)


def run_installed(
    jobs: Sequence[Job], rule_ids: Sequence[str], progress: Progress | None, processes: int, uses_cache: bool
) -> dict[str, Result]:
    """Lint the files in worker processes. Each has its own result."""

    def results(graphs: Graphs, groups: _Groups) -> _Results:
        return _known_or_checked(graphs, groups, rule_ids, processes, uses_cache)

    return _by_file(jobs, results, progress)


def total(results: Iterable[Result]) -> Result:
    found = Result()
    for result in results:
        found.add(result)
    return found


def _by_file(
    jobs: Sequence[Job], results_of: Callable[[Graphs, _Groups], _Results], progress: Progress | None
) -> dict[str, Result]:
    projects: dict[Graphs, _Groups] = {}
    for job in jobs:
        projects.setdefault(job.graphs, {}).setdefault(job.build, []).append(job.path)
    found = {}
    for graphs, groups in projects.items():
        with closing(results_of(graphs, groups)) as results:
            for path, result in results:
                found[path] = result
                if progress:
                    progress(len(jobs))
    return found


def _known_or_checked(
    graphs: Graphs, groups: _Groups, rule_ids: Sequence[str], processes: int, uses_cache: bool
) -> _Results:
    cache = Cache(graphs, _builds(groups) if uses_cache else {}, rule_ids)
    known = cache.known()
    yield from known.items()
    fresh = {build: own for build, paths in groups.items() if (own := [each for each in paths if each not in known])}
    if fresh:
        # The optional rules come last: those about widths share a run of their own, and may need another worker for it.
        rules = sorted(map(registry.load, rule_ids), key=lambda rule: not rule.on_by_default)
        with closing(_Checks(_checker(rules), processes, uses_cache).of(graphs, fresh)) as results:
            for path, result in results:
                cache.put(path, result)
                yield path, result
        cache.save()
    graphs.index.save()


def _checker(rules: Sequence[Rule]) -> Checker:
    from cutlint.run.checker import check_file

    return lambda path, workspace, relay: check_file(path, workspace, rules, relay=relay)


class _Checks(NamedTuple):
    checker: Checker
    processes: int
    uses_cache: bool

    def of(self, graphs: Graphs, groups: _Groups) -> _Results:
        from cutlint.run import targets

        own, again = _builds(groups), _Groups()
        with closing(self._under(graphs, targets.joined(graphs, groups), own)) as results:
            for path, result in results:
                if result.has_wrong_build:
                    again.setdefault(own[path], []).append(path)
                else:
                    yield path, result
        if again:
            yield from self._under(graphs, again, own)

    def _under(self, graphs: Graphs, groups: _Groups, own: dict[str, Build]) -> _Results:
        """The same workers go through all builds, since a project can have a thousand with one file each."""
        from cutlint.project.workspace import Workspace

        @lru_cache(maxsize=1)
        def workspace(build: Build) -> Workspace:
            return Workspace(graphs.of(build), build, self.uses_cache)

        def marked(path: str, result: Result) -> Result:
            result.has_wrong_build |= not workspace(build := taken[path]).pasted.isdisjoint(
                build.macros_unlike(own[path])
            )
            return result

        def check(path: str, relay: Relay | None) -> Result:
            passing = None
            if relay and not taken[path].is_deep:  # a unit in libclang is past the limit in any worker
                passing = relay._replace(keep=lambda part: relay.keep(part._replace(result=marked(path, part.result))))
            return marked(path, self.checker(path, workspace(taken[path]), passing))

        taken, batches = _builds(groups), []
        for build, paths in groups.items():
            if self.processes:
                _preload(graphs.of(build), paths, self.uses_cache or len(taken) > 1)
            batches += _batches(graphs.of(build), paths) if len(paths) > 1 else [paths]
        is_deep = any(each.is_deep for each in groups)
        return workers.results(check, batches, self.processes, workers.seconds_for(is_deep))


def _builds(groups: _Groups) -> dict[str, Build]:
    return {path: build for build, paths in groups.items() for path in paths}


def _batches(includes: Includes, paths: list[str]) -> list[list[str]]:
    """The headers of one unit share its kernels. The unit comes last, since those are freed once it is linted."""
    homes = {path: includes.home(path) for path in paths}
    ordered = sorted(paths, key=lambda path: (homes[path], homes[path] == path))
    units = [list(files) for _, files in groupby(ordered, homes.get)]
    return [files[first : first + _BATCH] for files in units for first in range(0, len(files), _BATCH)]


def _preload(includes: Includes, paths: list[str], with_includers: bool) -> None:
    """Once here, and not in each worker. A worker that is killed would also leave git running."""
    for path in paths:
        with suppress(RefusedError):
            includes.reach(path)
    _ = includes.includers(*paths) if with_includers else includes.project.own_files
