"""What the words in a check say about it: its message, and the names of what it compares."""

from __future__ import annotations

import re
from typing import NamedTuple

_OR_EQUAL = r"(?: than)?(?: or equal(?: to)?)?"
_AT_MOST = (
    rf"<=?|(?:less|smaller|lower|fewer|shorter){_OR_EQUAL}|at most|below|under|up to|within|fits? (?:with)?in(?:to)?"
)
_AT_LEAST = (
    rf">=?|(?:greater|larger?|bigger|more|higher|longer){_OR_EQUAL}|at least|above|exceeds?|positive|non-?negative"
)
_MODAL = r"must|should|shall|ha(?:s|ve) to|needs? to|(?:expected|required) to|can(?=not|'t| not)|may(?= not)|to(?= be )"
_REQUIREMENT = re.compile(
    rf"\b(?:{_MODAL})(?P<denied>n?'t|\s*not|\s+never)?\s+(?:(?:be|have|always|strictly|contain|use|a|equal to or)\s+)*"
    rf"(?P<no>no\s+|not\s+)?(?:(?P<at_most>{_AT_MOST})|(?P<at_least>{_AT_LEAST}))(?![a-z<>])"
    r"|\b(?:(?P<cap>at most|up to|no more than|limited to)|(?P<floor>at least))\b",
    re.IGNORECASE,
)
_WANTED_RELATION = re.compile(
    r"\b(?:expect(?:s|ed)?|requires?|needs?|supports?|must (?:have|satisfy))\b([^<>]*?)\s([<>])=?\s", re.IGNORECASE
)
_EXCESS = re.compile(
    r"\b(?:(?P<after>too many|too much)|exceed(?:s|ed)?|too (?:large|big|long|high)|(?P<out>out.of.(?:range|bounds?))"
    r"|(?P<weak>overflow\w*))\b",
    re.IGNORECASE,
)
_LACK = re.compile(r"\b(?:(?P<after>too few|not enough|insufficient)|too (?:small|short|low))\b", re.IGNORECASE)
_DEMANDS = re.compile(r"(?i)\b(?:support|requir|need|expect|allow|only|must|should|can|hold|accept|limited)")
_OR_BEYOND = re.compile(r"\bbe (\S+) or (?:(smaller|less|fewer|lower)|larger|greater|more|higher)\b")
_REFUSED = re.compile(
    r"(?i)\s(?P<sign>[<>])=?\s(?P<bound>\S+) (?:is |are )?(?:not (?:yet )?|un)(?:supported|allowed)"
    r"|\b(?:is|are) (?:larger|greater|bigger) than(?= (?:the )?(?:max|limit|supported|allowed))"
)
_RANGE = re.compile(
    r"(?i)\b(?:must|should) be\b[^.;]*?(?:\bin (?:the )?(?:range )?[\[(]([^,]+),([^\])]+)[\])]|between (\S+) and (\S+))"
)
_QUANTITY = re.compile(r"\s*(?P<quantity>\S+(?:\s+[*+/-]\s+\S+)*)(?P<things>(?:(?!\b(?:per|for|in|of)\b)[^(,:])*)")
_CLAUSE_END = re.compile(r"[.;!](?:\s|$)|\b(?:but|got|when|if|because|since|otherwise|and)\b", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_FILLER = frozenset(re.findall(r"\w+", "the of to be is a an than or for in std cute static cast int value"))
_SYNONYMS = {
    "idx": "index", "tid": "thread", "maximum": "max", "minimum": "min", "number": "num", "dimension": "dim",
    "length": "len", "smem": "shared",
}  # fmt: skip

LIMIT_WORDS = {"max", "limit", "capacity", "cap", "bound", "available", "avail", "upper", "budget"}
_STORAGE_WORDS = {"size", "byte", "workspace", "buffer", "buf", "numel", "len", "stride", "allocated"}
_SUPPLY_WORDS = LIMIT_WORDS | _STORAGE_WORDS | {"remaining", "free", "total"}
_DEMAND_WORDS = {"min", "required", "needed", "need"}
_INDEX_WORDS = {"index", "id", "i", "j", "pos", "slot", "lane", "rank"}
_COUNT_WORDS = {"num", "n", "nb", "count", "size", "max", "total", "len", "limit", "capacity", "numel", "extent"}
_START_WORDS = {"start", "first", "min", "base", "begin", "offset", "reserved", "lower", "prev", "last", "producer"}


class Claim(NamedTuple):
    """A message's statement that `subject` has to be the larger or the smaller of two things."""

    subject: frozenset[str]
    other: frozenset[str]
    subject_is_larger: bool
    is_complaint: bool  # "too many rows", as opposed to "rows must be at most 8"
    is_count: bool = False  # "at most 8 rows"


def words_of(text: str) -> frozenset[str]:
    """The words in prose or in identifiers, in the singular and with common abbreviations unified."""
    text = re.sub(r"(?<=\d)'(?=\w)", "", text)
    text = re.sub(r"\b0[xX]([0-9a-fA-F]{1,16})[uUlL]*\b", lambda number: str(int(number[1], 16)), text)
    found = (
        word.lower() for word in _WORD.findall(re.sub(r"\bk(?=[A-Z])|%\w+|(?<=\d)[uUlL]+\b|-(?=[a-z]\b)", "", text))
    )
    singular = (word[:-1] if word.endswith("s") and len(word) > 3 else word for word in found)
    return frozenset(_SYNONYMS.get(word, word) for word in singular) - _FILLER


def claims(message: str) -> list[Claim]:
    found = []
    if ends := _RANGE.search(message):
        low, high = (words_of(ends[group] or ends[group + 2]) for group in (1, 2))
        return [Claim(frozenset(), low, True, False), Claim(frozenset(), high, False, False)]
    for clause in _CLAUSE_END.split(message):
        clause = _OR_BEYOND.sub(lambda found: f"be at {'most' if found[2] else 'least'} {found[1]}", clause)
        if match := _REQUIREMENT.search(clause):
            if (match["cap"] or match["floor"]) and not _DEMANDS.search(clause):
                continue  # it describes some case, and demands nothing
            is_larger = bool(match["at_least"] or match["floor"]) ^ bool(match["denied"] or match["no"])
            before, after = words_of(clause[: match.start()]), words_of(clause[match.end() :])
            zero = {"0"} if match[0].lower().endswith(("positive", "negative")) else set()
            counts = re.search(r"(?i)(?:at most|at least|up to|than)$", match[0]) and not re.search(
                r"(?i)\bbe\b", match[0]
            )
            counted = _QUANTITY.match(clause, match.end()) if counts else None
            if counted and words_of(counted["things"]):  # "at most 8 heads" is about the heads
                found.append(Claim(words_of(counted["things"]), words_of(counted["quantity"]), is_larger, False, True))
            else:
                found.append(Claim(before, after | zero, is_larger, False))
        elif match := _REFUSED.search(clause):
            subject, other = words_of(clause[: match.start()]), words_of(match["bound"] or clause[match.end() :])
            found.append(Claim(subject, other, match["sign"] == "<", is_complaint=not match["sign"]))
        elif match := _WANTED_RELATION.search(clause):
            if not re.search(r"(?i)\b(?:not|no)\b|n't|unsupported", clause):
                found.append(Claim(words_of(match[1]), words_of(clause[match.end() :]), match[2] == ">", False))
        elif match := _EXCESS.search(clause) or _LACK.search(clause):
            before, after = words_of(clause[: match.start()]), words_of(clause[match.end() :])
            noun = words_of(re.split(r"[(,:;-]", clause[match.end() :])[0])
            subject, other = (noun, before) if match["after"] else (before, after)
            if match.re is _EXCESS and match["out"]:
                subject, other = before | noun, frozenset()
            is_weak = match.re is _EXCESS and bool(match["weak"])
            found.append(
                Claim(frozenset() if is_weak else subject, frozenset() if is_weak else other, match.re is _LACK, True)
            )
    return found


def includes_the_bound(message: str) -> bool:
    return bool(
        re.search(
            r"(?i)at (?:most|least)|[<>]=|or equal|not exceed|no (?:more|less|greater)|up to|between|,[^,]*\]", message
        )
    )


def agreement(claim: Claim, larger: str, smaller: str) -> int:
    """Positive if a claim says that `larger` has to be the larger, negative if it says the opposite, else 0."""
    big, small = words_of(larger), words_of(smaller)
    shrinking = [words_of(part) for operand in (larger, smaller) for part in re.split(r"/|-(?!>)|>>", operand)[1:]]
    if claim.is_complaint and any(words & claim.subject for words in shrinking):
        return 0  # "too many splits" makes `k / splits` too small
    only_big, only_small = ({word for word in words if not word.isdecimal()} for words in (big - small, small - big))
    for_big = len(only_big & claim.subject) + len(only_small & claim.other)
    for_small = len(only_small & claim.subject) + len(only_big & claim.other)
    if (big < small or small < big) and not claim.is_complaint and not claim.is_count:
        # `pages` and `needed_pages`: a subject without the extra word is the plainer name
        is_plain = min(big, small, key=len) <= claim.subject and not (big ^ small) & claim.subject and bool(big & small)
        for_big, for_small = for_big + (is_plain and big < small), for_small + (is_plain and small < big)
    if claim.is_complaint:
        is_index_and_count = is_index(larger) and (
            (bool(small & _COUNT_WORDS) and not small & _START_WORDS)
            or ("index" in claim.subject and smaller.isdecimal() and int(smaller) > 1)
        )
        if is_index_and_count and not claim.subject_is_larger:
            return -1
        return _complaint_agreement(claim, big, small, for_big - for_small)
    numbers = [(side, words) for side, words in ((1, small), (-1, big)) if words and all(map(str.isdecimal, words))]
    if numbers:  # the message has to name the number: it may be about something that the operand is computed from
        side, number = numbers[0]
        named = {int(word) for word in claim.other if word.isdecimal()}
        is_named = any(abs(int(word) - other) <= (int(word) > 1) for word in number for other in named)
        measured = (big if side > 0 else small) - _COUNT_WORDS
        is_the_subject = not named and bool(measured) and measured <= claim.subject and not number & {"0", "1"}
        lead = side if is_named or (is_the_subject and not claim.is_count and not claim.subject_is_larger) else 0
    elif claim.is_count:  # the things may be named in either operand, so the bound has to be recognised as well
        lead = int(bool(only_small & (claim.other | LIMIT_WORDS | _DEMAND_WORDS)) and for_big > 0)
        lead -= bool(only_big & (claim.other | LIMIT_WORDS | _DEMAND_WORDS)) and for_small > 0
    else:
        lead = for_big - for_small if not (for_big and for_small) or abs(for_big - for_small) > 1 else 0
    return lead if claim.subject_is_larger else -lead


def _complaint_agreement(claim: Claim, big: frozenset[str], small: frozenset[str], lead: int) -> int:
    """A complaint often names the resource and not the operand, so the operands' own names have to bear it out."""
    if big & LIMIT_WORDS or not small - {"0", "1", "2"}:
        return 0
    if claim.subject_is_larger:
        is_supply = bool(big & _DEMAND_WORDS and not small & _DEMAND_WORDS) or all(map(str.isdecimal, big))
        return -1 if lead < 0 and is_supply else max(lead, 0)
    if (
        small & LIMIT_WORDS
        and all(len(word) == 1 or word in ("num", "count") for word in big)
        and not any(map(str.isdecimal, big))
    ):
        return -1  # a name such as `n` says nothing, so the message is about it
    if (
        small & {"capacity", "budget"}
        and not all(map(str.isdecimal, big))
        and not small & _DEMAND_WORDS
        and not big & {"workspace", "buffer"}
    ) or (all(map(str.isdecimal, small)) and "element" in big and claim.subject):
        return -1
    if lead < 0:
        return 1
    is_capped = bool(small & LIMIT_WORDS) and (not big & _SUPPLY_WORDS or big <= small or lead > 0)
    is_number = all(map(str.isdecimal, small))
    is_bound = is_number or (not big & _SUPPLY_WORDS and (small < big or bool((small - big) & claim.other)))
    is_named = bool((big - small) & claim.subject) and is_bound and not small & _DEMAND_WORDS
    return -1 if (is_capped or is_named) and not all(map(str.isdecimal, big)) else 0


def is_index(operand: str) -> bool:
    """Whether an operand is a plain variable that is named like an index."""
    if not re.fullmatch(r"[\w.>:-]+(?:\(\))?", operand) or re.search(r"-(?!>)", operand):
        return False
    name = re.split(r"\.|->|::", re.sub(r"(Idx)\.[xyz]$", r"\1", operand))[-1]
    parts = [word.lower() for word in _WORD.findall(name)]
    last = parts[:1] if parts[:1] == ["idx"] else parts[-1:]
    return bool({"tid", "idx", *_INDEX_WORDS} & set(last)) and not words_of(name) & (
        LIMIT_WORDS | _COUNT_WORDS | {"end", "last"}
    )


def is_count_of(count: str, index: str) -> bool:
    """Whether `count` is named like the number of all the things that `index` picks from, and not of some of them."""
    counted, indexed = words_of(re.split(r"\.|->|::", count)[-1]), words_of(index)
    if (
        not re.fullmatch(r"[\w.>:-]+(?:\(\d*\))?", count)
        or not counted & _COUNT_WORDS
        or words_of(count) & _START_WORDS
    ):
        return False
    further = counted - _COUNT_WORDS - indexed - {word for word in counted if word.isdecimal() or len(word) == 1}
    return bool(counted & LIMIT_WORDS) or len(further) <= (indexed <= _INDEX_WORDS)
