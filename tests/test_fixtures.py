import pytest
from samples import BUGGY, FIXED, FIXTURES, FOUNDING_RULES, MARKED

from cutlint.testing import check_fixture


@pytest.mark.parametrize("path", MARKED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_fixture_gives_exactly_its_marked_findings(path):
    check_fixture(path, path.parent.name)


def test_the_tour_shows_each_founding_rule_once(run):
    out = run(FIXTURES / "tour.cu").out
    assert [out.count(f"[{rule}]") for rule in FOUNDING_RULES] == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("text", "problem"), [(BUGGY, "unexpected error"), (FIXED[:-1] + "// expect: error", "missing")]
)
def test_the_harness_rejects_unmarked_and_missing_findings(project, text, problem):
    with pytest.raises(AssertionError, match=problem):
        check_fixture(project({"a.cu": text}) / "a.cu", "inverted-assert")
