"""Matches the phrases of a claim to the operands of a comparison, and says what an operand is named like."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from cutlint.cxx import operands, types
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node

from .claims import Claim

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NAME = re.compile(r"(?<![\w%])[A-Za-z_]\w*")
_NUMBER = re.compile(r"(?<![\w.])-?\d[\w']*(?!\.\d)")
_NUMERALS = {word: value for value, word in enumerate(["zero", "one", "two", "three", "four", "five", "six"])}
_SYNONYMS = {
    "idx": "index", "tid": "thread", "maximum": "max", "minimum": "min", "number": "num", "dimension": "dim",
    "length": "len", "smem": "shared", "column": "col",
}  # fmt: skip

Name = tuple[str, ...]  # the words of an identifier


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_FILLER = _set("the of to be is a an than or for in at must should not only std cute static cast int size t value")
_MEASURES = _set("numel num count len dim ndim sizeof decltype shape")
_LIMITS = _set("max limit capacity cap bound available avail upper budget")
_DEMANDS = _set("min required needed need wanted expected")
_INDICES = _set("index id i j pos slot lane rank thread")
_COUNTS = _set("num n nb count size max total len limit capacity numel extent")
_STARTS = _set("start first min base begin offset reserved lower prev last producer")


def words_of(text: str) -> list[str]:
    """The words in prose or in identifiers, in the singular and with common abbreviations unified."""
    found = (word.lower() for word in _WORD.findall(re.sub(r"\b[km](?=[A-Z])|%\w+|(?<=\w)-(?=\w\b)", "", text)))
    singular = (word[:-1] if word.endswith("s") and len(word) > 3 else word for word in found)
    return [_SYNONYMS.get(word, word) for word in singular]


def _numbers(text: str) -> list[int]:
    spelled = (re.sub(r"(?<=\d)(?:D|[bB]|bits?|x)$", "", each) for each in _NUMBER.findall(text))  # 2D, 8bit
    literals = [(each[0] == "-", types.literal(each.lstrip("-"))) for each in spelled]
    numerals = [_NUMERALS[word] for word in text.lower().split() if word in _NUMERALS]
    return [-found[0] if is_negative else found[0] for is_negative, found in literals if found] + numerals


def _telling(identifiers: list[str]) -> frozenset[Name]:
    names = (tuple(words_of(each)) for each in identifiers)
    return frozenset(each for each in names if not set(each) <= _FILLER | _MEASURES)


@dataclass(frozen=True)
class Operand:
    node: Node
    text: str

    @cached_property
    def number(self) -> int | None:
        return operands.integer(self.node)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(word for name in nodes.words(self.node) for word in words_of(name))

    @cached_property
    def names(self) -> frozenset[Name]:
        """The identifiers that it grows with, each as its words."""
        if self.text.isidentifier():
            return frozenset([tuple(words_of(self.text))])
        return _telling(operands.grows_with(self.node))

    @cached_property
    def opposed_names(self) -> frozenset[Name]:
        return _telling(operands.may_fall_with(self.node))

    @cached_property
    def last_words(self) -> list[str]:
        return words_of(operands.name(self.node))

    @property
    def is_index(self) -> bool:
        words, is_plural = self.last_words, operands.name(self.node).endswith("s")
        is_named = words[:1] == ["index"] or (bool(words) and words[-1] in _INDICES and not is_plural)
        return is_named and (_LIMITS | _COUNTS | {"end", "last"}).isdisjoint(words)

    def counts(self, index: Operand) -> bool:
        """Whether it is named like the number of all the things that an index picks from, and not of some of them."""
        words = frozenset(self.last_words)
        if words.isdisjoint(_COUNTS) or self.words & _STARTS:
            return False
        further = {word for word in words - _COUNTS - index.words if len(word) > 1}
        return bool(words & _LIMITS) or len(further) <= (index.words <= _INDICES)


class Mention(IntEnum):
    NONE = 0
    LOOSE = 1  # a word of its name
    EXACT = 3  # its name, or its number


def _mention(phrase: str, operand: Operand, other: Operand) -> Mention:
    """How a phrase names an operand. What the two operands have in common tells nothing."""
    if operand.number is not None:
        return Mention.NONE
    if operand.text.isidentifier() and operand.text != "a" and operand.text in _NAME.findall(phrase):
        return Mention.EXACT
    if _spells(phrase, operand.names - other.names):
        return Mention.EXACT
    own = {word for name in operand.names for word in name} - other.words - _FILLER - _MEASURES - _LIMITS
    return Mention.LOOSE if own.intersection(words_of(phrase)) else Mention.NONE


def _spells(phrase: str, names: frozenset[Name]) -> bool:
    """Whether it has one of some names, as an identifier or as separate words."""
    spelled = [tuple(words_of(name)) for name in _NAME.findall(phrase)]
    prose = {each[0] for each in spelled if len(each) == 1}
    return any(
        (each in spelled and each != ("a",)) or (len(each) > 1 and set(each) - {"num"} <= prose) for each in names
    )


def _is_opposed(phrase: str, operand: Operand) -> bool:
    """Whether it is only about a part such as `tile` in `n / tile`, whose lower bound is an upper one on the whole."""
    growing, opposed = operand.names, operand.opposed_names
    is_whole = nodes.compact(operand.node) in "".join(phrase.split())
    return not is_whole and _spells(phrase, opposed - growing) and not _spells(phrase, growing - opposed)


def _as_bound(phrase: str, operand: Operand, other: Operand) -> Mention:
    if operand.number is None:
        is_limit = operand.words & _LIMITS and not other.words & _LIMITS and _LIMITS.intersection(words_of(phrase))
        return _mention(phrase, operand, other) or Mention(bool(is_limit))
    is_same = any(abs(each - operand.number) <= 1 for each in _numbers(phrase)[:1])
    return Mention.EXACT if is_same else Mention.NONE


class Reading(NamedTuple):
    """How a claim bears on a comparison. It is exact if it states a relation, and names both operands."""

    agrees: bool
    weight: int
    is_exact: bool = False


def reading(claim: Claim, larger: Operand, smaller: Operand) -> Reading | None:
    """None if the claim is about something else, or if it is not clear which operand is its subject."""
    pairs = [(larger, smaller), (smaller, larger)]
    if claim.force == "complaint":
        fits = [(_as_complaint(claim, *pair), Mention.NONE) for pair in pairs]
    else:
        fits = [(_mention(claim.subject, *pair), _as_bound(claim.bound, *pair[::-1])) for pair in pairs]
    weights = [sum(fit) for fit in fits]
    best = weights.index(max(weights))
    if weights[0] == weights[1]:
        return None
    agrees = claim.is_larger == (best == 0)
    if not agrees and not _is_enough(claim, fits[best], weights[1 - best], *pairs[best]):
        return None
    return Reading(agrees, weights[best], claim.force == "stated" and min(fits[best]) is Mention.EXACT)


def _is_enough(claim: Claim, fit: tuple[Mention, Mention], rival: int, subject: Operand, bound: Operand) -> bool:
    """Whether a match can carry a finding."""
    named, bounded = fit
    if (rival and sum(fit) - rival < 2) or (bounded is Mention.LOOSE and not named):
        return False
    if _is_opposed(claim.subject, subject):
        return False
    if claim.force == "complaint":
        return True
    if bound.number is not None:  # with another number, it may be about what the operand is computed from
        is_unnumbered = not _NUMBER.search(claim.bound)
        is_capped = named is Mention.EXACT and not claim.is_larger and bound.number > 6 and is_unnumbered
        return is_capped or (bool(bounded) and (bool(named) or bound.number > 1 or claim.is_larger))
    return subject.number is None and sum(fit) >= 2


def _is_cap(claim: Claim, subject: Operand, bound: Operand) -> bool:
    return not claim.is_larger and bool(bound.words & _LIMITS) and not subject.words & _LIMITS


def _as_complaint(claim: Claim, subject: Operand, bound: Operand) -> Mention:
    """A complaint often names the resource and not the operand, so the operands' own names have to bear it out."""
    named = _mention(claim.subject, subject, bound)
    if subject.number is not None or (bound.number is not None and bound.number < 3 and not claim.is_larger):
        return Mention.NONE
    if claim.is_larger:
        is_supply = named is Mention.EXACT and nodes.callee_name(subject.node).endswith(("numel", "size"))
        return Mention(not subject.words & _DEMANDS and bool(is_supply or bound.words & _DEMANDS))
    if subject.words & _LIMITS or bound.words & _DEMANDS:
        return Mention.NONE
    is_index = subject.is_index and (bound.counts(subject) or "index" in words_of(claim.subject))
    is_capped = _is_cap(claim, subject, bound) and (named or not subject.words & {"workspace", "buffer", "stride"})
    return Mention(bool(is_index or is_capped or named is Mention.EXACT or (named and bound.number is not None)))
