"""Which files a run lints: the named ones, or those that `--since`, `--with-includers` and `--hook` lead to."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from cutlint.project import changes
from cutlint.project.layout import is_unit, project_root
from cutlint.project.paths import lineage
from cutlint.run.selection import Job, Selection, joined, read_for


class Choice(NamedTuple):
    """`only_used` are the headers that the hook lints only for what a commit's units do to them."""

    jobs: list[Job]
    only_used: frozenset[str] = frozenset()
    texts_before: Callable[[], dict[str, bytes]] = dict  # of those units


def chosen(selection: Selection, paths: Sequence[str]) -> Choice:
    choice = _for_hook(selection, paths) if selection.flags.hook else Choice(_for_user(selection, paths))
    selection.save_indexes()
    return choice


def _for_user(selection: Selection, paths: Sequence[str]) -> list[Job]:
    jobs, flags = selection.named(paths), selection.flags
    if flags.since:
        roots = {job.project.root for job in jobs} | {project_root(selection.real(path)) for path in paths}
        changed = changes.changed_since(sorted(roots), flags.since)
        affected = _affected(jobs, changed, through_includers=True)
        jobs = joined(_reconfigured(selection, jobs, changed), affected)
    headers = _headers(paths) if flags.with_includers else frozenset()
    around = selection.all_in({project_root(each) for each in headers})
    return joined(jobs, _affected(around, changes.Changes(headers)))


def _headers(paths: Iterable[str]) -> frozenset[str]:
    return frozenset(path for path in map(os.path.realpath, paths) if os.path.isfile(path) and not is_unit(path))


def _for_hook(selection: Selection, paths: Sequence[str]) -> Choice:
    """pre-commit names every file and submodule of a commit. Each stands for the sources that it can affect."""
    root, real = project_root(os.getcwd()), selection.real
    changed, everything = changes.being_committed(root), selection.all_in([root])
    submodules = {*selection.submodules(root), *changed.paths}
    folders = [each for each in paths if os.path.isdir(each) and real(each) not in submodules]
    sources = [each for each in paths if os.path.isfile(each) and selection.configurations.is_source(real(each))]
    files = frozenset(real(each) for each in paths if os.path.isfile(each))
    inputs = files | {each for each in changed.paths if not os.path.isfile(each)}
    affected = _affected(everything, changes.Changes(inputs)) if inputs else []
    others = files - {*map(real, sources)}
    included = sorted(others & read_for(affected)) if others else []  # that shows them to be C++, whatever their names
    named = selection.named([*folders, *sources, *included])
    jobs = joined(named, affected, _reconfigured(selection, everything, changed))
    units = [job for job in named if is_unit(job.path) and job.path in changed.paths]
    used = _used_by(units, everything)
    only_used = frozenset(job.path for job in used) - {job.path for job in jobs}
    return Choice(joined(jobs, used), only_used, lambda: changes.before_the_commit(root, [job.path for job in units]))


def _reconfigured(selection: Selection, jobs: Iterable[Job], changed: changes.Changes) -> list[Job]:
    @cache
    def has_changed(folder: str) -> bool:
        own, *outer = map(selection.configurations.at, lineage(folder))
        files = [own.file, own.baseline, *(each.baseline for each in outer if not own.baseline)]
        return any(each and selection.real(each) in changed.paths for each in files)

    folders = tuple(os.path.join(each, "") for each in changed.reconfigured)
    return [job for job in jobs if job.path.startswith(folders) or has_changed(os.path.dirname(job.path))]


def _affected(jobs: Iterable[Job], changed: changes.Changes, through_includers: bool = False) -> list[Job]:
    affected = cache(lambda graph: changes.Affected(graph, changed, through_includers))
    return [job for job in jobs if job.path in affected(job.graph)]


def _used_by(users: Iterable[Job], jobs: Iterable[Job]) -> list[Job]:
    """The jobs for the headers whose functions can get their launches and template arguments from some files."""
    read = read_for(users)
    return [job for job in jobs if job.path in read and changes.takes_from_includers(job.graph, job.path)]
