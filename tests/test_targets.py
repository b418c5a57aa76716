"""A large project: many targets with builds of their own, and many headers with one name."""

import json
import os
import resource
import subprocess

import pytest
from samples import COMMAND, barrier_call

from cutlint.project import index
from cutlint.run import workers
from cutlint.run.selection import plan
from cutlint.run.settings import Settings
from cutlint.run.targets import joined

USER = '#include "ids.h"\n' + barrier_call("kId")


@pytest.fixture
def targets(project):
    """Writes files, and a database with these flags for some of them. Gives the files that are linted together."""

    def write(files, flags):
        root = project(files)
        entries = [{"directory": str(root), "file": name, "command": f"nvcc {each}"} for name, each in flags.items()]
        project({"build/compile_commands.json": json.dumps(entries)})
        jobs, groups = plan(["."], Settings(database="build")), {}
        for job in jobs:
            groups.setdefault(job.build, []).append(job.path)
        together = joined(jobs[0].graphs, groups).values()
        return sorted([os.path.basename(each) for each in paths if each.endswith(".cu")] for paths in together)

    return write


def reported(run):
    return [line.partition(":")[0] for line in run("-p", "build", "--format=concise").out.splitlines()]


def test_builds_that_differ_in_what_no_file_uses_are_linted_together(targets, run):
    files = {"a.cu": USER, "b.cu": USER, "ids.h": "enum { kId = 9 };", "b/other.h": ""}
    assert targets(files, {"a.cu": "-Da_EXPORTS", "b.cu": "-Db_EXPORTS -Ib"}) == [["a.cu", "b.cu"]]
    assert reported(run) == ["a.cu", "b.cu"]


@pytest.mark.parametrize(
    ("header", "right", "wrong"),
    [
        ("enum { kId = ID };", "-DID=1", "-DID=9"),
        ("#if WIDE\nenum { kId = 9 };\n#else\nenum { kId = 1 };\n#endif\n", "-DWIDE=0", "-DWIDE"),
        ("enum { kId = ID };", "-DID=BASE -DBASE=1", "-DID=BASE -DBASE=9"),
        ("enum { kId = ID(4) };", "'-DID(n)=n'", "'-DID(n)=n+5'"),
        ("#include <value.h>", "-Iright", "-Iwrong"),
    ],
)
def test_a_file_keeps_the_build_that_it_has_a_use_for(targets, run, header, right, wrong):
    files = {"a.cu": USER, "b.cu": USER, "ids.h": header}
    files |= {"right/value.h": "enum { kId = 1 };", "wrong/value.h": "enum { kId = 9 };"}
    assert targets(files, {"a.cu": right, "b.cu": wrong}) == [["a.cu"], ["b.cu"]]
    assert reported(run) == ["b.cu"]


@pytest.mark.parametrize("values", [(1, 9), (9, 1)])
def test_a_macro_whose_name_is_pasted_together_is_each_files_own(targets, run, values):
    files = {"a.cu": USER, "b.cu": USER, "ids.h": "#define OF(role) role##_ID\nenum { kId = OF(LOAD) };"}
    targets(files, {name: f"-DLOAD_ID={value}" for name, value in zip(("a.cu", "b.cu"), values, strict=True)})
    assert reported(run) == ["a.cu" if values[0] == 9 else "b.cu"]
    maps = json.loads(run("-p", "build", "--barriers", "--format=json").out)["maps"]
    assert [(9 not in each["free"], bool(each["unplaced"])) for each in maps] == [(v == 1, v == 9) for v in values]


@pytest.mark.parametrize(("value", "expected"), [(1, []), (9, ["include/kernel.cuh"])])
@pytest.mark.parametrize("through", ["kernel.cuh", "all.cuh"])
def test_a_header_takes_the_command_of_a_source_that_includes_it(targets, run, through, value, expected):
    files = {"a.cu": "", "b/b.cu": f"#include <{through}>\n", "include/all.cuh": '#include "kernel.cuh"\n'}
    files["include/kernel.cuh"] = barrier_call("ID")
    targets(files, {"a.cu": f"-Iinclude -DID={10 - value}", "b/b.cu": f"-Iinclude -DID={value}"})
    assert reported(run) == expected


def test_another_targets_source_is_no_includer_of_a_header_with_the_same_name(targets, run):
    files = {}
    for name, value in (("a", 9), ("b", 1)):
        files[f"{name}/src/{name}.cu"] = f"constexpr int kId = {value};\n#include <kernel.cuh>\n"
        files[f"{name}/lib/kernel.cuh"] = barrier_call("kId")
    targets(files, {"a/src/a.cu": "-Ia/lib", "b/src/b.cu": "-Ib/lib"})
    assert reported(run) == ["a/lib/kernel.cuh"]


def test_a_file_that_the_build_leaves_out_has_no_architecture(targets):
    targets({"a.cu": '#include "a.h"', "a.h": "", "b.cu": ""}, {"a.cu": "-arch=sm_90"})
    assert [job.build.target for job in plan(["."], Settings(database="build"))] == [90, 90, 0]


def test_a_folder_of_the_system_is_searched_last(targets, run):
    files = {"a.cu": USER, "right/ids.h": "enum { kId = 1 };", "wrong/ids.h": "enum { kId = 9 };"}
    targets(files, {"a.cu": "-isystem right -Iwrong"})
    assert reported(run) == ["a.cu"]


def test_a_header_keeps_the_build_that_its_includer_has_a_use_for(targets, run):
    unit = 'constexpr int kId = ID;\n#include "kernel.cuh"\n'
    files = {f"a/{name}.cu": "" for name in "xyz"} | {"b/b.cu": unit, "b/kernel.cuh": barrier_call("kId")}
    targets(files, {"a/x.cu": "-DID=1", "b/b.cu": "-DID=9"})
    assert reported(run) == ["b/kernel.cuh"]


@pytest.mark.parametrize("flags", ["-arch=sm_90", "-DCUTLASS_ENABLE_GDC_FOR_SM90"])
def test_what_a_missing_cutlass_would_test_keeps_builds_apart(targets, flags):
    assert targets({"a.cu": "", "b.cu": ""}, {"a.cu": "", "b.cu": flags}) == [["a.cu"], ["b.cu"]]


def test_a_header_has_the_includers_of_a_link_with_another_name(project, run):
    root = project({"kernel.cuh": barrier_call("kId"), "a.cu": 'constexpr int kId = 9;\n#include "alias.cuh"\n'})
    (root / "alias.cuh").symlink_to("kernel.cuh")
    assert run("kernel.cuh").status == 1


def test_an_edit_during_a_run_costs_only_the_results_that_depend_on_it(project, run, monkeypatch):
    project({"a.cu": USER, "ids.h": "enum { kId = 9 };", "b.cu": barrier_call(1)})
    monkeypatch.setattr(index, "_TICK_NANOSECONDS", 0)
    results, linted = workers.results, []

    def edit_and_lint(check, batches, *rest):
        linted.append(sorted(os.path.basename(path) for batch in batches for path in batch))
        project({"ids.h": "enum { kId = 1 };"})
        return results(check, batches, *rest)

    monkeypatch.setattr(workers, "results", edit_and_lint)
    run()
    project({"ids.h": "enum { kId = 9 };"})
    run()
    assert linted == [["a.cu", "b.cu", "ids.h"], ["a.cu", "ids.h"]]


def seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert subprocess.run([*COMMAND, *arguments], stdout=subprocess.DEVNULL, check=False).returncode == 1
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@pytest.mark.parametrize("flags", [(), ("-p", "build")], ids=["namesakes", "targets"])
def test_the_cost_is_in_proportion_to_the_number_of_packages(project, flags):
    """Each has a macro of its own, and a header of the same name that no include path leads to."""

    def cost(count):
        folders = [f"package{n}" for n in range(count)]
        root = project({f"{each}/src/a.cu": USER for each in folders})
        project({f"{each}/lib/ids.h": "enum { kId = 9 };" for each in folders})
        entries = [{"directory": str(root), "file": f"{e}/src/a.cu", "command": f"nvcc -D{e}_EXPORTS"} for e in folders]
        project({"build/compile_commands.json": json.dumps(entries)})
        return seconds("--no-cache", *flags)

    small = cost(200)
    assert cost(800) < 2 * 4 * small
