"""What a run produces. All of it is plain data."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, Protocol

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
class Edit:
    """Replaces the bytes `old`, from `start` to `end`, with `new`."""

    location: Location
    start: int
    end: int
    old: bytes
    new: str


class _Replaceable(Protocol):
    def replaced_by(self, text: str) -> Edit: ...


@dataclass(frozen=True)
class Fix:
    """Edits in the finding's own file. A fix is safe if it cannot change what correct code does."""

    description: str
    edits: tuple[Edit, ...]
    is_safe: bool = False

    @staticmethod
    def of(description: str, *edits: tuple[_Replaceable, str], is_safe: bool = False) -> Fix:
        """A fix from spans and the texts that replace them."""
        return Fix(description, tuple(span.replaced_by(text) for span, text in edits), is_safe)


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
    fix: Fix | None = None
    fingerprint: str = ""  # the same after the code has moved or been reformatted
    formerly: tuple[tuple[Location, str], ...] = field(default=(), repr=False)  # other places, with their fingerprints
    cause: Location | None = field(default=None, repr=False)
    story: tuple[Location, ...] = field(default=(), repr=False)  # its places, in the order in which things happen
    repeats: tuple[Finding, ...] = field(default=(), repr=False)  # those with the same cause, which this one stands for
    former_rule: str = field(default="", repr=False)  # under which an earlier release reported it

    def is_seen_by(self, other: Finding) -> bool:
        """Whether another finding stands, or could stand, on one of this one's lines."""
        theirs = {(each.path, each.line) for each in (other.location, *(place for place, _ in other.formerly))}
        return any((each.path, each.line) in theirs for each in (self.location, *self.related))


@dataclass(frozen=True)
class Undecided:
    """A site that a rule took up and could prove neither right nor wrong."""

    rule: str
    location: Location
    reason: str


@dataclass(frozen=True, order=True)
class Trouble:
    """What went wrong with a file, or what the user should know about a path."""

    path: str
    message: str


@dataclass
class Result:
    """The outcome of linting some files."""

    paths: list[str] = field(default_factory=list)  # of the files that were read
    findings: list[Finding] = field(default_factory=list)
    undecided: list[Undecided] = field(default_factory=list)
    trouble: list[Trouble] = field(default_factory=list)
    notes: list[Trouble] = field(default_factory=list)  # they change no exit status
    clean: Counter[str] = field(default_factory=Counter)
    suppressed: int = 0  # findings left out by comments
    known: int = 0  # by the baseline
    stale: int = 0  # entries of the baseline that match nothing
    fixed: int = 0
    read_includers: bool = False  # it may depend on the files that include this one
    has_wrong_build: bool = False  # it was made under another file's build, and that has turned out to matter

    @property
    def files(self) -> int:
        return len(self.paths)

    def add(self, other: Result) -> None:
        self.paths += other.paths
        self.suppressed += other.suppressed
        self.findings += other.findings
        self.undecided += other.undecided
        self.trouble += other.trouble
        self.notes += other.notes
        if other.clean:  # most files have none, and adding goes through the whole counter
            self.clean += other.clean

    def sort(self) -> None:
        self.findings.sort(key=lambda finding: (finding.location, finding.rule, finding.message))
        # There are thousands, and places compare far more quickly than locations, in the same order.
        self.undecided.sort(key=lambda site: (site.location.place, site.location, site.rule, site.reason))
        self.trouble.sort()
        self.notes.sort()
