"""Compares the values that cutlint gives generated programs with those that g++ gives them."""

import re
import subprocess
from collections import Counter
from typing import NamedTuple

from cutlint.flow.geometry import THREAD
from cutlint.kernel import constants
from cutlint.project.workspace import Workspace
from cutlint.run.selection import plan
from cutlint.run.settings import Settings
from cutlint.values import witness

from .programs import Program

THREADS = (0, 1, 5, 31, 32, 77, 128, 255, 300, 1023)
_PROBE = re.compile(rb"(?m)^  probe\((.*)\);$")
_PRELUDE = """#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>
#undef __global__
#undef __device__
#define __global__
#define __device__
#define threadIdx thread_index
static struct { unsigned x; } threadIdx;
static void probe(long long value) { printf("%lld ", value); }
template <class F> int in_lane(F value, unsigned lane, unsigned width = 32) {
  unsigned own = threadIdx.x;
  threadIdx.x = own / width * width + lane % width;
  int found = value();
  threadIdx.x = own;
  return found;
}
#define __shfl_sync(mask, value, ...) in_lane([&] { return value; }, __VA_ARGS__)
"""


class Comparison(NamedTuple):
    counts: Counter  # of probes: "right", "refused" and "wrong"
    wrong: list[str]


def compiled_values(programs, folder, cute_flags):
    """For each program, a row of values for each thread."""
    bodies = [f"namespace p{each.seed} {{\n{each.text}}}" for each in programs]
    threads = ", ".join(map(str, THREADS))
    calls = [
        f'for (int t : {{{threads}}}) {{ threadIdx.x = t; p{each.seed}::kernel(); puts(""); }}' for each in programs
    ]
    head = "#include <cute/layout.hpp>" if cute_flags else ""
    (folder / "all.cpp").write_text("\n".join([head, _PRELUDE, *bodies, "int main() {", *calls, "}"]))
    flags = ["-std=c++20", "-fwrapv", "-fpermissive", "-w", "-Wno-narrowing", *cute_flags]
    built = subprocess.run(["g++", *flags, "all.cpp", "-o", "all"], cwd=folder, capture_output=True, text=True)
    assert not built.returncode, built.stderr[:2000]
    lines = subprocess.run([folder / "all"], capture_output=True, text=True, check=True).stdout.splitlines()
    rows = [[int(word) for word in line.split()] for line in lines]
    return [rows[start : start + len(THREADS)] for start in range(0, len(rows), len(THREADS))]


def modelled_terms(program, folder):
    """Each probe's text and its term, or None."""
    path = folder / f"{program.seed}" / "kernel.cu"
    path.parent.mkdir()
    path.write_text(program.text)
    (job,) = plan([str(path)], Settings())
    source = Workspace(job.graph, job.build).source(job.path)
    probes = list(_PROBE.finditer(source.raw))
    seen = constants.trace_around(source, probes[0].start(1)).seen
    return [(each[1].decode(), seen[each.span(1)].term if each.span(1) in seen else None) for each in probes]


def in_each_thread(term):
    return [term and witness.value_at(term, {THREAD["x"]: thread}) for thread in THREADS]


def compare(seeds, folder, cute_flags=()):
    programs = [Program(seed, with_cute=bool(cute_flags)) for seed in seeds]
    found = Comparison(Counter(), [])
    for program, rows in zip(programs, compiled_values(programs, folder, cute_flags), strict=True):
        for (text, term), values in zip(modelled_terms(program, folder), zip(*rows, strict=True), strict=True):
            ours = in_each_thread(term)
            wrong = [each for each in zip(THREADS, ours, values, strict=True) if each[1] not in (None, each[2])]
            found.counts["wrong" if wrong else "refused" if None in ours else "right"] += 1
            for thread, given, value in wrong[:1]:
                found.wrong.append(f"seed {program.seed}: {text} is {value} in thread {thread}, and not {given}")
    return found
