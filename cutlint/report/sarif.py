"""SARIF 2.1.0, as GitHub code scanning wants it."""

from __future__ import annotations

import os
import re
import sys
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import quote

import attr
import sarif_om as om

from cutlint import __version__
from cutlint.findings import Finding, Fix, Location
from cutlint.project.paths import is_within
from cutlint.report.content import Report, dumped
from cutlint.report.text import printable
from cutlint.run import registry

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LONGEST_DESCRIPTION = 1024
_MOST_RELATED = 99
MOST_RESULTS = 25_000
MOST_BYTES = 9_900_000  # of 10 MB, gzipped


def render(report: Report) -> str:
    """The log, cut down to the most severe results if it is past GitHub's limits."""
    most = MOST_RESULTS
    while len(zlib.compress((rendered := _log(report, most)).encode())) > MOST_BYTES and most:
        most //= 2
    if len(report.result.findings) > most:
        print(f"cutlint: {_cut_notice(report, most)}", file=sys.stderr)
    return rendered


def _cut_notice(report: Report, most: int) -> str:
    return f"Only the {most} most severe of {len(report.result.findings)} findings fit GitHub's limits."


def _log(report: Report, most: int) -> str:
    result, root = report.result, report.root
    findings = result.findings
    if len(findings) > most:
        findings = sorted(findings, key=lambda finding: finding.level != "error")[:most]
    indices = {rule: index for index, rule in enumerate(report.rules)}
    notifications = [
        om.Notification(
            level="error",
            message=_message(f"The file {trouble.message}."),
            locations=[
                om.Location(physical_location=om.PhysicalLocation(artifact_location=_artifact(trouble.path, root)))
            ],
        )
        for trouble in result.trouble
    ] + [
        om.Notification(
            level="note",
            message=_message(f"Undecided: {site.reason}."),
            associated_rule=om.ReportingDescriptorReference(id=site.rule, index=indices[site.rule]),
            locations=[om.Location(physical_location=_physical(site.location, root))],
        )
        for site in result.undecided[:most]
    ]
    if len(findings) < len(result.findings):
        notifications.insert(0, om.Notification(level="warning", message=_message(_cut_notice(report, most))))
    run = om.Run(
        tool=om.Tool(
            driver=om.ToolComponent(
                name="cutlint", version=__version__, semantic_version=__version__, rules=[*map(_rule, report.rules)]
            )
        ),
        column_kind="unicodeCodePoints",
        invocations=[
            om.Invocation(execution_successful=not result.trouble, tool_execution_notifications=notifications)
        ],
        results=[_result(finding, indices[finding.rule], root) for finding in findings],
    )
    return dumped(_plain(om.SarifLog(schema_uri=_SCHEMA, version="2.1.0", runs=[run])))


def _plain(value: Any) -> Any:
    """sarif-om has no serializer. A level is written even where it is the default, since a rule's own may differ."""
    if attr.has(type(value)):
        fields = [(field, getattr(value, field.name)) for field in attr.fields(type(value))]
        return {
            field.metadata["schema_property_name"]: _plain(each)
            for field, each in fields
            if each is not None
            and (each != field.default or field.name == "level")
            and not hasattr(field.default, "factory")
        }
    return [_plain(each) for each in value] if isinstance(value, list) else value


def _rule(rule_id: str) -> Any:
    rule = registry.load(rule_id)
    description = " ".join(" ".join(rule.documentation.split("\n\n")[:2]).split())
    return om.ReportingDescriptor(
        id=rule.id,
        name=rule.id.title().replace("-", ""),
        short_description=om.MultiformatMessageString(text=rule.summary),
        full_description=om.MultiformatMessageString(text=description[:_LONGEST_DESCRIPTION]),
        help=om.MultiformatMessageString(text=rule.documentation, markdown=rule.documentation),
        default_configuration=om.ReportingConfiguration(level=rule.level),
        properties={"precision": "high" if rule.on_by_default else "medium", "tags": ["correctness", "cuda"]},
    )


def _escaped(text: str, is_link: bool = False) -> str:
    """Text that no viewer takes for a link or a placeholder (SARIF 3.11.5 and 3.11.6).

    Outside a link a viewer need not undo an escape, so brackets get one only where they would make a link.
    """
    text = printable(text).replace("{", "{{").replace("}", "}}")
    return re.sub(r"[\\\[\]]", r"\\\g<0>", text) if is_link or "](" in text else text


def _message(text: str) -> Any:
    return om.Message(text=_escaped(text))


def _sentence(text: str, is_link: bool = False) -> str:
    return _escaped(f"{text[:1].upper()}{text[1:]}.", is_link)


def _result(finding: Finding, rule_index: int, root: str) -> Any:
    # GitHub rejects a location outside the repository, so those are named in the message only.
    related = [place for place in finding.related if is_within(place.path, root)][:_MOST_RELATED]
    sentences = [_sentence(text) for text in (finding.message, finding.location.label, *finding.notes) if text]
    sentences += [
        f"[{_sentence(place.label or 'see here', True)[:-1]}]({number})." for number, place in enumerate(related, 1)
    ]
    sentences += [
        _sentence(f"{place.label} ({os.path.basename(place.path)}:{place.line})")
        for place in finding.related
        if place not in related
    ]
    return om.Result(
        rule_id=finding.rule,
        rule_index=rule_index,
        level=finding.level,
        partial_fingerprints={"cutlint/v1": finding.fingerprint},
        fixes=[_fix(finding.fix, finding.location.path, root)] if finding.fix else None,
        message=om.Message(text=" ".join([*sentences, *([_sentence(finding.help)] if finding.help else [])])),
        locations=[om.Location(physical_location=_physical(finding.location, root))],
        code_flows=_code_flows([place for place in finding.story if is_within(place.path, root)], root),
        related_locations=[
            om.Location(
                id=number, physical_location=_physical(place, root), message=_message(place.label or "see here")
            )
            for number, place in enumerate(related, 1)
        ]
        or None,
    )


def _code_flows(story: list[Location], root: str) -> Any:
    """One thread flow has all roles, since GitHub shows the steps of each flow as one list."""
    steps = [om.Location(physical_location=_physical(place, root), message=_message(place.label)) for place in story]
    flow = om.ThreadFlow(locations=[om.ThreadFlowLocation(location=each) for each in steps])
    return [om.CodeFlow(thread_flows=[flow])] if steps else None


def _fix(fix: Fix, path: str, root: str) -> Any:
    replacements = [
        om.Replacement(
            deleted_region=_physical(edit.location, root).region, inserted_content=om.ArtifactContent(text=edit.new)
        )
        for edit in fix.edits
    ]
    return om.Fix(
        description=om.Message(text=_sentence(fix.description + ("" if fix.is_safe else " (this changes behaviour)"))),
        artifact_changes=[om.ArtifactChange(artifact_location=_artifact(path, root), replacements=replacements)],
    )


def _artifact(path: str, root: str) -> Any:
    if not is_within(path, root):
        return om.ArtifactLocation(uri=Path(path).as_uri())
    return om.ArtifactLocation(uri=quote(os.fsencode(Path(path).relative_to(root).as_posix())))


def _physical(place: Location, root: str) -> Any:
    region = om.Region(
        start_line=place.line, start_column=place.column, end_line=place.end_line, end_column=place.end_column
    )
    return om.PhysicalLocation(artifact_location=_artifact(place.path, root), region=region)
