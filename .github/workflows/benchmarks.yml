name: Benchmarks on ARM

on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

defaults:
  run:
    shell: bash # with pipefail, so that `tee` hides no failure

jobs:
  # Some of the texts are Debian packages, which macOS cannot fetch.
  models:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update -qq
      - run: .ci/fetch-models models
      - uses: actions/upload-artifact@v4
        with:
          name: models
          path: models
          compression-level: 1
          retention-days: 1

  benchmarks:
    needs: models
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-latest]
    env:
      FTSTORE_BENCH: ${{ github.workspace }}/models
      FTSTORE_KERNELS: neon # fail, and do not time the baseline in its place
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: models
          path: models
      - name: Install ftstore and its peers
        run: |
          pip install uv
          uv sync --locked --extra test
          uv pip install usearch
          for peer in rabitqlib fasttext-new fasttext-turbo model2vec model2vec-rs; do
            uv pip install --target "$FTSTORE_BENCH/peers/$peer" "$peer"
          done
          uv pip install --target "$FTSTORE_BENCH/peers/laghu" laghu 'tokenizers<1'
      - run: uv run --no-sync python -m tools.benchmarks.prepare wide tokens
      # The runners are shared, so a missed target is shown and does not fail the job.
      - run: uv run --no-sync python -m tools.benchmarks --lenient search classifiers tokens | tee -a "$GITHUB_STEP_SUMMARY"
