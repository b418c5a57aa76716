"""`--deep`: what libclang knows of a translation unit, as plain data."""
