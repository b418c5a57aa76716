- id: cutlint
  name: cutlint
  description: Find hangs and silent corruption in C++/CUDA code that uses CUTLASS
  entry: cutlint --force-exclude --with-includers
  language: python
  files: \.(cu|cuh|h|hh|hpp|inl|cc|cpp|cxx)$
  require_serial: true
