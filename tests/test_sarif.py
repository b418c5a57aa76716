import json
from dataclasses import replace

from samples import BUGGY, FIXTURES, UNDECIDED

from cutlint.findings import Finding, Location, Result
from cutlint.report import Report, render


def sarif_run(done):
    log = json.loads(done.out)
    assert log["version"] == "2.1.0"
    assert log["$schema"]
    return log["runs"][0]


def test_it_has_what_github_requires_and_is_deterministic(run):
    done = run("--format", "sarif", FIXTURES)
    assert done.out == run("--format", "sarif", FIXTURES).out
    found = sarif_run(done)
    rules = found["tool"]["driver"]["rules"]
    assert found["columnKind"] == "unicodeCodePoints"
    for rule in rules:
        assert rule["shortDescription"]["text"] and rule["help"]["text"]
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024
    assert len(found["results"]) > 40
    for result in found["results"]:
        assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
        assert result["level"] in ("error", "warning")
        assert set(result["locations"][0]["physicalLocation"]["region"]) == {
            "startLine",
            "startColumn",
            "endLine",
            "endColumn",
        }
        for related in result.get("relatedLocations", []):
            assert f"]({related['id']})" in result["message"]["text"]


def test_uris_are_relative_to_the_repository_and_columns_count_characters(project, run, monkeypatch):
    root = project({"my kernels/é.cu": "/* é */" + BUGGY})
    monkeypatch.chdir(root / "my kernels")
    place = sarif_run(run("--format", "sarif"))["results"][0]["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "my%20kernels/%C3%A9.cu"
    assert (place["region"]["startColumn"], place["region"]["endColumn"]) == (33, 44)


def test_undecided_sites_and_trouble_are_notifications(project, run):
    project({"a.cu": UNDECIDED, "b.cu": b"\0"})
    found = sarif_run(run("--format", "sarif", "--select", "barrier-id-overflow"))
    (invocation,) = found["invocations"]
    assert found["results"] == []
    assert invocation["executionSuccessful"] is False
    assert [each["level"] for each in invocation["toolExecutionNotifications"]] == ["error", "note"]


def test_brackets_are_escaped_only_in_links(project, run):
    project({"a.cu": 'void f(int* ids) { assert(ids[0] >= kMax && "ids[0] must be below kMax"); }'})
    assert "`ids[0]`" in sarif_run(run("--format", "sarif"))["results"][0]["message"]["text"]
    place = Location("/a.cu", 1, 1, 1, 2)
    finding = Finding("inverted-assert", "error", "a[0]", place, (replace(place, label="b[1] is set"),))
    log = json.loads(render("sarif", Report(Result(findings=[finding]), [finding.rule], "/")))
    assert log["runs"][0]["results"][0]["message"]["text"] == r"A[0]. [B\[1\] is set](1)."
