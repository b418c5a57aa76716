"""From bytes to syntax trees: the pre-pass, the outline and tree-sitter."""
