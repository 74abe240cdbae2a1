"""Tables and labelled lines train the same model as their bare text."""

import gzip
import json

import pytest

import ftstore
from ftstore.cli import main

SMALL = {"dim": 8, "buckets": 200, "epochs": 1, "min_count": 1, "threads": 1, "codec": "float32"}
LINES = ["the cat, the dog", 'a "red" głowa', "my__label__a stays here"] * 20
RECORDS = "".join(json.dumps({"id": n, "text": line}) + "\n" for n, line in enumerate(LINES))
QUOTED = [line.replace('"', '""') for line in LINES]
FILES = {
    "c.jsonl": (RECORDS + '{"text": null}\n', {"column": "text"}),
    "c.ndjson.gz": (RECORDS, {"column": "text"}),
    "records": (RECORDS, {"column": "text", "format": "jsonl"}),
    "words.jsonl": ("\n".join(json.dumps({"a": {"b": line.split()}}) for line in LINES), {"column": "a.b"}),
    "c.csv": ("\ufeffid;text\r\n" + "".join(f'7;"{line}"\r\n' for line in QUOTED), {"column": "text"}),
    "c.tsv": ("id\ttext\n" + "".join(f'"\t{line}\n' for line in LINES), {"column": "text", "quoting": False}),
    "lines.csv": ("\n".join(LINES), {"format": "lines"}),
    "labelled.txt": ("\n".join(f"__label__a-b\t{line} __label__ü" for line in LINES), {}),
}


def digest(folder, name, text=None, **options):
    if text is not None:
        (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return ftstore.train(folder / name, folder / "m.fts", **SMALL | options).digest


@pytest.mark.parametrize("name", FILES)
def test_only_the_text_is_learnt(tmp_path, name):
    text, options = FILES[name]
    assert digest(tmp_path, name, text, **options) == digest(tmp_path, "c.txt", "\n".join(LINES))
    assert "my__label__a" in ftstore.open(tmp_path / "m.fts")


def test_rows_without_the_key_are_counted(tmp_path):
    (tmp_path / "c.jsonl").write_text(RECORDS + '{"id": 1}\n' * 3)
    report = ftstore.train(tmp_path / "c.jsonl", tmp_path / "m.fts", column="text", **SMALL)
    assert "rows that lack the key 'text', left out: 3" in str(report)


def test_labels_go_before_the_text_is_split(tmp_path):
    labelled = digest(tmp_path, "labelled.txt", FILES["labelled.txt"][0], tokenizer="words")
    assert labelled == digest(tmp_path, "c.txt", "\n".join(LINES), tokenizer="words")


def test_the_command_reads_a_parquet_column(tmp_path):
    pd = pytest.importorskip("pandas")
    pd.DataFrame({"text": [None, *LINES], "kind": "unwanted"}).to_parquet(tmp_path / "c.parquet")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
    main(["train", str(tmp_path / "c.parquet"), str(tmp_path / "p.fts"), "--column", "text", *flags])
    assert ftstore.open(tmp_path / "p.fts").digest == digest(tmp_path, "c.txt", "\n".join(LINES))


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("c.jsonl", {}, "name the jsonl column"),
        ("c.CSV.gz", {}, "name the csv column"),
        ("c.txt", {}, "begins with a JSON object"),
        ("c.txt", {"column": "text"}, "a column needs a table"),
        ("c.jsonl", {"column": "body"}, "no column 'body'; it has 'id', 'text'"),
    ],
)
def test_a_table_needs_its_column(tmp_path, name, options, cause):
    with pytest.raises(ftstore.FtstoreError, match=f"{name}: .*{cause}"):
        digest(tmp_path, name, RECORDS, **options)
