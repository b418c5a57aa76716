"""Include paths and macros from a `compile_commands.json`, nvcc's spellings included. No command is ever run."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cutlint.errors import UsageError

_FLAG = re.compile(r"(-[IDU]|-isystem|-iquote|--include-path|--system-include|--(?:un)?define-macro)=?(.*)", re.DOTALL)
_RESPONSE_FILE = re.compile(r"(@|--options-file|-optf)=?(.*)")


class Command(NamedTuple):
    """How one source file is compiled."""

    file: str
    include_paths: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    compiler: str
    standard: str
    architecture: str  # such as "90", or empty


def define(text: str) -> tuple[str, str]:
    """`NAME` or `NAME=VALUE`, as `-D` takes it."""
    name, equals, value = text.partition("=")
    return name, value if equals else "1"


def load(location: str) -> list[Command]:
    path = Path(location, "compile_commands.json") if os.path.isdir(location) else Path(location)
    try:
        return [_command(entry, str(path.parent)) for entry in json.loads(path.read_bytes())]
    except OSError as error:
        raise UsageError(f"{error.filename}: cannot be read: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
        raise UsageError(f"{path}: not a compilation database: {error!r}") from error


def nearest(commands: Sequence[Command], path: str) -> Command | None:
    """A file's own command. A header has none, so it borrows that of the source whose path is most like its own."""
    return max(commands, key=lambda each: (each.file == path, len(os.path.commonpath([each.file, path]))), default=None)


def _command(entry: dict[str, str], home: str) -> Command:
    folder = os.path.join(home, entry["directory"])
    words = list(_expanded(list(entry.get("arguments") or shlex.split(entry["command"])), folder))
    include_paths: list[str] = []
    defines: dict[str, str] = {}
    remaining = iter(words)
    for word in remaining:
        if not (flag := _FLAG.fullmatch(word)):
            continue
        argument = flag[2] or next(remaining, "")
        # nvcc takes lists, but a macro's value may have commas of its own
        for item in [argument] if "(" in argument or '"' in argument else argument.split(","):
            if flag[1] in ("-D", "--define-macro"):
                defines.update([define(item)])
            elif flag[1] in ("-U", "--undefine-macro"):
                defines.pop(item, None)
            else:
                include_paths.append(os.path.realpath(os.path.join(folder, item)))
    line = " ".join(words)
    standard = re.findall(r"-std[= ](?:c|gnu)\+\+(\w+)", line)
    architectures = re.findall(r"\b(?:sm|compute)_(\d+)", line)
    return Command(
        os.path.realpath(os.path.join(folder, entry["file"])),
        tuple(dict.fromkeys(include_paths)),
        tuple(defines.items()),
        words[0],
        standard[-1] if standard else "17",
        max(architectures, key=int, default=""),
    )


def _expanded(words: list[str], folder: str) -> Iterator[str]:
    """The arguments, with the contents of response files in place. CMake puts nvcc's include paths there."""
    remaining = iter(words)
    for word in remaining:
        if named := _RESPONSE_FILE.fullmatch(word):
            yield from shlex.split(Path(folder, named[2] or next(remaining, "")).read_text(errors="replace"))
        else:
            yield word
