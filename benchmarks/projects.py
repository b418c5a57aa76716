"""Lints public projects at pinned commits, and prints what changed against the stored findings.

The exit status is 0 if nothing changed, 1 for a change or a finding with no verdict, and 2 for trouble.
"""

from __future__ import annotations

import argparse
import hashlib
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
CUTLASS = "NVIDIA/cutlass"
CUTLASS_FOLDERS = ("include", "tools/util/include")
UNITS = (".cu", ".cc", ".cpp", ".cxx")
EXPORTED = (*UNITS, ".cuh", ".h", ".hh", ".hpp", ".hxx", ".impl", ".inc", ".inl", ".ipp", ".tpp", ".gitmodules")
FILE_MODES = ("100644", "100755")
SUBMODULE_MODE = "160000"
COLUMNS = ["project", "place", "rule", "level", "verdict", "reason"]
AUDITS = ("narrow-offset",)  # they list what is right for most sizes, so their findings get no verdicts
VERDICTS = ("fix", "harmless", "false", "unread")


class Trouble(Exception):
    """Something that stops the comparison."""


class Entry(NamedTuple):
    """A file or a submodule of a commit."""

    path: str
    mode: str
    object_id: str
    clone: str


class Site(NamedTuple):
    project: str
    path: str
    line: int
    column: int
    rule: str
    repeat: int = 0  # a rule can report one place more than once

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"

    def __str__(self) -> str:
        return f"{self.project} {self.place} [{self.rule}]"


class Label(NamedTuple):
    level: str
    verdict: str = "unread"
    reason: str = ""


Findings = dict[Site, Label]


# Exporting a commit


def git(clone: str, *arguments: str, given: str = "") -> bytes:
    # A partial clone would otherwise download the blobs that it lacks.
    environment = {**os.environ, "GIT_NO_LAZY_FETCH": "1"}
    command = ["git", "--git-dir", clone, *arguments]
    done = subprocess.run(command, input=given.encode(), capture_output=True, env=environment)
    if done.returncode:
        raise Trouble(f"git {arguments[0]} in {clone}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def clone_of(pattern: str, project: str) -> str:
    owner, _, name = project.partition("/")
    return pattern.replace("{owner}", owner).replace("{name}", name)


def absent_objects(clone: str, object_ids: list[str]) -> set[str]:
    answers = git(clone, "cat-file", "--batch-check", given="".join(f"{each}\n" for each in object_ids))
    return {line.split()[0] for line in answers.decode().splitlines() if line.endswith(" missing")}


def entries(clone: str, commit: str, *folders: str) -> list[Entry]:
    found = []
    for row in filter(None, git(clone, "ls-tree", "-r", "-z", commit, *folders).split(b"\0")):
        mode, _, object_id, path = os.fsdecode(row).split(maxsplit=3)
        if not {"/", "..", ".git"} & set(PurePosixPath(path).parts):
            found.append(Entry(path, mode, object_id, clone))
    return found


def pinned_cutlass(pattern: str, submodule: Entry) -> list[Entry]:
    clone = clone_of(pattern, CUTLASS)
    if not os.path.isdir(clone) or absent_objects(clone, [submodule.object_id]):
        print(f"note: no clone has CUTLASS {submodule.object_id[:7]}, so {submodule.path} stays empty")
        return []
    headers = entries(clone, submodule.object_id, *CUTLASS_FOLDERS)
    return [header._replace(path=f"{submodule.path}/{header.path}") for header in headers]


def sources(pattern: str, project: str, commit: str) -> list[Entry]:
    found = entries(clone_of(pattern, project), commit)
    submodules = [each for each in found if each.mode == SUBMODULE_MODE and each.path.lower().endswith("cutlass")]
    for submodule in submodules:
        found += pinned_cutlass(pattern, submodule)
    return [each for each in found if each.mode in FILE_MODES and each.path.lower().endswith(EXPORTED)]


def by_clone(files: list[Entry]) -> dict[str, list[Entry]]:
    groups: dict[str, list[Entry]] = {}
    for file in files:
        groups.setdefault(file.clone, []).append(file)
    return groups


def lacking(files: list[Entry]) -> set[str]:
    """The paths whose content is not in the clone."""
    paths = set()
    for clone, group in by_clone(files).items():
        absent = absent_objects(clone, [file.object_id for file in group])
        paths |= {file.path for file in group if file.object_id in absent}
    return paths


def write_files(files: list[Entry], root: Path) -> None:
    for clone, group in by_clone(files).items():
        request = "".join(f"{file.object_id}\n" for file in group)
        blobs = io.BytesIO(git(clone, "cat-file", "--batch=%(objectsize)", given=request))
        for file in group:
            target = root / file.path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(blobs.read(int(blobs.readline())))
            blobs.readline()


def exported(files: list[Entry], cache: Path) -> Path:
    """A git work tree with these files. It is named for its content, so it is never stale."""
    content = json.dumps([(file.path, file.object_id) for file in files])
    tree = cache / hashlib.sha256(content.encode()).hexdigest()[:20]
    if not tree.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            unfinished = Path(scratch, "tree")
            subprocess.run(["git", "init", "-q", unfinished], check=True)
            write_files(files, unfinished)
            unfinished.rename(tree)
    return tree


# Running the linter


def linter(command: str) -> list[str]:
    """The command, in a form that works from any folder."""
    words = shlex.split(command)
    program = shutil.which(words[0]) if words else None
    if not program:
        raise Trouble(f"no such command: {command}")
    return [os.path.abspath(program), *words[1:]]


def installed_rules(command: list[str]) -> dict[str, str]:
    """Each rule's id, and whether it is "on" or "off" by default."""
    done = subprocess.run([*command, "--list-rules"], capture_output=True, text=True)
    if done.returncode:
        raise Trouble(f"--list-rules failed: {done.stderr.strip()}")
    return {words[0]: words[2] for words in map(str.split, done.stdout.splitlines())}


def lint(command: list[str], rules: list[str], project: str, tree: Path) -> tuple[Findings, list[str]]:
    """The findings, each with its message as the reason, and the trouble."""
    arguments = [*command, "--format", "json", "--select", ",".join(rules)]
    done = subprocess.run(arguments, cwd=tree, capture_output=True, text=True)
    try:
        report = json.loads(done.stdout)
    except ValueError:
        raise Trouble(f"no report, and exit status {done.returncode}: {done.stderr.strip()}") from None
    found: Findings = {}
    for finding in report["findings"]:
        at = finding["location"]
        site = Site(project, at["path"], at["line"], at["column"], finding["rule"])
        add(found, site, Label(finding["level"], reason=finding["message"]))
    return found, [f"{each['path']}: {each['message']}" for each in report["trouble"]]


# The stored list


def add(findings: Findings, site: Site, label: Label) -> None:
    while site in findings:
        site = site._replace(repeat=site.repeat + 1)
    findings[site] = label


def parse_row(row: list[str]) -> tuple[Site, Label]:
    project, place, rule, level, verdict, reason = row + [""] * (len(COLUMNS) - len(row))
    path, line, column = place.rsplit(":", 2)
    if verdict and verdict not in VERDICTS:
        raise ValueError(f"the verdict {verdict!r} is none of {', '.join(VERDICTS)}")
    return Site(project, path, int(line), int(column), rule), Label(level, verdict or "unread", reason)


def load(file: Path) -> Findings:
    findings: Findings = {}
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    for number, line in enumerate(lines, 1):
        row = line.split("\t")
        try:
            if line and row != COLUMNS:
                add(findings, *parse_row(row))
        except ValueError as error:
            raise Trouble(f"{file}:{number}: {error}") from None
    return findings


def save(file: Path, findings: Findings) -> None:
    rows = [[site.project, site.place, site.rule, *label] for site, label in sorted(findings.items())]
    file.write_text("".join("\t".join(row).rstrip() + "\n" for row in [COLUMNS, *rows]), encoding="utf-8")


def with_verdicts(found: Findings, stored: Findings) -> Findings:
    """Drops the messages, which quote the projects' source."""
    return {site: stored.get(site, Label(now.level))._replace(level=now.level) for site, now in found.items()}


def changes(stored: Findings, found: Findings) -> list[str]:
    lines = []
    for site in sorted(stored.keys() | found.keys()):
        before, now = stored.get(site), found.get(site)
        if now and not before:
            lines.append(f"new: {site} {now.level}: {now.reason}")
        elif before and not now:
            lines.append(f"gone: {site} was {before.verdict}: {before.reason}")
        elif before and now:
            if before.level != now.level:
                lines.append(f"level: {site} {before.level} -> {now.level}")
            if before.verdict == "unread":
                lines.append(f"unread: {site} {now.level}: {now.reason}")
    return lines


def table(findings: Findings, defaults: dict[str, str]) -> str:
    lines = ["| Rule | Default | Findings | Worth fixing | False |", "|---|---|---|---|---|"]
    for rule, default in sorted(defaults.items()):
        verdicts = Counter(label.verdict for site, label in findings.items() if site.rule == rule)
        unread = f" ({verdicts['unread']} unread)" if verdicts["unread"] else ""
        lines.append(f"| `{rule}` | {default} | {verdicts.total()}{unread} | {verdicts['fix']} | {verdicts['false']} |")
    return "\n".join(lines)


# The command


def parse_options() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cutlint-projects")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clones", metavar="PATTERN", help="the git directories, as in 'clones/{owner}/{name}.git'")
    parser.add_argument("--command", default="cutlint", help="the linter, with any flags (default: cutlint)")
    parser.add_argument("--projects", metavar="NAMES", help="only these, comma-separated, with or without the owner")
    parser.add_argument("--rules", metavar="IDS", help="only these, comma-separated (default: all but the audits)")
    parser.add_argument("--update", action="store_true", help="store the findings; new ones are marked unread")
    parser.add_argument("--table", action="store_true", help="print the stored verdicts by rule; needs no clones")
    parser.add_argument("--pins", type=Path, default=HERE / "projects.toml", help="the projects and their commits")
    parser.add_argument("--findings", type=Path, default=HERE / "findings.tsv", help="the stored findings")
    parser.add_argument("--cache", type=Path, default=cache, help="the folder for the exported sources")
    options = parser.parse_args()
    if not options.clones and (options.update or not options.table):
        parser.error("--clones is required")
    return options


def chosen(known: dict[str, str], names: str | None) -> dict[str, str]:
    """The named projects or rules, or all if none is named."""
    if not names:
        return known
    keys = {key.rpartition("/")[2]: key for key in known} | {key: key for key in known}
    if unknown := [name for name in names.split(",") if name not in keys]:
        raise Trouble(f"unknown: {', '.join(unknown)}")
    return {keys[name]: known[keys[name]] for name in names.split(",")}


def compare(options: argparse.Namespace, rules: list[str], project: str, commit: str, stored: Findings) -> int:
    """Prints one project's changes, and returns its exit status. With --update it also changes `stored`."""
    files = sources(options.clones, project, commit)
    skipped = lacking(files)
    for path in sorted(skipped):
        print(f"note: {project} {path} is not in the clone, and is left out")
    tree = exported([file for file in files if file.path not in skipped], options.cache)
    found, trouble = lint(linter(options.command), rules, project, tree)
    expected = {
        site: label
        for site, label in stored.items()
        if site.project == project and site.path not in skipped and (not options.rules or site.rule in rules)
    }
    lines = changes(expected, found)
    print(*lines, *(f"trouble: {project} {each}" for each in trouble), f"{project}: {len(found)} findings", sep="\n")
    if trouble:
        return 2  # no update: a file that was not linted would lose its verdicts
    if options.update:
        for site in expected:
            del stored[site]
        stored.update(with_verdicts(found, expected))
        save(options.findings, stored)
    return 1 if lines else 0


def run(options: argparse.Namespace) -> int:
    commits = chosen(tomllib.loads(options.pins.read_text(encoding="utf-8")), options.projects)
    rules = chosen(installed_rules(linter(options.command)), options.rules)
    rules = {rule: default for rule, default in rules.items() if options.rules or rule not in AUDITS}
    stored = load(options.findings)
    status = 0
    for project, commit in commits.items() if options.clones else ():
        try:
            status = max(status, compare(options, list(rules), project, commit, stored))
        except Trouble as error:
            print(f"trouble: {project} {error}")
            status = 2
        sys.stdout.flush()
    if options.table:
        print(table({site: label for site, label in stored.items() if site.project in commits}, rules))
    return status


def main() -> int:
    try:
        return run(parse_options())
    except (Trouble, OSError, tomllib.TOMLDecodeError) as error:
        print(f"trouble: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
