"""A project on disk: its root, its files and its copy of CUTLASS."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from cutlint import limits
from cutlint.errors import RefusedError, UsageError
from cutlint.project import git
from cutlint.project.compile_commands import Command
from cutlint.project.paths import closest, folder_of, is_within, lineage

CONFIGURATIONS = ("cutlint.toml", "pyproject.toml")
_UNITS = (".cu", ".cc", ".cpp", ".cxx")
_HEADERS = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp")
_CUTLASS_MARKS = ("cutlass/cutlass.h", "cutlass/arch/barrier.h")


def is_unit(path: str) -> bool:
    """Whether a name is that of a C++ translation unit. `.C` is C++ and `.c` is not."""
    return path[-4:].lower().endswith(_UNITS) or path.endswith(".C")


def has_source_suffix(path: str) -> bool:
    return path[-4:].lower().endswith(_HEADERS) or is_unit(path)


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
    folder = folder_of(path)
    if tree := work_tree(folder):
        return tree
    current = os.getcwd()
    is_project = is_within(folder, current) and current not in (os.path.expanduser("~"), os.path.dirname(current))
    return current if is_project else folder


def root_of(paths: Sequence[str]) -> str:
    """The one root from which a report names its files, in whatever order they were given."""
    roots = {project_root(folder) for folder in set(map(folder_of, paths))}
    common = os.path.commonpath(roots)
    return common if common in roots else project_root(common)


class Listing(NamedTuple):
    """What a walk of a folder finds."""

    sources: list[str]
    nested: list[str]  # the repositories that it does not enter, but for copies of CUTLASS
    failure: str  # why git, which knows what to ignore, did not list the files


class Project:
    """The files under one root. `texts` stand in for files. With `is_tracked_only`, untracked files are not its own."""

    def __init__(
        self,
        root: str,
        cutlass: str | None,
        commands: Sequence[Command],
        is_source: Callable[[str], bool],
        texts: Mapping[str, bytes],
        is_tracked_only: bool,
    ) -> None:
        self.root, self.commands, self.texts = root, commands, texts
        self._is_source, self._is_tracked_only = is_source, is_tracked_only
        self.listing, self.foreign = cache(self._listing), cache(self._foreign)
        self._chosen_cutlass = _named_cutlass(cutlass, "--cutlass") if cutlass else None
        self.cutlass_for, self.real, self._mode = cache(self._cutlass_for), cache(self._real), cache(_mode)
        self.exists, self.namesakes = cache(os.path.exists), cache(self._namesakes_by_folder)

    def _real(self, path: str) -> str:
        """`os.path.realpath` of an absolute path, with one look at each folder for all the files in it."""
        folder, name = os.path.split(path)
        is_plain = name not in ("", ".", "..") and not stat.S_ISLNK(self._mode(path))
        return os.path.join(self.real(folder), name) if is_plain else os.path.realpath(path)

    def read(self, path: str) -> bytes:
        raw = self.texts[path] if path in self.texts else _read(path)
        if len(raw) > limits.FILE_BYTES:
            raise RefusedError(f"is larger than {limits.FILE_BYTES // 2**20} MB")
        if b"\0" in raw:
            raise RefusedError("is not text: it has NUL bytes (if it is UTF-16, save it as UTF-8)")
        return raw

    def is_file(self, path: str) -> bool:
        return path in self.texts or self._is_on_disk(path)

    def _is_on_disk(self, path: str) -> bool:
        return os.path.isfile(path) if stat.S_ISLNK(mode := self._mode(path)) else stat.S_ISREG(mode)

    @cached_property
    def by_file_name(self) -> dict[str, list[str]]:
        """Every source file, ignored ones and submodules too: the context in which includes are looked up."""
        index: dict[str, list[str]] = {}
        for path in dict.fromkeys(filter(self._is_source, [*_walk(self.root), *self._unsaved])):
            index.setdefault(os.path.basename(path), []).append(path)
        return index

    def _namesakes_by_folder(self, name: str) -> dict[str, list[str]]:
        """The files that a name can mean, under each folder above them. A large tree has hundreds of `utils.h`."""
        ending = os.sep + os.path.normpath(name)
        found: dict[str, list[str]] = {}
        for path in self.by_file_name.get(os.path.basename(name), []):
            folders = lineage(os.path.dirname(path))
            if path.endswith(ending) and self._cutlass_folders.isdisjoint(folders):
                for folder in folders:
                    found.setdefault(folder, []).append(path)
        return found

    @cached_property
    def _cutlass_folders(self) -> set[str]:
        return {os.path.join(copy, name) for copy in self.cutlass_copies for name in ("cutlass", "cute")}

    def names_behind(self, file_name: str) -> set[str]:
        """A name, and those of the files to which symbolic links of that name lead."""
        links = (path for path in self.by_file_name.get(file_name, ()) if stat.S_ISLNK(self._mode(path)))
        return {os.path.basename(self.real(path)) for path in links} | {file_name}

    @cached_property
    def own_files(self) -> list[str]:
        """The files that can give a header its names and its instances."""
        return sorted({*self.listing(self.root).sources, *filter(self._is_source, self._unsaved)})

    @property
    def _unsaved(self) -> list[str]:
        return [path for path in self.texts if is_within(path, self.root) and not os.path.exists(path)]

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

    @cached_property
    def _copy_below(self) -> dict[str, str]:
        """The likeliest under each folder."""
        return {folder: copy for copy in reversed(self.cutlass_copies) for folder in lineage(copy)}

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
            return closest(self._copy_below, folder) or self.cutlass_copies[0]
        variable = os.environ.get("CUTLASS_PATH")
        return _named_cutlass(variable, "CUTLASS_PATH") if variable else None

    def _foreign(self, named: str) -> list[str]:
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

    def _listing(self, folder: str) -> Listing:
        try:
            paths, failure = self._listed_by_git(folder), ""
        except git.GitError as error:
            paths, failure = None, str(error)
        paths = _walk(folder) if paths is None else paths
        foreign = tuple(os.path.join(other, "") for other in self.foreign(folder))
        own = [path for path in paths if not path.startswith(foreign)]
        sources = [path for path in own if self._is_source(path) and self._is_on_disk(path)]
        nested = [path for path in sorted(set(paths).difference(sources)) if os.path.exists(f"{path}{os.sep}.git")]
        return Listing(sources, [each for each in nested if not cutlass_include(each)], failure)

    def _listed_by_git(self, folder: str) -> list[str] | None:
        """The files that are not ignored, and nested repositories. None outside git, and for an ignored folder."""
        if not work_tree(folder) or (folder != self.root and git.answer(folder, "check-ignore", ".") is not None):
            return None
        untracked = () if self._is_tracked_only else ("-o", "--exclude-standard")
        prefix = os.path.join(folder, "")
        names = sorted(set(git.names(git.ask(folder, "ls-files", "-zc", *untracked))))
        return [os.path.normpath(prefix + name) for name in names]


def _mode(path: str) -> int:
    """What kind of file it is, without following a link. 0 if there is none."""
    try:
        return os.lstat(path).st_mode
    except (OSError, ValueError):
        return 0


def _read(path: str) -> bytes:
    """A file's bytes, up to one past the limit."""
    try:
        if not os.path.isfile(path) and os.path.exists(path):
            raise RefusedError("is not a regular file")
        with open(path, "rb") as file:
            return file.read(min(os.path.getsize(path), limits.FILE_BYTES) + 1)
    except OSError as error:
        raise RefusedError(f"cannot be read: {error.strerror}") from error


def _named_cutlass(folder: str, setting: str) -> str:
    include = cutlass_include(folder)
    if include is None:
        raise UsageError(f"{setting}: no CUTLASS headers in {folder} (looked for include/cutlass/cutlass.h)")
    return include


def _walk(folder: str) -> list[str]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [] if "pyvenv.cfg" in names else sorted(name for name in folders if not name.startswith("."))
        prefix = os.path.join(parent, "")
        found += [prefix + name for name in sorted(names)]
    return found
