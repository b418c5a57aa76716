"""A project on disk: its root, its files and its copy of CUTLASS."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

from cutlint.errors import UsageError
from cutlint.project.compile_commands import Command

SUFFIXES = (".cu", ".cuh", ".h", ".hh", ".hpp", ".inl", ".cc", ".cpp", ".cxx")
_CUTLASS_MARKS = ("cutlass/cutlass.h", "cutlass/arch/barrier.h")


def git(folder: str, *arguments: str) -> str | None:
    """What git prints, or None if it fails or is not installed."""
    # A hook's relative GIT_DIR or GIT_INDEX_FILE would point elsewhere from another folder.
    environment = {key: value for key, value in os.environ.items() if key not in ("GIT_DIR", "GIT_INDEX_FILE")}
    command = ["git", "-c", "core.fsmonitor=false", "-C", folder, *arguments]
    try:
        done = subprocess.run(command, capture_output=True, check=True, env=environment)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def lineage(folder: str) -> list[str]:
    """A folder and those above it, nearest first."""
    return [folder, *map(str, Path(folder).parents)]


def cutlass_include(folder: str) -> str | None:
    """The include folder of a CUTLASS, given that folder or the one above it."""
    for candidate in (os.path.join(folder, "include"), folder):
        if any(os.path.isfile(os.path.join(candidate, mark)) for mark in _CUTLASS_MARKS):
            return os.path.realpath(candidate)
    return None


def work_tree(folder: str) -> str | None:
    return next((above for above in lineage(folder) if os.path.exists(os.path.join(above, ".git"))), None)


def project_root(path: str) -> str:
    """The git work tree around a path. Outside git: the current folder if it holds the path, else the path's own."""
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    if tree := work_tree(folder):
        return tree
    current = os.getcwd()
    is_project = is_within(folder, current) and current not in (os.path.expanduser("~"), os.path.dirname(current))
    return current if is_project else folder


class Project:
    """The files under one root."""

    def __init__(self, root: str, cutlass: str | None = None, commands: Sequence[Command] = ()) -> None:
        self.root, self.commands = root, commands
        self._chosen_cutlass = _named_cutlass(cutlass, "--cutlass") if cutlass else None
        self.cutlass_for = cache(self._cutlass_for)

    @cached_property
    def by_file_name(self) -> dict[str, list[str]]:
        """Every source file, ignored ones and submodules too: the context in which includes are looked up."""
        index: dict[str, list[str]] = {}
        for path in _walk(self.root):
            index.setdefault(os.path.basename(path), []).append(path)
        return index

    @cached_property
    def own_files(self) -> list[str]:
        """The files that can give a header its names and its instances."""
        return self.files_under(self.root)

    @cached_property
    def submodules(self) -> list[str]:
        listing = Path(self.root, ".gitmodules")
        text = listing.read_text(errors="replace") if listing.is_file() else ""
        paths = re.findall(r"^\s*path\s*=\s*\"?(.+?)\"?\s*$", text, re.MULTILINE)
        return [os.path.normpath(os.path.join(self.root, path)) for path in paths]

    @cached_property
    def cutlass_copies(self) -> list[str]:
        """The include folders of the copies of CUTLASS in the project, the likeliest first."""
        copies = {
            path[: -len(mark) - 1]
            for mark in _CUTLASS_MARKS
            for path in self.by_file_name.get(os.path.basename(mark), [])
            if Path(path).as_posix().endswith("/" + mark)
        }
        return sorted(copies, key=lambda copy: (os.path.dirname(copy) not in self.submodules, copy.count(os.sep), copy))

    def _cutlass_for(self, folder: str, include_paths: tuple[str, ...]) -> str | None:
        """The CUTLASS include folder for the files in a folder, when they are built with these include paths."""
        if self._chosen_cutlass:
            return self._chosen_cutlass
        for above in lineage(folder):
            if os.path.basename(above) in ("cutlass", "cute") and (own := cutlass_include(os.path.dirname(above))):
                return own
        if on_the_path := [path for path in include_paths if cutlass_include(path) == path]:
            return on_the_path[0]
        if self.cutlass_copies:
            return max(self.cutlass_copies, key=lambda copy: len(os.path.commonpath([copy, folder])))
        variable = os.environ.get("CUTLASS_PATH")
        return _named_cutlass(variable, "CUTLASS_PATH") if variable else None

    def foreign(self, named: str) -> list[str]:
        """The submodules and copies of CUTLASS, except those that the folder `named` is or lies in."""
        folders = list(self.submodules)
        for copy in self.cutlass_copies:
            above = os.path.dirname(copy)
            is_checkout = os.path.isdir(os.path.join(above, "tools", "util", "include", "cutlass"))
            if is_checkout or (above != self.root and "cutlass" in os.path.basename(above).lower()):
                folders.append(above)
            elif not self._is_all_of(named, copy):
                folders += [os.path.join(copy, "cutlass"), os.path.join(copy, "cute")]
        return [folder for folder in folders if not is_within(named, folder)]

    def _is_all_of(self, folder: str, copy: str) -> bool:
        """Whether a folder holds no source besides these CUTLASS headers."""
        headers = tuple(os.path.join(copy, name, "") for name in ("cutlass", "cute"))
        paths = (path for paths in self.by_file_name.values() for path in paths)
        return all(path.startswith(headers) for path in paths if is_within(path, folder))

    def files_under(self, folder: str) -> list[str]:
        """The files that a walk of a folder lints."""
        listing = git(folder, "ls-files", "-zco", "--exclude-standard") if work_tree(folder) else None
        if listing is None or (folder != self.root and git(folder, "check-ignore", ".") is not None):
            paths = _walk(folder)
        else:
            names = sorted({name for name in listing.split("\0") if name.endswith(SUFFIXES)})
            paths = [os.path.normpath(os.path.join(folder, name)) for name in names]
        foreign = tuple(os.path.join(other, "") for other in self.foreign(folder))
        return [path for path in paths if not path.startswith(foreign) and os.path.isfile(path)]


def _named_cutlass(folder: str, setting: str) -> str:
    include = cutlass_include(folder)
    if include is None:
        raise UsageError(f"{setting}: no CUTLASS headers in {folder} (looked for include/cutlass/cutlass.h)")
    return include


def _walk(folder: str) -> list[str]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [] if "pyvenv.cfg" in names else sorted(name for name in folders if not name.startswith("."))
        found += [os.path.join(parent, name) for name in sorted(names) if name.endswith(SUFFIXES)]
    return found
