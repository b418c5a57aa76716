import json

import pytest
from samples import BUGGY, barrier_call, cutlass, files_in

import cutlint


@pytest.mark.parametrize(("name", "head"), [("cutlint.toml", "\ufeff"), ("pyproject.toml", "[tool.cutlint]\r\n")])
def test_it_is_found_upward_and_flags_win(project, run, monkeypatch, name, head):
    root = project(
        {name: head + 'ignore = ["inverted-assert"]\n', "src/a.cu": BUGGY, "src/pyproject.toml": "[project]\n"}
    )
    monkeypatch.chdir(root / "src")
    assert run().status == 0
    assert run("--select", "inverted-assert").status == 1


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("selct = []", "unknown key 'selct' (did you mean 'select'?)"),
        ('select = "inverted-assert"', "select: expected a list"),
        ('ignore = ["inverted-asert"]', "ignore: unknown rule 'inverted-asert' (did you mean 'inverted-assert'?)"),
        ('levels = { inverted-assert = "warn" }', "(did you mean 'warning'?)"),
        ('cutlass = "absent"', "cutlass: no CUTLASS headers"),
        ('plugins = ["evil"]', "unknown key 'plugins'"),
        ('exclude = ["[z-a]"]', "exclude: not a gitignore pattern: '[z-a]'"),
        ('extend-include = ["[z-a]"]', "extend-include: not a gitignore pattern"),
        ('baseline = "a\\u0000"', "baseline: expected a string"),
        ("select = [", "Invalid value"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(project, run, text, said):
    project({"cutlint.toml": text})
    done = run()
    assert done.status == 2
    assert "cutlint.toml: " in done.err
    assert said in done.err


def test_exclusions_reach_named_files_only_when_forced(project, run):
    project({"cutlint.toml": 'exclude = ["made/", "*_ref.cu"]', **cutlass("third/cutlass", 8)})
    project(dict.fromkeys(["a.cu", "a_ref.cu", "made/b.cu"], BUGGY))
    named = ["a.cu", "made/b.cu", "third/cutlass/include/cutlass/cutlass.h"]
    assert files_in(run("--format", "concise")) == ["a.cu"]
    assert files_in(run("--format", "concise", *named)) == named
    assert files_in(run("--format", "concise", "--force-exclude", *named)) == ["a.cu"]


def test_the_other_keys(project, run):
    text = """
    cutlass = "../elsewhere"
    include-paths = ["one"]
    defines = ["EXTRA=3"]
    assert-macros = ["insist"]
    per-file-ignores = { "tests/**" = ["inverted-assert"] }
    levels = { inverted-assert = "warning" }
    """
    own = '#include "ids.h"\n' + barrier_call("kId + EXTRA") + BUGGY.replace("assert", "insist")
    project({"cutlint.toml": text, "a.cu": own, "tests/b.cu": BUGGY, **cutlass("../elsewhere", 5)})
    project({"one/ids.h": "enum { kId = 9 };", "two/ids.h": "enum { kId = 0 };"})
    barrier, check = run("--format", "concise").out.splitlines()
    assert "error: barrier id 12 becomes hardware barrier 17" in barrier
    assert check.startswith("a.cu:4:26: warning:")
    assert "barrier" not in run("--format", "concise", "-DEXTRA=0").out


def test_the_python_call(project):
    root = project({"a.cu": BUGGY, "cutlint.toml": 'levels = { inverted-assert = "warning" }'})
    assert [(each.rule, each.level, each.location.line) for each in cutlint.lint([root])] == [
        ("inverted-assert", "warning", 1)
    ]
    assert cutlint.lint("a.cu", select=["barrier-id-overflow"]) == []
    with pytest.raises(cutlint.UsageError):
        cutlint.lint(["absent.cu"])
    project({"b.cu": b"\0"})
    with pytest.raises(cutlint.IncompleteError) as raised:
        cutlint.lint(root)
    assert len(raised.value.findings) == 1


@pytest.mark.parametrize("paths", [(), ("one", "two"), ("two/a.cu", "one/a.cu", "a.cu")])
def test_each_file_takes_its_nearest_configuration(project, run, paths):
    project({name: BUGGY + barrier_call("ID") for name in ("a.cu", "one/a.cu", "two/a.cu")})
    project({"cutlint.toml": "select = []", "one/cutlint.toml": 'levels = { inverted-assert = "warning" }'})
    project({"two/pyproject.toml": '[tool.cutlint]\ndefines = ["ID=9"]\nignore = ["inverted-assert"]'})
    results = json.loads(run("--format", "sarif", *paths).out)["runs"][0]["results"]
    found = [(each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], each["ruleId"]) for each in results]
    assert found == [("one/a.cu", "inverted-assert"), ("two/a.cu", "barrier-id-overflow")]
    assert results[0]["level"] == "warning"


def test_each_configuration_has_its_own_baseline(project, run):
    for folder in ("one", "two"):
        project({f"{folder}/a.cu": BUGGY, f"{folder}/cutlint.toml": 'baseline = "known.json"'})
        run("--write-baseline", f"{folder}/known.json", folder)
    assert run().out.endswith("0 findings, 0 undecided sites, 2 in the baseline\n")


def test_a_configuration_in_an_excluded_folder_has_no_say(project, run):
    project({"cutlint.toml": 'exclude = ["third/"]', "a.cu": BUGGY, "third/a.cu": BUGGY, "third/cutlint.toml": "["})
    assert files_in(run("--format", "concise")) == ["a.cu"]
    assert run("third").status == 2


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("", [], "inverted"),
        ("", ["--extend-select", "late-widening"], "inverted late"),
        ('extend-select = ["late-widening"]', [], "inverted late"),
        ('extend-select = ["late-widening"]', ["--select", "inverted-assert"], "inverted"),
        ('select = []\nignore = ["late-widening"]', ["--extend-select", "late-widening"], "late"),
        ("", ["--select", "all"], "inverted late narrow"),
        ('select = ["all"]', ["--ignore", "narrow-offset"], "inverted late"),
        ('ignore = ["late-widening"]', ["--select", "all"], "inverted narrow"),
    ],
)
def test_choosing_rules(project, run, text, flags, expected):
    project({"cutlint.toml": text})
    ran = {line.split()[-1] for line in run("--statistics", *flags).err.splitlines()}
    watched = ("inverted-assert", "late-widening", "narrow-offset")
    assert [each.split("-")[0] for each in watched if each in ran] == expected.split()


def test_a_wrong_inner_configuration_is_one_line_and_costs_its_own_files(project, run):
    project({"a.cu": BUGGY, "tools/cutlint.toml": "selekt = []", "tools/b.cu": BUGGY, "tools/c.cu": BUGGY})
    done = run("--format", "concise")
    assert (done.status, files_in(done), done.err.count("\n")) == (2, ["a.cu"], 1)
    assert "tools/cutlint.toml: unknown key 'selekt'" in done.err


@pytest.mark.parametrize(("text", "flags"), [("select = []", ()), ("", ("--select", ""))])
def test_a_run_with_no_rule_says_so(project, run, text, flags):
    project({"a.cu": BUGGY, "cutlint.toml": text})
    done = run(*flags)
    assert (done.status, done.err) == (0, "cutlint: .: no rule is selected\n")


def test_standard_input_cannot_stand_for_a_folder(project, run):
    assert run("--stdin-filename", ".").err == "cutlint: --stdin-filename .: it is a folder\n"
