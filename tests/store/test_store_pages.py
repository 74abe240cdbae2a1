"""The store's own reader of LMDB's pages, against LMDB."""

import random
from contextlib import suppress

import lmdb
import pytest

from ftstore import StoreError
from ftstore.store.pages import CatalogFile, Tree


def tree_of(path):
    file = CatalogFile(str(path))
    return Tree(file, file.head())


def opened(path):
    return lmdb.open(str(path), 1 << 26, subdir=False, lock=False, sync=False, lib_version=0)


def test_every_prefix_gives_what_lmdb_holds_as_the_tree_grows_and_shrinks(tmp_path):
    rng, path, held, depths = random.Random(0), tmp_path / "catalog.mdb", {}, set()
    with opened(path) as env:
        for count in 0, 3, 40, 900, 300, 20, 0:
            with env.begin(write=True) as txn:
                while len(held) < count:
                    key = bytes(rng.choices(b"\0amw\xff", k=rng.choice([1, 2, 3, 33, 511])))
                    held[key] = rng.randbytes(rng.choice([0, 30, 1200, 2030, 4080, 9000]))
                    txn.put(key, held[key])
                for key in rng.sample(sorted(held), len(held) - count):
                    txn.delete(key)
                    del held[key]
            depths.add(env.stat()["depth"])
            tree, records = tree_of(path), sorted(held.items())
            for prefix in b"", b"a", b"b", b"\xff\xff", *list(held)[:40]:
                assert list(tree.under(prefix)) == [each for each in records if each[0].startswith(prefix)]
    assert {0, 1, 2} < depths


@pytest.fixture
def sound(tmp_path):
    with opened(tmp_path / "sound") as env, env.begin(write=True) as txn:
        for number in range(40):
            txn.put(b"%0300d" % number, bytes(5000 if number == 7 else 10))
    return (tmp_path / "sound").read_bytes()


def test_no_damage_gives_any_error_but_a_store_error(tmp_path, sound):
    rng, path, refused = random.Random(0), tmp_path / "damaged", 0
    for _ in range(500):
        data = bytearray(sound)
        data[rng.randrange(0, len(data), 4096) + rng.randrange(rng.choice([40, 160, 4096]))] ^= 0xFF
        path.write_bytes(data)
        refused += 1
        with suppress(StoreError):
            list(tree_of(path).under(b""))
            refused -= 1
    assert refused > 20


def test_a_file_that_is_emptied_in_the_middle_of_a_read(tmp_path, sound):
    records = tree_of(tmp_path / "sound").under(b"")
    next(records)
    (tmp_path / "sound").write_bytes(b"")
    with pytest.raises(StoreError, match="sound: cannot read the catalog: it is cut short"):
        list(records)
