# Copy to .github/workflows/cutlint.yml. Replace OWNER/cutlint@REF with cutlint's repository and a commit of it.
name: cutlint

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: cutlint-${{ github.ref }}
  cancel-in-progress: true

jobs:
  cutlint:
    name: cutlint
    runs-on: ubuntu-latest
    permissions:
      contents: read # to check out
      security-events: write # to upload the report
      actions: read # for the upload in a private repository
    steps:
      - uses: actions/checkout@v6 # zizmor: ignore[unpinned-uses] GitHub's own action, by its major tag
        with:
          persist-credentials: false
          submodules: true # so that cutlint reads your own CUTLASS
      - uses: OWNER/cutlint@REF # zizmor: ignore[unpinned-uses] a placeholder
