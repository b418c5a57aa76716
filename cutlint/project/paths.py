"""How paths lie in folders."""

from __future__ import annotations

import os
from functools import cache


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


@cache
def lineage(folder: str) -> tuple[str, ...]:
    """A folder and those above it, nearest first."""
    above = os.path.dirname(folder)
    return (folder,) if above == folder else (folder, *lineage(above))


def folder_of(path: str) -> str:
    return path if os.path.isdir(path) else os.path.dirname(path)
