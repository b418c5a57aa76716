"""Runs the hook of `.pre-commit-hooks.yaml` with pre-commit. The cutlint under test stands for its install."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from samples import BUGGY, FIXED, ROOT, barrier_call, commit, cutlass, git

(HOOK,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
KERNEL = 'template <int Id> __global__ void k() { asm volatile("bar.sync %0, 64;" :: "n"(Id) : "memory"); }\n'


@pytest.fixture
def hook(project, tmp_path, monkeypatch):
    """Stages some files, and returns the hook's status and the files with findings."""
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)

    def run(files, *flags, **overrides):
        project(files)
        for name in files:
            git("add", "--", name)
        declared = HOOK | {"language": "system", "args": ["--format=concise"]} | overrides
        configuration = tmp_path / "hooks.yaml"
        configuration.write_text(yaml.safe_dump({"repos": [{"repo": "local", "hooks": [declared]}]}))
        command = [sys.executable, "-m", "pre_commit", "run", "--config", configuration, *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, [line.split(":")[0] for line in done.stdout.splitlines() if line.endswith("]")]

    return run


def test_sources_of_every_suffix_are_linted_and_nothing_else(hook):
    sources = ["a.CU", "b.hxx", "c.inc", "d.ipp", "e.tpp", "f.H", "g.tcc"]
    others = {"notes.md": BUGGY, "logo.png": b"\0", "cutlint.toml": 'extend-include = ["*.tcc"]'}
    assert hook(dict.fromkeys(sources, BUGGY) | others) == (1, sources)


def test_a_commit_that_touches_no_source_lints_none(project, hook):
    project({"old.cu": BUGGY})
    commit()
    assert hook({"README.md": BUGGY, "pyproject.toml": "[project]"}) == (0, [])


def test_a_file_of_any_name_counts_if_a_source_includes_it(project, hook):
    project({"a.cu": '#include "ids.def"\n' + barrier_call("kId"), "ids.def": "enum { kId = 1 };", "old.cu": BUGGY})
    commit()
    assert hook({"ids.def": "enum { kId = 9 };\n" + BUGGY}) == (1, ["a.cu", "ids.def"])


def test_a_commit_that_only_moves_cutlass(project, hook):
    project({"a.cu": barrier_call(9), **cutlass("../upstream", 5)})
    git("init", "-q", "../upstream")
    commit("../upstream")
    git("submodule", "add", "../upstream", "third/cutlass")
    commit()
    assert hook({}, "--all-files") == (0, [])
    project(cutlass("third/cutlass", 8))
    commit("third/cutlass")
    git("add", "third/cutlass")
    assert hook({}) == (1, ["a.cu"])
    commit()
    assert hook({}, "--from-ref=HEAD~", "--to-ref=HEAD") == (1, ["a.cu"])


def test_a_commit_that_only_changes_the_configuration_or_the_baseline(project, run, hook):
    project({"a.cu": BUGGY, "cutlint.toml": 'baseline = "known.json"'})
    run("--write-baseline", "known.json")
    commit()
    assert hook({"cutlint.toml": ""}) == (1, ["a.cu"])
    git("reset", "--hard")
    assert hook({"known.json": '{"version": 1, "findings": []}'}) == (1, ["a.cu"])


def test_untracked_files_do_not_count(project, hook):
    project({"scratch.cu": '#include "kernel.cuh"\nvoid start() { k<16><<<1, 64>>>(); }\n' + BUGGY})
    assert hook({"kernel.cuh": KERNEL}) == (0, [])
    assert hook({"scratch.cu": Path("scratch.cu").read_text()}) == (1, ["kernel.cuh", "scratch.cu"])


def test_pre_commits_own_settings_still_choose_the_files(project, hook):
    project({"a.cu": FIXED, "old/b.cu": BUGGY, "cutlint.toml": ""})
    commit()
    assert hook({}, "--all-files", exclude="^old/") == (0, [])
    assert hook({}, "--all-files", pass_filenames=False) == (1, ["old/b.cu"])


def test_a_changed_launch_is_judged_in_the_header(project, hook):
    user = '#include "kernel.cuh"\nvoid start() { k<3><<<1, 64>>>(); }\n'
    project({"kernel.cuh": KERNEL + BUGGY, "a.cu": user, "other.cuh": BUGGY})
    commit()
    assert hook({"a.cu": user.replace("k<3>", "k<4>")}) == (0, [])  # the header's old finding is not this commit's
    assert hook({"a.cu": user.replace("k<3>", "k<16>")}) == (1, ["kernel.cuh"])
    assert hook({"a.cu": user, "new.cu": user.replace("k<3>", "k<16>")}) == (1, ["kernel.cuh"])


def test_a_unit_that_is_included_counts_for_its_includers(project, hook):
    project({"a.cu": '#include "ids.cu"\n' + barrier_call("kId"), "ids.cu": "enum { kId = 1 };"})
    commit()
    assert hook({"ids.cu": "enum { kId = 9 };"}) == (1, ["a.cu"])


def test_a_name_like_a_flag_is_a_file(hook):
    assert hook({"-x.cu": BUGGY, "--exit-zero": ""}) == (1, ["-x.cu"])


def test_a_wrong_configuration_blocks_only_the_commits_that_reach_it(project, hook):
    project({"tools/cutlint.toml": "selekt = []", "tools/a.cu": '#include "../ids.h"\n', "ids.h": ""})
    commit()
    assert hook({"README.md": "", "b.cu": FIXED}) == (0, [])
    assert hook({"ids.h": "enum { kId };"}) == (1, [])


def test_an_outer_configuration_cannot_exclude_the_repository_itself(project, hook):
    project({"../cutlint.toml": 'exclude = ["project/"]'})
    assert hook({"a.cu": BUGGY}) == (1, ["a.cu"])
