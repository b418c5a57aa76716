"""Where a baseline's paths start, and what becomes of its entries."""

import json
import shutil
from pathlib import Path

import pytest
from samples import BUGGY, FIXED, commit, files_in, git


def recorded(path="known.json"):
    return [each["path"] for each in json.loads(Path(path).read_text())["findings"]]


@pytest.fixture(params=["in git", "outside git"])
def two_folders(request, project):
    root = project({"one/a.cu": BUGGY, "two/a.cu": BUGGY})
    if request.param == "outside git":
        shutil.rmtree(root / ".git")
    return root


def test_paths_do_not_depend_on_the_current_folder(two_folders, run, monkeypatch):
    known = two_folders / "known.json"
    for folder in (two_folders, two_folders / "one", two_folders.parent, "/"):
        monkeypatch.chdir(folder)
        known.unlink(missing_ok=True)
        run("--write-baseline", known, two_folders)
        assert recorded(known) == ["one/a.cu", "two/a.cu"]
        assert run("--baseline", known, two_folders / "one").status == 0


def test_writing_from_another_folder_keeps_the_other_files(two_folders, run, monkeypatch):
    run("--write-baseline", "known.json")
    monkeypatch.chdir("one")
    Path("a.cu").write_text(FIXED)
    run("--write-baseline", "../known.json")
    assert recorded("../known.json") == ["two/a.cu"]


def test_a_released_baseline_from_outside_git_starts_at_the_folder_it_was_written_in(project, run, monkeypatch):
    entries = [{"path": f"{each}/a.cu", "rule": "inverted-assert", "fingerprint": "25473cc7d9e16126"} for each in "xy"]
    root = project({"x/a.cu": BUGGY, "y/a.cu": BUGGY, "ci/known.json": json.dumps({"version": 1, "findings": entries})})
    shutil.rmtree(root / ".git")
    assert run("--baseline", "ci/known.json").out.endswith("2 in the baseline\n")
    monkeypatch.chdir("x")
    run("--write-baseline", "../ci/known.json")
    assert recorded("../ci/known.json") == ["../x/a.cu", "../y/a.cu"]


def test_a_sparse_checkout_keeps_the_entries_of_what_it_leaves_out(project, run):
    project({"one/a.cu": BUGGY, "two/a.cu": BUGGY})
    run("--write-baseline", "known.json")
    commit()
    git("sparse-checkout", "set", "one")
    project({"one/copy.cu": BUGGY})
    done = run("--baseline", "known.json")
    assert (done.status, "no longer" in done.out) == (1, False)
    run("--write-baseline", "known.json")
    assert recorded() == ["one/a.cu", "one/copy.cu", "two/a.cu"]


def test_a_submodule_that_is_not_checked_out_keeps_its_entries(project, run):
    project({"../library/a.cu": BUGGY})
    git("init", "-q", "../library")
    commit("../library")
    git("submodule", "add", "../library", "library")
    run("--write-baseline", "known.json", "library")
    commit()
    git("submodule", "deinit", "library")
    run("--write-baseline", "known.json")
    assert recorded() == ["library/a.cu"]


def test_an_entry_follows_its_file_but_no_copy(two_folders, run):
    run("--write-baseline", "known.json")
    Path("one").rename("three")
    Path("three/a.cu").rename("three/b.cu")
    assert run("--baseline", "known.json").out.endswith("2 in the baseline\n")
    shutil.copy("two/a.cu", "two/c.cu")
    assert files_in(run("--baseline", "known.json", "--format", "concise")) == ["two/c.cu"]
    run("--write-baseline", "known.json", "three")
    assert recorded() == ["three/b.cu", "two/a.cu"]


def test_entries_that_no_longer_match_are_counted_where_the_run_has_looked(two_folders, run):
    run("--write-baseline", "known.json")
    Path("one/a.cu").write_text(FIXED)
    Path("two/a.cu").unlink()
    done = run("--baseline", "known.json")
    assert (done.status, done.out.endswith(", 2 baseline entries no longer match\n")) == (0, True)
    assert run("--baseline", "known.json", "one/a.cu").out.endswith(", 1 baseline entry no longer matches\n")
    assert "baseline" not in run("--baseline", "known.json", "--select", "barrier-id-overflow").out
    run("--write-baseline", "known.json")
    assert recorded() == []


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_move_that_git_knows_of_leaves_no_entry_for_a_copy(project, run, is_committed):
    project({"old.cu": BUGGY})
    run("--write-baseline", "known.json")
    commit()
    git("mv", "old.cu", "renamed.cu")
    if is_committed:
        commit()
    project({"copy.cu": BUGGY})
    for paths in (["."], ["copy.cu"]):
        done = run("--baseline", "known.json", "--format", "concise", *paths)
        assert (files_in(done), done.err) == (["copy.cu"], "")


def test_a_file_of_the_same_name_is_taken_for_the_moved_one_and_that_is_said(two_folders, run):
    run("--write-baseline", "known.json")
    Path("one").rename("three")
    shutil.copy("three/a.cu", "copy.cu")
    done = run("--baseline", "known.json", "--format", "concise")
    assert files_in(done) == ["copy.cu"]
    assert done.err.startswith("cutlint: three/a.cu: is covered by the baseline's entries for a file that is gone")


def test_writing_for_one_folder_keeps_the_entry_of_a_file_that_has_left_it(two_folders, run):
    run("--write-baseline", "known.json")
    Path("three").mkdir()
    Path("one/a.cu").rename("three/a.cu")
    run("--write-baseline", "known.json", "one")
    assert run("--baseline", "known.json").status == 0


@pytest.mark.parametrize("paths", [(".", "inner"), ("inner", ".")])
def test_a_nested_repository_has_its_own_baseline_in_any_order(project, run, paths):
    project({"a.cu": FIXED, "inner/a.cu": BUGGY, "inner/cutlint.toml": 'baseline = "known.json"'})
    git("init", "-q", "inner")
    run("--write-baseline", "inner/known.json", *paths)
    assert (recorded("inner/known.json"), run(*paths).status, run("inner").status) == (["a.cu"], 0, 0)


def test_an_inner_configuration_without_a_baseline_has_the_projects(project, run):
    project({"cutlint.toml": 'baseline = "known.json"', "inner/cutlint.toml": "", "inner/a.cu": BUGGY})
    assert run("inner").status == 1
    run("--write-baseline", "known.json")
    assert (run().status, run("inner").status) == (0, 0)


def test_a_file_of_the_same_name_above_the_project_takes_no_entry(project, run):
    root = project({"a.cu": BUGGY, "b.cu": FIXED, "../a.cu": ""})
    shutil.rmtree(root / ".git")
    run("--write-baseline", "known.json")
    Path("a.cu").unlink()
    run("--write-baseline", "known.json")
    assert recorded() == []


def test_a_move_is_followed_after_the_file_has_grown_and_moved_again(project, run):
    project({"a.cu": BUGGY})
    run("--write-baseline", "known.json")
    commit()
    for old, new in ("a.cu", "b.cu"), ("b.cu", "c.cu"):
        git("mv", old, new)
        commit()
        project({new: Path(new).read_text() + "".join(f"int {new[0]}{n};\n" for n in range(99))})
        commit()
    done = run("--baseline", "known.json")
    assert (done.status, done.err) == (0, "")


def test_an_inherited_baseline_passes_a_wrong_configuration_and_counts_for_since(project, run):
    project(
        {"cutlint.toml": 'baseline = "known.json"', "s/cutlint.toml": "", "s/t/cutlint.toml": "", "s/t/a.cu": BUGGY}
    )
    run("--write-baseline", "known.json")
    commit()
    project({"s/cutlint.toml": "bogus = 1"})
    done = run()
    assert (done.status, done.err.startswith("cutlint: s/cutlint.toml: unknown key 'bogus'")) == (0, True)
    git("checkout", ".")
    git("rm", "known.json")
    assert run("--since", "HEAD", "s").status == 1
