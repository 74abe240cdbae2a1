"""Names, adding, replacing and removing, transactions, and what a reader sees."""

import gc
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from store_samples import in_fork, mark, marks, model_file, model_files, python, workspaces

import ftstore
from ftstore import ClosedError, FormatError, OptionError, SourceError, Store, StoreError


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as store:
        store.add("de", model_file(tmp_path, 10))
        store.add("fr", model_file(tmp_path, 20))
        yield store


def mapped(store):
    with open("/proc/self/maps") as maps:
        return sum(store.folder in line and ".fts" in line for line in maps)


def test_a_store_is_a_mapping(store):
    assert list(store) == ["de", "fr"] and len(store) == 2
    assert marks(store) == {"de": 10, "fr": 20}
    assert store["de"] is store["de"]
    for absent in ("it", "", "x" * 600, "\udc80", 5, None, b"de"):
        assert absent not in store and store.get(absent) is None
        with pytest.raises(KeyError):
            store[absent]


def test_an_fts_file_is_copied_as_it_is(store, tmp_path, lee_small):
    original = Path(shutil.copy(lee_small, tmp_path))
    assert store.add("en", original) is None
    original.unlink()
    (path,) = map(Path, store.files("en"))
    assert path.read_bytes() == lee_small.read_bytes()
    assert path.name == f"{store['en'].digest}.fts" and not path.stat().st_mode & 0o222
    entry = store.entries()[1]
    assert (entry.name, entry.dim, entry.words, entry.size) == (
        "en",
        48,
        len(store["en"]),
        path.stat().st_size,
    )


def test_any_other_source_is_built(store, lee_bin, lee_gensim, lee_lossless):
    report = store.add("en", lee_bin, codec="float32")
    assert [report.target] == store.files("en")
    words = ["police", "policewomanly"]
    np.testing.assert_allclose(store["en"][words], lee_gensim[words], atol=1e-6)
    store.add("few", lee_lossless, codec="int8", max_words=100)
    store.add("alias", store["de"])
    assert len(store["few"]) == 100 and store.files("alias") == store.files("de")


@pytest.mark.parametrize(
    "name", ["../up", "/etc/x", "a/b", ".", "catalog.mdb", "DE", "日本語", "a\0\n", "é" * 250]
)
def test_names_are_data(store, tmp_path, name):
    source = model_file(tmp_path, 10)
    before = sorted(tmp_path.rglob("*"))
    store.add(name, source)
    assert mark(store[name]) == 10 and set(store) == {"de", "fr", name}
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", ["", "x" * 501, "\udc80", 5, b"de", None])
def test_a_bad_name_is_refused(store, tmp_path, name):
    with pytest.raises(OptionError, match="1 to 500 bytes"):
        store.add(name, model_file(tmp_path, 1))


def test_a_bad_source_changes_nothing(store, tmp_path):
    data, bad = model_file(tmp_path, 30).read_bytes(), tmp_path / "bad.fts"
    before = sorted(os.listdir(store.folder))
    for content, error, cause in [
        (data[:70] + b"\xff" + data[71:], FormatError, "checksum of section"),
        (data[:-5], FormatError, "cut short"),
        (b"<html>", SourceError, "web page"),
    ]:
        bad.write_bytes(content)
        with pytest.raises(error, match=f"^{bad}: .*{cause}"):
            store.add("de", bad)
    with pytest.raises(SourceError, match="no such file"):
        store.add("de", tmp_path / "absent.fts")
    assert marks(store) == {"de": 10, "fr": 20} and sorted(os.listdir(store.folder)) == before


def test_a_transaction_commits_everything_at_its_end(store, tmp_path):
    with store.transaction() as changes:
        changes.add("de", model_file(tmp_path, 11))
        changes.add("it", model_file(tmp_path, 30))
        changes.add("gone", model_file(tmp_path, 40))
        changes.remove("gone")
        changes.remove("fr")
        with pytest.raises(StoreError, match="no model named 'fr'"):
            changes.remove("fr")
        assert marks(store) == {"de": 10, "fr": 20}
    assert marks(store) == {"de": 11, "it": 30}
    assert len(model_files(store)) == 4 and not workspaces(store)
    with pytest.raises(ClosedError, match="only in its `with` block"):
        changes.remove("de")


def test_an_error_discards_a_transaction(store, tmp_path):
    with pytest.raises(KeyboardInterrupt), store.transaction() as changes:
        changes.add("de", model_file(tmp_path, 11))
        changes.remove("fr")
        raise KeyboardInterrupt
    assert marks(store) == {"de": 10, "fr": 20}
    assert len(model_files(store)) == 2 and not workspaces(store)


def test_a_swap_by_another_process_is_seen_and_spares_held_models(store, tmp_path):
    held, untouched = store["de"], store["fr"]
    code = "store = ftstore.Store(sys.argv[1]); store.add('de', sys.argv[2]); print(store.gc().files)"
    assert python(code, store.folder, model_file(tmp_path, 11)) == "1"
    assert mark(store["de"]) == 11 and mark(held) == 10
    assert store["fr"] is untouched


def test_a_swap_and_gc_between_reading_the_name_and_opening_the_file(store, tmp_path, monkeypatch):
    from ftstore.store import snapshot as module

    def late(*arguments):
        monkeypatch.undo()
        store.add("de", model_file(tmp_path, 11))
        store.gc()
        return module.open_model(*arguments)

    monkeypatch.setattr(module, "open_model", late)
    assert mark(store["de"]) == 11


def test_a_closed_model_is_opened_again(store):
    with store["de"] as model:
        pass
    assert model.closed and mark(store["de"]) == 10


def test_closing_a_store_spares_its_models(store):
    model = store["de"]
    store.close()
    store.close()
    assert mark(model) == 10
    for call in (lambda: store["de"], lambda: len(store), store.transaction, store.gc, store.verify):
        with pytest.raises(ClosedError, match="the store is closed"):
            call()


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs /proc")
def test_models_are_mapped_on_first_use_and_unmapped_once_replaced(store, tmp_path):
    assert "de" in store and len(store.entries()) == 2 and store == store and mapped(store) == 0
    marks(store)
    descriptors = len(os.listdir("/proc/self/fd"))
    gc.disable()  # a cycle would keep the mapping
    try:
        for number in range(20):
            store.add("de", model_file(tmp_path, number))
            assert mark(store["de"]) == number
        assert mapped(store) == 2 and len(os.listdir("/proc/self/fd")) <= descriptors
        in_fork(store.remove, "fr")
        store["de"]
        assert mapped(store) == 1
    finally:
        gc.enable()


def test_only_a_store_opens_without_create(tmp_path):
    (tmp_path / "file").touch()
    for folder, cause in [("absent", "no such folder"), (".", "no catalog.mdb"), ("file", "not a folder")]:
        for options in ({"create": False}, {"read_only": True}):
            with pytest.raises(StoreError, match=f"not a store: .*{cause}"):
                Store(tmp_path / folder, **options)
    with pytest.raises(StoreError, match="not a folder"):
        Store("")
    assert os.listdir(tmp_path) == ["file"]


def test_a_store_survives_a_change_of_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = ftstore.Store("deep/er/store")
    monkeypatch.chdir("deep")
    store.add("de", model_file(tmp_path, 10))
    assert marks(Store("er/store")) == {"de": 10}


def test_reading_a_store_loads_no_builder(store):
    code = "ftstore.Store(sys.argv[1])['de']['a']; print(*sys.modules)"
    loaded = set(python(code, store.folder).split())
    assert "ftstore.store" in loaded and "lmdb" not in loaded
    assert not loaded & {"ftstore.builder", "ftstore.format.writer", "ftstore.sources", "requests", "gensim"}
