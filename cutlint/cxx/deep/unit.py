"""Asks libclang about a whole translation unit."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from cutlint.cxx.deep import libclang
from cutlint.cxx.deep.arguments import arguments_of
from cutlint.cxx.deep.oracle import Oracle
from cutlint.cxx.deep.problems import Problem, makes_up_values, missing_headers, problems_in
from cutlint.cxx.deep.sources import Files
from cutlint.cxx.deep.store import Entry
from cutlint.cxx.deep.walk import Walk
from cutlint.project.compile_commands import Command


def oracle_of(command: Command, files: Mapping[str, bytes], use_cache: bool) -> Oracle:
    """The oracle of `command.file`. The bytes in `files`, by real path, stand in for those on disk."""
    arguments = arguments_of(command)
    entry = Entry(command.file, arguments, files) if use_cache else None
    if entry and (stored := entry.load()):
        return stored
    with libclang.parsed(command.file, arguments, files) as unit:
        if unit is None:
            return Oracle(obstacle=f"libclang cannot parse {os.path.basename(command.file)}")
        sources = Files(unit)
        problems = problems_in(sources)
        if missing := missing_headers(problems):  # not stored, as nothing would show that they have since appeared
            return Oracle(obstacle=f"these headers were not found: {', '.join(missing)}")
        oracle = _walked(sources, problems)
        if entry:
            read = [sources[handle] for handle in libclang.included_files(unit)]
            entry.save(oracle, [file.name for file in read if file.path not in files])
        return oracle


def _walked(sources: Files, problems: Sequence[Problem]) -> Oracle:
    if harmful := next(filter(makes_up_values, problems), None):
        return Oracle(obstacle=str(harmful))
    oracle = Walk(sources, problems).oracle()
    if not oracle.kernels:  # an error on the way to a launch may be why
        oracle.obstacle = next((str(problem) for problem in problems if problem.file.is_followed), "")
    return oracle
