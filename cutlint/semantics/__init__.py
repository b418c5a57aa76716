"""What the code means: names, types, constants, values, guards and ranges."""
