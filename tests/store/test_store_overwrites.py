"""Files that are overwritten in place, or cannot be read, under an open store."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from languages import make_store, sentences
from store_samples import FORK, forked, in_fork, many_words, mark, marks, model_file

from ftstore import FormatError, FtstoreError, Store, StoreError
from ftstore.io.stamps import Stamp
from ftstore.model import inner
from ftstore.store import pages
from ftstore.store.store import space_of

OLD, NEW = {"de": 10, "fr": 20}, {"de": 11, "it": 30}


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The folder "live" is a copy of "old". "new" has had as many commits, and so has the same headers."""
    monkeypatch.chdir(tmp_path)
    for folder, models in ("old", OLD), ("new", NEW):
        with Store(folder) as each:
            for name, number in models.items():
                each.add(name, model_file(tmp_path, number))
    with Store(shutil.copytree("old", "live")) as store:
        assert marks(store) == OLD
        yield store


def overwrite(path, data):
    os.chmod(path, 0o644)
    Path(path).write_bytes(data)


def copy_over(folder):
    """As `cp -r folder/* live/` does."""
    for path in sorted(Path(folder).iterdir()):
        target = Path("live", path.name)
        target.touch()
        overwrite(target, path.read_bytes())


def test_a_store_that_is_copied_over_a_live_one(store, tmp_path):
    copy_over("new")
    assert marks(store) == NEW
    store.add("es", model_file(tmp_path, 40))
    store.verify()
    assert marks(Store("live")) == NEW | {"es": 40}


def test_a_transaction_does_not_commit_to_the_store_that_was_copied_over_its_own(store):
    with pytest.raises(StoreError, match="moved or deleted"), store.transaction() as changes:
        changes.remove("de")
        copy_over("new")
    assert marks(store) == NEW


@pytest.mark.parametrize("kept", [0, 100, 4096, 8192, 12_288])
@pytest.mark.parametrize("filler", [b"", b"\0", b"\xff"], ids=["cut", "zeros", "ones"])
def test_a_damaged_catalog_is_refused_until_it_is_restored(store, kept, filler):
    def child():
        sound = Path("live/catalog.mdb").read_bytes()
        overwrite("live/catalog.mdb", sound[:kept] + filler * (len(sound) - kept))
        for call in lambda: store["de"], store.entries, store.verify, store.gc, lambda: store.remove("de"):
            with pytest.raises(StoreError, match=r"catalog\.mdb: "):
                call()
        overwrite("live/catalog.mdb", sound)
        assert marks(store) == OLD

    in_fork(child)


def test_a_reader_that_races_with_copies(store):
    with Store("new") as new:
        new.set_words("de", many_words(3000))
    done = FORK.Event()

    def copy():
        for folder in itertools.cycle(["new", "old"]):
            copy_over(folder)
            if done.wait(0.001):
                break

    def read():
        outcomes = []
        while min(map(outcomes.count, [10, 11, "error"])) < 20:
            try:
                assert list(store) in (list(OLD), list(NEW))
                outcome = mark(store["de"])
            except FtstoreError:
                outcome = "error"
            assert outcome in (10, 11, "error")
            if outcomes[-1:] != [outcome]:
                outcomes.append(outcome)

    with forked(copy):
        try:
            in_fork(read)
        finally:
            done.set()


def test_a_commit_is_seen_though_the_clock_has_not_moved(store, tmp_path, monkeypatch):
    frozen = classmethod(lambda cls, status: cls(status.st_dev, status.st_ino, status.st_size, 0, 0))
    monkeypatch.setattr(Stamp, "of", frozen)
    monkeypatch.setattr(Stamp, "is_at", lambda *_: True)
    reader = Store("live")
    for number in 1, 2, 3:
        store.add("de", model_file(tmp_path, number))
        assert mark(reader["de"]) == number


def test_a_catalog_that_is_emptied_between_the_two_steps_of_a_poll(store, monkeypatch):
    def child():
        sound = Path("live/catalog.mdb").read_bytes()
        monkeypatch.setattr(Stamp, "is_at", lambda *_: os.truncate("live/catalog.mdb", 0) or True)
        with pytest.raises(StoreError, match="cut short"):
            store["de"]
        monkeypatch.setattr(Stamp, "is_at", lambda *_: True)
        overwrite("live/catalog.mdb", sound)
        assert marks(store) == OLD

    in_fork(child)


def test_a_failed_read_of_the_catalog_passes(store, monkeypatch):
    def failing(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    in_fork(store.set_words, "de", {"new": [0] * 4})
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="Input/output error"):
        patch.setattr(pages, "_read_at", failing)
        store["de"]
    assert marks(store) == OLD


def test_a_model_whose_read_failed_is_opened_anew(store):
    held = store["de"]
    inner(held).files[0].guard.watch.fail()
    assert mark(store["de"]) == 10 and store["de"] is store["de"]
    with pytest.raises(FormatError, match="could not be read"):
        mark(held)


@pytest.mark.parametrize("meanwhile", ["nothing", "close", "commit"])
@pytest.mark.parametrize("damage", ["emptied", "another model", "a changed row"])
def test_a_model_file_is_refused_until_it_is_restored(store, tmp_path, damage, meanwhile):
    held, (path,) = store["de"], store.files("de")
    sound = Path(path).read_bytes()
    damaged = {
        "emptied": b"",
        "another model": model_file(tmp_path, 12).read_bytes(),
        "a changed row": sound.replace(np.float32([10] * 4).tobytes(), np.float32([99] * 4).tobytes()),
    }
    overwrite(path, damaged[damage])
    with pytest.raises(FormatError):
        held.verify()
    if meanwhile == "close":
        held.close()
    if meanwhile == "commit":
        overwrite(path, sound)
        store.set_words("de", {"new": [0] * 4})
        store.delete_words("de", "new")
        overwrite(path, damaged[damage])
    for _ in range(2):
        with pytest.raises((FormatError, StoreError)):
            store["de"]
    overwrite(path, sound)
    assert mark(store["de"]) == 10


def zeroed_in_the_middle(data):
    third = len(data) // 3
    return data[:third] + bytes(third) + data[2 * third :]


@pytest.mark.parametrize("spoil", [lambda _: b"", zeroed_in_the_middle], ids=["emptied", "zeroed"])
def test_no_file_of_the_space_gives_a_wrong_vector_and_each_heals(tmp_path, spoil):
    store, texts = make_store(tmp_path), sentences("de")
    word = texts[0].split()[0]
    embed, translate = lambda: store.embed(texts).tolist(), lambda: store.translate(word, "de", "en")
    maps = {each.name: Path(store.folder, f"{each.digest}.map") for each in store.alignments()}
    for call, path in [
        (embed, maps["de"]),
        (embed, *store.files("de")),
        (embed, *store.files("lid")),
        (translate, maps["de"]),
        (translate, *store.files("en")),
    ]:
        expected, sound = call(), Path(path).read_bytes()
        overwrite(path, spoil(sound))
        for _ in range(2):
            with pytest.raises(FormatError):
                call()
        overwrite(path, sound)
        assert call() == expected


def test_a_space_whose_read_failed_answers_at_once_from_new_mappings(tmp_path):
    store = make_store(tmp_path)
    expected, space = store.embed(sentences("de")), space_of(store)
    for file in space.open_files:
        file.guard.watch.fail()
    assert np.array_equal(store.embed(sentences("de")), expected) and space_of(store) is not space
