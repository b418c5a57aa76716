"""Words that decorate a declaration or a loop, and that the C++ grammar does not know."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from cutlint.syntax.directives import Macro

Macros = Callable[[str], list[Macro]]

_PLAIN = frozenset(
    b"__device__ __host__ __global__ __shared__ __constant__ __managed__ __forceinline__ __forceinline __inline__ "
    b"__noinline__ __restrict__ __restrict __grid_constant__".split()
)
_WITH_ARGUMENTS = frozenset(
    b"__launch_bounds__ __align__ __cluster_dims__ __maxnreg__ __attribute__ __declspec __pragma _Pragma "
    b"alignas".split()
)
# CUTLASS's own, for a project whose CUTLASS is not checked out.
_CUTLASS = re.compile(
    rb"CUT(?:E|LASS)_(?:HOST|DEVICE|HOST_DEVICE|HOST_RTC|GLOBAL|(?:PRAGMA_)?(?:NO_)?UNROLL|GEMM_LOOP|GRID_CONSTANT"
    rb"|LAMBDA_FUNC_INLINE|CONSTEXPR_IF_CXX17)"
)
_SPECIFIERS = frozenset(["inline", "static", "constexpr"])
_PARENTHESISED = re.compile(r"\(.*\)|\[\[.*\]\]|#\s*pragma.*", re.DOTALL)


def annotations_among(
    words: frozenset[bytes], macro_words: frozenset[bytes], macros: Macros
) -> Iterator[tuple[bytes, bool]]:
    """The annotations among a file's words, each with whether it takes arguments."""
    for word in sorted(macro_words | (_PLAIN | _WITH_ARGUMENTS) & words):
        if word in _PLAIN or _CUTLASS.fullmatch(word):
            yield word, False
        elif word in _WITH_ARGUMENTS:
            yield word, True
        elif (defined := macros(word.decode())) and _only_annotates(defined, macros, 4):
            yield word, defined[0].parameters is not None


def _only_annotates(defined: list[Macro], macros: Macros, depth: int) -> bool:
    if not depth or all(macro.parameters is not None and not macro.body for macro in defined):
        return False  # a function-like macro that expands to nothing is a disabled check or trace
    for macro in defined:
        if macro.body.startswith("("):
            return False
        for word in _PARENTHESISED.sub(" ", macro.body).split():
            known = word in _SPECIFIERS or word.encode() in _PLAIN or word.encode() in _WITH_ARGUMENTS
            if not known and not ((inner := macros(word)) and _only_annotates(inner, macros, depth - 1)):
                return False
    return True


def expanded(text: str, macros: Macros, depth: int = 4) -> str:
    """Annotations, followed by what the macros among them stand for."""
    bodies = [macro.body for word in re.findall(r"\w+", text) for macro in macros(word)] if depth else []
    return " ".join([text, *(expanded(body, macros, depth - 1) for body in bodies)])
