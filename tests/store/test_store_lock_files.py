"""No lock file is needed for a commit to be kept, or for a read to be right."""

import fcntl
import itertools
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import lmdb
import pytest
from store_samples import FORK, bystander, forked, in_fork, many_words, mark, marks, model_file, python

from ftstore import Store
from ftstore.store import locks, transaction


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as store:
        store.add("de", model_file(tmp_path, 10))
        yield store


def delete_locks(folder, pattern="*lock"):
    for path in Path(folder).glob(pattern):
        path.unlink(missing_ok=True)


@pytest.mark.parametrize("pattern", ["catalog.mdb-lock", "writer.lock", "*lock"])
def test_a_service_sees_and_keeps_what_is_added_after_a_deletion(store, tmp_path, pattern):
    for number in (20, 21):
        delete_locks(store.folder, pattern)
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


def test_a_slow_read_keeps_its_snapshot(store):
    store.set_words("de", many_words(500))
    reading = FORK.Event()

    def rewrite():
        reading.wait(10)
        for value in range(5):
            delete_locks(store.folder)
            store.set_words("de", dict.fromkeys(many_words(500), (value,) * 4))

    def slow(catalog):
        before = list(catalog.words("de"))
        reading.set()
        time.sleep(0.5)
        assert list(catalog.words("de")) == before

    with forked(rewrite):
        store._connection.read(slow)
    assert store["de"]["w7"][0] == 4


def test_readers_that_always_overlap_do_not_starve_a_writer(store, tmp_path):
    started, done = FORK.Barrier(4), FORK.Event()

    def read(pause):
        started.wait(10)
        while not done.is_set():
            store._connection.read(lambda _: time.sleep(pause))

    with forked(read, 0.031), forked(read, 0.043), forked(read, 0.059), ThreadPoolExecutor(1) as pool:
        started.wait(10)
        try:
            pool.submit(store.add, "fr", model_file(tmp_path, 20)).result(10)
        finally:
            done.set()
    assert "commit.lock" not in os.listdir(store.folder)


def test_a_reader_that_uses_the_lock_file_still_sees_commits(store, tmp_path):
    with bystander(store) as names:
        store.add("fr", model_file(tmp_path, 20))
        assert names() == ["de", "fr"]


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


@pytest.mark.parametrize("call", [["__len__"], ["delete_words", "de", "absent"], ["gc"], ["verify"]], ids=str)
def test_ctrl_c_at_every_step_leaves_no_lock(store, call):
    # In a child, so that nothing half done is left for other tests.
    in_fork(interrupt_at_every_step, store, partial(getattr(store, call[0]), *call[1:]))
    assert marks(store) == {"de": 10}
