"""`ftstore.open` on a source, which it reads where it lies."""

import asyncio
import gzip
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import tracemalloc

import fasttext
import numpy as np
import pytest
from fasttext_files import random_rows, write_bin
from gensim.models import KeyedVectors
from numpy.testing import assert_allclose, assert_array_equal
from sources import source_samples as samples

import ftstore
from ftstore.sources import in_place

WORDS = [f"w{number}" for number in range(50)]
ROWS = random_rows(50, 8)


def saved(model, path, **options):
    model.save(str(path), **options)
    return path


SOURCES = {
    "bin": lambda folder: samples.written(folder, samples.fasttext_bin()),
    "bin without n-grams": lambda folder: samples.written(folder, samples.fasttext_bin(maxn=0, buckets=0)),
    "classifier": lambda folder: samples.written(folder, samples.classifier_bin(maxn=0)),
    "ftz": lambda folder: samples.write_ftz(folder / "model", cutoff=300, qnorm=True),
    "word2vec": lambda folder: samples.written(folder, samples.word2vec_binary(WORDS, ROWS)),
    "gensim": lambda folder: saved(samples.keyed_vectors(), folder / "model"),
    "gensim with side files": lambda folder: saved(samples.gensim_fasttext(), folder / "model", sep_limit=1),
    "navec": lambda folder: samples.written(folder, samples.tar_of(samples.navec_members())),
    "spacy": lambda folder: samples.write_folder(folder / "model", samples.spacy_members()),
}


@pytest.fixture
def vectors(tmp_path):
    return samples.written(tmp_path, samples.word2vec_binary(WORDS, ROWS), "vectors.bin")


@pytest.mark.parametrize("kind", SOURCES)
def test_a_source_is_its_lossless_build(kind, tmp_path, monkeypatch):
    path = SOURCES[kind](tmp_path)
    fasttexts_rule = kind in ("bin", "classifier", "ftz", "gensim with side files")
    ftstore.build(path, tmp_path / "built.fts", codec="float32", tokenizer=None if fasttexts_rule else "auto")
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    built, model = ftstore.open(tmp_path / "built.fts"), pickle.loads(pickle.dumps(ftstore.open(path)))
    words = list(built)
    assert sorted(model) == sorted(words) and isinstance(model, ftstore.Model)
    assert_array_equal(model[words], built[words])
    texts = [" ".join(words), f"{words[0]}, {words[1].upper()}! unseen"]
    assert_allclose(model.embed(texts), built.embed(texts), atol=1e-6)
    assert dict(model.most_similar(words[1], topn=99)) == pytest.approx(
        dict(built.most_similar(words[1], topn=99)), abs=1e-6
    )
    ours, theirs = model.info(), built.info()
    assert list(ours) == list(theirs)
    for info in (ours, theirs):
        (info["classifier"] or {}).pop("scores", None)  # only a build works them out
    assert all(ours[key] == theirs[key] for key in ("dim", "words", "classifier", "tokenizer", "lower"))
    model.verify()
    model.close()
    for call in (model.info, model.verify, lambda: model[words[0]], lambda: pickle.dumps(model)):
        with pytest.raises(ftstore.ClosedError):
            call()


def test_answers_are_the_makers(lee_bin, vectors, tmp_path):
    ours, theirs = ftstore.open(lee_bin), fasttext.load_model(str(lee_bin))
    for word in ("fire", "firefightings"):
        assert_array_equal(ours[word], theirs[word])
    assert_array_equal(
        ftstore.open(vectors)[WORDS], KeyedVectors.load_word2vec_format(vectors, binary=True)[WORDS]
    )
    path = SOURCES["ftz"](tmp_path)
    labels, probabilities = fasttext.load_model(str(path)).predict("some words", k=3)
    assert dict(ftstore.open(path).predict("some words", k=3)) == pytest.approx(
        dict(zip(labels, probabilities, strict=True)), abs=1e-4
    )


def test_rows_are_not_copied(tmp_path, vectors):
    path = write_bin(tmp_path / "big.bin", WORDS, np.ones((20_000, 256)))
    ftstore.open(vectors)
    tracemalloc.start()
    try:
        ftstore.open(path).most_similar("unseen")
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 20
    finally:
        tracemalloc.stop()


TEXT, BINARY = samples.word2vec_text(WORDS, ROWS), samples.word2vec_binary(WORDS, ROWS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT, "text.*ftstore build"),
        (samples.word2vec_text(WORDS, ROWS, header=False), "text.*ftstore build"),
        (samples.tar_of({"a.vec": TEXT}), "text.*ftstore build"),
        (samples.tar_of({"a.bin.gz": gzip.compress(BINARY)}), "compressed.*ftstore build"),
        (gzip.compress(BINARY), "compressed.*ftstore build"),
        (samples.zip_of({"a.bin": BINARY}), "compressed.*ftstore build"),
        (samples.fasttext_bin()[:-9], "cut short"),
        (BINARY[:-9], "cut short"),
        (bytes(range(256)), "not an ftstore model"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_in_place_is_a_format_error(tmp_path, content, cause):
    with pytest.raises(ftstore.FormatError, match=f"^[^\n]*model: .*{cause}"):
        ftstore.open(samples.written(tmp_path, content))


def test_a_url_is_not_fetched(monkeypatch):
    monkeypatch.setattr("ftstore.sources.open_source", None, raising=False)
    with pytest.raises(ftstore.FormatError, match=r"^http://127.0.0.1/m.bin: .*ftstore build"):
        ftstore.open("http://me:secret@127.0.0.1/m.bin?secret")


def test_a_pickle_names_the_very_bytes(vectors, tmp_path, monkeypatch):
    data = pickle.dumps(ftstore.open(vectors))
    assert len(data) < 500
    (tmp_path / "elsewhere").mkdir()
    shutil.copy(vectors, tmp_path / "elsewhere")
    status = vectors.stat()
    vectors.write_bytes(BINARY[:-4] + b"\1" + BINARY[-3:])
    os.utime(vectors, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(ftstore.ModelChangedError, match="another file"):
        pickle.loads(data)
    vectors.unlink()
    with pytest.raises(ftstore.ModelChangedError, match="not there"):
        pickle.loads(data)
    monkeypatch.setenv("FTSTORE_PATH", str(tmp_path / "elsewhere"))
    assert_array_equal(pickle.loads(data)[WORDS], ROWS)


def test_a_pickle_covers_side_files(tmp_path):
    path = SOURCES["gensim with side files"](tmp_path)
    data, side = pickle.dumps(ftstore.open(path)), tmp_path / "model.wv.vectors_ngrams.npy"
    np.save(side, np.load(side) + 1)
    with pytest.raises(ftstore.ModelChangedError):
        pickle.loads(data)


def test_a_large_file_is_hashed_only_for_its_first_pickle(vectors, monkeypatch):
    monkeypatch.setattr(in_place, "_STAMP_TRUSTED_BYTES", 0)
    data = pickle.dumps(ftstore.open(vectors))
    monkeypatch.setitem(sys.modules, "xxhash", None)
    assert_array_equal(ftstore.open(vectors)[WORDS], ROWS)
    assert pickle.dumps(pickle.loads(data)) == data


def test_a_renamed_file_is_kept_and_an_overwritten_one_noticed(vectors, tmp_path):
    model, other = ftstore.open(vectors), samples.word2vec_binary(WORDS, -ROWS)
    samples.written(tmp_path, other, vectors.name)
    assert len(model.most_similar("w1")) == 10
    with pytest.raises(ftstore.ModelChangedError):
        pickle.loads(pickle.dumps(model))
    os.utime(vectors, (1, 1))
    model = ftstore.open(vectors)
    vectors.write_bytes(other[:-2] + b"\0\n")
    for call in (model.verify, lambda: model.most_similar("w1"), lambda: model.embed(["w1"])):
        with pytest.raises(ftstore.ModelChangedError, match="overwritten"):
            call()
    vectors.write_bytes(BINARY)
    with pytest.raises(ftstore.FormatError, match="overwritten"):
        model["w1"]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_row_that_is_not_finite_is_named(tmp_path, value):
    rows = ROWS.copy()
    rows[30, 2] = value
    kv = ftstore.gensim.load(write_bin(tmp_path / "m.bin", WORDS, rows, maxn=0))
    model = kv.model
    assert len(model.most_similar("w1", restrict_vocab=30)) == 10
    for call in (
        model.verify,
        lambda: model.most_similar("w1"),
        lambda: model.most_similar("w1", topn=None),
        lambda: model.most_similar_batch(WORDS[:5]),
        lambda: kv.similarity("w1", "w30"),
        lambda: kv.similarity("w30", "w1"),
        lambda: kv.distances("w1"),
        lambda: kv.doesnt_match(WORDS),
        lambda: kv.most_similar_cosmul("w1"),
        lambda: kv.rank("w1", "w2"),
    ):
        with pytest.raises(ftstore.FormatError, match="'w30' holds NaN"):
            call()


def test_verify_reads_every_bucket(tmp_path):
    rows = random_rows(5001, 4)
    rows[-1] = np.nan
    with pytest.raises(ftstore.FormatError, match="bucket 4,999"):
        ftstore.open(write_bin(tmp_path / "m.bin", ["a"], rows)).verify()


def test_only_the_fasttext_adapter_splits_at_white_space(vectors):
    ft = ftstore.fasttext.load_model(vectors)
    assert ft.model.info()["tokenizer"] == "auto"
    assert_array_equal(ft.get_sentence_vector("w1, W2 w3"), ft.get_sentence_vector("w3"))
    kv = ftstore.gensim.load(vectors)
    assert_array_equal(kv.get_sentence_vector("w1, W2 w3"), kv.get_mean_vector(WORDS[1:4]))


def test_a_store_builds_a_source(vectors, tmp_path):
    with ftstore.Store(tmp_path / "store") as store:
        store.add("m", vectors)
        assert store["m"].info()["format_version"] and list(store["m"]) == WORDS


def test_an_export_spares_its_source(vectors):
    with pytest.raises(ftstore.WriteError, match="also an input"):
        ftstore.export(ftstore.open(vectors), vectors)


def test_the_transformer_follows_the_bytes(vectors, tmp_path):
    fitted = pytest.importorskip("ftstore.sklearn").TextVectorizer(vectors).fit()
    assert_array_equal(fitted.transform(["w1 w2"]), ftstore.open(vectors).embed(["w1 w2"]))
    samples.written(tmp_path, samples.word2vec_binary(WORDS, -ROWS), vectors.name)
    with pytest.raises(ftstore.ModelChangedError):
        pickle.loads(pickle.dumps(fitted)).transform(["w1"])


def python(*arguments):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, check=True
    ).stdout


def test_commands(vectors):
    assert "read in place" in python("-m", "ftstore", "info", vectors)
    assert "no checksums" in python("-m", "ftstore", "verify", vectors)
    found = json.loads(python("-m", "ftstore", "similar", vectors, "w1", "--json"))
    assert [each["word"] for each in found] == [word for word, _ in ftstore.open(vectors).most_similar("w1")]


def test_an_fts_file_loads_no_parser(lee_lossless):
    loaded = python("-c", "import sys, ftstore; ftstore.open(sys.argv[1]); print(*sys.modules)", lee_lossless)
    assert (
        "ftstore.opening" in loaded
        and "ftstore.sources" not in loaded
        and "ftstore.sources.in_place" not in loaded
    )


def test_the_server_takes_a_source_and_refuses_a_damaged_successor(vectors, tmp_path):
    roster = pytest.importorskip("ftstore.server.roster").FileRoster(str(vectors))
    os.utime(vectors, (1, 1))
    assert_array_equal(
        asyncio.run(roster.find("vectors")).model.most_similar("w1"), ftstore.open(vectors).most_similar("w1")
    )
    write_bin(tmp_path / "next", WORDS, ROWS * np.nan, maxn=0).replace(vectors)
    assert_array_equal(asyncio.run(roster.find("vectors")).model[WORDS], ROWS)


def test_an_open_source_can_be_built_and_stored(vectors, tmp_path):
    model = ftstore.open(vectors)
    with ftstore.Store(tmp_path / "store") as store:
        store.add("m", model, codec="float32")
        assert store["m"].info()["format_version"] and (store["m"][WORDS] == ROWS).all()
    samples.written(tmp_path, samples.word2vec_binary(WORDS, -ROWS), vectors.name)
    with pytest.raises(ftstore.SourceError, match="replaced"):
        ftstore.build(model, tmp_path / "m.fts")


def test_commands_take_a_spacy_folder(tmp_path):
    assert "spacy" in python("-m", "ftstore", "info", SOURCES["spacy"](tmp_path))
