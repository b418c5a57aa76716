"""Turns a result into text for people or programs."""

from __future__ import annotations

import importlib

from cutlint.report.content import Report

__all__ = ["FORMATS", "Report", "render"]

FORMATS = ("text", "concise", "json", "sarif", "github")


def render(format_name: str, report: Report) -> str:
    # Imported late: sarif-om alone doubles the start-up time.
    rendered: str = importlib.import_module(f"{__name__}.{format_name}").render(report)
    return rendered
