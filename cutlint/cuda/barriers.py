"""Every route from source code to a hardware barrier.

Only PTX reaches the hardware. A function, class or macro whose barrier id depends on its parameters is a wrapper, and
each use of it is followed into its body with the arguments bound. CUTLASS's `NamedBarrier` is one such wrapper.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from cutlint.cuda import barrier_ids, launches
from cutlint.cuda.asserts import asserted_before
from cutlint.cxx import expressions, names
from cutlint.cxx.declarations import Declaration, declared_by_statement, macro_function
from cutlint.cxx.frames import MAX_DEPTH, Expression, Frame, Type
from cutlint.semantics import flow, library, values
from cutlint.syntax import nodes, ptx
from cutlint.syntax.directives import macros_in
from cutlint.syntax.nodes import Node
from cutlint.syntax.source import Source, Span
from cutlint.values import terms
from cutlint.values.terms import Const, Symbol, Term

_MENTIONS_PTX = re.compile(rb"bar(?<![A-Za-su-z_]bar)(?:rier)?(?:\.cta)?\.(?:sync|arrive|red)")
_OPCODE = re.compile(r"bar(?:rier)?(?:\.cta)?\.(sync|arrive|red)\b")
_MANAGER = "NamedBarrierManager"  # it dispatches over a parameter pack, which is not followed; see `_managed`
_INTRINSICS = ("__barrier_sync", "__barrier_sync_count")
_BINDABLE = ("parameter", "template", "member")


class Use(NamedTuple):
    """One barrier instruction, as one site reaches it."""

    operation: str  # "sync", "arrive" or "red"
    barrier: Term  # the hardware id
    counted: Callable[[], Term] | None  # the threads, computed only when asked for; None is the whole block
    guard: Term
    instruction: Span
    route: tuple[Node, ...] = ()  # the sites inside wrappers that lead to the instruction

    @property
    def threads(self) -> Term | None:
        return self.counted() if self.counted else None


@dataclass
class Site:
    """A place that names a barrier: an `asm` statement, a call, a constructor or a template-id."""

    place: Expression
    uses: list[Use]
    is_open: bool  # it takes a caller to decide the id
    is_delegated: bool = False  # the id is the wrapper's own parameter, or callers in this file supply it

    @property
    def block_threads(self) -> int | None:
        depends = any(library.THREAD["x"] in use.barrier.symbols for use in self.uses)
        return launches.threads_along_x(self.place.frame) if depends else None


@dataclass
class _Survey:
    sites: dict[Node, Site] = field(default_factory=dict)
    open_sites: dict[Declaration, dict[Node, set[str]]] = field(default_factory=dict)  # with what they depend on
    exported: set[str] = field(default_factory=set)


def sites(source: Source) -> list[Site]:
    return sorted(_survey(source).sites.values(), key=lambda site: site.place.node.start_byte)


def in_instance(site: Site, frame: Frame) -> Site:
    """A site as it is in one instance of its function."""
    return Site(Expression(site.place.node, frame), _uses_at(site.place.node, frame), is_open=False)


def _survey(source: Source) -> _Survey:
    if _survey not in source.memo:
        survey = source.memo[_survey] = _Survey()
        around = source.surroundings
        for header in (*around.implicit, *around.includes(source)):
            _survey(header)
        known: dict[str, set[Source]] = around.memo.setdefault(_survey, {})
        wanted = {
            name
            for name, homes in known.items()
            if any(home is not source and around.sees(source, home) for home in homes)
        }
        wanted = {name for name in (*wanted, _MANAGER, *_INTRINSICS) if name.encode() in source.raw}
        if wanted or _MENTIONS_PTX.search(source.raw):
            _fill(survey, source, wanted)
        for name in survey.exported:
            known.setdefault(name, set()).add(source)
    found: _Survey = source.memo[_survey]
    return found


def _fill(survey: _Survey, source: Source, wanted: set[str]) -> None:
    """Find the sites, again and again while they turn out to be in wrappers whose own uses are sites."""
    for _ in range(MAX_DEPTH):
        before = len(wanted), sum(map(len, survey.open_sites.values()))
        aliases = {alias for name in wanted for alias in _other_names(source, name, survey.exported)}
        wanted |= aliases
        for place in _places(source, wanted):
            if uses := _uses_at(*place):
                site = survey.sites[place.node] = Site(place, uses, is_open=False)
                wanted |= _register(survey, site)
        if before == (len(wanted), sum(map(len, survey.open_sites.values()))):
            break
    followed = {node for site in survey.sites.values() for use in site.uses for node in use.route}
    for node, site in survey.sites.items():
        site.is_delegated = site.is_open and (node in followed or all(_only_forwards(use, source) for use in site.uses))


def _places(source: Source, wanted: set[str]) -> Iterator[Expression]:
    for statement in ptx.statements(source, _MENTIONS_PTX) if _MENTIONS_PTX.search(source.raw) else []:
        if found := names.expression_at(source, statement.span.start, statement.span.end):
            yield found
    for name in sorted(wanted):
        for word, frame in names.uses(source, name):
            yield from (Expression(node, frame) for node in _sites_around(word))
    for macro in macros_in(source.raw):
        mentions = _MENTIONS_PTX.search(macro.raw_body) or any(name.encode() in macro.raw_body for name in wanted)
        if mentions and macro.directive in source.prepared.live_defines:
            function = macro_function(source, macro)
            frame = source.memo.setdefault(function, Frame(source, source.outline, function))
            for node in nodes.descendants(function.body, ("gnu_asm_expression", "call_expression")):
                yield Expression(node, frame)


def _sites_around(word: Node) -> Iterator[Node]:
    """The template-id, the call and the constructor calls that a wrapper's name is part of."""
    name = nodes.whole_name(word)
    is_scope = nodes.field(name.parent, "scope") == name and nodes.text(word) != _MANAGER
    if word.parent and word.parent.type == "template_type" and not is_scope:
        yield name
    while (parent := name.parent) and parent.type in ("qualified_identifier", "dependent_name"):
        name = parent
    if parent is None:
        return
    if parent.type in ("call_expression", "compound_literal_expression", "field_initializer"):
        yield parent
    elif parent.type == "declaration" and nodes.field(parent, "type") == name:
        yield from parent.children_by_field_name("declarator")


def _other_names(source: Source, name: str, exported: set[str]) -> Iterator[str]:
    """The aliases of a wrapper class, which other files see too, and the members that have it as their type."""
    for word, _ in names.uses(source, name):
        named = nodes.whole_name(word)
        statement = nodes.enclosing(named, ("alias_declaration", "type_definition", "declaration"))
        for declared in declared_by_statement(source, statement) if statement else []:
            if nodes.last_name(declared.type) == name and declared.kind == "alias":
                exported.add(declared.name)
                yield declared.name
            elif (
                nodes.last_name(declared.type) == name
                and statement
                and statement.parent
                and not statement.parent.parent
            ):
                yield declared.name


def _register(survey: _Survey, site: Site) -> set[str]:
    """Record a site that its callers have to decide. Returns the names under which they call it."""
    threads = site.block_threads
    unsettled = [
        use
        for use in site.uses
        if not barrier_ids.is_in_range(use.barrier, use.guard, threads)
        and not barrier_ids.overflow(use.barrier, use.guard, threads)
    ]
    symbols = {symbol for use in unsettled for symbol in _causes(use.barrier)}
    origins: set[str] = {symbol.origin for symbol in symbols}
    frame = site.place.frame
    holder, owner = frame.owner, frame.enclosing_class.owner if frame.enclosing_class else None
    if holder is None or not (origins & {*_BINDABLE, "thread"} or (symbols and holder.kind == "macro")):
        return set()
    site.is_open = True
    parents = [symbol.root.key.parent for symbol in symbols if isinstance(symbol.root.key, Declaration)]
    holder = next((each for each in parents if each and each.node.type == "lambda_expression"), holder)
    survey.open_sites.setdefault(holder, {})[site.place.node] = origins
    needs_class = owner and ("member" in origins or "static" in holder.specifiers or owner in parents)
    needs_call = origins & {"parameter", "thread"} or holder in parents or holder.kind == "macro"
    if owner and needs_class:
        survey.exported.add(owner.name)
    if (needs_call and "static" not in holder.specifiers) or not owner:
        survey.exported.add(holder.name)
    return {name for name in (holder.name, owner.name if owner and needs_class else "") if name.isidentifier()}


def _causes(barrier: Term) -> set[Symbol]:
    return {cause for symbol in barrier.symbols for cause in (symbol, *(symbol.last.symbols if symbol.last else ()))}


def _only_forwards(use: Use, source: Source) -> bool:
    symbols = terms.symbols_in(use.barrier)
    if len(symbols) != 1 or symbols[0].origin not in _BINDABLE or symbols[0].base not in (None, values.THIS):
        return False
    ids = [terms.substitute(use.barrier, {symbols[0]: Const(given)}) for given in (0, 1)]
    return any(ids == [Const(offset), Const(offset + 1)] for offset in (0, barrier_ids.reserved(source).offset))


def _uses_at(node: Node, frame: Frame) -> list[Use]:
    if frame.depth > MAX_DEPTH:
        return []
    found = list(_instructions(node, frame) if node.type == "gnu_asm_expression" else _through_wrapper(node, frame))
    if all(isinstance(use.barrier, Const) and use.barrier.value < barrier_ids.HARDWARE_BARRIERS for use in found):
        return found  # a guard cannot change the verdict, and reading it is most of the cost
    guard = terms.all_of([values.guard(node, frame), asserted_before(node, frame)])
    return [use._replace(guard=terms.all_of([guard, use.guard])) for use in found]


def _instructions(node: Node, frame: Frame) -> Iterator[Use]:
    statement = ptx.statement_at(frame.source, node.start_byte, b" " * node.start_byte + (node.text or b""))

    def operand(written: str) -> Term:
        if re.fullmatch(r"(?:0[xX][0-9a-fA-F]{1,8}|[1-9]\d{0,9}|0)U?", written):
            return Const(int(written.rstrip("U"), 0))
        bound = statement.operand(written) if statement else None
        if bound is None:
            return Symbol("unknown", (node, written), f"PTX operand {written}")
        return values.value(node.descendant_for_byte_range(*bound.expression[1:]), frame)

    for instruction in ptx.instructions(statement.template) if statement else []:
        if opcode := _OPCODE.match(instruction.opcode):
            given = instruction.operands[1:-1] if opcode[1] == "red" else instruction.operands
            barrier, *count = given or ["?"]
            yield Use(
                opcode[1],
                operand(barrier),
                partial(operand, count[0]) if count else None,
                terms.TRUE,
                frame.source.span(node),
            )


def _through_wrapper(node: Node, frame: Frame) -> Iterator[Use]:
    if node.type in nodes.NAMES:
        yield from _of_instance(names.type_named(node, frame))
    elif nodes.text(nodes.field(node, "function")) in _INTRINSICS and (given := nodes.arguments(node)):
        counted = partial(values.value, given[1], frame) if len(given) > 1 else None
        yield Use("sync", values.value(given[0], frame), counted, terms.TRUE, frame.source.span(node))
    elif made := values.construction(node, frame):
        yield from _of_object(*made, node, frame)
    elif node.type == "call_expression":
        yield from _of_call(node, frame)


def _inside(wrapper: Frame, needs: set[str], lacks: set[str]) -> Iterator[Use]:
    """The uses at a wrapper's open sites that depend on one of `needs` and on none of `lacks`."""
    holder = wrapper.owner
    for node, origins in list(_survey(holder.source).open_sites.get(holder, {}).items()) if holder else []:
        if origins & needs and not origins & lacks:
            yield from (use._replace(route=(node, *use.route)) for use in _uses_at(node, wrapper))


def _of_call(call: Node, frame: Frame) -> Iterator[Use]:
    callee = nodes.field(call, "function")
    receiver = nodes.field(callee, "argument") if callee and callee.type == "field_expression" else None
    is_own = receiver is None or receiver.type == "this"
    options = []
    for inside in expressions.callees(call, frame):
        if inside.owner and inside.owner in _survey(inside.owner.source).open_sites:
            this = values.this_of(frame) if is_own else values.value(receiver, frame)
            needs = {"parameter", "thread", "unknown", "template", "member"}
            if not is_own:  # the object's constructor call and its type stand for the rest
                needs -= {"member"} if inside.owner.template else {"member", "template"}
            options.append(list(_inside(values.with_this(inside, this), needs, set())))
    if len({tuple(use.barrier for use in uses) for uses in options}) > 1:
        unknown = Symbol("unknown", ("overload", call), f"which overload of {nodes.last_name(callee)} is called")
        options = [[use._replace(barrier=unknown) for uses in options for use in uses][:1]]
    yield from options[0] if options else []


def _methods(of: Type) -> Iterator[Frame]:
    if of.kind == "class" and of.frame:
        for holder in list(_survey(of.frame.source).open_sites):
            if holder is of.declaration:
                yield of.frame
            elif (
                holder.item
                and (around := names.frame_of(holder.source, holder).enclosing_class)
                and around.owner is of.declaration
            ):
                yield Frame(holder.source, of.frame.block, holder, of.frame, depth=of.frame.depth + 1)


def _of_object(of: Type, given: list[Node], node: Node, frame: Frame) -> Iterator[Use]:
    """A constructor call stands for what the object's methods do with the members that it sets."""
    methods = list(_methods(of))
    is_copy = len(given) == 1 and expressions.type_of(given[0], frame).declaration is of.declaration
    if not methods or is_copy:
        return
    made = values.constructed(of, given, frame)
    name = nodes.field(node, "declarator")
    if name and frame.function and of.declaration and not of.declaration.source.is_cutlass:
        is_used = frame.source.find(nodes.text(name), node.end_byte, frame.function.node.end_byte)
        variable = names.resolve(name, frame)
        is_assigned = any(
            write.kind == "assignment" for write in flow.writes_in(frame.source, frame.function.node, nodes.text(name))
        )
        made = None if not is_used else values.final_value(variable[0]) if is_assigned and variable else made
    for method in methods:
        if made and method.owner and not method.owner.is_constructor:
            yield from _inside(values.with_this(method, made), {"member"}, {"parameter"})
    for constructor in expressions.constructors(of, given, frame)[:1]:
        yield from _inside(constructor, {"parameter"}, set())


def _of_instance(of: Type) -> Iterator[Use]:
    if of.frame and of.declaration and of.declaration.name == _MANAGER and of.declaration.source.is_cutlass:
        yield from _managed(of.declaration, of.frame)
    elif of.frame and of.frame.arguments:
        for method in _methods(of):
            uses = _inside(method, {"template"}, {"parameter", "member"})
            own = method.owner.template if method is not of.frame and method.owner else []
            yield from (use for use in uses if not any(symbol.root.key in own for symbol in use.barrier.symbols))


def _managed(manager: Declaration, frame: Frame) -> Iterator[Use]:
    """`NamedBarrierManager<Threads, First, Count>` uses the hardware ids from `First` to `First + Count - 1`."""
    given = [values.value(*frame.arguments[each]) for each in manager.template if each in frame.arguments]
    if len(given) == 3:
        threads, first, count = given
        last = terms.apply("+", first, terms.apply("-", count, terms.ONE))
        yield from (Use("sync", barrier, lambda: threads, terms.TRUE, manager.span) for barrier in (first, last))
