"""The value of an `#if`'s condition, as far as constants, the macros that are known and the platform settle it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from cutlint.values.terms import BINARY, NEGATED

Known = Mapping[str, str | None]  # a macro's body, or None if it is known to be undefined

_TOKEN = re.compile(r"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))|\w+|&&|\|\||[<>=!]=|<<|>>|\S")
_NUMBER = re.compile(r"(0x[0-9a-f]+|[1-9]\d{0,19}|0[0-7]*)([ul]*)")
_WORDS = {"true": "1", "false": "0", "and": "&&", "or": "||", "not": "!"}
_LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"]
_RANK = {op: rank for rank, ops in enumerate(_LEVELS) for op in ops.split()}
_MOST_TOKENS = 200
_PREDEFINED = ("__cplusplus", "__CUDACC__", "__NVCC__")
_OTHER_PLATFORM = re.compile(
    r"HIP(?:CC)?|ROCM|AMD(?:GCN)?|[CR]DNA\d?|gfx\d\w*|MUSA(?:CC)?|SYCL|OPENCL|INTELLISENSE|CLANGD|IDE|DOXYGEN"
)
_ARCHITECTURE = "__CUDA_ARCH__"
_OR_THIS_ONE = re.compile(r"CUDA(?:CC)?|NVIDIA|NVCC|OR|NO[NT]?|WITHOUT|DISABLED?")
_BEFORE_A_TRUTH = ("(", "!", "&&", "||")
_AFTER_A_TRUTH = re.compile(r"\s*(?:\Z|\)|&&|\|\||and\b|or\b)")


class _Number(NamedTuple):
    """The preprocessor computes in 64 bits."""

    value: int
    is_unsigned: bool = False


class _UnreadableError(Exception):
    pass


def holds(condition: str, known: Known) -> bool | None:
    """Whether a condition is true, or None: a macro that is not known may come from anywhere."""
    tokens = _expanded(condition, known, frozenset())
    return _holds(tuple(tokens)) if len(tokens) <= _MOST_TOKENS else None


@lru_cache(maxsize=1024)
def holds_on(condition: str, is_device: bool) -> bool | None:
    """The same for a condition that only tells device code from host code."""
    on_the_device = holds(condition, {_ARCHITECTURE: _ARCHITECTURE})  # defined, with a value that is not known
    return on_the_device if is_device or on_the_device is None else holds(condition, {_ARCHITECTURE: None})


def _expanded(text: str, known: Known, hidden: frozenset[str]) -> list[str]:
    tokens: list[str] = []
    for match in _TOKEN.finditer(text):
        word, asked = match[0], match[1] or match[2]
        if len(tokens) > _MOST_TOKENS or len(hidden) > _MOST_TOKENS:
            return ["?"] * (_MOST_TOKENS + 1)
        if asked in known:
            tokens.append(str(int(known[asked] is not None)))
        elif asked:
            tokens.append(_under_nvcc(asked) or asked)
        elif word in known and word not in hidden:
            tokens += ["0"] if (body := known[word]) is None else _expanded(body, known, hidden | {word})
        elif (is_defined := _under_nvcc(word)) and _is_a_truth(tokens, match):  # and not a version or a backend's id
            tokens.append(is_defined)
        else:
            tokens.append(_WORDS.get(word, word))
    return tokens


@lru_cache(maxsize=1024)
def _under_nvcc(macro: str) -> str:
    """Whether a macro is defined, as a digit, if its name tells. Other GPUs and editors have other primitives."""
    parts = macro.split("_")
    is_foreign = any(map(_OTHER_PLATFORM.fullmatch, parts)) and not any(map(_OR_THIS_ONE.fullmatch, parts))
    return "1" if macro in _PREDEFINED else "0" if is_foreign else ""


def _is_a_truth(before: list[str], word: re.Match[str]) -> bool:
    return (not before or before[-1] in _BEFORE_A_TRUTH) and bool(_AFTER_A_TRUTH.match(word.string, word.end()))


@lru_cache(maxsize=1024)
def _holds(tokens: tuple[str, ...]) -> bool | None:
    rest = ["", *reversed(tokens)]
    try:
        found = _binary(rest, 0)
    except _UnreadableError:
        return None
    return found.value != 0 if found and rest == [""] else None


def _binary(rest: list[str], rank: int) -> _Number | None:
    left = _operand(rest)
    while _RANK.get(rest[-1], -1) >= rank:
        op = rest.pop()
        left = _applied(op, left, _binary(rest, _RANK[op] + 1))
    return left


def _operand(rest: list[str]) -> _Number | None:
    if not rest[-1]:
        raise _UnreadableError
    token = rest.pop()
    if token == "(":
        inner = _binary(rest, 0)
        if rest.pop() != ")":
            raise _UnreadableError
        return inner
    if token in ("!", "-", "+", "~"):
        op = {"!": "==", "~": "-"}.get(token, token)
        return _applied(op, _Number(-1 if token == "~" else 0), _operand(rest))
    if number := _NUMBER.fullmatch(token.lower()):
        value = int(number[1], 8 if number[1].isdecimal() and number[1][0] == "0" else 0)
        return _Number(value, "u" in number[2] or value >= 2**63)
    if not token.isidentifier():
        raise _UnreadableError
    _skip_arguments(rest)
    return None


def _skip_arguments(rest: list[str]) -> None:
    depth = 0
    while rest[-1] and (depth or rest[-1] == "("):
        depth += {"(": 1, ")": -1}.get(rest.pop(), 0)


def _applied(op: str, left: _Number | None, right: _Number | None) -> _Number | None:
    if op in ("&&", "||") and any(each and bool(each.value) == (op == "||") for each in (left, right)):
        return _Number(op == "||")
    if left is None or right is None:
        return None
    is_unsigned = left.is_unsigned or (right.is_unsigned and op not in ("<<", ">>"))
    value = BINARY[op](*(each.value % 2**64 if is_unsigned else each.value for each in (left, right)))
    if value is None or op in (*NEGATED, "&&", "||"):
        return None if value is None else _Number(value)
    return _Number(value % 2**64, True) if is_unsigned else _Number(value) if abs(value) < 2**63 else None
