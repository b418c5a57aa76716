"""What the rules about races do beyond their fixtures: builds, related places, and what 6b655d3 has stored."""

import json

import pytest

INIT = """__global__ void k() {
  __shared__ uint64_t full;
  if (threadIdx.x == 0) cute::initialize_barrier(full, 1);
  __syncthreads();
  if (threadIdx.x == 0) cute::set_barrier_transaction_bytes(full, 1024);
}
"""
STORE = """__device__ void send(float* to, float const* from) {
  unsigned address = __cvta_generic_to_shared(from);
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;" ::"l"(to), "r"(address));
}
__global__ void k(float* out) {
  __shared__ float tile[128];
  tile[threadIdx.x] = 1;
  __syncthreads();
  if (threadIdx.x == 0) send(out, tile);
}
"""
# As 6b655d3 wrote it for those two files. Never regenerate it.
RELEASED_BASELINE = """{"version": 1, "findings": [
  {"path": "a.cu", "rule": "missing-async-fence", "fingerprint": "7ca6ce4b4a673f45"},
  {"path": "b.cu", "rule": "missing-async-fence", "fingerprint": "1803dc1bc93a31d4"}
]}"""
FENCES = "missing-async-fence,missing-barrier-init-fence,unused-suppression"
OVERLAPPING = """__global__ void k(float const* a, float const* b, float* out) {{
  {wait}
  float const first = a[threadIdx.x];
  out[threadIdx.x] = first + b[threadIdx.x];
}}
void launch(float* a, float* b, float* out) {{
  cudaLaunchAttribute attribute;
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {{1, 128, 0, 0, &attribute, 1}};
  cudaLaunchKernelEx(&config, k, a, b, out);
}}
"""


def findings(run, *flags):
    done = run("--format", "json", *flags)
    assert done.status in (0, 1), done.err
    return json.loads(done.out)["findings"]


def rules(run, *flags):
    return [each["rule"] for each in findings(run, *flags)]


def test_only_the_fence_before_a_store_is_asked_for_by_default(project, run):
    project({"a.cu": INIT, "b.cu": STORE})
    assert rules(run) == ["missing-async-fence"]
    assert rules(run, "--select", FENCES) == ["missing-barrier-init-fence", "missing-async-fence"]


def test_a_released_baseline_covers_both_fence_rules(project, run):
    project({"a.cu": INIT, "b.cu": STORE, "baseline.json": RELEASED_BASELINE})
    assert rules(run, "--select", FENCES, "--baseline", "baseline.json") == []


@pytest.mark.parametrize("flags", [(), ("--select", FENCES)], ids=["default rules", "both rules"])
def test_a_comment_with_the_former_id_covers_an_init_and_is_in_use(project, run, flags):
    project({"a.cu": INIT.replace("1);", "1);  // cutlint: ignore[missing-async-fence] never failed")})
    assert rules(run, *flags) == []


def test_a_comment_with_the_former_id_that_covers_nothing_is_reported(project, run):
    project({"a.cu": INIT.replace("}\n", "}\nint other;  // cutlint: ignore[missing-async-fence]\n")})
    assert rules(run) == ["unused-suppression"]


def test_one_finding_points_at_each_input_that_is_read_with_no_wait(project, run):
    project({"a.cu": OVERLAPPING.format(wait="")})
    (found,) = findings(run)
    assert (found["rule"], found["location"]["line"]) == ("dependent-launch-race", 3)
    assert sorted(each["line"] for each in found["related"]) == [4, 11]


@pytest.mark.parametrize(
    ("wait", "flags", "lacking"),
    [
        ("cutlass::arch::wait_on_dependent_grids();", "-arch=sm_90a", "SM90"),
        ("cutlass::arch::wait_on_dependent_grids();", "-arch=sm_90a -DCUTLASS_ENABLE_GDC_FOR_SM100=1", "SM90"),
        ("cutlass::arch::wait_on_dependent_grids();", "-arch=sm_120a -DCUTLASS_ENABLE_GDC_FOR_SM90", "SM100"),
        ("cutlass::arch::wait_on_dependent_grids();", "-arch=sm_90a -DCUTLASS_ENABLE_GDC_FOR_SM90=0", None),
        ("cudaGridDependencySynchronize();", "-arch=sm_90a", None),
    ],
)
def test_cutlasss_wait_needs_the_macro_of_its_target(project, run, wait, flags, lacking):
    root = project({"a.cu": OVERLAPPING.format(wait=wait)})
    entry = {"directory": str(root), "file": "a.cu", "command": f"nvcc {flags} -c a.cu"}
    project({"build/compile_commands.json": json.dumps([entry])})
    assert findings(run) == []
    advice = [each["help"] for each in findings(run, "-p", "build")]
    assert advice == ([f"define `CUTLASS_ENABLE_GDC_FOR_{lacking}`"] if lacking else [])


@pytest.mark.parametrize(
    ("declared", "write", "read"),
    [("float4 s[64]", "s[9] = {}", "s[9].y"), ("float s[256]", "s[9] = 0", "((float4*)s)[2].y")],
)
def test_elements_are_counted_as_they_are_declared(project, run, declared, write, read):
    kernel = f"__global__ void k(float* x) {{ __shared__ {declared}; if (threadIdx.x == 0) {write}; *x = {read}; }}\n"
    project({"a.cu": kernel + "void launch(float* x) { k<<<1, 64>>>(x); }\n"})
    assert "element 9 of `s`" in findings(run)[0]["message"]


def test_a_race_names_two_threads_and_an_element(project, run):
    project(
        {
            "a.cu": "__global__ void k(float* data) {\n  __shared__ float tile[64];\n"
            "  tile[threadIdx.x] = data[threadIdx.x];\n  data[threadIdx.x] = tile[63 - threadIdx.x];\n}\n"
            "void launch(float* data) { k<<<1, 64>>>(data); }\n"
        }
    )
    (found,) = findings(run)
    assert found["message"] == "thread 0 writes element 0 of `tile` and thread 63 reads it, with no barrier between"
    assert [each["line"] for each in found["related"]] == [3]


def test_a_reason_names_the_file_of_the_code_that_it_is_about(project, run):
    header = "template <class Hook>\n__device__ void prepare(Hook hook) {\n  hook();\n}\n"
    kernel = STORE.replace("__global__ void k(", "template <class Hook>\n__global__ void k(Hook hook, ")
    kernel = kernel.replace("  __syncthreads();", "  prepare(hook);\n  __syncthreads();")
    project({"prepare.h": header, "a.cu": f'#include "prepare.h"\n{kernel}'})
    (site,) = json.loads(run("--format", "json", "--select", "missing-async-fence").out)["undecided"]
    assert site["location"]["path"] == "a.cu"
    assert site["reason"].endswith(" at prepare.h:3 may hold the fence")


@pytest.mark.parametrize(
    ("head", "call"),
    [("void operator()(float* x, char* raw)", "Op{}"), ("static void run(float* x, void* raw)", "Op::run")],
)
def test_a_functor_is_judged_on_the_shared_memory_that_a_generic_kernel_hands_it(project, run, head, call):
    project(
        {
            "launch.cuh": f"""template <class Op> __global__ void generic(float* x) {{
  extern __shared__ char raw[];
  {call}(x, raw);
}}
template <class Op> void launch(float* x) {{ generic<Op><<<1, 64, 256>>>(x); }}
""",
            "a.cu": f"""#include "launch.cuh"
struct Reverse {{
  __device__ {head} {{
    float* tile = reinterpret_cast<float*>(raw);
    tile[threadIdx.x] = x[threadIdx.x];
    x[threadIdx.x] = tile[63 - threadIdx.x];
  }}
}};
void start(float* x) {{ launch<Reverse>(x); }}
""",
        }
    )
    assert "a.cu:6:22: error: thread" in run("a.cu", "--format", "concise").out


def test_a_replay_that_meets_a_budget_is_made_again_with_fewer_trips(project, run, monkeypatch):
    monkeypatch.setattr("cutlint.kernel.order.beats.MOST_BEATS", 20)
    kernel = """__global__ void k(float* x) {
  __shared__ float tile[64];
  for (int step = 0; step < 100; ++step) {
    tile[threadIdx.x] = x[step];
    __syncthreads();
    x[threadIdx.x] += tile[63 - threadIdx.x];
  }
}
void start(float* x) { k<<<1, 64>>>(x); }
"""
    project({"a.cu": kernel})
    assert "on the next trip, with no barrier between" in run().out
