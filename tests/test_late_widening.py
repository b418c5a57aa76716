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
