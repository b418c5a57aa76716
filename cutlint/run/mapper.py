"""Collects the maps for `--barriers` and for hovers. As a rule, it gets the engine's handling of files and trouble."""

from __future__ import annotations

from dataclasses import dataclass, field

from cutlint.api import Outcome, Rule, Source, kernels
from cutlint.findings import Location, Result, Trouble
from cutlint.kernel import deep
from cutlint.kernel.barrier_maps import BarrierMap, empty_map
from cutlint.kernel.model import model_of
from cutlint.kernel.topics import HANDSHAKES
from cutlint.project.workspace import Workspace
from cutlint.run import engine
from cutlint.run.checker import check_file
from cutlint.run.pipeline import Run
from cutlint.run.relay import Relay


class Mapper(Rule):
    id = "barriers"

    def __init__(self, with_runs: bool = True) -> None:
        self._with_runs = with_runs
        self.refused: list[Trouble] = []
        self.drafts: dict[Location, BarrierMap] = {}

    @property
    def maps(self) -> list[BarrierMap]:
        return _worth_showing(self.drafts)

    def check(self, source: Source) -> list[Outcome]:
        if refusal := deep.refusal(source):
            self.refused.append(Trouble(source.path, f"with --deep, {refusal}"))
        found = [*model_of(source).compiled_kernels(), *kernels(source, HANDSHAKES)]
        compiled = {each.span for each in found if each.is_compiled}
        for kernel in (each for each in found if each.is_compiled or each.span not in compiled):
            drawn = empty_map(kernel, source)
            drawn = self.drafts.setdefault(drawn.location, drawn)
            if self._with_runs:
                drawn.run.add(kernel)
            drawn.add(kernel, source)
        return []


@dataclass
class _Mapped(Result):
    """A file's part of the maps. A kernel can have parts in several files."""

    drafts: list[BarrierMap] = field(default_factory=list)


def map_files(run: Run, progress: engine.Progress | None) -> tuple[Result, list[BarrierMap]]:
    found = engine.run_checker(run.jobs, _map_file, progress, run.processes, not run.selection.flags.no_cache)
    drafts: dict[Location, BarrierMap] = {}
    for _, each in sorted(found.items()):  # not as the workers finish, which differs from run to run
        for draft in each.drafts if isinstance(each, _Mapped) else ():
            if drafts.setdefault(draft.location, draft) is not draft:
                drafts[draft.location].merge(draft)
    result = engine.total(found.values())
    result.trouble = [*dict.fromkeys([*sorted(result.trouble), *run.said_in_advance().trouble])]
    return result, _worth_showing(drafts)


def _map_file(path: str, workspace: Workspace, _: Relay | None) -> _Mapped:
    mapper = Mapper()
    result = check_file(path, workspace, [mapper])
    return _Mapped(result.paths, trouble=[*result.trouble, *mapper.refused], drafts=[*mapper.drafts.values()])


def _worth_showing(drafts: dict[Location, BarrierMap]) -> list[BarrierMap]:
    return [drawn for _, drawn in sorted(drafts.items()) if drawn.users or drawn.mbarriers or drawn.run.is_of_kernel]
