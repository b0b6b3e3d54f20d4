name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.task }}
    runs-on: ubuntu-22.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        task:
          - cargo xtask ci
          - cargo xtask mpitest --mpi mpich
          - cargo xtask mpitest --nodes 2
          - COMM_SHARED_MEMORY=0 cargo xtask mpitest
          - cargo xtask demo && cargo xtask bench --check
          - cargo xtask check-install
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile default && rustup default stable
      - run: ${{ matrix.task }}
