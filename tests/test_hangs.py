"""How a hang is told: once, in text and SARIF, and in the barrier map."""

import json
import re

import pytest

RING = """#pragma once
#include <cutlass/arch/barrier.h>
struct Ring { cutlass::arch::ClusterBarrier full, empty; };
__device__ void consume(Ring& ring, int tiles) {
  for (int t = 0; t < tiles; ++t) {
    ring.full.wait(t % 2);
    if (threadIdx.x % 32 == 0) ring.empty.arrive();
  }
}
"""
KERNEL = """#include "ring.cuh"
__global__ void kernel(int tiles) {
  __shared__ Ring ring;
  if (threadIdx.x == 0) {
    ring.full.init(32);
    ring.empty.init(COUNT);
  }
  __syncthreads();
  if (threadIdx.x < 128) return consume(ring, tiles);
  for (int t = 0; t < tiles; ++t) {
    ring.empty.wait(t % 2 ^ 1);
    ring.full.arrive();
  }
}
void launch() { kernel<<<1, 160>>>(TILES); }
"""


@pytest.fixture
def ring(project):
    def write(count, tiles=4):
        return project({"ring.cuh": RING, "k.cu": KERNEL.replace("COUNT", str(count)).replace("TILES", str(tiles))})

    return write


def findings(done):
    return [
        (each["rule"], each["location"]["path"], each["location"]["line"]) for each in json.loads(done.out)["findings"]
    ]


def test_the_text_says_who_waits_for_whom(ring, run):
    ring(128)
    out = run().out
    assert "error[mbarrier-count-mismatch]: `empty` expects 128 arrivals in a phase, and gets 4" in out
    assert "warp 4 waits here for ever, on its second trip" in out
    assert "one lane of each of warps 0-3 arrives" in out
    assert "note: with tiles = 4" in out


def test_sarif_has_the_story_as_a_code_flow(ring, run):
    ring(128)
    (result,) = json.loads(run("--format", "sarif").out)["runs"][0]["results"]
    (flow,) = result["codeFlows"][0]["threadFlows"]
    places = [each["location"]["physicalLocation"] for each in flow["locations"]]
    assert [(each["artifactLocation"]["uri"], each["region"]["startLine"]) for each in places] == [
        ("k.cu", 6),
        ("ring.cuh", 7),
        ("k.cu", 11),
        ("ring.cuh", 6),
    ]
    assert flow["locations"][0]["location"]["message"]["text"] == "expects 128"


def test_a_hang_across_two_files_is_one_finding_at_its_cause(ring, run):
    ring(128)
    assert findings(run("--format", "json")) == [("mbarrier-count-mismatch", "k.cu", 6)]


def test_the_other_file_alone_reports_it_too(ring, run):
    ring(128)
    assert findings(run("--format", "json", "ring.cuh")) == [("mbarrier-count-mismatch", "ring.cuh", 7)]


def test_a_baseline_covers_a_hang_in_each_of_its_files(ring, run):
    ring(128)
    run("--write-baseline", "known.json")
    assert [run("--baseline", "known.json", *paths).status for paths in ([], ["k.cu"], ["ring.cuh"])] == [0, 0, 0]


def test_a_comment_at_the_cause_covers_the_other_file(ring, run, project):
    root = ring(128)
    text = (root / "k.cu").read_text().replace("init(128);", "init(128);  // cutlint: ignore[mbarrier-count-mismatch]")
    project({"k.cu": text})
    assert [run(*paths).status for paths in ([], ["ring.cuh"])] == [0, 0]


def test_a_wrong_count_of_a_named_barrier_is_one_finding(project, run):
    project({"a.cu": '__global__ void k() { asm("bar.sync 1, 256;"); }\nvoid f() { k<<<1, 128>>>(); }\n'})
    assert findings(run("--format", "json")) == [("barrier-thread-count", "a.cu", 1)]
    assert findings(run("--format", "json", "--select", "unmatched-barrier")) == [("unmatched-barrier", "a.cu", 1)]


def test_arguments_that_make_too_long_a_run_are_sampled(ring, run):
    ring(128, tiles=1_000_000)
    (finding,) = json.loads(run("--format", "json").out)["findings"]
    assert finding["level"] == "warning"


def test_a_loop_past_the_budget_is_undecided(project, run):
    body = 'for (int i = 0; i < 100000; ++i) asm("bar.sync 1, 64;");'
    project({"a.cu": f"__global__ void k() {{ {body} }}\nvoid f() {{ k<<<1, 64>>>(); }}\n"})
    (site,) = json.loads(run("--format", "json", "--select", "unmatched-barrier").out)["undecided"]
    assert "past the budget of steps" in site["reason"]


@pytest.mark.parametrize(
    ("count", "state", "line"),
    [
        (4, "ended", "ran to its end with tiles = 4"),
        (128, "stuck", "11: warp 4 waits here for ever"),
        ("*(int*)&ring", "not run", "could not be run: an operand depends on a value in shared memory (at 6)"),
    ],
)
def test_the_map_says_how_a_run_ends(ring, run, count, state, line):
    ring(count)
    assert line in run("--barriers", "k.cu").out
    (drawn,) = json.loads(run("--barriers", "--format", "json", "k.cu").out)["maps"]
    assert drawn["run"]["state"] == state


def test_the_values_of_a_run_come_in_the_same_order_every_time(project, run):
    names = ["kQ", "kK", "kV", "kBias", "kMask", "kOut"]
    start = 'asm("mbarrier.init.shared.b64 [%0], 1;" ::"l"(&bars[{}][i]) : "memory");'
    body = "".join(f"for (int i = 0; i < {name}; ++i) {start.format(at)}\n" for at, name in enumerate(names))
    body = f"__shared__ uint64_t bars[6][8];\nif (threadIdx.x == 0) {{ {body} }}\n" + 'asm("bar.sync 1, 64;");'
    parameters = ", ".join(f"int {name}" for name in names)
    project({"k.cu": f"template <{parameters}> __global__ void __launch_bounds__(64) k() {{ {body} }}"})
    (drawn,) = json.loads(run("--barriers", "--format", "json").out)["maps"]
    assert re.findall(r"k\w+", drawn["run"]["inputs"][0].replace("block", "")) == names


def test_a_sum_with_many_branches_in_a_loop_takes_no_time(project, run):
    terms = "".join(f"if (flags[{n}]) sum += flags[i];" for n in range(60))
    loop = f"int sum = 0; for (int i = 0; i < n; ++i) {{ {terms} }}"
    project({"k.cu": f"__global__ void k(int* flags, int n) {{ {loop} if (sum) __syncthreads(); }}"})
    assert run("k.cu").status == 0


_RING = """#include <type_traits>
__device__ unsigned at(void* p) {{ return __cvta_generic_to_shared(p); }}
__device__ void arrive(long* b) {{ asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at(b)) : "memory"); }}
template <class Task> __global__ void generic(int* x) {{
  __shared__ long done;
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 64;" ::"r"(at(&done)) : "memory");
  __syncthreads();
  Task::run(&done, x);
  asm volatile("{{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra L; }}" ::"r"(at(&done)));
}}
{}
""".format
_START = "void start(int* x) { generic<Task><<<1, 64>>>(x); }\n"


@pytest.mark.parametrize("order", [1, -1])
def test_a_run_through_one_of_two_overloads_clears_nothing(project, run, order):
    overloads = """
template <class T> __device__ std::enable_if_t<std::is_trivial_v<T>> signal(long* b) { if (!threadIdx.x) arrive(b); }
template <class T> __device__ std::enable_if_t<!std::is_trivial_v<T>> signal(long* b) { arrive(b); }
struct Task { static __device__ void run(long* b, int*) { signal<int>(b); } };
"""
    *both, task = overloads.splitlines(keepends=True)
    project({"a.cu": _RING("".join(both[::order]) + task + _START)})
    result = run("--verbose")
    assert "undecided[mbarrier-count-mismatch]: a run is stuck, but it is not known which overload" in result.out
    assert "0 findings" in result.out


def test_an_arrival_is_a_site_where_another_file_sets_the_count(project, run):
    task = """#include "ring.cuh"
struct Task { static __device__ void run(long* b, int* x) { for (int i = next(x, threadIdx.x); i; --i) arrive(b); } };
"""
    project({"ring.cuh": _RING(""), "a.cu": task + _START})
    assert "undecided[mbarrier-count-mismatch]" in run("a.cu", "--verbose").out


def test_the_index_of_a_cluster_is_known(project, run):
    task = """struct Task {
  static __device__ void run(long* b, int*) {
    int cluster;
    asm("mov.u32 %0, %%clusterid.x;" : "=r"(cluster));
    if (threadIdx.x < 32 + cluster) arrive(b);
  }
};
"""
    project({"a.cu": _RING(task + _START)})
    assert "expects 64 arrivals in a phase, and gets 32" in run().out
