# Checks that approvers signed every change to agents' memory. Written by `engram ci init`.
#
# pull_request_target runs the default branch's copy of this file, so a pull request cannot change its own check.
# The pull request is only fetched and read. Never add a step here that checks it out or runs its code.
# It also checks pull requests into the branch engram-memory, which holds no workflow of its own.
#
# A public repository blocks that event until an admin allows it for this file, in Settings > Actions > Policies.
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
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.12"

      - name: Install Engram, before any file of the repository is here
        env:
          # All that builds and runs the check. Nothing else is installed, and never a later version.
          PACKAGES: >-
            attrs==26.1.0 cffi==2.1.1 click==8.5.1 cryptography==51.0.1 dulwich==1.2.22 hatchling==1.33.0
            jsonschema==4.26.0 jsonschema-specifications==2025.9.1 markdown-it-py==4.4.0 mdurl==0.1.2
            packaging==26.4 pathspec==1.1.1 pluggy==1.7.0 psutil==7.2.2 pycparser==3.12 PyStemmer==3.1.0 python-frontmatter==1.3.0
            PyYAML==6.0.5 referencing==0.37.0 regex==2026.12.28 rpds-py==2026.9.1 ruamel.yaml==0.19.1 snowballstemmer==3.2.1
            sshsig==0.3.1 tomlkit==0.15.3 trove-classifiers==2026.9.21.13 typing_extensions==4.16.0 urllib3==2.8.1
        run: |
          if [ -z "$SOURCE" ]; then
            echo "::error::Set the repository variable ENGRAM_SOURCE, or run: engram ci init --from SOURCE --overwrite"
            exit 1
          fi
          python -I -m venv "$RUNNER_TEMP/engram"
          echo "$PACKAGES" | xargs "$RUNNER_TEMP/engram/bin/pip" install --quiet --no-deps --only-binary :all:
          "$RUNNER_TEMP/engram/bin/pip" install --quiet --no-deps --no-build-isolation -- "$SOURCE"

      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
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
