name: Benchmarks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  compare:
    if: github.event_name == 'pull_request'
    name: compare (${{ matrix.name }})
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: with the base
            arguments: BASE=HEAD^
          - name: Clang with GCC
            arguments: BASE=HEAD BASE_CC=gcc CC=clang
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2  # HEAD is the pull request merged into its base, which is HEAD^
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: make bench-compare ${{ matrix.arguments }} | tee comparison.txt
      - if: always()
        run: sed 's/^/    /' comparison.txt >> "$GITHUB_STEP_SUMMARY"

  # Runners differ, so follow the ratios to the peers through the history, not the times.
  history:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    concurrency: benchmark-history
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends r-cran-mgcv r-cran-lme4
      - run: make bench
      - run: cat docs/performance.md >> "$GITHUB_STEP_SUMMARY"
      - run: tools/record_history.sh
        env:
          GIT_AUTHOR_NAME: github-actions
          GIT_AUTHOR_EMAIL: github-actions@users.noreply.github.com
          GIT_COMMITTER_NAME: github-actions
          GIT_COMMITTER_EMAIL: github-actions@users.noreply.github.com
