name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, python: "3.11", command: .ci/run }
          - { os: ubuntu-24.04, python: "3.14", command: make run test test-slow test-platforms }
          # Slurm's tests need Debian's packages.
          - { os: macos-15, python: "3.11", command: make run test test-slow }
          - { os: macos-15, python: "3.14", command: make run test }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - run: ${{ matrix.command }}

  oldest-glibc:
    runs-on: ubuntu-24.04
    container: almalinux:8
    timeout-minutes: 60
    steps:
      - run: dnf install -y git make python3.12
      - uses: actions/checkout@v4
      - run: make run test
