"""The inline PTX that orders memory accesses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.syntax import ptx
from cutlint.syntax.source import Source

TRIGGERS = (b"bar.", b"barrier.", b"fence.", b".wait")
_MENTIONS = re.compile(b"|".join(map(re.escape, TRIGGERS)))
# `wgmma.fence` and `tcgen05.wait` are not here: they order registers and tensor memory, which no clobber covers.
_KINDS = {
    "barrier": re.compile(r"(?:bar|barrier)\.(?:cta\.|cluster\.|warp\.)?(?:sync|arrive|red|wait)\b|mbarrier\.arrive"),
    "fence": re.compile(r"(?:fence|membar)\."),
    "wait": re.compile(r"mbarrier\.(?:try|test)_wait|(?:cp\.async|cp\.async\.bulk|wgmma|griddepcontrol)\.wait"),
}


class Ordering(NamedTuple):
    """An `asm` statement, and the first of its instructions that other accesses must not cross."""

    statement: ptx.Statement
    opcode: str
    kind: str


def orderings(source: Source) -> Iterator[Ordering]:
    for statement in ptx.statements(source, _MENTIONS):
        found = (
            Ordering(statement, instruction.opcode, kind)
            for instruction in ptx.instructions(statement.template)
            for kind, opcodes in _KINDS.items()
            if opcodes.match(instruction.opcode) and "relaxed" not in instruction.opcode.split(".")
        )
        if first := next(found, None):
            yield first
