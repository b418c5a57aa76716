"""The work that a function with a stream enqueues, and whether each piece is given a stream."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from cutlint.cuda import launches
from cutlint.cxx import expressions, names
from cutlint.cxx.declarations import Declaration, declared_in
from cutlint.cxx.frames import Expression, Found, Frame, frame_of_block
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, Span, remembered

TRIGGERS = (b"cudaStream_t", b"CUstream", b"CUDAStream", b"_stream(")
_TYPES = ("cudaStream_t", "CUstream", "CUDAStream")
_GETTERS = ("getCurrentCUDAStream", "get_stream", "get_current_stream")  # of PyTorch and of TVM-FFI bindings
_DECLARED = re.compile(
    rf"\b(?:{'|'.join(_TYPES)})\b\s*+(?:const\b\s*+)?&?\s*+(\w+)"
    rf"|\bauto\b[\s&]*+(\w++)\s*+=[\s\w:]{{0,40}}?\b(?:{'|'.join(_GETTERS)})\b".encode()
)
_OPTIONAL = re.compile(rb"(?:cudaStream_t|CUstream)\b[\s\w&]{0,80}+=")
_LAST_WORD = re.compile(rb"\b(\w++)\s*+\Z")
_CALLED = re.compile(rb"\b([A-Za-z_]\w*+)\s*+(?:<[^;(){}]{0,300}>\s*+)?\(")
_OBJECT = re.compile(rb"[\w>&]\s++(\w++)\s*+[;,){]")
_ACCESSED = re.compile(r"\b(\w++)\s*+(?:\.|->)\s*+(?:initialize|can_implement|get_workspace_size)\b")
_WAITS_FOR_DEFAULT = re.compile(rb"\bcudaDeviceSynchronize\b|\bcudaStreamSynchronize\s*+\(\s*+(?:0|nullptr|NULL)\s*+\)")
_LAUNCHED_WITH = re.compile(rb"cudaLaunchKernelEx\s*\(\s*&\s*\Z")
_ENQUEUES = re.compile(rb"<<<|Launch(?:Cooperative)?Kernel|Async\b")
_NULL = frozenset(["0", "nullptr", "NULL", "cudaStreamDefault"])
_PLAIN_DEFAULT = re.compile(r"nullptr|NULL|true|false|\d+")

# Where the runtime's functions take their stream. One without `Async` has a twin that does.
_RUNTIME = {
    "cudaMemset": 3, "cudaMemset2D": 5, "cudaMemset3D": 3,
    "cudaMemsetAsync": 3, "cudaMemset2DAsync": 5, "cudaMemset3DAsync": 3,
    "cudaMemcpyAsync": 4, "cudaMemcpy2DAsync": 7, "cudaMemcpy3DAsync": 1, "cudaMemcpyPeerAsync": 5,
    "cudaMemcpyToSymbolAsync": 5, "cudaMemcpyFromSymbolAsync": 5,
}  # fmt: skip
_OPERATOR_METHODS = ("initialize", "run")


class Slot(NamedTuple):
    """Where a call takes its stream. `skipped` are the defaults to write out first; None if they are not known."""

    position: int
    skipped: tuple[str, ...] | None = ()
    parameter: Declaration | None = None


class Work(NamedTuple):
    """A launch or a call, in a function that has a stream."""

    span: Span
    name: str  # of the kernel or the callee
    streams: list[Declaration]
    goes_to: Literal["a stream", "default", "unknown"]
    is_assumed: bool = False  # the callee is not visible, and is used like one of CUTLASS's operators
    parameter: Declaration | None = None  # the callee's stream
    edits: tuple[tuple[Span, str], ...] = ()  # what passes the stream on


def enqueued(source: Source) -> Iterator[Work]:
    """All the work in the functions of a file that have a stream."""
    starts = (offset for word in (*_TYPES, *_GETTERS) for offset in source.find(word))
    holders = dict.fromkeys(source.outline.item_at(offset) for offset in sorted(starts))
    functions = [item for item in holders if item and not item.inner and source.code.startswith(b"{", item.brace)]
    for item in functions:
        for call in _calls(source, item):
            if (streams := _streams_at(call)) and (work := _call(call, streams)):
                yield _unless_deliberate(work, call)
    for launch in launches.launches(source) if functions else []:
        if streams := _streams_at(launch.call):
            yield _unless_deliberate(_launch(launch, streams), launch.call)


@remembered
def _stream_names(source: Source, item: Item) -> list[str]:
    declared = _DECLARED.findall(source.code, item.start, item.end)
    return sorted({(typed or deduced).decode() for typed, deduced in declared})


def _streams_at(place: Expression) -> list[Declaration]:
    """The streams in scope that came from outside. Code that creates one may well use the default stream too."""
    function = place.frame.function
    if function is None or function.item is None or not launches.runs_on_host(function):
        return []
    return [
        declaration
        for name in _stream_names(function.source, function.item)
        for declaration, _, _ in names.in_scopes(name, *place)[:1]
        if declaration.item is None
        and not declaration.indirection.strip("&")
        and (nodes.last_name(declaration.type) in (*_TYPES, "auto"))
        and (declaration.kind == "parameter" or _is_fetched(declaration.initializer))
    ]


def _is_fetched(initializer: Node | None) -> bool:
    return initializer is not None and nodes.compact(nodes.uncast(initializer)).strip("{}()") not in (*_NULL, "")


@remembered
def _with_optional_stream(header: Source) -> set[bytes]:
    """The names of the functions whose stream may be left out: a superset, which lookup narrows."""
    found, raw = set(), header.raw
    for match in _OPTIONAL.finditer(raw) if b"cudaStream_t" in raw or b"CUstream" in raw else []:
        head = raw[max(0, match.start() - 2000) : match.start()]
        opening = head.rfind(b"(")
        while opening > 0 and head.count(b"(", opening) <= head.count(b")", opening):
            opening = head.rfind(b"(", 0, opening)
        if opening > 0 and (name := _LAST_WORD.search(head, max(0, opening - 100), opening)):
            found.add(name[1])
    return found


@remembered
def _callee_names(source: Source) -> set[bytes]:
    known = {name.encode() for name in (*_RUNTIME, *_OPERATOR_METHODS)}
    return known.union(*map(_with_optional_stream, source.surroundings.visible(source)))


def _calls(source: Source, item: Item) -> Iterator[Expression]:
    """The calls that may take a stream. They are found in the bytes, so that most functions need no parse."""
    objects = set(_OBJECT.findall(source.code, item.start, item.end))
    for match in _CALLED.finditer(source.code, item.brace, item.end):
        if (match[1] in objects or match[1] in _callee_names(source)) and (
            word := names.expression_at(source, *match.span(1))
        ):
            callee = nodes.whole_name(word.node)
            if callee.parent and callee.parent.type == "call_expression":
                yield Expression(callee.parent, word.frame)


def _launch(launch: launches.Launch, streams: list[Declaration]) -> Work:
    source, given = launch.call.frame.source, launch.configuration
    work = Work(launch.call.span, "the kernel", streams, "a stream")
    if launch.has_config_object:
        return _configured(work, Expression(given[0], launch.call.frame))
    listing = given[0].parent
    if listing is None or _may_expand(Expression(given[-1], launch.call.frame)):
        return work._replace(goes_to="unknown")
    work = work._replace(span=Span(source, work.span.start, listing.end_byte))
    before = 0 if source.raw.startswith(b"<<<", listing.start_byte) else 2  # the kernel and its arguments
    return _given(work, listing, Slot(3 + before, ("0",) * (3 - len(given))))


def _configured(work: Work, config: Expression) -> Work:
    """A launch whose stream is a member of a `cudaLaunchConfig_t`."""
    found = expressions.referred(*config)
    variable = found[0].declaration if len(found) == 1 else None
    if variable is None or variable.item or variable.kind != "variable" or variable.node.parent is None:
        return work._replace(goes_to="unknown")
    if _is_fetched(variable.initializer):
        is_given = _mentions_stream(variable.initializer, work.streams)
        return work if is_given else work._replace(goes_to="unknown")
    source, assigned = variable.source, []
    for word, _ in names.uses(source, variable.name, variable.node.end_byte, config.node.start_byte):
        access = word.parent
        if access is None or access.type != "field_expression":
            if not _LAUNCHED_WITH.search(source.code, max(0, word.start_byte - 80), word.start_byte):
                return work._replace(goes_to="unknown")  # something else may fill it in
        elif nodes.last_name(access) == "stream":
            assigned.append(field(access.parent, "right"))
    if not all(value and _is_null(value) for value in assigned):
        return work
    edits = tuple((source.span(value), work.streams[0].name) for value in assigned if value)
    return work._replace(goes_to="default", span=edits[-1][0] if edits else work.span, edits=edits)


def _call(call: Expression, streams: list[Declaration]) -> Work | None:
    node, frame = call
    callee, listing, given = field(node, "function"), field(node, "arguments"), nodes.arguments(node)
    if callee is None or listing is None or frame.source.raw.startswith(b"<<<", listing.start_byte):
        return None
    name = nodes.last_name(callee)
    work = Work(call.span, f"`{name}`", streams, "a stream")
    if _mentions_stream(listing, streams) and name not in _RUNTIME:
        return work
    if given and _may_expand(Expression(given[-1], frame)):
        return work._replace(goes_to="unknown")
    if name in _RUNTIME and callee.type != "field_expression":
        missing = _RUNTIME[name] - len(given)
        work = _given(work, listing, Slot(_RUNTIME[name], () if missing <= 0 else None))
        if work.edits and not name.endswith("Async"):
            return work._replace(edits=((frame.source.span(callee), f"{nodes.compact(callee)}Async"), *work.edits))
        return work
    found = expressions.referred(callee, frame)
    if len(found) == 1 and found[0].declaration.kind in ("variable", "parameter"):
        found = names.members_of(expressions.type_of_declared(found[0]), "operator()")
    overloads = [each for each in found if each.declaration.kind == "function"]
    is_on_another = callee.type == "field_expression" and nodes.compact(field(callee, "argument")) != "this"
    if is_on_another and name in _OPERATOR_METHODS and any(each.declaration is frame.function for each in overloads):
        overloads = _in_other_specialisations(name, frame)  # lookup takes another specialisation for this one
        if not overloads:
            return _as_operator(work, name, listing, frame)
    if overloads:
        return _resolved(work, overloads, listing, frame)
    return _as_operator(work, name, listing, frame) if _may_be_operator(callee, frame) else None


def _in_other_specialisations(method: str, frame: Frame) -> list[Found]:
    own = frame.enclosing_class
    if own is None or own.owner is None or own.parent is None:
        return []
    others = [each for each in declared_in(own.source, own.parent.block, own.owner.name) if each is not own.owner]
    blocks = [each.item.inner for each in others if each.item and each.item.inner]
    return [
        Found(declaration, frame_of_block(own.source, block))
        for block in blocks
        for declaration in declared_in(own.source, block, method)
    ]


def _resolved(work: Work, overloads: list[Found], listing: Node, frame: Frame) -> Work | None:
    """A call of a visible function. It drops the stream only if every overload that it may reach wants one."""
    given = listing.named_children
    reached = expressions.enter(overloads, None, given, frame)
    slots = [_slot(inside, len(given)) for inside in reached if inside.owner is not frame.function]
    if not any(slots):
        return None
    # A null that is written out is a choice here: such calls often only ask for the size of a workspace.
    answers = [_given(work, listing, slot) if slot and slot.position >= len(given) else work for slot in slots]
    if len({answer.goes_to for answer in answers}) > 1:
        return work._replace(goes_to="unknown")
    return answers[0] if len({answer.edits for answer in answers}) == 1 else answers[0]._replace(edits=())


def _is_stream(parameter: Declaration) -> bool:
    return nodes.last_name(parameter.type) in _TYPES and not parameter.indirection.strip("&")


def _slot(inside: Frame, count: int) -> Slot | None:
    """The stream parameter of a function, unless it enqueues nothing there."""
    parameters = inside.owner.parameters if inside.owner else []
    position = next((at for at, parameter in enumerate(parameters) if _is_stream(parameter)), None)
    if position is None or not _enqueues(inside):
        return None
    defaults = tuple(
        inside.source.span(each.initializer).text if each.initializer else "" for each in parameters[count:position]
    )
    return Slot(position, defaults if all(map(_PLAIN_DEFAULT.fullmatch, defaults)) else None, parameters[position])


def _enqueues(inside: Frame, depth: int = 6) -> bool:
    """Whether a function may put work on its stream, rather than ignore it or only ask about it."""
    function = inside.owner
    own = {parameter.name for parameter in function.parameters if _is_stream(parameter)} if function else set()
    if function is None or function.body is None or not own or not depth:
        return True
    if own.isdisjoint(nodes.words(function.body)):
        return False
    if _ENQUEUES.search(function.source.raw, *function.body.byte_range):
        return True
    calls = nodes.descendants(function.body, ["call_expression"])
    passing = [call for call in calls if own.intersection(map(nodes.compact, nodes.arguments(call)))]
    reached = (expressions.callees(call, inside) for call in passing)
    return any(not callees or any(_enqueues(callee, depth - 1) for callee in callees[:4]) for callees in reached)


def _may_be_operator(callee: Node, frame: Frame) -> bool:
    """Whether a callee that is not visible is used like a method of one of CUTLASS's device operators."""
    name = nodes.last_name(callee)
    if b"cutlass" not in frame.source.words or frame.function is None:
        return False
    if callee.type == "field_expression" and name in _OPERATOR_METHODS:
        receiver = expressions.type_of(field(callee, "argument"), frame)
        receiver = receiver.element or receiver
        return receiver.kind != "class" or _has_unknown_base(receiver.frame)
    return callee.type == "identifier" and name in _ACCESSED.findall(nodes.text(frame.function.body))


def _as_operator(work: Work, name: str, listing: Node, frame: Frame) -> Work | None:
    """Judge a call by the signatures that CUTLASS's device operators share."""
    given = listing.named_children
    work = work._replace(is_assumed=True)
    if name == "initialize":  # (arguments, workspace, stream)
        return _given(work, listing, Slot(2, ("nullptr",) * (2 - len(given)))) if given else None
    if not given or _is_null(given[0]):  # (stream)
        return _given(work, listing, Slot(0))
    if len(given) > 1:  # (arguments, workspace, stream), or (parameters, stream) if the second is no pointer
        is_workspace = expressions.type_of(given[1], frame).kind == "pointer" or name != "run"
        return _given(work, listing, Slot(2)) if is_workspace else work._replace(goes_to="unknown")
    return work._replace(goes_to="unknown")


def _has_unknown_base(inside: Frame | None) -> bool:
    bases = names.bases(inside) if inside else []
    return any(base.kind == "unknown" or _has_unknown_base(base.frame) for base in bases)


def _given(work: Work, listing: Node, slot: Slot) -> Work:
    """Judge the argument in a slot."""
    source, given, stream = work.span.source, listing.named_children, work.streams[0].name
    dropped = work._replace(goes_to="default", parameter=slot.parameter)
    if listing.has_error:
        return work._replace(goes_to="unknown")
    if slot.position < len(given):
        passed = given[slot.position]
        return dropped._replace(edits=((source.span(passed), stream),)) if _is_null(passed) else work
    if slot.skipped is None:
        return dropped
    end = given[-1].end_byte if given else listing.start_byte + 1
    added = ", ".join([*[""][: len(given)], *slot.skipped, stream])
    return dropped._replace(edits=((Span(source, end, end), added),))


def _is_null(node: Node) -> bool:
    return nodes.compact(nodes.uncast(node)) in _NULL


def _may_expand(argument: Expression) -> bool:
    """Whether one argument may stand for several."""
    macros = argument.frame.source.macros(next(iter(nodes.words(argument.node)), ""))
    return "pack_expansion" in argument.node.type or any("," in macro.body for macro in macros)


def _mentions_stream(node: Node | None, streams: list[Declaration]) -> bool:
    own = {stream.name for stream in streams}
    return any(word in own or word.lower().rstrip("_s").endswith("stream") for word in nodes.words(node))


def _unless_deliberate(work: Work, place: Expression) -> Work:
    """Code that tests its stream, or that waits for the default one afterwards, has thought about where work goes."""
    function = place.frame.function
    if work.goes_to != "default" or function is None:
        return work
    own = {stream.name for stream in work.streams}
    tests = [
        nodes.compact(test).strip("()")
        for branch in nodes.descendants(function.body, ("if_statement", "conditional_expression"))
        if (test := field(branch, "condition"))
        and (nodes.contains(branch, place.node) or (_returns(branch) and branch.end_byte <= place.node.start_byte))
    ]
    is_tested = any(set(re.split("[!=]+", test)) - _NULL - {""} <= own and test not in _NULL for test in tests)
    if is_tested or _WAITS_FOR_DEFAULT.search(function.source.code, place.node.end_byte, function.node.end_byte):
        return work._replace(goes_to="a stream")
    return work if len(own) == 1 and _is_captured(work.streams[0], place.node) else work._replace(edits=())


def _is_captured(stream: Declaration, at: Node) -> bool:
    """Whether each lambda between a stream and a place lets it through."""
    between = [each for each in nodes.ancestors(at) if not nodes.contains(each, stream.node)]
    lists = [field(each, "captures") for each in between if each.type == "lambda_expression"]
    return all(re.match(r"\[[&=][,\]]", nodes.compact(each)) or stream.name in nodes.words(each) for each in lists)


def _returns(branch: Node) -> bool:
    return any(nodes.descendants(field(branch, "consequence"), ["return_statement"]))
