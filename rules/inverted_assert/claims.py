"""What a check's message says about which of two things has to be the larger."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

# "stated" demands or refuses a relation; "described" only tells of one; a "complaint" names no bound.
Force = Literal["stated", "described", "complaint"]


class Claim(NamedTuple):
    """In a valid input, what the phrase `subject` names is larger, or smaller, than what `bound` names."""

    subject: str
    is_larger: bool
    bound: str
    force: Force


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_THAN = r"(?: or equal(?: to)?)?(?: th[ae]n)?(?: or equal(?: to)?)?"
_BELOW = (
    rf"(?<![<\w])<=?|(?<=\w)<=|(?<=\w)<(?=\s?\d+\b(?!\s?>))|\b(?:(?:less|smaller|lower|fewer|shorter){_THAN}|at most"
    r"|below|under|up to|limited (?:to|by)|leq|fits? (?:with)?in(?:to)?|a max(?:imum)? of)\b"
)
_ABOVE = (
    rf"(?<![->\w])>=?|(?<=\w)>=|(?<=[a-z])>(?=\d)|\b(?:(?:greater|larger?|bigger|more|higher|longer){_THAN}|at least"
    r"|above|over|exceed(?:s|ing)?|geq|covers?|a min(?:imum)? of)\b"
)
_RELATION = _pattern(rf"(?P<below>{_BELOW})|{_ABOVE}")
_SIGN = _pattern(r"\b(?:(?:positive|non-? ?(?:negative|empty|zero))|(?P<below>negative|empty))\b")
_DEMAND = _pattern(
    r"\b(?:must|should|shall|ha(?:s|ve) to|needs?|expect(?:s|ed)?|require[sd]?|only|make sure|ensure)\b"
    r"|\b(?:can(?=not|'t| not)|may(?= not))"
)
_OFFER = _pattern(r"\b(?:supports?|supported|allows?|allowed|accepts?|holds?|limited|can)\b")
_DENIAL = _pattern(r"(?:\b|(?<=can))not\b|n't|\b(?:never|no)\b")
_REFUSAL = _pattern(
    r"\b(?:not (?:yet |currently )?|un)(?:supported|allowed|implemented|permitted)\b|(?:not|n't) support\b|\bis invalid"
)
_OR_BEYOND = _pattern(r"(\S+) or (?:(smaller|less|fewer|lower|below)|larger|greater|more|higher|above|later|newer)\b")
_INTERVAL = _pattern(
    r"(?:(?P<out>out(?:side|.of)\b[\w -]{0,24})|\b(?:in|within) (?:the )?(?:range )?)"
    r"[\[(](?P<low>[^,]+),(?P<high>[^\])]+)|\bbetween (?P<from>\S+) and (?P<to>\S+)"
)
_CHAIN = _pattern(r"(\S+) ?<=? ?([\w.]+) ?<=? ?(\S+)")
_EXCEEDS = _pattern(r"\b(?:exceed(?:s|ed)|is (?:larger|greater|bigger) than(?= (?:the )?(?:max|limit|supported)))\b")
_COMPLAINT = _pattern(
    r"\b(?:(?P<excess_of>too many|too much)|too (?:large|big|long|high)|out.of.(?:range|bounds?)"
    r"|(?P<lack_of>too few|not enough|insufficient)|(?P<lack>too (?:small|short|low)|not (?:large|big|long) enough"
    r"|do(?:es)? not cover|is smaller than(?= (?:the )?(?:required|min|expected))))\b"
)
_SENTENCE_END = _pattern(r"[.;!](?:\s|$)|\n|: (?=[^:]*\b(?:must|should|needs?)\b)")
# What follows says when the claim applies, or what was found. It makes no claim of its own.
_ASIDE = _pattern(r"\b(?:but|got|found|when(?:ever)?|if|because|since|unless|otherwise|except|so that|instead)\b")
_AND = _pattern(r"\band\b(?= (?:at |less|greater|no ))|,? and (?=[^,]*\b(?:must|should)\b)")
_COUNTED = re.compile(r"\s*((?:[a-z]*[\dA-Z_]\w*|one|two|three|four)(?:\s*[*+/-]\s*\w+)*)\s+([A-Za-z].*)")
_ROUNDING = _pattern(r"\b(?:pad|round|align|fill)\w* $")  # "up to" a multiple
_NEED = _pattern(r"\b(?:needs?|requires?)\b(?! to\b)")
_A_LIMIT = _pattern(r"max|limit|avail|capacity|support|allow")
_NEW_CLAUSE = _pattern(r"\b(?:for|with|where|while|than|(?:that|which) ha(?:s|ve))\b|\(|,\s")
_AFTER_THE_BOUND = _pattern(r"\s(?:for|with|per|on|to (?!be)|due|and)\b|,\s| \(")


def claims(message: str) -> list[Claim]:
    found = []
    for sentence in _SENTENCE_END.split(message[:1000]):
        main = _OR_BEYOND.sub(lambda each: f"at {'most' if each[2] else 'least'} {each[1]}", _ASIDE.split(sentence)[0])
        found += list(_of_interval(main)) or list(_of_clauses(main))
    return found


def includes_the_bound(message: str) -> bool:
    inclusive = r"(?i)at (?:most|least)|[<>]=|or equal|not exceed|no (?:more|less|greater)|up to|between|,[^,]*\]"
    return bool(re.search(inclusive, message))


def _of_interval(text: str) -> Iterator[Claim]:
    is_demanded = bool(_DEMAND.search(text)) and not _DENIAL.search(text)
    if (match := _INTERVAL.search(text)) and (match["out"] or is_demanded):
        subject, low, high = text[: match.start()], match["low"] or match["from"], match["high"] or match["to"]
    elif (match := _CHAIN.search(text)) and is_demanded:
        low, subject, high = match.groups()
    else:
        return
    yield from (Claim(subject, True, low, "stated"), Claim(subject, False, high, "stated"))


def _of_clauses(text: str) -> Iterator[Claim]:
    """In "n must be above 0 and at most 5", the second clause borrows the start of the first."""
    lead = ""
    for clause in _AND.split(text):
        clause = clause if _DEMAND.search(clause) else lead + clause
        if claim := _of_relation(clause) or _of_complaint(clause):
            yield claim
        lead = clause[: demand.end()] if (demand := _DEMAND.search(clause)) else ""


def _of_relation(clause: str) -> Claim | None:
    verb = _DEMAND.search(clause) or _OFFER.search(clause)
    refusal = _REFUSAL.search(clause)
    start = verb.start() if verb and not refusal and verb[0].lower() != "limited" else 0
    match = _RELATION.search(clause, start) or _SIGN.search(clause, start)
    if match is None or not (verb or refusal):
        return None
    before, after = clause[: match.start()], _AFTER_THE_BOUND.split(clause[match.end() :])[0]
    is_denied = bool(refusal) or len(_DENIAL.findall(before, start)) == 1
    if refusal and verb and verb.re is _DEMAND and not verb[0].lower().startswith("can"):
        return None  # "only n < 8, others are not supported"
    if (not refusal and not _is_near(before[start:])) or _ROUNDING.search(before):
        return None
    is_larger = (match["below"] is None) != is_denied
    if is_larger and _NEED.search(before) and _A_LIMIT.search(after) and not includes_the_bound(match[0]):
        return None  # "the kernel needs more than the limit" tells what went wrong
    force: Force = "stated" if refusal or (verb and verb.re is _DEMAND) else "described"
    return Claim(before, is_larger, "0", force) if match.re is _SIGN else _counting(before, is_larger, after, force)


def _is_near(between: str) -> bool:
    """Whether a relation is what a verb demands. In "must be even for n > 8" it is not."""
    plain = re.sub(r"\([^()]*\)", "", between)
    return len(plain.split()) <= 8 and not _NEW_CLAUSE.search(plain)


def _counting(before: str, is_larger: bool, after: str, force: Force) -> Claim:
    """In "at most 8 heads" and in "fewer heads than warps", the subject comes after the relation."""
    things, than, bound = after.partition(" than ")
    if not than:
        bound, things = counted.groups() if (counted := _COUNTED.match(after)) else (after, "")
    return Claim(f"{before} {things}", is_larger, bound, force)


def _of_complaint(clause: str) -> Claim | None:
    if _DEMAND.search(clause) and not _COMPLAINT.search(clause):
        return None
    if (match := _EXCEEDS.search(clause)) and not _DENIAL.search(clause[: match.start()]):
        return Claim(clause[: match.start()], False, _AFTER_THE_BOUND.split(clause[match.end() :])[0], "stated")
    if (match := _COMPLAINT.search(clause)) is None:
        return None
    noun = re.split(r"[(,:;]| (?:to|for)\b", clause[match.end() :])[0]
    subject = noun if match["excess_of"] or match["lack_of"] else clause[: match.start()] or noun
    return Claim(subject, bool(match["lack"] or match["lack_of"]), "", "complaint")
