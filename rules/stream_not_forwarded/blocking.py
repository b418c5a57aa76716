"""Whether a function's stream is one that waits for the default stream, and is waited for by it."""

from __future__ import annotations

from cutlint.flow import tree
from cutlint.flow.evaluator import Trace
from cutlint.kernel.model import Model
from cutlint.values.terms import ZERO, Symbol, Term

_MOST_LEVELS = 3


def callers_block(model: Model, trace: Trace, stream: tree.Variable) -> bool | None:
    """True if every caller passes such a stream. None if those that are seen do, but there may be others."""
    parameters = trace.function.parameters
    return stream in parameters and _by_callers(model, trace.function, parameters.index(stream), _MOST_LEVELS)


def _by_callers(model: Model, function: tree.Function, position: int, levels: int) -> bool | None:
    calls, is_complete, _ = model.callers(function)
    given = [(call.site.arguments[position].term, run) for call, run in calls if position < len(call.site.arguments)]
    answers = {_blocks(model, term, run, levels) for term, run in given if term is not ZERO}
    if not answers or False in answers:  # a function that is only ever given null is there for other callers
        return False
    return True if is_complete and None not in answers else None


def _blocks(model: Model, stream: Term, run: Trace, levels: int) -> bool | None:
    if isinstance(stream, Symbol) and stream.is_a("stream"):
        return stream.inputs[0] is ZERO
    if stream in run.parameters and levels:
        return _by_callers(model, run.function, run.parameters.index(stream), levels - 1)
    return False
