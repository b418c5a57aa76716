"""Errors whose message is written for the user."""


class UsageError(Exception):
    """The run cannot start: a path, a rule or a setting is wrong."""


class RefusedError(Exception):
    """One file cannot be linted. The other files still are."""
