"""Collects the maps for `--barriers`. As a rule it gets the engine's choice of files and its handling of trouble."""

from __future__ import annotations

from cutlint.api import Outcome, Rule, Source, kernels
from cutlint.findings import Location
from cutlint.kernel.barrier_maps import BarrierMap, empty_map
from cutlint.kernel.primitives import MBARRIERS, NAMED_BARRIERS


class Mapper(Rule):
    id = "barriers"

    def __init__(self) -> None:
        self._maps: dict[Location, BarrierMap] = {}

    @property
    def maps(self) -> list[BarrierMap]:
        return [drawn for _, drawn in sorted(self._maps.items()) if drawn.users or drawn.mbarriers]

    def check(self, source: Source) -> list[Outcome]:
        for kernel in kernels(source, NAMED_BARRIERS | MBARRIERS):
            drawn = empty_map(kernel, source)
            self._maps.setdefault(drawn.location, drawn).add(kernel, source)
        return []
