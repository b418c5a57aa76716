"""The launches that let a kernel overlap the previous one, and what that one writes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import reduce

from cutlint.api import Effect, Kernel, Source
from cutlint.flow import memory
from cutlint.flow.effects import Access, CallSite, Invocation
from cutlint.kernel import search, users
from cutlint.kernel.effects import GridWait, Launch
from cutlint.kernel.hosts import Launched
from cutlint.kernel.launches import WORDS
from cutlint.kernel.model import Model, model_of
from cutlint.kernel.search import Words
from cutlint.kernel.topics import GRID_WAITS
from cutlint.values import terms
from cutlint.values.terms import FALSE, Const, Term

from . import inputs

_REQUESTS = frozenset([b"ProgrammaticStreamSerialization", b"launch_with_pdl"])
_RUNTIME, _WITH_A_STREAM = re.compile(r"cuda[A-Z]"), re.compile(r"Synchronize|Memcpy|Memset|Launch|Free")


def topic_of(source: Source) -> Words:
    """A kernel that lacks its wait has no word to be found by. So near such a launch, every kernel is looked at."""
    may_overlap = search.is_near(source, _REQUESTS) and model_of(source).may_launch_with(WORDS - {b"<<<"})
    return GRID_WAITS | {b"__global__", b"_GLOBAL"} if may_overlap else GRID_WAITS


def overlapping(kernel: Kernel) -> Launch | None:
    found = (case.launch for case in kernel.cases if case.launch and case.on_host(case.launch.overlaps) is not FALSE)
    return next(found, None)


def lacking_macro(source: Source, waits: Sequence[GridWait]) -> str | None:
    """The one without which CUTLASS's wait is empty. Only a compilation database names a target, and so can tell."""
    surroundings = source.surroundings
    names = f"CUTLASS_ENABLE_GDC_FOR_SM{min(surroundings.target, 100)}", "CUTLASS_GDC_ENABLED"
    headers = [header for name in names for header, _ in surroundings.macros(users.home(source), name)]
    is_defined = any(name in surroundings.defines for name in names) or not all(each.is_cutlass for each in headers)
    return names[0] if surroundings.target >= 90 and not is_defined and all(e.is_cutlass for e in waits) else None


def is_written_before(kernel: Kernel, launch: Launch, read: Effect) -> bool:
    """Whether the launch before this one, in its function and on its stream, is seen to write what is read.

    A buffer that it reads too is a state or a cache, of which it may renew only a part.
    """
    found = _with_the_previous(launch)
    if found is None or _may_be_parted(*found):
        return False
    own, previous = found
    wanted = _passed(kernel, own.launch, [read], is_store=False)
    outputs = (
        _passed(each, previous.launch, [e for e in each.effects if not _lie_apart(e, read)], True)
        - _passed(each, previous.launch, each.effects, False)
        for each in _model(launch).started_by([previous])
    )
    return any(wanted & each for each in outputs)


def _lie_apart(store: Effect, read: Effect) -> bool:
    """Two fixed places that differ, as the words of a workspace do."""
    if not (isinstance(store, Access) and isinstance(read, Access)):
        return False
    offsets = [memory.split(each.address)[1] for each in (store, read)]
    return all(isinstance(each, Const) for each in offsets) and offsets[0] is not offsets[1]


def is_kept_from_the_previous(kernel: Kernel, launch: Launch, read: Effect) -> bool:
    """Whether the launch before this one is seen, and is not handed what is read, as with a layer's weights."""
    found = _with_the_previous(launch)
    if found is None:
        return False
    own, previous = found
    wanted = terms.symbols_in(*_passed(kernel, own.launch, [read], is_store=False))
    handed = terms.symbols_in(*(each.term for each in previous.launch.arguments))
    return bool(wanted) and {each.root for each in wanted}.isdisjoint(each.root for each in handed)


def _model(launch: Launch) -> Model:
    return model_of(launch.frame.root.function.span.source)


def _with_the_previous(launch: Launch) -> tuple[Launched, Launched] | None:
    launched = _model(launch).launched(lambda each: False)
    own = next((each for each in launched if each.launch.calls == launch.calls), None)
    earlier = [each for each in launched if own and each.trace is own.trace and _precedes(each.launch, own.launch)]
    return (own, earlier[-1]) if own and earlier else None


def _may_be_parted(own: Launched, previous: Launched) -> bool:
    """Whether a call between two launches, which is not followed, may wait for the stream or put work on it."""
    between = [each for each in own.trace.of(Invocation) if previous.launch.order < each.order < own.launch.order]
    unseen = (each.site for each in between if not each.entered and each.site.span != own.launch.span)
    return any(_may_use_a_stream(each, own.launch) for each in unseen)


def _may_use_a_stream(site: CallSite, launch: Launch) -> bool:
    """A library's handle carries its stream. Of CUDA's runtime, only copies and waits use one unasked."""
    if launch.stream and any(each.term is launch.stream.term for each in site.arguments if each.term.has_symbols):
        return True
    if _RUNTIME.match(site.name):
        return bool(_WITH_A_STREAM.search(site.name))
    return site.is_statement or any(each.type.op == "pointer" for each in site.arguments)


def _precedes(earlier: Launch, later: Launch) -> bool:
    streams = [each.stream.term if each.stream else terms.ZERO for each in (earlier, later)]
    return earlier.order < later.order and streams[0] is streams[1] and not earlier.excludes(later, by_thread=True)


def _passed(kernel: Kernel, launch: Launch, effects: Sequence[Effect], is_store: bool) -> set[Term]:
    """The host's pointers to the buffers that some effects read, or write."""
    given = dict(zip(kernel.traces[0].parameters, (each.term for each in launch.arguments), strict=False))
    touched = {buffer for each in effects for buffer in inputs.buffers_of(each, is_store) if buffer.root in given}
    return {reduce(terms.member, each.path, given[each.root]) for each in touched}
