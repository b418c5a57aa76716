"""Other libraries' headers and macros do not change a verdict on the user's kernels."""

import pytest

FILL = "__global__ void fill(int* p) { p[threadIdx.x] = 0; }\n"
LIMIT = "--select=launch-limit-exceeded"


def too_large(first):
    launcher = f"template <int N> void go(int* p) {{ {first} fill<<<1, N>>>(p); }}\n"
    return FILL + launcher + "void all(int* p) { go<2048>(p); }\n"


@pytest.mark.parametrize(
    "guard",
    [
        'if (N > 1024) LIB_THROW(ValueError) << "too large";',
        'if (N > 1024) { LIB_ABORT("too large"); }',
        'if (N > 1024) LOG(FATAL) << "too large";',
        'LIB_EXPECTS(N <= 1024, "too large");',
        "REQUIRE(N <= 1024);",
    ],
)
def test_a_macro_that_is_not_found_gives_up_by_its_name(project, run, guard):
    project({"a.cu": too_large(guard)})
    assert run(LIMIT).status == 0


@pytest.mark.parametrize(
    "statement",
    [
        'if (N > 1024) LOG(WARNING) << "large";',
        "if (N > 1024) EXPECT_NO_THROW(p);",
        "if (N > 1024) CUDA_THROW(cudaGetLastError());",
        "CUDA_THROW(status);",
    ],
)
def test_other_macros_go_on(project, run, statement):
    project({"a.cu": too_large(statement)})
    assert "2,048 threads" in run(LIMIT).out


@pytest.mark.parametrize(
    "text",
    [
        "/* old is a #define fill new */\n",
        "/*\n#define fill other\n*/\n",
        'char const* source = R"(\n#define fill other\n)";\n',
        '/*\n#include "other.h"\n*/\n',
    ],
)
def test_a_directive_in_a_comment_or_a_string_is_none(project, run, text):
    kernel = (
        '__global__ void k() { int fill = 17; { int other = 1; asm volatile("bar.sync %0, 64;" :: "r"(fill)); } }\n'
    )
    project({"a.cu": '#include "lib.h"\n' + kernel, "lib.h": text, "other.h": "#define fill other\n"})
    assert "error[barrier-id-overflow]" in run("--select=barrier-id-overflow").out


def test_a_test_framework_on_the_path_does_not_hide_a_wait(project, run):
    test = "void t(int* p, cudaStream_t stream) { fill<<<1, 32>>>(p); EXPECT_EQ(cudaDeviceSynchronize(), 0); }\n"
    project(
        {"a.cu": "#include <gtest/gtest.h>\n" + FILL + test, "deps/gtest/gtest.h": "#define EXPECT_EQ(a, b) inner\n"}
    )
    assert run("-I", "deps", "a.cu").status == 0


def test_a_librarys_overloads_of_min_do_not_hide_cudas(project, run):
    overloads = "".join(f"template <class T> __device__ T min({each} a, T b);\n" for each in ("T", "T const&"))
    project({"a.cu": overloads + too_large("").replace("1, N", "1, min(N, 1536)")})
    assert "1,536 threads" in run(LIMIT).out
