import pytest
from samples import BUGGY, FIXED, FIXTURES, FOUNDING_RULES, MARKED, UNDECIDED

from cutlint.testing import check_fixture


@pytest.mark.parametrize("path", MARKED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_fixture_gives_exactly_its_marked_outcomes(path):
    check_fixture(path, path.parent.name, strict=True)


def test_the_tour_shows_each_founding_rule_once(run):
    out = run(FIXTURES / "tour.cu").out
    assert [out.count(f"[{rule}]") for rule in FOUNDING_RULES] == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("text", "problem"), [(BUGGY, "unexpected error"), (FIXED[:-1] + "// expect: error", "missing")]
)
def test_the_harness_rejects_unmarked_and_missing_findings(project, text, problem):
    with pytest.raises(AssertionError, match=problem):
        check_fixture(project({"a.cu": text}) / "a.cu", "inverted-assert")


def barriers(*ids, marker=""):
    """One line with a barrier for each id."""
    statements = " ".join(f'asm volatile("bar.sync %0, 32;" :: "r"({each}));' for each in ids)
    return f"__device__ void f(int* p) {{ {statements} }}  {marker}\n"


def test_the_harness_accepts_a_clean_site(project):
    root = project({"a.cu": barriers(3, marker="// expect: clean")})
    check_fixture(root / "a.cu", "barrier-id-overflow", strict=True)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (barriers(marker="// expect: clean"), ":1: missing clean"),
        (barriers(3) + "// expect: clean", ":2: missing clean"),
        (barriers(16, marker="// expect: clean"), ":1: missing clean"),
        (barriers("p[0]", marker="// expect: clean"), ":1: missing clean"),
        (barriers(3, "p[0]", marker="// expect: clean"), ":1: not every site is clean"),
        (barriers(3, 16, marker="// expect: error, expect: clean"), ":1: not every site is clean"),
    ],
    ids=["no site", "another line", "finding", "undecided", "also undecided", "also a finding"],
)
def test_the_harness_rejects_a_line_that_is_not_clean(project, text, problem):
    with pytest.raises(AssertionError, match=problem):
        check_fixture(project({"a.cu": text}) / "a.cu", "barrier-id-overflow")


def test_only_the_strict_harness_rejects_an_unmarked_undecided_site(project):
    root = project({"a.cu": UNDECIDED, "marked.cu": UNDECIDED[:-1] + "// expect: undecided"})
    check_fixture(root / "a.cu", "barrier-id-overflow")
    check_fixture(root / "marked.cu", "barrier-id-overflow", strict=True)
    with pytest.raises(AssertionError, match=":1: unexpected undecided"):
        check_fixture(root / "a.cu", "barrier-id-overflow", strict=True)
