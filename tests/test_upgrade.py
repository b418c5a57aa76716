"""A baseline written by 6b655d3 hides the same findings, wherever they are reported now."""

import json

import pytest

JOIN = '__device__ void join(int id) { asm volatile("bar.sync %0, 64;" ::"r"(id) : "memory"); }\n'
NAMED = "#include <cutlass/arch/barrier.h>\nusing cutlass::arch::NamedBarrier;\n"
FILL = "__global__ void fill(int* p, int n) {\n  int i = blockIdx.x * 64 + threadIdx.x;\n  if (i < n) p[i] = 1;\n}\n"

# Files with one bug, the entry that 6b655d3 wrote for it, and the place that it reported. Never regenerate an entry.
CASES = {
    "type given to a function": (
        {
            "a.cu": JOIN + "template <class T> __device__ void step() { join(T::id); }\n"
            "struct Big { static constexpr int id = 21; };\n"
            "__global__ void k() { step<Big>(); }\n"
        },
        '{"path": "a.cu", "rule": "barrier-id-overflow", "fingerprint": "e43bed2ec16bca97"}',  # a.cu:4:23
    ),
    "type given to a function in a header": (
        {
            "step.cuh": JOIN + "template <class T> __device__ void step() { join(T::id); }\n",
            "a.cu": '#include "step.cuh"\n'
            "struct Big { static constexpr int id = 21; };\n"
            "__global__ void k() { step<Big>(); }\n",
        },
        '{"path": "a.cu", "rule": "barrier-id-overflow", "fingerprint": "e43bed2ec16bca97"}',  # a.cu:3:23
    ),
    "type given to a class": (
        {
            "a.cu": JOIN + "template <class T> struct Loop { __device__ void run() { join(T::id); } };\n"
            "struct Big { static constexpr int id = 21; };\n"
            "__global__ void k() { Loop<Big> loop; loop.run(); }\n"
        },
        '{"path": "a.cu", "rule": "barrier-id-overflow", "fingerprint": "2cc44d5e5e381f1d"}',  # a.cu:4:23
    ),
    "number given to a class": (
        {
            "a.cu": JOIN + "template <int Id> struct Loop { __device__ void run() { join(Id); } };\n"
            "__global__ void k() { Loop<21> loop; loop.run(); }\n"
        },
        '{"path": "a.cu", "rule": "barrier-id-overflow", "fingerprint": "f83e58e7d075451a"}',  # a.cu:3:28
    ),
    "in a namespace that a macro opens": (
        {
            "a.cu": "#define LIB_BEGIN(name) namespace name {\n#define LIB_END }\n" + JOIN + "LIB_BEGIN(lib)\n"
            "constexpr int id = 21;\n__global__ void k() { join(21); }\nLIB_END\n"
        },
        '{"path": "a.cu", "rule": "barrier-id-overflow", "fingerprint": "f83e58e7d075451a"}',  # a.cu:6:28
    ),
    "number given in an alias": (
        {
            "a.cu": JOIN + "template <int Id> struct Loop { __device__ void run() { join(Id); } };\n"
            "using Big = Loop<21>;\n"
            "__global__ void k() { Big loop; loop.run(); }\n"
        },
        '{"path": "a.cu", "rule": "barrier-id-overflow", "fingerprint": "b3a6c7eb504154be"}',  # a.cu:3:18
    ),
    "member of an aggregate": (
        {
            "a.cu": JOIN + "struct G { int id; __device__ void go() { join(id); } };\n"
            "__global__ void k() { G g{19}; g.go(); }\n"
        },
        '{"path": "a.cu", "rule": "barrier-id-overflow", "fingerprint": "6019e80e17b244a3"}',  # a.cu:3:27
    ),
    "NamedBarrierSync": (
        {
            "a.cu": "#include <cutlass/barrier.h>\n"
            "__global__ void k() { cutlass::detail::NamedBarrierSync<128, 16>::sync(); }\n"
        },
        '{"path": "a.cu", "rule": "barrier-id-overflow", "fingerprint": "228557f71c8768fb"}',  # a.cu:2:62
    ),
    "NamedBarrierManager": (
        {"a.cu": "#include <cutlass/barrier.h>\nusing M = cutlass::NamedBarrierManager<128, 14, 3>;\n"},
        '{"path": "a.cu", "rule": "barrier-id-overflow", "fingerprint": "c69684c471706da3"}',  # a.cu:2:49
    ),
    "collision in two helpers": (
        {
            "a.cu": NAMED + "enum { kA = 1, kB = 1 };\n"
            "__device__ void a() { NamedBarrier::sync(64, kA); }\n"
            "__device__ void b() { NamedBarrier::sync(64, kB); }\n"
            "__global__ void k() { if (threadIdx.x >= 64) b(); else a(); }\n"
        },
        '{"path": "a.cu", "rule": "barrier-id-collision", "fingerprint": "a06e1ba45e4b7bc9"}',  # a.cu:5:46
    ),
    "collision in two methods": (
        {
            "a.cu": NAMED + "enum { kA = 1, kB = 1 };\n"
            "struct L {\n"
            "  __device__ void a() { NamedBarrier::sync(64, kA); }\n"
            "  __device__ void b() { NamedBarrier::sync(64, kB); }\n"
            "};\n"
            "__global__ void k() { L l; if (threadIdx.x >= 64) l.b(); else l.a(); }\n"
        },
        '{"path": "a.cu", "rule": "barrier-id-collision", "fingerprint": "c455c5419dc7059d"}',  # a.cu:6:48
    ),
    "count set by a constructor": (
        {
            "a.cu": "struct Plan {\n"
            "  int length, pieces;\n"
            "  Plan(int n) : length(n), pieces(n / 64) {}\n"
            "};\n"
            "__device__ bool has_work(Plan const& plan, int piece) {\n"
            "  if (plan.pieces <= piece) return false;\n"
            "  int own = (plan.length - 1) / 64 + 1;\n"
            "  return piece < own;\n"
            "}\n"
        },
        '{"path": "a.cu", "rule": "host-device-bound-mismatch", "fingerprint": "bc1e59f358efe899"}',  # a.cu:3:3
    ),
    "id given to a wrapper": (
        {
            "a.cu": JOIN + "__device__ void step(int id) { join(id + 2); }\n"
            "__global__ void k() { int id = 19; step(id); }\n"
        },
        '{"path": "a.cu", "rule": "barrier-id-overflow", "fingerprint": "247b75866b41ab95"}',  # a.cu:3:41
    ),
    "barrier in a lambda": (
        {
            "a.cu": "__device__ void work();\n"
            "__global__ void k() {\n"
            "  auto meet = [] { __syncthreads(); };\n"
            "  if (threadIdx.x < 64) meet(); else work();\n"
            "}\n"
        },
        '{"path": "a.cu", "rule": "divergent-syncthreads", "fingerprint": "a626140fe1ccec31"}',  # a.cu:4:25
    ),
    "grid from a function": (
        {
            "a.cu": FILL + "dim3 grid_of(int n) { return dim3(n / 64); }\n"
            "void f(int* p, int n) { fill<<<grid_of(n), 64>>>(p, n); }\n"
        },
        '{"path": "a.cu", "rule": "host-device-bound-mismatch", "fingerprint": "b6dcd6ddf9572348"}',  # a.cu:6:32
    ),
    "grid given to cudaLaunchKernel": (
        {
            "a.cu": FILL + "void f(int* p, int n) {\n"
            "  void* a[] = {&p, &n};\n"
            "  cudaLaunchKernel((void*)fill, dim3(n / 64), dim3(64), a, 0, 0);\n"
            "}\n"
        },
        '{"path": "a.cu", "rule": "host-device-bound-mismatch", "fingerprint": "68926dbd11570286"}',  # a.cu:7:33
    ),
    "launch through a variable": (
        {"a.cu": FILL + "void f(int* p, int n, cudaStream_t s) { auto k = fill; k<<<(n + 63) / 64, 64>>>(p, n); }\n"},
        '{"path": "a.cu", "rule": "stream-not-forwarded", "fingerprint": "40664ad5487df045"}',  # a.cu:5:56
    ),
}


def findings(run, *flags):
    done = run("--format", "json", *flags)
    assert done.status in (0, 1), done.err
    return json.loads(done.out)["findings"]


def baseline(entry):
    return {"baseline.json": f'{{"version": 1, "findings": [{entry}]}}'}


@pytest.mark.parametrize("case", CASES)
def test_the_bug_is_still_found_by_the_same_rule(project, run, case):
    files, entry = CASES[case]
    project(files)
    assert {each["rule"] for each in findings(run)} == {json.loads(entry)["rule"]}


@pytest.mark.parametrize("case", CASES)
def test_the_released_baseline_hides_it(project, run, case):
    files, entry = CASES[case]
    project(files | baseline(entry))
    assert findings(run, "--baseline", "baseline.json") == []


def test_an_entry_for_a_moved_finding_hides_no_second_bug(project, run):
    files, entry = CASES["type given to a function"]
    project({"a.cu": files["a.cu"] + "__global__ void other() { join(30); }\n"} | baseline(entry))
    (left,) = findings(run, "--baseline", "baseline.json")
    assert "30" in left["message"]
