"""Code that also builds for other GPUs, and what else an `#if` rules out, has no say in a verdict."""

import pytest

from cutlint.syntax.conditions import holds

WAIT = '__global__ void k() { asm volatile("bar.sync %0, 64;" :: "r"(ID) : "memory"); }\n'
RULE = "--select=barrier-id-overflow"
FORMS = {
    "constant": "constexpr int ID = {};\n",
    "macro": "#define ID {}\n",
    "function": "__device__ int id() {{ return {}; }}\n#define ID id()\n",
}
EITHER = "#ifdef USE_ROCM\n{}#else\n{}#endif\n"
HEADERS = EITHER.format('#include "amd.h"\n', '#include "nvidia.h"\n')

# The first definition is CUDA's.
CASES = {
    "in the file": lambda own, other: {"a.cu": EITHER.format(other, own) + WAIT},
    "in a header": lambda own, other: {"a.cu": '#include "c.h"\n' + WAIT, "c.h": EITHER.format(other, own)},
    "in a header for each": lambda own, other: {"a.cu": HEADERS + WAIT, "amd.h": other, "nvidia.h": own},
    "behind other headers": lambda own, other: {
        "a.cu": '#include "c.h"\n' + WAIT,
        "c.h": "#pragma once\n" + HEADERS,
        "amd.h": '#include "inner.h"\n',
        "inner.h": other,
        "nvidia.h": own,
    },
    "in a header that both include": lambda own, other: {
        "a.cu": EITHER.format('#include "c.h"\n', "") + '#include "c.h"\n' + WAIT,
        "c.h": "#pragma once\n" + own,
    },
    "in the includer": lambda own, other: {
        "a.cu": other + EITHER.format('#include "k.cuh"\n', ""),
        "b.cu": own + '#include "k.cuh"\n',
        "k.cuh": WAIT,
    },
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("files", CASES.values(), ids=CASES)
def test_only_the_definition_for_cuda_counts(project, run, files, form):
    project(files(form.format(1), form.format(17)))
    assert "0 findings, 0 undecided" in run(RULE).out
    project(files(form.format(17), form.format(1)))
    assert "error[barrier-id-overflow]" in run(RULE).out


def test_a_define_selects_the_other_platforms_header(project, run):
    project({"a.cu": HEADERS + WAIT, "amd.h": "constexpr int ID = 17;\n", "nvidia.h": "constexpr int ID = 1;\n"})
    assert run(RULE).status == 0
    assert "error[barrier-id-overflow]" in run(RULE, "-D", "USE_ROCM").out


@pytest.mark.parametrize("test", ["defined(LIB_USE_HIP)", "!defined(__CUDACC__)", "0"])
@pytest.mark.parametrize("text", ['#include "port.h"\n', "#define __shfl_sync(mask, x, lane) __shfl(x, lane)\n"])
def test_a_macro_that_no_build_has_hides_no_intrinsic(project, run, test, text):
    project(
        {
            "a.cu": '#include "c.h"\n__global__ void k(int* p) { p[threadIdx.x] = __shfl_sync(0xff, p[0], 0); }\n'
            "void launch(int* p) { k<<<1, 32>>>(p); }\n",
            "c.h": f"#if {test}\n{text}#endif\n",
            "port.h": "#define __shfl_sync(mask, x, lane) __shfl(x, lane)\n",
        }
    )
    assert "[warp-mask-mismatch]" in run().out


@pytest.mark.parametrize(
    ("condition", "outcome"),
    [
        ("defined(__HIP_PLATFORM_AMD__) && ROCM_VERSION >= 60000", False),
        ("defined __HIPCC__ || defined(__gfx90a__)", False),
        ("!(LIB_WITH_MUSA || LIB_ENABLE_SYCL)", True),
        ("defined(__INTELLISENSE__) || defined(__CLION_IDE__) || !defined(__cplusplus) || !__CUDACC__", False),
        ("__cplusplus >= 201703L", None),
        ("defined(USE_ROCM) || defined(SLOW)", None),
        ("defined(__HIP_PLATFORM_NVIDIA__)", None),
        ("defined(USE_CUDA_OR_HIP)", None),
        ("defined(NO_HIP)", None),
        ("defined(ON_CHIP)", None),
        ("0 == BACKEND_HIP", None),
    ],
)
def test_which_conditions_the_platform_settles(condition, outcome):
    assert holds(condition, {}) is outcome


def test_a_suppression_in_a_branch_that_is_left_out_is_not_unused(project, run):
    excused = WAIT.replace("ID", "17").replace("\n", "  // cutlint: ignore[barrier-id-overflow]\n")
    project({"a.cu": EITHER.format(excused, "")})
    assert run(RULE).status == run(RULE, "-D", "USE_ROCM").status == 0


TESTED = '#include "c.h"\n#if {}\n#define ID 1\n#else\n#define ID 17\n#endif\n' + WAIT.replace("{", "{{").replace(
    "}", "}}"
)


@pytest.mark.parametrize(
    ("test", "header"),
    [
        ("NARROW", "#define NARROW 1\n"),
        ("!WIDE", "#pragma once\n#ifndef C_H\n#define C_H\n#define WIDE OFF\n#define OFF 0\n#endif\n"),
        ("LANES == 32", '#include "d.h"\n'),
        ("defined(APP_WITH_HIP)", "#ifdef __NVCC__\n#define APP_WITH_HIP\n#endif\n"),
    ],
)
def test_a_macro_that_a_header_is_sure_to_define_settles_a_test(project, run, test, header):
    project({"a.cu": TESTED.format(test), "c.h": header, "d.h": "#define LANES 32\n"})
    assert "0 findings, 0 undecided" in run(RULE).out
    project({"a.cu": TESTED.format(f"!({test})")})
    assert "error[barrier-id-overflow]" in run(RULE).out


@pytest.mark.parametrize(
    "header",
    [
        "#ifndef NARROW\n#define NARROW 1\n#endif\n",
        '#ifdef CUSTOM\n#include "d.h"\n#endif\n',
        '#include "d.h"\n#ifdef CUSTOM\n#undef NARROW\n#endif\n',
        '#include "d.h"\n#ifdef CUSTOM\n#include "end.h"\n#endif\n',
        '#pragma push_macro("NARROW")\n#define NARROW 1\n#pragma pop_macro("NARROW")\n',
        '#include "a.cu"\n#define NARROW 1\n',
        '#include "own.h"\n#include "d.h"\n',
        '#ifndef C_H\n#define C_H\n#define NARROW 1\n#else\n#include "end.h"\n#endif\n',
    ],
)
def test_one_that_some_build_may_lack_leaves_both_branches(project, run, header):
    project({"d.h": "#pragma once\n#define NARROW 1\n", "own.h": '#include "d.h"\n#undef NARROW\n#define NARROW 0\n'})
    project({"a.cu": TESTED.format("NARROW"), "c.h": header, "end.h": "#undef NARROW\n"})
    assert "warning[barrier-id-overflow]" in run(RULE, "a.cu").out


@pytest.mark.parametrize(
    "header",
    [
        "#if defined(__HIPCC__) || defined(__CUDA_ARCH__)\n#define LANE threadIdx.x\n#else\n#define LANE 0\n#endif\n",
        "#define LANE threadIdx.x\n#ifndef __CUDACC__\nstruct Stub { int x; };\nconst Stub threadIdx = {0};\n#endif\n",
        "#define LANE threadIdx.x\n#if CUDA_VERSION < 9000\n#define __shfl_sync(m, x, i) __shfl(x, i)\n#endif\n",
    ],
)
@pytest.mark.parametrize(("lanes", "status"), [(16, 0), (24, 1)])
def test_a_stand_in_for_the_host_or_an_old_toolkit_is_not_taken(project, run, header, lanes, status):
    kernel = f"__global__ void k(int* p) {{ if (LANE < {lanes}) p[LANE] = __shfl_sync(0xffff, p[0], 0); }}\n"
    project({"a.cu": '#include "c.h"\n' + kernel + "void launch(int* p) { k<<<1, 32>>>(p); }\n", "c.h": header})
    assert run("--select=warp-mask-mismatch", "--strict").status == status


def test_a_namesake_does_not_stand_in_for_a_header_that_the_build_writes(project, run):
    project({"a.cu": '#include "config.h"\n' + WAIT, "tests/stub/config.h": "#define ID 17\n"})
    assert run(RULE).status == 1
    project({"config.h.in": "#define ID @ID@\n"})
    assert "0 findings, 1 undecided" in run(RULE).out
