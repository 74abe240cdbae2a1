"""Fingerprints change when vectors do, and only then."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from languages import lid_file, make_store, model_file, sentences, word, words

from ftstore import AlignmentError, Store
from ftstore.store.store import space_of


@pytest.fixture
def store(tmp_path):
    with make_store(tmp_path) as store:
        yield store


def replace(store, tmp_path, name, seed=1):
    with store.transaction() as changes:
        changes.add(name, model_file(tmp_path, name, seed=seed))
        for language in ("de", "fr") if name == "en" else (name,):
            changes.align(language, to="en")


def vectors(store):
    return {name: store.embed(words(name), name) for name in store.spaces}


def add_dutch(store, tmp_path):
    store.add("nl", model_file(tmp_path, "nl"))
    store.align("nl", to="en")


def change_classifier(store, tmp_path):
    store.add("lid", lid_file(tmp_path / "other.fts", {name: words(name) for name in ("fr", "de", "en")}))


CHANGES = {
    "a new language": (add_dutch, set()),
    "a removed language": (lambda store, _: store.remove("fr"), set()),
    "an unaligned model": (lambda store, path: store.add("nl", model_file(path, "nl")), set()),
    "another classifier": (change_classifier, set()),
    "the same model again": (lambda store, path: store.add("de", model_file(path, "de")), set()),
    "the same map again": (lambda store, _: store.align("de", to="en"), set()),
    "an own word as it was": (
        lambda store, _: store.set_words("de", {word("de", 1): store["de"][word("de", 1)]}),
        set(),
    ),
    "an own word": (lambda store, _: store.set_words("de", {word("de", 1): np.ones(24)}), {"de"}),
    "an own word of the pivot": (
        lambda store, _: store.set_words("en", {word("en", 1): np.ones(24)}),
        {"en"},
    ),
    "another map": (lambda store, _: store.align("de", to="fr"), {"de"}),
    "another model": (lambda store, path: replace(store, path, "de"), {"de"}),
    "another pivot": (lambda store, path: replace(store, path, "en"), {"en", "de", "fr"}),
}


@pytest.mark.parametrize("case", CHANGES)
def test_fingerprints_change_with_the_vectors(store, tmp_path, case):
    change, moved = CHANGES[case]
    space, spaces, before = store.space, store.spaces, vectors(store)
    change(store, tmp_path)
    after = vectors(store)
    both = before.keys() & after.keys()
    assert {name for name in both if not np.array_equal(before[name], after[name])} == moved
    assert {name for name in both if store.spaces[name] != spaces[name]} == moved
    assert (store.space != space) == bool(moved)


def test_a_language_that_comes_back_is_remembered(store, tmp_path):
    space = store.space
    store.remove("de")
    replace(store, tmp_path, "de", seed=0)
    assert store.space == space
    store.remove("de")
    replace(store, tmp_path, "de", seed=1)
    assert store.space != space


def test_a_language_gets_its_fingerprint_back_with_its_vectors(store, tmp_path):
    spaces = store.spaces
    replace(store, tmp_path, "de")
    replace(store, tmp_path, "de", seed=0)
    store.set_words("de", {"neu": np.ones(24)})
    assert store.spaces != spaces
    store.delete_words("de", "neu")
    assert store.spaces == spaces


def test_the_first_map_changes_the_pivots_fingerprint(tmp_path):
    with make_store(tmp_path, ("en",), ()) as store:
        space, spaces = store.space, store.spaces
        store.add("de", model_file(tmp_path, "de"))
        with pytest.raises(AlignmentError, match="share no space"):
            _ = store.space
        store.align("de", to="en")
        assert store.space != space and store.spaces["en"] != spaces["en"]


def test_a_collection_leaves_a_lone_language_its_space(tmp_path):
    with make_store(tmp_path, ("en",), ()) as store:
        space, texts = store.space, sentences("en")
        rows = [json.dumps({"id": at, "vector": row}) for at, row in enumerate(store.embed(texts).tolist())]
        (table := tmp_path / "texts.jsonl").write_text("\n".join(rows))
        store.add("texts", table, codec="float32")
        assert store.space == space and store["texts"].most_similar(store.embed(texts[7]))[0][0] == "7"


def test_copies_agree_and_stores_with_another_later_language_do_not(store, tmp_path):
    with Store(shutil.copytree(store.folder, tmp_path / "copy"), read_only=True) as copy:
        assert copy.space == store.space == pickle.loads(pickle.dumps(space_of(store))).fingerprint
    (tmp_path / "other").mkdir()
    with make_store(tmp_path / "other") as other:
        assert other.spaces == store.spaces
        replace(store, tmp_path, "nl", seed=0)
        replace(other, tmp_path, "nl", seed=1)
        assert other.space != store.space


def test_an_earlier_releases_store_keeps_its_fingerprint_through_a_commit(tmp_path):
    with Store(shutil.copytree(Path(__file__).with_name("golden-maps"), tmp_path / "golden")) as store:
        space = store.space
        assert list(store.spaces) == ["de", "en"] and space_of(store).stale == ["fr"]
        store.remove("de")
        store.remove("fr")
        assert store.space == space


def test_leniently_a_language_outside_the_space_fails_no_batch(store, tmp_path):
    store.add("nl", model_file(tmp_path, "nl"))
    store._connection.write(lambda catalog: catalog.put(catalog.entry("fr")._replace(digest="0" * 32)))
    names = ["de", "nl", "fr", "ru", "en"]
    texts, space = [sentences(name)[0] for name in names], space_of(store)
    for given in None, names, [None, "nl", None, "ru", "en"]:
        found = space.embed(texts, given, 1, lenient=True)
        assert found.languages == ["de", None, None, None, "en"] and found.foreign == {"nl", "fr", "ru"}
        assert np.array_equal(found.vectors[::4], store.embed(texts[::4])) and not found.vectors[1:4].any()
    assert space.embed(texts[:1], "nl", 1, lenient=True).languages == [None]
    with pytest.raises(AlignmentError):
        store.embed(texts)
