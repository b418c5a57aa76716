"""Which callees can matter to synchronisation. Most of a kernel's text is arithmetic on tensors, which cannot."""

from __future__ import annotations

from cutlint.flow import tree
from cutlint.flow.effects import CallSite, Unknown
from cutlint.kernel import search
from cutlint.kernel.search import Words
from cutlint.syntax.source import Source, remembered
from cutlint.values.terms import Symbol, Term

_WORDS = frozenset(
    b"__syncthreads Barrier barrier bar. Pipeline producer_ consumer_ cluster_sync cluster_wait this_thread_block "
    b"thread_block warpgroup_reg setmaxnreg cluster_arrive mbar umma_arrive TMA_LOAD G2S with(".split()
)


def may_synchronise(unit: Source, function: tree.Function, site: CallSite) -> bool:
    """By the words in it and in what it names, and by the classes that it is handed, which it can call anything on."""
    source, item = function.span.source, function.item
    if item is None or search.has_words(source, item, _WORDS):
        return True
    if not source.is_cutlass and search.own_name(item) in search.names_reaching(unit, _WORDS):
        return True
    handed = [each.type for each in (*site.arguments, *([site.receiver] if site.receiver else []))]
    if any(isinstance(each, Symbol) and each.origin == "template" and not each.root.is_a("type") for each in handed):
        return True
    return any(_has_synchronising_class(each) for each in (*handed, *(given.term for given in site.template or [])))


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


def _has_synchronising_class(of: Term) -> bool:
    """A project's classes are covered by the names that they use; CUTLASS's go by their file."""
    if of.op == "closure" or (of.op == "class" and _synchronises(of.key.definition.span.source)):
        return True
    return of.op in ("class", "pointer", "select") and any(map(_has_synchronising_class, of.args[of.op == "select" :]))


def is_inert(header: Source) -> bool:
    return header.is_cutlass and not _synchronises(header)


@remembered
def _synchronises(source: Source) -> bool:
    return source.is_cutlass and any(word in source.raw for word in _WORDS)
