"""`python -m differential FIRST COUNT`, in `tests/`, compares that many programs. With no count it prints the one."""

import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from . import Program, compare

BATCH = 200


def batch(seeds):
    with tempfile.TemporaryDirectory() as folder:
        return compare(seeds, Path(folder))


def main(first, count=None):
    if count is None:
        print(Program(first).text)
        return 0
    seeds, total = range(first, first + count), Counter()
    with ProcessPoolExecutor() as pool:
        for counts, wrong in pool.map(batch, [seeds[at : at + BATCH] for at in range(0, count, BATCH)]):
            total += counts
            print(*wrong, sep="\n", end="\n" if wrong else "")
    print(f"{count} programs: {total['right']} values right, {total['refused']} refused, {total['wrong']} wrong")
    return 1 if total["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
