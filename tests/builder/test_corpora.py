"""A corpus is running text: tables are refused, and labels are not words."""

import gzip
import json

import pytest
from floret_files import pipeline, table

import ftstore
from ftstore.quality import samples

LINES = ["the police said that the fire was out", "a man of the town"] * 20
RECORDS = "".join(json.dumps({"text": line}) + "\n" for line in LINES).encode()
TABLES = {
    "c.jsonl": (RECORDS, "jsonl table"),
    "c.CSV.gz": (gzip.compress("\n".join(["text", *LINES]).encode()), "csv table"),
    "c.parquet": (b"PAR1", "parquet table"),
    "c.txt": (RECORDS, "JSON object"),
    "c.gz": (gzip.compress(json.dumps([{"text": LINES[0]}], indent=2).encode()), "JSON object"),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_refused_before_the_source_is_opened(tmp_path, lee_lossless, name):
    content, cause = TABLES[name]
    (corpus := tmp_path / name).write_bytes(content)
    message = f"{name}: .*{cause}.*plain text"
    with pytest.raises(ftstore.SourceError, match=message):
        ftstore.build(tmp_path / "absent.bin", tmp_path / "m.fts", corpus=corpus)
    with pytest.raises(ftstore.SourceError, match=message):
        ftstore.evaluate(lee_lossless, tmp_path / "absent.bin", corpus=corpus, pairs=[])


def test_json_that_could_not_be_looked_into_is_refused_as_it_is_read(tmp_path, lee_lossless):
    (tmp_path / "pipe").write_bytes(RECORDS)
    with pytest.raises(ftstore.SourceError, match="JSON object"):
        samples.use_of(ftstore.open(lee_lossless), tmp_path / "pipe")


@pytest.fixture
def plain_and_labelled(tmp_path):
    (tmp_path / "plain").write_text("\n".join(LINES))
    (tmp_path / "labelled").write_text("\n".join(f"__label__a {line} __label__b" for line in LINES))
    return tmp_path / "plain", tmp_path / "labelled"


@pytest.mark.parametrize("kind", ["fasttext", "floret"])
def test_labels_change_no_build(tmp_path, lee_lossless, plain_and_labelled, kind):
    source = lee_lossless if kind == "fasttext" else pipeline(tmp_path / "nlp", table())
    plain, labelled = (
        ftstore.build(source, tmp_path / "m.fts", corpus=corpus, codec="int8")
        for corpus in plain_and_labelled
    )
    assert plain.digest == labelled.digest


def test_labels_change_no_evaluation(lee_small, lee_lossless, plain_and_labelled):
    plain, labelled = (
        ftstore.evaluate(lee_small, lee_lossless, corpus=corpus, pairs=[]) for corpus in plain_and_labelled
    )
    assert plain.cosines == labelled.cosines
