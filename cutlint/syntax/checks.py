"""Which macros are checks: `assert`, its well-known relatives, and a project's own."""

from __future__ import annotations

import re

from cutlint.syntax.directives import Macro
from cutlint.syntax.source import Source, remembered

_WELL_KNOWN = re.compile(
    r"(?:static_|_Static_)?assert|CUTLASS_ASSERT|CUTE_STATIC_ASSERT(?:_V)?|D?I?CHECK|TVM_FFI_I?CHECK|NVTE_CHECK"
    r"|(?:STD_)?TORCH_CHECK(?:_VALUE|_INDEX)?|TORCH_INTERNAL_ASSERT|AT_ASSERTM?|CUDA_KERNEL_ASSERT(?:_MSG)?"
    r"|FLASHINFER_CHECK|TLLM_CHECK(?:_WITH_INFO|_DEBUG)?|DG_(?:HOST|DEVICE|STATIC)_ASSERT|ORT_ENFORCE|CAFFE_ENFORCE"
    r"|REQUIRE|[A-Z]+_EXPECTS"
)
_MOST_FORWARDS = 4  # from one macro to the next
_LIKELY = re.compile(r"\w*(?:ASSERT|CHECK|ENFORCE|REQUIRE)(?:_MSG)?")
RELATIONS = {"_GE": ">=", "_GT": ">", "_LE": "<=", "_LT": "<", "_EQ": "==", "_NE": "!="}
_FAILS = re.compile(r"(?i)throw|abort|exit|trap|assert|error|fail|fatal|terminate|panic|brkpt|return")


def is_check(source: Source, name: str) -> bool | None:
    """True for a check, False for what is only named like one, None for anything else."""
    return _is_check(source, name, _MOST_FORWARDS)


@remembered
def _is_check(source: Source, name: str, depth: int) -> bool | None:
    stem = name[:-3] if name[-3:] in RELATIONS else name
    if _WELL_KNOWN.fullmatch(stem) or name in source.surroundings.assert_macros:
        return True
    defined = source.macros(name)
    if stem == name and depth and any(_checks_first_argument(source, macro, depth) for macro in defined):
        return True
    return False if _LIKELY.fullmatch(stem) and (not defined or stem != name) else None


def _checks_first_argument(source: Source, macro: Macro, depth: int) -> bool:
    if not macro.parameters:
        return macro.parameters is None and macro.body == "assert"
    first = "__VA_ARGS__" if macro.parameters[0] == "..." else macro.parameters[0]
    body = re.sub(r"\s+", " ", macro.body)
    wrapped = rf"(?:\w*(?:likely|LIKELY|__builtin_expect|static_cast<bool>|bool) ?)?[( ]*{first}\b ?"
    tests = (
        rf"if ?\( ?(?:\w+ ?\( ?)?\(?(?:!|not )[ (]*{wrapped}\)"  # if (!(x))
        rf"|^[( ]*(?:void\) ?\(*)?{wrapped}\)[) ]*(?:\?|\|\|)"  # (x) ? ... and (x) || ...
        rf"|if ?\({wrapped}\)+ ?(?:\{{ ?\}}|;) ?else"  # if (x) {} else
    )
    if re.search(tests, body) and _FAILS.search(body):
        return True
    forwarded = re.findall(rf"(\w+) ?\([( ]*{first}\b[) ]*(?:[,)]|&& ?[\w\"(#])", body)
    return any(
        name[-3:] not in RELATIONS and _is_check(source, name, depth - 1) for name in forwarded if name != macro.name
    )
