"""What every format is given."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cutlint.findings import Result
from cutlint.project.paths import is_within


class Report(NamedTuple):
    result: Result
    rules: Sequence[str]  # their ids
    root: str  # of the repository
    list_undecided: bool = False
    colour: bool = False

    def relative(self, path: str) -> str:
        """A path from the root of the repository, if it is inside."""
        return Path(path).relative_to(self.root).as_posix() if is_within(path, self.root) else path


def dumped(document: object) -> str:
    """JSON in ASCII. `##[` is escaped as well, because GitHub Actions takes it for a command anywhere in a line."""
    return json.dumps(document, indent=2).replace("##[", "##\\u005b") + "\n"
