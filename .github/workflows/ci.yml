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
          - COMM_SHARED_MEMORY=0 cargo xtask mpitest --integration
          - cargo xtask mpitest --integration --nodes 2
          - cargo xtask mpitest --mpi mpich
          - COMM_SHARED_MEMORY=0 cargo xtask mpitest --integration --mpi mpich
          - cargo xtask demo && cargo xtask bench --check
          - cargo xtask check-release && cargo xtask check-install
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # check-release reads the released commit
      - run: rustup toolchain install stable --profile default && rustup default stable
      - run: ${{ matrix.task }}
