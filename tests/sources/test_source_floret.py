"""floret tables give spaCy's vectors."""

import gzip
import pickle

import numpy as np
import pytest
from floret_files import floret_text, pipeline, pipeline_members, table, vector
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from source_samples import tar_of, written

import ftstore
from ftstore.io.scratch import Scratch
from ftstore.sources import open_source

ROWS = table()
# The first three values that spaCy 3.8 gives with these settings.
FROM_SPACY = [
    ("talo", {}, [-0.694531, -0.825, 0.652344]),
    ("</s>", {}, [0.767187, -0.48125, -0.121875]),
    ("a", {}, [0.0, 3.742188, -0.367188]),
    ("järjestelmällistyttämättömyydellänsä", {}, [-0.104068, -0.360702, -0.362986]),
    (
        "日本語🙂",
        {"minn": 1, "maxn": 2, "hash_count": 4, "hash_seed": 7, "bow": "«", "eow": "🙂"},
        [0.067057, 0.09375, 0.151693],
    ),
    ("ab", {"minn": 0, "maxn": 0, "hash_count": 3}, [1.283854, -1.630209, 2.493924]),
]
MARKS = st.characters(codec="utf-8")


def read(path):
    return ftstore.Model.over(open_source(path, Scratch(path.parent)).contents)


@pytest.mark.parametrize(("word", "settings", "expected"), FROM_SPACY)
def test_both_layouts_give_spacys_values(tmp_path, word, settings, expected):
    text = written(tmp_path, floret_text(ROWS, **settings))
    for model in ftstore.open(pipeline(tmp_path / "nlp", ROWS, **settings)), read(text):
        assert_allclose(model[word][:3], expected, atol=2e-6)


@given(
    words=st.lists(st.text(max_size=80), min_size=1, max_size=5),
    lengths=st.lists(st.integers(0, 6) | st.integers(0, 60), min_size=2, max_size=2).map(sorted),
    hashing=st.fixed_dictionaries(
        {"hash_count": st.integers(1, 4), "hash_seed": st.integers(0, 2**32 - 1), "bow": MARKS, "eow": MARKS}
    ),
)
def test_any_word_under_any_settings(tmp_path_factory, words, lengths, hashing):
    settings = {"minn": lengths[0], "maxn": lengths[1], **hashing}
    model = ftstore.open(pipeline(tmp_path_factory.mktemp("nlp"), ROWS, **settings))
    expected = [vector(word, ROWS, **settings) for word in words]
    assert_allclose(model[words], expected, atol=1e-5)
    assert_allclose([model[word] for word in words], expected, atol=1e-5)


def test_a_very_long_word_and_bytes_that_are_not_utf8(tmp_path):
    model = ftstore.open(pipeline(tmp_path, ROWS))
    word = "".join(map(chr, np.random.default_rng(0).integers(33, 2000, 20_000)))
    assert_allclose(model[word], vector(word, ROWS), atol=1e-5)
    assert np.isfinite(model[[b"\x80" * 500, b"\xff\xc3", b"\0"]]).all()


def test_a_pipeline_is_read_in_place_and_splits_off_punctuation(tmp_path):
    model = pickle.loads(pickle.dumps(ftstore.open(pipeline(tmp_path, ROWS))))
    model.verify()
    assert (len(model), model.composes, model.info()["ngrams"]["hashing"]) == (0, True, "floret")
    units = [(values := vector(word, ROWS)) / np.linalg.norm(values) for word in ("Iso", "talo")]
    assert_allclose(model.embed("Iso, talo!"), np.mean(units, axis=0), atol=1e-6)
    assert model.tokenize("Iso, talo!", tokenizer="auto") == ["Iso", "talo"]


@pytest.mark.parametrize("attr", [66, "LOWER"])
def test_a_table_of_lower_case_words_lowers_texts(tmp_path, attr):
    assert ftstore.open(pipeline(tmp_path, ROWS, attr=attr)).tokenize("Talo") == ["talo"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b" \r"),
        lambda text: b"\xef\xbb\xbf\n" + text.replace(b"\n", b"\n\n").rstrip(),
        lambda text: text.replace(b" ", b"\t"),
        gzip.compress,
        lambda text: tar_of({"README": b"notes", "fi.floret": text}),
        lambda _: tar_of({f"fi/vocab/{name}": data for name, data in pipeline_members(ROWS).items()}),
    ],
)
def test_files_as_users_save_them(tmp_path, saved):
    expected = ftstore.open(pipeline(tmp_path / "nlp", ROWS))["talo"]
    assert_array_equal(read(written(tmp_path, saved(floret_text(ROWS))))["talo"], expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (floret_text(ROWS, hash_count=5), "hash_count is 5"),
        (floret_text(ROWS, hash_count=0), "hash_count is 0"),
        (floret_text(ROWS, minn=6), "maxn is 5"),
        (floret_text(ROWS, maxn=61), "maxn is 61"),
        (floret_text(ROWS, hash_seed=-1), "hash_seed is -1"),
        (floret_text(ROWS[:0]), "the number of rows is 0"),
        (floret_text(ROWS).rsplit(b"\n", 2)[0], "declares 211 rows but the file has 210"),
        (floret_text(ROWS).replace(b"\n3 ", b"\n300 "), "row 3 is numbered"),
        (floret_text(ROWS).replace(b"\n3 ", b"\n4 "), "same number"),
        (floret_text(ROWS).replace(b"\n3 ", b"\n3 x"), "line 5"),
        (tar_of(pipeline_members(ROWS, bow="<<")), "bow is missing, or is not one character"),
        (tar_of(pipeline_members(ROWS, minn="3")), "minn is missing, or is not a whole number"),
        (tar_of(pipeline_members(ROWS, mode="bloom")), "'bloom' is unknown"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tables_are_refused(tmp_path, content, cause):
    with pytest.raises(ftstore.SourceError, match=cause):
        read(written(tmp_path, content))
