"""A pipeline's calls, as the checks that need no run see them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cutlint.api import Effect, Kernel, Span
from cutlint.kernel import sites
from cutlint.kernel.effects import Pipeline
from cutlint.values.terms import Term

STEPS = {
    "producer_acquire": "acquire",
    "producer_commit": "fill",
    "producer_commit_local": "fill",
    "producer_get_barrier": "fill",
    "consumer_wait": "wait",
    "consumer_release": "release",
}


class Slip(NamedTuple):
    effect: Effect
    message: str
    label: str
    help: str
    story: list[tuple[Span, str]]


def name_of(call: Pipeline) -> str:
    return sites.spelled_name(call, call.pipeline)


def by_pipeline(kernel: Kernel, effects: Sequence[Effect]) -> Iterable[list[Pipeline]]:
    """The calls of each pipeline that has barriers, or may have."""
    found: dict[Term, list[Pipeline]] = {}
    for effect in effects:
        is_step = isinstance(effect, Pipeline) and effect.operation in STEPS and effect.state is not None
        if isinstance(effect, Pipeline) and is_step and kernel.reaches(effect):
            found.setdefault(effect.pipeline, []).append(effect)
    return [own for own in found.values() if any(each.steps != [] for each in own)]
