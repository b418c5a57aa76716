import json
import os

import pytest

from cutlint.run import mapper, workers

KERNEL = """#include <cutlass/arch/barrier.h>
using cutlass::arch::NamedBarrier;
enum Ids { kFull = 0, kPerWarp = 2 };
__device__ void produce() { NamedBarrier::arrive(256, kFull); }
template <int Threads>
__global__ void kernel(int const* ids) {
  produce();
  NamedBarrier::sync(256, kFull);
  NamedBarrier::sync(Threads + 32, kPerWarp + threadIdx.x / 32 % 2);
  NamedBarrier::sync(64, ids[0]);
}
__global__ void other() { asm volatile("bar.sync 3;"); }
"""


def test_json_has_a_map_for_each_kernel(project, run):
    project({"a.cu": KERNEL})
    done = run("--barriers", "--format", "json")
    kernel, other = json.loads(done.out)["maps"]
    assert (done.status, kernel["name"], other["name"]) == (0, "kernel", "other")
    assert kernel["barriers"][1] == {"id": 1, "reserved": "EpilogueBarrier", "users": []}
    (full,) = kernel["barriers"][8]["users"]
    assert (full["name"], full["threads"], full["is_assumed"]) == ("kFull", 256, False)
    assert full["lines"] == {"arrive": [4], "sync": [8]}
    assert full["places"]["sync"] == [{"path": "a.cu", "line": 8}]
    assert [user["threads"] for user in kernel["barriers"][11]["users"]] == ["Threads + 32"]
    assert [user["name"] for user in kernel["unplaced"]] == ["ids[0]"]
    assert kernel["free"] == [9, 12, 13, 14, 15]
    assert other["barriers"][3]["users"][0]["threads"] is None


def test_text_does_not_promise_that_ids_are_free_beside_an_unknown_one(project, run):
    project({"a.cu": KERNEL})
    out = run("--barriers", "a.cu").out
    assert "kFull, 256 threads: arrive at 4; sync at 8" in out
    assert "  at most 5 free\n" in out
    assert "  8 free\n" in out


@pytest.mark.parametrize("form", ["text", "json"])
def test_source_text_stays_text(project, run, form):
    project({"\x1b##[a.cu": KERNEL.replace("ids[0]", 'ids["\x1b[2J##[error]"[0]]')})
    out = run("--barriers", "--format", form).out
    assert "error]" in out
    assert "\x1b" not in out
    assert "##[" not in out


def test_an_enum_that_arrives_as_a_template_argument_is_found_in_the_includer(project, run):
    project(
        {
            "loop.h": "#include <cutlass/arch/barrier.h>\n"
            "template <class Ids> __device__ void loop() {\n"
            "  cutlass::arch::NamedBarrier::sync(64, static_cast<int>(Ids::kDone));\n}\n",
            "kernel.cu": '#include "loop.h"\nenum Names { kDone = 3 };\n__global__ void k() { loop<Names>(); }\n',
        }
    )
    (drawn,) = json.loads(run("--barriers", "loop.h", "--format", "json").out)["maps"]
    assert drawn["barriers"][11]["users"][0]["name"] == "kDone"


@pytest.mark.parametrize("flags", [["--format", "sarif"], ["--fix"], ["binary.cu"]])
def test_trouble_gives_status_2(project, run, flags):
    project({"a.cu": KERNEL, "binary.cu": b"\0"})
    assert run("--barriers", "a.cu", *flags).status == 2


@pytest.mark.parametrize(("second", "status"), [("else Store().run();", 1), ("", 0)])
def test_equal_enumerators_collide_across_the_files_of_one_kernel(project, run, second, status):
    kernel = f"__global__ void k() {{ if (threadIdx.x < 64) Loop().run(); {second} }}\n"
    part = '#include "ids.h"\nstruct {} {{ __device__ void run() {{ cutlass::arch::NamedBarrier::sync(64, {}); }} }};\n'
    project(
        {
            "ids.h": "#include <cutlass/arch/barrier.h>\nenum Ids { kLoaded = 1, kStored = 1 };\n",
            "loop.h": part.format("Loop", "kLoaded"),
            "store.h": part.format("Store", "kStored"),
            "unit.cu": '#include "loop.h"\n#include "store.h"\n' + kernel,
        }
    )
    assert run("--select", "barrier-id-collision", "loop.h").status == status


ROLES = {
    "roles.h": """#include <cutlass/arch/barrier.h>
struct Shared { cutlass::arch::ClusterTransactionBarrier loaded; };
__device__ void load(Shared& shared) {
  if (threadIdx.x == 0) shared.loaded.arrive_and_expect_tx(1024);
  cutlass::arch::NamedBarrier::arrive(96, 1);
}
""",
    "kernel.cu": """#include "roles.h"
__global__ void kernel() {
  __shared__ Shared shared;
  if (threadIdx.x == 0) shared.loaded.init(1);
  __syncthreads();
  if (threadIdx.x < 32) {
    load(shared);
  } else {
    shared.loaded.wait(0);
    cutlass::arch::NamedBarrier::sync(96, 1);
  }
}
void start() { kernel<<<1, 96>>>(); }
""",
}


@pytest.mark.parametrize("path", list(ROLES))
def test_one_map_spans_a_kernels_files_with_warps_and_mbarriers(project, run, path):
    project(ROLES)
    (drawn,) = json.loads(run("--barriers", path, "--format", "json").out)["maps"]
    (named,), (loaded,) = drawn["barriers"][9]["users"], drawn["mbarriers"]
    assert named["warps"] == {"arrive": [0], "sync": [1, 2]}
    assert named["places"] == {"arrive": [{"path": "roles.h", "line": 5}], "sync": [{"path": "kernel.cu", "line": 10}]}
    assert (loaded["name"], loaded["warps"]["expect"], loaded["warps"]["wait"]) == ("loaded", [0], [1, 2])


def test_the_parts_that_several_workers_have_of_a_kernel_make_one_map(project, run, monkeypatch):
    loop = "#include <cutlass/arch/barrier.h>\ntemplate <int N> __global__ void kernel() {\n"
    loop += "  __shared__ cutlass::arch::ClusterBarrier done;\n  if (threadIdx.x == 0) done.init(N);\n"
    loop += "  __syncthreads();\n  cutlass::arch::NamedBarrier::sync(N, 1);\n}\n"
    unit = '#include "kernel.h"\nvoid start() {{ kernel<{0}><<<1, {0}>>>(); }}\n'
    project({"kernel.h": loop, "a.cu": unit.format(32), "b.cu": unit.format(64), **ROLES})
    serial = run("--barriers", "--format", "json", "--jobs", "1").out
    monkeypatch.setattr(workers, "_RETIRE_AT_BYTES", 0)
    assert run("--barriers", "--format", "json", "--jobs", "3").out == serial
    roles, sized = json.loads(serial)["maps"]
    assert [user["warps"] for user in roles["barriers"][9]["users"]] == [{"arrive": [0], "sync": [1, 2]}]
    assert [user["threads"] for user in sized["barriers"][9]["users"]] == [32, 64]
    assert [user["threads"] for user in sized["mbarriers"]] == ["32 or 64"]


def test_a_crash_in_one_file_leaves_the_maps_of_the_others(project, run, monkeypatch):
    project({"a.cu": KERNEL, "b.cu": KERNEL})
    check = mapper.Mapper.check
    monkeypatch.setattr(
        mapper.Mapper, "check", lambda self, source: os._exit(3) if "a.cu" in source.path else check(self, source)
    )
    done = run("--barriers", "--format", "json")
    assert (done.status, {each["path"] for each in json.loads(done.out)["maps"]}) == (2, {"b.cu"})
    assert "a.cu: crashed the analysis" in done.err
