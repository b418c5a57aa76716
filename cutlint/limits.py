"""Bounds on the input, each far above real code. A file past one is refused, and the others are still linted."""

FILE_BYTES = 16 * 2**20
NESTING = 1_000  # of brackets
EXPRESSION_BYTES = 100_000  # between one `;`, `,` or brace and the next, without white space
INCLUDE_DEPTH = 200
RECURSION = 6_000  # Python calls: about three for each operator, branch or definition that is followed
SECONDS = 120  # of CPU time, for one file
DEEP_SECONDS = 600  # for one file, under --deep
WALL_PER_CPU = 10  # how much longer the limit on wall time is
