"""The work that a function with a stream enqueues, and whether each piece is given a stream."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from cutlint.api import Effect, Source, Span
from cutlint.cxx import types
from cutlint.flow import tree
from cutlint.flow.effects import Assignment, CallSite, Invocation
from cutlint.flow.evaluator import Trace
from cutlint.flow.scopes import PACK, Candidate
from cutlint.flow.store import Value
from cutlint.kernel import search
from cutlint.kernel.effects import Launch
from cutlint.kernel.inputs import words
from cutlint.kernel.model import model_of
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import Binding
from cutlint.values.terms import FALSE, ONE, ZERO, Const, Symbol, Term

from . import adapters, algorithms, blocking, runtime, variables, waits

TRIGGERS = (b"Stream", b"CUstream", b"stream_t", b"_stream(")
_MEMBERS = ("stream", "cuda_stream")  # of `cudaLaunchConfig_t` and `ClusterLaunchParams`
_NULL = ("0", "nullptr", "NULL", "cudaStreamDefault")
_BUILT_IN = ("cudaStream", "CU_STREAM_", "CUstream", "NULL")  # the streams that CUDA names, and null ones

_SEEN_CALLERS = "the callers that are seen pass a blocking stream, but other files may call it too"
_SETS_UP = "it clears memory that was just allocated, and the callers' streams may all be blocking ones"
_OPERATOR_METHODS = ("initialize", "run")
_ONLY_OF_OPERATORS = ("initialize", "can_implement", "get_workspace_size")


class Slot(NamedTuple):
    """Where a call takes its stream. `skipped` are the defaults to write out first; None if they are not known."""

    position: int
    skipped: tuple[str, ...] | None = ()
    parameter: tree.Variable | None = None


class Work(NamedTuple):
    """A launch or a call, in a function that has a stream."""

    span: Span
    name: str  # of the kernel or the callee
    streams: list[tree.Variable]
    goes_to: Literal["a stream", "default", "unknown"]
    is_assumed: bool = False  # the callee is not visible, and is used like one of CUTLASS's operators
    parameter: tree.Variable | None = None  # the callee's stream
    edits: tuple[tuple[Span, str], ...] = ()  # what passes the stream on
    doubt: str = ""  # why it is not known whether the default stream does harm


def enqueued(source: Source) -> Iterator[Work]:
    """All the work in the functions of a file that have a stream."""
    model = model_of(source)
    items = search.items_naming(source, [*variables.types_in(source), *map(str.encode, variables.GETTERS)])
    for function in model.functions(each for each in items if each.is_function and search.is_host_code(source, each)):
        yield from _Function(source, model.trace(function, "own host")).work()


class _Function:
    def __init__(self, source: Source, trace: Trace) -> None:
        self.source, self.trace = source, trace
        self.effects = [
            each
            for each in trace.effects
            if all(frame.function.item is None or frame.parent is None for frame in each.frame.outward())
        ]
        self.calls = [each for each in self.effects if isinstance(each, Invocation)]

    def work(self) -> Iterator[Work]:
        for effect in self.effects:
            if isinstance(effect, Launch | Invocation):
                scope = effect.scope if isinstance(effect, Launch) else effect.site.scope
                streams = variables.streams_in(scope, effect.span)
                found = (
                    (self._launch(effect, streams) if isinstance(effect, Launch) else self._call(effect, streams))
                    if streams
                    else None
                )
                yield from [self._unless_deliberate(found, effect, streams)] if found else []

    def _launch(self, launch: Launch, streams: dict[tree.Variable, Term]) -> Work:
        work = Work(launch.head, "the kernel", list(streams), "a stream")
        if not launch.settings:
            return self._configured(work, launch)
        if launch.stream is None:
            is_chevrons = launch.head != launch.span
            slot = (
                Slot(3, ("0",) * (3 - len(launch.settings)))
                if is_chevrons
                else Slot(5, ("0",) * (5 - len(launch.settings)))
            )
            return _given(work, launch.settings, slot)
        if launch.stream.span == launch.head:  # a macro's body supplies it
            is_stream = _is_stream_value(launch.stream.value, work, self.trace)
            return work if is_stream else work._replace(goes_to="default" if launch.stream.term is ZERO else "unknown")
        return _given(work, launch.settings, Slot(launch.settings.index(launch.stream.span)))

    def _configured(self, work: Work, launch: Launch) -> Work:
        """A launch whose stream is a member of a configuration object."""
        stream = launch.stream.term if launch.stream else ZERO
        if stream is not ZERO:
            is_given = isinstance(stream, Symbol) and stream.base is not None and stream.step in _MEMBERS
            is_stream = not is_given and _is_stream_value(Value(stream), work, self.trace)
            return work if is_stream else work._replace(goes_to="unknown")
        stores = [
            each
            for each in self.effects[: self.effects.index(launch)]
            if isinstance(each, Assignment) and each.name in _MEMBERS
        ]
        edits = tuple((each.written, work.streams[0].name) for each in stores[-1:] if each.written)
        return work._replace(goes_to="default", span=edits[-1][0] if edits else work.span, edits=edits)

    def _call(self, call: Invocation, streams: dict[tree.Variable, Term]) -> Work | None:
        site = call.site
        name = site.callee.text if site.name == "operator()" and site.callee else site.name
        work = Work(site.span, f"`{name}`", list(streams), "a stream")
        if algorithms.is_of_cub(site):
            return self._of_cub(work, call)
        if algorithms.has_the_default_policy(site):
            return None if algorithms.may_be_on_the_device(call) else work._replace(goes_to="default")
        is_runtime = site.name in runtime.POSITIONS and site.receiver is None
        is_operator = not call.reached and self._may_be_operator(site)
        if site.name == "initialize" and site.receiver and adapters.initialises_on_the_host(site.receiver.type):
            return work
        takes_one = any(variables.stream_position(each.prototype) is not None for each, _ in call.reached)
        if not (is_runtime or is_operator or takes_one):
            return None
        if not is_runtime and any(
            _is_stream_value(each, work, self.trace, span)
            for each, span in zip(site.arguments, site.spans, strict=True)
        ):
            return work
        if any(each.type is PACK for each in site.arguments):
            return work._replace(goes_to="unknown")
        return (
            _runtime(work, site)
            if is_runtime
            else _as_operator(work, site)
            if is_operator
            else self._resolved(work, call)
        )

    def _of_cub(self, work: Work, call: Invocation) -> Work | None:
        site, last = call.site, [*zip(call.site.arguments, call.site.spans, strict=True)][-2:]
        if algorithms.has_no_storage(call):
            return None
        if any(_is_stream_value(each, work, self.trace, span) for each, span in last):
            return work
        is_dropped = algorithms.ends_with_data(site) and not algorithms.is_made_again(call, self.calls)
        return work._replace(goes_to="default" if is_dropped else "unknown")

    def _resolved(self, work: Work, call: Invocation) -> Work | None:
        """A call of a visible function. It drops the stream only if every overload that it may reach wants one."""
        given = call.site.spans
        slots = [
            self._slot(each, bindings, call.site.arguments)
            for each, bindings in call.reached
            if each.function is not self.trace.function or call.site.owner
        ]
        if not any(slots) or all(_asks_for_a_size(call.site, each.prototype) for each, _ in call.reached):
            return None
        # A null that is written out is a choice here: such calls often only ask for the size of a workspace.
        answers = [_given(work, given, slot) if slot and slot.position >= len(given) else work for slot in slots]
        if len({answer.goes_to for answer in answers}) > 1 or self._has_a_live_default(call):
            return work._replace(goes_to="unknown")
        return answers[0] if len({answer.edits for answer in answers}) == 1 else answers[0]._replace(edits=())

    def _has_a_live_default(self, call: Invocation) -> bool:
        """Whether the stream that is left out is fetched at each call, as the current one of a framework is."""
        for callee, _ in call.reached:
            position = variables.stream_position(callee.prototype)
            if position is not None and position >= len(call.site.spans):
                term = model_of(self.source).default_of(callee.prototype, callee.prototype.parameters[position])
                if term and any(not each.name.startswith(_BUILT_IN) for each in term.symbols):
                    return True
        return False

    def _slot(self, callee: Candidate, bindings: dict[Term, Term], given: list[Value]) -> Slot | None:
        """The stream parameter of a function, unless it enqueues nothing there."""
        parameters, position = callee.prototype.parameters, variables.stream_position(callee.prototype)
        count = len(given)
        if position is None or (position >= count and not self._enqueues(callee.function, bindings, given, position)):
            return None
        defaults = tuple(each.initializer.span.text if each.initializer else "" for each in parameters[count:position])
        is_plain = all(each.isdecimal() or each in (*_NULL, "true", "false") for each in defaults)
        return Slot(position, defaults if is_plain else None, parameters[position])

    def _enqueues(
        self, function: tree.Function, bindings: dict[Term, Term], passed: list[Value], position: int
    ) -> bool:
        """Whether a call may put work on its stream, rather than ignore it, only ask about it or return early."""
        if function.extent is None or function.item is None:
            return True
        trace = model_of(self.source).trace(function, "whole host", bindings)
        stream = trace.parameters[position]
        pairs = zip(trace.parameters, (ONE if e.term.op == "address" else e.term for e in passed), strict=False)
        bind = Binding({parameter: term for parameter, term in pairs if isinstance(term, Const)})
        given = [each.stream.term for each in trace.of(Launch) if each.stream and bind(each.guard) is not FALSE]
        given = [each for each in given if each.op != "select"]  # which may fall back on a stream of its own
        unseen = [each for each in trace.of(Invocation) if not each.entered and bind(each.guard) is not FALSE]
        return any(
            stream in each.symbols
            for each in (*given, *(value.term for call in unseen for value in call.site.arguments))
        )

    def _may_be_operator(self, site: CallSite) -> bool:
        """Whether a callee that is not visible is used like a method of one of CUTLASS's device operators."""
        if b"cutlass" not in self.source.words or site.receiver is None or site.candidates:
            return False
        if site.name in _OPERATOR_METHODS:
            return True
        earlier = [each.site.receiver for each in self.calls if each.site.name in _ONLY_OF_OPERATORS]
        return site.name == "operator()" and any(each and each.place == site.receiver.place for each in earlier)

    def _unless_deliberate(self, work: Work, effect: Effect, streams: dict[tree.Variable, Term]) -> Work:
        """Code that tests its stream, or waits for the default one afterwards, has thought about where work goes."""
        if work.goes_to != "default":
            return work
        is_tested = any(each.args[:1] == (stream,) for each in effect.path.known for stream in streams.values())
        is_tested |= any(map(_declines_a_stream, effect.path.known))
        later = [each for each in self.calls if each.order > effect.order]
        if (
            is_tested
            or all(self._has_no_use(*each, effect) for each in streams.items())
            or waits.is_awaited(effect, later)
        ):
            return work._replace(goes_to="a stream")
        blocks = [blocking.callers_block(model_of(self.source), self.trace, each) for each in streams]
        if all(blocks):
            return work._replace(goes_to="a stream")
        if False not in blocks or self._clears_new_memory(effect):
            return work._replace(doubt=_SEEN_CALLERS if False not in blocks else _SETS_UP)
        if any(_is_made_once(each, effect) for each in self.trace.final):
            return work._replace(doubt="it initialises a static variable, which has no caller's work to follow")
        if any(each.order < effect.order and waits.holds_up_the_default(each.site) for each in self.calls):
            return work._replace(doubt="the default stream waits for an event, which may follow all that it needs")
        if any(each.site.is_statement and each.site.name.encode() in self._waiting_helpers for each in later):
            return work._replace(doubt="a function that is called later may wait for the device")
        copiers = search.names_reaching(self.source, waits.COPIES)
        if waits.may_be_while_idle(effect, self.effects, streams.values(), copiers):
            return work._replace(
                doubt="the stream may be idle, from the wait for it until the host waits for this work"
            )
        return work if self._can_fix(work, effect) else work._replace(edits=())

    @property
    def _waiting_helpers(self) -> frozenset[bytes]:
        return search.names_reaching(self.source, frozenset(map(str.encode, waits.FOR_ALL)))

    def _always_before(self, effect: Effect) -> list[Invocation]:
        return [each for each in self.calls if each.order < effect.order and each.path.known <= effect.path.known]

    def _has_no_use(self, stream: tree.Variable, value: Term, effect: Effect) -> bool:
        earlier = self._always_before(effect)
        destroyed = [
            given.term for each in earlier if "StreamDestroy" in each.site.name for given in each.site.arguments
        ]
        return value in destroyed or self._creates(stream)

    def _creates(self, stream: tree.Variable) -> bool:
        """Whether a parameter is only there to hand a new stream back."""
        created = (each.site.spans[:1] for each in self.calls if "StreamCreate" in each.site.name)
        return any(span.compact == f"&{stream.name}" for spans in created for span in spans)

    def _clears_new_memory(self, effect: Effect) -> bool:
        """`cudaMalloc` and then `cudaMemset` is set-up code, which was not written to be ordered on a stream."""
        if not isinstance(effect, Invocation):
            return False
        is_of_thrust = algorithms.has_the_default_policy(effect.site)
        if not (is_of_thrust or runtime.is_blocking_memset(effect.site)):
            return False
        earlier = self._always_before(effect)
        allocated = [each.site.spans[0].text for each in earlier if each.site.name == "cudaMalloc" and each.site.spans]
        filled = [each.text for each in effect.site.spans[is_of_thrust:][:1]]
        is_first = not is_of_thrust or all(each.order > effect.order for each in self.trace.of(Launch))
        return is_first and any([each.rpartition("&")[2]] == filled for each in allocated)

    def _can_fix(self, work: Work, effect: Effect) -> bool:
        """Whether there is one stream, and it can be named at each edit in every build."""
        stream, spans = work.streams[0], [span for span, _ in work.edits]
        is_in_scope = all(
            stream.span.start < each.start and self.source.is_built_with(stream.span.start, each.start)
            for each in spans
        )
        is_written_here = all(self._is_plain(span, effect) for span in spans)
        is_named = len(work.streams) == 1 and bool(stream.name)
        return is_named and is_written_here and is_in_scope and variables.is_captured(stream, effect)

    def _is_plain(self, span: Span, effect: Effect) -> bool:
        """Whether the call is written out in the file, and not by a macro's body."""
        text = effect.span.text
        return span.source is self.source and not self.source.macros(text.partition("(")[0].strip())


def _is_made_once(variable: tree.Declaration, effect: Effect) -> bool:
    extent = variable.extent if isinstance(variable, tree.Variable) and variable.is_static else None
    return extent is not None and extent.contains(effect.span)


def _declines_a_stream(test: Term) -> bool:
    """As `!use_stream` does."""
    flag = test.args[0] if test.op == "==" and test.args[1] is ZERO else None
    return isinstance(flag, Symbol) and words(flag.name) in ({"use", "stream"}, {"has", "stream"}) and not flag.inputs


def _asks_for_a_size(site: CallSite, callee: tree.Function) -> bool:
    """By cub's convention, a call with no storage only writes how much it needs."""
    size = next(iter(callee.parameters[1:]), None)
    is_output = size is not None and size.is_reference and not size.is_const
    is_output |= any(each.text.startswith("&") for each in site.spans[1:2])
    return is_output and [each.term for each in site.arguments[:1]] == [ZERO]


def _is_stream_value(value: Value, work: Work, trace: Trace, written: Span | None = None) -> bool:
    """Memory that was allocated on a stream is made from it too, but does not carry it."""
    element = types.element_of(value.type)
    is_memory = element is not None and element.op in ("integer", "builtin")
    names = [each.name for each in (value.term.symbols if is_memory else dependencies(value.term))] + [
        getattr(value.type, "name", ""),
        written.text if written else "",
    ]
    own = {stream.name for stream in work.streams}
    return any(name in own or name.lower().rstrip("_st()").endswith("stream") for name in names)


def _runtime(work: Work, site: CallSite) -> Work:
    position = runtime.stream_position(site)
    work = _given(work, site.spans, Slot(position, () if position <= len(site.spans) else None))
    if work.edits and site.callee and runtime.is_blocking_memset(site):
        return work._replace(edits=((site.callee, f"{site.callee.text}Async"), *work.edits))
    return work


def _as_operator(work: Work, site: CallSite) -> Work | None:
    """Judge a call by the signatures that CUTLASS's device operators share."""
    given = site.spans
    work = work._replace(is_assumed=True)
    if site.name == "initialize":  # (arguments, workspace, stream)
        return _given(work, given, Slot(2, ("nullptr",) * (2 - len(given)))) if given else None
    if not given or given[0].text in _NULL:  # (stream)
        return _given(work, given, Slot(0))
    if len(given) > 1:  # (arguments, workspace, stream), or (parameters, stream) if the second is no pointer
        is_workspace = types.element_of(site.arguments[1].type) or site.name != "run"
        return _given(work, given, Slot(2)) if is_workspace else work._replace(goes_to="unknown")
    return work._replace(goes_to="unknown")


def _given(work: Work, given: list[Span], slot: Slot) -> Work:
    """Judge the argument in a slot."""
    stream, dropped = work.streams[0].name, work._replace(goes_to="default", parameter=slot.parameter)
    if slot.position < len(given):
        passed = given[slot.position]
        is_null = passed.text.rpartition(")")[2] in _NULL or (
            passed.text.partition("(")[2][:-1] in _NULL and "_t" in passed.text
        )
        return dropped._replace(edits=((passed, stream),)) if is_null else work
    if slot.skipped is None:
        return dropped
    added = ", ".join([*[""][: len(given)], *slot.skipped, stream])
    return dropped._replace(edits=((work.span.after_arguments, added),))
