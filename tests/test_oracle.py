"""What libclang tells of whole units."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import wheels

from cutlint.cxx.deep import arguments, libclang
from cutlint.cxx.deep.oracle import Instantiation, Oracle, reachable
from cutlint.cxx.deep.unit import oracle_of
from cutlint.project.compile_commands import Command

CUTE = """
namespace cute {
template <auto v> struct C { constexpr operator decltype(v)() const { return v; } };
template <int v> using Int = C<v>;
template <class T> constexpr Int<128> size(T const&) { return {}; }
}
"""
GEMM = """
#include <cutlass/cutlass.h>
#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;
using Tile = cute::Shape<cute::_64, cute::_128, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;
using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster,
    cutlass::epilogue::collective::EpilogueTileAuto, float, float, Half, Rows, 8, Half, Rows, 8,
    cutlass::epilogue::TmaWarpSpecialized>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Half, Rows, 8, Half, Columns, 8, float, Tile, Cluster,
    cutlass::gemm::collective::StageCount<4>, cutlass::gemm::KernelTmaWarpSpecializedPingpong>::CollectiveOp;
using Kernel = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;

cutlass::Status multiply(Gemm::Arguments const& arguments, cudaStream_t stream) {
  return Gemm().run(arguments, nullptr, stream);
}
"""


@pytest.fixture
def ask(project, monkeypatch):
    """Gives the oracle of a unit's text, as on a machine with no toolkit."""
    monkeypatch.setattr(arguments, "_toolkit", lambda compiler: None)

    def oracle(text, headers=None, architecture="", use_cache=False):
        texts = {"unit.cu": text, **(headers or {})}
        root = project(texts).resolve()
        files = {str(root / name): content.encode() for name, content in texts.items()}
        return oracle_of(Command(str(root / "unit.cu"), (str(root),), (), "nvcc", "17", architecture), files, use_cache)

    return oracle


@pytest.fixture
def parses(monkeypatch):
    """The units that libclang has been asked to parse."""
    asked, parsed = [], libclang.parsed
    monkeypatch.setattr(libclang, "parsed", lambda path, *rest: asked.append(path) or parsed(path, *rest))
    return asked


def spelled(function, extent):
    return Path(function.path).read_bytes()[slice(*extent)].decode()


def values(function):
    return {spelled(function, extent): value for extent, value in function.values.items()}


def callees(function):
    return {spelled(function, extent): callee for extent, callee in function.callees.items()}


def test_a_call_leads_to_the_partial_specialisation_in_another_file(ask):
    header = """// é
    template <int N, bool Wide> struct Role { static __device__ int threads() { return N; } };
    template <int N> struct Role<N, true> { static __device__ int threads() { return N * 2 + 32; } };
    """
    unit = '#include "role.h"\n__global__ void k() { Role<128, true>::threads(); }'
    (kernel,) = ask(unit, {"role.h": header}).kernels
    callee = callees(kernel)["Role<128, true>::threads()"]
    assert (Path(callee.path).name, callee.name, callee.is_kernel) == ("role.h", "threads", False)
    assert header.encode()[callee.body :].startswith(b"{ return N * 2")
    assert values(callee) == {"N * 2 + 32": 288}


def test_each_instance_has_its_own_branch_of_if_constexpr(ask):
    oracle = ask("""
    struct Array { constexpr int size() const { return 2; } };
    __device__ void wide() {}
    template <int N> __global__ void k(Array a) { if constexpr (a.size() < N) wide(); }
    void launch() { k<1><<<1, 1>>>({}); k<4><<<1, 1>>>({}); }
    """)
    found = {values(kernel)["a.size() < N"]: "wide()" in callees(kernel) for kernel in oracle.kernels}
    assert found == {0: False, 1: True}


def test_a_launch_names_its_kernel_and_keeps_its_sizes(ask):
    oracle = ask("""
    template <int A, int B> struct Traits { static constexpr int kThreads = A * B; };
    template <class T> __global__ void __launch_bounds__(Traits<sizeof(T), 96>::kThreads, 1) k(T*);
    void launch(float* p) { k<<<1, Traits<3, 128>::kThreads>>>(p); }
    template <class T> __global__ void k(T*) {}
    void keep() { auto pointer = &k<char>; }
    void neither() { keep(); }
    """)
    launchers = {launcher.name: launcher for launcher in oracle.launchers}
    assert sorted(launchers) == ["keep", "launch"]
    assert values(launchers["launch"]) == {"Traits<3, 128>::kThreads": 384}
    assert callees(launchers["launch"])["k"].max_threads == 384
    assert callees(launchers["keep"])["k<char>"].max_threads == 96


@pytest.mark.parametrize(
    "launcher",
    [
        "int main() { k<<<1, 1>>>(); }",
        'extern "C" void go(); void go() { k<<<1, 1>>>(); }',
        "struct S { void go(); }; void S::go() { k<<<1, 1>>>(); }",
        "struct S { friend void go(S) { k<<<1, 1>>>(); } };",
        "template <int> void go(); template <> void go<1>() { k<<<1, 1>>>(); }",
        "template <int> struct S { void go(); }; template <int N> void S<N>::go() { k<<<1, 1>>>(); }"
        "template struct S<1>;",
    ],
)
def test_a_launch_survives_in_any_kind_of_function(ask, launcher):
    oracle = ask(f"__global__ void k() {{}}\n{launcher}")
    assert [(callees(each)["k"], each.broken) for each in oracle.launchers] == [(oracle.kernels[0], [])]


def test_lambdas_have_bodies_of_their_own(ask):
    (kernel,) = ask("""
    constexpr int kStages = 3;
    __global__ void k() {
      auto plain = [&] { return kStages; };
      auto generic = [](auto x) { return sizeof(x); };
      plain(); generic('a'); generic(1.0);
    }""").kernels
    assert values(kernel) == {}
    found = callees(kernel)
    assert values(found["plain()"]) == {"kStages": 3}
    assert [values(found[call])["sizeof(x)"] for call in ("generic('a')", "generic(1.0)")] == [1, 8]


def test_a_lambda_in_a_switch_macro_is_a_launcher_for_each_case(ask):
    oracle = ask("""
    #define SWITCH(c, B, ...) [&] { if (c) { constexpr bool B = true; __VA_ARGS__(); } \\
                                    else { constexpr bool B = false; __VA_ARGS__(); } }()
    template <bool B> __global__ void k() {}
    void launch(bool c) { SWITCH(c, Wide, [&] { k<Wide><<<1, Wide ? 256 : 128>>>(); }); }
    """)
    assert sorted(values(launcher)["Wide ? 256 : 128"] for launcher in oracle.launchers) == [128, 256]
    assert {callees(launcher)["k<Wide>"] for launcher in oracle.launchers} == set(oracle.kernels)


def test_a_variable_has_its_class_and_its_numbers(ask):
    text = """template <int N, bool Flag> struct Ring { struct Params { int count; }; };
    template <class R> __global__ void k() { R ring; typename R::Params params; int plain; }
    template __global__ void k<Ring<3, true>>();"""
    ring, params = ask(text).kernels[0].classes.values()
    assert (ring.name, ring.arguments, ring.offset) == ("Ring", (3, 1), text.index("Ring"))
    assert (params.name, params.outer) == ("Params", ring)


def test_constructors_and_operators(ask):
    (kernel,) = ask("""
    template <int N> struct State {
      int count;
      __device__ State(int start) : count(start + N * 2) {}
      __device__ void operator++() { asm volatile("bar.sync %0;" :: "n"(N + 1)); }
    };
    __global__ void k(int n) { State<4> first(n); State<5> second{n}; auto third = State<6>(n); ++first; }
    """).kernels
    assert {call: values(callee) for call, callee in callees(kernel).items()} == {
        "first": {"N * 2": 8},
        "second": {"N * 2": 10},
        "State<6>(n)": {"N * 2": 12},
        "++first": {"N + 1": 5},
    }


@pytest.mark.parametrize(
    "instantiation",
    [
        "template void a::run<90>(int);",
        "namespace a { template void run<90>(int); }",
        "#define MAKE(n) template void a::run<n>(int);\nMAKE(90)",
        "template struct a::Runner<90>;",
        "template __global__ void a::k<90>(int);",
    ],
)
def test_explicit_instantiations_are_roots(ask, instantiation):
    oracle = ask(f"""
    namespace a {{
    template <int Arch> __global__ void k(int n) {{ n = Arch; }}
    template <int Arch> void run(int n) {{ k<Arch><<<1, 1>>>(n); }}
    template <int Arch> struct Runner {{ void go() {{ run<Arch>(1); }} }};
    }}
    {instantiation}
    """)
    assert [values(kernel) for kernel in oracle.kernels] == [{"Arch": 90}]
    assert [launcher.name for launcher in oracle.launchers] == ([] if "__global__" in instantiation else ["run"])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("7", {}),
        ("-kFour", {"-kFour": -4}),  # as written, and not as converted to unsigned
        ("n + kFour * 2", {"kFour * 2": 8}),
        ("unsigned(Id::second)", {"unsigned(Id::second)": 6}),
        ("cute::size(n)", {"cute::size(n)": 128}),
        ("cute::size(n) + 32", {"cute::size(n) + 32": 160}),
        ("cute::C<true>{}", {"cute::C<true>{}": 1}),
        ("cute::Int<-2>{}", {"cute::Int<-2>{}": -2}),
        ("plus_one(kFour)", {"plus_one(kFour)": 5}),
        ("THREADS", {"THREADS": 128}),
        # libclang folds each of these to a number
        ("plus_one(n)", {}),
        ("(__syncthreads(), 3)", {}),
        ("__syncthreads_or(1) && false", {}),
        # and these would have one at an extent that is not theirs
        ("PLUS_FOUR(n)", {}),
        ("synchronised()", {}),
    ],
)
def test_values(ask, expression, expected):
    unit = f"""
    #include <cute/int.hpp>
    #define THREADS 128
    #define PLUS_FOUR(x) x + kFour
    constexpr int kFour = 4;
    enum class Id {{ first = 5, second }};
    constexpr int plus_one(int const& x) {{ int sum = 1; sum += x; return sum; }}
    __device__ cute::Int<2> synchronised() {{ __syncthreads(); return {{}}; }}
    __global__ void k(int n, unsigned* out) {{ *out = {expression}; }}
    """
    (kernel,) = ask(unit, {"cute/int.hpp": CUTE}).kernels
    assert (values(kernel), kernel.broken) == (expected, [])
    assert not any("cute" in call for call in callees(kernel))


def test_an_extent_with_two_meanings_is_left_out(ask):
    (kernel,) = ask("""
    template <class T> __device__ void one(T) {}
    template <int... N> __device__ void numbers(int* out) { ((*out += N), ...); }
    template <class... T> __device__ void all(T... each) { (one(each), ...); }
    __global__ void k(int* out) { numbers<1, 2>(out); all(1, 2.0); }
    """).kernels
    assert [(callee.values, callee.callees) for callee in kernel.callees.values()] == [({}, {})] * 2


@pytest.mark.parametrize(("architecture", "expected"), [("", 901), ("80", 800), ("100", 1002)])
def test_the_architecture(ask, architecture, expected):
    unit = """
    #if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    #define FEATURES 1
    #elif defined(__CUDA_ARCH_FEAT_SM100_ALL)
    #define FEATURES 2
    #else
    #define FEATURES 0
    #endif
    __global__ void k(int* out) { *out = __CUDA_ARCH__ + FEATURES; }
    """
    assert list(ask(unit, architecture=architecture).kernels[0].values.values()) == [expected]


def test_errors_leave_marks(ask):
    (kernel,) = ask("""
    template <class T> __device__ auto deduced(T t) { return t.absent(); }
    template <class T> __device__ void lost(T t) { typename T::absent x; }
    __device__ void fine() { if (threadIdx.x) throw 1; }
    __global__ void k() { deduced(1); lost(1); fine(); undeclared(); }
    """).kernels
    assert {"deduced(1)", "undeclared()"} <= {spelled(kernel, extent) for extent in kernel.broken}
    lost = callees(kernel)["lost(1)"]
    assert [spelled(lost, extent) for extent in lost.broken] == ["{ typename T::absent x; }"]
    assert callees(kernel)["fine()"].broken == []


def test_a_very_deep_expression_is_marked(ask):
    (kernel,) = ask(f"__global__ void k(int n) {{ n = {'n + ' * 2000}n; }}").kernels
    assert kernel.broken


@pytest.mark.parametrize(
    ("text", "obstacle"),
    [
        ('#include "absent.h"\n__global__ void k() {}', "these headers were not found: absent.h"),
        ("enum Id { first = absent, second };\n__global__ void k() {}", "libclang stops at unit.cu:1: use of"),
        ("struct Storage { Absent x; };\n__global__ void k() {}", "libclang stops at unit.cu:1: unknown type"),
        ("template <class T> __global__ void k() {}\nauto p = k<Absent>;", "libclang stops at unit.cu:2: use of"),
    ],
)
def test_obstacles(ask, text, obstacle):
    oracle = ask(text)
    assert oracle.obstacle.startswith(obstacle)
    assert oracle.kernels == []


def test_unsaved_text_stands_in_for_a_header_that_is_the_unit(project):
    path = str(project({"k.cuh": "#pragma once\n"}).resolve() / "k.cuh")
    oracle = oracle_of(Command(path, (), (), "nvcc", "17", ""), {path: b"#pragma once\n__global__ void k() {}"}, False)
    assert [(kernel.name, kernel.body) for kernel in oracle.kernels] == [("k", 33)]


def test_a_long_chain_of_calls_pickles():
    chain = [Instantiation("a.cu", number, "f") for number in range(5000)]
    for caller, callee in zip(chain, [*chain[1:], chain[0]], strict=True):
        caller.callees[0, 1] = callee
    copy = pickle.loads(pickle.dumps(Oracle([chain[0]], [chain[1]])))
    assert [function.body for function in reachable(copy.launchers)] == list(range(5000))
    assert copy.launchers[0].callees[0, 1] is copy.kernels[0]


def test_the_cache_holds_until_something_that_was_read_changes(ask, project, parses):
    unit = '#include "other.h"\n__global__ void k(int* out) { *out = kCount; }'
    other = project({"other.h": "constexpr int kCount = 1;"}) / "other.h"  # not among the unit's files

    def count(text=unit, **options):
        return values(ask(text, use_cache=True, **options).kernels[0])["kCount"], len(parses)

    assert count() == count() == (1, 1)
    other.write_text("constexpr int kCount = 22;")
    assert count() == count() == (22, 2)
    assert count(unit + " ") == (22, 3)
    assert count(architecture="80") == (22, 4)


def test_a_missing_header_is_looked_for_again(ask, project):
    unit = '#include "late.h"\n__global__ void k() {}'
    assert ask(unit, use_cache=True).obstacle
    project({"late.h": ""})
    assert ask(unit, use_cache=True).kernels


def test_a_damaged_or_unwritable_cache_is_harmless(ask, monkeypatch, parses):
    unit, home = "__global__ void k() {}", Path(os.environ["XDG_CACHE_HOME"], "cutlint")
    assert ask(unit).kernels
    assert not home.exists()
    ask(unit, use_cache=True)
    (stored,) = home.iterdir()
    stored.write_bytes(stored.read_bytes()[:-5])
    assert ask(unit, use_cache=True).kernels
    monkeypatch.setenv("XDG_CACHE_HOME", str(stored))
    assert ask(unit, use_cache=True).kernels
    assert len(parses) == 4


def test_the_toolkit_is_found_past_a_wrapper_script(project, monkeypatch):
    root = project({"wrapper/bin/nvcc": "#!/bin/sh\n", "cuda/include/cuda_runtime.h": ""})
    (root / "wrapper/bin/nvcc").chmod(0o755)
    monkeypatch.setenv("PATH", str(root / "wrapper/bin"))
    monkeypatch.setenv("CUDA_HOME", str(root / "cuda"))
    assert str(root / "cuda/include") in arguments.arguments_of(Command("k.cu", (), (), "nvcc", "17", ""))


def test_clang_is_loaded_only_for_a_parse():
    check = "import sys, cutlint.cxx.deep.unit; sys.exit('clang' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.corpus
def test_a_pingpong_gemm(project):
    if arguments._toolkit("nvcc") is None:
        pytest.skip("CUTLASS needs the CUDA toolkit's headers")
    path = str(project({"gemm.cu": GEMM}).resolve() / "gemm.cu")
    command = Command(path, (str(wheels.cutlass("4.2.0") / "include"),), (), "nvcc", "17", "90")
    oracle = oracle_of(command, {path: GEMM.encode()}, False)
    (kernel,) = oracle.kernels
    assert (kernel.name, kernel.max_threads) == ("device_kernel", 384)
    (run,) = [launcher for launcher in oracle.launchers if launcher.name == "run"]
    assert callees(run)["device_kernel<GemmKernel>"] is kernel
    functions = reachable([kernel])
    assert {
        ("sm90_mma_tma_gmma_ss_warpspecialized.hpp", "load"),
        ("sm90_mma_tma_gmma_ss_warpspecialized.hpp", "mma"),
        ("sm90_epilogue_tma_warpspecialized.hpp", "store"),
        ("sm90_pipeline.hpp", "producer_acquire"),
    } <= {(Path(function.path).name, function.name) for function in functions}
    assert not any(function.broken for function in functions)


@pytest.mark.corpus
def test_a_pingpong_gemm_runs_to_its_end(project, run):
    if arguments._toolkit("nvcc") is None:
        pytest.skip("CUTLASS needs the CUDA toolkit's headers")
    project({"gemm.cu": GEMM})
    assert "ran to its end" in run("--deep", "--barriers", "--cutlass", wheels.cutlass("4.2.0"), "gemm.cu").out
