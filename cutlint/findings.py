"""What a run produces. All of it is plain data."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

Level = Literal["error", "warning"]


@dataclass(frozen=True, order=True)
class Location:
    """A stretch of source. Lines and columns count from 1, columns in characters; the end is exclusive."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    label: str = ""
    source_line: str = ""

    @property
    def place(self) -> tuple[str, int, int]:
        return self.path, self.line, self.column


@dataclass(frozen=True)
class Finding:
    """A bug or a hazard."""

    rule: str
    level: Level
    message: str
    location: Location
    related: tuple[Location, ...] = ()
    notes: tuple[str, ...] = ()
    help: str = ""


@dataclass(frozen=True)
class Undecided:
    """A site that a rule took up and could prove neither right nor wrong."""

    rule: str
    location: Location
    reason: str


@dataclass(frozen=True, order=True)
class Trouble:
    """A file that was not linted, or not by every rule."""

    path: str
    message: str


@dataclass
class Result:
    """The outcome of linting some files."""

    files: int = 0
    findings: list[Finding] = field(default_factory=list)
    undecided: list[Undecided] = field(default_factory=list)
    trouble: list[Trouble] = field(default_factory=list)
    clean: Counter[str] = field(default_factory=Counter)

    def add(self, other: Result) -> None:
        self.files += other.files
        self.findings += other.findings
        self.undecided += other.undecided
        self.trouble += other.trouble
        self.clean += other.clean

    def sort(self) -> None:
        self.findings.sort(key=lambda finding: (finding.location, finding.rule, finding.message))
        self.undecided.sort(key=lambda site: (site.location, site.rule, site.reason))
        self.trouble.sort()
