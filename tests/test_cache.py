import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from samples import BUGGY, FIXED, FIXTURES, barrier_call, commit, cutlass

from cutlint import store
from cutlint.project import index, layout
from cutlint.run import registry, workers
from cutlint.run.selection import plan
from cutlint.run.settings import Settings

USER = '#include "ids.h"\n' + barrier_call("kId")

# A header that is right or wrong by what its includer does, the includer with a gap, and a right and a wrong filling.
HEADERS = {
    "template argument": (
        'template <int Id> __global__ void k() { asm volatile("bar.sync %0, 64;" :: "n"(Id) : "memory"); }\n',
        '#include "kernel.cuh"\nvoid start() { k<GAP><<<1, 64>>>(); }\n',
        "15",
        "16",
    ),
    "launch": (
        '__global__ void k() { asm volatile("bar.sync 1, 128;" ::: "memory"); }\n',
        '#include "kernel.cuh"\nvoid start() { k<<<1, GAP>>>(); }\n',
        "128",
        "64",
    ),
    "name": (
        '__global__ void k() { asm volatile("bar.sync %0, 64;" :: "n"(kId) : "memory"); }\n',
        'constexpr int kId = GAP;\n#include "kernel.cuh"\nvoid start() { k<<<1, 64>>>(); }\n',
        "15",
        "16",
    ),
}


def stored(tmp_path):
    return sorted((tmp_path / "cache/cutlint").iterdir())


def test_cached_parallel_and_serial_runs_agree(project, run, monkeypatch):
    shutil.copytree(FIXTURES, project({}) / "fixtures")
    flags = ["--format", "json", "--select", ",".join(registry.installed())]
    serial = run(*flags, "--no-cache", "--jobs", "1").out
    monkeypatch.setattr(workers, "_RETIRE_AT_BYTES", 0)  # each file gets a new worker, so none profits from another
    assert [run(*flags, "--jobs", "3").out, run(*flags).out] == [serial, serial]


def test_an_unchanged_file_is_not_linted_again(project, run, monkeypatch):
    project({"a.cu": BUGGY})
    first = run()
    monkeypatch.setattr(registry.load("inverted-assert"), "check", lambda source: 1 / 0)
    assert run() == first
    assert run("--no-cache").status == 2


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        ({"include/ids.h": "enum { kId = 8 };"}, []),
        ({"src/ids.h": "enum { kId = 8 };"}, []),
        (cutlass("cutlass", 9), []),
        ({}, ["-DkId=8"]),
    ],
    ids=["header", "header that newly appears", "CUTLASS", "setting"],
)
def test_the_key_covers_what_a_result_depends_on(project, run, change, flags):
    project({"src/a.cu": USER, "include/ids.h": "enum { kId = 7 };", **cutlass("cutlass", 8)})
    assert run("src").status == 0
    project(change)
    assert run("src", *flags).status == 1


def test_the_key_covers_each_of_very_many_headers(project):
    names = [f"h{number}.h" for number in range(150)]
    project({"a.cu": "".join(f'#include "{each}"\n' for each in names), **dict.fromkeys(names, "")})
    (job,) = plan(["a.cu"], Settings())
    keys = {job.graph.digest(job.path, False)}
    for name in names:
        project({name: "// edited"})
        keys.add(job.graphs.anew().of(job.build).digest(job.path, False))
    assert len(keys) == len(names) + 1


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data.replace(b"kMax", b"kMin"), lambda data: b""]
)
def test_a_damaged_cache_changes_nothing(project, run, tmp_path, damage):
    project({"a.cu": BUGGY})
    first = run()
    for file in stored(tmp_path):
        file.write_bytes(damage(file.read_bytes()))
    assert run() == first


def test_a_cache_that_cannot_be_written_changes_nothing(project, run, tmp_path):
    project({"a.cu": BUGGY})
    (tmp_path / "cache").write_text("in the way")
    assert run() == run("--no-cache")


def test_two_runs_at_once(project, run):
    project({f"{n}.cu": BUGGY if n % 2 else FIXED for n in range(20)})
    both = [subprocess.Popen([sys.executable, "-m", "cutlint"], stdout=subprocess.PIPE, text=True) for _ in "12"]
    assert {process.communicate()[0] for process in both} == {run().out} == {run("--no-cache").out}


def test_the_cache_is_bounded(project, run, tmp_path, monkeypatch):
    project({"a.cu": BUGGY})
    run()
    monkeypatch.setattr(store, "MOST_BYTES", 2 * sum(file.stat().st_size for file in stored(tmp_path)))
    for number in range(8):
        run(f"-DN={number}")
    assert store.MOST_BYTES / 2 < sum(file.stat().st_size for file in stored(tmp_path)) <= store.MOST_BYTES


@pytest.fixture
def settled(monkeypatch):
    """No file counts as just written. Gives a list, which gets the name of each file that the main process reads."""
    read, names = layout.Project.read, []
    monkeypatch.setattr(index, "_TICK_NANOSECONDS", 0)
    monkeypatch.setattr(layout.Project, "read", lambda *given: names.append(os.path.basename(given[1])) or read(*given))
    return names


def test_an_unchanged_file_is_not_read_again(project, run, settled):
    project({"a.cu": USER, "ids.h": "enum { kId = 9 };"})
    first = run()
    settled.clear()
    assert (run(), settled) == (first, [])
    project({"ids.h": "enum { kId = 1 };"})
    assert (run().status, "ids.h" in settled) == (0, True)


def test_an_edit_that_keeps_the_size_and_the_modification_time_is_seen(project, run, settled):
    root = project({"a.cu": barrier_call(1)})
    before = (root / "a.cu").stat()
    assert run().status == 0
    project({"a.cu": barrier_call(9)})
    os.utime("a.cu", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run().status == 1


def test_a_file_that_was_just_written_is_read_whatever_its_times(project, run, monkeypatch):
    project({"a.cu": barrier_call(1)})
    stamp = index._stamp("a.cu")
    monkeypatch.setattr(index, "_stamp", lambda path: stamp)  # a clock that has not ticked
    monkeypatch.setattr(index, "_TICK_NANOSECONDS", 10**12)
    assert run().status == 0
    project({"a.cu": barrier_call(9)})
    assert run().status == 1


def test_a_result_is_not_kept_if_a_header_changed_during_the_run(project, run, settled, monkeypatch):
    project({"a.cu": USER, "ids.h": "enum { kId = 9 };"})
    run("--select", "inverted-assert")
    results = workers.results
    with monkeypatch.context() as patch:
        patch.setattr(workers, "results", lambda *given: project({"ids.h": "enum { kId = 1 };"}) and results(*given))
        assert run("a.cu").status == 0
    project({"ids.h": "enum { kId = 9 };"})
    assert run("a.cu").status == 1


def test_a_run_with_nothing_to_lint_imports_no_rule_and_no_parser(project, run):
    project({"a.cu": BUGGY})
    first = run()
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "cutlint"], capture_output=True, text=True)
    assert done.stdout == first.out
    assert [name for name in ("cutlint_rules", "cutlint.flow", "tree_sitter", "clang") if name in done.stderr] == []


def test_includes_in_a_cycle_all_count(project, run, settled):
    project({"a.cu": '#include "one.h"\n', "b.cu": '#include "two.h"\n' + barrier_call("kId")})
    project({"one.h": '#include "two.h"\n#include "ids.h"\n', "two.h": '#include "one.h"\n'})
    for number, status in (1, 0), (9, 1):
        project({"ids.h": f"enum {{ kId = {number} }};"})
        assert run().status == status


@pytest.fixture(params=HEADERS)
def includer(request, project):
    """Writes `kernel.cuh`. Has the text of an includer that makes it right, and of one that makes it wrong."""
    header, text, right, wrong = HEADERS[request.param]
    project({"kernel.cuh": header})
    return SimpleNamespace(right=text.replace("GAP", right), wrong=text.replace("GAP", wrong))


def findings(run, *arguments):
    return json.loads(run("--format", "json", *arguments).out)["findings"]


def flagged(run, *arguments):
    """The file of each finding, once a cached run and a fresh one have said the same, undecided sites included."""
    flags = ("--format", "concise", "--verbose", *arguments)
    assert run(*flags) == run(*flags, "--no-cache")
    return [line.partition(":")[0] for line in run("--format", "concise", *arguments).out.splitlines()]


def test_a_header_gets_the_same_findings_alone_as_with_its_project(project, run, includer):
    project({"a.cu": includer.wrong, "other.cu": FIXED})
    alone = findings(run, "--no-cache", "kernel.cuh")
    assert len(alone) == 1
    assert findings(run, "--no-cache", "--jobs", "1") == alone
    assert findings(run, "--no-cache", "--jobs", "2") == alone
    assert findings(run, "--no-cache", "a.cu") == []


@pytest.mark.parametrize("paths", [(), ("kernel.cuh",)], ids=["project", "header alone"])
class TestTheCacheFollowsAnIncluder:
    def test_that_is_edited(self, project, run, includer, paths):
        for text, expected in (includer.right, []), (includer.wrong, ["kernel.cuh"]), (includer.right, []):
            project({"a.cu": text})
            assert flagged(run, *paths) == expected

    def test_that_is_added_and_deleted(self, project, run, includer, paths):
        assert flagged(run, *paths) == []
        root = project({"a.cu": includer.wrong})
        assert flagged(run, *paths) == ["kernel.cuh"]
        (root / "a.cu").unlink()
        assert flagged(run, *paths) == []

    def test_that_joins_another(self, project, run, includer, paths):
        project({"a.cu": includer.right})
        assert flagged(run, *paths) == []
        project({"b.cu": includer.wrong})
        assert flagged(run, *paths) == ["kernel.cuh"]

    def test_that_gains_and_loses_its_include(self, project, run, includer, paths):
        for text, expected in (FIXED, []), (includer.wrong, ["kernel.cuh"]), (FIXED, []):
            project({"a.cu": text})
            assert flagged(run, *paths) == expected

    def test_through_another_header(self, project, run, includer, paths):
        project({"all.cuh": '#include "kernel.cuh"\n'})
        for text, expected in (includer.right, []), (includer.wrong, ["kernel.cuh"]):
            project({"a.cu": text.replace("kernel.cuh", "all.cuh")})
            assert flagged(run, *paths) == expected


@pytest.mark.parametrize("is_new", [False, True], ids=["edited", "added"])
def test_since_lints_a_header_whose_includer_changed(project, run, includer, is_new):
    project({"old.cu": BUGGY} | ({} if is_new else {"a.cu": includer.right}))
    commit()
    assert flagged(run, "--since", "HEAD") == []
    project({"a.cu": includer.wrong})
    assert flagged(run, "--since", "HEAD") == ["kernel.cuh"]


def test_since_leaves_out_a_header_whose_includer_did_not_change(project, run, includer):
    project({"a.cu": includer.wrong})
    commit()
    project({"other.cu": BUGGY})
    assert flagged(run, "--since", "HEAD") == ["other.cu"]


def test_the_cache_follows_an_includer_that_stops_being_ignored(project, run, includer):
    project({"user.cuh": includer.wrong, "a.cu": '#include "user.cuh"\n#include "kernel.cuh"\n'})
    project({".gitignore": "user.cuh"})
    flagged(run, "kernel.cuh")
    project({".gitignore": ""})
    assert flagged(run, "kernel.cuh") == ["kernel.cuh"]


def test_the_stamp_covers_a_package_without_an_init_file(project, monkeypatch):
    monkeypatch.syspath_prepend(project({"my_rules/one.py": ""}))
    before = store.code_stamp(["my_rules"])
    project({"my_rules/one.py": "changed = True"})
    assert store.code_stamp(["my_rules"]) != before
