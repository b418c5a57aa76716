"""The 64-bit values that address or measure global memory, and those that plainly do not."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from cutlint.cxx import types
from cutlint.flow.widths import Cut, Offset, Use, is_marked
from cutlint.kernel import inputs, sums
from cutlint.kernel.effects import Launch, OptIn
from cutlint.kernel.marked_runs import Run
from cutlint.values.terms import Term

# What becomes of a value: it "needs" 64 bits, it is "small", that is "unknown", or it is only "held".
Fate = Literal["needs", "small", "unknown", "held"]
_ON_CHIP = {"smem", "shmem", "shared", "tmem"}


class Sink(NamedTuple):
    term: Term
    fate: Fate
    name: str = ""  # what a message calls it


def sinks(run: Run) -> list[Sink]:
    return [each for each in _sinks(run) if is_marked(each.term)]


def _sinks(run: Run) -> Iterator[Sink]:
    for effect in run.trace.effects:
        if isinstance(effect, Offset) and is_marked(effect.count):
            fate: Fate = "small" if sums.is_on_chip(effect) else "needs" if run.is_device else "unknown"
            yield Sink(effect.count, fate, "an offset")
        elif isinstance(effect, Use):
            yield from _used(effect)
        elif isinstance(effect, Cut | OptIn):
            yield Sink(effect.term if isinstance(effect, Cut) else effect.size.term, "small")
        elif isinstance(effect, Launch):
            yield from (Sink(each.term, "needs", "a kernel's argument") for each in effect.arguments)
            yield from (Sink(each.term, "small") for each in (effect.shared_memory,) if each)
    result, integer = run.trace.result, types.integer_of(run.trace.result.type)
    if integer and integer.bits > 32:
        yield Sink(result.term, "small" if _is_on_chip(run.trace.function.name) else "needs", "the result")


def _used(use: Use) -> Iterator[Sink]:
    if _is_on_chip(use.name) or _is_on_chip(use.frame.function.name):
        yield Sink(use.term, "small")
    elif use.role == "size":
        yield Sink(use.term, "needs", "a size")
    elif use.role == "stride" or (use.role != "argument" and inputs.words(use.name) & {"stride", "strides"}):
        yield Sink(use.term, "needs", "a stride")
    else:
        yield Sink(use.term, "held" if use.role == "variable" else "unknown")


def _is_on_chip(name: str) -> bool:
    return bool(inputs.words(name) & _ON_CHIP)
