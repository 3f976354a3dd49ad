# Checks that approvers signed every change to agents' memory. Written by `engram ci init`.
#
# pull_request_target runs the default branch's copy of this file, so a pull request cannot change its own check.
# The pull request is only fetched and read. Never add a step here that checks it out or runs its code.
name: Engram

on:
  pull_request_target:
    types: [opened, synchronize, reopened, edited]
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  memory:
    name: Memory is approved
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      # The one version of Engram to run: git+https://HOST/PATH@COMMIT, or https://HOST/FILE.whl#sha256=HASH
      SOURCE: ${{ vars.ENGRAM_SOURCE }}
      # An admin sets this repository variable to admit a new store, or a new root after `engram trust reset`.
      ACCEPT_ROOT: ${{ vars.ENGRAM_ACCEPT_ROOT }}
      BASE_BRANCH: ${{ github.event.pull_request.base.ref }}
      BASE_COMMIT: >-
        ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha
        || (github.event.created && github.sha) || github.event.before }}
      HEAD_COMMIT: ${{ github.event.pull_request.head.sha || github.sha }}
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install Engram, before any file of the repository is here
        run: |
          if [ -z "$SOURCE" ]; then
            echo "::error::Set the repository variable ENGRAM_SOURCE, or run: engram ci init --from SOURCE --overwrite"
            exit 1
          fi
          python -I -m venv "$RUNNER_TEMP/engram"
          "$RUNNER_TEMP/engram/bin/pip" install --quiet -- "$SOURCE"

      - uses: actions/checkout@v6
        with:
          fetch-depth: 0

      - name: Verify
        run: |
          git fetch --quiet --no-tags --no-recurse-submodules origin "$HEAD_COMMIT" "$BASE_COMMIT"
          if [ -n "$BASE_BRANCH" ]; then base="refs/remotes/origin/$BASE_BRANCH"; else base="$BASE_COMMIT"; fi
          check() {
            "$RUNNER_TEMP/engram/bin/engram" verify --base "$base" --head "$HEAD_COMMIT" \
              ${ACCEPT_ROOT:+--accept-root "$ACCEPT_ROOT"} "$@"
          }
          check --format markdown >> "$GITHUB_STEP_SUMMARY" || true
          check --format github
