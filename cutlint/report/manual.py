"""The reference of the rules: `python -m cutlint.report.manual > docs/rules.md`."""

from __future__ import annotations

from cutlint.run import registry


def render() -> str:
    rules = [
        registry.load(name)
        for name, entry in registry.installed().items()
        if entry.dist and entry.dist.name == "cutlint"
    ]
    rows = [
        f"| [`{rule.id}`](#{rule.id}) | {rule.level} | {'on' if rule.on_by_default else 'off'} | {rule.summary} |"
        for rule in rules
    ]
    return (
        "\n".join(
            [
                "# Rules\n",
                "<!-- Generated from the rules' docstrings: python -m cutlint.report.manual > docs/rules.md -->\n",
                "`cutlint --explain RULE` prints a rule's page. A rule that is off runs only when selected.\n",
                "| Rule | Highest level | Default | Finds |\n|---|---|---|---|",
                *rows,
                *(f"\n## {rule.id}\n\n{rule.documentation}" for rule in rules),
            ]
        )
        + "\n"
    )


if __name__ == "__main__":
    print(render(), end="")
