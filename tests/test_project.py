import json
import re

import pytest
from samples import BUGGY, barrier_call, commit, cutlass, git


def flagged(done):
    return sorted(re.findall(r"--> (.*?):\d+:\d+", done.out))


SHUFFLE = """#include <cuda_fp16.h>
#include <cub/cub.cuh>
__global__ void k(int* x) { if (threadIdx.x < 16) *x = __shfl_sync(0xffffffff, *x, 20); __syncthreads(); }
void start(int* x) { k<<<1, 32>>>(x); }
"""
OVERLOAD = "template <class T> __device__ T __shfl_sync(unsigned mask, T value, int lane) { return value; }\n"


@pytest.mark.parametrize(
    "files",
    [
        {"cuda/include/cuda_fp16.h": OVERLOAD, "cuda/include/driver_types.h": ""},
        {"cuda/cccl/cub/cub/cub.cuh": OVERLOAD, "cuda/cccl/cub/cub/version.cuh": "", "cuda/include/other.h": ""},
        {"cuda/include/cuda_fp16.h": OVERLOAD, "cuda/include/ATen/Functions.h": ""},
    ],
    ids=["on the path", "vendored", "PyTorch's"],
)
def test_the_toolkits_headers_do_not_hide_its_primitives(project, run, files):
    project({"a.cu": SHUFFLE, **files})
    assert "[warp-mask-mismatch]" in run("-I", "cuda/include", "a.cu").out


def test_a_projects_overload_for_its_own_class_does_not_hide_an_intrinsic(project, run):
    own = "struct Half {};\n__device__ Half __shfl_sync(unsigned mask, Half value, int lane) { return value; }\n"
    project({"a.cu": own + SHUFFLE, "b.cu": own + SHUFFLE.replace("int* x", "Half* x")})
    assert flagged(run("--select=warp-mask-mismatch")) == ["a.cu"]


def test_a_conversion_outside_its_class_does_not_hide_its_type(project, run):
    conversion = "struct Own { operator __half() const; };\ninline Own::operator __half() const { return {}; }\n"
    project({"a.cu": conversion + barrier_call("5 * sizeof(__half)")})
    assert flagged(run("--select=barrier-id-overflow")) == ["a.cu"]


def test_a_walk_leaves_out_what_is_not_the_projects_own(project, run):
    others = {"build/made.cu": BUGGY, "external/lib/a.cu": BUGGY, **cutlass("third_party/cutlass", 8)}
    listings = {".gitignore": "build/\n", ".gitmodules": '[submodule "lib"]\n\tpath = external/lib\n'}
    project({"src/a.cu": BUGGY, "src/notes.txt": BUGGY, **others, **listings})
    assert flagged(run()) == ["src/a.cu"]
    assert flagged(run("build", "external/lib/a.cu")) == ["build/made.cu", "external/lib/a.cu"]
    assert flagged(run("third_party/cutlass")) == ["third_party/cutlass/include/cutlass/cutlass.h"]


def test_cutlass_is_linted_when_it_is_the_project(project, run):
    project(cutlass(".", 8))
    assert flagged(run()) == ["include/cutlass/cutlass.h"]


def test_headers_copied_into_the_projects_include_folder_are_left_out(project, run):
    project({"include/mine.h": BUGGY, **cutlass(".", 8)})
    assert flagged(run()) == ["include/mine.h"]


def test_the_flag_beats_the_projects_cutlass_which_beats_the_variable(project, run, monkeypatch):
    root = project({"a.cu": barrier_call(12), **cutlass("../flag", 5), **cutlass("../variable", 7)})
    assert "warning[barrier-id-overflow]: barrier id 12 becomes hardware barrier 20" in run().out
    monkeypatch.setenv("CUTLASS_PATH", str(root.parent / "variable"))
    assert "error[barrier-id-overflow]: barrier id 12 becomes hardware barrier 19" in run().out
    project(cutlass("3rdparty/cutlass", 6))
    assert "hardware barrier 18" in run().out
    assert "hardware barrier 17" in run("--cutlass", "../flag").out


@pytest.mark.parametrize("header", ["src/ids.h", "include/ids.h", "deep/in/the/tree/ids.h"])
def test_one_file_gives_what_the_project_gives(project, run, header):
    project({header: "enum { kLate = 9 };\n", "src/a.cu": '#include "ids.h"\n' + barrier_call("kLate")})
    alone, together = run("src/a.cu"), run()
    assert flagged(alone) == ["src/a.cu"]
    assert alone.out.splitlines()[:-1] == together.out.splitlines()[:-1]


def test_an_ambiguous_include_is_not_guessed(project, run):
    headers = {"one/ids.h": "enum { kId = 9 };\n", "two/ids.h": "enum { kId = 1 };\n"}
    project({**headers, "src/a.cu": '#include "ids.h"\n' + barrier_call("kId")})
    assert "0 findings, 1 undecided site" in run("--select", "barrier-id-overflow").out
    assert run("-I", "one").status == 1
    assert "0 findings, 0 undecided sites" in run("-I", "two", "--select", "barrier-id-overflow").out


def test_a_wrapper_in_a_header_is_followed_and_the_caller_is_blamed(project, run):
    wrapper = 'inline void meet(int id) { asm("bar.sync %0, 32;" :: "r"(id + 8) : "memory"); }\n'
    project({"a_sync.h": wrapper, "b.cu": '#include "a_sync.h"\nvoid f() { meet(8); }\n'})
    assert flagged(run()) == flagged(run("b.cu")) == ["b.cu"]


def test_every_suffix_in_either_case_and_the_configurations_patterns(project, run):
    sources = ["a.CU", "b.hxx", "c.inc", "d.ipp", "e.tpp", "f.Hpp", "g.C", "h.tcc", "made/i.cu.in"]
    project(dict.fromkeys([*sources, "j.c", "k.cu.in"], BUGGY))
    project({"cutlint.toml": 'extend-include = ["*.tcc", "made/*.in"]'})
    assert flagged(run()) == sources


def test_a_folder_that_gives_no_file_is_named(project, run):
    project({"src/a.cu": BUGGY, "docs/notes.txt": ""})
    done = run("--exit-zero", "src", "docs")
    assert (done.status, done.err.count("\n")) == (0, 1)
    assert done.err.startswith("cutlint: docs: has no file to lint")


def test_nested_repositories_are_named_unless_they_are_excluded_or_cutlass(project, run):
    project({"a.cu": BUGGY, "added/a.cu": BUGGY, "cloned/a.cu": BUGGY, **cutlass("cutlass", 8)})
    for folder in ("added", "cloned", "cutlass"):
        git("init", "-q", folder)
        commit(folder)
    git("add", "added")
    project({".gitmodules": '[submodule "added"]\n\tpath = added\n'})
    done = run()
    assert flagged(done) == ["a.cu"]
    assert done.err == "cutlint: .: nested repositories are left out unless they are named: added, cloned\n"
    assert run(".", "added").err.endswith(": cloned\n")
    project({"cutlint.toml": 'exclude = ["added/", "cloned/"]'})
    assert run().err == ""


@pytest.mark.parametrize("paths", [("inner", "src"), ("src", "inner")])
def test_report_paths_start_at_one_root(project, run, paths):
    project({"src/a.cu": BUGGY, "inner/b.cu": BUGGY})
    git("init", "-q", "inner")
    findings = json.loads(run("--format", "json", *paths).out)["findings"]
    assert [each["location"]["path"] for each in findings] == ["inner/b.cu", "src/a.cu"]
