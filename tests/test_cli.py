import subprocess
from pathlib import Path

import pytest
from samples import BUGGY, COMMAND, FIXED, FOUNDING_RULES, UNDECIDED, barrier_call, cutlass

from cutlint import __version__
from cutlint.run import registry


@pytest.mark.parametrize(
    ("text", "flags", "status"),
    [
        (FIXED, [], 0),
        (BUGGY, [], 1),
        (barrier_call(9), [], 1),
        (BUGGY, ["--exit-zero"], 0),
        (BUGGY, ["--ignore", "inverted-assert"], 0),
        (BUGGY, ["--select", "barrier-id-overflow,host-device-bound-mismatch"], 0),
        (UNDECIDED, [], 0),
        (UNDECIDED, ["--strict"], 1),
    ],
)
def test_exit_status(project, run, text, flags, status):
    project({"a.cu": text})
    assert run(*flags).status == status


@pytest.mark.parametrize(
    "arguments",
    [
        ["nowhere.cu"],
        ["--select", "invert-assert"],
        ["--explain", "nothing"],
        ["--cutlass", "."],
        ["-I", "absent"],
        ["--frobnicate"],
        ["--output", "no/such/folder"],
    ],
)
def test_a_mistake_gets_one_line_that_names_it(project, run, arguments):
    done = run(*arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert arguments[-1] in done.err


def test_a_finding_reads_like_a_compilers(project, run):
    kernel = "#include <cutlass/arch/barrier.h>\nvoid f() {\n  int id = 9;\n"
    kernel += "  cutlass::arch::NamedBarrier::sync(32, id);\n}\n"
    project({"k.cu": kernel, **cutlass("cutlass", 8)})
    assert run("--select", "barrier-id-overflow").out == (
        "error[barrier-id-overflow]: barrier id 9 becomes hardware barrier 17, but only 0-15 exist\n"
        " --> k.cu:4:41\n"
        "3 |   int id = 9;\n"
        "  |            - the id comes from here\n"
        "4 |   cutlass::arch::NamedBarrier::sync(32, id);\n"
        "  |                                         ^^ 9 + 8 reserved by CUTLASS = 17\n"
        "  = note: the GPU wraps 17 to 1, which CUTLASS uses as EpilogueBarrier\n"
        "  = help: use an id from 0 to 7\n"
        "\n"
        "1 file, 1 finding (1 error, 0 warnings), 0 undecided sites\n"
    )


def test_undecided_sites_are_counted_and_listed_on_request(project, run):
    project({"a.cu": UNDECIDED})
    assert "1 undecided site" in run("--select", "barrier-id-overflow").out
    assert "undecided[" not in run().out
    assert "a.cu:1:68: undecided[barrier-id-overflow]: the id depends on" in run("--verbose").out


def test_a_file_that_is_not_text_costs_no_other_finding(project, run):
    project({"a.cu": BUGGY.encode("utf-16"), "b.cu": BUGGY})
    done = run("--exit-zero")
    assert done.status == 2
    assert "a.cu: is not text" in done.err
    assert "b.cu:1" in done.out


def test_a_crashing_rule_costs_no_other_finding(project, run, monkeypatch):
    project({"a.cu": BUGGY})
    monkeypatch.setattr(registry.load("barrier-id-overflow"), "check", lambda source: 1 / 0)
    done = run()
    assert done.status == 2
    assert "rule barrier-id-overflow crashed: ZeroDivisionError" in done.err
    assert "error[inverted-assert]" in done.out


def test_output_goes_to_the_named_file(project, run):
    project({"a.cu": BUGGY})
    assert run("--output", "report.txt").out == ""
    assert "error[inverted-assert]" in Path("report.txt").read_text()


def test_rules_are_listed_and_explained(run):
    assert set(FOUNDING_RULES) <= {line.split()[0] for line in run("--list-rules").out.splitlines()}
    assert "Cannot see" in run("--explain", "inverted-assert").out


def test_version(run, capsys):
    with pytest.raises(SystemExit):
        run("--version")
    assert capsys.readouterr().out == f"cutlint {__version__}\n"


def piped(text, *flags):
    return subprocess.run([*COMMAND, "--format=concise", *flags], input=text, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["src/a.cu", "src/new.cu"])
def test_standard_input_stands_for_a_file(project, name):
    project({"src/a.cu": FIXED, "src/ids.h": "enum { kId = 9 };", "src/cutlint.toml": 'ignore = ["inverted-assert"]'})
    done = piped('#include "ids.h"\n' + barrier_call("kId") + BUGGY, "--stdin-filename", name, "-")
    assert (done.returncode, [line[: len(name) + 3] for line in done.stdout.splitlines()]) == (1, [f"{name}:3:"])
    assert piped("", "src").returncode == 0


def test_a_fix_of_standard_input_goes_to_standard_output(project):
    project({"a.cu": "int saved;"})
    done = piped(BUGGY, "--stdin-filename=a.cu", "--fix", "--unsafe-fixes")
    assert (done.returncode, done.stdout, Path("a.cu").read_text()) == (0, FIXED, "int saved;")
    done = piped(BUGGY, "--stdin-filename=a.cu", "--fix")
    assert (done.returncode, done.stdout, done.stderr[:7]) == (1, BUGGY, "a.cu:1:")


def test_a_crash_is_one_line_and_not_taken_for_findings(project, run, monkeypatch):
    project({"a.cu": BUGGY})
    monkeypatch.setattr("cutlint.cli.render", lambda *_: 1 / 0)
    done = run()
    assert (done.status, done.err) == (2, "cutlint: crashed: ZeroDivisionError('division by zero')\n")
