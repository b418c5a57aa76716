"""A result does not change with the names in the code, but for those that the rule's page says it reads."""

import re

import pytest
from samples import MARKED

from cutlint.run import engine, registry
from cutlint.run.selection import plan
from cutlint.run.settings import Settings
from cutlint.syntax import nodes, prepass
from cutlint.syntax.annotations import annotations_among
from cutlint.syntax.directives import macros_in
from cutlint.syntax.source import words_in

DECLARING = {"enumerator", "alias_declaration", "enum_specifier", "struct_specifier", "class_specifier"}
PARAMETERS = {"type_parameter_declaration", "variadic_type_parameter_declaration", "structured_binding_declarator"}
WRAPPERS = {"reference_declarator", "variadic_declarator"}
# A fixture declares these for its own use, and also uses them as C++, CUDA or CUTLASS define them.
LIBRARY = {"x", "y", "z", "main", "advance", "NamedBarrier", "sync"}
PROSE = {"a", "at", "be", "in", "is", "of", "or", "to"}
STRING = re.compile(r'("(?:[^"\\\n]|\\.)*")')
WORD = re.compile(r"(?<![\w%])(m_)?(\w+)")  # a member may be named after a parameter


def declared(raw):
    """Every name that a file declares: of variables, functions, types, enumerators, template parameters and macros."""
    words = words_in(raw)
    named = frozenset(word for word in words if word.startswith(b"CUT"))
    code = prepass.prepare(raw, annotations_among(words, named, lambda name: [])).code
    found = {macro.name for macro in macros_in(raw)}
    for word in nodes.descendants(
        nodes.parse(code, (0, len(code))), ("identifier", "field_identifier", "type_identifier")
    ):
        parent = word.parent
        is_type_name = parent.type in DECLARING and word == nodes.field(parent, "name")
        if word in parent.children_by_field_name("declarator") or is_type_name or parent.type in PARAMETERS | WRAPPERS:
            found.add(nodes.text(word))
    return found - {"namespace"}  # which looks like a variable after a macro


def names_read(rule):
    """What stands in backticks in the paragraph "Reads names" of a rule's page."""
    paragraph = re.search(r"(?s)\*\*Reads names\*\*.*?(?:\n\n|\Z)", registry.load(rule).documentation)
    return {each.lower() for each in re.findall(r"`(\w+)`", paragraph[0])} if paragraph else set()


def renamed(text, names):
    """Code and messages get the new names alike. PTX, constraints and the names of headers stay."""

    def in_piece(piece):
        if piece.startswith('"') and re.search(r'%\d|;|\.h|^".{1,2}"$', piece):
            return piece
        kept = PROSE if piece.startswith('"') else ()
        return WORD.sub(
            lambda word: (word[1] or "") + names.get(word[2], word[2]) if word[2] not in kept else word[0], piece
        )

    return "".join(map(in_piece, STRING.split(text)))


def outcomes(path, rule):
    result = engine.run(plan([str(path)], Settings()), [registry.load(rule)])
    assert not result.trouble
    found = [(each.location.line, each.level) for each in result.findings]
    return sorted([*found, *((each.location.line, "undecided") for each in result.undecided)])


def opaque(name, number):
    """A name of the same case, with no word in it."""
    letters = "".join("BCDFGHJKLM"[int(digit)] for digit in str(number))
    return (
        f"Q{letters}_ZZ"
        if name.isupper() and len(name) > 2
        else f"{'Q' if name[0].isupper() else 'q'}{letters.lower()}z"
    )


@pytest.mark.parametrize("path", MARKED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_renaming_changes_no_result(project, path):
    rule = path.parent.name
    texts = {each.name: each.read_text() for each in path.parent.iterdir() if each.is_file()}
    own = sorted(
        set().union(*(declared(text.encode()) for name, text in texts.items() if name in texts[path.name] + path.name))
    )
    free = [name for name in own if name not in LIBRARY and not any(word in name.lower() for word in names_read(rule))]
    names = {name: opaque(name, number) for number, name in enumerate(free)}
    assert names
    root = project(texts)
    before = outcomes(root / path.name, rule)
    project({name: renamed(text, names) for name, text in texts.items()})
    assert outcomes(root / path.name, rule) == before
