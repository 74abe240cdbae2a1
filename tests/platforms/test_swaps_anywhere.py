"""A live store follows the files that are renamed over its own, with nothing that only Linux has."""

import os
import shutil
import sys
from pathlib import Path

import lmdb
import pytest
from portable import marked

from ftstore import Store

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows replaces no catalog that is open")

LINUX_ONLY = ("O_TMPFILE", "O_PATH", "memfd_create", "posix_fadvise", "posix_fallocate", "sched_getaffinity")
OLD, NEW = {"de": 10, "fr": 20}, {"de": 11, "it": 30}


@pytest.fixture(autouse=True)
def stores_without_linux(tmp_path, monkeypatch):
    def hiding(function):
        def call(path, *arguments, **options):
            if str(path).startswith(("/proc", "/sys/", "/dev/fd")):
                raise FileNotFoundError(path)
            return function(path, *arguments, **options)

        return call

    # Before the hiding, since on Linux a build's libraries rightly count on /proc.
    files = {mark: marked(tmp_path / f"{mark}.fts", mark) for mark in [*OLD.values(), *NEW.values()]}
    for name in LINUX_ONLY:
        monkeypatch.delattr(os, name, raising=False)
    for name in "stat", "lstat", "open", "link", "listdir", "readlink":
        monkeypatch.setattr(os, name, hiding(getattr(os, name)))
    monkeypatch.setattr("builtins.open", hiding(open))
    monkeypatch.setattr(lmdb, "open", hiding(lmdb.open))
    monkeypatch.chdir(tmp_path)
    for folder, models in ("live", OLD), ("new", NEW):
        with Store(folder) as store:
            for name, mark in models.items():
                store.add(name, files[mark])


def marks(store):
    return {name: store[name]["a"][0] for name in store}


def rename_over_live(*patterns):
    for pattern in patterns:
        for path in Path("new").glob(pattern):
            os.replace(path, Path("live", path.name))


@pytest.mark.parametrize("read_only", [None, True])
@pytest.mark.parametrize("locks", [(), ("*lock",)], ids=["the old lock file", "a new lock file"])
def test_files_that_are_renamed_into_place_as_rsync_does(read_only, locks):
    store, idle = Store("live", read_only=read_only), Store("live", read_only=read_only)
    bystander, held = Store(shutil.copytree("live", "other")), store["de"]
    rename_over_live("*.fts", "catalog.mdb", *locks)
    assert marks(store) == marks(Store("live")) == NEW and held["a"][0] == 10
    Store("live").remove("it")
    assert marks(idle) == {"de": 11} and marks(bystander) == OLD


def test_open_models_are_served_until_a_sound_catalog_comes():
    store = Store("live")
    held = store["de"]
    Path("damaged").write_bytes(b"no catalog" * 20_000)
    os.replace("damaged", "live/catalog.mdb")
    assert store["de"] is held and store["de"] is held
    rename_over_live("*.fts", "catalog.mdb")
    assert marks(store) == NEW


def test_a_stranger_that_gets_the_old_lock_file_of_an_open_store():
    """A deleted file's number goes to the next new file, which a rename shows on any file system."""
    Path("live/catalog.mdb-lock").touch()  # as earlier releases left it
    store = Store("live")
    os.replace("live/catalog.mdb-lock", "new/catalog.mdb-lock")
    stranger = Store("new")
    stranger.remove("it")
    assert marks(stranger) == {"de": 11} and marks(store) == OLD
