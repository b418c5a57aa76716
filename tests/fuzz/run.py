"""`python tests/fuzz/run.py prepass|ptx CORPUS_FOLDER -max_total_time=600`. It needs `pip install atheris`."""

import sys

import atheris

with atheris.instrument_imports(include=["cutlint"]):
    import targets

atheris.Setup([sys.argv[0], *sys.argv[2:]], getattr(targets, f"check_{sys.argv[1]}"))
atheris.Fuzz()
