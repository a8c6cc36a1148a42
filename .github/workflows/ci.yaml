name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  lint:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - run: scripts/lint

  # The conformance tests need files that are not in this repository, so they are reported as ignored.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: Swatinem/rust-cache@v2
      - run: tests/run
      - name: Run the action on the examples
        uses: ./
        with:
          binary: target/debug/plimsoll
          paths: examples/manifests/database.yaml
          state: examples/state
          fail-on: warn

  # In Debian 12, whose containerd and buildah the suite is written for. It makes namespaces and mounts, hence --privileged.
  pods:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: rust:1.95-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: Swatinem/rust-cache@v2
      - run: scripts/install-node-packages
      - run: tests/run-pods

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: docker build --tag plimsoll .
      - name: Run it as OpenShift would, with an arbitrary user and nothing to write to
        run: |
          docker run --rm --read-only --cap-drop ALL --user 1000670000 --volume "$PWD/examples:/examples:ro" \
            plimsoll check --state /examples/state /examples/manifests/second-default-class.yaml
