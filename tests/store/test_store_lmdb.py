"""Each trap of py-lmdb: shown on the bare library, then shown not to catch a store."""

import os
import pickle
import shutil
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lmdb
import pytest
from store_samples import FORK, forked, in_fork, many_words, mark, marks, model_file, python

from ftstore import Store, StoreError
from ftstore.store import locks, transaction


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as store:
        store.add("de", model_file(tmp_path, 10))
        yield store


@pytest.fixture
def bare(tmp_path):
    with lmdb.open(str(tmp_path / "bare"), map_size=1 << 17) as env:
        with env.begin(write=True) as txn:
            txn.put(b"key", b"value")
        yield env


def catalog(store):
    return os.path.join(store.folder, "catalog.mdb")


def test_a_second_open_in_one_process(store, bare, tmp_path):
    (tmp_path / "bare-link").symlink_to(bare.path())
    with pytest.raises(lmdb.Error, match="already open"):
        lmdb.open(str(tmp_path / "bare-link"))

    (tmp_path / "link").symlink_to(store.folder)
    with Store(tmp_path / "link", read_only=True) as second, pickle.loads(pickle.dumps(store)) as third:
        third.add("de", model_file(tmp_path, 11))
        assert mark(second["de"]) == 11
    assert mark(store["de"]) == 11


def test_an_open_store_keeps_no_lmdb_and_so_refuses_none(store):
    assert marks(store) == {"de": 10} and "catalog.mdb-lock" not in os.listdir(store.folder)
    lmdb.open(catalog(store), subdir=False).close()


def test_a_store_made_again_at_the_same_path(store, tmp_path):
    shutil.rmtree(store.folder)
    with Store(store.folder) as again:
        assert len(again) == 0
        store.add("fr", model_file(tmp_path, 20))
        assert marks(again) == marks(store) == {"fr": 20}


def test_an_old_lock_file_whose_inode_another_lmdb_has_noted(store, bare, tmp_path):
    # A file system hands a deleted file's number on when it likes. A rename does so for certain.
    os.replace(Path(bare.path(), "lock.mdb"), f"{catalog(store)}-lock")
    with pytest.raises(lmdb.Error, match="already open"):
        lmdb.open(catalog(store), subdir=False, lock=False)

    with Store(store.folder) as again:
        again.add("fr", model_file(tmp_path, 20))
    assert marks(store) == {"de": 10, "fr": 20}


def test_a_child_that_closes_what_it_inherited(store, bare, tmp_path):
    with bare.begin():
        assert str(os.getpid()) in bare.readers()
        in_fork(bare.close)
        # With its slot gone, nothing keeps a writer off the pages of the parent's snapshot.
        assert str(os.getpid()) not in bare.readers()

    def child():
        store.add("de", model_file(tmp_path, 11))
        store.close()

    held = store["de"]
    in_fork(child)
    assert mark(store["de"]) == 11 and mark(held) == 10
    store.verify()


def test_a_fork_waits_for_a_commit_and_inherits_no_lock(store, tmp_path, monkeypatch):
    inside, forking = threading.Event(), threading.Event()

    def slow(_):
        inside.set()
        forking.wait(10)

    def child():
        assert mark(store["de"]) == 11
        store.remove("de")

    monkeypatch.setattr(transaction, "sync_folder", slow)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(store.add, "de", model_file(tmp_path, 11))
        assert inside.wait(10)
        assert mark(store["de"]) == 10  # a reader does not wait for the writer
        threading.Timer(0.1, forking.set).start()
        in_fork(child)
        writing.result()
    assert len(store) == 0


def test_a_child_does_not_keep_the_lock_of_a_killed_parent(store):
    reading, writing = os.pipe()

    def parent():
        with locks.sole_writer(store.folder):
            if not os.fork():
                os.close(writing)
                os.read(reading, 1)
                os._exit(0)
            os.kill(os.getpid(), signal.SIGKILL)

    if not (pid := os.fork()):
        parent()
    try:
        os.waitpid(pid, 0)
        in_fork(store.remove, "de")
    finally:
        os.close(writing)
        os.close(reading)
    assert len(store) == 0


def test_growth_by_another_process(store, bare):
    grow = (
        "import lmdb\nwith lmdb.open(sys.argv[1], 1 << 22).begin(write=True) as t: t.put(b'k', bytes(10**6))"
    )
    python(grow, bare.path())
    with pytest.raises(lmdb.MapResizedError):
        bare.begin()

    size = os.path.getsize(catalog(store))
    grow = "ftstore.Store(sys.argv[1]).set_words('de', {sys.argv[2] + str(n): [n] * 4 for n in range(9000)})"
    python(grow, store.folder, "x")
    assert store["de"]["x8999"][0] == 8999 and os.path.getsize(catalog(store)) > 4 * size
    with store.transaction() as changes:
        changes.set_words("de", {"last": [0] * 4})
        python(grow, store.folder, "y")
    assert len(store["de"]) == 3 + 18_000 + 1


def test_a_map_that_fills_during_a_commit_grows(store, tmp_path, monkeypatch):
    monkeypatch.setattr(transaction._Change, "room", 1)
    with store.transaction() as changes:
        changes.add("fr", model_file(tmp_path, 20, dim=300))
        changes.set_words("fr", many_words(2000, dim=300))
    assert len(store["fr"]) == 2003
    store.verify()


@pytest.fixture
def public(tmp_path):
    """A closed store that any user can reach, unlike pytest's folders."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        with Store(os.path.join(folder, "store")) as store:
            store.add("de", model_file(tmp_path, 10))
            store.set_words("de", {"new": [1] * 4})
            store.verify()
        yield Path(store.folder)


def give_up_root():
    if not os.geteuid():
        os.setuid(65534)


@pytest.mark.parametrize("lock_files", [True, False])
def test_a_folder_without_write_permission(public, lock_files):
    for path in public.iterdir():
        path.chmod(0o444) if lock_files or "lock" not in path.name else path.unlink()
    public.chmod(0o555)

    def child():
        give_up_root()
        with pytest.raises(lmdb.Error, match="Permission denied"):
            lmdb.open(str(public / "catalog.mdb"), subdir=False, readonly=True)
        with pytest.raises(StoreError, match="read-only"):
            Store(public, read_only=False)
        store = Store(public)
        assert store.read_only and marks(store) == {"de": 10} and "new" in store["de"]
        store.verify()
        for call in (store.transaction, store.gc):
            with pytest.raises(StoreError, match="read-only"):
                call()

    in_fork(child)


def test_a_reader_without_write_permission_follows_a_writer(public, tmp_path):
    if os.geteuid():
        pytest.skip("needs two users")
    ready = FORK.Event()

    def reader():
        give_up_root()
        store = Store(public)
        assert store.read_only
        ready.set()
        while "w1999" not in (model := store["de"]):
            assert mark(model) == 10 and list(store) == ["de"]

    with forked(reader), Store(public) as store:
        assert ready.wait(10)
        for count in range(100, 2001, 100):
            store.set_words("de", many_words(count))
            store.gc()


def test_read_only_is_obeyed_where_writing_is_possible(store):
    with pytest.raises(StoreError, match="opened read-only"):
        pickle.loads(pickle.dumps(Store(store.folder, read_only=True))).remove("de")


def test_several_writers_and_a_collector_from_the_very_creation(tmp_path):
    folder, files = tmp_path / "new", [model_file(tmp_path, number) for number in range(8)]

    def write(writer):
        with Store(folder) as store:
            for number, file in enumerate(files):
                with store.transaction() as changes:
                    changes.add("shared", files[0], own_words="keep")
                    changes.set_words("shared", {f"{writer}-{number}": [number] * 4})
                    changes.add(writer, file)
                assert mark(store[writer]) == number
                store.gc()

    with forked(write, "p"), forked(write, "q"), ThreadPoolExecutor(2) as pool:
        list(pool.map(write, "st"))
    with Store(folder) as store:
        assert marks(store) == {"shared": 0, **dict.fromkeys("pqst", 7)}
        assert len(store.own_words("shared")) == 32
        store.verify()


def test_readers_never_see_half_of_a_transaction(store, tmp_path):
    files, done = [model_file(tmp_path, number) for number in range(11, 40)], threading.Event()
    store.add("fr", model_file(tmp_path, 10))

    def write():
        for file in files:
            with store.transaction() as changes:
                changes.add("de", file)
                changes.add("fr", file)
            store.gc()

    def read():
        while not done.wait(0.0001):
            assert mark(store["de"]) <= mark(store["fr"]) <= mark(store["de"])
            assert len({entry.digest for entry in store.entries()}) == 1

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        try:
            in_fork(write)
        finally:
            done.set()
        for reader in readers:
            reader.result()
    assert marks(store) == {"de": 39, "fr": 39}


def test_the_lock_file_of_an_old_writer_that_died_before_announcing_its_commit(store, tmp_path):
    with lmdb.open(catalog(store), subdir=False):
        outdated = Path(f"{catalog(store)}-lock").read_bytes()
    store.add("de", model_file(tmp_path, 11))
    Path(f"{catalog(store)}-lock").write_bytes(outdated)
    assert mark(store["de"]) == 11
    store.add("fr", model_file(tmp_path, 20))
    assert marks(store) == {"de": 11, "fr": 20}
    store.verify()
