name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: PostgreSQL ${{ matrix.major }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        major: [15, 16, 17, 18]
    env:
      MAJOR: ${{ matrix.major }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: "1.95"
          components: clippy, rustfmt
      - uses: mamba-org/setup-micromamba@v2
      - name: Install the packages and the servers
        run: |
          sudo apt-get update
          sudo apt-get install --yes clang libclang-dev openssl pgbouncer shellcheck
          {
            echo "PG_CONFIG=$(scripts/conda-server "$MAJOR")"
            echo "OLD_PG_CONFIG=$(scripts/conda-server 14)"
            if ((MAJOR > 15)); then
              echo "UPGRADE_FROM_PG_CONFIG=$(scripts/conda-server $((MAJOR - 1)))"
            fi
          } >>"$GITHUB_ENV"
      - uses: Swatinem/rust-cache@v2
        with:
          key: pg${{ matrix.major }}
      - run: make lint
      - run: make test
      - run: make package
      - uses: actions/upload-artifact@v4
        with:
          name: postgres_fdw_rs-pg${{ matrix.major }}
          path: dist/*.tar.gz
