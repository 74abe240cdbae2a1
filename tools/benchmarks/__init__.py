"""The benchmarks. `python -m tools.benchmarks --help` lists them, and docs/benchmarks.md has the results."""
