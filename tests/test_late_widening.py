from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("long(m * n)", "long(static_cast<long>(m) * n)"),
        ("m * n * sizeof(int)", "static_cast<size_t>(m) * n * sizeof(int)"),
        ("long(m * (n * k))", "long(m * (static_cast<long>(n) * k))"),
        ("long(m * n * (n * k))", "long(static_cast<long>(m) * n * (static_cast<long>(n) * k))"),
    ],
)
def test_no_multiplication_stays_narrow(project, run, before, after):
    project({"a.cu": f"long f(int m, int n, int k) {{ return {before}; }}"})
    assert run("--select", "late-widening", "--fix", "--unsafe-fixes").status == 0
    assert Path("a.cu").read_text() == f"long f(int m, int n, int k) {{ return {after}; }}"


OFFSETS = """long at(int n, int h, int c, int image, int row) {
  return c + long(row * h) + long(image * n);
}
long bytes(int rows, int columns) { return rows * columns * sizeof(float); }
"""
# As 6b655d3 wrote it for that file. Never regenerate it.
RELEASED_BASELINE = """{"version": 1, "findings": [
  {"path": "a.cu", "rule": "late-widening", "fingerprint": "0d048ac432e144ec"},
  {"path": "a.cu", "rule": "late-widening", "fingerprint": "a4139ccf512878ad"}
]}"""


def test_a_released_baseline_still_covers_its_products(project, run):
    project({"a.cu": OFFSETS, "baseline.json": RELEASED_BASELINE})
    done = run("--select", "late-widening", "--baseline", "baseline.json")
    assert (done.status, "2 in the baseline" in done.out) == (0, True)


def test_one_fix_widens_the_whole_sum(project, run):
    project({"a.cu": OFFSETS})
    run("--select", "late-widening", "--fix", "--unsafe-fixes")
    assert "c + long(static_cast<long>(row) * h) + long(static_cast<long>(image) * n)" in Path("a.cu").read_text()


def test_the_audit_leaves_a_line_to_this_rule(project, run):
    project({"a.cu": "__global__ void k(float* x, int n) { x[long(blockIdx.x * n)] = 0; }"})
    assert "[narrow-offset]" in run("--select", "narrow-offset").out
    both = run("--select", "late-widening,narrow-offset").out
    assert ("[late-widening]" in both, "[narrow-offset]" in both) == (True, False)
