"""benchmarks/projects.py, on small repositories that the tests make."""

import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).resolve().parents[1] / "benchmarks"
VACUOUS = 'void check() {\n  assert("unsupported");\n}\n'
SITE = "acme/kernels a.cu:2:10 [vacuous-assert]"
ROW = "acme/kernels\ta.cu:2:10\tvacuous-assert\terror"
JUDGED = f"{ROW}\tfix\tnever fails"


class Bench:
    def __init__(self, root):
        self.root = root
        self.findings = root / "findings.tsv"
        self.pins = {}

    def git(self, project, *arguments):
        settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        command = ["git", "-C", self.root / project, *settings, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, files, project="acme/kernels", cutlass=None, pin=True):
        for name, text in files.items():
            path = self.root / project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.git(project, "init", "-q")
        self.git(project, "add", ".")
        if cutlass:
            self.git(project, "update-index", "--add", "--cacheinfo", f"160000,{cutlass},deps/cutlass")
        self.git(project, "commit", "-q", "-m", "Change")
        commit = self.git(project, "rev-parse", "HEAD")
        if pin:
            self.pins[project] = commit
        return commit

    def store(self, *rows):
        self.findings.write_text("".join(f"{row}\n" for row in rows))

    def rows(self):
        return self.findings.read_text().splitlines()[1:]

    def run(self, *arguments):
        pins = self.root / "projects.toml"
        pins.write_text("".join(f'"{project}" = "{commit}"\n' for project, commit in self.pins.items()))
        options = {
            "--clones": self.root / "{owner}/{name}/.git",
            "--command": shlex.join([sys.executable, "-m", "cutlint", "--jobs=1"]),
            "--pins": pins,
            "--findings": self.findings,
            "--cache": self.root / "trees",
        }
        flags = [f"{flag}={value}" for flag, value in options.items()]
        command = [sys.executable, BENCHMARKS / "projects.py", *flags, *arguments]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return done.returncode, done.stdout


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    bench.commit({"a.cu": VACUOUS})
    return bench


def test_a_new_finding_fails_until_it_is_stored_and_judged(bench):
    status, out = bench.run()
    assert status == 1 and f"new: {SITE}" in out and not bench.findings.exists()
    bench.run("--update")
    assert bench.rows() == [f"{ROW}\tunread"]
    status, out = bench.run()
    assert status == 1 and f"unread: {SITE}" in out
    bench.store(JUDGED)
    assert bench.run() == (0, "acme/kernels: 1 findings\n")


def test_a_finding_is_gone_only_once_the_pin_moves(bench):
    bench.store(JUDGED)
    fixed = bench.commit({"a.cu": "void check() {}\n"}, pin=False)
    assert bench.run()[0] == 0
    bench.pins["acme/kernels"] = fixed
    status, out = bench.run("--update")
    assert status == 1 and f"gone: {SITE} was fix: never fails" in out
    assert bench.rows() == []


def test_a_change_of_level_keeps_the_verdict(bench):
    bench.store(JUDGED.replace("error", "warning"))
    status, out = bench.run("--update")
    assert status == 1 and f"level: {SITE} warning -> error" in out
    assert bench.rows() == [JUDGED]


def test_an_update_leaves_other_projects_and_rules_alone(bench):
    bench.commit({"b.cu": VACUOUS}, project="acme/other")
    rows = [
        JUDGED,
        "acme/kernels\ta.cu:10:1\tlate-widening\twarning\tfalse\tsmall",
        "acme/other\tb.cu:9:1\tvacuous-assert\terror\tharmless\ta repeat",
    ]
    bench.store(*rows)
    assert bench.run("--update", "--projects=kernels", "--rules=vacuous-assert")[0] == 0
    assert bench.rows() == rows


def test_trouble_keeps_the_stored_verdicts(bench):
    bench.commit({"a.cu": "\0" * 100})
    bench.store(JUDGED)
    status, out = bench.run("--update")
    assert status == 2 and "trouble: acme/kernels a.cu" in out
    assert JUDGED in bench.findings.read_text()


def test_a_file_that_the_clone_lacks_keeps_its_verdicts(bench):
    bench.commit({"b.cu": "void other();\n"})
    blob = bench.git("acme/kernels", "rev-parse", "HEAD:a.cu")
    (bench.root / "acme/kernels/.git/objects" / blob[:2] / blob[2:]).unlink()
    bench.store(JUDGED)
    status, out = bench.run("--update")
    assert status == 0 and "a.cu is not in the clone" in out
    assert bench.rows() == [JUDGED]


def test_only_sources_and_the_pinned_cutlass_headers_are_exported(bench):
    headers = {"include/cutlass/cutlass.h": "// pinned\n", "examples/a.cu": VACUOUS}
    pinned = bench.commit(headers, project="NVIDIA/cutlass", pin=False)
    bench.commit({"include/cutlass/cutlass.h": "// later\n"}, project="NVIDIA/cutlass", pin=False)
    bench.commit({".gitmodules": "", "setup.py": ""}, cutlass=pinned)
    bench.run()
    (tree,) = (bench.root / "trees").iterdir()
    assert {path.name for path in tree.iterdir()} == {".git", ".gitmodules", "a.cu", "deps"}
    assert [path.read_text() for path in (tree / "deps").rglob("*.*")] == ["// pinned\n"]


def test_a_cutlass_that_no_clone_has_is_a_note(bench):
    bench.commit({".gitmodules": ""}, cutlass="1" * 40)
    bench.store(JUDGED)
    status, out = bench.run()
    assert status == 0 and "no clone has CUTLASS 1111111" in out


def test_the_table_counts_verdicts(bench):
    bench.store(JUDGED, f"{ROW}\tfalse\twrong", f"{ROW}\tharmless\ta repeat")
    out = bench.run("--table")[1]
    assert "| `vacuous-assert` | on | 3 | 1 | 1 |" in out
    assert "| `inverted-assert` | on | 0 | 0 | 0 |" in out


@pytest.mark.parametrize("flag", ["--projects=none", "--rules=none", "--command=no-such-linter", "--clones=none"])
def test_a_wrong_argument_is_trouble(bench, flag):
    status, out = bench.run(flag)
    assert status == 2 and out.startswith("trouble: ")


def test_a_misspelt_verdict_is_trouble(bench):
    bench.store(f"{ROW}\tfixx")
    status, out = bench.run()
    assert status == 2 and "findings.tsv:1" in out


def test_each_stored_finding_has_a_pinned_project_a_verdict_and_a_reason():
    pins = tomllib.loads((BENCHMARKS / "projects.toml").read_text())
    for line in (BENCHMARKS / "findings.tsv").read_text().splitlines()[1:]:
        project, _, _, _, verdict, reason = line.split("\t")
        assert project in pins and verdict in ("fix", "harmless", "false") and reason
