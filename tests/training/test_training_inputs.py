import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ftstore
from ftstore.cli import main

SMALL = {"dim": 4, "maxn": 0, "epochs": 1, "min_count": 1, "threads": 1, "codec": "float32"}
LINES = [f"the café w{n % 7} sells w{n % 5} to w{n % 3}" for n in range(60)]
TOKENS = [line.split() for line in LINES]
GIVEN = {
    "list": lambda: LINES,
    "generator": lambda: (line + "\r\n" for line in LINES),
    "bytes": lambda: [line.encode() for line in LINES],
    "token lists": lambda: iter(TOKENS),
    "gaps": lambda: [None, *LINES, float("nan"), "", []],
    "numpy": lambda: np.array(LINES)[:, None],
    "pandas": lambda: pd.Series([*LINES, None], index=np.arange(61)[::-1] / 2),
    "polars": lambda: pl.Series([*LINES, None]),
    "polars lists": lambda: pl.Series(TOKENS),
    "arrow": lambda: pa.chunked_array([LINES[:9], [None, *LINES[9:]]]),
    "arrow lists": lambda: pa.array(TOKENS),
}


@pytest.fixture
def digest(tmp_path):
    return lambda corpus, **options: ftstore.train(corpus, tmp_path / "m.fts", **SMALL | options).digest


@pytest.fixture
def of_a_file(tmp_path, digest, monkeypatch):
    monkeypatch.setattr("ftstore.training.texts.BLOCK_CHARACTERS", 100)
    monkeypatch.setattr("ftstore.training.texts._ROWS_AT_ONCE", 7)
    (tmp_path / "corpus.txt").write_bytes("\n".join(LINES).encode())
    return digest(tmp_path / "corpus.txt")


@pytest.mark.parametrize("kind", GIVEN)
def test_pythons_texts_give_the_model_that_a_file_gives(kind, digest, of_a_file):
    assert digest(GIVEN[kind]()) == of_a_file


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_data_frame_needs_its_column(frame, digest, of_a_file):
    table = frame({"id": list(range(60)), "text": LINES})
    assert digest(table, column="text") == of_a_file
    with pytest.raises(ftstore.OptionError, match="name the column"):
        digest(table)
    with pytest.raises(ftstore.SourceError, match="no column 'body'; it has 'id', 'text'"):
        digest(table, column="body")


def test_a_folder_is_its_files_in_order(tmp_path, digest, of_a_file):
    (folder := tmp_path / "texts" / "a").mkdir(parents=True)
    (folder / "1.txt").write_bytes("\n".join(LINES[:20]).encode())  # with no end to its last line
    (folder / "2.gz").write_bytes(gzip.compress("\n".join(LINES[20:]).encode("utf-8-sig")))
    for other in ("README.md", ".hidden", "_SUCCESS"):
        (folder.parent / other).write_text("other words")
    assert digest(folder.parent) == digest(f"{folder}/[12]*") == of_a_file
    with pytest.raises(ftstore.WriteError, match="it is also an input"):
        ftstore.train(folder, folder / "1.txt")
    (folder / "3.txt").write_bytes(b"fine\ncaf\xe9 noir")
    with pytest.raises(ftstore.SourceError, match=r"3\.txt: line 2 is not UTF-8"):
        digest(folder)


def test_a_folder_of_shards_is_its_tables(tmp_path, digest, of_a_file):
    (folder := tmp_path / "shards").mkdir()
    (folder / "0.jsonl").write_text("".join(json.dumps({"text": line}) + "\n" for line in LINES[:20]))
    pl.DataFrame({"text": LINES[20:]}).write_parquet(folder / "1.parquet")
    (folder / "dataset_info.json").write_text('{"splits": 1}')
    (folder / "checksums.txt").write_text("other words")
    assert digest(folder, column="text") == of_a_file
    main(["train", str(folder), str(tmp_path / "cli.fts"), "-c", "text", "--maxn", "0", "--dim", "4"])
    assert ftstore.open(tmp_path / "cli.fts").count("café") == 60


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        ([], {}, "the corpus: it holds no text"),
        (["a b", 1.5], {}, "text 2: the text is '1.5', not a string"),
        ([{"text": "a b"}], {}, "text 1: the text is"),
        ([b"caf\xe9 noir"], {}, "text 1: it is not UTF-8"),
        ([["in", "new york"]], {}, "the token 'new york' has a space"),
        (7, {}, "a corpus is a path, a column or an iterable"),
        (LINES, {"column": "text"}, "a column needs a table"),
        (LINES, {"format": "csv"}, "are for files"),
    ],
)
def test_what_is_no_text_is_refused(tmp_path, digest, corpus, options, message):
    with pytest.raises(ftstore.FtstoreError, match=message):
        digest(corpus, **options)
    assert not any(tmp_path.iterdir())
