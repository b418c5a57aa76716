"""Small sources that several tests share."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
MARKED = sorted(path for path in FIXTURES.glob("*/*") if path.is_file())
COMMAND = [sys.executable, "-m", "cutlint"]
FOUNDING_RULES = ["barrier-id-overflow", "host-device-bound-mismatch", "inverted-assert", "unguarded-scatter-advance"]

BUGGY = 'void f(int idx) { assert(idx >= kMax && "idx must be below kMax"); }\n'
FIXED = BUGGY.replace(">=", "<")
UNDECIDED = '__device__ void f(int* p) { asm volatile("bar.sync %0, 32;" :: "r"(p[0] * 2) : "memory"); }\n'


def git(*arguments):
    settings = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "protocol.file.allow=always"]
    return subprocess.run(["git", *settings, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def commit(folder="."):
    git("-C", folder, "add", ".")
    git("-C", folder, "commit", "-qm", "a")


def files_in(done):
    """The file of each finding of a run with `--format concise`."""
    return [line.split(":")[0] for line in done.out.splitlines()]


def barrier_call(barrier):
    return f"#include <cutlass/arch/barrier.h>\nvoid f() {{ cutlass::arch::NamedBarrier::sync(32, {barrier}); }}\n"


def cutlass(folder, offset):
    """The files of a stand-in for CUTLASS that reserves this many barriers."""
    header = f"""
    namespace cutlass::arch {{
    enum class ReservedNamedBarriers {{ EpilogueBarrier = 1, FirstUserBarrier = {offset} }};
    struct NamedBarrier {{
      static void sync(unsigned n, unsigned id) {{
        asm("bar.sync %0, %1;" :: "r"(id + unsigned(ReservedNamedBarriers::FirstUserBarrier)), "r"(n) : "memory");
      }}
    }};
    }}
    """
    return {f"{folder}/include/cutlass/arch/barrier.h": header, f"{folder}/include/cutlass/cutlass.h": BUGGY}
