"""Decides whether two claims on one hardware barrier can get in each other's way."""

from __future__ import annotations

from collections.abc import Iterator

from cutlint.cuda import barrier_claims, launches
from cutlint.cuda.barrier_claims import Claim, Scope, stem
from cutlint.cxx import expressions, names
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import Expression
from cutlint.semantics import library, values
from cutlint.syntax import nodes
from cutlint.values import guards, terms
from cutlint.values.terms import Const, Term

_BLOCK_WIDE = ("__syncthreads", "cluster_sync")
_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")


def shared_ids(first: Claim, second: Claim) -> range:
    return range(max(first.ids.start, second.ids.start), min(first.ids.stop, second.ids.stop))


def collides(first: Claim, second: Claim, scope: Scope) -> bool:
    if first.site is second.site or not shared_ids(first, second) or not _are_two_roles(first, second, scope):
        return False
    if _exclude_each_other(first.site.place, second.site.place) or _same_threads_in_turn(first, second):
        return False
    pairs = [
        (one, other)
        for one in _reached_at(first, scope)
        for other in _reached_at(second, scope)
        if one.frame.function is other.frame.function
    ]
    return not pairs or not all(_exclude_each_other(*pair) or _are_separated(*pair) for pair in pairs)


def rivals_nearby(claim: Claim, scope: Scope) -> Iterator[Claim]:
    """Uses of an equal enumerator in other files of the folder that something there includes along with this one."""
    source, own, role = claim.span.source, claim.declaration, claim.role
    if own is None or role is None or own.source.is_cutlass or claim.is_indexed or role.step:
        return
    sees, is_kernel = source.surroundings.sees, launches.is_kernel(scope.owner)
    for entry, value in barrier_claims.siblings(own):
        if entry is own or value != role.value or _operations(entry, scope):
            continue
        for other in barrier_claims.neighbours(source, entry.name):
            units = (source, *barrier_claims.neighbours(source, "include"))
            if any(sees(unit, source) and sees(unit, other) for unit in units):
                for theirs in barrier_claims.scopes(other):
                    if not (is_kernel and launches.is_kernel(theirs.owner)):
                        yield from (
                            each for each in theirs.claims if each.declaration is entry and shared_ids(claim, each)
                        )


def _are_two_roles(first: Claim, second: Claim, scope: Scope) -> bool:
    one, other = first.declaration, second.declaration
    if one is None or other is None:  # a number says nothing about its purpose, so the counts have to
        is_same_spelling = one is other and (first.name == second.name or not (first.is_indexed or second.is_indexed))
        return not is_same_spelling and _counts_differ(first, second)
    if one.name == other.name:
        return False
    is_local = any(each.kind == "variable" and each.item is None for each in (one, other))
    if is_local and first.function is not second.function:  # each function may have its own word for one barrier
        return _counts_differ(first, second)
    if first.is_indexed == second.is_indexed or _counts_differ(first, second):
        return True
    # A name may stand for one member of a range: it continues the numbering, or it supplies the missing waiter.
    only_arrives = any(_operations(each, scope) == {"arrive"} for each in (one, other))
    return stem(one.name) != stem(other.name) and not only_arrives


def _operations(name: Declaration, scope: Scope) -> set[str]:
    return {operation for claim in scope.claims if claim.declaration is name for operation in claim.operations}


def _counts_differ(first: Claim, second: Claim) -> bool:
    one, other = first.uses[0].threads, second.uses[0].threads
    return isinstance(one, Const) and isinstance(other, Const) and one != other


def _tests(place: Expression, on_thread: bool) -> list[Term]:
    """The conditions on the way to a place that do, or do not, depend on which thread runs."""
    threads = set(library.THREAD.values())
    parts = terms.conjuncts(values.guard(*place))
    if on_thread:
        return [part for part in parts if any(each in threads or each.origin != "template" for each in part.symbols)]
    return [part for part in parts if all(each.origin in ("template", "build") for each in part.symbols)]


def _exclude_each_other(one: Expression, other: Expression) -> bool:
    """Whether no build has both."""
    if one.frame.source.exclusive(one.node.start_byte, other.node.start_byte):
        return True
    mine, theirs = (terms.all_of(_tests(place, on_thread=False)) for place in (one, other))
    return terms.FALSE in (mine, theirs) or (theirs != terms.TRUE and guards.implies(mine, terms.negate(theirs)))


def _same_threads_in_turn(first: Claim, second: Claim) -> bool:
    """A barrier is free again once it completes, so the threads that all wait on it can use it for the next thing."""
    return (
        first.function is second.function
        and not (first.is_indexed or second.is_indexed)
        and "arrive" not in first.operations | second.operations
        and first.uses[0].threads == second.uses[0].threads
        and _tests(first.site.place, on_thread=True) == _tests(second.site.place, on_thread=True)
    )


def _reached_at(claim: Claim, scope: Scope) -> Iterator[Expression]:
    """A site, and the calls in its scope that lead to it."""
    places, seen = [claim.site.place], set()
    for place in places:
        yield place
        function, source = place.frame.function, place.frame.source
        if function and function is not scope.owner and function not in seen:
            seen.add(function)
            places += [use for use in expressions.uses_of(function, source) if use.frame.function is not function]


def _are_separated(one: Expression, other: Expression) -> bool:
    """Whether the whole block synchronises on every way from either place to the other."""
    function, source = one.frame.function, one.frame.source
    if function is None:
        return False
    early, late = sorted((one.node, other.node), key=lambda node: node.start_byte)
    syncs = [
        word
        for name in _BLOCK_WIDE
        for word, _ in names.uses(source, name, function.node.start_byte, function.node.end_byte)
        if (statement := nodes.enclosing(word, ("expression_statement",)))
        and statement.parent
        and statement.parent.type == "compound_statement"
        and nodes.contains(statement.parent, early)
        and nodes.contains(statement.parent, late)
    ]
    between = [sync for sync in syncs if early.start_byte < sync.start_byte < late.start_byte]
    loop = next((each for each in nodes.ancestors(early) if each.type in _LOOPS and nodes.contains(each, late)), None)
    return bool(between) and (loop is None or any(nodes.contains(loop, sync) for sync in syncs if sync not in between))
