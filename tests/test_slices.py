"""Slices against their oracle: libclang on the whole of a real header."""

import pytest
import wheels

from cutlint.cxx import clang, names, slices, whole_unit
from cutlint.cxx.frames import Found
from cutlint.project.compile_commands import Command
from cutlint.project.includes import Build, Workspace
from cutlint.project.layout import Project

HEADERS = [
    "arch/barrier.h",
    "cutlass.h",
    "gemm/gemm_enumerated_types.h",
    "blas3_types.h",
    "conv/convolution.h",
    "arch/arch.h",
]


def named_constants(cursor, path):
    """The enumerators and constant variables outside templates and functions."""
    for child in cursor.get_children():
        if child.location.file and child.location.file.name == path:
            if child.kind.name == "ENUM_CONSTANT_DECL":
                yield child, child.enum_value
            elif child.kind.name == "VAR_DECL" and (constant := clang.evaluated(child)):
                yield child, constant.value
            elif child.kind.name in ("NAMESPACE", "ENUM_DECL", "STRUCT_DECL", "CLASS_DECL"):
                yield from named_constants(child, path)


@pytest.mark.corpus
@pytest.mark.parametrize("release", ["3.5.0", "4.4.2"])
def test_slices_give_what_the_whole_file_gives(release):
    include = str(wheels.cutlass(release) / "include")
    workspace = Workspace(Project(include), Build(include))
    compared = 0
    for header in HEADERS:
        source = workspace.source(f"{include}/cutlass/{header}")
        unit = whole_unit.parse(source, Command(source.path, (include,), (), "nvcc", "17", "90"))
        for cursor, expected in named_constants(unit.cursor, source.path):
            word, frame = names.expression_at(source, cursor.location.offset, cursor.location.offset + 1)
            declared = names.declared_by_item(source, source.outline.item_at(word.start_byte))
            (found,) = {each for outer in declared for each in (outer, *outer.parameters) if each.name_node == word}
            assert slices.constant_of(Found(found, frame)).value == expected, cursor.spelling
            compared += 1
    assert compared > 70
