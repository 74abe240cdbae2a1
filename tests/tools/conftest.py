import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def python(tmp_path):
    """Runs Python beside a copy of the benchmarks, whose models are in an empty folder."""
    shutil.copytree(ROOT / "tools/benchmarks", tmp_path / "tools/benchmarks")
    (tmp_path / "models").mkdir()
    environment = os.environ | {"FTSTORE_BENCH": str(tmp_path / "models")}

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")

    return run
