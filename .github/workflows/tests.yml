name: Tests

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    name: ${{ matrix.system }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - {system: ubuntu-latest, python: "3.11"}
          - {system: macos-latest, python: "3.13"}
          - {system: windows-latest, python: "3.13"}
    steps:
      - name: Keep the bytes of signed and frozen files
        run: git config --global core.autocrlf false

      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false

      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: ${{ matrix.python }}

      - name: Install, with no compiler
        run: "python -m pip install --quiet --only-binary :all: --editable '.[dev]'"

      - name: Run the demo
        run: engram demo flow

      - name: Run the tests
        env:
          # The tests read and write their own files as UTF-8. The commands that they start do not inherit this.
          PYTHONUTF8: "1"
        run: python -m pytest -n auto -rfEs
