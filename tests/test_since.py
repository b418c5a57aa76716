"""`--since`: what counts as a change, and that nothing in the repository is run."""

import os
import shutil
from pathlib import Path

import pytest
from samples import BUGGY, FIXED, barrier_call, commit, cutlass, files_in, git

SINCE = ("--since", "HEAD", "--format", "concise")


def lay_traps(folder, marker):
    """Make a repository leave a file behind if git runs one of its filters, hooks or other programs."""
    trap = marker.with_name("trap.sh")
    trap.write_text(f"#!/bin/sh\ntouch '{marker}'\ncat\n")
    trap.chmod(0o755)
    home = Path(git("-C", folder, "rev-parse", "--absolute-git-dir").strip())
    shutil.copy(trap, home / "hooks/post-index-change")
    (home / "info/attributes").write_text("*.cu filter=a diff=a\n*.h filter=b.c\n")
    for key in ("filter.a.clean", "filter.b.c.process", "diff.a.textconv", "diff.external", "core.fsmonitor"):
        git("-C", folder, "config", key, trap)
    git("-C", folder, "config", "filter.a.required", "true")


def test_nothing_in_the_repository_or_its_submodules_is_run(project, run, tmp_path):
    project({"a.cu": FIXED, "touched.cu": BUGGY, "b.h": "int b;", "../library/id.h": "enum { kId = 1 };"})
    project({"user.cu": '#include "library/id.h"\n' + barrier_call("kId")})
    git("init", "-q", "../library")
    commit("../library")
    git("submodule", "add", "../library", "library")
    commit()
    for folder in (".", "library"):
        lay_traps(folder, tmp_path / "ran")
    project({"a.cu": BUGGY, "b.h": "int c;", "library/id.h": "enum { kId = 9 };"})
    os.utime("touched.cu", (1, 1))
    index = Path(".git/index").read_bytes()
    assert files_in(run(*SINCE)) == ["a.cu", "user.cu"]
    assert (Path(".git/index").read_bytes(), (tmp_path / "ran").exists()) == (index, False)


def test_a_filter_that_cannot_be_turned_off_stops_the_run(project, run, tmp_path):
    project({"a.cu": FIXED, ".gitattributes": "*.cu filter=a=b"})
    commit()
    git("config", "filter.a=b.clean", f"touch {tmp_path}/ran; cat")
    project({"a.cu": BUGGY})
    assert (run(*SINCE).status, (tmp_path / "ran").exists()) == (2, False)


def test_a_partial_clone_fetches_nothing(project, run, tmp_path):
    project({"a.cu": FIXED})
    commit()
    blob = git("rev-parse", "HEAD:a.cu").strip()
    Path(".git/objects", blob[:2], blob[2:]).unlink()
    remote = {"url": tmp_path, "promisor": "true", "uploadpack": f"touch {tmp_path}/ran; false"}
    for key, value in remote.items():
        git("config", f"remote.origin.{key}", value)
    project({"a.cu": BUGGY})
    assert (run(*SINCE).status, (tmp_path / "ran").exists()) == (2, False)


def test_a_changed_baseline_selects_its_files(project, run):
    project({"a.cu": BUGGY, "cutlint.toml": 'baseline = "known.json"'})
    run("--write-baseline", "known.json")
    commit()
    project({"known.json": '{"version": 1, "findings": []}'})
    assert files_in(run(*SINCE)) == ["a.cu"]


@pytest.mark.parametrize(
    ("name", "head", "after"),
    [
        ("cutlint.toml", "", None),
        ("pyproject.toml", "[tool.cutlint]\n", None),
        ("pyproject.toml", "[tool.cutlint]\n", ""),
    ],
)
def test_a_configuration_that_is_gone_selects_its_files(project, run, name, head, after):
    project({"old.cu": BUGGY, "src/a.cu": BUGGY, f"src/{name}": head + 'exclude = ["a.cu"]'})
    commit()
    Path("src", name).unlink()
    project({} if after is None else {f"src/{name}": after})
    assert files_in(run(*SINCE)) == ["src/a.cu"]


def test_another_tools_settings_select_nothing(project, run):
    project({"a.cu": BUGGY, "pyproject.toml": '[project]\nversion = "1"'})
    commit()
    project({"pyproject.toml": '[project]\nversion = "2"'})
    assert run(*SINCE).status == 0


def test_a_submodule_that_has_moved_selects_its_users(project, run):
    project({"a.cu": barrier_call(9), **cutlass("cutlass", 5)})
    git("init", "-q", "cutlass")
    commit("cutlass")
    commit()
    project(cutlass("cutlass", 8))
    commit("cutlass")
    assert files_in(run(*SINCE)) == ["a.cu"]


def test_a_repository_that_git_distrusts_is_named_as_such(project, run, monkeypatch):
    project({"a.cu": BUGGY})
    commit()
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("LC_ALL", "C")
    done = run(*SINCE)
    assert (done.status, done.err.count("\n"), "dubious ownership" in done.err) == (2, 1, True)
    done = run()
    assert (done.status, "git-ignored files are linted too: detected dubious ownership" in done.err) == (1, True)
