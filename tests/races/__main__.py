"""`python -m races FOLDER`, in `tests/`, writes the kernels. The name of a mutated one ends in its mutation."""

import argparse
from pathlib import Path

from . import designs, racecheck, verdicts, write


def main():
    parser = argparse.ArgumentParser(prog="python -m races", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--record", action="store_true", help=f"run racecheck on a GPU, and rewrite {verdicts.PATH.name}"
    )
    arguments = parser.parse_args()
    chosen = designs()
    write(chosen, arguments.folder)
    if arguments.record:
        verdicts.store(racecheck.run(racecheck.build(chosen, arguments.folder)), racecheck.setting())


if __name__ == "__main__":
    main()
