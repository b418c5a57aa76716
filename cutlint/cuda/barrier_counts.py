"""The thread counts of named barriers, beside the threads that come to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cutlint.cuda import barrier_ids, barriers, launches, participants
from cutlint.cuda.participants import WARP, Participants
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import Expression, Frame
from cutlint.semantics import flow, values
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node
from cutlint.syntax.source import Source
from cutlint.values import terms
from cutlint.values.terms import Const, Symbol, Term

_TRIAL_SIZES = ((128, 256, 384), (384, 128, 256), (256, 384, 128))


@dataclass(eq=False)
class Arrival:
    """A place that gives a barrier a thread count."""

    place: Expression
    barrier: Term
    count: Term
    operation: str  # "arrive", "sync", or "" for an object whose methods are called elsewhere
    is_direct: bool  # the threads that reach the place are those that arrive

    @cached_property
    def guard(self) -> Term:
        return participants.guard_at(self.place)

    @cached_property
    def block(self) -> int | None:
        return participants.block_size(self.place.frame)

    @cached_property
    def role(self) -> Participants:
        role = participants.passing(self.guard, self.block)
        return role._replace(is_exact=role.is_exact and not self._has_hidden_test(role))

    def _has_hidden_test(self, role: Participants) -> bool:
        """Whether a value that could not be followed, and so may be a warp's index, selects among the threads."""
        node, frame = self.place
        tests = flow.path_to(frame.source, node).tests
        branches = [test for test in tests if test.node.parent and test.node.parent.type not in nodes.LOOPS]
        is_whole_block = len(role.threads) == self.block
        tested = self.guard if is_whole_block else terms.all_of([participants.condition(t, frame) for t in branches])
        hidden = ("unknown",) if self.is_in_kernel else ("unknown", "parameter", "member")
        return any(symbol.origin in hidden for symbol in tested.symbols)

    @cached_property
    def is_in_kernel(self) -> bool:
        function = self.place.frame.function
        return function is not None and launches.is_kernel(function)

    @cached_property
    def ids(self) -> frozenset[int | None]:
        """The hardware ids that this place may use."""
        ids = participants.per_thread(self.barrier, self.block)
        used = frozenset(ids[thread] for thread in self.role.threads) if self.barrier.symbols else frozenset(ids[:1])
        return frozenset(range(barrier_ids.HARDWARE_BARRIERS)) if None in used else used

    @cached_property
    def id_spelling(self) -> str:
        """The last argument, if it is a constant's name: in two functions, only a shared name means one barrier."""
        given = [nodes.uncast(node) for node in nodes.arguments(self.place.node)[1:]]
        return nodes.compact(given[-1]) if given and given[-1].type == "qualified_identifier" else ""

    @cached_property
    def crowd(self) -> int | None:
        """The most threads that come here with one id, in whole warps as the hardware counts them."""
        if not self.is_direct or not self.role.is_exact or not self.role.threads:
            return None
        ids = participants.per_thread(self.barrier, self.block)
        arriving = {(ids[thread], thread // WARP) for thread in self.role.threads}
        warps = Counter(barrier for barrier, _ in arriving)
        return None if None in warps else WARP * max(warps.values())

    def may_meet(self, other: Arrival) -> bool:
        """Whether two places name one barrier in code that can be part of one kernel."""
        (node, frame), (other_node, other_frame) = self.place, other.place
        if self.barrier != other.barrier or frame.source.exclusive(node.start_byte, other_node.start_byte):
            return False
        if frame.function is not other_frame.function:
            is_named_alike = bool(self.id_spelling) and self.id_spelling == other.id_spelling
            return is_named_alike and frame.block is other_frame.block
        theirs = flow.path_to(frame.source, other_node).tests
        return all(
            participants.may_vary(participants.condition(test, frame))
            for test in flow.path_to(frame.source, node).tests
            if test._replace(outcome=not test.outcome) in theirs
        )

    def sizing_parameter(self) -> Symbol | None:
        """The template parameter that is the role's size, if the count is a different one."""
        if not (self.is_direct and isinstance(self.barrier, Const) and self.count.op == "template"):
            return None
        guard = _with_defaults(self.guard, self.place.frame)
        tests = [part for part in terms.conjuncts(guard) if participants.may_vary(part)]
        sizes = [symbol for symbol in terms.symbols_in(*tests) if symbol.origin == "template"]
        if len(sizes) > len(_TRIAL_SIZES) or self.count in sizes:
            return None
        trials = [dict(zip(sizes, trial, strict=False)) for trial in _TRIAL_SIZES]
        roles = [participants.passing(guard, None, trial) for trial in trials]
        for size in sizes:
            if all(role.is_exact and len(role.threads) == each[size] for role, each in zip(roles, trials, strict=True)):
                return size
        return None


def arrivals(source: Source) -> Iterator[Arrival]:
    for site in barriers.sites(source):
        if _only_names_a_member(site.place.node):
            continue
        counted = [(use, _as_written(count)) for use in site.uses if (count := use.threads) is not None]
        operations = {"arrive" if use.operation == "arrive" else "sync" for use, _ in counted}
        node = site.place.node
        method = nodes.last_name(node.parent) if node.parent and node.parent.type == "field_expression" else ""
        if len(operations) > 1 and method:  # a temporary object stands for all its methods, and calls one
            operations = {"sync" if "sync" in method or "wait" in method else "arrive"}
        is_call = bool(method) or (node.type in ("call_expression", "gnu_asm_expression") and len(operations) == 1)
        operation = operations.pop() if is_call and len(operations) == 1 else ""
        is_direct = bool(operation) and not any(_is_conditional(use) for use, _ in counted)
        for barrier, count in dict.fromkeys((use.barrier, count) for use, count in counted):
            yield Arrival(site.place, barrier, count, operation, is_direct)


def _with_defaults(term: Term, frame: Frame) -> Term:
    """A term in which template parameters that by default derive from others do so."""
    defaults: dict[Term, Term] = {
        symbol: values.value(symbol.key.initializer, frame)
        for symbol in term.symbols
        if symbol.origin == "template" and isinstance(symbol.key, Declaration) and symbol.key.initializer
    }
    return terms.substitute(term, {symbol: default for symbol, default in defaults.items() if default.symbols})


def _as_written(count: Term) -> Term:
    """A count without its conversion to a 32-bit register, which changes no block's size."""
    return count.args[0] if count.op == "unsigned" and count.args[1] == Const(32) else count


def _only_names_a_member(node: Node) -> bool:
    """Whether this is `Wrapper<1>::Type`, which reaches no barrier, rather than `Wrapper<1>::call()`."""
    is_scope = node.type in nodes.NAMES and nodes.field(node.parent, "scope") == node
    return is_scope and nodes.enclosing(node, ["call_expression"]) is None


def _is_conditional(use: barriers.Use) -> bool:
    """Whether a wrapper or a PTX predicate may keep some threads from the instruction."""
    return "@" in use.instruction.text or any(nodes.enclosing(node, ["if_statement"]) for node in use.route)


def differ(first: Term, second: Term) -> bool:
    """Whether two counts are unequal constants, or unequal sums and multiples of the same unknown sizes."""
    is_plain = all(part.op in ("+", "*") or not part.args for part in terms.subterms(first, second))
    if first.symbols != second.symbols or not is_plain:
        return False
    sizes = terms.symbols_in(first)
    difference = terms.apply("-", first, second)
    trials = [terms.substitute(difference, dict.fromkeys(sizes, Const(size))) for size in (1, 2, 4, 32, 128, 256)]
    return all(isinstance(trial, Const) and trial.value for trial in trials)
