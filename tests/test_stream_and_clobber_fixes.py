from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("k<<<1, 2>>>(p)", "k<<<1, 2, 0, s>>>(p)"),
        ("k<<<1, 2, 8, 0>>>(p)", "k<<<1, 2, 8, s>>>(p)"),
        ("cudaLaunchKernel(k, 1, 2, p)", "cudaLaunchKernel(k, 1, 2, p, 0, s)"),
        ("cudaMemset(p, 0, 4)", "cudaMemsetAsync(p, 0, 4, s)"),
        ("g(p)", "g(p, true, s)"),
        ("op.run()", "op.run(s)"),
        ("op.initialize(p)", "op.initialize(p, nullptr, s)"),
    ],
)
def test_the_stream_is_passed_only_on_request(project, run, before, after):
    text = "using namespace cutlass; void g(void* p, bool b = true, cudaStream_t t = 0);\n"
    text += "template <class Op> void f(Op op, void** p, cudaStream_t s) { %s; }"
    project({"a.cu": text % before})
    run("--select", "stream-not-forwarded", "--fix")
    assert Path("a.cu").read_text() == text % before
    run("--select", "stream-not-forwarded", "--fix", "--unsafe-fixes")
    assert Path("a.cu").read_text() == text % after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('"bar.sync 0;"', '"bar.sync 0;" ::: "memory"'),
        ('"bar.sync %0;" :: "r"(i) // id\n', '"bar.sync %0;" :: "r"(i) : "memory" // id\n'),
        ('"bar.sync 0;" :::', '"bar.sync 0;" ::: "memory"'),
        ('"bar.sync 0;" ::: "cc"', '"bar.sync 0;" ::: "cc", "memory"'),
        ('"bar.sync %r1;"', '"bar.sync %r1;"'),
    ],
)
def test_the_clobber_is_added(project, run, before, after):
    project({"a.cu": f"void f(int i) {{ asm volatile({before}); }}"})
    run("--select", "asm-missing-memory-clobber", "--fix")
    assert Path("a.cu").read_text() == f"void f(int i) {{ asm volatile({after}); }}"
