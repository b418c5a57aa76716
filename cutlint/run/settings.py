"""What the user asked for, in a configuration file and with flags."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cutlint.findings import Level
from cutlint.project.patterns import Patterns


@dataclass(frozen=True, eq=False)
class Settings:
    file: str | None = None  # the configuration file; patterns are relative to its folder
    mistake: str = ""  # why that file cannot be used
    select: tuple[str, ...] | None = None  # None: the rules that are on by default
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    extend_include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    per_file_ignores: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    levels: Mapping[str, Level] = field(default_factory=dict)
    baseline: str | None = None
    cutlass: str | None = None
    include_paths: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    assert_macros: tuple[str, ...] = ()
    # Only flags give these.
    database: str | None = None  # compile_commands.json, or its folder
    deep: bool = False
    force_exclude: bool = False
    with_includers: bool = False
    hook: bool = False
    since: str | None = None
    jobs: int | None = None  # None: one for each core
    no_cache: bool = False
    isolated: bool = False  # no configuration file is read

    def over(self, configured: Settings) -> Settings:
        """These flags, with what a configuration file adds to them."""
        named = {*(self.select or ()), *self.extend_select}
        return dataclasses.replace(
            self,
            file=configured.file,
            select=configured.select if self.select is None else self.select,
            extend_select=(*(configured.extend_select if self.select is None else ()), *self.extend_select),
            ignore=(*(rule for rule in configured.ignore if rule not in named), *self.ignore),
            extend_include=configured.extend_include,
            exclude=configured.exclude,
            per_file_ignores=configured.per_file_ignores,
            levels=configured.levels,
            baseline=self.baseline or configured.baseline,
            cutlass=self.cutlass or configured.cutlass,
            include_paths=(*self.include_paths, *configured.include_paths),
            defines=(*configured.defines, *self.defines),
            assert_macros=configured.assert_macros,
        )

    @cached_property
    def included(self) -> Patterns:
        return self._patterns(self.extend_include)

    @cached_property
    def excluded(self) -> Patterns:
        return self._patterns(self.exclude)

    def ignores(self, rule: str, path: str) -> bool:
        return any(rule in rules and patterns.match(path) for patterns, rules in self._ignored)

    @cached_property
    def _ignored(self) -> list[tuple[Patterns, tuple[str, ...]]]:
        return [(self._patterns([pattern]), rules) for pattern, rules in self.per_file_ignores.items()]

    def _patterns(self, lines: Sequence[str]) -> Patterns:
        return Patterns(os.path.dirname(self.file or ""), lines)
