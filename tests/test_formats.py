import json

import pytest
from samples import BUGGY, ROOT, barrier_call

from cutlint.report import FORMATS, manual, sarif


def test_concise_json_and_github(project, run):
    project({"src/a,b.cu": BUGGY})
    message = "this check requires `idx` >= `kMax`, but its message says the opposite"
    assert run("--format", "concise").out == f"src/a,b.cu:1:26: error: {message} [inverted-assert]\n"
    properties = "title=cutlint (inverted-assert),file=src/a%2Cb.cu,line=1,endLine=1,col=26,endColumn=37"
    assert run("--format", "github").out.startswith(f"::error {properties}::{message}%0A")
    (finding,) = json.loads(run("--format", "json").out)["findings"]
    assert (finding["location"]["path"], finding["message"], finding["fix"]["edits"][0]["text"]) == (
        "src/a,b.cu",
        message,
        "<",
    )


@pytest.mark.parametrize("format_name", FORMATS)
def test_source_text_stays_text(project, run, format_name):
    operand = 'pick("\x1b[2J ##[error]x \u202e [click](http://example.com)").idx'
    project(
        {"::error ::a\n::b.cu": f'void f() {{ assert({operand} >= kMaxRows && "idx must be less than kMaxRows"); }}'}
    )
    done = run("--format", format_name)
    assert done.status == 1
    assert not any(bad in done.out for bad in ("\x1b", "\u202e", "##["))
    assert sum(line.lstrip().startswith("::") for line in done.out.splitlines()) == (format_name == "github")
    if format_name == "sarif":
        assert r"\[click\](" in json.loads(done.out)["runs"][0]["results"][0]["message"]["text"]


def test_past_githubs_limit_the_most_severe_results_stay(project, run, monkeypatch):
    monkeypatch.setattr(sarif, "MOST_RESULTS", 1)
    project({"a.cu": barrier_call(9), "b.cu": BUGGY})
    done = run("--format", "sarif")
    log = json.loads(done.out)["runs"][0]
    assert [result["level"] for result in log["results"]] == ["error"]
    assert "1 most severe of 2" in log["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]
    assert "1 most severe of 2" in done.err


def test_statistics(project, run):
    project({"a.cu": BUGGY})
    rows = {line.split()[-1]: line.split()[:-1] for line in run("--statistics").err.splitlines()}
    assert rows["inverted-assert"] == ["1", "0", "0", "0"]


def test_the_rules_page_is_current():
    assert (ROOT / "docs/rules.md").read_text() == manual.render(), "python -m cutlint.report.manual > docs/rules.md"
