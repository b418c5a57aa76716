"""Whether code that was not run can matter to a rule, by the words that it leads to."""

from __future__ import annotations

from cutlint.flow import tree
from cutlint.flow.effects import Unknown
from cutlint.kernel import search
from cutlint.kernel.search import Words
from cutlint.syntax.source import Source, remembered

_WORDS = frozenset(
    b"__syncthreads Barrier barrier bar. Pipeline producer_ consumer_ cluster_sync cluster_wait this_thread_block "
    b"thread_block warpgroup_reg setmaxnreg cluster_arrive mbar umma_arrive TMA_LOAD G2S with(".split()
)


def may_hide(unknown: Unknown, topic: Words) -> bool:
    """False for a call that is not resolved, if the project has functions of its name and none reaches the topic."""
    return unknown.is_dependent or may_hide_by_name(unknown, topic)


def may_hide_by_name(unknown: Unknown, topic: Words) -> bool:
    """The same, if a member of a template argument is taken to be one of the project's functions of that name."""
    source, name = unknown.span.source, unknown.name.encode()
    if unknown.cause != "call" or not search.is_defined(source, name):
        return True
    return name in search.names_reaching(source, topic)


def is_known_to_reach(unknown: Unknown, topic: Words) -> bool:
    """Whether one of the project's functions by its name reaches the topic."""
    return unknown.name.encode() in search.names_reaching(unknown.span.source, topic)


def may_reach(function: tree.Function, topic: Words) -> bool:
    """Whether a function has one of a topic's words, or names something of the project's that leads to one."""
    source, item = function.span.source, function.item
    if item is None or search.has_words(source, item, topic):
        return True
    return item in search.items_naming(source, search.names_reaching(source, topic))


@remembered
def is_inert(header: Source) -> bool:
    return header.is_cutlass and not any(word in header.raw for word in _WORDS)
