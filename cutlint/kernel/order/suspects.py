"""The sampled values that a hazard rests on, and which others a caller may have in mind."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import permutations, product

from cutlint.flow.effects import Effect
from cutlint.flow.geometry import BLOCK_SIZE, GRID_SIZE, THREAD, WARP
from cutlint.kernel.effects import BulkCopy, Drain, MBarrier
from cutlint.kernel.execution.program import Action
from cutlint.kernel.execution.repairs import in_turn
from cutlint.kernel.execution.samples import CLUSTER, THREADS, Sampler
from cutlint.kernel.execution.usage import outside_subscripts
from cutlint.kernel.execution.valuation import Sample
from cutlint.kernel.order.footprints import Use
from cutlint.kernel.order.hazards import Hazard
from cutlint.kernel.order.signals import meets
from cutlint.values import terms
from cutlint.values.terms import Const, Symbol, Term

_DEBUG = re.compile(r"\b(?:\w*_)?DEBUG\w*")
_MOST_GUESSES = 1  # two may have to change together, which trying each in turn does not find
_BLOCKS = (64, 128, 256, 512, 1024)
_SMALL = (4, 1, 2, 3, 8, 16)


class Suspects:
    def __init__(self, sampler: Sampler, uses: dict[Effect, Use], is_kernel: bool) -> None:
        self._is_kernel = is_kernel
        self._sampler, self._uses, self._program = sampler, uses, sampler.program
        self._actions = {each.effect: each for each in self._program.actions}

    def _terms(self, effect: Effect) -> list[Term]:
        """Where an effect goes, and which threads run it."""
        action = self._actions[effect]
        is_tensor = effect in self._uses and self._uses[effect].tensor
        tests = [each for each in self._program.conditions(action) if each.varies and not is_tensor]
        return [*map(self._program.variables, action.needs), *tests]

    def _counting(self) -> list[Term]:
        """What says how many groups are in flight."""
        drains = [each for each in self._program.actions if isinstance(each.effect, Drain)]
        return [self._program.variables(term) for each in drains for term in each.needs]

    @cached_property
    def _phasing(self) -> set[Symbol]:
        """What says which phase each use of an mbarrier is for. An input that shortens the loops explains nothing."""
        uses = [each for each in self._program.actions if isinstance(each.effect, MBarrier)]
        counts = [count for each in uses for count in each.counts[: 1 + each.initialises]]  # but not of bytes
        operands = (term for each in uses for term in each.operands)
        found = self._near([*map(self._program.variables, (*counts, *operands))])
        lengths = {size for own in self._sampler.usage.lengths.values() for size in own}
        return {each for each in found if each not in lengths or self._sampler.kinds[each] != "input"}

    def of(self, hazard: Hazard) -> list[Symbol]:
        own = [*self._terms(hazard.first), *self._terms(hazard.second)]
        counts = self._counting() if hazard.kind != "race" else []
        found = self._near(counts if hazard.kind == "released" else [*own, *counts])
        found |= self._phasing if hazard.is_by_phase else set()
        found |= self._sampler.shaping if hazard.kind != "released" else set()
        return [
            each for each in self._sampler.variables if each in found and each is not CLUSTER and each.origin != "build"
        ]

    def _near(self, listed: list[Term]) -> set[Symbol]:
        """The variables in some terms, but for those that only say where a number is loaded from."""
        variables = self._program.variables
        found = {symbol for each in listed for symbol in outside_subscripts(each)}
        behind = variables.behind(*found & variables.moving)
        return found.union(*map(outside_subscripts, behind))

    def doubt(self, hazard: Hazard) -> str:
        """Why it cannot be trusted, whatever other values do."""
        guesses = [each for each in self.of(hazard) if self._is_guess(each)]
        if len(guesses) > _MOST_GUESSES:
            return f"`{guesses[0].label}` and `{guesses[1].label}` are only guessed"
        if guesses and hazard.is_by_phase:
            return f"the phases of its mbarriers may depend on `{guesses[0].label}`, which is only guessed"
        if macro := _for_debugging(hazard.first) or _for_debugging(hazard.second):
            return f"it takes a build with `{macro}`"
        if hazard.kind != "released" and self._start(hazard.first) != self._start(hazard.second):
            return "it is not known whether the two buffers overlap"
        if hazard.kind != "released" and (strides := self._unknown_strides(hazard)):
            return f"it depends on `{min(each.label for each in strides)}`, which is not known"
        if hazard.kind in ("race", "unshared") and not self._is_kernel and self._lacks_threads(hazard):
            return "its callers say which threads come, and with what arguments"
        if hazard.is_on_next_trip and self._may_make_one_trip(hazard):
            return "the grid is a tensor's extent, so a block may make only one trip"
        if hazard.kind == "race" and hazard.is_in_step and self._is_sampled(hazard):
            return "the lanes of one warp may be in step here, and the instance is only sampled"
        if hazard.kind in ("race", "unshared") and (mode := self._may_set_the_block):
            return f"it takes a value of `{mode.label}` that may come with another size of the block"
        if hazard.kind in ("race", "unshared") and (tied := self._may_be_tied(hazard)):
            return f"`{tied[0].label}` skips a barrier, and its callers may tie it to `{tied[1].label}`"
        return ""

    def _may_be_tied(self, hazard: Hazard) -> tuple[Symbol, Symbol] | None:
        """One input for a barrier and another for the accesses, as `max_length > 128` beside a loop to `lengths[b]`.

        Two plain arguments that stand within one trip are taken to be free.
        """
        program, kinds = self._program, self._sampler.kinds
        own = {test for each in (hazard.first, hazard.second) for test in program.conditions(self._actions[each])}
        needed = self._near([*own])
        for barrier in (each for each in program.actions if meets(each.effect) and _is_between(each, hazard)):
            deciding = self._near([each for each in program.conditions(barrier) if each not in own])
            sides = (deciding - needed, needed - deciding)
            inputs = ([e for e in self._sampler.variables if e in side and kinds[e] == "input"] for side in sides)
            for pair in product(*inputs):
                if hazard.is_on_next_trip or not self._arrays.isdisjoint(pair):
                    return pair[0], pair[1]
        return None

    @cached_property
    def _arrays(self) -> set[Term]:
        return {each.args[0] for each in self._sampler.usage.parts if each.op == "load"}

    @cached_property
    def _may_set_the_block(self) -> Symbol | None:
        """An input that has been chosen to take a branch, as in `warps > 1`, where the block is sampled apart."""
        masks = [each.args[0] for each in terms.subterms(*self._sampler.arm.changed) if each.op == "&"]  # of switches
        apart = (each for each in self._sampler.modes if each not in {*self._sampler.shape, *masks})
        return next(apart, None) if self._sampler.shaping - {CLUSTER} else None

    def _may_make_one_trip(self, hazard: Hazard) -> bool:
        common = [each for each in hazard.first.loops if each in hazard.second.loops][-1:]
        steps = [each for loop in common for each in GRID_SIZE.values() if each in loop.condition.symbols]
        grids = [terms.unwrapped(self._sampler.case.bind(each)) for each in steps]
        wholes = [whole for each in grids if isinstance(each, Symbol) for whole in each.wholes()]
        return any(each.name == "size()" or each.step.isdigit() for each in wholes)

    def _is_sampled(self, hazard: Hazard) -> bool:
        return any(self._sampler.kinds[each] in ("parameter", "constant") for each in self.of(hazard))

    def _lacks_threads(self, hazard: Hazard) -> bool:
        """Whether an argument may stand for the thread's index, or nothing says that many threads come."""
        kinds, sides = self._sampler.kinds, []
        for action in (self._actions[hazard.first], self._actions[hazard.second]):
            places = () if isinstance(action.effect, BulkCopy) else action.needs  # a test elects its one thread
            own = [*map(self._program.variables, places), *self._program.conditions(action)]
            sides.append(any(each.varies for each in own))
            if not sides[-1] and any(kinds.get(each) in ("input", "guess") for each in self._near(own)):
                return True
        return not any(sides)

    def _is_guess(self, variable: Symbol) -> bool:
        is_size = variable.is_a("sizeof") or variable is THREADS
        return self._sampler.kinds[variable] in ("guess", "constant") and not is_size

    def _start(self, effect: Effect) -> set[Term]:
        """The part of an address that is neither a number nor moves: where a buffer is cut from its pool."""
        variables = self._program.variables
        parts = terms.addends(variables(self._uses[effect].address))[1:]
        open_parts = (each for each in parts if not each.symbols <= {*BLOCK_SIZE.values()})  # a run knows its block
        return {each for each in open_parts if not each.varies and each.symbols.isdisjoint(variables.moving)}

    def _unknown_strides(self, hazard: Hazard) -> set[Symbol]:
        """The sizes of types that were not found, by which one access steps among elements of another type."""
        variables, found = self._program.variables, set[Symbol]()
        for one, other in permutations((self._uses[hazard.first], self._uses[hazard.second])):
            found |= variables(one.address).symbols - variables(other.address).symbols - variables(other.size).symbols
        return {each for each in found if each.is_a("sizeof") and each.origin == "unknown"}

    def tied(self, sample: Sample) -> Sample:
        """A loop in which the threads take turns steps by the size of the block."""
        size, kinds = self._sampler.world(sample).block.size, self._sampler.kinds
        for part in self._sampler.usage.parts:
            step = part.args[1].args if part.op == "+" and part.args[0].varies and part.args[1].op == "*" else ()
            stride = terms.unwrapped(step[0]) if step and step[1].op == "iteration" else None
            if isinstance(stride, Symbol) and stride in kinds:
                is_free = stride not in self._sampler.shape and kinds[stride] != "input"
                sample = (is_free and self._sampler.mended(sample, stride, size)) or sample
        return sample

    @cached_property
    def strided(self) -> list[Symbol]:
        """The run-time sizes up to which the threads take turns in a loop. They are not tied to the block."""
        tests = [self._program.variables(each.trips.test) for each in self._program.loops]
        bounds = [each.args[1] for each in tests if each.op == "<" and each.args[0].varies and not each.args[1].varies]
        found = self._near(bounds)
        return [each for each in self._sampler.usage.sizes if each in found and self._sampler.kinds[each] == "input"]

    @cached_property
    def _choices_of_a_barrier(self) -> list[Symbol]:
        """The overloads and the traits that are only guessed, and that say whether threads wait or meet."""
        program, usage = self._program, self._sampler.usage
        flags = [each for each in usage.variables if each in usage.flags and each not in usage.enumerators]
        guesses = [each for each in flags if each.is_a("overload") or self._sampler.kinds[each] == "constant"]
        return program.deciding(guesses, (each for each in program.actions if each.effect not in self._uses))

    def alternatives(self, hazard: Hazard, sample: Sample) -> Iterator[tuple[Symbol, Sample]]:
        options = {each: self._values(each, hazard, sample) for each in self.of(hazard)}
        options |= {each: self._sampler.usage.provided_for(each) for each in self._choices_of_a_barrier}
        for variable, value in in_turn(options):
            if value != sample.values[variable] and (other := self._sampler.mended(sample, variable, value)):
                yield variable, self.tied(other) if variable is THREADS else other

    def _values(self, variable: Symbol, hazard: Hazard, sample: Sample) -> Sequence[int]:
        """Those that would tie it to the block. A tile of one element has no race, but nobody means that."""
        block = self._sampler.world(sample).block
        if variable.is_a("sizeof"):
            return self._sampler.choices(variable)
        if variable in self._sampler.shape:
            is_free = variable is THREADS or self._sampler.is_the_block(variable)
            return [*_BLOCKS, *([] if self._counts_warps(hazard) else [WARP])] if is_free else ()
        ties = [each for each in dict.fromkeys([block.size, block.x, WARP, block.size // WARP, block.y]) if each > 1]
        if variable in self.strided or variable in self._sampler.grid_strides:
            return ()
        if variable in self._counting() and self._is_guess(variable):
            return (0,)
        is_count = variable in self._program.sources(self._counting())
        return [*ties, *_SMALL] if self._is_guess(variable) else (3, 4) if is_count else ties

    def _counts_warps(self, hazard: Hazard) -> bool:
        parts = terms.subterms(*self._terms(hazard.first), *self._terms(hazard.second))
        divided = [each for each in parts if each.args and terms.unwrapped(each.args[0]) is THREAD["x"]]
        return any((each.op, each.args[1]) in (("/", Const(WARP)), (">>", Const(5))) for each in divided)


def _is_between(action: Action, hazard: Hazard) -> bool:
    first, own, second = (each.order for each in (hazard.first, action.effect, hazard.second))
    is_in_their_loop = any(each in hazard.first.loops and each in hazard.second.loops for each in action.effect.loops)
    return is_in_their_loop and not second < own < first if hazard.is_on_next_trip else first < own < second


def _for_debugging(effect: Effect) -> str:
    """The macro that an effect is only built with. A dump of memory need not wait for anything."""
    macros = (
        macro for each in effect.path.known if each.op == "!=" for macro in each.symbols if macro.origin == "build"
    )
    return min((match[0] for each in macros if (match := _DEBUG.search(each.name))), default="")
