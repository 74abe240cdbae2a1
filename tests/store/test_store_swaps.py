"""A store follows its path."""

import glob
import os
import pickle
import resource
import shutil
import threading
from contextlib import suppress

import pytest
from store_samples import in_fork, mark, marks, model_file

from ftstore import ClosedError, FtstoreError, Store, StoreError
from ftstore.store import transaction, verify_and_gc

OLD, NEW = {"de": 10, "fr": 20}, {"de": 11, "it": 30}


@pytest.fixture(autouse=True)
def stores(tmp_path, monkeypatch):
    """Both have had the same number of commits."""
    monkeypatch.chdir(tmp_path)
    for folder, models in [("live", OLD), ("new", NEW)]:
        with Store(folder) as store:
            for name, number in models.items():
                store.add(name, model_file(tmp_path, number))


def rename():
    os.rename("live", "old")
    os.rename("new", "live")


def relink():
    os.symlink("new", "link")
    os.replace("link", "live")


@pytest.fixture(params=[rename, relink])
def swap(request, stores):
    if request.param is relink:
        os.rename("live", "old")
        os.symlink("old", "live")
    return request.param


@pytest.mark.parametrize(
    "sees_new",
    [
        lambda store: mark(store["de"]) == 11,
        lambda store: "it" in store,
        lambda store: list(store) == ["de", "it"],
        lambda store: os.path.exists(store.files("it")[0]),
        lambda store: store.verify() is None and store.gc().files == 0,
        lambda store: store.remove("it") or list(Store("live")) == ["de"],
        lambda store: marks(pickle.loads(pickle.dumps(store))) == NEW,
    ],
)
def test_every_call_goes_to_the_new_store(swap, sees_new):
    with Store("live") as store:
        held = store["de"]
        swap()
        assert sees_new(store) and mark(held) == 10
        assert store.folder == os.path.realpath("live") and marks(Store("old")) == OLD


def test_copies_in_workers_follow_too(swap):
    def child():
        os.chdir("/")
        assert marks(store) == marks(copy) == NEW

    store = Store("live")
    copy = pickle.loads(pickle.dumps(store))
    swap()
    in_fork(child)
    store.close()
    with pytest.raises(ClosedError):
        store["de"]


def test_between_the_two_renames(monkeypatch):
    monkeypatch.setattr("ftstore.store.store._SWAP_SECONDS", 30)
    store = Store("live")
    held = store["de"]
    os.rename("live", "old")
    assert store["de"] is held and list(store) == list(OLD)
    threading.Timer(0.05, os.rename, ("old", "live")).start()
    assert mark(store["fr"]) == 20
    monkeypatch.setattr("ftstore.store.store._SWAP_SECONDS", 0.05)
    shutil.rmtree("live")
    with pytest.raises(StoreError, match="no such folder"):
        store.remove("de")


@pytest.mark.parametrize("changed", ["live", "copy"])
def test_a_copy_made_of_hard_links_has_its_own_commits(tmp_path, changed):
    os.chmod("live/catalog.mdb", 0o640)
    live, watcher = Store("live"), Store("live")
    with live.transaction() as changes:
        changes.add("it", model_file(tmp_path, 30))
        shutil.copytree("live", "snapshot", copy_function=os.link)
    shutil.copytree("live", "copy", copy_function=os.link)
    stores = {"live": live, "copy": Store("copy")}
    stores[changed].remove("de")
    stores[changed].gc()
    for name, store in stores.items():
        assert marks(store) == {"fr": 20, "it": 30} | ({} if name == changed else {"de": 10})
        assert os.stat(f"{name}/catalog.mdb").st_mode & 0o777 == 0o640
        store.verify()
    assert marks(watcher) == marks(live) and marks(Store("snapshot")) == OLD


def back_up_and_commit():
    shutil.copytree("live", "copy", copy_function=os.link)
    in_fork(lambda: Store("live").remove("fr"))


@pytest.mark.parametrize("staged", [False, True])
def test_a_transaction_outlasts_the_first_commit_after_a_linked_copy(tmp_path, staged):
    with Store("live").transaction() as changes:
        changes.add("de", model_file(tmp_path, 12)) if staged else changes.remove("de")
        back_up_and_commit()
        changes.add("it", model_file(tmp_path, 30))
    assert marks(Store("live")) == {"it": 30} | ({"de": 12} if staged else {})
    assert marks(Store("copy")) == OLD


@pytest.mark.parametrize("call", [verify_and_gc.verify, lambda store: verify_and_gc.collect(store, 0)])
def test_upkeep_that_waited_for_that_commit_goes_on(call):
    connection = Store("live")._connection
    back_up_and_commit()
    call(connection)
    assert marks(Store("live")) == {"de": 10} and marks(Store("copy")) == OLD


def test_a_backup_restored_under_a_transaction_gets_no_name_without_a_file(tmp_path):
    shutil.copyfile("live/catalog.mdb", "saved")
    with pytest.raises(StoreError, match="moved or deleted"), Store("live").transaction() as changes:
        changes.add("it", model_file(tmp_path, 30))
        os.replace("saved", "live/catalog.mdb")
        shutil.rmtree(*glob.glob("live/.work-*"))
    assert marks(Store("live")) == OLD


def test_a_look_at_a_linked_copy_does_not_disturb_a_transaction(tmp_path):
    with Store("live") as live, live.transaction() as changes:
        changes.remove("de")
        assert marks(Store(shutil.copytree("live", "copy", copy_function=os.link))) == OLD
        shutil.rmtree("copy")
    assert marks(Store("live")) == {"fr": 20}


def test_a_worker_that_starts_between_the_two_renames_waits(monkeypatch):
    pickled = pickle.dumps(Store("live"))
    os.rename("live", "old")
    monkeypatch.setattr("ftstore.store.store._SWAP_SECONDS", 30)
    monkeypatch.setattr("time.sleep", lambda _: os.rename("new", "live"))
    assert marks(pickle.loads(pickled)) == NEW


def test_the_same_store_under_a_new_link():
    os.symlink("live", "link")
    store = Store("link")
    os.rename("live", "moved")
    os.unlink("link")
    os.symlink("moved", "link")
    assert marks(store) == OLD


def test_a_damaged_store_leaves_the_old_one_in_service(swap, caplog):
    store = Store("live")
    held = store["de"]
    os.rename("new/catalog.mdb", "good")
    with open("new/catalog.mdb", "wb") as file:
        file.write(bytes(20_000))
    swap()
    assert store["de"] is held and store["de"] is held and len(caplog.records) == 1
    with pytest.raises(StoreError, match="cannot read the catalog"):
        store.remove("de")
    os.replace("good", "live/catalog.mdb")
    assert marks(store) == NEW


@pytest.mark.parametrize("spare", range(4))
def test_a_swap_without_descriptors_is_retried(swap, spare):
    def child():
        store, taken = Store("live"), []
        assert mark(store["de"]) == 10
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        with suppress(OSError):
            while True:
                taken.append(os.dup(0))
        swap()
        for descriptor in taken[:spare]:
            os.close(descriptor)
        with suppress(FtstoreError):
            assert mark(store["de"]) in (10, 11)
        for descriptor in taken[spare:]:
            os.close(descriptor)
        assert marks(store) == NEW and not store.read_only

    in_fork(child)


@pytest.mark.parametrize("late", [False, True])
def test_a_transaction_that_spans_a_swap_changes_neither_store(swap, tmp_path, monkeypatch, late):
    with pytest.raises(StoreError, match="moved or deleted"), Store("live").transaction() as changes:
        changes.add("es", model_file(tmp_path, 40))
        monkeypatch.setattr(transaction, "sync_folder", lambda _: swap()) if late else swap()
    assert marks(Store("old")) == OLD and marks(Store("live")) == NEW


def test_gc_spares_a_store_that_is_swapped_in_meanwhile(monkeypatch):
    scandir = os.scandir
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="moved or deleted"):
        patch.setattr(verify_and_gc.os, "scandir", lambda path: rename() or scandir(path))
        Store("live").gc()
    assert marks(Store("live")) == NEW
