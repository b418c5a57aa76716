- id: cutlint
  name: cutlint
  description: Find hangs and silent corruption in C++/CUDA code that uses CUTLASS
  entry: cutlint --hook
  language: python
  # cutlint chooses among all that a commit has: a configuration can add sources, and a submodule is a folder.
  types: []
  types_or: [file, directory]
  require_serial: true
