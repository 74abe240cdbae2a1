"""Garbage, damage, kills, full disks, and the store's format."""

import itertools
import os
import pickle
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import lmdb
import pytest
from store_samples import FORK, in_fork, many_words, mark, marks, model_file, model_files, python, workspaces

from ftstore import ModelChangedError, OptionError, Store, StoreError, WriteError
from ftstore.store.catalog import _sealed

GOLDEN = Path(__file__).with_name("golden-1")


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as store:
        store.add("de", model_file(tmp_path, 10))
        store.add("fr", model_file(tmp_path, 20))
        store.set_words("de", {"own-word": [1] * 4})
        yield store


def test_only_gc_deletes_and_only_what_no_name_uses(store, tmp_path):
    queued, size = pickle.dumps(store["de"]), sum(map(os.path.getsize, store.files("de")))
    store.add("alias", store["fr"])
    store.remove("fr")
    store.add("de", model_file(tmp_path, 11), own_words="drop")
    foreign = Path(shutil.copy(model_file(tmp_path, 1), store.folder))
    assert mark(pickle.loads(queued)) == 10
    assert store.gc() == (2, size) and store.gc() == (0, 0)
    assert marks(Store(store.folder)) == {"alias": 20, "de": 11} and foreign.exists()
    with pytest.raises(ModelChangedError):
        pickle.loads(queued)


def test_age_counts_from_when_a_file_went_out_of_use(store, monkeypatch):
    start = time.time()
    monkeypatch.setattr(time, "time", lambda: start + 1000)
    store.remove("fr")
    monkeypatch.setattr(time, "time", lambda: start + 1100)
    assert store.gc(older_than=200).files == 0
    assert store.gc(older_than=50).files == 1
    assert store._connection.whole_catalog().retired() == {}
    for age in (-1, float("nan")):
        with pytest.raises(OptionError):
            store.gc(age)


def test_gc_spares_a_writer_at_work(store, tmp_path):
    store.remove("fr")
    with store.transaction() as changes:
        changes.add("it", model_file(tmp_path, 30))
        changes.add("fr", model_file(tmp_path, 20))  # the very file that is garbage just now
        assert python("print(ftstore.Store(sys.argv[1]).gc().files)", store.folder) == "1"
    assert marks(store) == {"de": 10, "fr": 20, "it": 30}


def overwrite(path, data):
    os.unlink(path)
    Path(path).write_bytes(data)


def test_verify_names_each_damaged_model_and_add_repairs_it(store, tmp_path):
    marks(store)
    own, fr = store.files("de")[1], store.files("fr")[0]
    store.add("it", model_file(tmp_path, 30))
    overwrite(own, Path(own).read_bytes().replace(b"own-word", b"own-ward"))
    overwrite(fr, model_file(tmp_path, 21).read_bytes())
    os.unlink(store.files("it")[0])
    with pytest.raises(StoreError, match=r"'de': .*checksum.*'fr': .*another model.*'it': .*no such file"):
        store.verify()
    for name, number in [("de", 10), ("fr", 20), ("it", 30)]:
        store.add(name, model_file(tmp_path, number), own_words="keep")
    store.verify()
    assert "own-word" in store["de"]


def edit(store, key, value):
    """Close the store, and write a record with a right checksum."""
    store.close()
    with lmdb.open(f"{store.folder}/catalog.mdb", subdir=False) as env, env.begin(write=True) as txn:
        txn.put(key, _sealed(key, value))


def test_a_flipped_bit_in_an_own_word_is_never_published(store):
    store.close()
    path = Path(store.folder, "catalog.mdb")
    overwrite(path, path.read_bytes().replace(b"own-word", b"own-ward"))
    again = Store(store.folder)
    for call in (again.verify, lambda: again.set_words("de", {"x": [0] * 4})):
        with pytest.raises(StoreError, match="catalog is damaged"):
            call()


def test_verify_compares_own_words_with_their_file(store):
    key = max(dict(store._connection._tree().under(b"w")))
    edit(store, key, [b"own-word", bytes(16)])
    with pytest.raises(StoreError, match=r"own-word.* differs"):
        Store(store.folder).verify()


def test_a_hash_in_the_catalog_cannot_be_a_path(store):
    edit(store, b"mde", store.entries()[1]._asdict() | {"digest": "../model-10-4-3"})
    with pytest.raises(StoreError, match="catalog is damaged"):
        Store(store.folder)["de"]


@pytest.mark.parametrize("size", [0, 10, 4096, 8192, 12_288])
def test_a_catalog_cut_short_is_refused(store, size):
    store.close()
    os.truncate(Path(store.folder, "catalog.mdb"), size)
    with pytest.raises(StoreError, match=r"catalog\.mdb: "):
        Store(store.folder)


def test_gc_deletes_nothing_under_a_damaged_or_lost_catalog(store):
    files, path = model_files(store), Path(store.folder, "catalog.mdb")
    store.close()
    data = path.read_bytes()
    overwrite(path, data[:8192] + bytes(len(data) - 8192))
    with pytest.raises(StoreError, match="cannot read the catalog"):
        Store(store.folder).gc()
    path.unlink()
    with pytest.raises(StoreError, match=r"catalog\.mdb is missing"):
        Store(store.folder)
    assert model_files(store) == files


def test_a_newer_format_is_refused(store):
    edit(store, b"store", {"format": 2})
    with pytest.raises(StoreError, match=r"store format 2 is newer than this ftstore reads \(1\)"):
        Store(store.folder)


def test_a_store_of_format_1_still_opens_and_takes_changes(tmp_path):
    """Never write this store again: it stands for those that users have."""
    with Store(shutil.copytree(GOLDEN, tmp_path / "golden")) as store:
        store.verify()
        assert list(store) == ["de", "日本語/v2"]
        assert {word: store["de"][word].tolist() for word in store["de"]} == {
            "Haus": [1, 2, 3],
            "See": [-1, 0.5, 0],
            "Hausboot": [7, 8, 9],
        }
        assert store["日本語/v2"]["家"].tolist() == pytest.approx([1, -1], abs=0.01)
        assert store.gc().files == 1
        store.delete_words("de", "See")
        assert store["de"]["See"].tolist() == [4, 5, 6] and "Hausboot" in store["de"]


def dying_at(step, function):
    """Call `function`, and die just before its `step`th call that affects a file or the catalog."""
    effects = {
        "mkdir",
        "link",
        "replace",
        "unlink",
        "rmdir",
        "fsync",
        "posix_fallocate",
        "put",
        "delete",
        "flock",
    }
    calls = itertools.count()

    def watch(frame, event, called):
        if event == "c_call" and called.__name__ in effects and next(calls) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def child():
        sys.setprofile(watch)
        function()

    process = FORK.Process(target=child)
    process.start()
    process.join(30)
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def test_a_kill_at_every_step_of_a_commit_leaves_the_old_state_or_the_new(store, tmp_path):
    files, outcomes = [model_file(tmp_path, number) for number in (11, 30)], []
    store.verify()
    for step in itertools.count():
        with Store(shutil.copytree(store.folder, tmp_path / str(step))) as copy:

            def change(copy=copy):
                with copy.transaction() as changes:
                    changes.add("de", files[0], own_words="keep")
                    changes.set_words("de", {"second": [2] * 4})
                    changes.add("it", files[1])
                    changes.remove("fr")
                copy.gc()

            killed = dying_at(step, change)
            copy.gc()
            copy.verify()
            outcomes.append((marks(copy), list(copy.own_words("de"))))
            assert len(model_files(copy)) == 3 and not workspaces(copy)
        if not killed:
            break
    old, new = ({"de": 10, "fr": 20}, ["own-word"]), ({"de": 11, "it": 30}, ["own-word", "second"])
    assert outcomes.count(old) > 10 and outcomes.count(new) > 5
    assert outcomes == [old] * outcomes.count(old) + [new] * outcomes.count(new)


def test_a_kill_at_every_step_of_creation(tmp_path):
    for step in itertools.count():
        killed = dying_at(step, lambda step=step: Store(tmp_path / str(step)))
        with Store(tmp_path / str(step)) as store:
            store.verify()
        if not killed:
            break
    assert step > 5


def test_writes_that_the_system_refuses_change_nothing(store, tmp_path):
    large = model_file(tmp_path, 50, dim=50_000)

    def child():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
        for call in (
            lambda: store.add("fr", large),
            lambda: store.add("fr", large, codec="float32"),
            lambda: store.set_words("de", many_words(10_000)),
        ):
            with pytest.raises(WriteError, match="cannot write: File too large"):
                call()
        store.add("it", model_file(tmp_path, 30))

    in_fork(child)
    store.verify()
    assert marks(store) == {"de": 10, "fr": 20, "it": 30} and len(store["de"]) == 4 and not workspaces(store)


FILL = """
import contextlib, os, subprocess
disk, small, large = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1500k", "tmpfs", disk], check=True)
store = ftstore.Store(disk + "/store")
store.add("small", small)
store.add("large", large)
with contextlib.suppress(OSError), open(disk + "/filler", "wb") as filler:
    filler.write(bytes(2_000_000))
for call in (lambda: store.add("small", large), lambda: store.set_words("small", {"x": [0] * 4})):
    try:
        call()
    except ftstore.WriteError as error:
        print(str(error).rpartition(": ")[2])
store.close()
store = ftstore.Store(disk + "/store")
store.verify()
store.remove("large")
store.gc()
store.set_words("small", {"x": [0] * 4})
store.close()
subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
store = ftstore.Store(disk + "/store")
print(store.read_only, *store, *store["small"])
"""


def test_a_full_disk_can_be_freed_and_a_read_only_one_read(tmp_path):
    # The small disk is mounted in a namespace of its own, and vanishes with the process.
    private = ["unshare", "--map-root-user", "--mount"]
    (disk := tmp_path / "disk").mkdir()
    if (
        not shutil.which("unshare")
        or subprocess.run([*private, "mount", "-t", "tmpfs", "x", disk]).returncode
    ):
        pytest.skip("this system does not allow a private mount")
    printed = python(
        FILL, disk, model_file(tmp_path, 10), model_file(tmp_path, 50, dim=50_000), prefix=private
    )
    assert printed.splitlines() == ["No space left on device"] * 2 + ["True small a b c x"]
