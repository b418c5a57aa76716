"""Where a report or a baseline may not be written."""

from __future__ import annotations

import os

from cutlint import files
from cutlint.errors import UsageError
from cutlint.project import compile_commands, links
from cutlint.project.layout import CONFIGURATIONS
from cutlint.run.pipeline import Run
from cutlint.run.selection import read_for


def check(path: str | None, run: Run, is_baseline: bool = False) -> None:
    """Refuse, before any work is done, to write over what the run reads or to where a project's link points."""
    if not path or files.descriptor(path) is not None:
        return
    target = os.path.realpath(path)
    if link := links.way_out(path, run.root):
        name = os.path.relpath(link, run.root)
        raise UsageError(f"{path}: not written: {name} is a symbolic link that leads out of the project")
    if not os.path.isdir(os.path.dirname(target)):
        raise UsageError(f"{path}: cannot be written: no such folder")
    if kind := _kind_of_input(target, run, is_baseline):
        raise UsageError(f"{path}: not written: it is a {kind}")


def _kind_of_input(path: str, run: Run, is_baseline: bool) -> str:
    if os.path.basename(path) in CONFIGURATIONS:
        return "configuration file"
    if not os.path.isfile(path):
        return ""
    if any(each.baseline and os.path.realpath(each.baseline) == path for each in run.rules_of):
        return "" if is_baseline else "baseline"
    database = run.selection.flags.database
    if database and os.path.realpath(compile_commands.database_at(database)) == path:
        return "compilation database"
    is_source = run.selection.configurations.is_source(path) or path.endswith(".c")
    return "source file" if is_source or path in read_for(run.jobs) else ""
