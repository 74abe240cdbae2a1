"""A store with every kind of record. Never write it again: it stands for those that users have.

German is aligned to English by sentences, French was aligned and then removed, and `tickets` is a collection.
"""

import shutil
from pathlib import Path

import pytest
from languages import found, model_file, sentences
from numpy.testing import assert_allclose

from ftstore import Store
from ftstore.format.mapping import MappedFile
from ftstore.store.store import snapshot_of

SPACE = "9c1588ba75476e32"


@pytest.fixture
def store(tmp_path):
    with Store(shutil.copytree(Path(__file__).with_name("golden-collection"), tmp_path / "golden")) as store:
        yield store


def test_it_gives_the_same_answers(store):
    store.verify()
    assert (store.space, store.spaces) == (SPACE, {"de": "267edb045abc508a", "en": "f89c538fc940d255"})
    (alignment,) = store.alignments()
    assert (alignment.method, alignment.skipped, alignment.stale) == ("parallel", 1, False)
    (vector,) = store.embed(sentences("de", 1), "de")
    assert_allclose(vector[:4], [-0.11795448, 0.0478734, -0.05401845, -0.0897211], atol=1e-5)
    assert store["tickets"].most_similar("house")[0][0] == "ticket-5"
    assert store.gc().files == 0


def test_its_kept_sentences_align_a_replacement(store, tmp_path):
    store.add("de", model_file(tmp_path, "de", seed=1))
    assert [each.method for each in store.alignments()] == ["parallel"] and found(store, "de") > 0.9


def test_it_remembers_its_removed_language(store, tmp_path):
    store.add("nl", model_file(tmp_path, "nl"), align_to="en")
    assert store.space == SPACE
    store.add("fr", model_file(tmp_path, "fr", seed=1), align_to="en")
    assert store.space != SPACE


def test_its_collection_is_no_language(store):
    store.remove("de")
    store.unalign("en")
    assert list(store.spaces) == ["en"]


def test_it_vouches_for_a_file_only_with_the_times_that_it_recorded(store):
    catalog, file = snapshot_of(store).catalog, MappedFile(store.files("tickets")[0])
    assert not catalog.vouches_for(file)  # this copy has times of its own
    file.guard.stamp = file.guard.stamp._replace(written=1799097314847429348, changed=1799097314859649507)
    assert catalog.vouches_for(file)
