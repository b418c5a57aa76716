"""What a fault could be blamed on instead of the code: a sampled value, or a call that was not followed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from cutlint.flow.effects import Repetition, Unknown
from cutlint.flow.store import Value
from cutlint.kernel import relevance, sites, spins
from cutlint.kernel.effects import MBarrier
from cutlint.kernel.execution.events import NOWHERE
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.execution.program import Action, Program
from cutlint.kernel.execution.runs import Run
from cutlint.kernel.execution.samples import CLUSTER, THREADS, Sampler
from cutlint.kernel.execution.transactions import Transactions
from cutlint.kernel.execution.usage import outside_subscripts
from cutlint.kernel.execution.valuation import Moment, started
from cutlint.kernel.topics import SYNCHRONISATION
from cutlint.values import terms
from cutlint.values.terms import ZERO, Symbol, Term

_AT_ANY_SIZE = ("count", "first wait", "same parity", "unsignalled")  # no number of trips explains these
_IN_ANY_ORDER = ("bytes", "first wait", "same parity", "unsignalled")  # no role that is held back mends these
_UNSTATED = ("build", "constant", "guess")
_RUN_TIME = ("input", "guess")
_MOST_GUESSES = 1  # two may have to change together, which trying each in turn does not find


@dataclass(eq=False)
class Blame:
    sampler: Sampler
    run: Run
    fault: Fault
    needs_odd_sizes: bool = False  # a long run ends, and callers that are not seen may pass no other

    @property
    def _program(self) -> Program:
        return self.sampler.program

    @cached_property
    def _kin(self) -> list[Action]:
        """The actions on the barrier, or on any stage of its ring, as far as the terms show."""
        families = {self._family(each) for each in self.fault.actions if each.operands}
        others = [each for each in self._program.actions if each.operands and self._family(each) in families]
        return [*dict.fromkeys([*self.fault.actions, *others])]

    @cached_property
    def _skipped(self) -> list[Action]:
        """Those of them that this run has no event of."""
        done = {event.action for role in self.run.roles for event in role.events}
        return [each for each in self._kin if each not in done]

    def _family(self, action: Action) -> object:
        """A barrier's id, or its address without what changes from trip to trip."""
        variables = self._program.variables
        parts = terms.addends(variables(action.operands[0]))
        while parts[0].op == "&":  # another block's
            parts = terms.addends(parts[0].args[0])
        return frozenset(each for each in parts if each.symbols.isdisjoint(variables.moving))

    def _deciding(self, actions: Iterable[Action]) -> frozenset[Symbol]:
        program = self._program
        phases = (each for action in actions if isinstance(action.effect, MBarrier) for each in action.operands[1:])
        tests = (each for action in actions for each in program.conditions(action))
        return program.sources([*map(program.variables, phases), *tests])

    @cached_property
    def _anytime(self) -> Moment:
        """With no run-time value known, so that it says which threads could ever come to a place."""
        kinds, sample = self.sampler.kinds, self.run.sample
        world = self.sampler.world(sample)
        values = world.sample.values.items()
        world.sample = sample._replace(values={e: n for e, n in values if kinds[e] not in ("input", "guess")})
        return Moment.start(world, 0)

    @cached_property
    def _unshared(self) -> frozenset[Symbol]:
        """The variables that decide when some users of the barrier come, and that another user never looks at."""
        comers = {each: self._anytime.reach(each.effect.path).possible for each in self._program.actions}
        own = [each for each in self._kin if each.is_essential and not each.initialises]
        users = {role.threads for role in self.run.roles if any(role.threads & comers[each] for each in own)}
        known = [self._deciding([each for each, threads in comers.items() if threads & user]) for user in users]
        return frozenset(each for each in self._deciding(own) if any(each not in theirs for theirs in known))

    @cached_property
    def suspects(self) -> list[Symbol]:
        """The sampled values that say who comes and how many are expected, and those that the roles do not share."""
        program, usage, kinds = self._program, self.sampler.usage, self.sampler.kinds
        tests = terms.subterms(*(each for action in self._kin for each in program.conditions(action)))
        roles = [each for each in tests if each.op in terms.NEGATED and _has_the_index(each)]
        counts = [
            program.variables(each) for action in self._kin for each in action.counts if self._matters(action, each)
        ]
        found = {*program.sources(counts), *self.sampler.shape}
        found.update(each for role in roles for each in self._near(role))
        found |= {each for each in self._unshared if kinds[each] != "input" and self._may_mend(each)}
        found |= {each for each in self._deciding(self._skipped) if each in usage.flags and kinds[each] in _UNSTATED}
        return [each for each in self.sampler.variables if each in found and each not in usage.enumerators]

    @cached_property
    def tile_ends(self) -> dict[Symbol, Term]:
        """The inputs that cut a tile short for its copies or for the bytes that are expected, and not for both."""
        is_compared = self.fault.kind == "bytes" and self.fault.state.counts_bytes
        return Transactions(self._program, [each.event for each in self.fault.users]).tile_ends if is_compared else {}

    def _near(self, test: Term) -> Iterator[Symbol]:
        """The symbols that a thread's index is compared with. Those that only lead to a tile's place are not."""
        variables = self._program.variables
        for symbol in outside_subscripts(test):
            is_moving = symbol in variables.moving and symbol.varies and symbol.root.inputs
            yield from self._near(variables.first(symbol)) if is_moving else [symbol]

    def _matters(self, action: Action, count: Term) -> bool:
        """Bytes do only where they are compared."""
        effect = action.effect
        is_arrivals = not isinstance(effect, MBarrier) or action.initialises or count is effect.arrivals
        return (is_arrivals and action.is_essential) or self.fault.kind == "bytes"

    def _may_mend(self, variable: Symbol) -> bool:
        return self.fault.kind not in _AT_ANY_SIZE or variable in self.sampler.usage.flags

    @cached_property
    def doubt(self) -> str:
        """Why the fault cannot be trusted, whatever other values do."""
        kinds = self.sampler.kinds
        guesses = self._guesses(self.suspects)
        if len(guesses) > _MOST_GUESSES:
            return f"`{guesses[0].label}` and `{guesses[1].label}` are only guessed"
        if stray := self._guessed_operand():
            return f"which barrier or phase it waits for depends on `{stray.label}`, which is only guessed"
        private = [each for each in self.sampler.variables if each in self._unshared and kinds[each] in _RUN_TIME]
        may_come = any(self._anytime.reach(each.effect.path).possible for each in self._skipped)
        is_at_any_size = self.fault.kind in _AT_ANY_SIZE and not may_come
        if private and not is_at_any_size:
            return f"only some roles depend on `{private[0].label}`, which may be tied to other values"
        if any(event.place == NOWHERE for role in self.run.roles for event in role.events):
            return "it is not known which barrier a copy signals"
        if not self.run.in_any_order and self.run.has_shared_copies:
            return "several roles copy to one barrier, and it is not known how many bytes each of them brings"
        if spin := self._spin_of_a_signaller():
            return f"the loop at {sites.cited(spin.span)} may keep a role from getting ahead"
        if any(each.event.operation == "use" for each in self.fault.users):
            return "its barrier is used by a function or an instruction that is not followed"
        return next((each.reason for each in self.unknowns if self._may_signal(each)), "")

    def _spin_of_a_signaller(self) -> Repetition | None:
        """A run waits for no flag in memory, so a role that signals in a loop with one may go round too early."""
        signals = [each.effect for each in self._kin if getattr(each.effect, "arrivals", ZERO) is not ZERO]
        loops = spins.on_shared_memory(self._program.trace) if self.fault.kind not in _IN_ANY_ORDER else []
        around = {step for each in signals for step in each.loops}
        return next((each for each in loops if not around.isdisjoint(each.loops)), None)

    def _guessed_operand(self) -> Symbol | None:
        """A value that was not followed, and that leads some action to a barrier but plays no part in its `init`."""
        init, controls = self.fault.state.init, self.sampler.usage.controls
        set_up = [init.event.action] if init else []
        own = self._placing(self._kin) - self._placing(set_up) - self._deciding(set_up)
        guessed = [each for each in self._guesses(self.sampler.variables) if each in own]
        return next((each for each in guessed if each not in controls or each.root.is_a("undeclared")), None)

    def _placing(self, actions: list[Action]) -> frozenset[Symbol]:
        return self._program.sources([self._program.variables(each) for action in actions for each in action.operands])

    def _guesses(self, variables: list[Symbol]) -> list[Symbol]:
        found = [each for each in variables if self.sampler.kinds[each] in ("guess", "constant")]
        return [each for each in found if each not in (CLUSTER, THREADS) and not each.is_a("sizeof")]

    @cached_property
    def unknowns(self) -> list[Unknown]:
        """The code that this run may reach, and that was not followed."""
        found = self._program.trace.of(Unknown)
        with started(self.sampler.world(self.run.sample), 1) as [moment]:
            found = [each for each in found if moment.reach(each.path).possible]
        return [each for each in found if relevance.may_hide_by_name(each, SYNCHRONISATION)]

    def _may_signal(self, unknown: Unknown) -> bool:
        needs_address = self.fault.place.kind == "mbarrier" and unknown.cause == "call"
        return not needs_address or any(map(self._may_hold_a_barrier, unknown.handed))

    def _may_hold_a_barrier(self, value: Value) -> bool:
        if value.term.op in ("with", "closure", "address") or value.type.op == "class":
            return True
        is_data = value.type.op in ("pointer", "array") and value.type.args[0].op == "builtin"
        return not is_data and any(each.op == "place" for each in terms.subterms(self._program.variables(value.term)))

    @property
    def is_proved(self) -> bool:
        """Whether it is a real instance's, with no unknown in the way, whichever role runs ahead."""
        is_real = self.sampler.case.launch is not None and self.sampler.program.variables.with_arguments
        return is_real and self.run.in_any_order and not (self.assumed or self.unknowns or self.needs_odd_sizes)

    @cached_property
    def assumed(self) -> list[Symbol]:
        """The sampled values that it rests on, other than the kernel's own inputs."""
        kinds, controls = self.sampler.kinds, self._deciding(self.fault.actions)
        found = [each for each in self.sampler.variables if each in controls or each in self.suspects]
        is_alone = self.run.sample.values.get(CLUSTER) == 1
        return [each for each in found if kinds[each] not in ("input", "build") and not (each is CLUSTER and is_alone)]


def _has_the_index(term: Term) -> bool:
    """Whether the thread's index is computed with, and does not just choose between uniform values."""
    return term.varies and (not term.args or any(map(_has_the_index, term.args[term.op == "select" :])))
