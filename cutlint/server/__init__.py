"""`cutlint --server`: a language server."""
