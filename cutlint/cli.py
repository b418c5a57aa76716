"""The `cutlint` command."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from cutlint import files, flags
from cutlint.errors import UsageError
from cutlint.findings import Result, Trouble
from cutlint.project.paths import is_within
from cutlint.report import Report, render, text
from cutlint.run import destinations, engine, fixes, registry, workers
from cutlint.run.pipeline import Run
from cutlint.run.selection import Selection

CLEAN, FINDINGS, TROUBLE = 0, 1, 2


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _run(flags.parsed(arguments))
        sys.stdout.flush()
    except UsageError as error:
        return _give_up(str(error))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return _give_up("")
    except OSError as error:
        return _give_up(f"{error.filename or 'input or output'}: {error.strerror}")
    except Exception as error:  # Python's own status would be 1, which means findings
        return _give_up(f"crashed: {error!r}")
    return status


def _give_up(message: str) -> int:
    with suppress(OSError):
        sys.stderr.write(message and f"cutlint: {text.printable(message)}\n")
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python complains again as it exits
    return TROUBLE


def _run(options: argparse.Namespace) -> int:
    if options.explain:
        print(f"{options.explain}\n\n{registry.load(options.explain).documentation}")
        return CLEAN
    if options.list_rules:
        print(text.rule_list([registry.load(rule_id) for rule_id in registry.installed()]))
        return CLEAN
    settings = flags.settings_of(options)
    if options.server:
        from cutlint.server.protocol import serve  # imported late: pygls takes longer than most runs

        return serve(settings, options.verbose)
    workers.collect_seldom()
    atexit.register(gc.freeze)  # or the last collection visits every object
    name = options.stdin_filename
    if name and os.path.isdir(name):
        raise UsageError(f"--stdin-filename {name}: it is a folder")
    texts = {os.path.realpath(name): sys.stdin.buffer.read()} if name else {}
    uses_baseline = not options.write_baseline and not options.barriers
    run = Run([name] if name else options.paths or ["."], Selection(settings, texts), uses_baseline)
    destinations.check(options.output, run)
    destinations.check(options.write_baseline, run, is_baseline=True)
    if options.barriers:
        return _map_barriers(run, options)
    return _lint(run, options)


def _lint(run: Run, options: argparse.Namespace) -> int:
    is_fixing = options.fix and not options.diff
    with _progress_bar() as progress:
        result = fixes.fix(run, options.unsafe_fixes, progress) if is_fixing else run.lint(progress)
    patch = _patch(run, result, options) if options.diff else None
    _print_trouble(result)
    if options.write_baseline:
        run.write_baseline(options.write_baseline, result)
        said = f"{text.counted(len(result.findings), 'finding')} recorded in {text.printable(options.write_baseline)}"
        print(said, file=sys.stderr if files.descriptor(options.write_baseline) == 1 else sys.stdout)
        return TROUBLE if result.trouble else CLEAN
    destination = options.output
    if is_fixing and options.stdin_filename:  # standard output takes the fixed text
        _write(b"".join(run.selection.texts.values()), None)
        destination = destination or "/dev/stderr"
    colour = not destination and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    report = Report(result, run.rules, run.root, options.verbose or options.strict, colour)
    _write(render(options.format, report) if patch is None else patch, destination)
    if options.tee and options.output:
        sys.stdout.write(text.render(report))
    if options.statistics:
        sys.stderr.write(text.statistics(report))
    return _status(result, options)


def _map_barriers(run: Run, options: argparse.Namespace) -> int:
    from cutlint.report import barrier_map  # imported late: they bring the whole analysis
    from cutlint.run.mapper import map_files

    with _progress_bar() as progress:
        result, maps = map_files(run, progress)
    result.notes += run.selection.notes
    _print_trouble(result)
    draw = barrier_map.as_json if options.format == "json" else barrier_map.as_text
    _write(draw(maps, Report(result, [], run.root)), options.output)
    return TROUBLE if result.trouble else CLEAN


def _print_trouble(result: Result) -> None:
    for each in (*result.notes, *result.trouble):
        print(text.printable(f"cutlint: {text.shown(each.path)}: {each.message}"), file=sys.stderr)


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


def _patch(run: Run, result: Result, options: argparse.Namespace) -> bytes:
    refused: dict[str, Trouble] = {}
    changes = list(fixes.changes(run, result, options.unsafe_fixes, refused))
    result.trouble += refused.values()
    if not changes:
        print(text.summary(result, is_listed=False), file=sys.stderr)
    start = os.getcwd()
    if not all(is_within(change.path, start) for change in changes):  # `patch` takes no path that leads up
        start = os.path.commonpath([run.root, *(change.path for change in changes)])
        result.notes.append(Trouble(start, "apply the patch in this folder"))
    patch = b"".join(change.diff(os.fsencode(os.path.relpath(change.path, start))) for change in changes)
    if options.output or not sys.stdout.isatty():
        return patch
    return "".join(text.printable(line) + "\n" for line in patch.decode(errors="replace").splitlines()).encode()


def _write(rendered: str | bytes, output: str | None) -> None:
    if output is not None:
        files.write(output, rendered if isinstance(rendered, bytes) else rendered.encode(errors="backslashreplace"))
    elif isinstance(rendered, bytes):
        sys.stdout.buffer.write(rendered)
    else:
        sys.stdout.write(rendered)


def _status(result: Result, options: argparse.Namespace) -> int:
    if result.trouble:
        return TROUBLE
    fails = result.findings or (options.strict and result.undecided)
    return FINDINGS if fails and not options.exit_zero else CLEAN
