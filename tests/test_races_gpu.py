"""On generated kernels, `shared-memory-race` agrees with `compute-sanitizer --tool racecheck`."""

from pathlib import Path

import kernels
import pytest
import races
from races import racecheck, source, verdicts
from races.design import FAMILIES, MUTATIONS

import cutlint

DESIGNS = races.designs()
STORED = verdicts.load()
RACY = {name for name, verdict in STORED.items() if verdict.hazard}
CLEAN = set(STORED) - RACY


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("races")
    races.write(DESIGNS, made)
    return made


@pytest.fixture(scope="module")
def reported(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CUTLASS_PATH", raising=False)
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.chdir(folder)
        findings = cutlint.lint([races.path_of(d, folder) for d in DESIGNS], select=["shared-memory-race"])
    flagged = {Path(finding.location.path).stem for finding in findings}
    assert flagged <= set(STORED)
    return flagged


def test_the_kernels_cover_every_family_and_every_mutation():
    assert {d.family for d in DESIGNS if d.mutation} == {d.family for d in DESIGNS if not d.mutation} == set(FAMILIES)
    assert {d.mutation for d in DESIGNS if d.name in RACY} >= set(MUTATIONS)


def test_the_stored_verdicts_are_of_these_kernels():
    stored = {name: verdict.digest for name, verdict in STORED.items()}
    assert stored == {d.name: source.digest(d) for d in DESIGNS}, "run `python -m races FOLDER --record` on a GPU"


def test_each_side_has_enough_kernels():
    assert min(len(RACY), len(CLEAN)) >= 60


def test_no_kernel_without_a_hazard_is_reported(reported):
    assert sorted(CLEAN & reported) == []


def test_nine_in_ten_kernels_with_a_hazard_are_reported(reported):
    missed = sorted(RACY - reported)
    print(f"\nreported: {len(RACY) - len(missed)} of {len(RACY)} with a hazard")
    assert 10 * len(missed) <= len(RACY), "missed: " + " ".join(missed)


@pytest.mark.gpu
def test_a_kernel_of_each_family_compiles(folder, pytestconfig):
    kernels.need_nvcc(pytestconfig)
    sample = list({d.family: d for d in DESIGNS}.values())
    assert all(program.exists() for program in racecheck.build(sample, folder))


@pytest.mark.gpu
def test_on_the_gpu_racecheck_gives_the_stored_verdicts(folder, pytestconfig):
    kernels.need_nvcc(pytestconfig)
    kernels.need_gpu(pytestconfig)
    hazards = racecheck.run(racecheck.build(DESIGNS, folder))
    print(f"\n{racecheck.setting()}: hazards in {sum(hazards.values())} of {len(hazards)} kernels")
    assert {d.name for d in DESIGNS if hazards[d]} == RACY
