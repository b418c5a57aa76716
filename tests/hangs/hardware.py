"""Compiles the programs in batches, as the headers take most of the time, and runs each in a process of its own."""

import os
from concurrent.futures import ThreadPoolExecutor

import kernels

from . import path_of, source

BATCH = 16


def build(chosen, folder):
    """The program that holds each design."""
    batches = [chosen[at : at + BATCH] for at in range(0, len(chosen), BATCH)]
    cutlass = kernels.default_release()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        programs = list(pool.map(lambda batch: _build_batch(batch, folder, cutlass), batches))
    return {d: program for batch, program in zip(batches, programs, strict=True) for d in batch}


def run(programs):
    """For each design: "finished" with the right sum, "wrong", "hung", "faulted", or why it gave no verdict."""
    # One at a time: with four processes on the GPU, a hung kernel has been seen to outlast its watchdog.
    return {d: _outcome(d, program) for d, program in programs.items()}


def _build_batch(batch, folder, cutlass):
    joined = folder / f"from_{batch[0].name}.batch.cu"
    joined.write_text(_joined(batch, folder))
    program = kernels.cached_program([joined, *(path_of(d, folder) for d in batch)], cutlass)
    complaint = kernels.build(joined, cutlass, program)
    joined.unlink()
    assert not complaint, complaint
    return program


def _joined(batch, folder):
    """Each program in a namespace. The headers come first, so that their guards keep them out of the namespaces."""
    headers = sorted({"string", *(header for d in batch for header in source.includes(d))})
    lines = [*(f"#include <{header}>" for header in headers), '#include "gpu_watchdog.cuh"']
    lines += [f'namespace {d.name} {{\n#include "{path_of(d, folder).name}"\n}}' for d in batch]
    calls = [f'  if (argv[1] == std::string("{d.name}")) return {d.name}::main();' for d in batch]
    return "\n".join([*lines, "int main(int, char** argv) {", *calls, "  return 2;", "}", ""])


def _outcome(d, program):
    done = kernels.execute(program, d.name)
    if done.returncode not in (0, 1):
        return f"exited with {done.returncode} after {done.stdout + done.stderr!r}"
    word = done.stdout.split()[0]
    return "wrong" if word == "finished" and done.returncode else word
