name: cutlint
description: Find hangs and silent corruption in C++/CUDA code that uses CUTLASS, and report them to code scanning

inputs:
  paths:
    description: Files and folders to lint, one on each line
    default: .
  arguments:
    description: Further arguments for cutlint, one on each line, such as --cutlass=external/cutlass
    default: ""
  upload:
    description: Whether to upload the report to code scanning, which needs `security-events` to be writable
    default: "true"
  category:
    description: Tells this analysis from others of the same commit
    default: cutlint

outputs:
  sarif-file:
    description: The path of the report, or nothing if cutlint wrote none
    value: ${{ steps.lint.outputs.sarif-file }}
  status:
    description: 0 for clean, 1 for findings, 2 for trouble
    value: ${{ steps.lint.outputs.status }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6 # zizmor: ignore[unpinned-uses] GitHub's own action, by its major tag
      with:
        python-version: "3.12"
        # The job's later steps keep their own Python. But setup-python then leaves LD_LIBRARY_PATH alone too, and outside
        # the hosted runners' tool cache its Python finds libpython by nothing else. So the steps below set it themselves.
        update-environment: false

    - id: install
      name: Install cutlint
      shell: bash
      env:
        BASE_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # Nothing may be imported from the linted repository. -I does not reach the build that pip starts.
        unset PYTHONPATH
        export LD_LIBRARY_PATH=${BASE_PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        cd "$RUNNER_TEMP"
        venv=$(mktemp -d "$RUNNER_TEMP/cutlint-venv.XXXXXX")
        "$BASE_PYTHON" -I -m venv "$venv"
        "$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "python=$venv/bin/python" >> "$GITHUB_OUTPUT"

    - id: lint
      name: Lint
      shell: bash
      env:
        BASE_PYTHON: ${{ steps.python.outputs.python-path }}
        CUTLINT_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
      run: |
        export LD_LIBRARY_PATH=${BASE_PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        sarif=$(mktemp -d "$RUNNER_TEMP/cutlint-report.XXXXXX")/cutlint.sarif
        command=("$CUTLINT_PYTHON" -I -m cutlint)
        while read -r argument; do
          if [[ -n $argument ]]; then command+=("$argument"); fi
        done <<< "$INPUT_ARGUMENTS"
        while read -r path; do
          if [[ $path == -* ]]; then path=./$path; fi
          if [[ -n $path ]]; then command+=("$path"); fi
        done <<< "$INPUT_PATHS"

        status=0
        "${command[@]}" --statistics --format sarif --output "$sarif" --tee || status=$?
        if [[ -s $sarif ]]; then echo "sarif-file=$sarif" >> "$GITHUB_OUTPUT"; fi
        if [[ ! -s $sarif || $status -gt 2 ]]; then status=2; fi
        echo "status=$status" >> "$GITHUB_OUTPUT"

    - id: upload
      name: Upload the report
      if: inputs.upload == 'true' && steps.lint.outputs.sarif-file != ''
      uses: github/codeql-action/upload-sarif@v4 # zizmor: ignore[unpinned-uses] GitHub's own action, by its major tag
      with:
        sarif_file: ${{ steps.lint.outputs.sarif-file }}
        category: ${{ inputs.category }}

    - id: verdict
      name: Fail on findings or trouble
      shell: bash
      env:
        STATUS: ${{ steps.lint.outputs.status }}
      run: |
        case $STATUS in
          0) ;;
          1) echo "::error::cutlint has findings: see the log of its Lint step"; exit 1 ;;
          *) echo "::error::cutlint could not lint everything: see its messages above"; exit 2 ;;
        esac
