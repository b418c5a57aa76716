"""Builds the kernels into a few programs, and runs those under `compute-sanitizer --tool racecheck`."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import kernels

from . import path_of, source

BATCH = 28
MAIN = """
constexpr int kFloats = 1 << 17;
float values[kFloats];

int main() {
  for (unsigned i = 0; i < kFloats; ++i) values[i] = (i * 40503 % kFloats + 1.0f) / kFloats;  // no two are equal
  float *in, *out;
  if (cudaMalloc(&in, sizeof values) || cudaMalloc(&out, sizeof values)) return 1;
  if (cudaMemcpy(in, values, sizeof values, cudaMemcpyHostToDevice)) return 1;
  for (auto launch : launches) {
    for (int i = 0; i < 10; ++i) launch(in, out);  // racecheck sees some races only in some orders of the warps
    if (cudaGetLastError() || cudaDeviceSynchronize()) return 1;
  }
}
"""


def build(chosen, folder):
    """Each program, with the designs that it runs."""
    batches = [chosen[at : at + BATCH] for at in range(0, len(chosen), BATCH)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(pool.map(lambda batch: _build_batch(batch, folder), batches), batches, strict=True))


def run(programs):
    """For each design, whether racecheck has a hazard in it, as an error or as a warning."""
    racy = {name for program in programs for name in _racy_names(program)}
    return {d: d.name in racy for batch in programs.values() for d in batch}


def setting():
    """The GPU and the versions that the verdicts come from."""
    gpus = kernels.execute("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").stdout
    nvcc = re.search(r"V([\d.]+)", kernels.execute(kernels.tool("nvcc"), "--version").stdout)[1]
    sanitizer = re.search(r"Version ([\d.]+)", _sanitize("--version").stdout)[1]
    return f"{gpus.splitlines()[0]}, nvcc {nvcc}, compute-sanitizer {sanitizer}"


def _build_batch(batch, folder):
    joined, program = folder / f"from_{batch[0].name}.batch.cu", folder.absolute() / f"from_{batch[0].name}"
    joined.write_text(_joined(batch, folder))
    program.unlink(missing_ok=True)  # one from an earlier run would be taken as cached
    complaint = kernels.build(joined, folder, program)
    joined.unlink()
    assert not complaint, complaint
    return program


def _joined(batch, folder):
    """Each file in a namespace. The header comes first, so that its guard keeps it out of the namespaces."""
    files = [f'namespace {d.name} {{\n#include "{path_of(d, folder).name}"\n}}' for d in batch]
    launches = ", ".join(f"{d.name}::launch_{d.number}" for d in batch)
    return "\n".join(
        [source.GROUPS_HEADER, *files, f"void (*launches[])(float const*, float*) = {{{launches}}};", MAIN]
    )


def _racy_names(program):
    """A report names the functions that made the accesses, and so their namespace."""
    log = program.with_suffix(".log")
    done = _sanitize("--tool", "racecheck", "--print-limit", "0", "--log-file", log, program)
    report = log.read_text()
    summary = re.search(r"RACECHECK SUMMARY: (\d+) hazards? displayed", report)
    assert done.returncode == 0 and summary, f"exited with {done.returncode}: {done.stderr}{report[-2000:]}"
    names = re.findall(r"(?:Error|Warning): Race reported between .*?\b(k\d{3}_\w+)::", report)
    # Now and then the reports of one launch have no names. Those of the kernel's other launches stand for them.
    assert len(names) >= 0.9 * int(summary[1]), f"{log}: {len(names)} of {summary[1]} hazards name a kernel"
    return set(names)


def _sanitize(*arguments):
    return kernels.execute(kernels.tool("compute-sanitizer"), *arguments)
