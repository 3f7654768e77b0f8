name: CI

on:
  push:
    branches: [main]
  pull_request:
  # A release runs it too.
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    name: Lint and test on kind
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      # The release of kind that published the node image for the Kubernetes of tests/lab/packages.
      - uses: helm/kind-action@v1
        with:
          version: v0.31.0
          install_only: true
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - uses: actions/cache@v5
        with:
          key: cargo-1.95-${{ hashFiles('Cargo.lock') }}
          path: |
            ~/.cargo/registry
            target
      - run: sudo -E env "PATH=$PATH" LAB_ENGINE=host bash .ci/run
      - name: Let the cache read what root has built
        run: sudo chown -R "$USER" ~/.cargo target

  # `make lint` makes cargo-deny's other checks. This one needs the RustSec database on GitHub.
  advisories:
    name: Look for dependencies with known vulnerabilities
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories
          rust-version: "1.95"

  # The lab builds the Dockerfile with another builder image and profile.
  image:
    name: Build the image as users do
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag unstarve .
      - run: docker run --rm unstarve --version
