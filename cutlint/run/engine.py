"""Jobs and rules in, findings out."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import closing

from cutlint.api import Rule
from cutlint.findings import Result
from cutlint.project.includes import Build, Workspace
from cutlint.project.layout import Project
from cutlint.run import workers
from cutlint.run.cache import Cache
from cutlint.run.checker import check_file
from cutlint.run.selection import Job

Progress = Callable[[int], object]  # called after each file, with the number of all files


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
    seconds = workers.seconds_for(workspace.is_deep)
    with closing(
        workers.results(lambda path: check_file(path, workspace, rules), fresh, processes, seconds)
    ) as results:
        for path, result in results:
            if store:
                store.put(path, result)
            yield result
    if store:
        store.save()
