import sys

if not sys.flags.safe_path:
    del sys.path[0]  # `python -m` puts the current folder there, and nothing may be imported from linted code

from cutlint.cli import main

sys.exit(main())
