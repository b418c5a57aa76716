"""Which hardware barriers each kernel or mainloop takes, and under which names."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cutlint.cuda import barrier_sources, barriers, launches
from cutlint.cuda.barrier_ids import HARDWARE_BARRIERS
from cutlint.cuda.barriers import Site, Use
from cutlint.cxx import expressions, names, slices
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import Expression, Found, Frame
from cutlint.semantics import flow, library, values
from cutlint.syntax import nodes
from cutlint.syntax.source import Source, Span, remembered
from cutlint.values import ranges, terms
from cutlint.values.terms import Const, Symbol, Term

_DEEPEST = 12  # of the operators, variables and calls between an argument and its constant
_ANY_THREAD = Symbol("thread", "unbounded", "threadIdx.x", None, 0)


class Role(NamedTuple):
    """An id read as `constant + step + index`. A plain number has no declaration."""

    declaration: Declaration | None
    value: int
    step: int = 0
    added: Term = terms.ZERO  # the index
    stride: int = 0  # of a step that is written `n * stride`


@dataclass(eq=False)
class Claim:
    """The barriers that one site takes under one name. `ids` is empty if they are not known."""

    site: Site
    uses: list[Use]
    span: Span
    name: str
    ids: range = range(0)
    role: Role | None = None
    is_assumed: bool = False  # the source does not bound the index

    @property
    def declaration(self) -> Declaration | None:
        return self.role.declaration if self.role else None

    @property
    def is_indexed(self) -> bool:
        return self.role is not None and self.role.added != terms.ZERO

    @property
    def function(self) -> Declaration | None:
        return self.site.place.frame.function

    @property
    def operations(self) -> set[str]:
        return {use.operation for use in self.uses}


class Scope(NamedTuple):
    """A class, or a function that none in its file calls, with the claims of all that it calls there."""

    owner: Declaration
    claims: list[Claim]


@remembered
def claims(source: Source) -> list[Claim]:
    found = [claim for site in barriers.sites(source) for claim in _claims_at(site)]
    named = {claim.site.place.node for claim in found if claim.declaration}
    return [
        claim
        for claim in found
        if claim.declaration
        or not (claim.site.is_delegated or any(node in named for use in claim.uses for node in use.route))
    ]


@remembered
def scopes(source: Source) -> list[Scope]:
    grouped: dict[Declaration, list[Claim]] = {}
    for claim in claims(source):
        if holder := _holder(claim.site.place.frame):
            for owner in _outermost_users(source, holder):
                grouped.setdefault(owner, []).append(claim)
    return sorted((Scope(*entry) for entry in grouped.items()), key=lambda scope: scope.owner.node.start_byte)


def _holder(frame: Frame) -> Declaration | None:
    around = frame.enclosing_class
    return around.owner if around else frame.owner


@remembered
def _outermost_users(source: Source, holder: Declaration) -> list[Declaration]:
    reached, outermost = [holder], []
    for current in reached:
        is_helper = current.kind != "class" and not launches.is_kernel(current)
        users = [_holder(frame) for _, frame in expressions.uses_of(current, source)] if is_helper else []
        others = [user for user in users if user and user.name != current.name]
        reached += [user for user in dict.fromkeys(others) if user not in reached]
        if not others:
            outermost.append(current)
    return outermost or [holder]


def _claims_at(site: Site) -> Iterator[Claim]:
    for barrier in dict.fromkeys(use.barrier for use in site.uses):
        uses = [use for use in site.uses if use.barrier == barrier]
        given = barrier_sources.argument(site, uses[0])
        offset = None if given == site.place else barrier_sources.offset_of(given, uses[0])
        roles = _roles(given, _DEEPEST) if offset is not None else []
        for role in roles:
            ids, is_assumed = _ids(role, site, uses[0], offset or 0)
            name = role.declaration.name if role.declaration else given.span.text
            yield Claim(site, uses, given.span, name, ids, role, is_assumed)
        if roles:
            continue
        if isinstance(barrier, Const):
            ids = range(barrier.value, barrier.value + 1)
            yield Claim(site, uses, given.span, given.span.text, ids, Role(None, barrier.value - (offset or 0)))
        else:
            low, high = _bounds(barrier, site, uses[0])
            ids = range(int(low), int(high) + 1) if 0 <= low <= high < HARDWARE_BARRIERS else range(0)
            yield Claim(site, uses, given.span, given.span.text, ids, Role(None, 0, added=barrier))


def _roles(given: Expression, depth: int) -> list[Role]:
    """The constants that an id is counted from: one, or one for each arm of `?:`."""
    node, frame = nodes.uncast(given.node), given.frame
    if depth == 0:
        return []

    def within(field: str) -> list[Role]:
        child = nodes.field(node, field)
        return _roles(Expression(child, frame), depth - 1) if child else []

    if node.type == "conditional_expression":
        test = values.value(nodes.field(node, "condition"), frame)
        if isinstance(test, Const):
            return within("consequence" if test.value else "alternative")
        arms = within("consequence"), within("alternative")
        return [*arms[0], *arms[1]] if all(arms) else []
    if node.type == "binary_expression" and (sign := nodes.operator(node)) in ("+", "-"):
        left, right = within("left"), within("right") if sign == "+" else []
        roles, other = (right, "left") if _rank(right) > _rank(left) else (left, "right")
        return [_moved(role, sign, nodes.field(node, other), frame) for role in roles]
    if node.type in nodes.NAMES or node.type in ("type_descriptor", "parameter_declaration"):
        return _named(node, frame, depth)
    if node.type == "call_expression":
        for inside in expressions.callees(node, frame)[:1]:
            results = flow.returns(inside.owner.body) if inside.owner else []
            if len(results) == 1 and results[0].named_children:
                return _roles(Expression(results[0].named_children[0], inside), depth - 1)
    value = values.value(node, frame)
    return [Role(None, value.value)] if isinstance(value, Const) else []


def _rank(roles: list[Role]) -> int:
    """How much these look like a barrier's name, and not like a number that is added to one."""
    if not roles:
        return 0
    return 1 if roles[0].declaration is None else 3 if roles[0].declaration.kind == "enumerator" else 2


def _moved(role: Role, sign: str, by: nodes.Node | None, frame: Frame) -> Role:
    amount = values.value(by, frame)
    if not isinstance(amount, Const):
        return role._replace(added=terms.apply(sign, role.added, amount))
    is_product = by is not None and by.type == "binary_expression" and nodes.operator(by) == "*"
    stride = values.value(nodes.field(by, "right"), frame) if is_product else None
    return role._replace(
        step=role.step + (amount.value if sign == "+" else -amount.value),
        stride=stride.value if isinstance(stride, Const) else role.stride,
    )


def _named(node: nodes.Node, frame: Frame, depth: int) -> list[Role]:
    value = values.value(node, frame)
    if node.type not in nodes.NAMES:  # an argument that the parser took for a type
        node = nodes.field(node, "type") or node
    found = names.resolve(node, frame) if node.type in nodes.NAMES else []
    if not found and not isinstance(value, Const):
        return _from_includer(node, frame)
    if len(found) != 1:
        return [Role(None, value.value)] if isinstance(value, Const) else []
    declaration, around, _ = found[0]
    written = Expression(declaration.initializer, around) if declaration.initializer else None
    behind = around.arguments.get(declaration) or (written if declaration.kind in ("variable", "enumerator") else None)
    if behind and behind.node.type in ("initializer_list", "argument_list") and behind.node.named_child_count == 1:
        behind = Expression(behind.node.named_children[0], behind.frame)
    inner = _roles(behind, depth - 1) if behind and values.value(*behind) == value else []
    if not isinstance(value, Const):
        return inner
    is_alias = _rank(inner) > 1 and behind is not None and nodes.uncast(behind.node).type in nodes.NAMES
    is_local = declaration.kind != "enumerator" and declaration.item is None
    if is_alias or (is_local and _rank(inner) == 3):
        return inner
    is_name = declaration.kind == "enumerator" or (declaration.kind == "variable" and declaration.is_constant)
    return [Role(declaration if is_name else None, value.value)]


def _from_includer(node: nodes.Node, frame: Frame) -> list[Role]:
    """For `Ids::Name`, where `Ids` is a template parameter: the one enumerator of that name in the file's includers."""
    parts = nodes.name_parts(node)
    scope = names.in_scopes(parts[0][0], node, frame) if len(parts) > 1 else []
    if not scope or scope[0].declaration.kind != "template_type":
        return []
    found = _includers_enumerators(frame.source, parts[-1][0])
    return found if len(found) == 1 else []


@remembered
def _includers_enumerators(source: Source, name: str) -> list[Role]:
    found: dict[Declaration, Role] = {}
    for other in neighbours(source, name):
        for word, frame in names.uses(other, name) if source in source.surroundings.includes(other) else []:
            enum = (
                nodes.enclosing(word, ("enum_specifier",)) if word.parent and word.parent.type == "enumerator" else None
            )
            named = nodes.field(enum, "name")
            for entry in (
                names.members_of(names.type_named(named, frame), name) if named else names.resolve(word, frame)
            ):
                if entry.declaration.kind == "enumerator" and (constant := slices.constant_of(entry)):
                    found[entry.declaration] = Role(entry.declaration, constant.value)
    return list(found.values())


def neighbours(source: Source, word: str) -> Iterator[Source]:
    """The other files of a file's folder that have a word in them."""
    return (other for other in source.surroundings.neighbours(source) if word.encode() in other.raw)


def _bounds(index: Term, site: Site, use: Use) -> ranges.Range:
    """An index's range. That a block has at most 1,024 threads does not count as a bound."""
    thread, function = library.THREAD["x"], site.place.frame.function
    guard = use.guard
    tests = [part for part in terms.conjuncts(guard) if not terms.dependencies(part).isdisjoint(index.symbols)]
    if any(part.symbols - index.symbols for part in tests):  # it is narrowed by something unknown
        return ranges.Range(ranges.range_of(index, guard).low, math.inf)
    threads = site.block_threads if function and launches.is_kernel(function) else None
    if threads:
        return ranges.range_of(index, guard, {thread: ranges.Range(0, threads - 1)})
    index, guard = (terms.substitute(term, {thread: _ANY_THREAD}) for term in (index, guard))
    return ranges.range_of(index, guard)


def _ids(role: Role, site: Site, use: Use, offset: int) -> tuple[range, bool]:
    start = role.value + role.step
    if role.added == terms.ZERO:
        return range(start + offset, start + offset + 1), False
    low, high = _bounds(role.added, site, use)
    if low > high:
        return range(0), False
    first = max(role.value, start + int(max(low, 0))) if role.declaration else start + int(max(low, 0))
    if start + high < HARDWARE_BARRIERS and low >= 0:
        return range(first + offset, start + int(high) + offset + 1), False
    if role.declaration is None:
        return range(0), False
    end = max(first + max(2, role.stride), _family_end(role))
    return range(first + offset, min(end + offset, HARDWARE_BARRIERS)), True


def stem(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _family_end(role: Role) -> int:
    """One past the enumerators that continue a name's numbering, as `WG2` and `WG3` do for `WG1`."""
    end = role.value + 1
    if role.declaration:
        family = {
            value for entry, value in siblings(role.declaration) if stem(entry.name) == stem(role.declaration.name)
        }
        while end in family:
            end += 1
    return end


def siblings(enumerator: Declaration) -> Iterator[tuple[Declaration, int]]:
    """The enumerators of the same enum, with their values."""
    enum = enumerator.parent
    if enumerator.kind == "enumerator" and enum and enum.item:
        frame = names.frame_of(enum.source, enum)
        for entry in enum.parameters:
            if constant := slices.constant_of(Found(entry, frame)):
                yield entry, constant.value


def why_unknown(claim: Claim) -> str:
    return barrier_sources.why_unknown(claim.uses[0])
