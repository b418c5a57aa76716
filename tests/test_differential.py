"""cutlint gives a value as the compiler does, or not at all."""

import shutil

import differential
import pytest
import wheels

from cutlint.cxx.deep import arguments

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="no g++")


def check(comparison):
    assert comparison.wrong == []
    assert comparison.counts["right"] > 2 * comparison.counts["refused"]  # refusing everything would be no feat


@pytest.mark.parametrize("first", [0, 200])
def test_generated_programs_have_the_values_that_gcc_gives_them(first, tmp_path):
    check(differential.compare(range(first, first + 200), tmp_path))


@pytest.mark.parametrize("seed", [12969, 2441], ids=["a.b < c >> d", "a.b < c >= d"])
def test_a_member_before_a_comparison_is_no_template(tmp_path, seed):
    assert differential.compare(range(seed, seed + 1), tmp_path).wrong == []


@pytest.mark.corpus
def test_the_size_of_a_shape_is_the_one_that_cute_computes(tmp_path):
    toolkit = arguments._toolkit("nvcc") or pytest.skip("no CUDA toolkit")
    flags = [f"-I{wheels.cutlass('4.2.0')}/include", f"-I{toolkit}", f"-I{toolkit}/cccl"]
    check(differential.compare(range(100), tmp_path, flags))
