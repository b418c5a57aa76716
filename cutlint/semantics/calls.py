"""The values of calls: a library function by its meaning, any other by its body."""

from __future__ import annotations

from cutlint.cxx import expressions, names
from cutlint.cxx.frames import Frame
from cutlint.cxx.namespaces import namespace_members
from cutlint.semantics import library
from cutlint.semantics.lowering import either, opaque, value
from cutlint.semantics.objects import constructed, this_of, with_this
from cutlint.semantics.operators import cast_value, element_of
from cutlint.semantics.variables import result
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.values.terms import Symbol, Term

_LARGEST_INLINED = 6000  # bytes of a function's body


def call_value(node: Node, frame: Frame) -> Term | None:
    if cast := cast_value(node, frame):
        return cast
    callee, given = field(node, "function"), nodes.arguments(node)
    if callee is None:
        return None
    callee = nodes.unwrapped(callee)
    name, template = nodes.name_parts(callee)[-1]
    if name == "__shfl_sync" and len(given) > 2:  # a broadcast; its value is that of some thread of the same warp
        return value(given[1], frame)
    receiver = value(field(callee, "argument"), frame) if callee.type == "field_expression" else None
    if known := _library_call(callee, receiver, template, given, frame):
        return known
    if receiver is None and ((named := names.type_named(callee, frame)).kind != "unknown" or name == "dim3"):
        return constructed(named, given, frame)
    entered = expressions.callees(node, frame)
    bodies = [inside.owner.body for inside in entered if inside.owner]
    is_accessor = isinstance(receiver, Symbol) and bool(given)
    if 0 < len(bodies) <= 2 and all(body and body.end_byte - body.start_byte < _LARGEST_INLINED for body in bodies):
        results = [result(with_this(inside, receiver or this_of(frame))) for inside in entered]
        is_followed = not is_accessor or all(symbol.origin != "unknown" for each in results for symbol in each.symbols)
        if is_followed and (len(set(results)) == 1 or entered[0].site):
            return either(results, callee, frame)
    passed = tuple(value(each, frame) for each in given)
    return element_of(receiver, name, passed, node, frame) if receiver else opaque(node, frame, *passed)


def _library_call(
    callee: Node, receiver: Term | None, template: list[Node] | None, given: list[Node], frame: Frame
) -> Term | None:
    *qualifier, name = (part for part, _ in nodes.name_parts(callee))
    if receiver:
        is_own = (
            any(not each.declaration.source.is_cutlass for each in expressions.referred(callee, frame))
            if name in ("m", "n", "k", "div", "divide")
            else True
        )
        return None if is_own else library.method(receiver, name, [value(each, frame) for each in given])
    if name in ("ceil", "ceilf") and len(given) == 1 and expressions.integer_of(given[0], frame):
        return value(given[0], frame)  # the division has already rounded down
    if name not in library.FUNCTION_NAMES or frame.source.macros(name):
        return None
    is_library = qualifier[:1] in (["cute"], ["std"], ["cutlass"], ["cuda"])
    if not is_library and (
        any(each.declaration.kind != "using" for each in names.in_scopes(name, callee, frame))
        or any(
            each.declaration.kind != "using"
            for each in namespace_members(tuple(qualifier), name, frame, with_cutlass=False)
        )
    ):
        return None
    positions = [value(each, frame) for each in template or [] if name in ("get", "shape", "size")]
    return library.function(name, positions, [value(each, frame) for each in given])
