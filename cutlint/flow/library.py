"""What the names and the integer helpers of CUDA, CuTe, CUTLASS and the standard library mean.

CuTe is never entered: its layout algebra is template metaprogramming, which only a compiler gets right.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial, reduce

from cutlint.cxx import types
from cutlint.flow import geometry, traits
from cutlint.flow.store import Ref, Value
from cutlint.flow.tree import QUALIFIED
from cutlint.values import terms
from cutlint.values.terms import FALSE, ONE, TRUE, UNSET, Const, Symbol, Term, apply, member, record, select, tuple_of
from cutlint.values.witness import is_fixed

_VARIABLES = {
    "threadIdx": Value(record(geometry.THREAD), types.DIM3),
    "blockIdx": Value(record(geometry.BLOCK), types.DIM3),
    "blockDim": Value(record(geometry.BLOCK_SIZE), types.DIM3),
    "gridDim": Value(record(geometry.GRID_SIZE), types.DIM3),
    "warpSize": Value(Const(geometry.WARP), types.INT),
    "Sm100MmaPeerBitMask": Value(Const(0xFFFFFFFF ^ 1 << geometry.RANK_SHIFT), types.UNSIGNED),
    **dict.fromkeys(["INT_MAX", "INT32_MAX"], Value(Const(2**31 - 1), types.INT)),
    **dict.fromkeys(["UINT_MAX", "UINT32_MAX"], Value(Const(2**32 - 1), types.UNSIGNED)),
    "NULL": Value(FALSE, types.pointer(types.VOID)),
    **dict.fromkeys(["cudaStreamDefault", "CU_STREAM_DEFAULT"], Value(FALSE, types.INT)),
}
_CONSTANT = re.compile(r"_(\d{1,9})")
_TUPLES = ("Shape", "Stride", "Tile", "tuple", "pair")
DIVIDERS = ("FastDivmod", "FastDivmodU64", "FastDivmodU64Pow2")
COORDINATES = {"GemmCoord": ("m", "n", "k"), "MatrixCoord": ("row", "column")}
_UNQUALIFIED = ("remove_cv", "remove_cvref", "remove_reference", "remove_const", "remove_volatile", "decay")
_WARPGROUP_MMA = re.compile(r"(?:SM90|MMA)_64x\d+x\d+_\w+|[rs]s_op_selector")
_WARP_MMA = re.compile(r"SM(?:75|80|89|90|120)_(?:16|8)x8x\d+_\w+")


def constant_type(value: Term) -> Term:
    """CuTe's `Int<value>`, or `std::integral_constant`."""
    return Term("library", (value,), "Int")


def _type(term: Term) -> Value:
    return Value(term, types.TYPE)


def _identity(of: Term) -> Value:
    """A trait whose member `type` is this one."""
    return _type(Term("library", (of,), "type_identity"))


_TEMPLATES: dict[tuple[str, int], Callable[..., Value]] = {
    **{(name, 1): lambda value: _type(constant_type(value)) for name in ("Int", "C", "bool_constant")},
    **{(name, 1): _identity for name in _UNQUALIFIED},
    **{(f"{name}_t", 1): _type for name in _UNQUALIFIED},
    ("MMA_Atom", 1): _type,
    **{(name, 0): lambda name=name: _type(Term("library", key=name)) for name in ("dim3", *DIVIDERS, *COORDINATES)},
    ("true_type", 0): lambda: _type(constant_type(TRUE)),
    ("false_type", 0): lambda: _type(constant_type(FALSE)),
    ("integral_constant", 2): lambda _, value: _type(constant_type(value)),
    ("conditional_t", 3): lambda *given: _type(select(*given)),
    ("conditional", 3): lambda *given: _identity(select(*given)),
    **{("enable_if_t", count): lambda *given: _type(traits.enable_if(*given)) for count in (1, 2)},
    **{("enable_if", count): lambda *given: _identity(traits.enable_if(*given)) for count in (1, 2)},
    ("is_same_v", 2): lambda *given: Value(traits.is_same(*given), types.BOOL),
    ("is_same", 2): lambda *given: _type(constant_type(traits.is_same(*given))),
    (f"is_same_v{QUALIFIED}", 2): lambda *given: Value(traits.is_same_qualified(*given), types.BOOL),
    (f"is_same{QUALIFIED}", 2): lambda *given: _type(constant_type(traits.is_same_qualified(*given))),
    ("sizeof_bits_v", 1): lambda of: Value(traits.bits_of(of), types.INT),
    ("sizeof_bits", 1): lambda of: _type(constant_type(traits.bits_of(of))),
}


def named(name: str, given: list[Term]) -> Value | None:
    """A library's variable, type or trait."""
    if known := _TEMPLATES.get((name, len(given))):
        return known(*given)
    if name in _TUPLES and given:
        return _type(Term("library", tuple(given), "tuple"))
    if name[:1] == "_" and (number := _CONSTANT.fullmatch(name)):
        return _type(constant_type(Const(int(number[1]))))
    plain = types.builtin(name)
    return _type(plain) if plain else _VARIABLES.get(name)


def member_of(of: Term, name: str) -> Value | None:
    if (of.key, name) == ("Int", "value"):
        return Value(of.args[0], types.INT)
    return _type(of.args[0]) if (of.key, name) == ("type_identity", "type") else None


def limit_of(owner: Term, name: str) -> Value | None:
    """`std::numeric_limits<T>::max()`, for an integer."""
    is_limit = (getattr(owner.key, "name", owner.key), name) == ("numeric_limits", "max") and len(owner.args) == 1
    integer = types.integer_of(owner.args[0]) if is_limit else None
    return Value(Const(int(integer.values.high)), owner.args[0]) if integer else None


def static_value(of: Term) -> Term | None:
    """The value of `T{}`, if the type says it all."""
    if of.op == "select":
        yes, no = static_value(of.args[1]), static_value(of.args[2])
        return select(of.args[0], yes, no) if yes and no else None
    if isinstance(of, Symbol):
        return of if of.origin == "template" else None
    if of.op != "library" or not of.args:
        return None
    if of.key == "Int":
        return of.args[0]
    if of.key == "TiledMMA":
        threads, layout = _mma_threads(of.args[0]), static_value(of.args[1]) if len(of.args) > 1 else ONE
        return record({"shape": apply("*", threads, size_of(layout))}) if threads and layout else None
    parts = [static_value(each) for each in (of.args if of.key == "tuple" else of.args[:1])]
    if of.key not in ("tuple", "Layout") or None in parts:
        return None
    known = [part for part in parts if part]
    return tuple_of(*known) if of.key == "tuple" else record({"shape": known[0]})


def _mma_threads(atom: Term) -> Term | None:
    if atom.op == "select":
        yes, no = _mma_threads(atom.args[1]), _mma_threads(atom.args[2])
        return select(atom.args[0], yes, no) if yes and no else None
    name = atom.key if atom.op == "library" else atom.name.rpartition("::")[2] if isinstance(atom, Symbol) else ""
    warps = 4 if _WARPGROUP_MMA.fullmatch(name) else 1 if _WARP_MMA.fullmatch(name) else 0
    return Const(warps * geometry.WARP) if warps else None


def size_of(term: Term) -> Term:
    """CuTe's `size`."""
    if term.op == "select":
        return select(term.args[0], size_of(term.args[1]), size_of(term.args[2]))
    if term.op == "with" and term.key == "shape":
        return size_of(term.args[1])
    if parts := terms.components(term):
        return reduce(partial(apply, "*"), map(_mode_size, parts))
    return terms.as_symbol(term).part("size()") if isinstance(term, Symbol) or term.op == "with" else term


def _mode_size(term: Term) -> Term:
    """A mode that is not known is taken to be a number, as `get` takes it."""
    return term if isinstance(term, Symbol) and not getattr(term.key, "is_type", False) else size_of(term)


def is_whole_mode(coordinate: Term) -> bool:
    """Whether it is CuTe's `_`."""
    return isinstance(coordinate, Symbol) and coordinate.name.rpartition("::")[2] == "_"


def _ceil_div(a: Term, b: Term) -> Term:
    return apply("/", apply("-", apply("+", a, b), ONE), b)


def round_up(a: Term, b: Term) -> Term:
    return apply("*", _ceil_div(a, b), b)


def dim3(*parts: Term) -> Term:
    return tuple_of(*[*parts, ONE, ONE, ONE][:3])


_ARITHMETIC: dict[tuple[str, int], Callable[..., Term]] = {
    **{(name, 2): _ceil_div for name in ("ceil_div", "ceil_divide")},
    **{(name, 2): round_up for name in ("round_up", "round_nearest")},
    **{(name, 2): lambda a, b: apply("min", a, b) for name in ("min", "const_min", "fast_min")},
    **{(name, 2): lambda a, b: apply("max", a, b) for name in ("max", "const_max", "fast_max")},
    **{(name, 0): lambda: geometry.WARP_INDEX for name in ("canonical_warp_idx", "canonical_warp_idx_sync")},
    ("gcd", 2): lambda a, b: apply("gcd", a, b),
    **{(name, 0): lambda: geometry.LANE for name in ("canonical_lane_idx", "LaneId", "get_sreg_laneid")},
    ("canonical_warp_group_idx", 0): lambda: apply("/", geometry.THREAD["x"], Const(4 * geometry.WARP)),
    ("block_rank_in_cluster", 0): lambda: geometry.RANK,
    ("block_id_in_cluster", 0): lambda: record(geometry.CLUSTER_INDEX),
}
_MAKERS = ("make_shape", "make_tuple", "make_coord", "make_stride", "make_pair")
_SELECTORS = ("get", "shape", "size")
_IDENTITIES = ("move", "forward", "to_gemm_coord", "aligned_size_t", "__builtin_expect", "__cvta_generic_to_shared")
_OTHERS = (
    "ceil",
    "ceilf",
    "conditional_return",
    "make_tiled_mma",
    "cast_smem_ptr_to_uint",
    "ss_op_selector",
    "rs_op_selector",
)
NAMES = frozenset(
    [name for name, _ in (*_TEMPLATES, *_ARITHMETIC)]
    + [*_TUPLES, *_MAKERS, *_SELECTORS, *_IDENTITIES, *_OTHERS, *types.BUILTIN_SIZES, "Layout", "Tensor"]
)


def function(name: str, template: list[Term], given: list[Value]) -> Value | None:
    """The value of a call to a library function, if it is one."""
    if name not in NAMES:
        return None
    if known := _ARITHMETIC.get((name, len(given))):
        return _arithmetic(known, given, template[0] if template else None)
    if name in _MAKERS:
        return Value(tuple_of(*(each.term for each in given)), Term("library", tuple(e.type for e in given), "tuple"))
    if name.endswith("_op_selector"):
        return Value(UNSET, Term("library", key=name))
    if not given:
        return None
    if name in _SELECTORS and len(given) == 1:
        return _selected(name, template, given[0])
    if name == "conditional_return" and len(template) == 1 and len(given) == 2:
        return Value(
            select(template[0], given[0].term, given[1].term), select(template[0], given[0].type, given[1].type)
        )
    if name == "make_tiled_mma":
        of = Term("library", tuple(each.type for each in given[:2]), "TiledMMA")
        return Value(threads, of) if (threads := static_value(of)) else None
    if name in ("__cvta_generic_to_shared", "cast_smem_ptr_to_uint"):
        return Value(given[0].term, types.UNSIGNED)
    if name in ("ceil", "ceilf"):  # an integer division has already rounded down
        return given[0] if types.integer_of(given[0].type) else None
    return given[0] if name in _IDENTITIES else None


def _arithmetic(compute: Callable[..., Term], given: list[Value], named: Term | None) -> Value | None:
    """`named` is the type in `min<T>(a, b)`."""
    if any(each.type.op == "builtin" or each.term.op == "with" for each in given):
        return None
    stated = named.key if named and named.op == "integer" else None
    integers = [integer for each in given if (integer := types.integer_of(each.type) or stated)]
    if len(integers) < len(given) or all(each.type.key == "Int" for each in given):
        term = compute(*(each.term for each in given))
        return Value(
            term, types.INT if not given else constant_type(term) if len(integers) == len(given) else types.UNKNOWN
        )
    of = named if named and stated else types.common(integers[0], integers[-1])
    operands = [types.converted(each.term, of.key, own) for each, own in zip(given, integers, strict=True)]
    return Value(compute(*(types.exact(each, of.key) for each in operands)), of)


def _selected(name: str, positions: list[Term], whole: Value) -> Value | None:
    term, of, place = whole.term, whole.type, whole.place if isinstance(whole.place, Ref) else None
    if name != "get" and term.op == "with" and term.key == "shape":
        term, of = term.args[1], types.UNKNOWN
    for position in positions:
        if not isinstance(position, Const):
            return None
        term, place = member(term, str(position.value)), place and place.part(str(position.value))
        of = of.args[position.value] if of.key == "tuple" and 0 <= position.value < len(of.args) else types.UNKNOWN
    if term is UNSET:
        return None
    if name != "size":
        return Value(term, of, place if name == "get" else None)
    term = _mode_size(term) if positions or types.integer_of(of) else size_of(term)
    return Value(term, constant_type(term) if is_fixed(term) else types.INT)
