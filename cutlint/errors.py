"""Errors whose message is written for the user."""

from cutlint.findings import Finding


class UsageError(Exception):
    """The run cannot start: a path, a rule or a setting is wrong."""


class RefusedError(Exception):
    """One file cannot be linted. The other files still are."""

    path = ""  # set if the cause may lie in another file


class IncompleteError(Exception):
    """Some files could not be linted. `findings` holds those of the rest."""

    def __init__(self, message: str, findings: list[Finding]) -> None:
        super().__init__(message)
        self.findings = findings
