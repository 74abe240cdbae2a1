"""Tables of keys and vectors as sources, and their duplicates."""

import gzip
import json
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ftstore
from ftstore import OptionError, SourceError
from ftstore.cli import main
from ftstore.io.scratch import Scratch
from ftstore.sources import open_source

VECTORS = np.random.default_rng(0).standard_normal((300, 16)).astype(np.float32)
ROWS = [{"id": 1000 - at, "language": "de", "vector": row} for at, row in enumerate(VECTORS.tolist())]
KEYS = [str(row["id"]) for row in ROWS]
SUFFIXES = pytest.mark.parametrize("suffix", ["jsonl", "parquet"])


def save(path, rows):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=70)
    else:
        data = "".join(json.dumps(row) + "\n" for row in rows).encode()
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def built(source, **options):
    target = source.parent / "built.fts"
    report = ftstore.build(source, target, **({"codec": "float32"} | options))
    return ftstore.open(target), report


def check(source, keys=KEYS, **options):
    model, report = built(source, **options)
    assert list(model) == keys and np.array_equal(model[keys], VECTORS)
    return report


@pytest.mark.parametrize("name", ["t.jsonl", "t.jsonl.gz", "t.parquet"])
def test_a_table_keeps_its_keys_and_vectors(tmp_path, name):
    assert "keys from the column 'id'" in str(check(save(tmp_path / name, ROWS)))
    with pytest.raises(ftstore.FormatError, match="ftstore build"):
        ftstore.open(tmp_path / name)


def test_json_lines_as_users_save_them(tmp_path):
    path = save(tmp_path / "t.jsonl", ROWS)
    path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    check(path)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32(), 16), pa.large_list(pa.float64())])
def test_parquets_kinds_of_lists(tmp_path, kind):
    table = pa.table(
        {"doc": pa.array(KEYS).dictionary_encode(), "embedding": pa.array(VECTORS.tolist(), kind)}
    )
    pq.write_table(table, tmp_path / "t.parquet")
    check(tmp_path / "t.parquet")


def test_keys_that_pandas_keeps_in_its_metadata(tmp_path):
    frame = pd.DataFrame({"language": "de", "vector": list(VECTORS)}, pd.RangeIndex(1000, 700, -1, name="id"))
    frame.to_parquet(tmp_path / "t.parquet")
    check(tmp_path / "t.parquet")


def test_a_folder_of_shards(tmp_path):
    folder = tmp_path / "shards"
    for name, rows in {
        "a.parquet": ROWS[:100],
        "b.jsonl": [],
        "c.jsonl.gz": ROWS[100:],
        "d.parquet": [],
    }.items():
        save(folder / name, rows)
    (folder / "_SUCCESS").touch()
    (folder / "README.md").write_text("Tickets")
    assert "such as 'README.md', passed over: 1" in str(check(folder))
    save(folder / "e.jsonl", [ROWS[0] | {"id": "new"}, ROWS[102]])
    with pytest.raises(
        SourceError, match=r"row 3 of c.jsonl.gz and row 2 of e.jsonl both have the key '898'"
    ):
        built(folder)
    save(folder / "e.jsonl", [{"id": "new", "vector": [1, 2]}])
    with pytest.raises(SourceError, match=r"shards: e.jsonl: row 1, with the key 'new', has 2 values"):
        built(folder)


@SUFFIXES
@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"id": 1000}, "row 1 and row 201 both have the key '1000'"),
        ({"id": None}, "row 201 has no key"),
        ({"vector": None}, "row 201, with the key '800', has no vector"),
        (
            {"vector": [1.0] * 15},
            "row 201, with the key '800', has 15 values, but the rows before it have 16",
        ),
        ({"vector": []}, "row 201, .* not a list of numbers"),
        ({"vector": [None] + [1.0] * 15}, "row 201, .* has a null in it"),
        ({"vector": [float("nan")] * 16}, "row 201, .* has NaN"),
        ({"vector": [1e39] * 16}, "row 201, .* infinite as float32"),
        ({"id": 0.5}, "neither a text nor a whole number"),
    ],
)
def test_a_bad_row_is_named(tmp_path, suffix, change, fault):
    path = save(tmp_path / f"t.{suffix}", [*ROWS[:200], ROWS[200] | change, *ROWS[201:]])
    with pytest.raises(SourceError, match=f"t.{suffix}: .*{fault}"):
        built(path)
    assert not (tmp_path / "built.fts").exists()


@SUFFIXES
def test_a_file_that_is_cut_short_is_refused(tmp_path, suffix):
    path = save(tmp_path / f"t.{suffix}", ROWS)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(SourceError, match=r"line 300 is not JSON|cannot read it as Parquet"):
        built(path)


@SUFFIXES
def test_columns_are_never_guessed(tmp_path, suffix):
    path = tmp_path / f"t.{suffix}"
    for row, fault in [
        ({"vector": [1.0]}, "no keys; `ftstore embed --keep"),
        ({"id": 1, "text": "a"}, "no column of vectors, only 'id', 'text'"),
        ({"id": 1, "a": [1.0], "b": [2.0]}, "vectors in 'a', 'b'"),
        ({"a": 1, "b": 2, "vector": [1.0]}, "any of 'a', 'b' could hold its keys"),
    ]:
        with pytest.raises(SourceError, match=fault):
            built(save(path, [row]))
    save(path, [row | {"url": f"a b/{row['id']}"} for row in ROWS])
    check(path, [f"a b/{key}" for key in KEYS], key="url")
    with pytest.raises(SourceError, match="no column 'uri'"):
        built(path, key="uri")
    with pytest.raises(OptionError, match="`key` picks a column"):
        ftstore.build(tmp_path / "built.fts", tmp_path / "again.fts", key="url")


def test_zero_vectors_are_kept_and_counted(tmp_path):
    rows = [ROWS[0], ROWS[1] | {"vector": [0] * 16}, *ROWS[2:]]
    model, report = built(save(tmp_path / "t.jsonl", rows), codec=None)
    assert "keys with a zero vector, such as '999', kept: 1" in str(report)
    assert len(model) == 300 and not model["999"].any() and model.most_similar("999") == []


def test_keys_that_look_ordered_by_frequency_are_not_dropped(tmp_path, lee_lossless):
    words = list(ftstore.open(lee_lossless))
    vectors = np.random.default_rng(0).standard_normal((len(words), 16))
    small = {"codec": "float32", "size": 40 * len(words)}
    assert ftstore.build((words, vectors), tmp_path / "words.fts", **small).lost_words
    rows = [{"key": word, "vector": vector} for word, vector in zip(words, vectors.tolist(), strict=True)]
    built(table := save(tmp_path / "t.parquet", rows))
    for source in table, tmp_path / "built.fts":
        with pytest.raises(OptionError, match="the smallest size that works"):
            ftstore.build(source, tmp_path / "small.fts", **small)


def test_the_rows_are_never_all_in_memory(tmp_path):
    vectors = pa.FixedSizeListArray.from_arrays(np.ones(20_000 * 512, np.float32), 512)
    pq.write_table(pa.table({"id": np.arange(20_000), "vector": vectors}), tmp_path / "t.parquet")
    del vectors
    held = []

    class Watching(Scratch):
        def spool(self, blocks):
            return super().spool(held.append(pa.total_allocated_bytes()) or block for block in blocks)

    before = pa.total_allocated_bytes()
    tracemalloc.start()
    source = open_source(tmp_path / "t.parquet", Watching(tmp_path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert source.size > 40e6 and peak + max(held) - before < source.size * 0.6


def test_every_pair_of_duplicates_is_listed_once(tmp_path, capsys):
    vectors = VECTORS.copy()
    vectors[10:100:3], vectors[250], vectors[5:7] = vectors[10], vectors[3] + 0.05, 0
    ftstore.build((KEYS, vectors), path := tmp_path / "t.fts", codec="float32")
    units = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    for least, count in (1, 435), (0.95, 436):
        assert main(["similar", str(path), "--duplicates", str(least)]) == 0
        pairs = [tuple(line.split("\t")[:2]) for line in capsys.readouterr().out.splitlines()]
        expected = [(KEYS[a], KEYS[b]) for a, b in np.argwhere(np.triu(units @ units.T, 1) > least - 1e-5)]
        assert sorted(pairs) == sorted(expected) and len(pairs) == count
    assert main(["similar", str(path), "--duplicates", "0.95", "--json", "--restrict-vocab", "14"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "first": "990",
        "second": "987",
        "cosine": pytest.approx(1),
    }
    assert main(["similar", str(path), "990", "--duplicates", "0.9"]) != 0
