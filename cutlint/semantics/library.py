"""What the integer helpers of CUDA, CuTe, CUTLASS and the standard library compute."""

from __future__ import annotations

import re
from collections.abc import Callable

from cutlint.values.terms import ONE, Const, Symbol, Term, apply, member, record, select, with_member

MAX_THREADS = 1024
THREAD = {axis: Symbol("thread", axis, f"threadIdx.{axis}", None, 0, MAX_THREADS - 1) for axis in "xyz"}
BLOCK = {axis: Symbol("launch", ("block", axis), f"blockIdx.{axis}", None, 0) for axis in "xyz"}
BLOCK_SIZE = {axis: Symbol("launch", ("size", axis), f"blockDim.{axis}", None, 1, MAX_THREADS) for axis in "xyz"}
GRID_SIZE = {axis: Symbol("launch", ("grid", axis), f"gridDim.{axis}", None, 1) for axis in "xyz"}
VARIABLES: dict[str, Term] = {
    "threadIdx": record(THREAD),
    "blockIdx": record(BLOCK),
    "blockDim": record(BLOCK_SIZE),
    "gridDim": record(GRID_SIZE),
    "warpSize": Const(32),
}
_WARP, _LANE = apply("/", THREAD["x"], Const(32)), apply("%", THREAD["x"], Const(32))
_SPECIAL_REGISTERS: dict[str, Term] = {"laneid": _LANE, **{f"tid.{axis}": THREAD[axis] for axis in "xyz"}}
_COORDINATES = {"m": "0", "n": "1", "k": "2"}


def _ceil_div(a: Term, b: Term) -> Term:
    return apply("/", apply("-", apply("+", a, b), ONE), b)


def _round_up(a: Term, b: Term) -> Term:
    return apply("*", _ceil_div(a, b), b)


def tuple_of(*parts: Term) -> Term:
    return record({str(position): part for position, part in enumerate(parts)})


def dim3(*parts: Term) -> Term:
    """A launch extent, from its components, from a braced list or from another extent."""
    if len(parts) == 1 and parts[0].op == "select":
        condition, yes, no = parts[0].args
        return select(condition, dim3(yes), dim3(no))
    if len(parts) == 1 and parts[0].op == "with":
        return with_member(dim3(parts[0].args[0]), str(parts[0].key), parts[0].args[1])
    if len(parts) == 1 and isinstance(parts[0], Symbol) and parts[0].origin == "unknown":
        return tuple_of(ONE, ONE, ONE) if parts[0].key == "unset" else parts[0]
    return tuple_of(*[*parts, ONE, ONE, ONE][:3])


_FUNCTIONS: dict[tuple[str, int], Callable[..., Term]] = {
    **{(name, 2): _ceil_div for name in ("ceil_div", "ceil_divide")},
    **{(name, 2): _round_up for name in ("round_up", "round_nearest")},
    **{(name, 2): lambda a, b: apply("min", a, b) for name in ("min", "const_min", "fast_min")},
    **{(name, 2): lambda a, b: apply("max", a, b) for name in ("max", "const_max", "fast_max")},
    **{(name, 1): lambda shape: shape for name in ("size", "shape", "to_gemm_coord", "move")},
    **{
        (name, 1): lambda divisor: record({"divisor": divisor})
        for name in ("FastDivmod", "FastDivmodU64", "FastDivmodU64Pow2")
    },
    **{
        (name, count): tuple_of
        for name in ("make_shape", "make_tuple", "make_coord", "GemmCoord")
        for count in (2, 3, 4)
    },
    ("gcd", 2): lambda a, b: apply("gcd", a, b),
    ("canonical_lane_idx", 0): lambda: _LANE,
    ("canonical_warp_idx", 0): lambda: _WARP,
    ("canonical_warp_idx_sync", 0): lambda: _WARP,
    ("canonical_warp_group_idx", 0): lambda: apply("/", THREAD["x"], Const(128)),
}
FUNCTION_NAMES = frozenset(name for name, _ in _FUNCTIONS) | {"get"}


def function(name: str, template: list[Term], given: list[Term]) -> Term | None:
    """The value of a call to a library function, if it is one."""
    if name in ("get", "shape", "size") and template and len(given) == 1:
        selected = given[0]
        for position in template:
            if not isinstance(position, Const):
                return None
            selected = member(selected, str(position.value))
        return selected
    known = _FUNCTIONS.get((name, len(given)))
    return known(*given) if known else None


def method(receiver: Term, name: str, given: list[Term]) -> Term | None:
    """The value of a call to a method of `GemmCoord` or `FastDivmod`."""
    if name in _COORDINATES and not given:
        return member(receiver, _COORDINATES[name])
    if name in ("divide", "div") and len(given) == 1:
        return apply("/", given[0], member(receiver, "divisor"))
    return None


def special_register(instruction: str) -> Term | None:
    """What inline PTX such as `mov.u32 %0, %laneid;` puts into its output."""
    read = re.fullmatch(r"\s*mov\.[usb]32\s+%0\s*,\s*%+([\w.]+)\s*;\s*", instruction)
    return _SPECIAL_REGISTERS.get(read[1]) if read else None


def is_broadcast(instruction: str) -> bool:
    """Whether inline PTX gives its output the value that its input has in one lane, as `__shfl_sync` does."""
    return bool(re.fullmatch(r"\s*shfl\.sync\.idx\.b32\s+%0\s*,\s*%1\s*,[^;]*;\s*", instruction))
