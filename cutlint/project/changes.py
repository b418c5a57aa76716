"""Which files a change can affect."""

from __future__ import annotations

import os

from cutlint.errors import RefusedError, UsageError
from cutlint.project.includes import Workspace
from cutlint.project.layout import git


def changed_since(root: str, reference: str) -> set[str]:
    """The paths that differ between a commit and the working tree, deleted and untracked ones included."""
    commit = git(root, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
    if commit is None:
        raise UsageError(f"--since {reference}: no such commit in {root}")
    listings = [
        git(root, "diff", "-z", "--name-only", "--no-renames", commit.strip(), "--"),
        git(root, "ls-files", "-zo", "--exclude-standard"),
    ]
    if None in listings:
        raise UsageError(f"--since {reference}: git cannot compare it with {root}")
    return {
        os.path.realpath(os.path.join(root, name))
        for listing in listings
        for name in (listing or "").split("\0")
        if name
    }


def is_affected(path: str, workspace: Workspace, changed: set[str]) -> bool:
    """Whether a file is changed, or includes something that is. A changed folder is a submodule that has moved on."""
    if path in changed:
        return True
    try:
        source = workspace.source(path)
    except RefusedError:
        return False
    if is_affected not in workspace.memo:
        folders = tuple(os.path.join(each, "") for each in changed if os.path.isdir(each))
        workspace.memo[is_affected] = (
            folders,
            [os.fsencode(os.path.basename(each)) for each in changed if not os.path.exists(each)],
        )
    folders, deleted = workspace.memo[is_affected]
    return workspace.sees_any(
        source,
        lambda header: (
            header.path in changed or header.path.startswith(folders) or any(name in header.raw for name in deleted)
        ),
    )
