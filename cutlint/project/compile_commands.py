"""Include paths and macros from a `compile_commands.json`, nvcc's spellings included. No command is ever run."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cutlint.errors import UsageError
from cutlint.project.paths import closest, lineage

_FLAG = re.compile(
    r"(-[IDU]|-isystem|-iquote|--include-path|--system-include|--(?:un)?define-macro"
    r"|--pre-include|--?include(?!-)|--?imacros)=?(.*)",
    re.DOTALL,
)
_HANDED_ON = re.compile(r"(@|--options-file|-optf|-Xcompiler|--compiler-options|-Wp,)=?(.*)", re.DOTALL)
_WORD = re.compile(r"""(?:[^ \t\r\n'"\\]++|\\.?|'[^']*+'?|"(?:[^"\\]++|\\.?)*+"?)++""", re.DOTALL)
_QUOTING = re.compile(r"""['"\\]""")
_RESPONSE_FILE = ("@", "--options-file", "-optf")
_BEFORE_A_FLAG = ("-Xclang", "-Xpreprocessor")
_FOR_THE_LINKER = ("-Xlinker", "--linker-options")
_MOST_RESPONSE_FILES = 100  # for one command: they can name each other


class Command(NamedTuple):
    """How one source file is compiled."""

    file: str
    include_paths: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    compiler: str
    standard: str
    architecture: str  # such as "90", or empty
    forced_includes: tuple[str, ...] = ()
    trouble: str = ""  # why some of its flags are missing


NO_COMMAND = Command("", (), (), "nvcc", "17", "")


def define(text: str) -> tuple[str, str]:
    """`NAME` or `NAME=VALUE`, as `-D` takes it."""
    name, equals, value = text.partition("=")
    return name, value if equals else "1"


def database_at(location: str) -> Path:
    return Path(location, "compile_commands.json") if os.path.isdir(location) else Path(location)


def load(location: str) -> list[Command]:
    path = database_at(location)
    real = cache(os.path.realpath)  # most commands have the same folders
    try:
        return [_command(entry, str(path.parent), real) for entry in json.loads(path.read_bytes())]
    except OSError as error:
        raise UsageError(f"{error.filename}: cannot be read: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
        raise UsageError(f"{path}: not a compilation database: {error!r}") from error


class Database:
    """Commands by their files, and by the folders above those. The first counts, unless it lacks flags."""

    def __init__(self, commands: Sequence[Command]) -> None:
        ranked = sorted(commands, key=lambda each: bool(each.trouble))[::-1]  # in a dictionary, the last wins
        self._own = {each.file: each for each in ranked}
        lenders = [each for each in ranked if not each.trouble] or ranked
        self._below = {folder: each for each in lenders for folder in lineage(os.path.dirname(each.file))}

    def nearest(self, path: str) -> Command:
        """A file's own command, or else that of the source whose path is most like its own."""
        if not self._own or path in self._own:
            return self._own.get(path, NO_COMMAND)
        return closest(self._below, os.path.dirname(path)) or NO_COMMAND

    def of_user(self, path: str, includers: Callable[[str], list[str]]) -> Command:
        """A file's own command, or that of a source which includes it.

        Failing both it takes the nearest, but not its architecture: the build may leave the file out for that reason.
        """
        chain = [path]
        while self._own and path not in self._own and (users := includers(chain[-1])):
            if own := [self._own[each] for each in users if each in self._own and not self._own[each].trouble]:
                return max(own, key=lambda each: len(os.path.commonpath([each.file, path])))
            if users[0] in chain:
                break
            chain.append(users[0])
        return self._own.get(path) or self.nearest(path)._replace(architecture="")


def _command(entry: dict[str, str], home: str, real: Callable[[str], str]) -> Command:
    folder = os.path.join(home, entry["directory"])
    expansion = _Expansion(folder)
    words = list(expansion.of(entry.get("arguments") or _split(entry["command"])))
    is_system: dict[str, bool] = {}
    defines: dict[str, str] = {}
    forced = []
    for flag, item in _flags(words):
        if flag in ("-D", "--define-macro"):
            defines.update([define(item)])
        elif flag in ("-U", "--undefine-macro"):
            defines.pop(item, None)
        elif flag in ("-include", "--include", "--pre-include", "-imacros", "--imacros"):
            forced.append(item)
        else:
            path = real(os.path.join(folder, item))
            is_system[path] = is_system.get(path, False) or "system" in flag
    include_paths = sorted(is_system, key=is_system.__getitem__)  # a compiler searches the system's last
    line = " ".join(words)
    standard = re.findall(r"-std[= ](?:c|gnu)\+\+(\w+)", line)
    architectures = re.findall(r"\b(?:sm|compute)_(\d+)", line)
    return Command(
        os.path.realpath(os.path.join(folder, entry["file"])),
        tuple(include_paths),
        tuple(defines.items()),
        words[0],
        standard[-1] if standard else "17",
        max(architectures, key=int, default=""),
        tuple(_located(name, [folder, *include_paths]) for name in forced),
        expansion.trouble,
    )


def _split(line: str) -> list[str]:
    """`shlex` goes through a line letter by letter, and a database can have megabytes of them."""
    return [each for word in _WORD.findall(line) for each in (shlex.split(word) if _QUOTING.search(word) else [word])]


def _flags(words: list[str]) -> Iterator[tuple[str, str]]:
    remaining = iter(words)
    for word in remaining:
        if flag := _FLAG.fullmatch(word):
            yield from ((flag[1], item) for item in _listed(flag[2] or next(remaining, "")))


def _listed(argument: str) -> list[str]:
    """nvcc takes lists, but a macro's value may have commas of its own."""
    return [argument] if "(" in argument or '"' in argument else argument.split(",")


def _located(name: str, folders: list[str]) -> str:
    """A forced include's path. One that is in none of the folders keeps its name, as a header of the system does."""
    paths = (os.path.join(folder, name) for folder in folders)
    return next((os.path.realpath(path) for path in paths if os.path.isfile(path)), name)


class _Expansion:
    """Puts in place what a command keeps in response files, where CMake has nvcc's include paths, and -Xcompiler."""

    def __init__(self, folder: str) -> None:
        self.trouble = ""
        self._folder, self._room = folder, _MOST_RESPONSE_FILES

    def of(self, words: Iterable[str]) -> Iterator[str]:
        remaining = iter(words)
        for word in remaining:
            if word in _FOR_THE_LINKER:
                next(remaining, "")
            elif named := _HANDED_ON.fullmatch(word):
                argument = named[2] or next(remaining, "")
                items = [argument] if named[1] == "@" else _listed(argument)
                split = self._read if named[1] in _RESPONSE_FILE else str.split
                yield from self.of([each for item in items for each in split(item)])
            elif word not in _BEFORE_A_FLAG:
                yield word

    def _read(self, name: str) -> list[str]:
        path = Path(self._folder, name)
        self._room -= 1
        try:
            if self._room < 0:
                raise ValueError("response files name each other without end")
            return _split(path.read_text(encoding="utf-8-sig", errors="replace"))
        except (OSError, ValueError) as error:
            self.trouble = f"was linted without the flags in {path}: {getattr(error, 'strerror', error)}"
            return []
