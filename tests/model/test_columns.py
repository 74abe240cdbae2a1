"""Columns in, columns out: Arrow's buffers are read as the same texts, and results fit any table."""

import gc
import tracemalloc

import fasttext
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ftstore

TEXTS = [
    None,
    "the fire",
    "",
    "Głowa of the GOVERNMENT said",
    "exactly 12 b",
    None,
    "a b " * 300,
    "the fire",
] * 3


def chunked(texts):
    parts = [pa.array(texts[:1], pa.string()), pa.array([], pa.string()), pa.array(["x", *texts[1:]])[1:]]
    return pa.chunked_array(parts)


def coded(index_type, value_type=None):
    distinct = ["unused", *dict.fromkeys(TEXTS)]  # a null can be in the dictionary too
    values = pa.array(["cut off", *distinct], value_type)[1:]
    return lambda texts: pa.DictionaryArray.from_arrays(
        pa.array(map(distinct.index, texts), index_type), values
    )


COLUMNS = {
    **{
        str(kind): lambda texts, kind=kind: pa.array(texts, kind)
        for kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.binary_view())
    },
    "chunked": chunked,
    "dictionary": lambda texts: chunked(texts).dictionary_encode(),
    "int8 dictionary": coded(pa.int8()),
    "uint16 dictionary of views": coded(pa.uint16(), pa.string_view()),
    "int64 dictionary": coded(pa.int64(), pa.large_string()),
    "polars": pl.Series,
    "polars chunks": lambda texts: pl.concat([pl.Series(texts[:4]), pl.Series(texts[4:])], rechunk=False),
    "polars categorical": lambda texts: pl.Series(texts, dtype=pl.Categorical),
    "pandas string": lambda texts: pd.Series(texts, dtype="string[pyarrow]"),
    "pandas arrow": lambda texts: pd.Series(texts, dtype=pd.ArrowDtype(pa.string())),
    "pandas index": lambda texts: pd.Index(texts, dtype="string[pyarrow]"),
}


@pytest.fixture(scope="module")
def model(classifier_lossless):
    return ftstore.open(classifier_lossless)


@pytest.fixture(scope="module")
def lines(labelled_text):
    return labelled_text.read_text().splitlines()[:300]


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("part", [slice(None), slice(3, 21), slice(2, 2)], ids=["whole", "sliced", "empty"])
def test_a_column_gives_what_its_list_does(model, lee_small, kind, part):
    column, texts, words = COLUMNS[kind](TEXTS)[part], TEXTS[part], ftstore.open(lee_small)
    for options in [{}, {"lower": True, "tokenizer": "auto"}, {"tokenizer": lambda text: text.split("e")}]:
        assert model.predict(column, 2, **options) == model.predict(texts, 2, **options)
        assert_array_equal(words.embed(column, **options), words.embed(texts, **options))
    assert_array_equal(model.predict_proba(column), model.predict_proba(texts))
    assert words.coverage(column) == words.coverage(texts)
    assert words.tokenize(column) == words.tokenize(texts)


@pytest.mark.parametrize("kind", COLUMNS)
def test_no_python_string_is_made(model, kind):
    if "int" in kind:
        column = COLUMNS[kind]([TEXTS[6]] * 500)
    else:
        column = COLUMNS[kind]([f"{n} {TEXTS[6]}" for n in range(500)])
    for call in (model.embed, model.coverage, model.predict_proba, model.predict_columns):
        call(column[:2])
        tracemalloc.start()
        call(column, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 500 * len(TEXTS[6]) / 8


def test_a_long_column_is_shared_out_and_then_released(model, lines):
    before = pa.total_allocated_bytes()
    column = pa.chunked_array([lines[at : at + 7] for at in range(0, len(lines), 7)] * 9)
    assert_array_equal(model.predict_proba(column, threads=3), np.tile(model.predict_proba(lines), (9, 1)))
    del column
    gc.collect()
    assert pa.total_allocated_bytes() <= before


def test_other_columns_are_read_as_lists(model):
    expected = model.predict([["the", "fire"], None])
    assert model.predict(pa.array([["the", "fire"], None])) == expected
    assert model.predict(pd.Series(["the fire", np.nan], dtype=object)) == expected
    assert model.predict(pd.Series(["the fire", None], dtype="category")) == expected
    assert model.predict(pl.Series(["the fire", None], dtype=pl.Object)) == expected
    assert model.predict(pa.nulls(2)) == model.predict(pl.Series([None, None])) == [[], []]
    for wrong in (pa.array([1]), pl.Series([1]), pa.table({"text": ["a"]}), pl.DataFrame({"text": ["a"]})):
        with pytest.raises(TypeError, match="expected"):
            model.predict(wrong)


def spoiled(array, number, dtype, at, value):
    """`array` with one number in a buffer changed, after pyarrow's own checks."""
    buffers = array.buffers()
    values = np.frombuffer(buffers[number], dtype).copy()
    buffers[number] = pa.py_buffer(values)
    array = pa.Array.from_buffers(array.type, len(array), buffers)
    values[at] = value
    return array


def damaged_columns():
    texts = ["the fire spread in the night"] * 4
    for kind, dtype in [(pa.string(), np.int32), (pa.large_string(), np.int64)]:
        for at, value in [(2, 2**30), (2, -5), (2, 1), (4, 2**30), (0, -1)]:
            yield spoiled(pa.array(texts, kind), 1, dtype, at, value)
        yield spoiled(pa.array(texts, kind), 1, dtype, 2, 2**30)[:2]
    for at, value in [(4, 2**30), (4, -1), (6, 1), (6, -1), (7, 2**30), (7, -1)]:
        yield spoiled(pa.array(texts, pa.string_view()), 1, np.int32, at, value)
    for index in (4, -1):
        yield pa.DictionaryArray.from_arrays(pa.array([0, index], pa.int8()), pa.array(texts), safe=False)


def test_offsets_that_leave_the_buffers_are_refused(model):
    calls = 0
    for column in damaged_columns():
        for call in (model.embed, model.predict):
            with pytest.raises(ftstore.OptionError, match="column is damaged"):
                call(column)
            calls += 1
    assert calls == 40


def test_probabilities_are_fasttexts(model, classifier_bin, lines):
    theirs = fasttext.load_model(str(classifier_bin))
    ranked = [dict(zip(*pair, strict=True)) for pair in zip(*theirs.predict(lines, -1), strict=True)]
    found = model.predict_proba(lines)
    assert found.dtype == np.float32
    assert_allclose(found, [[each[label] for label in model.labels] for each in ranked], atol=1e-4)
    labels = model.labels
    assert_array_equal(model.predict_proba(lines, [labels[4], labels[1], labels[4]]), found[:, [4, 1, 4]])
    assert_array_equal(model.predict_proba(lines, labels[2]), found[:, 2])
    assert_array_equal(model.predict_proba(lines[0]), found[0])
    assert model.predict_proba([]).shape == (0, 6)
    assert not model.predict_proba(["", None, " "]).any()
    with pytest.raises(ftstore.OptionError, match="no label 't0'; the nearest are '__label__t0'"):
        model.predict_proba(lines, ["t0"])


@pytest.mark.parametrize("size", [0, 1, 300])
def test_top_labels_fit_any_table(model, lines, size):
    texts = [None, *lines][:size]
    found = model.predict_columns(texts, 2, 0.1)
    assert list(found) == ["label", "probability", "label_2", "probability_2"]
    expected = [sum([*pairs, ("", 0), ("", 0)][:2], ()) for pairs in model.predict(texts, 2, 0.1)]
    assert list(pd.DataFrame(found).itertuples(index=False, name=None)) == expected
    assert pl.DataFrame(found).rows() == expected
    assert pl.DataFrame(found).dtypes == [pl.String, pl.Float32] * 2
    assert pa.table(found).schema.types == [pa.string(), pa.float32()] * 2
    assert len(model.predict_columns(texts, -1)) == len(model.predict_columns(texts, 99)) == 12


def test_word_vectors_give_no_probabilities(lee_small):
    for call in (ftstore.open(lee_small).predict_proba, ftstore.open(lee_small).predict_columns):
        with pytest.raises(ftstore.OptionError, match="not a classifier"):
            call(["fire"])


@pytest.mark.parametrize("label", ["columns", "to_pylist"])
def test_a_label_of_a_series_is_not_taken_for_an_attribute(lee_lossless, label):
    model, series = ftstore.open(lee_lossless), pd.Series(["fire", "water"], [label, "other"], object)
    assert np.array_equal(model.embed(series), model.embed(["fire", "water"]))
    assert np.array_equal(model[series], model[["fire", "water"]])
