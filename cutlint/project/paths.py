"""How paths lie in folders."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


@cache
def lineage(folder: str) -> tuple[str, ...]:
    """A folder and those above it, nearest first."""
    above = os.path.dirname(folder)
    return (folder,) if above == folder else (folder, *lineage(above))


def closest(below: Mapping[str, Item], folder: str) -> Item | None:
    """What a table has for a folder, or else for the nearest one above it."""
    return next((below[each] for each in lineage(folder) if each in below), None)


def folder_of(path: str) -> str:
    return path if os.path.isdir(path) else os.path.dirname(path)
