# Builds and checks the archives and the wheels, and keeps them as artifacts. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        machine: [x86_64, aarch64]
    # scripts/release runs on Debian 12 and x86-64. It cross-compiles for aarch64.
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 120
    steps:
      # Without git, the checkout would not be a clone. micromamba's download is packed with bzip2.
      - run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The checkout belongs to another user than the container's root.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: scripts/release --only ${{ matrix.machine }}
      - uses: actions/upload-artifact@v4
        with:
          name: firstdiff-${{ matrix.machine }}
          path: dist/
          if-no-files-found: error

  # The job above only emulates aarch64. This one runs each release on a real processor.
  run:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        include:
          - { machine: x86_64, runner: ubuntu-24.04 }
          - { machine: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: firstdiff-${{ matrix.machine }}
      - run: sha256sum --check SHA256SUMS
      - run: mkdir archive && tar -xf firstdiff-*.tar.gz -C archive --strip-components=1
      - run: python3 -m venv venv && venv/bin/pip install --no-index firstdiff-*.whl
      - run: FIRSTDIFF=archive/firstdiff archive/samples/demo.sh
      - run: FIRSTDIFF=venv/bin/firstdiff archive/samples/demo.sh
