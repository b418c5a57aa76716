"""The one table of primitives: PTX, intrinsics, libcu++, cooperative groups and CUTLASS's classes, as effects.

A project's own wrappers are not listed. They are followed down to these.
"""

from __future__ import annotations

from cutlint.flow import call_sites, tree
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.scopes import Scope
from cutlint.flow.store import Value
from cutlint.kernel import buffers, launches, relevance
from cutlint.kernel.effects import Barrier
from cutlint.kernel.primitives import (
    algorithms,
    atomics,
    collectives,
    functions,
    instructions,
    mbarriers,
    memcpy_async,
    pipelines,
)
from cutlint.kernel.primitives.names import name_of
from cutlint.syntax.source import Source, Span
from cutlint.values.terms import Term

MANAGER = "NamedBarrierManager"


class Cuda:
    """The table, as the evaluator asks it."""

    def call(self, run: Machine, site: CallSite) -> Value | None:
        if launches.through_call(run, site):
            return Value(run.fresh(f"{site.name}()"))
        launches.note_opt_in(run, site)
        if site.owner and name_of(site.owner) == MANAGER:
            functions.managed(run, site.owner, site.span, "declare")
            run.unknown_call(site, f"which of its barriers a `{MANAGER}` uses is not followed")
            return NOTHING
        handler = functions.handler_of(site.name)
        found = algorithms.call(run, site) or (handler(run, site) if handler else None)
        if found is None and handler in (None, mbarriers.call) and not site.candidates and run.is_device:
            mbarriers.note_other_use(run, site)
        if found is None and not site.candidates and run.is_device:
            atomics.note_use(run, site)
            collectives.note_foreign(run, site)
        return found

    def is_inert(self, header: Source) -> bool:
        return relevance.is_inert(header)

    def construct(self, run: Machine, of: Term, given: list[Value], span: Span) -> Term | None:
        made = pipelines.construct(run, of, given, span) or collectives.construct(run, of, given)
        return made or atomics.construct(run, of, given) or memcpy_async.construct(of, given)

    def is_handle(self, of: Term) -> bool:
        return pipelines.is_one(of)

    def is_in_registers(self, view: Term) -> bool:
        return buffers.is_in_registers(view)

    def constructed(self, run: Machine, made: Value, span: Span) -> None:
        if made.type.op == "class" and name_of(made.type) == "NamedBarrier":
            mark = run.mark()
            call_sites.on_object(run, made, CallSite(span, "sync", [], [], run.unit.around(made.type.key.definition)))
            used = [each for each in run.effects[mark.effects :] if isinstance(each, Barrier)]
            run.go_back(mark)
            run.effects += [Barrier(*run.here(span), "declare", each.barrier, each.count) for each in used[:1]]

    def named(self, run: Machine, of: Term, span: Span) -> None:
        if name_of(of) == MANAGER:
            functions.managed(run, of, span, "declare")

    def instructions(self, run: Machine, asm: tree.Asm, operands: list[Value]) -> dict[int, Term]:
        return instructions.run_asm(run, asm, operands)

    def launch(self, run: Machine, node: tree.Chevrons, scope: Scope) -> None:
        launches.with_chevrons(run, node, scope)


CUDA = Cuda()
