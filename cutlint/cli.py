"""The `cutlint` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from cutlint import __version__, engine, registry
from cutlint.errors import UsageError
from cutlint.findings import Result
from cutlint.project.compile_commands import define
from cutlint.project.layout import project_root
from cutlint.report import FORMATS, Report, render, text
from cutlint.settings import Settings

CLEAN, FINDINGS, TROUBLE = 0, 1, 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see cutlint --help)")


def _ids(listed: str) -> list[str]:
    return [part.strip() for part in listed.split(",") if part.strip()]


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
    add("--select", type=_ids, action="extend", metavar="IDS", help="run only these rules (comma-separated)")
    add("--ignore", type=_ids, action="extend", metavar="IDS", help="do not run these rules")
    add("--list-rules", action="store_true", help="list the installed rules")
    add("--explain", metavar="RULE", help="print a rule's page")

    add = parser.add_argument_group("build").add_argument
    add("--cutlass", metavar="DIR", help="the CUTLASS in use (default: the project's own, else $CUTLASS_PATH)")
    add("-I", dest="include_paths", action="append", default=[], metavar="DIR", help="also look for includes here")
    add("-D", dest="defines", type=define, action="append", default=[], metavar="NAME[=VALUE]", help="define a macro")
    add("-p", dest="database", metavar="DIR", help="take includes and macros from DIR/compile_commands.json")
    add("--deep", action="store_true", help="parse whole translation units for undecided sites (slow)")

    add = parser.add_argument_group("output").add_argument
    add("--format", choices=FORMATS, default="text", help="default: text")
    add("--output", metavar="FILE", help="write the report to a file")
    add("--verbose", action="store_true", help="list the undecided sites, with reasons")
    add("--strict", action="store_true", help="exit 1 on undecided sites too")
    add("--exit-zero", action="store_true", help="exit 0 even with findings; trouble still gives 2")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _run(_parser().parse_intermixed_args(arguments))
        sys.stdout.flush()
    except UsageError as error:
        print(f"cutlint: {text.printable(str(error))}", file=sys.stderr)
        return TROUBLE
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return TROUBLE
    return status


def _run(options: argparse.Namespace) -> int:
    if options.explain:
        print(f"{options.explain}\n\n{registry.load(options.explain).documentation}")
        return CLEAN
    if options.list_rules:
        print(text.rule_list([registry.load(rule_id) for rule_id in registry.installed()]))
        return CLEAN
    settings = Settings(
        select=None if options.select is None else tuple(options.select),
        ignore=tuple(options.ignore or ()),
        cutlass=options.cutlass,
        include_paths=tuple(options.include_paths),
        defines=tuple(options.defines),
        database=options.database,
        deep=options.deep,
    )
    paths = options.paths or ["."]
    rules = registry.selected(settings.select, settings.ignore)
    result = engine.run(engine.plan(paths, settings), rules)
    colour = not options.output and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    root = project_root(os.path.realpath(paths[0]))
    report = Report(result, rules, root, list_undecided=options.verbose or options.strict, colour=colour)
    for trouble in result.trouble:
        print(text.printable(f"cutlint: {text.shown(trouble.path)}: {trouble.message}"), file=sys.stderr)
    _write(render(options.format, report), options.output)
    return _status(result, options)


def _write(rendered: str, output: str | None) -> None:
    if output is None:
        sys.stdout.write(rendered)
        return
    try:
        Path(output).write_text(rendered, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise UsageError(f"{output}: cannot be written: {error.strerror}") from error


def _status(result: Result, options: argparse.Namespace) -> int:
    if result.trouble:
        return TROUBLE
    fails = result.findings or (options.strict and result.undecided)
    return FINDINGS if fails and not options.exit_zero else CLEAN
