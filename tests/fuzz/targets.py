"""What must hold for any bytes. `run.py` fuzzes these; `tests/test_robustness.py` runs them on seeded input."""

import contextlib

from cutlint.errors import RefusedError
from cutlint.syntax import prepass, ptx
from cutlint.syntax.outline import outline
from cutlint.syntax.source import Source

ANNOTATIONS = [(b"__device__", False), (b"__launch_bounds__", True)]


def line_ends(data):
    return [at for at, byte in enumerate(data) if byte == ord("\n")]


def check_prepass(raw):
    with contextlib.suppress(RefusedError):
        for variant in (0, 1):
            code = prepass.prepare(raw, ANNOTATIONS, {"A": "1"}, variant).code
            assert len(code) == len(raw)
            assert line_ends(code) == line_ends(raw.replace(b"\r\n", b" \n").replace(b"\r", b"\n"))
            assert isinstance(outline(code, code).by_name, dict)


def check_ptx(raw):
    for instruction in ptx.instructions(raw.decode(errors="replace")):
        assert instruction.opcode and all(instruction.operands)
    text = b"asm volatile(" + raw + b");"
    statement = ptx.statement_at(Source("fuzz.cu", text, None), 0, prepass.mask(text))
    if statement:
        for operand in statement.outputs + statement.inputs:
            assert 0 <= operand.expression.start <= operand.expression.end <= len(text)
        names = [each.name for each in statement.outputs + statement.inputs]
        for reference in ptx.references(statement.template):
            assert ptx.position(reference, names) in (None, *range(len(names)))
