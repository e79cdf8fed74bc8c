name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  systems:
    name: ${{ matrix.os }}, ${{ matrix.dependencies }} dependencies
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        dependencies: [oldest, newest]
        include:
          - dependencies: oldest
            python: "3.11"
            packages: --group test-core --group extras --constraint tools/oldest.txt
          - dependencies: newest
            python: "3.x"
            packages: --group test
          - os: ubuntu-latest
            dependencies: free-threaded
            python: "3.14t"
            packages: --group test-core
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install "pip>=25.1"
      - run: python -m pip install . ${{ matrix.packages }}
      - run: python tools/check_install.py
      - run: python -m pytest -q -n 2

  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [lint, demo, docs, sanitize, test-avx512]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: matrix.target == 'test-avx512'
        run: sudo apt-get update && sudo apt-get install -y libsimde-dev
      - run: make ${{ matrix.target }}

  warnings:
    name: No warnings from ${{ matrix.compiler }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    strategy:
      matrix:
        compiler: [gcc, clang]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install .
        env:
          CC: ${{ matrix.compiler }}
          CFLAGS: -Wall -Wextra -Werror
      - run: python tools/check_install.py
