"""The `cutlint` command."""

from __future__ import annotations

import argparse
import dataclasses
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

from cutlint import __version__
from cutlint.errors import UsageError
from cutlint.files import write_atomically
from cutlint.findings import Result
from cutlint.project.compile_commands import define
from cutlint.report import FORMATS, Report, barrier_map, render, text
from cutlint.run import baseline, configuration, engine, fixes, pipeline, registry
from cutlint.run.mapper import Mapper
from cutlint.run.settings import Settings

CLEAN, FINDINGS, TROUBLE = 0, 1, 2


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
    add("--select", type=_ids, action="extend", metavar="IDS", help="run only these rules (comma-separated)")
    add("--ignore", type=_ids, action="extend", metavar="IDS", help="do not run these rules")
    add("--list-rules", action="store_true", help="list the installed rules")
    add("--explain", metavar="RULE", help="print a rule's page")

    add = parser.add_argument_group("files").add_argument
    add("--since", metavar="REF", help="lint only what differs from this commit, and what includes that")
    add("--with-includers", action="store_true", help="also lint the files that include a named header")
    add("--force-exclude", action="store_true", help="leave out excluded and vendored files even if they are named")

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
    add("--verbose", action="store_true", help="list the undecided sites, with reasons")
    add("--statistics", action="store_true", help="print each rule's counts to stderr")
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
    paths = options.paths or ["."]
    settings = _settings(options, paths)
    if options.barriers:
        return _map_barriers(paths, settings, options)
    with _progress_bar() as progress:
        run = partial(pipeline.lint, paths, settings, progress)
        result = pipeline.fix(run, options.unsafe_fixes) if options.fix and not options.diff else run()
    _print_trouble(result)
    rules = registry.selected(settings.select, settings.ignore)
    colour = not options.output and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    report = Report(result, rules, pipeline.root_of(paths), options.verbose or options.strict, colour)
    if options.write_baseline:
        baseline.write(options.write_baseline, result, report.root, [rule.id for rule in rules])
        print(f"{text.counted(len(result.findings), 'finding')} recorded in {text.printable(options.write_baseline)}")
        return TROUBLE if result.trouble else CLEAN
    _write(_patch(report, options) if options.diff else render(options.format, report), options.output)
    if options.statistics:
        sys.stderr.write(text.statistics(report))
    return _status(result, options)


def _map_barriers(paths: list[str], settings: Settings, options: argparse.Namespace) -> int:
    if options.format not in ("text", "json"):
        raise UsageError(f"--barriers has no format {options.format}: use text or json")
    for flag in ("fix", "diff", "write_baseline", "since", "with_includers"):
        if getattr(options, flag):
            raise UsageError(f"--barriers cannot be used with --{flag.replace('_', '-')}")
    mapper = Mapper()
    with _progress_bar() as progress:
        result = engine.run(engine.plan(paths, settings), [mapper], progress)
    result.trouble += dict.fromkeys(mapper.refused)
    _print_trouble(result)
    draw = barrier_map.as_json if options.format == "json" else barrier_map.as_text
    _write(draw(mapper.maps, Report(result, [], pipeline.root_of(paths))), options.output)
    return TROUBLE if result.trouble else CLEAN


def _print_trouble(result: Result) -> None:
    for trouble in result.trouble:
        print(text.printable(f"cutlint: {text.shown(trouble.path)}: {trouble.message}"), file=sys.stderr)


def _settings(options: argparse.Namespace, paths: list[str]) -> Settings:
    lists = {name: getattr(options, name) for name in ("select", "ignore", "include_paths", "defines")}
    plain = ("baseline", "cutlass", "database", "deep", "force_exclude", "with_includers", "since", "jobs", "no_cache")
    settings = configuration.load(paths).overridden(
        **{name: None if given is None else tuple(given) for name, given in lists.items()},
        **{name: getattr(options, name) for name in plain},
    )
    return dataclasses.replace(settings, baseline=None) if options.write_baseline else settings


@contextmanager
def _progress_bar() -> Iterator[engine.Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(unit=" files", delay=1, leave=False) as bar:

        def advance(total: int) -> None:
            bar.total = total * (bar.n // total + 1)  # each round of fixes lints the files again
            bar.update()

        yield advance


def _patch(report: Report, options: argparse.Namespace) -> bytes:
    changes = list(fixes.changes(report.result.findings, options.unsafe_fixes))
    if not changes:
        print(text.summary(report.result, is_listed=False), file=sys.stderr)
    patch = b"".join(change.diff(os.fsencode(text.shown(change.path))) for change in changes)
    if options.output or not sys.stdout.isatty():
        return patch
    return "".join(text.printable(line) + "\n" for line in patch.decode(errors="replace").splitlines()).encode()


def _write(rendered: str | bytes, output: str | None) -> None:
    if output is not None:
        write_atomically(
            output, rendered if isinstance(rendered, bytes) else rendered.encode(errors="backslashreplace")
        )
    elif isinstance(rendered, bytes):
        sys.stdout.buffer.write(rendered)
    else:
        sys.stdout.write(rendered)


def _status(result: Result, options: argparse.Namespace) -> int:
    if result.trouble:
        return TROUBLE
    fails = result.findings or (options.strict and result.undecided)
    return FINDINGS if fails and not options.exit_zero else CLEAN
