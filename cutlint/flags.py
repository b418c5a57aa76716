"""The command line."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from cutlint import __version__
from cutlint.errors import UsageError
from cutlint.project.compile_commands import define
from cutlint.report import FORMATS
from cutlint.run.settings import Settings

_AT_ODDS = {
    "barriers": ("fix", "diff", "write_baseline", "since", "with_includers", "hook"),
    "stdin_filename": ("since", "hook"),
    "server": ("paths", "fix", "diff", "write_baseline", "since", "hook", "barriers", "output", "stdin_filename"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see cutlint --help)")


def _ids(listed: str) -> list[str]:
    return [part.strip() for part in listed.split(",") if part.strip()]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive number, not '{text}'")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="cutlint",
        description="Find hangs and silent corruption in C++/CUDA code that uses CUTLASS.",
        epilog="Exit status: 0 clean, 1 findings, 2 trouble.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="files and folders to lint (default: .)")
    add("--version", action="version", version=f"cutlint {__version__}")

    add = parser.add_argument_group("rules").add_argument
    add("--select", type=_ids, action="extend", metavar="IDS", help="run only these rules (comma-separated), or all")
    add("--extend-select", type=_ids, action="extend", metavar="IDS", help="run these rules too")
    add("--ignore", type=_ids, action="extend", metavar="IDS", help="do not run these rules")
    add("--list-rules", action="store_true", help="list the installed rules")
    add("--explain", metavar="RULE", help="print a rule's page")

    add = parser.add_argument_group("files").add_argument
    add("--since", metavar="REF", help="lint only the files that a change since this commit can affect")
    add("--with-includers", action="store_true", help="also lint the files that include a named header")
    add("--force-exclude", action="store_true", help="leave out excluded and vendored files even if they are named")
    add("--hook", action="store_true", help="for pre-commit: lint the sources that the named files can affect")
    add("--stdin-filename", metavar="FILE", help="lint standard input as if it were this file")
    add("--server", action="store_true", help="be a language server on standard input and output")

    add = parser.add_argument_group("baseline and fixes").add_argument
    add("--baseline", metavar="FILE", help="leave out the findings recorded here")
    add("--write-baseline", metavar="FILE", help="record the findings here, and exit 0")
    add("--fix", action="store_true", help="apply the safe fixes")
    add("--diff", action="store_true", help="print the fixes as a patch, and change nothing")
    add("--unsafe-fixes", action="store_true", help="with --fix or --diff: also the fixes that change behaviour")

    add = parser.add_argument_group("build").add_argument
    add("--cutlass", metavar="DIR", help="the CUTLASS in use (default: the project's own, else $CUTLASS_PATH)")
    add("-I", dest="include_paths", action="append", default=[], metavar="DIR", help="also look for includes here")
    add("-D", dest="defines", type=define, action="append", default=[], metavar="NAME[=VALUE]", help="define a macro")
    add("-p", dest="database", metavar="DIR", help="take includes and macros from DIR/compile_commands.json")
    add("--deep", action="store_true", help="judge libclang's real instantiations (slow)")

    add = parser.add_argument_group("speed").add_argument
    add("--jobs", type=_positive, metavar="N", help="worker processes (default: the cores available)")
    add("--no-cache", action="store_true", help="neither use nor store earlier results")

    add = parser.add_argument_group("output").add_argument
    add("--format", choices=FORMATS, default="text", help="default: text")
    add("--barriers", action="store_true", help="do not lint: map each kernel's barriers (text or json)")
    add("--output", metavar="FILE", help="write the report to a file")
    add("--tee", action="store_true", help="with --output: print the text report too")
    add("--verbose", action="store_true", help="list the undecided sites, with reasons")
    add("--statistics", action="store_true", help="print each rule's counts to stderr")
    add("--strict", action="store_true", help="exit 1 on undecided sites too")
    add("--exit-zero", action="store_true", help="exit 0 even with findings; trouble still gives 2")
    return parser


def parsed(arguments: Sequence[str] | None) -> argparse.Namespace:
    words = sys.argv[1:] if arguments is None else arguments
    options = _parser().parse_intermixed_args(_with_files_as_paths(words) if "--hook" in words else words)
    for flag, others in _AT_ODDS.items():
        for other in others:
            if getattr(options, flag) and getattr(options, other):
                raise UsageError(f"{_spelled(flag)} cannot be used with {_spelled(other)}")
    if options.barriers and options.format not in ("text", "json"):
        raise UsageError(f"--barriers has no format {options.format}: use text or json")
    if options.stdin_filename and options.paths not in ([], ["-"], [options.stdin_filename]):
        raise UsageError("--stdin-filename lints standard input, and no other path")
    return options


def _with_files_as_paths(words: Sequence[str]) -> list[str]:
    """pre-commit puts no `--` before a commit's files, and one whose name starts with `-` is no flag."""
    return [f"./{word}" if word[:1] == "-" and word != "--hook" and os.path.exists(word) else word for word in words]


def _spelled(name: str) -> str:
    return "a path" if name == "paths" else f"--{name.replace('_', '-')}"


def settings_of(options: argparse.Namespace) -> Settings:
    lists = ("select", "extend_select", "ignore", "include_paths", "defines")
    plain = [
        "baseline",
        "cutlass",
        "database",
        "deep",
        "force_exclude",
        "with_includers",
        "hook",
        "since",
        "jobs",
        "no_cache",
    ]
    given = {name: getattr(options, name) for name in plain}
    given |= {name: tuple(values) for name in lists if (values := getattr(options, name)) is not None}
    return Settings(**given)
