"""The libraries' functions that move data, and those that wait for it."""

from __future__ import annotations

import re
from collections.abc import Callable

from cutlint.cxx import types
from cutlint.flow import layout, library, unfollowed
from cutlint.flow.effects import Access, CallSite, Manner
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.store import Step, Value
from cutlint.kernel import buffers
from cutlint.kernel.effects import ANY_BLOCK, BulkCopy, Commit, Drain, Issue, MapUpdate, Queue, TensorMemory
from cutlint.kernel.primitives import mbarriers
from cutlint.kernel.primitives.names import address_of, name_of
from cutlint.syntax.source import Span
from cutlint.values.provenance import dependencies
from cutlint.values.terms import TRUE, ZERO, Const, Symbol, Term, apply

Handler = Callable[[Machine, CallSite], Value | None]

_STORE_ATOM = re.compile(r"TMA_STORE|TMA_REDUCE|BULK_COPY_S2G")
_LOAD_ATOM = re.compile(r"TMA_LOAD|TMA_2SM_LOAD|G2S")
_MATRIX_ATOM = re.compile(r"U(?:32|16|8)x(\d+)_(LD|ST)SM_(\w)")


def _touch(
    run: Machine, span: Span, address: Term, is_store: bool, size: Term | None = None, manner: Manner = "plain"
) -> Access:
    access = Access(*run.here(span), is_store, address, ZERO, size, address, manner=manner)
    run.effects.append(access)
    return access


def async_copy(run: Machine, span: Span, to: Term, source: Term, size: Term | None, reads: Term = TRUE) -> Access:
    """Returns its store. One that does not read its source writes zeros."""
    load = _touch(run, span, source, False, size, "cp.async")
    load.path = load.path if reads is TRUE else Step(load.path, reads, "branch", span)
    return _touch(run, span, to, True, size, "cp.async")


def _pipeline_copy(run: Machine, site: CallSite) -> Value | None:
    if len(site.arguments) < 3:
        return None
    to, source, size, *zeros = (each.term for each in site.arguments)
    async_copy(run, site.span, to, source, size, apply("!=", size, zeros[0]) if zeros else TRUE)
    return NOTHING


def _bulk_copy(run: Machine, site: CallSite) -> Value:
    """libcu++'s. The plain ones take to, from, bytes, and for a load a barrier and perhaps a mask."""
    name, given = site.name, site.arguments
    is_store = name.endswith("shared_to_global") or (bool(given) and name_of(given[0].term) == "space_global")
    listed = [each for each in given if not mbarriers.is_tag(each)]
    addresses = [*map(address_of, listed)]
    if len(listed) < 3:
        run.unknown_call(site, f"the arguments of `{name}` are not understood")
    elif is_store:
        size = None if "tensor" in name else listed[2].term
        run.effects.append(BulkCopy(*run.here(site.span), True, addresses[1 if size else -1], addresses[:1], size=size))
    else:
        is_plain = "tensor" not in name and len(listed) > 3
        to_others = None if name.endswith("_to_shared") or len(listed) == 4 else ANY_BLOCK
        size, _, blocks = [*(each.term for each in listed[2:]), None][:3] if is_plain else (None, None, to_others)
        barriers = addresses[3:4] if name.endswith(("bulk", "tensor")) else addresses[-1:]
        run.effects.append(BulkCopy(*run.here(site.span), False, addresses[0], addresses[1:2], barriers, size, blocks))
    return NOTHING


def _with(run: Machine, site: CallSite) -> Value | None:
    """`tma.with(barrier, mask)` hands an mbarrier to TMA. A tensor map may come before it."""
    if site.receiver and not site.candidates:
        operands = [*map(address_of, site.arguments)]
        blocks = None if operands[1:2] in ([], [ZERO]) else ANY_BLOCK
        run.effects.append(BulkCopy(*run.here(site.span), False, None, operands[:1], operands[:2], blocks=blocks))
    return None


def _copy(run: Machine, site: CallSite) -> Value | None:
    """CuTe's `copy`. A TMA atom is known by its type, or else by what the code calls it."""
    given = site.arguments
    if site.candidates or len(given) < 2 or (site.receiver and not site.qualifier):
        return None
    if atom := name_of(site.owner) if site.owner else "".join(site.qualifier[-1:]).replace("cute", ""):
        _of_atom(run, site, atom)
        return NOTHING
    source, to = given[-2].term, given[-1].term
    spelled = site.spans[0].text.lower() if len(given) == 3 else ""
    if queue := _of_tensor_memory(given[0].term, to):
        run.effects.append(Issue(*run.here(site.span), queue))
    elif "tma" in spelled or "bulk" in spelled or ".with(" in spelled:
        is_load = ".with(" in spelled and "store" not in spelled and "reduce" not in spelled
        is_load = buffers.is_in("shared", to) or (is_load and not buffers.is_in("shared", source))
        shared, remote = (to, source) if is_load else (source, to)
        run.effects.append(BulkCopy(*run.here(site.span), not is_load, shared, [remote]))
    else:
        _read(run, site.span, source)
        run.effects.append(Access(*run.here(site.span), True, to, ZERO, None, to, source))
    return NOTHING


def _read(run: Machine, span: Span, view: Term) -> int | None:
    is_memory = any(each.is_tensor and each.space in ("shared", "global") for each in buffers.views(view))
    return _touch(run, span, view, False).order if is_memory else None


def _of_atom(run: Machine, site: CallSite, atom: str) -> None:
    """`Atom::copy`, on addresses and registers."""
    given = [*map(address_of, site.arguments)]
    is_plain = "BULK_COPY" in atom
    blocks = ANY_BLOCK if "MULTICAST" in atom or "2SM" in atom else None
    size = site.arguments[-1].term if is_plain and len(given) == 3 + ("G2S" in atom) else None
    if _LOAD_ATOM.search(atom):
        shared = next((each for each in given[2:] if buffers.is_in("shared", each)), None)
        run.effects.append(BulkCopy(*run.here(site.span), False, shared, given[:1], given[1:2], size, blocks))
    elif _STORE_ATOM.search(atom):
        run.effects.append(BulkCopy(*run.here(site.span), True, given[not is_plain], [given[is_plain]], size=size))
    elif "TMEM_LOAD" in atom or "TMEM_STORE" in atom:
        run.effects.append(Issue(*run.here(site.span), "tcgen05.ld" if "LOAD" in atom else "tcgen05.st"))
    elif "CP_ASYNC" in atom:
        async_copy(run, site.span, given[1], given[0], layout.size_of(run, site.arguments[1].type))
    elif matrix := _MATRIX_ATOM.search(atom):
        has_all_rows = (matrix[1], matrix[3]) in (("4", "N"), ("8", "T"))  # else some lanes' addresses are not used
        is_store = matrix[2] == "ST"
        _touch(run, site.span, given[-1 if is_store else 0], is_store, Const(16) if has_all_rows else None, "matrix")


def _of_tensor_memory(tiled_copy: Term, to: Term) -> Queue | None:
    """By the atom that `make_tmem_copy` was given, or else by which side is in registers."""
    if not isinstance(tiled_copy, Symbol) or tiled_copy.name != "make_tmem_copy()" or not tiled_copy.inputs:
        return None
    atom = " ".join(name_of(each) for each in (tiled_copy.inputs[0], *tiled_copy.inputs[0].symbols))
    if "TMEM_LOAD" in atom or "TMEM_STORE" in atom:
        return "tcgen05.ld" if "TMEM_LOAD" in atom else "tcgen05.st"
    return "tcgen05.ld" if any(each.name == _REGISTERS for each in dependencies(to)) else None


_REGISTERS = "make_tensor_like()"


def _make_tensor(run: Machine, site: CallSite) -> Value | None:
    """`make_tensor<T>(shape)` owns its elements, and is no view of the tensor whose shape it has."""
    if not site.template or site.candidates:
        return None
    return Value(run.opaque("registers", _REGISTERS, *(each.term for each in (*site.arguments, *site.template))))


def _element(run: Machine, site: CallSite) -> Value | None:
    """`tensor(i, j)`. With a `_` it is a slice, and reads nothing."""
    if site.receiver is None or site.candidates or any(library.is_whole_mode(each.term) for each in site.arguments):
        return None
    element = unfollowed.result_of(run, site)
    if any(each.term.op == "with" for each in site.arguments):
        return None
    is_shared = buffers.is_in("shared", element)  # the view need not be CuTe's
    load = _touch(run, site.span, element, False).order if is_shared else _read(run, site.span, element)
    return None if load is None else Value(element, load=load)


def _fill(run: Machine, site: CallSite) -> Value | None:
    if len(site.arguments) not in (1, 2) or site.receiver or site.candidates:
        return None
    _touch(run, site.span, site.arguments[0].term, True)
    unfollowed.forget_pointees(run, site.arguments[0], [each.term for each in site.arguments])
    return NOTHING


def _through_pointer(is_store: bool, manner: Manner) -> Handler:
    def handle(run: Machine, site: CallSite) -> None:
        for pointer in site.arguments[:1] if run.is_device and not site.receiver else ():
            size = layout.size_of(run, types.element_of(pointer.type) or types.UNKNOWN)
            if pointer.term.op != "address":
                _touch(run, site.span, pointer.term, is_store, size, manner)

    return handle


def _bytes(run: Machine, site: CallSite) -> None:
    """`memcpy` and its kin. What they do to local variables is the evaluator's."""
    if run.is_device and len(site.arguments) == 3 and not site.receiver:
        to, source, size = (each.term for each in site.arguments)
        if not site.name.endswith("set") and buffers.is_in("shared", source):
            _touch(run, site.span, source, False, size)
        if buffers.is_in("shared", to):
            copied = run.opaque("bytes", "(…)", source, *unfollowed.own_behind(run, site.arguments[1:2]))
            stored = source if site.name.endswith("set") else copied
            run.effects.append(Access(*run.here(site.span), True, to, ZERO, size, to, stored))


def _two_results(run: Machine, site: CallSite) -> None:
    """`sincos` and its kin store through the pointers after their first argument."""
    for pointer in site.arguments[1:] if run.is_device else ():
        if buffers.is_in("shared", pointer.term):
            size = layout.size_of(run, types.element_of(pointer.type) or types.FLOAT)
            _touch(run, site.span, pointer.term, True, size)


def _gemm(run: Machine, site: CallSite) -> None:
    """CuTe's. Only after a `warpgroup_arrive` is it known to be a `wgmma`. Others read their operands at once."""
    last = next((each for each in reversed(run.effects[-_NEAR:]) if isinstance(each, Issue | Commit)), None)
    if len(site.arguments) == 4 and isinstance(last, Issue) and last.queue == "wgmma":
        run.effects.append(Issue(*run.here(site.span), "wgmma", [each.term for each in site.arguments[1:3]]))
    elif not (site.candidates or site.receiver):
        for operand in (each.term for each in site.arguments[-3:-1] if buffers.is_in("shared", each.term)):
            _read(run, site.span, operand)


_NEAR = 60  # effects


def _issue(queue: Queue) -> Handler:
    def handle(run: Machine, site: CallSite) -> Value:
        run.effects.append(Issue(*run.here(site.span), queue))
        return NOTHING

    return handle


def _commit(queue: Queue) -> Handler:
    def handle(run: Machine, site: CallSite) -> Value:
        run.effects.append(Commit(*run.here(site.span), queue))
        return NOTHING

    return handle


def _shared_address(run: Machine, site: CallSite) -> Value | None:
    """Its overloads differ only in `const`, and one calls the other."""
    return library.function("cast_smem_ptr_to_uint", [], site.arguments)


def _number(given: Value) -> Term:
    """libcu++ takes a constant as an `n32_t<N>`. Without its headers, `n32_t<N>()` looks like a call."""
    if isinstance(given.term, Symbol) and name_of(given.term) == "n32_t" and given.term.inputs:
        return given.term.inputs[0]
    return given.type.args[0] if given.type.key == "n32_t" else given.term


def _drain(queue: Queue) -> Handler:
    def handle(run: Machine, site: CallSite) -> Value:
        given = [*(site.template or []), *site.arguments][:1]
        count = next(map(_number, given), None)
        is_for_all = count is ZERO and site.name == "cp_async_wait"  # CUTLASS and CuTe make it a `wait_all`
        run.effects.append(Drain(*run.here(site.span), queue, None if is_for_all else count))
        return NOTHING

    return handle


def _allocator(run: Machine, site: CallSite) -> Value | None:
    """The methods of CuTe's two classes, and libcu++'s functions."""
    names = [name_of(site.owner), *(name_of(each.term) for each in site.arguments[:1])]
    if not site.name.startswith("tcgen05") and names[0] not in ("Allocator1Sm", "Allocator2Sm"):
        return None
    is_for_a_pair = "Allocator2Sm" in names or "cta_group_2" in names
    is_free = site.name in ("free", "tcgen05_dealloc")
    run.effects.append(TensorMemory(*run.here(site.span), "free" if is_free else "allocate", is_for_a_pair))
    return NOTHING


def _map_update(run: Machine, site: CallSite) -> Value:
    given = [each for each in site.arguments if not mbarriers.is_tag(each)]
    is_released = "_cp_fence" in site.name
    is_local = not is_released and any(name_of(each.term) == "space_shared" for each in site.arguments)
    if given and not is_local:
        run.effects.append(MapUpdate(*run.here(site.span), given[0].term, is_released))
    return NOTHING


FUNCTIONS: dict[str, Handler] = {
    r"cp_(?:reduce_)?async_bulk(?:\w*_(?:shared_to_global|global_to_shared)|_tensor)?|memcpy_async_tx": _bulk_copy,
    r"cutlass_get_smem_pointer": _shared_address,
    r"with": _with,
    r"copy|copy_if|copy_aligned": _copy,
    r"fill|clear": _fill,
    r"make_tensor": _make_tensor,
    r"operator\(\)": _element,
    r"gemm": _gemm,
    r"atomic(?:Add|Sub|Exch|Min|Max|Inc|Dec|CAS|And|Or|Xor)(?:_block)?": _through_pointer(True, "atomic"),
    r"__ld(?:g|ca|cg|cs|cv|lu)": _through_pointer(False, "plain"),
    r"(?:__builtin_)?mem(?:cpy|move|set)": _bytes,
    r"(?:__)?sincos(?:pi)?f?|modff?|frexpf?": _two_results,
    r"__pipeline_memcpy_async": _pipeline_copy,
    r"warpgroup_arrive": _issue("wgmma"),
    r"tcgen05_ld_\w+": _issue("tcgen05.ld"),
    r"tcgen05_st_\w+": _issue("tcgen05.st"),
    r"cp_async_fence|__pipeline_commit": _commit("cp.async"),
    r"tma_store_arrive|tma_desc_commit_group|cp_async_bulk_commit_group": _commit("bulk"),
    r"warpgroup_commit_batch": _commit("wgmma"),
    r"cp_async_wait|__pipeline_wait_prior": _drain("cp.async"),
    r"tma_store_wait|tma_desc_wait_group|cp_async_bulk_wait_group(?:_read)?": _drain("bulk"),
    r"warpgroup_wait": _drain("wgmma"),
    r"fence_view_async_tmem_load|tcgen05_wait_ld": _drain("tcgen05.ld"),
    r"fence_view_async_tmem_store|tcgen05_wait_st": _drain("tcgen05.st"),
    r"allocate|free|tcgen05_(?:de)?alloc": _allocator,
    r"tma_descriptor_(?:cp_fence_release|replace_addr_in_global_mem)": _map_update,
    r"tensormap_(?:cp_fenceproxy|replace_\w+)": _map_update,
}
