"""Users' own words, and the rules that keep them out of another vector space."""

import os
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st
from store_samples import WORDS, many_words, mark, marks, model_file, model_files

import ftstore
from ftstore import FormatError, OptionError, Store, StoreError
from ftstore.store import own_words


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as store:
        store.add("de", model_file(tmp_path, 10))
        store.set_words("de", {"new": [1, 2, 3, 4], "b": [5, 6, 7, 8]})
        yield store


def own(store, name="de"):
    return {word: vector.tolist() for word, vector in store.own_words(name).items()}


OWN = {"new": [1, 2, 3, 4], "b": [5, 6, 7, 8]}


def test_lookups_sentences_search_and_export_agree_with_gensim(store, tmp_path, lee_lossless, lee_gensim):
    store.add("en", lee_lossless)
    before = store["en"]
    changed = {"zzcop": before["police"] * 2 + 0.01, "government": -before["fire"]}
    store.set_words("en", changed)
    model = store["en"]
    expected = KeyedVectors(48)
    expected.add_vectors(lee_gensim.index_to_key, lee_gensim.vectors)
    expected.add_vectors(list(changed), list(changed.values()), replace=True)
    assert list(model) == expected.index_to_key
    np.testing.assert_allclose(model[list(model)], expected.vectors, atol=1e-6)
    text = ["zzcop", "government", "the"]
    np.testing.assert_allclose(model.embed(" ".join(text)), expected.get_mean_vector(text), atol=1e-6)
    for query in ("police", "government", "zzcop"):
        found, wanted = model.most_similar(query, topn=5), expected.most_similar(query, topn=5)
        assert dict(found) == pytest.approx(dict(wanted), abs=1e-5)
    ftstore.export(model, tmp_path / "out.vec")
    exported = KeyedVectors.load_word2vec_format(tmp_path / "out.vec")
    np.testing.assert_allclose(exported[text], expected[text], atol=1e-4)
    np.testing.assert_array_equal(model["unseenly"], before["unseenly"])
    assert "zzcop" not in before


def test_a_classifier_sees_own_words(store, classifier_lossless):
    store.add("topics", classifier_lossless)
    before = store["topics"]
    store.set_words("topics", {"zzfire": before["fire"] * 100})
    assert store["topics"].predict("zzfire")[0][1] != before.predict("zzfire")[0][1]


def test_deleting_restores_the_model_and_then_costs_nothing(store):
    store.delete_words("de", "b")
    assert store["de"]["b"].tolist() == [11] * 4 and list(store["de"]) == [*WORDS, "new"]
    store.delete_words("de", ["new", "a", "never set"])
    assert list(store["de"]) == WORDS and own(store) == {} and len(store.files("de")) == 1


def test_own_words_belong_to_one_name(store, tmp_path):
    store.add("d", model_file(tmp_path, 10))
    store.set_words("d", {"other": [0] * 4})
    store.remove("d")
    store.add("d", model_file(tmp_path, 10))
    store.set_words("d", {"third": [0] * 4})
    assert list(own(store, "d")) == ["third"] and own(store) == OWN
    store.verify()


def test_words_that_lmdb_refuses_as_keys(store):
    words = ["", "x" * 600, "y" * 65_536, "new york", "a\0b", b"\xff\xfe", "日本語"]
    store.set_words("de", zip(words, np.arange(28).reshape(7, 4), strict=True))
    assert store["de"][words].ravel().tolist() == list(range(28))
    store.delete_words("de", ["\udcff\udcfe"])
    assert b"\xff\xfe" not in store["de"]


@pytest.mark.parametrize(
    ("vectors", "cause"),
    [
        ({"x": [1, 2, 3]}, r"word 'x': expected 4 numbers, not int64 of shape \(3,\)"),
        ({"x": 1.0}, "expected 4 numbers"),
        ({"x": None}, "expected 4 numbers"),
        ({"x": list("1234")}, "expected 4 numbers"),
        ({"x": [1, [2], 3, 4]}, "word 'x'"),
        ({"x": [1, 2, 3, np.nan]}, "NaN"),
        ({"x": [1, 2, 3, 1e39]}, "infinite"),
        ({5: [1, 2, 3, 4]}, "word 5: .*not int"),
        ({"x" * 65_537: [1, 2, 3, 4]}, "the limit is 65,536"),
        (["ab"], "pairs"),
    ],
)
def test_bad_vectors_are_refused(store, vectors, cause):
    with pytest.raises(OptionError, match=f"model 'de': .*{cause}"):
        store.set_words("de", vectors)
    assert own(store) == OWN


def test_the_number_of_own_words_is_limited(store, monkeypatch):
    monkeypatch.setattr(own_words, "MAX_OWN_WORDS", 5)
    for count in (4, 6):
        with pytest.raises(StoreError, match="limit of 5 own words"):
            store.set_words("de", many_words(count))
    assert own(store) == OWN


def test_a_transaction_publishes_many_calls_in_one_file(store):
    with store.transaction() as changes:
        for word, vector in many_words(3000).items():
            changes.set_words("de", {word: vector})
    assert len(model_files(store)) == 3 and len(store["de"]) == 3004 and store["de"]["w2999"][0] == 2999


def test_replacing_needs_a_choice_before_any_work(store, tmp_path):
    with pytest.raises(StoreError, match=r"has own words.*'keep' or 'drop'"):
        store.add("de", tmp_path / "not even read.bin")
    with pytest.raises(OptionError, match="not True"):
        store.add("de", model_file(tmp_path, 20), own_words=True)
    with pytest.raises(StoreError, match="dimension 4 in a model of dimension 5"):
        store.add("de", model_file(tmp_path, 20, dim=5), own_words="keep")
    assert mark(store["de"]) == 10 and own(store) == OWN


def test_keep_fits_the_words_to_the_new_vocabulary(store, tmp_path):
    store.add("de", model_file(tmp_path, 20, words=["a", "new"]), own_words="keep")
    assert list(store["de"]) == ["a", "new", "b"] and own(store) == OWN and mark(store["de"]) == 20


def test_drop_leaves_none(store, tmp_path):
    store.add("de", model_file(tmp_path, 20, dim=5), own_words="drop")
    store.set_words("de", {"later": [0] * 5})
    assert list(store["de"]) == [*WORDS, "later"]


def test_words_pending_in_the_transaction_need_the_choice_too(store, tmp_path):
    with store.transaction() as changes:
        changes.add("fr", model_file(tmp_path, 30))
        changes.set_words("fr", {"x": [0] * 4})
        with pytest.raises(StoreError, match="has own words"):
            changes.add("fr", model_file(tmp_path, 31))
    assert list(own(store, "fr")) == ["x"] and mark(store["fr"]) == 30


def test_words_set_by_another_writer_meanwhile_are_not_dropped(store, tmp_path):
    store.add("fr", model_file(tmp_path, 30))
    with pytest.raises(StoreError, match="has own words"), store.transaction() as changes:
        changes.add("it", model_file(tmp_path, 40))
        changes.add("fr", model_file(tmp_path, 31))
        store.set_words("fr", {"x": [0] * 4})
    assert marks(store) == {"de": 10, "fr": 30} and "x" in store["fr"]


def test_words_do_not_land_in_a_model_swapped_in_meanwhile(store, tmp_path):
    with pytest.raises(StoreError, match="was replaced"), store.transaction() as changes:
        changes.set_words("de", {"x": [0] * 4})
        store.add("de", model_file(tmp_path, 20), own_words="drop")
    assert own(store) == {}
    with pytest.raises(StoreError, match="no model named 'de'"), store.transaction() as changes:
        changes.set_words("de", {"x": [0] * 4})
        store.remove("de")


def test_a_file_of_own_words_is_not_a_model(store):
    with pytest.raises(FormatError, match="not a model itself"):
        store.add("x", store.files("de")[1])


def test_a_pickle_keeps_its_version_of_the_words(store):
    pickled = pickle.dumps(store["de"])
    store.set_words("de", {"new": [0] * 4})
    assert pickle.loads(pickled)["new"].tolist() == OWN["new"]


NAMES, KEYS, MARKS = st.sampled_from("xy"), st.sampled_from(["a", "b", "p", "q"]), st.integers(0, 2)
STEPS = st.one_of(
    st.tuples(st.just("add"), NAMES, MARKS, st.sampled_from(["keep", "drop"])),
    st.tuples(st.just("remove"), NAMES),
    st.tuples(st.just("set"), NAMES, KEYS, MARKS),
    st.tuples(st.just("delete"), NAMES, KEYS),
)


@given(st.lists(st.lists(STEPS, max_size=6), max_size=4))
def test_any_transactions_leave_what_plain_dicts_would(transactions):
    with tempfile.TemporaryDirectory() as folder, Store(os.path.join(folder, "store")) as store:
        files, bases, words = [model_file(Path(folder), 10 * number) for number in range(3)], {}, {}
        for steps in transactions:
            with store.transaction() as changes:
                for action, name, *rest in steps:
                    if action == "add":
                        changes.add(name, files[rest[0]], own_words=rest[1])
                        words[name] = words[name] if rest[1] == "keep" and name in bases else {}
                        bases[name] = {word: 10 * rest[0] + at for at, word in enumerate(WORDS)}
                    elif name not in bases:
                        with pytest.raises(KeyError):
                            changes.remove(name)
                    elif action == "remove":
                        changes.remove(name)
                        del bases[name]
                    elif action == "set":
                        changes.set_words(name, {rest[0]: [-rest[1]] * 4})
                        words[name][rest[0]] = -rest[1]
                    else:
                        changes.delete_words(name, rest[0])
                        words[name].pop(rest[0], None)
            store.gc()
            seen = {name: {word: model[word][0] for word in model} for name, model in store.items()}
            assert seen == {name: base | words[name] for name, base in bases.items()}
        store.verify()


def test_a_model_without_vectors_takes_no_words(store, classifier_bin):
    store.add("topics", classifier_bin, predict_only=True)
    with pytest.raises(OptionError, match="predict_only"):
        store.set_words("topics", {"new": np.ones(store["topics"].dim)})
    store.verify()
