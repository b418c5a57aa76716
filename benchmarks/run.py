"""Times cutlint beside ast-grep and clang-tidy, on Linux: `python benchmarks/run.py [TREE] [--edited FILE]`.

TREE is a CUTLASS checkout, or any source tree. Without one, the pinned CUTLASS 4.4.2 wheel is used.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))

CUTLINT = [sys.executable, "-m", "cutlint"]
FOUNDING = "barrier-id-overflow,host-device-bound-mismatch,inverted-assert,unguarded-scatter-advance"
SCHEDULER = "include/cutlass/gemm/kernel/sm90_tile_scheduler_group.hpp"
TRIES = 2


class Timing(NamedTuple):
    cpu: float
    wall: float
    megabytes: int | None = None  # of the largest process


Row = tuple[str, Timing]


def timed(command: list[str]) -> Timing:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"failed: {' '.join(command)}")
    return Timing(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss // 1024)


def best(measure: Callable[[], Timing]) -> Timing:
    return min(measure() for _ in range(TRIES))


def of_tree(file: str) -> Iterator[Row]:
    uncached = [*CUTLINT, "--no-cache", "--jobs=1"]
    runs = {
        "ast-grep, four patterns": ["ast-grep", "scan", "-c", str(HERE / "sgconfig.yml"), "."],
        "default rules, `--no-cache`, 1 job": uncached,
        "founding rules, `--no-cache`, 1 job": [*uncached, "--select", FOUNDING],
    }
    yield from ((name, best(partial(timed, command))) for name, command in runs.items())
    yield "default rules, empty cache, 2 jobs", timed([*CUTLINT, "--jobs=2"])
    yield "default rules, nothing changed", best(partial(timed, CUTLINT))
    if os.path.exists(file):
        yield "one file, `--no-cache`", best(partial(timed, [*uncached, file]))
    if os.path.exists(file) and shutil.which("clang-tidy"):
        flags = ["-xc++", "-std=c++17", "-Iinclude", "-I/usr/local/cuda/include", "-I/usr/local/cuda/include/cccl"]
        yield "one file, clang-tidy", best(partial(timed, ["clang-tidy", "-checks=bugprone-*", file, "--", *flags]))


def edits(file: str) -> Iterator[str]:
    """Ever new texts for a file, each with one more declaration."""
    text = Path(file).read_text()
    while True:
        yield (text := f"{text}\nconstexpr int kEdit{len(text)} = 0;\n")


def of_hook(file: str) -> Iterator[Row]:
    texts = edits(file)

    def after_an_edit() -> Timing:
        Path(file).write_text(next(texts))
        return timed([*CUTLINT, "--hook", file])

    after_an_edit()
    yield "the hook after an edit, with the cache", best(after_an_edit)


def cpu_of(pid: int) -> float:
    """The seconds of a process and its children, living and dead."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(cpu_of(int(each)) for each in children)


def of_server(file: str) -> Iterator[Row]:
    """A request for the actions of a rule's finding is answered once that rule has run."""
    from editor import Editor
    from lsprotocol import types

    from cutlint.run import registry

    editor, texts = Editor(), edits(file)
    top = types.Range(types.Position(0, 0), types.Position(0, 0))

    def after_an_edit(rule: str) -> Timing:
        start, before = time.perf_counter(), cpu_of(editor.process.pid)
        editor.type(file, next(texts))
        editor.actions(file, types.Diagnostic(top, "", code=rule, source="cutlint"))
        return Timing(cpu_of(editor.process.pid) - before, time.perf_counter() - start)

    quick = [rule for rule in registry.selected(None, ()) if registry.load(rule).is_quick]
    after_an_edit(registry.UNUSED_SUPPRESSION)
    yield "the server after an edit, all rules", best(partial(after_an_edit, registry.UNUSED_SUPPRESSION))
    yield "the server after an edit, the rules that run no kernel", best(partial(after_an_edit, quick[-1]))
    editor.quit()


def of_edits(file: Path, scratch: Path) -> Iterator[Row]:
    """The edits are made in a copy of the file's work tree."""
    root = next(each for each in file.parents if (each / ".git").exists())
    copy = shutil.copytree(root, scratch / "copy", symlinks=True, ignore=shutil.ignore_patterns(".git"))
    with chdir(copy):
        from samples import commit, git

        git("init", "-q")
        commit()
        yield from of_hook(str(file.relative_to(root)))
        yield from of_server(str(file.relative_to(root)))


def rows(tree: Path, options: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or an editable install is compiled again at every start
        with chdir(tree):
            yield from of_tree(options.file)
        if options.edited:
            yield from of_edits(options.edited.resolve(), Path(scratch))


def main() -> None:
    import wheels

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", nargs="?", type=Path)
    parser.add_argument("--file", default=SCHEDULER, help="the file for the single-file runs, from TREE")
    parser.add_argument("--edited", type=Path, help="the file for the hook and the server, in any git work tree")
    options = parser.parse_args()
    if not shutil.which("ast-grep"):
        sys.exit("ast-grep is missing: pip install ast-grep-cli")
    print("| Run | CPU s | Of ast-grep | Wall s | Largest process, MB |\n|---|---|---|---|---|")
    reference = 0.0
    for name, (cpu, wall, megabytes) in rows(options.tree or Path(wheels.cutlass("4.4.2")), options):
        reference = reference or cpu
        print(f"| {name} | {cpu:.2f} | {cpu / reference:.3f} | {wall:.2f} | {megabytes or ''} |", flush=True)


if __name__ == "__main__":
    main()
