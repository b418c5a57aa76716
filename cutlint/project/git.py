"""Asks git about a work tree. No hook, filter, monitor or transport that the repository configures is run."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence

_INERT = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}")


class GitError(Exception):
    """git failed, or is not installed. The message is its own first line."""


def ask(folder: str, *arguments: str, settings: Sequence[str] = ()) -> str:
    command = ["git", *(word for each in (*_INERT, *settings) for word in ("-c", each)), "-C", folder, *arguments]
    # A hook's relative GIT_DIR or GIT_INDEX_FILE would point elsewhere from another folder.
    environment = {key: value for key, value in os.environ.items() if key not in ("GIT_DIR", "GIT_INDEX_FILE")}
    environment["GIT_ALLOW_PROTOCOL"] = ""  # a partial clone would fetch what it lacks, with a command of its choice
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment)
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}") from error
    if done.returncode:
        raise GitError(os.fsdecode(done.stderr).partition("\n")[0].removeprefix("fatal: "))
    return os.fsdecode(done.stdout)


def answer(folder: str, *arguments: str) -> str | None:
    """What git prints, or None if it fails."""
    try:
        return ask(folder, *arguments)
    except GitError:
        return None


def names(printed: str | None) -> list[str]:
    """The entries of a listing made with `-z`."""
    return [each for each in (printed or "").split("\0") if each]


def without_filters(root: str) -> list[str]:
    """Settings under which git compares a file's own bytes, and does not pass them through a program first."""
    keys = names(answer(root, "config", "-z", "--name-only", "--get-regexp", r"^filter\."))
    if odd := next((key for key in keys if "=" in key), None):  # `-c` would cut it there
        raise GitError(f"{root} configures {odd}, which cannot be turned off")
    return [f"{key}=" for key in keys]


def absent_by_design(root: str) -> set[str]:
    """The files that a sparse checkout leaves out, and the folders of the submodules."""
    rows = [each.split("\t", 1) for each in names(answer(root, "ls-files", "-z", "-t", "--stage"))]
    return {os.path.normpath(os.path.join(root, name)) for tags, name in rows if tags[0] == "S" or " 160000 " in tags}
