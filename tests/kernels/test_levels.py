"""How the kernels are compiled: the same bits on every level, and tracebacks that can be followed."""

import json
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest
from fasttext_files import clustered_rows, numbered, random_rows, write_bin
from instruction_levels import output_on_every_level

import ftstore
from ftstore.kernels import levels

GOLDEN = Path(__file__).parents[1] / "golden"
# Only what the kernels compute alone: BLAS and the C library round differently from platform to platform.
BITS = """
import hashlib, sys, warnings, ftstore
warnings.simplefilter("ignore")
for path in sys.argv[1:]:
    model = ftstore.open(path)
    words = list(model)[:300]
    found = [model[words], model.embed([words * 8, words[::7]])]
    print(hashlib.sha256(b"".join(each.tobytes() for each in found)).hexdigest()[:16])
"""
ANSWERS = """
import hashlib, sys, warnings, ftstore
warnings.simplefilter("ignore")
*paths, source, target = sys.argv[1:]
for path in paths:
    model = ftstore.open(path)
    words = list(model)[:300]
    texts = [" ".join(words * 8), "qzx wordy, Über-Words!", " ".join(words[::7])]
    if model.predict_only:
        print(path, model.predict(texts, -1))
        continue
    found = [model[words].tobytes()]
    tokenizers = [None] if "subwords" in model.info() else ["whitespace", "words", "auto"]
    found += [model.embed(texts, tokenizer=name).tobytes() for name in tokenizers]
    if model.info()["semantic"]:
        found.append(model.embed(texts * 2, pooling="semantic").tobytes())
    for word in words[:20:4]:
        found += [model.most_similar(word, approximate=approximate) for approximate in (False, True)]
        found.append(model.most_similar(word, topn=None).tobytes())
    found.append(model.predict(texts, -1) if model.labels else None)
    print(path, hashlib.sha256(repr(found).encode()).hexdigest())
print(ftstore.build(source, target, codec="int8").digest)
"""


def test_every_instruction_level_gives_the_same_bits(tmp_path, lee_small, classifier_lossless):
    paths = [lee_small, classifier_lossless, *sorted(GOLDEN.glob("*.fts"))]
    words = [f"w{number}" for number in range(2500)]
    # The loops change shape at 32 and 64 dimensions, and have a tail where those do not divide it.
    for dim, options in [(64, {"codec": "pq"}), (131, {"size": "250KB"}), (300, {"codec": "float16"})]:
        rows = np.vstack([clustered_rows(len(words), dim), random_rows(200, dim)])
        source = write_bin(tmp_path / f"{dim}.bin", words, rows)
        ftstore.build(source, source.with_suffix(".fts"), index=True, **options)
        paths.append(source.with_suffix(".fts"))
    # Enough rows for every word's score to come from the codes.
    ftstore.build(numbered(clustered_rows(4500, 138)), tmp_path / "pairs.fts", code_bytes=69, index=True)
    paths.append(tmp_path / "pairs.fts")
    command = [sys.executable, "-c", ANSWERS, *paths, source, tmp_path / "built.fts"]
    assert len(output_on_every_level(command)) == len(paths) + 1


def test_every_level_gives_the_recorded_bits():
    """This is the check where a CPU has only one level, and it holds all platforms to the same bits."""
    recorded = json.loads((GOLDEN / "bits.json").read_text())
    command = [sys.executable, "-c", BITS, *(GOLDEN / f"{name}.fts" for name in recorded)]
    assert dict(zip(recorded, output_on_every_level(command), strict=True)) == recorded


def test_a_level_from_other_sources_is_refused():
    with pytest.raises(ImportError, match="older than the rest"):
        levels.addresses("api", "another fingerprint")


def test_a_traceback_names_the_installed_file_and_its_true_line(lee_small):
    with pytest.raises(TypeError) as caught:
        ftstore.open(lee_small).embed([3.5])
    frame = traceback.extract_tb(caught.value.__traceback__)[-1]
    lines = (Path(ftstore.__file__).parents[1] / frame.filename).read_text("utf-8").splitlines()
    assert "expected a text or a list of tokens" in lines[frame.lineno - 1]


def test_a_reader_loads_none_of_the_builders_kernels(lee_small):
    code = "import ftstore, sys; ftstore.open(sys.argv[1]).embed('fire'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, lee_small], text=True)
    assert "ftstore.kernels._api" in loaded
    assert "building" not in loaded
