"""gitignore patterns, as the configuration uses them."""

from __future__ import annotations

import os
from collections.abc import Sequence

from cutlint.project.paths import is_within


class Patterns:
    """Patterns that are relative to one folder."""

    def __init__(self, folder: str, lines: Sequence[str]) -> None:
        self._folder, self._spec = folder, None
        if lines:
            from pathspec import GitIgnoreSpec  # imported late: most runs have no patterns

            self._spec = GitIgnoreSpec.from_lines(lines)

    def match(self, path: str) -> bool:
        if self._spec is None or not is_within(path, self._folder):
            return False
        return self._spec.match_file(os.path.relpath(path, self._folder) + os.sep * os.path.isdir(path))
