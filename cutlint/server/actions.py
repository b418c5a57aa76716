"""What the editor offers for a finding: its fix, and the comment that suppresses it."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types

from cutlint.findings import Finding
from cutlint.report.text import printable
from cutlint.run import causes, registry
from cutlint.server.documents import Document
from cutlint.syntax.prepass import literals_and_comments


def offered(finding: Finding, document: Document, diagnostic: types.Diagnostic) -> Iterator[types.CodeAction]:
    """An action covers all the places in the file that the finding stands for."""

    def action(title: str, edits: list[types.TextEdit], is_preferred: bool = False) -> types.CodeAction:
        edit = types.WorkspaceEdit(
            changes={document.uri: [each for n, each in enumerate(edits) if each not in edits[:n]]}
        )
        kind = types.CodeActionKind.QuickFix
        return types.CodeAction(printable(title), kind, [diagnostic], is_preferred, edit=edit)

    places = [each for each in causes.apart([finding]) if each.location.path == document.path]
    if fix := finding.fix:
        edits = [edit for each in places if each.fix for edit in each.fix.edits]
        title = fix.description[:1].upper() + fix.description[1:] + ("" if fix.is_safe else " (changes behaviour)")
        yield action(title, [types.TextEdit(document.range(each.location), each.new) for each in edits], fix.is_safe)
    if finding.rule != registry.UNUSED_SUPPRESSION:
        yield action(f"Suppress {finding.rule} here", [_comment(each, document) for each in places])


def _comment(finding: Finding, document: Document) -> types.TextEdit:
    """A line above the finding's. Between continued lines it is continued too, which a `//` comment cannot be."""
    number = _line_outside_literals(document, finding.location.line)
    line, above = document.lines[number - 1], document.lines[number - 2] if number > 1 else ""
    words = f"cutlint: ignore[{finding.rule}]"
    comment = f"/* {words} */ \\" if above.rstrip().endswith("\\") else f"// {words}"
    start = document.position(number, 1)
    return types.TextEdit(
        types.Range(start, start), line[: len(line) - len(line.lstrip())] + comment + document.line_end
    )


def _line_outside_literals(document: Document, number: int) -> int:
    """The nearest line, from one upwards, that does not begin inside a string or a comment."""
    text = "\n".join(document.lines).encode(errors="replace")
    at = sum(len(line) + 1 for line in text.split(b"\n")[: number - 1])
    for start, end in reversed(literals_and_comments(text)):
        if start < at < end:
            at = text.rfind(b"\n", 0, start) + 1
    return text.count(b"\n", 0, at) + 1
