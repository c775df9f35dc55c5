# This workflow has not yet run on GitHub, nor have the checks on macOS or Windows.
name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    # The image for rv32:// is built from a Debian source package.
    container: ${{ matrix.os == 'ubuntu-latest' && format('python:{0}-bookworm', matrix.python) || '' }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        if: runner.os != 'Linux'
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: tools/pinned.txt

      - name: Every step
        if: runner.os == 'Linux'
        run: .ci/run

      # The benchmarks need MicroPython with viper. With CI empty, the tests that need it, or
      # qemu-user, which is for Linux only, skip instead of failing.
      - name: Every step but the benchmarks
        if: runner.os != 'Linux'
        env:
          CI: ""
        run: python tools/check.py ruff imports mypy mypy-firmware mpy-cross docs pytest
