"""Turns expressions into terms, through variables, assignments and calls. Import this, not its parts."""

from __future__ import annotations

from cutlint.semantics.calls import call_value
from cutlint.semantics.lowering import HANDLERS, condition_of, guard, outcome, value
from cutlint.semantics.objects import THIS, constructed, construction, object_after, temporary, this_of, with_this
from cutlint.semantics.operators import (
    binary,
    braces,
    cast_value,
    conditional,
    literal,
    size_expression,
    size_of,
    subscript,
    unary,
)
from cutlint.semantics.variables import final_value, member_access, name_value, result
from cutlint.syntax import nodes
from cutlint.values.terms import FALSE, TRUE

__all__ = [
    "THIS",
    "condition_of",
    "constructed",
    "construction",
    "final_value",
    "guard",
    "object_after",
    "outcome",
    "result",
    "size_of",
    "this_of",
    "value",
    "with_this",
]

HANDLERS.update(
    {
        **dict.fromkeys([*nodes.NAMES, "type_descriptor", "parameter_declaration"], name_value),
        "number_literal": literal,
        **dict.fromkeys(nodes.STRINGS, lambda node, frame: TRUE),  # as in `assert(x && "text")`
        "null": lambda node, frame: FALSE,
        "true": lambda node, frame: TRUE,
        "false": lambda node, frame: FALSE,
        "binary_expression": binary,
        "unary_expression": unary,
        "conditional_expression": conditional,
        "cast_expression": cast_value,
        "sizeof_expression": size_expression,
        "field_expression": member_access,
        "subscript_expression": subscript,
        "initializer_list": braces,
        "call_expression": call_value,
        "compound_literal_expression": temporary,
        "this": lambda node, frame: this_of(frame),
    }
)
