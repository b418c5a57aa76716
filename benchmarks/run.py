"""Times cutlint beside ast-grep and clang-tidy: `python benchmarks/run.py [TREE]`.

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
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
FOUNDING = "barrier-id-overflow,host-device-bound-mismatch,inverted-assert,unguarded-scatter-advance"
SCHEDULER = "include/cutlass/gemm/kernel/sm90_tile_scheduler_group.hpp"


class Timing(NamedTuple):
    cpu: float
    wall: float
    megabytes: int  # of the largest process


def timed(command: list[str], tree: Path, cache: str) -> Timing:
    start = time.perf_counter()
    environment = {**os.environ, "XDG_CACHE_HOME": cache}
    process = subprocess.Popen(command, cwd=tree, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"failed: {' '.join(command)}")
    return Timing(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss // 1024)


def pinned_tree() -> Path:
    sys.path.insert(0, str(HERE.parent / "tests"))
    import wheels

    return Path(wheels.cutlass("4.4.2"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", nargs="?", type=Path)
    parser.add_argument("--file", default=SCHEDULER, help="the file for the single-file runs, from TREE")
    options = parser.parse_args()
    tree = options.tree or pinned_tree()
    if not shutil.which("ast-grep"):
        sys.exit("ast-grep is missing: pip install ast-grep-cli")
    cutlint = [sys.executable, "-m", "cutlint"]
    runs = {
        "ast-grep, four patterns": ["ast-grep", "scan", "-c", str(HERE / "sgconfig.yml"), "."],
        "founding rules, --no-cache, 1 job": [*cutlint, "--no-cache", "--jobs=1", "--select", FOUNDING],
        "default rules, --no-cache, 1 job": [*cutlint, "--no-cache", "--jobs=1"],
        "default rules, empty cache, 2 jobs": [*cutlint, "--jobs=2"],
        "default rules, nothing changed": cutlint,
    }
    if (tree / options.file).exists():
        runs["one file, --no-cache"] = [*cutlint, "--no-cache", options.file]
        if shutil.which("clang-tidy"):
            flags = ["-xc++", "-std=c++17", "-Iinclude", "-I/usr/local/cuda/include", "-I/usr/local/cuda/include/cccl"]
            runs["one file, clang-tidy"] = ["clang-tidy", "-checks=bugprone-*", options.file, "--", *flags]
    print("| Run | CPU s | Of ast-grep | Wall s | MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as cache:
        reference = 0.0
        for name, command in runs.items():
            cpu, wall, megabytes = timed(command, tree, cache)
            reference = reference or cpu
            print(f"| {name} | {cpu:.2f} | {cpu / reference:.3f} | {wall:.2f} | {megabytes} |", flush=True)


if __name__ == "__main__":
    main()
