"""Runs the functions of a file that multiply or cut sizes, with the marks for widths."""

from __future__ import annotations

import re
from typing import NamedTuple

from cutlint.flow.effects import Effect
from cutlint.flow.evaluator import Trace
from cutlint.flow.widths import Product
from cutlint.kernel import launches, search
from cutlint.kernel.instances import Case
from cutlint.kernel.magnitudes import Setting, degree
from cutlint.kernel.model import model_of
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, remembered
from cutlint.values.substitution import Binding

_MULTIPLIES = re.compile(rb"(?<!char|void|onst|auto|turn)(?<=[\w)\]>}])\s*(?:\*=?\s*[\w(*]|<<\s*[\dk(])|numel|nbytes")
_WIDE = re.compile(rb"64|size|long|Long|ptrdiff|index_t|[sS]tride|[aA]lloc|numel")
_MOST_CASES = 4


class Run(NamedTuple):
    """A function's effects with their marks, and what is known of its callers."""

    trace: Trace
    cases: list[Case]
    is_device: bool

    def settings(self, at: Effect) -> list[Setting]:
        """One for each of a few launches that reach an effect."""
        cases = {case.launch: case for case in reversed(self.cases) if case.reaches(at)}
        chosen = [*reversed(cases.values())][:_MOST_CASES] or [Case(Binding({}))]
        return [Setting(at, self.trace, each) for each in chosen]


@remembered
def runs_of(source: Source) -> list[Run]:
    """The file's functions that multiply or cut sizes. Kernels and launches are looked for only where that matters."""
    model = model_of(source)
    items = [each for each in source.outline.everything() if each.is_function and not each.inner]
    items = [each for each in items if _has(_MULTIPLIES, source, each)]
    on_host = [each for each in items if not search.is_device_code(source, each)]
    on_device = [each for each in items if search.is_device_code(source, each)]
    sizing = [e for e in on_host if _has(_WIDE, source, e, e.start) or search.has_words(source, e, launches.WORDS)]
    found = [Run(model.trace(each, "host widths"), [], False) for each in model.functions(sizing)]
    alone = [Run(model.trace(each, "own widths"), [], True) for each in model.functions(on_device)]
    suspect = {run.trace.function.item for run in alone if any(_is_suspect(each) for each in run.trace.effects)}
    found += [run for run in alone if run.trace.function.item not in suspect]
    kernels = model.running([each for each in on_device if each in suspect], "widths")
    return [*found, *(Run(trace, kernel.cases, True) for kernel in kernels for trace in kernel.traces)]


def _has(pattern: re.Pattern[bytes], source: Source, item: Item, start: int | None = None) -> bool:
    return bool(pattern.search(source.code, item.brace if start is None else start, item.end))


def _is_suspect(effect: Effect) -> bool:
    return isinstance(effect, Product) and degree(effect.term) > 0
