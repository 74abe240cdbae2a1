name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    env:
      UV_PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # The full-disk test mounts a small disk in a namespace of its own.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  kernels:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pipx install uv
      - run: .ci/kernels

  # Builds a wheel for each Python, and runs the demo and tests/core.txt in it: see pyproject.toml.
  wheels:
    name: wheels (${{ matrix.os }}, ${{ matrix.kind }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, kind: manylinux }
          - { os: ubuntu-latest, kind: musllinux }
          - { os: ubuntu-24.04-arm, kind: manylinux }
          - { os: ubuntu-24.04-arm, kind: musllinux }
          - { os: macos-latest, kind: macosx }
          - { os: macos-15-intel, kind: macosx }
          - { os: windows-latest, kind: win }
    env:
      # A pull request tries the oldest Python, the newest, and one with no GIL.
      CIBW_BUILD: cp3${{ github.event_name == 'push' && '{11,12,13,14,14t,15,15t}' || '{11,14t,15}' }}-${{ matrix.kind }}_*
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pipx run cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}-${{ matrix.kind }}
          path: wheelhouse/*.whl
