"""One run: choose the files, lint them, and filter what comes out."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from cutlint.files import write_atomically
from cutlint.findings import Result
from cutlint.project import changes
from cutlint.project.includes import Workspace
from cutlint.project.layout import project_root
from cutlint.project.patterns import Patterns
from cutlint.run import baseline, causes, engine, fixes, registry, workers
from cutlint.run.engine import Job
from cutlint.run.settings import Settings

_MOST_FIX_ROUNDS = 10


def root_of(paths: Sequence[str]) -> str:
    return project_root(os.path.realpath(paths[0]))


def lint(paths: Sequence[str], settings: Settings, progress: engine.Progress | None = None) -> Result:
    rules = registry.selected(settings.select, settings.ignore)
    known = baseline.read(settings.baseline) if settings.baseline else None
    result = engine.run(
        _jobs(paths, settings), rules, progress, settings.jobs or workers.available_cores(), not settings.no_cache
    )
    folder = os.path.dirname(settings.file or "")
    ignores = [(Patterns(folder, [pattern]), ignored) for pattern, ignored in settings.per_file_ignores.items()]

    def is_wanted(rule: str, path: str) -> bool:
        return not any(rule in ignored and patterns.match(path) for patterns, ignored in ignores)

    result.undecided = [site for site in result.undecided if is_wanted(site.rule, site.location.path)]
    result.findings = [
        dataclasses.replace(finding, level=settings.levels.get(finding.rule, finding.level))
        for finding in result.findings
        if is_wanted(finding.rule, finding.location.path)
    ]
    if known is not None:
        baseline.apply(known, result, root_of(paths))
    result.findings = causes.merged(result.findings)
    return result


def fix(run: Callable[[], Result], allow_unsafe: bool) -> Result:
    """Lint and fix until nothing changes. The result holds what is left."""
    result, fixed = run(), 0
    for _ in range(_MOST_FIX_ROUNDS):
        pending = list(fixes.changes(result.findings, allow_unsafe))
        if not pending:
            break
        for change in pending:
            write_atomically(change.path, change.after)
            fixed += change.fixed
        result = run()
    result.fixed = fixed
    return result


def _jobs(paths: Sequence[str], settings: Settings) -> list[Job]:
    jobs = engine.plan(paths, settings)
    if settings.since:
        roots = {job.project.root for job in jobs} or {root_of(paths)}
        changed = changes.changed_since(sorted(roots), settings.since)
        jobs = jobs if settings.file in changed.paths else _affected(jobs, changed, through_includers=True)
    headers = {path for path in map(os.path.realpath, paths) if not path.endswith((".cu", ".cc", ".cpp", ".cxx"))}
    if settings.with_includers and (headers := set(filter(os.path.isfile, headers))):
        named = {job.path for job in jobs}
        everything = engine.plan(sorted({project_root(header) for header in headers}), settings)
        jobs += _affected(
            (job for job in everything if job.path not in named), changes.Changes(frozenset(headers)), False
        )
    return jobs


def _affected(jobs: Iterable[Job], changed: changes.Changes, through_includers: bool) -> list[Job]:
    affected = cache(lambda project, build: changes.Affected(Workspace(project, build), changed, through_includers))
    return [job for job in jobs if job.path in affected(job.project, job.build)]
