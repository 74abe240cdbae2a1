"""No lock file is needed for a commit to be kept, or for a read to be right."""

import fcntl
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import lmdb
import pytest
from store_samples import FORK, forked, in_fork, mark, marks, model_file, python

from ftstore import Store
from ftstore.store import locks, pages, transaction


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as store:
        store.add("de", model_file(tmp_path, 10))
        yield store


def delete_locks(folder):
    for path in Path(folder).glob("*lock"):
        path.unlink(missing_ok=True)


def test_a_service_sees_and_keeps_what_is_added_after_a_deletion(store, tmp_path):
    for number in (20, 21):
        delete_locks(store.folder)
        add = "ftstore.Store(sys.argv[1]).add(*sys.argv[2:])"
        python(add, store.folder, number, model_file(tmp_path, number))
        assert mark(store[str(number)]) == number
        store.set_words("de", {f"w{number}": [0] * 4})
    assert marks(store) == {"de": 10, "20": 20, "21": 21} and list(store.own_words("de")) == ["w20", "w21"]
    store.verify()


def test_a_second_writer_waits_though_the_locks_of_the_first_are_deleted(store, tmp_path, monkeypatch):
    ready, go, done = FORK.Event(), FORK.Event(), FORK.Event()

    def second():
        with store.transaction() as changes:
            changes.add("it", model_file(tmp_path, 30))
            ready.set()
            go.wait(10)
        done.set()

    def midway(_):
        delete_locks(store.folder)
        go.set()
        assert not done.wait(0.3)

    with forked(second):
        assert ready.wait(10)
        monkeypatch.setattr(transaction, "sync_folder", midway)
        store.add("fr", model_file(tmp_path, 20))
    assert marks(store) == {"de": 10, "fr": 20, "it": 30}
    store.verify()


def test_a_deletion_at_every_step_of_a_commit(store):
    """Each time, another program then makes a lock file from the commit before, and keeps it."""
    watched, keep, kept = {"open", "flock", "put", "fsync", "replace"}, FORK.Semaphore(0), FORK.Semaphore(0)

    def keeper():
        while keep.acquire(timeout=30):
            with lmdb.open(f"{store.folder}/catalog.mdb", subdir=False, readonly=True, max_readers=1024):
                kept.release()
                keep.acquire(timeout=30)
            kept.release()

    def toggle():
        keep.release()
        assert kept.acquire(timeout=10)

    with forked(keeper, status=-9) as child:
        for step in itertools.count():
            calls = itertools.count()

            def watch(frame, event, called, calls=calls, step=step):
                if event == "c_call" and called.__name__ in watched and next(calls) == step:
                    delete_locks(store.folder)
                    toggle()

            sys.setprofile(watch)
            try:
                store.set_words("de", {f"a{step}": [0] * 4})
            finally:
                sys.setprofile(None)
            store.set_words("de", {f"b{step}": [0] * 4})
            assert len(store.own_words("de")) == 2 * step + 2
            if next(calls) <= step:
                break
            toggle()
        child.kill()
    assert step > 10
    store.verify()


def test_commits_that_overtake_a_read_at_every_step(store, monkeypatch):
    """They reuse the pages that the reader is on its way to."""
    (entry,), times, read = store.entries(), itertools.count(1), pages.CatalogFile.read

    def fill_several_pages(draft):
        added = next(times)
        for number in range(12):
            draft.put(entry._replace(name=f"{number:0400}", added=added))

    def rewrite():
        for _ in range(4):
            delete_locks(store.folder)
            store._connection.write(fill_several_pages)

    rewrite()
    for step in range(2, 10):
        reads = itertools.count()

        def overtaken(*arguments, reads=reads, step=step):
            if next(reads) == step:
                rewrite()
            return read(*arguments)

        monkeypatch.setattr(pages.CatalogFile, "read", overtaken)
        first_seen = Store(store.folder)._connection._last.snapshot
        assert next(reads) > step and first_seen.catalog.entries() == store.entries()


def test_a_writer_does_not_wait_for_a_reader(store, tmp_path, monkeypatch):
    reading, done, read = FORK.Event(), FORK.Event(), pages._read_at

    def stalled(*arguments):
        reading.set()
        assert done.wait(10)
        return read(*arguments)

    def reader():
        monkeypatch.setattr(pages, "_read_at", stalled)
        assert marks(Store(store.folder)) == {"de": 10, "fr": 20}

    with forked(reader):
        assert reading.wait(10)
        store.add("fr", model_file(tmp_path, 20))
        done.set()


def test_a_backup_holds_off_writers_and_no_reader(store):
    with ThreadPoolExecutor(1) as pool:
        with open(Path(store.folder, "writer.lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            removal = pool.submit(store.remove, "de")
            assert not wait([removal], 0.2).done and marks(store) == {"de": 10}
        removal.result(10)
    assert not store


def interrupt_at_every_step(store, call):
    call()  # so that no import is interrupted
    for step in itertools.count():
        events = itertools.count()

        def interrupt(frame, event, called, events=events, step=step):
            # Python looks for signals at these moments. Those in the locks' own code matter most.
            moment = event == "call" or (event == "c_return" and called.__name__ != "__enter__")
            watched = frame.f_globals["__name__"] in ("contextlib", locks.__name__)
            if moment and watched and next(events) == step:
                raise KeyboardInterrupt

        caught = None
        try:
            sys.setprofile(interrupt)
            call()
        except KeyboardInterrupt as error:
            caught = error  # a prompt keeps it, and with it every frame
        finally:
            sys.setprofile(None)
        for path in Path(store.folder), *Path(store.folder).glob("[cw]*"):
            descriptor = os.open(path, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.close(descriptor)
        if next(events) <= step and caught is None:
            break
    assert step > 5


@pytest.mark.parametrize("call", [["delete_words", "de", "absent"], ["gc"], ["verify"]], ids=str)
def test_ctrl_c_at_every_step_leaves_no_lock(store, call):
    # In a child, so that nothing half done is left for other tests.
    in_fork(interrupt_at_every_step, store, partial(getattr(store, call[0]), *call[1:]))
    assert marks(store) == {"de": 10}
