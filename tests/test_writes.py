"""What cutlint writes, it writes without losing anything."""

import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from samples import BUGGY, COMMAND, FIXED, commit

FIX = ("--fix", "--unsafe-fixes")


@pytest.mark.parametrize("name", ["a.cu", "b.HPP", "c.tcc", "link.txt", "cutlint.toml", "known.json"])
def test_a_report_does_not_replace_an_input(project, run, name):
    configuration = 'extend-include = ["*.tcc"]\nbaseline = "known.json"'
    root = project({**dict.fromkeys(["a.cu", "b.HPP", "c.tcc", "z.cu"], BUGGY), "cutlint.toml": configuration})
    (root / "link.txt").symlink_to("a.cu")
    run("--write-baseline", "known.json")
    before = Path(name).read_bytes()
    done = run("--output", name, "z.cu")
    assert (done.status, done.err.count("\n"), Path(name).read_bytes()) == (2, 1, before)
    assert f"{name}: not written" in done.err


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_a_report_is_appended_to_an_open_log(project, name):
    project({"a.cu": BUGGY, "log": "earlier\n"})
    with open("log", "a") as log:
        assert subprocess.run([*COMMAND, "--format=concise", "--output", name], stdout=log).returncode == 1
        log.write("later\n")
    assert [line[:7] for line in Path("log").read_text().splitlines()] == ["earlier", "a.cu:1:", "later"]


@pytest.mark.parametrize("flag", ["--output", "--write-baseline"])
@pytest.mark.parametrize(("link", "target", "path"), [("out", "../home/notes", "out"), ("out", "../home", "out/notes")])
@pytest.mark.parametrize("in_git", [True, False])
def test_no_report_follows_the_projects_link_out(project, run, flag, link, target, path, in_git):
    root = project({"a.cu": BUGGY, "../home/notes": ""})
    (root / link).symlink_to(target)
    commit()
    if not in_git:
        (root / ".git").rename(root.parent / "moved")
    done = run(flag, path)
    assert (done.status, Path("../home/notes").read_text()) == (2, "")
    assert "out is a symbolic link that leads out of the project" in done.err


def test_no_report_follows_a_link_into_the_repositorys_own_folder(project, run):
    (project({"a.cu": BUGGY}) / "report").symlink_to(".git/hooks/pre-push")
    commit()
    assert (run("--output", "report").status, Path(".git/hooks/pre-push").exists()) == (2, False)


def test_a_report_follows_the_users_own_link(project, run):
    (project({"a.cu": BUGGY, "../scratch/x": ""}) / "build").symlink_to("../scratch")
    assert run("--output", "build/report").status == 1
    assert "inverted-assert" in Path("../scratch/report").read_text()


@pytest.mark.parametrize("paths", [(), ("a.cu", "link.cu"), ("a.cu", "folder/b.cu"), ("a.cu", "folder")])
def test_no_fix_follows_a_link_out(project, run, paths):
    root = project({"a.cu": BUGGY, "../other/b.cu": BUGGY})
    (root / "link.cu").symlink_to("../other/b.cu")
    (root / "folder").symlink_to("../other")
    commit()
    assert "b.cu" not in run("--diff", "--unsafe-fixes", *paths).out
    done = run(*FIX, *paths)
    assert (Path("a.cu").read_text(), Path("../other/b.cu").read_text()) == (FIXED, BUGGY)
    assert (done.status, "leads out of the project" in done.err) == (2, True)


def test_a_fix_follows_a_link_within_the_project(project, run):
    (project({"a.cu": BUGGY}) / "link.cu").symlink_to("a.cu")
    commit()
    assert run(*FIX, "link.cu").status == 0
    assert (Path("a.cu").read_text(), Path("link.cu").is_symlink()) == (FIXED, True)


def test_a_read_only_file_is_not_fixed_and_the_others_are(project, run):
    (project({"a.cu": BUGGY, "b.cu": BUGGY}) / "a.cu").chmod(0o444)
    done = run(*FIX)
    assert (Path("a.cu").read_text(), Path("b.cu").read_text()) == (BUGGY, FIXED)
    assert (done.status, done.err) == (2, "cutlint: a.cu: is not fixed: it is read-only\n")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_fix_keeps_the_owner(project, run):
    os.chown(project({"a.cu": BUGGY}) / "a.cu", 1234, 4321)
    run(*FIX)
    assert (Path("a.cu").read_text(), os.stat("a.cu").st_uid, os.stat("a.cu").st_gid) == (FIXED, 1234, 4321)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("flags", [[], ["--format=sarif"], ["--list-rules"], ["--output=/dev/full"]])
def test_a_full_disk_is_one_line(project, flags):
    project({"a.cu": BUGGY})
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, *flags], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr


def test_a_fix_that_does_not_fit_leaves_the_file_whole(project):
    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    root = project({"a.cu": BUGGY})
    command = [COMMAND[0], "-B", *COMMAND[1:], *FIX]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=no_room)
    assert (done.returncode, done.stderr) == (2, "cutlint: a.cu: is not fixed: File too large\n")
    assert (Path("a.cu").read_text(), sorted(each.name for each in root.iterdir())) == (BUGGY, [".git", "a.cu"])


@pytest.mark.parametrize("name", ["my kernels/a b.cu", "a\n+++ b.cu", 'a"\\\t.cu', "é.cu", "##[x].cu"])
@pytest.mark.parametrize("tool", [["patch", "-p1", "--batch"], ["git", "apply"]])
def test_a_patch_applies_whatever_the_name(project, run, name, tool):
    project({name: BUGGY})
    patch = run("--diff", "--unsafe-fixes").out
    assert (len(patch.splitlines()), "##[" in patch) == (5, False)
    subprocess.run(tool, input=patch.encode(), check=True, capture_output=True)
    assert Path(name).read_text() == FIXED


@pytest.mark.parametrize("name", ["ids.def", "host.c", "build/compile_commands.json"])
def test_a_report_does_not_replace_an_input_of_another_suffix(project, run, name):
    project({"a.cu": '#include "ids.def"\n', "ids.def": "[]", "host.c": "[]", "build/compile_commands.json": "[]"})
    assert (run("-p", "build", "--output", name).status, Path(name).read_text()) == (2, "[]")


def test_a_report_does_not_become_the_configuration(project, run):
    project({"a.cu": BUGGY})
    assert (run("--output", "cutlint.toml").status, os.path.exists("cutlint.toml")) == (2, False)


def test_a_baseline_on_standard_output_stands_alone(project):
    project({"a.cu": BUGGY})
    done = subprocess.run([*COMMAND, "--write-baseline", "/dev/stdout"], capture_output=True)
    assert len(json.loads(done.stdout)["findings"]) == 1


def test_a_patch_for_a_file_above_the_current_folder_starts_at_the_root(project, run, monkeypatch):
    root = project({"src/a.cu": BUGGY, "build/notes": ""})
    monkeypatch.chdir("build")
    done = run("--diff", "--unsafe-fixes", "../src")
    subprocess.run(["git", "apply"], input=done.out.encode(), cwd=root, check=True)
    assert ((root / "src/a.cu").read_text(), done.err) == (FIXED, f"cutlint: {root}: apply the patch in this folder\n")
