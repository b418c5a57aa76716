"""On generated kernels, cutlint reports those that hang on a GPU, and none of those that have no mistake."""

from collections import Counter
from pathlib import Path

import hangs
import kernels
import pytest
from hangs import hardware
from hangs.design import FAMILIES, MISTAKES

import cutlint

RULES = [
    "barrier-thread-count",
    "divergent-syncthreads",
    "mbarrier-count-mismatch",
    "pipeline-protocol",
    "register-budget",
    "unmatched-barrier",
]
DESIGNS = hangs.designs()
BROKEN = [d for d in DESIGNS if d.mistake]
UNBROKEN = [d for d in DESIGNS if not d.mistake]


def names(designs):
    return [d.name for d in designs]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("hangs")
    hangs.write(DESIGNS, made)
    return made


@pytest.fixture(scope="module")
def reported(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUTLASS_PATH", str(kernels.default_release()))
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.chdir(folder)
        findings = cutlint.lint([hangs.path_of(d, folder) for d in DESIGNS], select=RULES)
    flagged = {Path(finding.location.path).stem for finding in findings}
    assert flagged <= set(names(DESIGNS))
    return {d for d in DESIGNS if d.name in flagged}


@pytest.fixture(scope="module")
def outcomes(folder, pytestconfig):
    kernels.need_nvcc(pytestconfig)
    kernels.need_gpu(pytestconfig)
    seen = hardware.run(hardware.build(DESIGNS, folder))
    print("", *(f"observed {d.name}: {outcome}" for d, outcome in seen.items()), sep="\n")
    for label, group in {"unbroken": UNBROKEN, "broken": BROKEN}.items():
        print(f"{len(group)} {label} kernels: {dict(Counter(seen[d] for d in group))}")
    return seen


def test_the_kernels_cover_every_family_and_every_mistake():
    assert {d.family for d in BROKEN} == {d.family for d in UNBROKEN} == set(FAMILIES)
    assert {d.mistake for d in BROKEN} == set(MISTAKES)


@pytest.mark.corpus
def test_no_unbroken_kernel_is_reported(reported):
    assert names(d for d in UNBROKEN if d in reported) == []


@pytest.mark.corpus
def test_every_broken_kernel_is_reported(reported):
    assert names(d for d in BROKEN if d not in reported) == []


@pytest.mark.gpu
def test_each_kind_of_kernel_compiles(folder, pytestconfig):
    kernels.need_nvcc(pytestconfig)
    sample = list({(d.family, d.copies > 0, d.cluster): d for d in DESIGNS}.values())
    programs = hardware.build(sample, folder)
    assert names(d for d in sample if not programs[d].exists()) == []


@pytest.mark.gpu
def test_on_the_gpu_every_unbroken_kernel_gives_the_right_sum(outcomes):
    assert {d.name: outcomes[d] for d in UNBROKEN if outcomes[d] != "finished"} == {}


@pytest.mark.gpu
def test_on_the_gpu_every_broken_kernel_gets_a_verdict(outcomes):
    assert {d.name: outcomes[d] for d in BROKEN if outcomes[d] not in ("finished", "wrong", "hung", "faulted")} == {}


@pytest.mark.gpu
def test_on_the_gpu_every_mistake_makes_some_kernel_hang(outcomes):
    assert {d.mistake for d in BROKEN if outcomes[d] == "hung"} == set(MISTAKES)


@pytest.mark.gpu
def test_those_that_hang_are_reported_and_the_unbroken_are_not(outcomes, reported):
    stuck = [d for d in DESIGNS if outcomes[d] in ("hung", "faulted")]
    missed, false = names(d for d in stuck if d not in reported), names(d for d in UNBROKEN if d in reported)
    print(f"\nreported: {len(stuck) - len(missed)} of {len(stuck)} stuck, {len(false)} of {len(UNBROKEN)} unbroken")
    assert (missed, false) == ([], [])
