name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # Debian has Chromium as a package; Ubuntu has only a snap.
    container: python:3.15-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v5
        with:
          path: ~/.cache/huggingface
          key: test-models
      - run: bash .ci/run
