"""Runs every benchmark, or those named: python tools/bench.py [lookups search ...]"""

import subprocess
import sys
from pathlib import Path


def main() -> None:
    scripts = {
        path.stem.removeprefix("bench_"): path for path in sorted(Path(__file__).parent.glob("bench_*.py"))
    }
    if unknown := set(sys.argv[1:]) - scripts.keys():
        sys.exit(f"no benchmark {min(unknown)!r}; there are: {', '.join(scripts)}")
    failed = []
    for topic in sys.argv[1:] or scripts:
        print(f"## {topic}\n", flush=True)
        if subprocess.run([sys.executable, scripts[topic]], check=False).returncode:
            failed.append(topic)
    if failed:
        sys.exit(f"failed to run: {', '.join(failed)}")


if __name__ == "__main__":
    main()
