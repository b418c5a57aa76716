import sys

from cutlint.cli import main

sys.exit(main())
