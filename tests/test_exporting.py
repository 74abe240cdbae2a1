import os

import numpy as np
import pytest
from gensim.models import KeyedVectors
from numpy.testing import assert_array_equal

import ftstore
from ftstore.cli import main

ODD = ["new york", "tab\t", "line\nbreak", "\r", b"a\xff", ""]
PLAIN = ["głowa", "\xa0", "a\u2028b", "50%", "5"]


def built(folder, words, rows=None):
    rows = np.arange(2 * len(words), dtype="f4").reshape(-1, 2) if rows is None else rows
    ftstore.build((words, rows), folder / "m.fts", codec="float32")
    return ftstore.open(folder / "m.fts")


def read_back(path):
    return KeyedVectors.load_word2vec_format(str(path), binary=".bin" in path.name)


@pytest.mark.parametrize("name", ["m.vec", "m.bin", "m.txt.gz", "m.bin.gz", "m.bin.bz2", "m.bin.xz"])
def test_gensim_and_build_read_back_every_bit(lee_small, tmp_path, name):
    model = ftstore.open(lee_small)
    assert ftstore.export(lee_small, tmp_path / name) == (len(model), 0)
    read = read_back(tmp_path / name)
    assert read.index_to_key == list(model)
    assert_array_equal(read.vectors, model[list(model)])
    ftstore.build(tmp_path / name, tmp_path / "again.fts", codec="float32")
    assert_array_equal(ftstore.open(tmp_path / "again.fts")[list(model)], read.vectors)


@pytest.mark.parametrize("dim", [1, 3])
def test_text_keeps_extreme_values(tmp_path, dim):
    values = np.array([1e-45, -1e-38, 1e18, 0, 0.1, 16777216], "f4").reshape(-1, dim)
    ftstore.export(built(tmp_path, list("abcdef"[: len(values)]), values), tmp_path / "m.vec")
    assert_array_equal(read_back(tmp_path / "m.vec").vectors, values)


@pytest.mark.parametrize("word", ODD)
def test_an_odd_word_is_refused_and_the_old_file_stays(tmp_path, word):
    model, target = built(tmp_path, ["a", word]), tmp_path / "m.vec"
    target.write_text("old")
    with pytest.raises(ftstore.OptionError, match=r"1 in all.*'skip' or 'escape'"):
        ftstore.export(model, target)
    assert target.read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["m.fts", "m.vec"]


@pytest.mark.parametrize("name", ["m.vec", "m.bin"])
def test_odd_words_are_skipped_or_escaped(tmp_path, name):
    model = built(tmp_path, ODD + PLAIN)
    assert ftstore.export(model, tmp_path / name, odd_words="skip") == (len(PLAIN), len(ODD))
    read = read_back(tmp_path / name)
    assert read.index_to_key == PLAIN
    assert_array_equal(read.vectors, model[PLAIN])
    ftstore.export(model, tmp_path / name, odd_words="escape")
    read = read_back(tmp_path / name)
    assert read.index_to_key == ["new%20york", "tab%09", "line%0Abreak", "%0D", "a%FF", "%", *PLAIN]
    assert_array_equal(read.vectors, model[ODD + PLAIN])


def test_an_escape_never_hides_another_word(tmp_path):
    with pytest.raises(ftstore.OptionError, match="another word"):
        ftstore.export(built(tmp_path, ["a b", "a%20b"]), tmp_path / "m.vec", odd_words="escape")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("m.vec", {"format": "glove"}, "format must be"),
        ("m.vec", {"odd_words": "keep"}, "odd_words must be"),
        ("m.vec", {"max_words": 0}, "max_words must be"),
        ("m.zip", {}, "no .zip file"),
        ("m.fts", {}, "also an input"),
        ("absent/m.vec", {}, "folder does not exist"),
    ],
)
def test_bad_options(tmp_path, name, options, cause):
    with pytest.raises(ftstore.FtstoreError, match=cause):
        ftstore.export(built(tmp_path, PLAIN), tmp_path / name, **options)
    assert os.listdir(tmp_path) == ["m.fts"]


def test_command(tmp_path, capsys):
    model, target = built(tmp_path, ["a", "b c", "d", "e"]), tmp_path / "out"
    options = ["--format", "binary", "--max-words", "3", "--odd-words", "skip"]
    assert main(["export", model.path, str(target), *options]) == 0
    assert capsys.readouterr().out == f"{target}: 2 words, 1 skipped\n"
    assert target.read_bytes() == b"2 2\na " + model["a"].tobytes() + b"\nd " + model["d"].tobytes() + b"\n"


def test_a_stores_own_words_go_along(lee_lossless, tmp_path):
    with ftstore.Store(tmp_path / "store") as store:
        store.add("en", lee_lossless)
        store.set_words("en", {"zzzz": np.ones(48, "f4"), "fire": np.full(48, 2, "f4")})
        ftstore.export(store["en"], tmp_path / "m.bin")
        for kv in (read_back(tmp_path / "m.bin"), store["en"].to_gensim()):
            assert kv[["zzzz", "fire"]].tolist() == [[1] * 48, [2] * 48]
        assert kv.get_vecattr("zzzz", "count") == 0


def test_to_gensim_is_a_working_keyedvectors(lee_lossless, lee_gensim, tmp_path):
    with ftstore.open(lee_lossless) as model:
        model.to_gensim().save(str(tmp_path / "m.kv"))
    kv = KeyedVectors.load(str(tmp_path / "m.kv"))
    assert kv.index_to_key == lee_gensim.index_to_key
    assert kv.get_vecattr("fire", "count") == lee_gensim.get_vecattr("fire", "count")
    assert dict(kv.most_similar("fire")) == pytest.approx(dict(lee_gensim.most_similar("fire")), abs=1e-5)
    kv["zzzz"] = np.ones(48, "f4")
    assert kv.get_index("zzzz") == len(lee_gensim)
