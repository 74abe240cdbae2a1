"""What is read before a store's model is served, and what that leaves in the page cache."""

import asyncio
import ctypes
import mmap
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import ftstore
from ftstore.format.mapping import MappedFile
from ftstore.io import uncached
from ftstore.server.store_roster import StoreRoster
from ftstore.store.store import snapshot_of


def source(rows=20, seed=0):
    return [f"w{at}" for at in range(rows)], np.random.default_rng(seed).random((rows, 256), np.float32)


def find(folder, name="m"):
    return asyncio.run(StoreRoster(str(folder)).find(name))


def flip_a_bit(path):
    """Its size and the time of its last write stay as they were."""
    before = os.stat(path)
    os.chmod(path, 0o644)
    with open(path, "r+b") as file:
        file.seek(before.st_size // 2)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def store(tmp_path):
    with ftstore.Store(tmp_path / "store") as store:
        store.add("m", source(), codec="float32")
        yield store


@pytest.fixture
def verified(store, monkeypatch):
    """The names of the files that are read whole from now on."""
    names, verify = [], MappedFile.verify
    monkeypatch.setattr(MappedFile, "verify", lambda file: names.append(Path(file.path).name) or verify(file))
    return names


def test_what_was_verified_when_it_was_added_is_not_read_again(store, verified):
    store.add("twin", store["m"])
    store.set_words("m", {"own": np.ones(256)})
    store.remove("twin")
    store.gc()
    verified.clear()
    assert "own" in find(store.folder).model and verified == []


def test_a_copy_of_the_store_is_verified(store, verified, tmp_path):
    find(shutil.copytree(store.folder, tmp_path / "copy"))
    assert verified == [Path(store.files("m")[0]).name]


def test_damage_that_keeps_the_files_time_is_found(store):
    flip_a_bit(store.files("m")[0])
    with pytest.raises(ftstore.FormatError, match="checksum"):
        find(store.folder)


def test_a_file_that_is_written_to_before_its_commit_is_not_vouched_for(store):
    with store.transaction() as changes:
        changes.add("m", source(seed=1), codec="float32")
        (staged,) = Path(store.folder).glob(".work-*/*.fts")
        flip_a_bit(staged)
        os.utime(staged, (1, 1))
    with pytest.raises(ftstore.FormatError, match="checksum"):
        find(store.folder)


def test_the_record_goes_with_the_last_name_that_used_the_file(store):
    old = MappedFile(store.files("m")[0])
    assert snapshot_of(store).catalog.vouches_for(old)
    store.add("m", source(seed=1), codec="float32")
    assert not snapshot_of(store).catalog.vouches_for(old)


def test_a_file_is_verified_across_blocks_and_once_it_has_no_name(tmp_path, monkeypatch):
    monkeypatch.setattr(uncached, "_BLOCK_BYTES", mmap.PAGESIZE)
    for name in "sound.fts", "damaged.fts":
        ftstore.build(source(200), tmp_path / name, codec="float32")
    flip_a_bit(tmp_path / "damaged.fts")
    sound, damaged = MappedFile(tmp_path / "sound.fts"), MappedFile(tmp_path / "damaged.fts")
    for _ in range(2):
        sound.verify()
        with pytest.raises(ftstore.FormatError, match="checksum"):
            damaged.verify()
        for name in "sound.fts", "damaged.fts":
            ftstore.build(source(), tmp_path / name, codec="float32")


def cached_pages(file):
    pages = np.zeros(-(-file.size // mmap.PAGESIZE), np.uint8)
    address, size = ctypes.c_void_p(file.buffer.address), ctypes.c_size_t(file.size)
    assert ctypes.CDLL(None).mincore(address, size, ctypes.c_void_p(pages.ctypes.data)) == 0
    return pages & 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs posix_fadvise and mincore")
def test_verifying_leaves_the_page_cache_as_it_was(tmp_path):
    ftstore.build(source(6000), tmp_path / "m.fts", codec="float32")
    with open(tmp_path / "m.fts", "rb") as opened:
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    file = MappedFile(tmp_path / "m.fts")
    assert file.buffer[1_000_000:1_200_000]
    before = cached_pages(file)
    file.verify()
    os.utime(file.path)  # which makes the guard verify it too
    file.guard.check()
    assert np.array_equal(cached_pages(file), before)
