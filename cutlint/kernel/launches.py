"""The spellings of a launch."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cutlint.cxx import types
from cutlint.cxx.deep.oracle import Instantiation, reachable
from cutlint.flow import (
    aliases,
    branches,
    conversions,
    deduction,
    lookup,
    memory,
    objects,
    overloads,
    passing,
    templates,
    tree,
)
from cutlint.flow.effects import CallSite, Effect
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import LIST, PACK, Scope
from cutlint.flow.store import Ref, Value
from cutlint.kernel.effects import Launch, Operand, OptIn
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.substitution import assuming, is_contradiction
from cutlint.values.terms import ZERO, Symbol, Term


class _Spelling(NamedTuple):
    """What each argument of a launching function is. After them come the kernel's own arguments, if it takes them."""

    roles: tuple[str, ...]
    members: tuple[str, ...] = ()  # of the configuration object: the roles of its members


_RUNTIME = _Spelling(("kernel", "grid", "block", "addresses", "shared_memory", "stream"))
_CONFIG = ("grid", "block", "shared_memory", "stream", "attributes", "count")
_SERIALIZATION = "cudaLaunchAttributeProgrammaticStreamSerialization"
_CLUSTER = "cudaLaunchAttributeClusterDimension"
OPT_INS = frozenset([b"MaxDynamicSharedMemorySize", b"MAX_DYNAMIC_SHARED_SIZE_BYTES"])
_SPELLINGS = {
    "cudaLaunchKernel": _RUNTIME,
    "cudaLaunchCooperativeKernel": _RUNTIME,
    "cudaLaunchKernelEx": _Spelling(("config", "kernel"), _CONFIG),
    "cudaLaunchKernelExC": _Spelling(("config", "kernel", "addresses"), _CONFIG),
    "kernel_launch": _Spelling(("grid", "block", "shared_memory", "stream", "argument", "overlaps")),
    "launch_kernel_on_cluster": _Spelling(
        ("config", "kernel"), ("grid", "block", "cluster", "shared_memory", "stream")
    ),
    "ClusterLauncher::launch": _Spelling(
        ("grid", "cluster", "block", "shared_memory", "stream", "kernel", "addresses", "overlaps")
    ),
    "ClusterLauncher::launch_with_fallback_cluster": _Spelling(
        ("grid", "cluster", "fallback", "block", "shared_memory", "stream", "kernel", "addresses", "overlaps")
    ),
}
WORDS = frozenset([b"<<<", *(name.partition("::")[0].encode() for name in _SPELLINGS)])
GRID_METHOD = "get_grid_shape"


def implied_by(grid: tree.Function) -> tree.Function | None:
    """How CUTLASS's device adapters launch a kernel class that has `get_grid_shape(params)`, as a function."""
    owner, span = grid.item.block if grid.item else None, grid.span
    if not (owner and owner.is_class and grid.name == GRID_METHOD and len(grid.parameters) == 1):
        return None
    if "operator()" not in owner.by_name or "get_block_shape" not in owner.by_name:
        return None

    def named(*parts: str) -> tree.Name:
        return tree.Name(span, [*map(tree.Part, parts)])

    given: list[tree.Node] = [named(grid.parameters[0].name)]
    kernel = tree.Name(span, [tree.Part("cutlass"), tree.Part("device_kernel", [named(owner.name)])])
    shape: list[tree.Node] = [tree.Call(span, named(GRID_METHOD), given), tree.Call(span, named("get_block_shape"), [])]
    launch = tree.Chevrons(span, kernel, shape, given, span)
    return tree.Function(span, "", item=grid.item, parameters=grid.parameters, lower=lambda: ([], launch))


def is_implied(launch: Launch) -> bool:
    """CUTLASS's adapters choose the cluster of such a launch themselves."""
    return not launch.frame.root.function.name


def with_chevrons(run: Machine, node: tree.Chevrons, scope: Scope) -> None:
    settings = [Operand(value, each.span) for value, each in templates.spread(run, node.configuration, scope)]
    parts = dict(zip(("grid", "block", "shared_memory", "stream"), settings, strict=False))
    parts["kernel"] = Operand(run.evaluate(node.kernel, scope), node.kernel.span)
    given = [Operand(value, each.span) for value, each in templates.spread(run, node.arguments, scope)]
    if len(settings) == 1:  # a macro that is not defined stands for the rest
        parts |= {role: Operand(Value(run.fresh(role)), node.head) for role in ("block", "shared_memory", "stream")}
    if settings:
        _emit(run, parts, given, _Written(node.span, node.head, [each.span for each in settings], scope))


def through_call(run: Machine, site: CallSite) -> bool:
    """Whether a call is a launch."""
    spelling = _SPELLINGS.get(site.name) or (site.qualifier and _SPELLINGS.get(f"{site.qualifier[-1]}::{site.name}"))
    if not spelling or len(site.arguments) < min(len(spelling.roles), 4):
        return False
    given = [Operand(*each) for each in zip(site.arguments, site.spans, strict=True)]
    parts = dict(zip(spelling.roles, given, strict=False))
    if "config" in parts:
        parts |= _members(run, parts["config"], spelling.members, site.name)
    if "kernel" not in parts:
        parts["kernel"] = Operand(_device_kernel(run, site), site.callee or site.span)
    arguments = [parts["argument"]] if "argument" in parts else given[len(spelling.roles) :]
    if "addresses" in parts:
        arguments = _addressed(run, parts["addresses"])
    _emit(run, parts, arguments, _Written(site.span, site.span, [] if "config" in parts else site.spans, site.scope))
    return True


def note_opt_in(run: Machine, site: CallSite) -> None:
    if site.name == "cudaFuncSetAttribute" and len(site.arguments) == 3:
        kernel, attribute, size = site.arguments
        if "Carveout" not in terms.spelled(attribute.term, 1):
            run.effects.append(OptIn(*run.here(site.span), kernel.term, Operand(size, site.spans[2])))


def _members(run: Machine, config: Operand, roles: tuple[str, ...], function: str) -> dict[str, Operand]:
    given = conversions.to_pointer(run, config.value, config.span) or config.value
    whole = memory.element(run, given, ZERO) if given.type.op == "pointer" else given
    is_runtime = function.startswith("cuda")
    names = objects.AGGREGATES["cudaLaunchConfig_t" if is_runtime else "ClusterLaunchParams"]
    if whole.type is LIST and whole.items is not None:
        whole = Value(objects.aggregate(run, names, whole.items, config.span, whole.term.key))
    span = memory.definition(whole) or config.span
    parts = [memory.part_of(run, whole, name, types.UNKNOWN).term for name in names]
    values = [Value(each, types.LONG if _is_a_number(run, each) else types.UNKNOWN) for each in parts]
    return {role: Operand(value, span) for role, value in zip(roles, values, strict=False)}


def _is_a_number(run: Machine, term: Term) -> bool:
    """One that was assigned to a `dim3` must not pass for a whole one."""
    arms = (each for each in term.args[1:] if isinstance(each, Symbol) or each.op == "select")
    return term in run.integers or (term.op == "select" and all(_is_a_number(run, each) for each in arms))


def _device_kernel(run: Machine, site: CallSite) -> Value:
    path = [tree.Part("cutlass"), tree.Part("device_kernel")]
    found = lookup.resolve(run, tree.Name(site.span, path), site.scope)
    return lookup.with_arguments(run, found, (site.template or [])[:1]) if found else Value(run.fresh("the kernel"))


def _behind(run: Machine, pointer: Term) -> Term:
    """The variable that a pointer leads into, if there is just one."""
    ref = aliases.variable_of(pointer)
    return run.read(ref) if ref else pointer


def _addressed(run: Machine, array: Operand) -> list[Operand]:
    """The variables in `void* args[] = {&a, &b}`. A constant has no variable, and stands there itself."""
    listed = _behind(run, array.term)
    parts = terms.components(listed)
    if parts is None:
        return [Operand(Value(listed, PACK), array.span)]
    return [
        Operand(run.at(each.key, _type_at(each.key)) if each.op == "address" else Value(each), array.span)
        for each in parts
    ]


def _type_at(ref: Ref) -> Term:
    return types.UNKNOWN if ref.path else ref.cell.type


class _Written(NamedTuple):
    """Where a launch stands. See `Launch` for `head` and `settings`."""

    span: Span
    head: Span
    settings: list[Span]
    scope: Scope


def _emit(run: Machine, parts: dict[str, Operand], given: list[Operand], written: _Written) -> None:
    """Where a branch has picked the kernel, each kernel gets the block and the sizes that were picked with it."""
    kernel = parts["kernel"].term
    if kernel.op != "select":
        _launch(run, parts, given, written)
        return

    def pick(test: Term, arm: Term) -> None:
        own = {role: _assuming(each, test) for role, each in parts.items()}
        own["kernel"] = parts["kernel"]._replace(value=Value(arm))
        _emit(run, own, [_assuming(each, test) for each in given], written)

    test, yes, no = kernel.args
    branches.fork(run, test, written.span, partial(pick, test, yes), partial(pick, terms.negate(test), no))


def _assuming(given: Operand, test: Term) -> Operand:
    return given._replace(value=replace(given.value, term=assuming(given.term, test)))


def _launch(run: Machine, parts: dict[str, Operand], given: list[Operand], written: _Written) -> None:
    kernel = parts["kernel"].term
    if is_contradiction(Effect(*run.here(written.span)).guard):  # as some cases of two nested switches are
        return
    chosen = _overload(run, kernel, given)
    if chosen and run.notes_widths:
        values = passing.with_widths(run, chosen, [each.value for each in given], [each.span for each in given])
        given = [each._replace(value=value) for each, value in zip(given, values, strict=True)]
    launch = Launch(
        *run.here(written.span),
        kernel=chosen,
        name=kernel.key.name if kernel.op == "function" else parts["kernel"].span.text,
        named=kernel,
        grid=_extent(parts["grid"]),
        block=_extent(parts["block"]),
        cluster=_extent(parts["cluster"]) if "cluster" in parts else None,
        shared_memory=parts.get("shared_memory"),
        stream=parts.get("stream"),
        attributes=parts.get("attributes"),
        asked_cluster=_asked_cluster(run, parts),
        overlaps=_overlaps(run, parts),
        arguments=[] if any(each.value.type is PACK for each in given) else given,
        head=written.head,
        settings=written.settings,
        scope=written.scope,
        oracle=_oracle(run, chosen.candidate.function) if chosen else None,
    )
    run.effects.append(launch)


def _overlaps(run: Machine, parts: dict[str, Operand]) -> Term:
    """Whether a launch is seen to ask for programmatic serialization. CUTLASS's launchers take a flag for it."""
    given = parts.get("attributes")
    if given is None:
        return terms.truth(parts["overlaps"].term) if "overlaps" in parts else ZERO
    found: Term = ZERO
    for attribute in _attributes(run, given.term):
        if _is_attribute(attribute, _SERIALIZATION):
            is_allowed = terms.member(terms.member(attribute, "val"), "programmaticStreamSerializationAllowed")
            found = terms.apply("||", found, is_allowed)
    count = parts.get("count")
    return terms.apply("&&", found, count.term) if count else found


def _asked_cluster(run: Machine, parts: dict[str, Operand]) -> Term | None:
    """It is known only where the attributes are the same on all paths."""
    given, count = parts.get("attributes"), parts.get("count")
    if not (given and count and isinstance(count.term, terms.Const) and count.term.value) or given.term.op == "select":
        return None
    listed = _attributes(run, given.term)[: count.term.value + 1]
    found = (each for each in listed if _is_attribute(each, _CLUSTER) and isinstance(terms.member(each, "id"), Symbol))
    return next((terms.member(terms.member(each, "val"), "clusterDim") for each in found), None)


def _is_attribute(attribute: Term, name: str) -> bool:
    return any(each.name == name for each in terms.member(attribute, "id").symbols)


def _attributes(run: Machine, pointer: Term) -> list[Term]:
    """The objects that a pointer to one attribute, or to an array of them, leads to."""
    if pointer.op == "select":
        return [each for arm in pointer.args[1:] for each in _attributes(run, arm)]
    whole = _behind(run, pointer)
    return [whole, *(terms.member(whole, str(position)) for position in range(memory.MOST_FOLLOWED))]


def _overload(run: Machine, kernel: Term, given: list[Operand]) -> deduction.Choice | None:
    if kernel.op != "function":
        return None
    template = list(kernel.args[0].args) if kernel.args else []
    choices = overloads.choose(run, kernel.key.candidates, template, [each.value for each in given])
    defined = [each for each in choices if each.candidate.function.extent]
    return defined[0] if len(defined) == 1 else None


def _extent(given: Operand) -> Operand:
    value = given.value
    return given._replace(value=Value(objects.as_dim3(value), types.DIM3, value.place, variable=value.variable))


def _oracle(run: Machine, kernel: tree.Function) -> Instantiation | None:
    """Under `--deep`: the instance of a kernel that the launching function refers to, if there is just one."""
    launcher = next((frame.oracle for frame in run.frame.outward() if frame.oracle), None)
    body = kernel.extent.start if kernel.extent else None
    found = [each for each in (reachable([launcher]) if launcher else []) if each.is_kernel and each.body == body]
    return found[0] if len(found) == 1 else None
