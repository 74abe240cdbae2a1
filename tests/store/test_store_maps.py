"""What commits, `gc`, `verify`, copies and other releases do with maps."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from languages import found, make_store, model_file, replace_leaving_maps, sentences, word

from ftstore import AlignmentError, ClosedError, FormatError, Store, StoreError
from ftstore.store.space import Space

GOLDEN = Path(__file__).with_name("golden-maps")


@pytest.fixture
def store(tmp_path):
    with make_store(tmp_path) as store:
        yield store


def states(store):
    return {each.name: each.stale for each in store.alignments()}


def map_files(store):
    return sorted(Path(store.folder).glob("*.map"))


@pytest.mark.parametrize(("replaced", "stale"), [("de", ["de"]), ("en", ["de", "fr"])])
def test_a_map_that_release_0_2_left_stale_is_never_used(store, tmp_path, replaced, stale):
    before = store.embed(sentences("de"))
    replace_leaving_maps(Store(store.folder), replaced, model_file(tmp_path, replaced, seed=1))
    assert states(store) == {name: name in stale for name in ("de", "fr")}
    for use in lambda: store.embed(sentences("de")), lambda: store.translate(word("de", 1), "de", "en"):
        with pytest.raises(
            AlignmentError, match=f"stale, because '{replaced}' has changed since: align 'de'"
        ):
            use()
    store.gc()
    store.add(replaced, model_file(tmp_path, replaced))
    assert np.array_equal(store.embed(sentences("de")), before)
    replace_leaving_maps(store, replaced, model_file(tmp_path, replaced, seed=1))
    store.align("de", to="en")
    assert found(store, "de") == 1 and states(store) == {"de": False, "fr": "fr" in stale}


def test_vectors_outlast_changes_to_other_languages(store, tmp_path):
    texts = sentences("en") + sentences("fr")
    before = store.embed(texts)
    store.add("de", model_file(tmp_path, "de", seed=1))
    assert np.array_equal(store.embed(texts), before)
    store.add("nl", model_file(tmp_path, "nl"))
    for name in "de", "nl":
        store.align(name, to="en")
    store.remove("de")
    assert np.array_equal(store.embed(texts), before) and found(store, "nl", "fr") == 1


@pytest.mark.parametrize("call", ["remove", "unalign"])
def test_the_pivots_vectors_outlast_the_last_map(store, tmp_path, call):
    before = store.embed(sentences("en"))
    for name in "de", "fr":
        getattr(store, call)(name)
    store.gc()
    store.verify()
    assert store.alignments() == [] and np.array_equal(Store(store.folder).embed(sentences("en")), before)
    store.add("nl", model_file(tmp_path, "nl"))
    assert np.array_equal(store.embed(sentences("en"), "en"), before)
    store.align("nl", to="en")
    assert np.array_equal(store.embed(sentences("en")), before) and found(store, "nl") == 1


def test_a_lone_pivot_can_be_replaced_unaligned_or_aligned(store, tmp_path):
    with pytest.raises(StoreError, match="'en' has no map to another"):
        store.unalign("en")
    store.remove("de")
    store.remove("fr")
    texts = sentences("en")
    for name, change in [
        ("replaced", lambda copy: copy.add("en", model_file(tmp_path, "en", seed=1))),
        ("unaligned", lambda copy: copy.unalign("en")),
    ]:
        with Store(shutil.copytree(store.folder, tmp_path / name)) as copy:
            change(copy)
            assert np.array_equal(copy.embed(texts), copy["en"].embed(texts, pooling="semantic"))
    store.add("nl", model_file(tmp_path, "nl"))
    store.align("en", to="nl")
    assert found(store, "en", "nl") == 1


def test_own_words_are_mapped_and_leave_a_map_fresh(store):
    store.set_words("de", {"eigen": store["de"][word("de", 3)]})
    store.set_words("en", {"own": store["en"][word("en", 3)]})
    assert states(store) == {"de": False, "fr": False}
    assert {each for each, _ in store.translate("eigen", "de", "en", topn=2)} == {"own", word("en", 3)}
    assert np.allclose(*store.embed(["eigen", word("de", 3)], "de"), atol=1e-6)


def test_maps_go_with_their_models_and_gc_frees_them(store, tmp_path):
    assert len(map_files(store)) == 3 and store.gc() == (0, 0)
    store.unalign("fr")
    with pytest.raises(StoreError, match="'fr' has no map"):
        store.unalign("fr")
    assert store.gc(older_than=60).files == 0 and store.gc().files == 1 and found(store, "de") == 1
    store.remove("en")
    store.add("en", model_file(tmp_path, "en"))
    assert store.alignments() == [] and store.gc().files == 2 and not map_files(store)
    store.align("en", to="de")
    assert found(store, "en", "de") == 1


def test_a_transaction_replaces_and_aligns_at_once(store, tmp_path):
    before = store.alignments()
    with pytest.raises(ZeroDivisionError), store.transaction() as changes:
        changes.add("en", model_file(tmp_path, "en", seed=1))
        changes.align("de", to="en")
        raise ZeroDivisionError
    assert store.alignments() == before and len(map_files(store)) == 3
    with store.transaction() as changes:
        changes.add("en", model_file(tmp_path, "en", seed=1))
        changes.align("de", to="en")
        changes.align("fr", to="de")
        assert store.alignments() == before
    assert found(store, "de") == found(store, "fr") == 1
    with store.transaction() as changes:
        changes.align("fr", to="en")
        changes.remove("fr")
    assert states(store) == {"de": False}


def test_a_model_that_changes_while_it_is_aligned_fails_the_commit(store, tmp_path):
    refusal = pytest.raises(AlignmentError, match="'en' was changed while 'de' was being aligned")
    with refusal, store.transaction() as changes:
        changes.align("de", to="en")
        store.add("en", model_file(tmp_path, "en", seed=1))


def test_two_writers_may_found_the_space_at_once(tmp_path):
    with make_store(tmp_path, aligned=()) as store:
        with store.transaction() as changes:
            changes.align("de", to="en")
            store.align("fr", to="en")
            first = store.embed(sentences("en"))
        assert np.array_equal(store.embed(sentences("en")), first) and found(store, "de", "fr") == 1


def test_a_reader_follows_a_commit_and_gc_that_overtake_it(store, tmp_path, monkeypatch):
    def overtaken(space, *arguments):
        monkeypatch.undo()
        with store.transaction() as changes:
            changes.add("de", model_file(tmp_path, "de", seed=1))
            changes.align("de", to="en")
        store.gc()
        return space.embed(*arguments)

    monkeypatch.setattr(Space, "embed", overtaken)
    assert found(store, "de") == 1


def test_a_damaged_map_is_named_never_used_and_repaired_by_aligning(store):
    store.verify()
    path = Path(store.folder, store.alignments()[0].digest + ".map")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.unlink()
    path.write_bytes(data)
    with pytest.raises(StoreError, match=r"the map of 'de'.*damaged"):
        store.verify()
    with pytest.raises(FormatError, match="damaged"):
        store.embed(sentences("de"))
    store.align("de", to="en")
    store.verify()
    assert found(store, "de") == 1


def test_read_only_pickled_swapped_and_closed_stores(store, tmp_path):
    expected = store.embed(sentences("de"))
    reader = pickle.loads(pickle.dumps(Store(store.folder, read_only=True)))
    assert np.array_equal(reader.embed(sentences("de")), expected)
    with pytest.raises(StoreError, match="read-only"):
        reader.align("de", to="en")
    with Store(shutil.copytree(store.folder, tmp_path / "new")) as new:
        new.unalign("de")
    os.rename(store.folder, tmp_path / "old")
    os.rename(tmp_path / "new", tmp_path / "store")
    with pytest.raises(AlignmentError, match="share no space"):
        reader.embed(sentences("de"))
    reader.close()
    with pytest.raises(ClosedError):
        reader.embed(sentences("fr"))


def test_a_model_that_release_0_1_removed(store):
    """It knows nothing of maps, and leaves them behind."""
    store._connection.write(lambda catalog: catalog.delete("fr"))
    assert states(store) == {"de": False} and found(store, "de") == 1
    store._connection.write(lambda catalog: catalog.delete("en"))
    with pytest.raises(AlignmentError, match="stale"):
        store.embed(sentences("de"))
    store.verify()
    store.unalign("de")
    store.gc()
    assert not map_files(store)


def test_a_store_with_maps_still_opens(tmp_path):
    """Never write this store again: it stands for those that users have."""
    with Store(shutil.copytree(GOLDEN, tmp_path / "golden")) as store:
        store.verify()
        assert [(each.name, each.to, each.stale) for each in store.alignments()] == [
            ("de", "en", False),
            ("fr", "en", True),
        ]
        vectors = store.embed(["the house", "das Haus"], ["en", "de"])
        expected = [[0.4993, 0.0542, -0.7633, 0.2808, -0.2938], [0.5512, 0.0103, -0.7653, 0.1183, -0.3104]]
        assert np.allclose(vectors, expected, atol=1e-4)
        assert store.translate("Haus", "de", "en")[0][0] == "house" and store.gc().files == 0
