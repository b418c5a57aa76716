import pytest
from samples import BUGGY, barrier_call, cutlass

import cutlint


def files_in(done):
    return [line.split(":")[0] for line in done.out.splitlines()]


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
