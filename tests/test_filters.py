"""Suppression comments, baselines and --since."""

import json
from pathlib import Path

import pytest
from samples import BUGGY, FIXED, barrier_call, commit

IGNORE = "// cutlint: ignore[inverted-assert]"
CHECK = 'assert(idx >= kMax && "Index exceeds the table");'


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        (f"{BUGGY[:-1]} {IGNORE} because\n", []),
        (f"{IGNORE}\r\n{BUGGY}", []),
        (f'void f(int idx) {{\n{IGNORE}\n// more\nassert("Index exceeds the table" &&\n  idx >= kMax);\n}}', []),
        (f'void f(int idx) {{\nassert(idx >= kMax &&\n "Index exceeds the table"); {IGNORE}\n}}', []),
        (f"{BUGGY}\n\n/* cutlint: ignore-file[barrier-id-overflow, inverted-assert] */", ["unused-suppression"]),
        (f"void f(int idx) {{\n{CHECK} {IGNORE}\n{CHECK}\n}}", ["inverted-assert"]),
        (f"void f(int idx) {{\n{CHECK}\n{CHECK} {IGNORE}\n}}", ["inverted-assert"]),
        (f'auto text = "{IGNORE}"; {BUGGY}', ["inverted-assert"]),
        (f"{IGNORE}\n{FIXED}", ["unused-suppression"]),
    ],
)
def test_suppression(project, run, text, rules):
    project({"a.cu": text})
    lines = run("--format", "concise", "--ignore", "vacuous-assert").out.splitlines()  # some cases repeat a check
    assert [line.rpartition("[")[2][:-1] for line in lines] == rules


def test_a_suppression_is_unused_only_if_its_rule_ran(project, run):
    project({"a.cu": f"{IGNORE}\n{FIXED}"})
    assert run("--select", "inverted-assert").status == 1
    assert run("--select", "barrier-id-overflow").status == 0
    assert run("--ignore", "unused-suppression").status == 0


def test_a_misspelt_rule_in_a_comment_is_reported(project, run):
    project({"a.cu": f"// cutlint: ignore[inverted-asert]\n{FIXED}"})
    done = run("--format", "concise")
    assert done.status == 1
    assert (
        "a.cu:1:13: warning: no installed rule is called 'inverted-asert' (did you mean 'inverted-assert'?)" in done.out
    )


def test_a_comment_for_a_plugin_that_is_not_installed_is_only_noted(project, run):
    project({"a.cu": f"// cutlint: ignore[house-style]\n{FIXED}"})
    for done in run(), run():  # the second comes from the cache
        assert (done.status, done.err) == (0, "cutlint: a.cu: line 1: no installed rule is called 'house-style'\n")


def test_a_baseline_survives_moves_and_reformatting_but_hides_no_copy(project, run):
    project({"a.cu": BUGGY})
    assert run("--write-baseline", "known.json").status == 0
    project(
        {"a.cu": 'int x;\n\nvoid f( int idx )\n{\n\tassert(idx>= /* sic */\n kMax && "Index exceeds the table");\n}'}
    )
    assert "0 findings, 0 undecided sites, 1 in the baseline" in run("--baseline", "known.json").out
    project({"a.cu": f"void f(int idx) {{ {CHECK}\n{CHECK} }}"})
    assert "1 finding " in run("--baseline", "known.json", "--select", "inverted-assert").out


def test_a_baseline_of_format_1_still_opens(project, run):
    entry = '{"path": "a.cu", "rule": "inverted-assert", "fingerprint": "25473cc7d9e16126"}'
    stored = f'{{\n  "version": 1,\n  "findings": [\n    {entry}\n  ]\n}}\n'
    project({"a.cu": BUGGY, "known.json": stored, "cutlint.toml": 'baseline = "known.json"'})
    assert run().status == 0
    run("--write-baseline", "known.json")
    assert Path("known.json").read_text() == stored


def test_writing_a_baseline_for_some_files_keeps_the_others(project, run):
    project({"a.cu": BUGGY, "b.cu": BUGGY})
    run("--write-baseline", "known.json")
    project({"a.cu": FIXED})
    run("--write-baseline", "known.json", "a.cu")
    assert [name in Path("known.json").read_text() for name in ("a.cu", "b.cu")] == [False, True]


MALFORMED = [
    json.dumps({"version": 1, "findings": [{"path": path, "rule": "r", "fingerprint": "f"}]})
    for path in (1, None, "\0")
]


@pytest.mark.parametrize("content", ["int x;", '{"version": 99}', "[]", *MALFORMED, "[" * 100_000], ids=range(7))
def test_a_file_that_is_no_baseline_is_named_and_kept(project, run, content):
    project({"known.json": content})
    for flag in ("--baseline", "--write-baseline"):
        done = run(flag, "known.json")
        assert (done.status, "known.json" in done.err, "crashed" in done.err) == (2, True, False)
    assert Path("known.json").read_text() == content


def test_a_changed_header_brings_in_its_includers(project, run):
    project({"ids.h": "enum { kId = 7 };", "all.h": '#include "ids.h"', "old.cu": BUGGY})
    project({"user.cu": '#include "all.h"\n' + barrier_call("kId")})
    commit()
    assert "0 files" in run("--since", "HEAD").out
    project({"ids.h": "enum { kId = 8 };", "new.cu": BUGGY})
    assert [line.split(":")[0] for line in run("--since", "HEAD", "--format", "concise").out.splitlines()] == [
        "new.cu",
        "user.cu",
    ]
    assert run("ids.h").status == 0
    assert "user.cu:3" in run("--force-exclude", "--with-includers", "ids.h").out
    assert "no such commit" in run("--since", "nowhere").err


CALL = '  asm volatile("bar.sync %0, 32;" :: "r"(kDone) : "memory");'
THREE_CALLS = "enum {{ kDone = 17 }};\n__global__ void k() {{\n{}\n{}\n{}\n}}\n"
EXCUSED = f"{CALL} // cutlint: ignore[barrier-id-overflow]"


def places(run, *flags):
    findings = json.loads(run("--format", "json", *flags).out)["findings"]
    return [[each["location"]["line"], *(other["line"] for other in each["related"][1:])] for each in findings]


@pytest.mark.parametrize(
    ("lines", "reported"),
    [((CALL, CALL, CALL), [[3, 4, 5]]), ((EXCUSED, CALL, CALL), [[4, 5]]), ((EXCUSED, EXCUSED, EXCUSED), [])],
)
def test_one_cause_is_one_finding_and_a_comment_covers_its_own_place(project, run, lines, reported):
    project({"a.cu": THREE_CALLS.format(*lines)})
    assert places(run) == reported


def test_a_baseline_has_an_entry_for_each_place_of_a_cause(project, run):
    project({"a.cu": THREE_CALLS.format(CALL, CALL, "")})
    run("--write-baseline", "known.json")
    assert places(run, "--baseline", "known.json") == []
    project({"a.cu": THREE_CALLS.format(CALL, CALL, CALL)})
    assert places(run, "--baseline", "known.json") == [[5]]
