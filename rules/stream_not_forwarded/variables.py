"""Which variables and parameters are streams, and where they can be named."""

from __future__ import annotations

from cutlint.api import Effect, Source, Span
from cutlint.flow import tree
from cutlint.flow.scopes import ClassScope, Scope
from cutlint.flow.store import Value
from cutlint.kernel import search
from cutlint.kernel.primitives.names import name_of
from cutlint.syntax.source import remembered
from cutlint.values.terms import Term

_TYPES = frozenset([b"cudaStream_t", b"CUstream", b"CUDAStream"])
GETTERS = ("getCurrentCUDAStream", "get_stream", "get_current_stream")  # of PyTorch and of TVM-FFI bindings


@remembered
def types_in(source: Source) -> frozenset[bytes]:
    """A callee's parameter is known by this name alone, so one like `handle_type` would be any class's."""
    return frozenset(each for each in search.aliases(source, _TYPES) if b"stream" in each.lower())


def _is_stream(variable: tree.Variable) -> bool:
    name = variable.type.parts[-1].name.encode() if isinstance(variable.type, tree.Name) else b""
    return b"stream" in name.lower() and name in types_in(variable.span.source)


def _is_a_namesake(variable: tree.Variable, of: Term) -> bool:
    """Whether the name of an alias means another type here, as `Stream` may."""
    written = variable.type.parts[-1].name if isinstance(variable.type, tree.Name) else ""
    return _TYPES.isdisjoint([written.encode(), name_of(of).encode()])


def stream_position(function: tree.Function) -> int | None:
    return next((at for at, parameter in enumerate(function.parameters) if _is_stream(parameter)), None)


def streams_in(scope: Scope, place: Span) -> dict[tree.Variable, Term]:
    """The streams in scope that came from outside. Code that creates one may well use the default stream too."""
    found: dict[str, Value] = {}
    for each in scope.outward():
        if isinstance(each, ClassScope):
            break
        found = {name: value for name, value in each.names.items() if _is_visible(value.variable, place)} | found
    return {
        value.variable: value.term for value in found.values() if value.variable and _is_fetched(value.variable, value)
    }


def _is_visible(variable: tree.Variable | None, place: Span) -> bool:
    if variable is None or variable.span.start >= place.start:
        return False
    return not place.source.exclusive(variable.span.start, place.start)


def _is_fetched(variable: tree.Variable, value: Value) -> bool:
    if _is_stream(variable):
        is_set = bool(variable.initializer or variable.arguments) and value.term.has_symbols
        return (variable.extent is None or is_set) and not _is_a_namesake(variable, value.type)
    named = variable.initializer.span.text.partition("(")[0] if variable.initializer and variable.type is None else ""
    return named.rpartition(":")[2] in GETTERS


def is_captured(stream: tree.Variable, effect: Effect) -> bool:
    """Whether each lambda between a stream and a place lets it through."""
    lambdas = [frame.function for frame in effect.frame.outward() if frame.parent and frame.function.extent]
    between = [
        each
        for each in lambdas
        if each.extent and each.extent.contains(effect.span) and each.span.start > stream.span.start
    ]
    lists = [each.span.text.replace(" ", "")[1:-1].split(",") for each in between]
    return all(each[0] in ("&", "=") or stream.name in each or f"&{stream.name}" in each for each in lists)
