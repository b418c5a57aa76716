"""C++ names, types and templates, and libclang."""
