"""One run: choose the files, lint them, and filter what comes out."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from functools import cache, partial

from cutlint.findings import Result, Trouble
from cutlint.project.layout import project_root, root_of
from cutlint.project.paths import folder_of
from cutlint.run import causes, choice, engine, registry, workers
from cutlint.run.baseline import Baseline, Coverage
from cutlint.run.selection import Job, Selection
from cutlint.run.settings import Settings


class Run:
    """The files that some paths stand for. Each is linted under its own configuration."""

    def __init__(self, paths: Sequence[str], selection: Selection, uses_baseline: bool = True) -> None:
        self.selection, self._choice = selection, choice.chosen(selection, paths)
        self.jobs = [job for job in self._choice.jobs if not job.settings.mistake]
        self._wrong = {job.settings for job in self._choice.jobs if job.settings.mistake}
        named = [os.path.realpath(path) for path in paths]
        self.root = root_of(named)
        self._roots = [self.root, *dict.fromkeys(map(project_root, named))]
        self._named = {path: selection.configurations.at(folder_of(path)) for path in named}
        self._groups: dict[Settings, list[str]] = {settings: [] for settings in self._named.values()}
        for job in self.jobs:
            self._groups.setdefault(job.settings, []).append(job.path)
        selected = cache(partial(registry.selected, uses_cache=not selection.flags.no_cache))
        self.rules_of = {each: selected(each.select, each.ignore, each.extend_select) for each in self._groups}
        read = cache(lambda path: Baseline(path, self._roots))
        wanted = [each for each in self._groups if each.baseline and uses_baseline]
        self._baselines = {each: read(os.path.abspath(each.baseline or "")) for each in wanted}

    def said_in_advance(self) -> Result:
        """The trouble and the notes that do not depend on any rule."""
        trouble = [Trouble(each.file or "", f"{each.mistake}; its files are not linted") for each in self._wrong]
        trouble += [Trouble(job.path, job.trouble) for job in self.jobs if job.trouble]
        idle = [path for path, each in self._named.items() if each.select == () and not each.extend_select]
        notes = [*self.selection.notes, *(Trouble(path, "no rule is selected") for path in idle[:1])]
        outer = {each for settings in self._groups for each in self.selection.configurations.around(settings)}
        notes += [Trouble(each.file or "", each.mistake) for each in outer - self._wrong if each.mistake]
        return Result(trouble=trouble, notes=notes)

    @property
    def rules(self) -> list[str]:
        """The ids of those that run on any of the files."""
        return sorted({rule for rules in self.rules_of.values() for rule in rules})

    @property
    def processes(self) -> int:
        return self.selection.flags.jobs or workers.available_cores()

    def look_again(self) -> None:
        """Forget what was read, since files have been written."""
        anew = cache(lambda graphs: graphs.anew())
        self.jobs = [job._replace(graphs=anew(job.graphs)) for job in self.jobs]

    def lint(self, progress: engine.Progress | None = None) -> Result:
        """Configurations that select the same rules are linted together, and so share their workers."""
        advance = progress and (lambda _: progress(len(self.jobs)))
        by_rules: dict[tuple[str, ...], list[Job]] = {}
        for job in self.jobs:
            by_rules.setdefault(tuple(self.rules_of[job.settings]), []).append(job)
        found: dict[str, Result] = {}
        for rules, jobs in by_rules.items():
            found |= self._linted(jobs, list(rules), advance)
        return self.filtered({each: engine.total(map(found.__getitem__, own)) for each, own in self._groups.items()})

    def _linted(self, jobs: list[Job], rules: list[str], progress: engine.Progress | None) -> dict[str, Result]:
        """Of a header that a commit only uses, what it had before is left out."""
        flags, only_used, processes = self.selection.flags, self._choice.only_used, self.processes
        found = engine.run_installed(jobs, rules, progress, processes, not flags.no_cache)
        known = set()
        if paths := sorted(only_used & {each.location.path for result in found.values() for each in result.findings}):
            earlier = Selection(dataclasses.replace(flags, no_cache=True), self._choice.texts_before()).named(paths)
            before = engine.total(engine.run_installed(earlier, rules, None, processes, False).values())
            known = {(each.rule, each.location.place) for each in before.findings}
        for result in found.values() if only_used else ():
            result.undecided = [each for each in result.undecided if each.location.path not in only_used]
            result.findings = [each for each in result.findings if (each.rule, each.location.place) not in known]
        return found

    def filtered(self, results: dict[Settings, Result]) -> Result:
        """What the user is shown of the rules' results under each configuration."""
        by_baseline: dict[Baseline | None, Result] = {}
        for settings, result in results.items():
            by_baseline.setdefault(self._baselines.get(settings), Result()).add(_configured(result, settings))
        total = self.said_in_advance()
        for baseline, result in by_baseline.items():
            result.sort()
            if baseline:
                applied = baseline.apply(result.findings, self._coverage(result))
                total.known += len(result.findings) - len(applied.new)
                total.stale += applied.stale
                total.notes += applied.notes
                result.findings = applied.new
            total.add(result)
        total.sort()
        total.findings = causes.merged(total.findings)
        return total

    def write_baseline(self, path: str, result: Result) -> None:
        Baseline(path, self._roots, may_be_new=True).write(result.findings, self._coverage(result))

    def _coverage(self, result: Result) -> Coverage:
        finished = set(result.paths) - {trouble.path for trouble in result.trouble} - self._choice.only_used
        covered = {
            job.path: self.rules_of[job.settings] for job in self.jobs if job.path in finished and not job.trouble
        }
        if not self.selection.flags.since:  # or a file that is gone may have moved to one that was not linted
            covered |= {path: self.rules_of[settings] for path, settings in self._named.items() if os.path.isdir(path)}
        return Coverage(covered, lambda: self.selection.files_in(self._roots[1:]) - finished)


def _configured(result: Result, settings: Settings) -> Result:
    findings = [each for each in result.findings if not settings.ignores(each.rule, each.location.path)]
    return dataclasses.replace(
        result,
        findings=[dataclasses.replace(each, level=settings.levels.get(each.rule, each.level)) for each in findings],
        undecided=[each for each in result.undecided if not settings.ignores(each.rule, each.location.path)],
    )
