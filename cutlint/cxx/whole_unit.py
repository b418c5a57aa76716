"""`--deep`: what libclang knows about a file's code after it has parsed whole translation units."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Iterator
from typing import Any, NamedTuple

from cutlint.cxx import clang, names
from cutlint.cxx.clang import Instance
from cutlint.cxx.frames import Expression, Frame
from cutlint.project.compile_commands import Command
from cutlint.syntax import nodes
from cutlint.syntax.prepass import blank
from cutlint.syntax.source import Source, remembered

_MOST_UNITS = 4
_LAUNCH = re.compile(rb"<<<[^;]{1,2000}?>>>(?=\s*\()")
_PRELUDE = os.path.join(os.sep, "cutlint-prelude.h")
_PRELUDE_TEXT = b"""
#define __host__
#define __device__
#define __global__
#define __shared__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#if __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>
#include <device_launch_parameters.h>
#else
extern const struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;
#endif
"""


class Knowledge(NamedTuple):
    """The instances of a file's functions, or why there are none to trust."""

    instances: list[Instance]
    obstacle: str = ""


def instantiated(place: Expression) -> tuple[list[Frame], str]:
    """The place's function, once for each instance of it, with libclang's constants and overloads filled in."""
    function, source = place.frame.function, place.frame.source
    instances, obstacle = _knowledge(source)
    if function is None or obstacle:
        return [], obstacle or "it is not inside a function"
    frames = []
    for instance in instances:
        if function.name_node.start_byte in instance.functions:
            frame = None
            for outer in reversed(list(place.frame.outward())):
                frame = Frame(outer.source, outer.block, outer.owner, frame, outer.site, known=instance)
            frames += [frame] if frame else []
    return frames, "" if frames else "no translation unit instantiates it"


@remembered
def _knowledge(source: Source) -> Knowledge:
    instances: list[Instance] = []
    for unit, command in source.surroundings.units_with(source)[:_MOST_UNITS]:
        parsed = parse(unit, command)
        problems = clang.errors(parsed)
        missing = [
            found[1] for problem in problems if (found := re.fullmatch(r"'(.*)' file not found.*", problem.message))
        ]
        if missing:
            return Knowledge([], f"these headers were not found: {', '.join(sorted(set(missing)))}")
        harmful = next((problem for problem in problems if _may_change_a_constant(problem, unit)), None)
        if harmful:
            return Knowledge([], f"libclang stops at {os.path.basename(harmful.path)}: {harmful.message}")
        instances += clang.instances(parsed, source.path, {each.path for each in source.surroundings.visible(unit)})
    return Knowledge(instances)


def parse(unit: Source, command: Command) -> Any:
    """Parse a unit as C++, without its launch brackets: libclang's wheel lacks the headers that CUDA mode needs."""
    launching = [each for each in unit.surroundings.visible(unit) if b"<<<" in each.raw]
    files = [(each.path, _LAUNCH.sub(lambda launch: blank(launch[0]), each.raw)) for each in launching]
    return clang.parse_unit(unit.path, list(_arguments(command)), [*files, (_PRELUDE, _PRELUDE_TEXT)])


def _may_change_a_constant(problem: clang.Problem, unit: Source) -> bool:
    """CUDA's intrinsics give errors in function bodies, which are harmless. One in an enum makes up its values."""
    home = next((each for each in unit.surroundings.visible(unit) if each.path == problem.path), None)
    found = names.expression_at(home, problem.offset, problem.offset + 1) if home else None
    return found is not None and nodes.enclosing(found.node, ["enumerator_list"]) is not None


def _arguments(command: Command) -> Iterator[str]:
    yield from (
        "-xc++",
        f"-std=c++{command.standard}",
        "-w",
        "-ferror-limit=0",
        "-fno-spell-checking",
        "-include",
        _PRELUDE,
    )
    # Without a compiler version and an architecture, CUTLASS compiles its barriers out.
    yield from (
        "-D__CUDACC_VER_MAJOR__=13",
        "-D__CUDACC_VER_MINOR__=0",
        f"-D__CUDA_ARCH__={command.architecture or 90}0",
    )
    yield from (f"-D{name}={value}" for name, value in command.defines)
    yield from (f"-I{folder}" for folder in command.include_paths)
    nvcc = shutil.which(command.compiler if "nvcc" in command.compiler else "nvcc")
    homes = [
        os.path.dirname(os.path.dirname(os.path.realpath(nvcc))) if nvcc else "",
        os.environ.get("CUDA_HOME", ""),
        "/usr/local/cuda",
    ]
    toolkit = [home for home in homes if home and os.path.isfile(os.path.join(home, "include", "cuda_runtime.h"))][:1]
    for folder in [os.path.join(home, *parts) for home in toolkit for parts in (["include"], ["include", "cccl"])]:
        yield from ("-isystem", folder)
    for folder in sorted(glob.glob("/usr/lib/gcc/*/*/include"))[-1:]:  # stddef.h belongs to the host compiler
        yield from ("-idirafter", folder)
