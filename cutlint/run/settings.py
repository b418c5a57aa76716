"""What the user asked for, in a configuration file and with flags."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cutlint.findings import Level


@dataclass(frozen=True)
class Settings:
    file: str | None = None  # the configuration file; patterns are relative to its folder
    select: tuple[str, ...] | None = None  # None: the rules that are on by default
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    per_file_ignores: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    levels: Mapping[str, Level] = field(default_factory=dict)
    baseline: str | None = None
    cutlass: str | None = None
    include_paths: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    assert_macros: tuple[str, ...] = ()
    database: str | None = None  # compile_commands.json, or its folder
    deep: bool = False
    force_exclude: bool = False
    with_includers: bool = False
    since: str | None = None
    jobs: int | None = None  # None: one for each core
    no_cache: bool = False

    def overridden(self, **flags: Any) -> Settings:
        """These settings under flags. None is a flag that was not given."""
        given = {name: value for name, value in flags.items() if value is not None}
        kept = tuple(rule for rule in self.ignore if rule not in given.get("select", ()))
        given["ignore"] = (*kept, *given.get("ignore", ()))
        given["include_paths"] = (*given.get("include_paths", ()), *self.include_paths)
        given["defines"] = (*self.defines, *given.get("defines", ()))
        return dataclasses.replace(self, **given)
