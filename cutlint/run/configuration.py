"""Reads `cutlint.toml`, or `[tool.cutlint]` in `pyproject.toml`. No key names code to run or import."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from cutlint.errors import UsageError
from cutlint.project.compile_commands import define
from cutlint.project.layout import CONFIGURATIONS, cutlass_include, has_source_suffix, work_tree
from cutlint.project.paths import lineage
from cutlint.project.patterns import Patterns
from cutlint.run import registry
from cutlint.run.settings import Settings


class Configurations:
    """The settings of each folder: the flags, over the nearest configuration at or above it."""

    def __init__(self, flags: Settings) -> None:
        self._flags = flags
        self.at = cache(self._at)

    def _at(self, folder: str) -> Settings:
        if self._flags.isolated:
            return self._flags
        above = os.path.dirname(folder)
        for file in (os.path.join(folder, name) for name in CONFIGURATIONS):
            try:
                if os.path.isfile(file) and (table := _table_in(Path(file))) is not None:
                    return self._with_baseline(self._flags.over(_settings(table, Path(file))), folder)
            except UsageError as error:
                return self._with_baseline(dataclasses.replace(self._flags, file=file, mistake=str(error)), folder)
        return self._flags if above == folder else self.at(above)

    def _with_baseline(self, settings: Settings, folder: str) -> Settings:
        """A project's baseline has the findings under its inner configurations too."""
        above = os.path.dirname(folder)
        if settings.baseline or above == folder or work_tree(folder) == folder:
            return settings
        outer = self.at(above).baseline
        return dataclasses.replace(settings, baseline=outer) if outer and os.path.isfile(outer) else settings

    def around(self, settings: Settings) -> list[Settings]:
        """The outer configurations in a configuration's repository, whose exclusions and baseline it can get."""
        folders = lineage(os.path.dirname(settings.file)) if settings.file else ()
        return [self.at(each) for each in folders[1:] if work_tree(each) == work_tree(folders[0])]

    def required_at(self, folder: str) -> Settings:
        settings = self.at(folder)
        if settings.mistake:
            raise UsageError(f"{settings.file}: {settings.mistake}")
        return settings

    def is_source(self, path: str) -> bool:
        return has_source_suffix(path) or self.at(os.path.dirname(path)).included.match(path)

    def excludes(self, path: str, top: str, is_forced: bool) -> bool:
        """Whether a walk down from a folder leaves a path out. It reads no configuration in what is excluded.

        Unless it is forced, an `exclude` that has the folder itself does not count.
        """
        folders = lineage(os.path.dirname(path))
        on_the_way = groupby(map(self.at, reversed(folders[: len(folders) - len(lineage(top)) + 1])))
        patterns = (settings.excluded for settings, _ in on_the_way)
        return any(each.match(path) and (is_forced or not each.match(top)) for each in patterns)


def _table_in(file: Path) -> Any:
    import tomllib  # imported late: many projects have no such file

    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        if file.name == "cutlint.toml":
            return tomllib.loads(text)
        return _table(tomllib.loads(text).get("tool", {})).get("cutlint") if "cutlint" in text else None
    except (OSError, tomllib.TOMLDecodeError, RecursionError, UsageError) as error:
        raise UsageError(str(error)) from error


def _settings(table: Any, file: Path) -> Settings:
    def path(value: Any) -> str:
        return str(file.parent / _text(value))

    def cutlass(value: Any) -> str:
        if not cutlass_include(path(value)):
            raise UsageError(f"no CUTLASS headers in {path(value)}")
        return path(value)

    def folder(value: Any) -> str:
        if not os.path.isdir(path(value)):
            raise UsageError(f"no such folder: {path(value)}")
        return path(value)

    readers: dict[str, Callable[[Any], object]] = {
        "select": _selection,
        "extend-select": _selection,
        "ignore": _rules,
        "extend-include": lambda value: tuple(map(_pattern, _texts(value))),
        "exclude": lambda value: tuple(map(_pattern, _texts(value))),
        "per-file-ignores": lambda value: {_pattern(key): _rules(rules) for key, rules in _table(value).items()},
        "levels": lambda value: {_rules([key])[0]: _level(level) for key, level in _table(value).items()},
        "baseline": path,
        "cutlass": cutlass,
        "include-paths": lambda value: tuple(map(folder, _texts(value))),
        "defines": lambda value: tuple(map(define, _texts(value))),
        "assert-macros": lambda value: tuple(map(_identifier, _texts(value))),
    }
    values: dict[str, Any] = {}
    if not isinstance(table, dict):
        raise UsageError("tool.cutlint: expected a table")
    for key, value in table.items():
        if key not in readers:
            raise UsageError(f"unknown key '{key}'{registry.suggestion(key, readers)}")
        try:
            values[key.replace("-", "_")] = readers[key](value)
        except UsageError as error:
            raise UsageError(f"{key}: {error}") from error
    return Settings(file=str(file), **values)


def _text(value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise UsageError(f"expected a string, not {value!r}")
    return value


def _texts(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise UsageError(f"expected a list of strings, not {value!r}")
    return tuple(map(_text, value))


def _table(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"expected a table, not {value!r}")
    return value


def _rules(value: Any) -> tuple[str, ...]:
    for rule_id in _texts(value):
        registry.require(rule_id)
    return _texts(value)


def _selection(value: Any) -> tuple[str, ...]:
    _rules([each for each in _texts(value) if each != registry.ALL])
    return _texts(value)


def _level(value: Any) -> str:
    if _text(value) not in ("error", "warning"):
        raise UsageError(
            f"a level is 'error' or 'warning', not '{value}'{registry.suggestion(value, ['error', 'warning'])}"
        )
    return _text(value)


def _pattern(value: str) -> str:
    try:
        Patterns(".", [value])
    except (ValueError, re.error) as error:
        raise UsageError(f"not a gitignore pattern: '{value}'") from error
    return value


def _identifier(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", value):
        raise UsageError(f"not a macro name: '{value}'")
    return value
