"""Replacing an aligned model aligns it again in the same commit, or changes nothing."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from languages import dictionary, found, make_store, model_file, sentences, vectors, words

import ftstore
from ftstore import AlignmentError, OptionError, Store, StoreError
from ftstore.cli import main
from ftstore.store import transaction

GOLDEN_FINGERPRINTS = ("b31de0554719c800", {"en": "2c74156b7a0ba661", "ru": "410b6e996e61e3be"})


@pytest.fixture
def store(tmp_path):
    """German is aligned by spelling, Russian by a dictionary, and Greek by sentences, through Russian."""
    with make_store(tmp_path, ("en", "de", "ru", "el"), ("de",)) as store:
        store.align("ru", "en", dictionary("ru"))
        store.align(
            "el", "ru", parallel=list(zip(sentences("el", 300, 2), sentences("ru", 300, 2), strict=True))
        )
        yield store


def methods(store):
    return {each.name: (each.to, each.method, each.stale) for each in store.alignments()}


def state(store):
    return store.entries(), store.alignments(), store.space, sorted(Path(store.folder).iterdir())


def without_pairs(store, name):
    """As release 0.2 made the map."""
    (alignment,) = (each for each in store.alignments() if each.name == name)
    store._connection.write(lambda catalog: catalog.put_alignment(alignment._replace(pairs_digest=None)))


@pytest.mark.parametrize(
    ("name", "moved"), [("de", {"de"}), ("ru", {"ru"}), ("el", {"el"}), ("en", {"en", "de", "ru", "el"})]
)
def test_a_replaced_model_is_aligned_as_it_was(store, tmp_path, name, moved):
    before, spaces = methods(store), store.spaces
    store.gc()
    store.add(name, model_file(tmp_path, name, dim=22, seed=1))
    assert methods(store) == before and min(found(store, each) for each in before) > 0.9
    assert {each for each in spaces if store.spaces[each] != spaces[each]} == moved
    store.gc()
    store.verify()


def test_a_transaction_may_replace_every_model(store, tmp_path):
    before = methods(store)
    with store.transaction() as changes:
        for name in ("el", "en", "ru", "de"):
            changes.add(name, model_file(tmp_path, name, seed=1))
    assert methods(store) == before and min(found(store, each) for each in before) > 0.9


@pytest.mark.parametrize("name", ["ru", "en"])
def test_a_model_that_cannot_be_aligned_changes_nothing(store, name):
    before, unrelated = state(store), np.random.default_rng(1).permutation(vectors(name))
    with pytest.raises(AlignmentError, match=r"too weak.*nothing was replaced"):
        store.add(name, (words(name), unrelated), codec="float32")
    assert state(store) == before


def test_a_map_without_its_pairs_is_not_guessed_at(store, tmp_path):
    without_pairs(store, "ru")
    before = state(store)
    for name in "ru", "en":
        with pytest.raises(AlignmentError, match="kept no pairs: first align 'ru' again by dictionary"):
            store.add(name, model_file(tmp_path, name, seed=1))
    assert state(store) == before
    store.add("ru", model_file(tmp_path, "ru"))  # the same file, as in a repair
    store.add("ru", model_file(tmp_path, "ru", seed=1), align_to="en", dictionary=dictionary("ru"))
    store.add("en", model_file(tmp_path, "en", seed=1))
    assert found(store, "ru") > 0.9


def test_the_maps_of_release_0_2_are_never_left_stale(tmp_path):
    with Store(shutil.copytree(Path(__file__).with_name("golden-maps"), tmp_path / "golden")) as store:
        before = store.alignments()
        with pytest.raises(AlignmentError):
            store.add("de", model_file(tmp_path, "de"))
        assert store.alignments() == before


def test_a_transaction_may_unalign_what_it_replaces(store, tmp_path):
    without_pairs(store, "el")
    with store.transaction() as changes:
        changes.add("el", model_file(tmp_path, "el", seed=1))
        changes.unalign("el")
    assert list(store.spaces) == ["de", "en", "ru"]


def test_a_map_through_a_model_that_has_left_the_space_founds_no_second_one(store, tmp_path):
    store.unalign("ru")
    with pytest.raises(AlignmentError, match="'el' was aligned through 'ru', which has left"):
        store.add("el", model_file(tmp_path, "el", seed=1))


def test_a_map_that_was_stale_already_bars_no_model(store, tmp_path):
    store.remove("en")
    store.add("en", model_file(tmp_path, "en", seed=1))
    assert methods(store) == {"el": ("ru", "parallel", True)}


def test_a_store_with_kept_pairs_still_opens(tmp_path):
    """Never write this store again: it stands for those that users have."""
    with Store(shutil.copytree(Path(__file__).with_name("golden-pairs"), tmp_path / "golden")) as store:
        store.verify()
        assert (store.space, store.spaces) == GOLDEN_FINGERPRINTS
        store.add("ru", model_file(tmp_path, "ru", seed=1), own_words="drop")
        assert methods(store) == {"ru": ("en", "dictionary", False)} and found(store, "ru") > 0.9
        assert store.space != GOLDEN_FINGERPRINTS[0]


def test_a_map_made_during_a_replacement_stops_it(store, tmp_path, monkeypatch):
    store.add("fr", model_file(tmp_path, "fr"))
    realign = transaction.Transaction._realign

    def overtaken(changes):
        monkeypatch.undo()
        realign(changes)
        store.align("fr", "en")

    monkeypatch.setattr(transaction.Transaction, "_realign", overtaken)
    with pytest.raises(AlignmentError, match="'fr' was aligned while 'en' was being replaced"):
        store.add("en", model_file(tmp_path, "en", seed=1))
    assert found(store, "fr") == 1


def test_kept_pairs_are_verified_repaired_and_collected(store, tmp_path):
    path = Path(store.folder, f"{store.alignments()[-1].pairs_digest}.pairs")
    data = path.read_bytes()
    path.unlink()
    path.write_bytes(data[:-1])
    for call in store.verify, lambda: store.add("ru", model_file(tmp_path, "ru", seed=1)):
        with pytest.raises(StoreError, match="pairs is damaged"):
            call()
    store.align("ru", "en", dictionary("ru"))
    store.verify()
    store.remove("ru")
    store.gc()
    assert not list(Path(store.folder).glob("*.pairs"))


def test_adding_and_aligning_at_once(store, tmp_path):
    before, french = state(store), model_file(tmp_path, "fr")
    with pytest.raises(StoreError, match="no model named 'it'"):
        store.add("fr", french, align_to="it")
    with pytest.raises(OptionError, match="need align_to"):
        store.add("fr", french, dictionary=dictionary("fr"))
    with pytest.raises(AlignmentError, match="only 3 of 3 entries"):
        store.add("fr", french, align_to="en", dictionary=dictionary("fr")[:3])
    assert state(store) == before
    store.add("fr", french, align_to="en", dictionary=dictionary("fr"))
    store.add("fr", model_file(tmp_path, "fr", seed=1), align_to="en")
    assert methods(store)["fr"] == ("en", "dictionary", False) and found(store, "fr") == 1


def test_the_command_says_what_it_aligned_and_what_moved(store, tmp_path, capsys):
    def add(name, *arguments):
        assert main(["store", "add", store.folder, name, *map(str, arguments)]) == 0
        return capsys.readouterr().out.splitlines()

    (pairs := tmp_path / "fr-en.txt").write_text("\n".join(map(" ".join, dictionary("fr"))), "utf-8")
    added, aligned = add("fr", model_file(tmp_path, "fr"), "--align-to", "en", "--dictionary", pairs)
    assert added == "added fr" and aligned.startswith("aligned 'fr' to 'en' by dictionary")
    pairs.unlink()
    _, aligned, moved = add("fr", model_file(tmp_path, "fr", seed=1))
    assert aligned.startswith("aligned 'fr' to 'en' by dictionary") and "changed for fr: embed" in moved
    assert found(ftstore.Store(store.folder), "fr") == 1


def test_aligning_again_says_whether_the_language_has_moved(store, tmp_path, capsys):
    (pairs := tmp_path / "de-en.txt").write_text("\n".join(map(" ".join, dictionary("de"))), "utf-8")
    for moves in True, False:
        assert main(["store", "align", store.folder, "de", "--to", "en", "--dictionary", str(pairs)]) == 0
        assert ("changed for de: embed" in capsys.readouterr().out) == moves
