"""C++ that the generated programs lack. Each idiom has the value that g++ gives it, or is marked as refused."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

import differential
import pytest

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="no g++")


class Idiom(NamedTuple):
    seed: int
    name: str
    is_refused: bool
    text: str


def read(path):
    """An idiom is a comment, its declarations, and the indented body of a kernel in which `t` is the thread."""
    return re.findall(r"(?m)^// (refused: )?(.*)\n((?:\S.*\n)*)((?:  .*\n)+)", path.read_text())


IDIOMS = [
    Idiom(seed, name, bool(refused), f"{before}__global__ void kernel() {{\n  int t = threadIdx.x;\n{body}}}\n")
    for seed, (refused, name, before, body) in enumerate(read(Path(__file__).parent / "differential" / "idioms.txt"))
]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    return differential.compiled_values(IDIOMS, tmp_path_factory.mktemp("idioms"), ())


@pytest.mark.parametrize("idiom", IDIOMS, ids=lambda idiom: idiom.name)
def test_an_idiom_is_computed_as_by_gcc_or_refused(idiom, compiled, tmp_path):
    ((_, term),) = differential.modelled_terms(idiom, tmp_path)
    ours, theirs = differential.in_each_thread(term), [value for (value,) in compiled[idiom.seed]]
    if idiom.is_refused:
        assert None in ours
        ours = [value if own is None else own for own, value in zip(ours, theirs, strict=True)]
    assert ours == theirs
