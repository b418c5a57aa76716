import re
from pathlib import Path

import pytest
from cutlint_rules.stream_not_forwarded import runtime

from cutlint.cxx.deep import arguments


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("k<<<1, 2>>>(p)", "k<<<1, 2, 0, s>>>(p)"),
        ("k<<<1, 2, 8, 0>>>(p)", "k<<<1, 2, 8, s>>>(p)"),
        ("cudaLaunchKernel(k, 1, 2, p)", "cudaLaunchKernel(k, 1, 2, p, 0, s)"),
        ("cudaMemset(p, 0, 4)", "cudaMemsetAsync(p, 0, 4, s)"),
        ("cuMemsetD8(p, 0, 4)", "cuMemsetD8Async(p, 0, 4, s)"),
        ("cudaEventRecord(p)", "cudaEventRecord(p, s)"),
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
    "head",
    [
        "void f(void* p) {\n#if FAST\ncudaStream_t s = get();\n#endif\n",
        "void f(void* p\n#if FAST\n, cudaStream_t s\n#endif\n) {",
        "void f(void* p,\n#if FAST\ncudaStream_t s\n#else\nint t\n#endif\n) {",
        "#if FAST\nvoid f(void* p, cudaStream_t s) {\n#else\nvoid f(void* p) {\n#endif\n",
    ],
)
def test_a_stream_that_some_build_lacks_is_not_passed(project, run, head):
    project({"a.cu": (text := head + "cudaMemset(p, 0, 4); }")})
    assert "1 finding" in run("--select", "stream-not-forwarded", "--fix", "--unsafe-fixes").out
    assert Path("a.cu").read_text() == text


@pytest.mark.corpus
def test_the_toolkit_declares_each_stream_where_the_table_has_it():
    toolkit = arguments._toolkit("nvcc") or pytest.skip("no CUDA toolkit")
    headers = (toolkit / "cuda.h").read_text() + (toolkit / "cuda_runtime_api.h").read_text()
    for name, position in runtime.POSITIONS.items():
        twin = name if "Memset" not in name else name.removesuffix("Async") + "Async"
        parameters = re.search(rf"(?:CUDAAPI|CUDARTAPI) {twin}\((.*)\);", headers)[1].split(",")
        assert re.match(r"\s*(?:cudaStream_t|CUstream) ", parameters[position]), name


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
