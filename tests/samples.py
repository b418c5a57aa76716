"""Small sources that several tests share."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
MARKED = sorted(path for path in FIXTURES.glob("*/*") if path.is_file())
FOUNDING_RULES = ["barrier-id-overflow", "host-device-bound-mismatch", "inverted-assert", "unguarded-scatter-advance"]

BUGGY = 'void f(int idx) { assert(idx >= kMax && "idx must be below kMax"); }\n'
FIXED = BUGGY.replace(">=", "<")
UNDECIDED = '__device__ void f(int* p) { asm volatile("bar.sync %0, 32;" :: "r"(p[0] * 2) : "memory"); }\n'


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
