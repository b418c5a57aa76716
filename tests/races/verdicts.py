"""What racecheck said of each kernel, kept so that the comparison needs no GPU."""

from pathlib import Path
from typing import NamedTuple

from . import source

PATH = Path(__file__).with_name("racecheck.tsv")


class Verdict(NamedTuple):
    digest: str  # of the text that was run
    hazard: bool


def load():
    rows = [line.split("\t") for line in PATH.read_text().splitlines() if not line.startswith("#")]
    return {name: Verdict(digest, word == "hazard") for name, digest, word in rows}


def store(hazards, setting):
    head = ["# Written by `python -m races FOLDER --record`, in tests/.", f"# {setting}"]
    rows = [f"{d.name}\t{source.digest(d)}\t{'hazard' if hazard else 'clean'}" for d, hazard in hazards.items()]
    PATH.write_text("\n".join([*head, *rows, ""]))
