import json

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


def test_nvccs_flags_are_read(project):
    root = project({"includes.rsp": '-I"with space" -isystem=sys'})
    command = "nvcc -Ia,b --include-path c --options-file includes.rsp -DA=1,B -D C=f(1,2) --define-macro=D -UD"
    project(database(root, command + " -gencode arch=compute_90a,code=sm_90a -std=c++20 -c main.cu"))
    (found,) = compile_commands.load("build")
    assert found.include_paths == tuple(str(root / name) for name in ("a", "b", "c", "with space", "sys"))
    assert dict(found.defines) == {"A": "1", "B": "1", "C": "f(1,2)"}
    assert (found.standard, found.architecture) == ("20", "90")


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
