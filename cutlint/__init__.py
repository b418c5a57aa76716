"""A static analyzer for C++/CUDA that uses NVIDIA CUTLASS."""

from __future__ import annotations

import os
from collections.abc import Iterable

from cutlint.errors import IncompleteError, UsageError
from cutlint.findings import Finding

__all__ = ["Finding", "IncompleteError", "UsageError", "lint"]
__version__ = "0.1.0"

_Path = str | os.PathLike[str]


def lint(paths: _Path | Iterable[_Path], select: Iterable[str] | None = None) -> list[Finding]:
    """The findings that `cutlint PATH...` would report, under the project's configuration."""
    from cutlint.run.pipeline import Run
    from cutlint.run.selection import Selection
    from cutlint.run.settings import Settings

    named = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not named:
        return []
    result = Run(named, Selection(Settings(select=None if select is None else tuple(select)))).lint()
    if result.trouble:
        raise IncompleteError("; ".join(f"{each.path}: {each.message}" for each in result.trouble), result.findings)
    return result.findings
