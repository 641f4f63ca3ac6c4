name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.15"]
    env:
      UV_PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the upgrade tests run earlier releases
      - uses: astral-sh/setup-uv@v6
      - uses: mamba-org/setup-micromamba@v2 # the tests install Temporal's server with it
      - run: sudo apt-get update && sudo apt-get install -y postgresql pgbouncer
      - run: bash .ci/run
