import shutil
import subprocess
import sys

import pytest
from samples import BUGGY, FIXED, FIXTURES, barrier_call, cutlass

from cutlint.run import cache, registry, workers

USER = '#include "ids.h"\n' + barrier_call("kId")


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


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data.replace(b"kMax", b"kMin"), lambda data: b""]
)
def test_a_damaged_cache_changes_nothing(project, run, tmp_path, damage):
    project({"a.cu": BUGGY})
    first = run()
    (file,) = stored(tmp_path)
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
    monkeypatch.setattr(cache, "MOST_BYTES", int(2.5 * stored(tmp_path)[0].stat().st_size))
    for number in range(4):
        run(f"-DN={number}")
    assert len(stored(tmp_path)) == 2
