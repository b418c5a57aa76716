"""Paths and settings in, findings out."""

from __future__ import annotations

import gc
import os
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from cutlint.api import Rule
from cutlint.checker import check_file
from cutlint.errors import UsageError
from cutlint.findings import Result
from cutlint.project.includes import Build, Workspace
from cutlint.project.layout import Project, project_root
from cutlint.settings import Settings


class Job(NamedTuple):
    """One file to lint."""

    path: str
    project: Project
    build: Build


def plan(paths: Sequence[str], settings: Settings) -> list[Job]:
    for folder in settings.include_paths:
        if not os.path.isdir(folder):
            raise UsageError(f"include path {folder}: no such folder")
    include_paths = tuple(map(os.path.realpath, settings.include_paths))
    project_at = cache(lambda root: Project(root, settings.cutlass))
    jobs: dict[str, Job] = {}
    for given in paths:
        if not os.path.exists(given):
            raise UsageError(f"{given}: no such file or folder")
        named = os.path.realpath(given)
        project = project_at(project_root(named))
        for path in map(os.path.realpath, project.files_under(named)) if os.path.isdir(named) else [named]:
            build = Build(project.cutlass_for(os.path.dirname(path)), include_paths, settings.defines)
            jobs.setdefault(path, Job(path, project, build))
    return sorted(jobs.values(), key=lambda job: job.path)


def run(jobs: Sequence[Job], rules: Sequence[Rule]) -> Result:
    gc.set_threshold(100_000)  # nearly all objects live on, so frequent collections only cost time
    workspace = cache(Workspace)
    result = Result()
    for job in jobs:
        result.add(check_file(job.path, workspace(job.project, job.build), rules))
    result.sort()
    return result
