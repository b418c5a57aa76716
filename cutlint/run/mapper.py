"""Collects the maps for `--barriers` and for hovers. As a rule, it gets the engine's handling of files and trouble."""

from __future__ import annotations

from cutlint.api import Outcome, Rule, Source, kernels
from cutlint.findings import Location, Trouble
from cutlint.kernel import deep
from cutlint.kernel.barrier_maps import BarrierMap, empty_map
from cutlint.kernel.model import model_of
from cutlint.kernel.topics import HANDSHAKES


class Mapper(Rule):
    id = "barriers"

    def __init__(self, with_runs: bool = True) -> None:
        self._with_runs = with_runs
        self.refused: list[Trouble] = []
        self._maps: dict[Location, BarrierMap] = {}

    @property
    def maps(self) -> list[BarrierMap]:
        return [
            drawn for _, drawn in sorted(self._maps.items()) if drawn.users or drawn.mbarriers or drawn.run.is_of_kernel
        ]

    def check(self, source: Source) -> list[Outcome]:
        if refusal := deep.refusal(source):
            self.refused.append(Trouble(source.path, f"with --deep, {refusal}"))
        found = [*model_of(source).compiled_kernels(), *kernels(source, HANDSHAKES)]
        compiled = {each.span for each in found if each.is_compiled}
        for kernel in (each for each in found if each.is_compiled or each.span not in compiled):
            drawn = empty_map(kernel, source)
            drawn = self._maps.setdefault(drawn.location, drawn)
            if self._with_runs:
                drawn.run.add(kernel)
            drawn.add(kernel, source)
        return []
