"""What Windows forbids, and ftstore still does: files are replaced and removed while they are mapped."""

import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import pytest
from portable import PATIENCE, finish, marked, process

import ftstore


@pytest.fixture
def store(tmp_path):
    with ftstore.Store(tmp_path / "Lager 倉庫") as store:
        store.add("de", marked(tmp_path / "1.fts", 1))
        yield store


def leftovers(folder):
    return [name for name in os.listdir(folder) if name.startswith(".")]


def test_a_build_replaces_a_mapped_file(tmp_path):
    path = marked(tmp_path / "模型.fts", 1)
    with ftstore.open(path) as old:
        marked(path, 1)
        marked(path, 2)
        assert (old["a"][0], ftstore.open(path)["a"][0]) == (1, 2)
    marked(path, 3)
    assert os.listdir(tmp_path) == [path.name]


def test_a_build_replaces_a_read_only_file(tmp_path):
    marked(tmp_path / "m.fts", 1).chmod(stat.S_IREAD)
    assert ftstore.open(marked(tmp_path / "m.fts", 2))["a"][0] == 2
    assert not leftovers(tmp_path)


def test_a_folder_is_not_a_model(tmp_path):
    with pytest.raises(ftstore.FormatError, match="is a folder"):
        ftstore.open(tmp_path)
    with pytest.raises(FileNotFoundError, match="no such file"):
        ftstore.open(tmp_path / "none.fts")


def test_a_swap_and_gc_beside_a_reader(store, tmp_path):
    read = (
        "s = ftstore.Store(sys.argv[1]); old = s['de']; print(); input(); print(old['a'][0], s['de']['a'][0])"
    )
    (first,) = store.files("de")
    os.chmod(first, stat.S_IREAD)  # as in a store that was made on another system
    with process(read, store.folder) as reader:
        store.add("same", tmp_path / "1.fts")
        store.remove("same")
        store.add("de", marked(tmp_path / "2.fts", 2))
        in_use = sys.platform == "win32"
        assert (store.gc(older_than=0).files, os.path.exists(first)) == (not in_use, in_use)
        assert finish(reader) == "1.0 2.0"
    assert store.gc(older_than=0).files == in_use
    assert not os.path.exists(first) and not leftovers(store.folder)
    store.verify()


def test_the_catalog_grows_under_a_reader(store):
    read = "s = ftstore.Store(sys.argv[1]); s['de']; print(); input(); print(len(s), s['de']['w4999'][0])"
    with process(read, store.folder) as reader:
        store.set_words("de", {f"w{number}": [number] * 4 for number in range(5000)})
        store.set_words("de", {"w0": [0] * 4})
        assert finish(reader) == "1 4999.0"
    store.verify()


def test_no_commit_is_lost_among_writers_while_lock_files_are_deleted(store):
    write = (
        "s = ftstore.Store(sys.argv[1]); print(); input()\n"
        "for n in range(15): s.set_words('de', {f'{sys.argv[2]}{n}': [n] * 4})"
    )
    with (
        process(write, store.folder, "x") as x,
        process(write, store.folder, "y") as y,
        ThreadPoolExecutor() as pool,
    ):
        done = [pool.submit(finish, child) for child in (x, y)]
        while not all(each.done() for each in done):
            assert store["de"]["a"][0] == 1
            with suppress(OSError):
                os.unlink(os.path.join(store.folder, "writer.lock"))
            wait(done, 0.01)
        assert [each.result() for each in done] == ["", ""]
    assert len(store.own_words("de")) == 30
    store.verify()


def test_a_killed_writer_frees_its_turn_and_its_workspace(store, tmp_path):
    hold = (
        "from ftstore.store.locks import sole_writer\n"
        "with ftstore.Store(sys.argv[1]).transaction() as changes:\n"
        "    changes.add('fr', sys.argv[2]); print(); input()\n"
        "    with sole_writer(sys.argv[1]): print(); input()"
    )
    with ThreadPoolExecutor() as pool:
        with process(hold, store.folder, marked(tmp_path / "2.fts", 2)) as writer:
            assert store.gc(older_than=0).files == 0 and leftovers(store.folder)
            print(file=writer.stdin, flush=True)
            assert writer.stdout.readline()
            waiting = pool.submit(store.set_words, "de", {"b": [0] * 4})
            assert not wait([waiting], 0.3).done
        waiting.result(PATIENCE)
    assert store.gc(older_than=0).files == 1
    assert list(store) == ["de"] and not leftovers(store.folder)
