"""The uses of a topic's primitives in a file that no run has reached, and that so cannot be called clean."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cutlint.flow.effects import Unknown
from cutlint.flow.evaluator import Trace
from cutlint.kernel import launchers, launches, relevance, search
from cutlint.kernel.instances import Instance
from cutlint.kernel.model import model_of
from cutlint.kernel.search import Words
from cutlint.kernel.sites import nearest_in
from cutlint.syntax.source import Source, Span


class Gap(NamedTuple):
    span: Span
    reason: str


def in_kernels(source: Source, topic: Words, kernels: list[Instance]) -> Iterator[Gap]:
    return _in_runs(source, topic, [trace for each in kernels for trace in each.traces])


def in_launches(source: Source) -> Iterator[Gap]:
    if search.mentions(source, launches.WORDS):
        model = model_of(source)
        functions = model.functions(launchers.launching(source))
        yield from _in_runs(source, launches.WORDS, [model.trace(each, "host") for each in functions])


def _in_runs(source: Source, topic: Words, runs: list[Trace]) -> Iterator[Gap]:
    unread = [each for run in runs for each in run.effects if isinstance(each, Unknown) and each.cause != "call"]
    yield from _not_parsed(source, topic, runs, unread)
    yield from _past_the_limit(source, topic, unread)


def _not_parsed(source: Source, topic: Words, runs: list[Trace], unread: list[Unknown]) -> Iterator[Gap]:
    entered = {function.item for run in runs for function in run.entered}
    for offset in search.mentions(source, topic):
        word = Span(source, offset, offset + search.length_at(source, topic, offset))
        item = source.outline.item_at(offset)
        is_in_a_body = item is not None and item not in entered and item.brace < offset and not item.inner
        if cause := next((each for each in unread if each.span.contains(word)), None):
            yield Gap(word, cause.reason)
        elif item and is_in_a_body and not model_of(source).functions([item]):
            yield Gap(word, "the declaration around it does not parse")


def _past_the_limit(source: Source, topic: Words, unread: list[Unknown]) -> Iterator[Gap]:
    """A wrapper that is run by itself says nothing about the arguments of a call that was not entered."""
    for call in unread:
        if call.cause == "limit" and relevance.is_known_to_reach(call, topic) and (site := nearest_in(source, call)):
            yield Gap(site, call.reason)
