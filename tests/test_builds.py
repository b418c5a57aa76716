import json
import shlex

import pytest
import wheels
from samples import BUGGY, barrier_call, cutlass

from cutlint.project import compile_commands

WAIT = 'asm volatile("bar.sync %0, 32;" :: "r"({}) : "memory");'
MAINLOOP = "template <class Traits> __device__ void run() { " + WAIT.format("Traits::kId") + " }\n"
# Only a compiler orders two partial specialisations that both match.
TRAITS = """#include "mainloop.h"
template <class T, bool Wide> struct Traits { static constexpr int kId = 3; };
template <class T> struct Traits<T, true> { static constexpr int kId = 4; };
template <class T> struct Traits<T*, true> { static constexpr int kId = ID; };
__global__ void kernel() { run<Traits<int*, true>>(); }
"""


def database(root, command, file="main.cu"):
    return {"build/compile_commands.json": json.dumps([{"directory": str(root), "file": file, "command": command}])}


def test_a_define_gives_a_value_and_selects_a_branch(project, run):
    project(
        {
            "a.cu": "#ifndef ID\n#define ID 3\n#endif\n"
            f"void g() {{ {WAIT.format('ID')} }}\n#if LEVEL > 1\n{BUGGY}#endif\n"
        }
    )
    assert "1 finding " in run().out
    assert "0 findings" in run("-DLEVEL=1").out
    assert "hardware barrier 17" in run("-D", "ID=17").out


@pytest.mark.parametrize("flag", ["-DA='b c'", r"-DA=\"b\ c\"", r'"-DA=b \" c"d', "-DA=''\t-DB", r"'-DA=\' -DB"])
def test_a_command_is_split_as_a_shell_would(project, flag):
    root = project({})
    entry = {"directory": str(root), "file": "main.cu"}
    entries = [{**entry, "command": f"nvcc {flag}"}, {**entry, "arguments": ["nvcc", *shlex.split(flag)]}]
    project({"build/compile_commands.json": json.dumps(entries)})
    first, second = compile_commands.load("build")
    assert first.defines == second.defines != ()


def test_nvccs_flags_are_read(project):
    root = project({"includes.rsp": '-I"with space" -isystem=sys'})
    command = "nvcc -Ia,b --include-path c --options-file includes.rsp -DA=1,B -D C=f(1,2) --define-macro=D -UD"
    project(database(root, command + " -gencode arch=compute_90a,code=sm_90a -std=c++20 -c main.cu"))
    (found,) = compile_commands.load("build")
    assert found.include_paths == tuple(str(root / name) for name in ("a", "b", "c", "with space", "sys"))
    assert dict(found.defines) == {"A": "1", "B": "1", "C": "f(1,2)"}
    assert (found.standard, found.architecture) == ("20", "90")


def test_flags_in_lists_of_files_in_nested_files_and_for_the_host_compiler(project):
    root = project({"a.rsp": "-DA --options-file sub/c.rsp", "b.rsp": "-DB", "sub/c.rsp": "-DC @d.rsp", "d.rsp": "-DD"})
    flags = "--options-file a.rsp,b.rsp -Xcompiler=-DE,-DF=2 -Xcompiler '-DG -Iinc' --compiler-options -DH,-fPIC"
    project(database(root, f"nvcc {flags} -c main.cu"))
    (found,) = compile_commands.load("build")
    assert dict(found.defines) == dict.fromkeys("ABCDEGH", "1") | {"F": "2"}
    assert (found.include_paths, found.trouble) == ((str(root / "inc"),), "")


def test_flags_for_the_preprocessor_count_and_those_for_the_linker_do_not(project):
    root = project({"a.h": "", "b.h": ""})
    flags = "-Wp,-DA,-DB=2 -Xclang -include -Xclang a.h -imacros b.h -Xlinker @loader_path -Xpreprocessor -DC"
    project(database(root, f"clang++ {flags} -c main.cu"))
    (found,) = compile_commands.load("build")
    assert (dict(found.defines), found.trouble) == ({"A": "1", "B": "2", "C": "1"}, "")
    assert found.forced_includes == (str(root / "a.h"), str(root / "b.h"))


@pytest.mark.parametrize("flag", ["-include ids.h", "--pre-include=vector,ids.h", "-Xcompiler -include,inc/ids.h"])
@pytest.mark.parametrize("mode", [(), ("--deep",)])
def test_a_forced_include_is_read(project, run, flag, mode):
    root = project({"main.cu": f"__global__ void k() {{ {WAIT.format('kId')} }}", "inc/ids.h": "enum { kId = 17 };"})
    project(database(root, f"nvcc -Iinc {flag} -include-pch x.pch -c main.cu"))
    assert "hardware barrier 17" in run("-p", "build", *mode, "main.cu").out


@pytest.mark.parametrize(("name", "said"), [("absent.rsp", "No such file"), ("self.rsp", "without end")])
def test_a_response_file_that_cannot_be_read_is_trouble_for_its_own_source_alone(project, run, name, said):
    root = project(
        {"main.cu": barrier_call("ID"), "other.cu": BUGGY, "a.h": barrier_call("ID"), "self.rsp": "@self.rsp"}
    )
    commands = {"other.cu": f"nvcc --options-file {name}", "main.cu": "nvcc -DID=9"}
    entries = [{"directory": str(root), "file": file, "command": command} for file, command in commands.items()]
    project({"compile_commands.json": json.dumps(entries)})
    done = run("-p", ".", "main.cu", "a.h")
    assert (done.status, done.err, "2 findings" in done.out) == (1, "", True)
    done = run("-p", ".")
    assert (done.status, done.err.count("\n"), "3 findings" in done.out) == (2, 1, True)
    assert done.err.startswith("cutlint: other.cu: was linted without the flags in") and said in done.err


def test_the_database_supplies_cutlass_and_macros(project, run):
    root = project({"main.cu": barrier_call("ID"), **cutlass("../elsewhere", 5)})
    project(database(root, "nvcc -I../elsewhere/include -DID=12 -c main.cu"))
    assert "barrier id 12 becomes hardware barrier 17" in run("-p", "build").out


@pytest.mark.parametrize("content", ["{", "[1]", '[{"file": "a.cu"}]'])
def test_a_broken_database_is_named(project, run, content):
    project({"compile_commands.json": content})
    done = run("-p", ".")
    assert done.status == 2
    assert "compile_commands.json: not a compilation database" in done.err


@pytest.mark.parametrize(
    ("barrier", "summary"), [(15, "0 findings, 0 undecided"), (16, "(1 error, 0 warnings), 0 und")]
)
def test_deep_judges_a_header_by_its_instances(project, run, barrier, summary):
    root = project({"mainloop.h": MAINLOOP, "main.cu": TRAITS})
    project(database(root, f"nvcc -DID={barrier} -c main.cu"))
    flags = ["-p", "build", "--select", "barrier-id-overflow", "mainloop.h"]
    assert "0 findings, 1 undecided" in run(*flags).out
    assert summary in run("--deep", *flags).out


def test_deep_finds_the_project_s_headers_with_no_database(project, run):
    project({"lib/include/mainloop.h": MAINLOOP, "src/main.cu": "#define ID 16\n" + TRAITS})
    assert "(1 error, 0 warnings), 0 und" in run("--deep", "--select", "barrier-id-overflow", "lib").out


def test_deep_names_a_missing_header_and_keeps_the_fast_findings(project, run):
    root = project(
        {"mainloop.h": MAINLOOP + f"void g() {{ {WAIT.format(20)} }}", "main.cu": "#include <absent.h>\n" + TRAITS}
    )
    project(database(root, "nvcc -DID=3 -c main.cu"))
    out = run("-p", "build", "--deep", "--verbose", "mainloop.h").out
    assert "these headers were not found: absent.h" in out
    assert "hardware barrier 20" in out


@pytest.mark.corpus
def test_deep_decides_an_id_that_cute_computes(project, run):
    kernel = """#include <cute/layout.hpp>
    #include <cutlass/arch/barrier.h>
    template <class Groups> __global__ void kernel() {
      cutlass::arch::NamedBarrier::sync(128, cute::cosize_v<Groups>);
    }
    void launch() { kernel<cute::Layout<cute::Shape<cute::_3, cute::_3>>><<<1, 128>>>(); }
    """
    root = project({"main.cu": kernel})
    project(database(root, f"nvcc -I{wheels.cutlass('4.2.0')}/include -arch=sm_90 -c main.cu"))
    assert "0 findings" in run("-p", "build").out
    assert "barrier id 9 becomes hardware barrier 17" in run("-p", "build", "--deep", "--verbose").out


BUILT_GEMM = """#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
using namespace cutlass;
using Tile = cute::Shape<cute::_128, cute::_128, cute::_64>;
using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;
using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, Tile, Cluster, epilogue::collective::EpilogueTileAuto, float, float,
    half_t, layout::RowMajor, 8, half_t, layout::RowMajor, 8, epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, half_t, layout::RowMajor, 8, half_t, layout::ColumnMajor, 8, float, Tile,
    Cluster, gemm::collective::StageCount<3>, gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Kernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>;
void multiply(Kernel::Params& params) { gemm::device::GemmUniversalAdapter<Kernel>::run(params); }
"""


@pytest.mark.corpus
def test_deep_maps_the_barriers_of_a_gemm_from_collective_builder(project, run):
    project({"main.cu": BUILT_GEMM})
    done = run("--deep", "--barriers", "--format", "json", "--cutlass", str(wheels.cutlass("4.2.0")))
    (drawn,) = json.loads(done.out)["maps"]
    assert [user["threads"] for user in drawn["barriers"][1]["users"]] == [256]


def test_a_deep_map_says_why_libclang_was_no_help(project, run):
    project({"main.cu": f"#include <absent.h>\n__global__ void k() {{ {WAIT.format(3)} }}"})
    done = run("--deep", "--barriers")
    assert (done.status, "1 barrier map" in done.out) == (2, True)
    assert "main.cu: with --deep, these headers were not found: absent.h" in done.err
