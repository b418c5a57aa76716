"""What a generated kernel is like: its family, the choices drawn for it, and its mutation."""

import random
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from string import Template
from textwrap import indent

from . import barriers

SEED = 0
FAMILIES = tomllib.loads(Path(__file__).with_name("families.toml").read_text())
MUTATIONS = sorted({*barriers.MUTATIONS, *(edit[0] for family in FAMILIES.values() for edit in family["edits"])})
DEFAULTS = {
    "kThreads": [32, 64, 128, 128, 256, 256, 512],
    "real": ["float", "float", "double"],
    "size": ["kThreads", "blockDim.x"],
    "n": [2, 3, 4, 5],
    "blocks": [2, 3],
    "templated": [False, False, True],
    "block_sync": ["__syncthreads();"] * 5 + ["block.sync();", "cg::sync(block);", "block_barrier();"],
    "warp_sync": ["__syncwarp();", "__syncwarp();", "lanes.sync();"],
}
KERNEL = "__global__ void KERNEL(float const* in, float* out, int n) {\n"


@dataclass(frozen=True, eq=False)
class Design:
    number: int
    family: str
    mutation: str  # empty if it has none
    drawn: dict
    code: str  # the helpers and the kernel, with no constants or locals declared

    @property
    def name(self):
        return "_".join(filter(None, [f"k{self.number:03}", self.family, self.mutation]))

    @property
    def constants(self):
        return {name: value for name, value in self.drawn.items() if re.match("k[A-Z]", name)}


def design(number):
    """The same for a number every time. The families come in turn, and every second round of them is mutated."""
    rng = random.Random(f"{SEED} {number}")
    turn, at = divmod(number, len(FAMILIES))
    name, family = list(FAMILIES.items())[at]
    drawn = _draw(rng, family)
    if turn % 2 == 0:
        return Design(number, name, "", drawn, _code(family, drawn))
    mutants = _mutants(family, drawn)
    # Left to chance, the mutations that fit few families would hardly occur.
    mutation = family["edits"][0][0] if turn == 1 else rng.choice(sorted(mutants))
    return Design(number, name, mutation, drawn, rng.choice(mutants[mutation]))


def _draw(rng, family):
    drawn = {name: rng.choice(choices) for name, choices in (DEFAULTS | family.get("draw", {})).items()}
    if "block" in family:
        del drawn["kThreads"]
    return drawn


def _code(family, drawn, old="", new=""):
    helpers, body = (family.get(part, "").replace(old, new) for part in ("helpers", "body"))
    return Template(f"{helpers}\n{KERNEL}{indent(body, '  ')}}}\n".lstrip()).substitute(drawn)


def _mutants(family, drawn):
    """For each mutation that fits, the code that it can give."""
    code = _code(family, drawn)
    generic = [] if family.get("keeps_barriers") else barriers.MUTATIONS
    mutants = {name: barriers.mutants(code, name) for name in generic}
    for name, old, new in family["edits"]:
        edited = _code(family, drawn, old, new)
        assert edited != code, f"nothing matches {old}"
        mutants.setdefault(name, []).append(edited)
    return {name: codes for name, codes in mutants.items() if codes}
