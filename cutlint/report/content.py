"""What every format is given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cutlint.api import Rule
from cutlint.findings import Result


class Report(NamedTuple):
    result: Result
    rules: Sequence[Rule]
    root: str  # of the repository
    list_undecided: bool = False
    colour: bool = False
