"""Symbolic links that came with a project. Whoever wrote the project must not choose where cutlint writes."""

from __future__ import annotations

import os

from cutlint.project import git
from cutlint.project.layout import work_tree
from cutlint.project.paths import is_within


def way_out(path: str, root: str) -> str | None:
    """The first of a project's own links on a path that leads out of the project, or into its `.git`."""
    reached = os.getcwd()
    for part in filter(None, [os.sep * os.path.isabs(path), *path.split(os.sep)]):
        step = os.path.join(reached, part)
        home, reached = work_tree(reached) or root, os.path.realpath(step)
        is_inside = is_within(reached, home) and ".git" not in reached[len(home) :].split(os.sep)
        if os.path.islink(step) and is_within(step, home) and not is_inside and not _is_the_users(step):
            return step
    return None


def _is_the_users(link: str) -> bool:
    """A link that git does not track was made on this machine, as one to a build folder is."""
    folder, name = os.path.split(link)
    return work_tree(folder) is not None and git.answer(folder, "--literal-pathspecs", "ls-files", "--", name) == ""
