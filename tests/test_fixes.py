import json
import subprocess
from pathlib import Path

import pytest
from samples import BUGGY, FIXED, MARKED

import cutlint


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('assert(kMax <= idx && "Index exceeds")', 'assert(kMax > idx && "Index exceeds")'),
        ('assert(!(idx < kMax) && "Index exceeds")', 'assert(!(idx >= kMax) && "Index exceeds")'),
        ('TORCH_CHECK(idx >= 8, "idx must be at most 8")', 'TORCH_CHECK(idx <= 8, "idx must be at most 8")'),
        ('ICHECK_GT(idx, 8) << "idx must be <= 8"', 'ICHECK_LE(idx, 8) << "idx must be <= 8"'),
    ],
)
def test_an_assert_is_turned_round(project, run, before, after):
    project({"a.cu": f"void f(int idx) {{ {before}; }}"})
    assert run("--fix", "--unsafe-fixes").status == 0
    assert Path("a.cu").read_text() == f"void f(int idx) {{ {after}; }}"


def test_an_unsafe_fix_needs_its_flag_and_keeps_every_other_byte(project, run):
    def saved(text):
        return b"\xef\xbb\xbf// caf\xe9\r\n" + text.strip().encode()

    path = project({"a.cu": saved(BUGGY)}) / "a.cu"
    path.chmod(0o751)
    assert "1 fixable with --fix --unsafe-fixes" in run("--fix").out
    assert path.read_bytes() == saved(BUGGY)
    assert "1 fixed" in run("--fix", "--unsafe-fixes").out
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (saved(FIXED), 0o751)
    assert sorted(each.name for each in path.parent.iterdir()) == [".git", "a.cu"]


def test_a_guard_does_not_capture_an_else(project, run):
    head = "template <bool G> struct S { float* p; int* rows; long ld;"
    head += "float get(int i) { return G ? p[rows[i] * ld] : *p; }"
    project({"a.h": head + " void step(bool on) { if (on) p += ld; else rest(); } };"})
    assert run("--fix", "--unsafe-fixes").status == 0
    assert "if (on) { if (!G) p += ld; } else rest();" in Path("a.h").read_text()


def test_the_diff_applies_and_changes_nothing_itself(project, run):
    project({"a.cu": "// first\r\n" + BUGGY.strip()})
    done = run("--diff", "--unsafe-fixes")
    assert (done.status, ">=" in Path("a.cu").read_text()) == (1, True)
    subprocess.run(["git", "apply"], input=done.out.encode(), check=True)
    assert Path("a.cu").read_bytes() == b"// first\r\n" + FIXED.strip().encode()


def test_sarif_has_the_fix(project, run):
    project({"a.cu": BUGGY})
    (fix,) = json.loads(run("--format", "sarif").out)["runs"][0]["results"][0]["fixes"]
    (replacement,) = fix["artifactChanges"][0]["replacements"]
    region = replacement["deletedRegion"]
    assert (
        BUGGY[: region["startColumn"] - 1] + replacement["insertedContent"]["text"] + BUGGY[region["endColumn"] - 1 :]
        == FIXED
    )


@pytest.mark.parametrize("path", MARKED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_fixes_converge(project, run, path):
    project({path.name: path.read_bytes()})
    run("--select", path.parent.name, "--fix", "--unsafe-fixes")
    assert [each for each in cutlint.lint(path.name, select=[path.parent.name]) if each.fix] == []
