"""Files that are cut short or damaged."""

import gzip
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
import source_samples as samples
from source_samples import WORDS, refusal, rows, written

TEXT = samples.word2vec_text(WORDS, rows(10, 2))
# Each file, and how many of its last bytes can go unnoticed.
FILES = {
    "fasttext": lambda _: (samples.fasttext_bin(dim=2, buckets=9), 0),
    "fasttext, old": lambda _: (samples.fasttext_bin(dim=2, buckets=9, version=None), 0),
    "ftz": lambda folder: (samples.write_ftz(folder / "ftz", cutoff=260, qnorm=True).read_bytes(), 0),
    "word2vec": lambda _: (samples.word2vec_binary(WORDS, rows(10, 2), b""), 0),
    "word2vec with newlines": lambda _: (samples.word2vec_binary(WORDS, rows(10, 2)), 1),
    # Text needs no final newline, so a shortened last number is still a valid file.
    "text": lambda _: (TEXT, len(TEXT.rpartition(b" ")[2])),
    "gensim": lambda _: (pickle.dumps(samples.keyed_vectors()), 0),
    "navec": lambda _: (samples.tar_of(samples.navec_members()), 10240 - 4096),  # tar's padding
    "gzip": lambda _: (gzip.compress(TEXT), 0),
    "zip": lambda _: (samples.zip_of({"m": TEXT}), 0),
}


@pytest.mark.parametrize("kind", FILES)
def test_cut_short_at_any_byte(tmp_path, kind):
    content, spare = FILES[kind](tmp_path)
    assert len(samples.opened(written(tmp_path, content))[1])
    for size in range(len(content) - spare):
        path = written(tmp_path, content[:size])
        assert refusal(path).startswith(f"{path}: ")


@pytest.mark.skipif(sys.platform == "win32", reason="the fuzzer caps memory with setrlimit")
def test_a_quick_fuzzing_run():
    tool = Path(__file__).parents[2] / "tools" / "fuzz.py"
    run = subprocess.run(
        [sys.executable, tool, "--cases", "100"], capture_output=True, text=True, timeout=600
    )
    assert run.returncode == 0, run.stdout + run.stderr
    outcomes = re.findall(r"(\d+) read, (\d+) refused", run.stdout)
    # Damage that is always refused, or never, would not reach far into the parsers.
    assert all(sum(map(int, column)) > 500 for column in zip(*outcomes, strict=True)) and len(outcomes) > 30
