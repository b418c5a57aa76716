"""One line a finding, as compilers write them, for editors."""

from __future__ import annotations

from cutlint.report.content import Report
from cutlint.report.text import position, printable, undecided_lines


def render(report: Report) -> str:
    lines = [
        f"{position(each.location)}: {each.level}: {printable(each.message)} [{each.rule}]\n"
        for each in report.result.findings
    ]
    return "".join(lines) + undecided_lines(report)
