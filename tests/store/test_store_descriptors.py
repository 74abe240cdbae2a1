"""A mapping keeps no descriptor."""

import mmap
import os
import resource
from pathlib import Path

import numpy as np
import pytest
from store_samples import in_fork, mark, model_file

import ftstore
from ftstore.io.mapping import map_descriptor


def test_more_models_than_descriptors(tmp_path):
    path = model_file(tmp_path, 10)
    with ftstore.Store(tmp_path / "store") as store, store.transaction() as changes:
        for number in range(40):
            changes.add(str(number), path)

    def child():
        resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 20,) * 2)
        models = [ftstore.open(path) for _ in range(1100)] + list(ftstore.Store(tmp_path / "store").values())
        assert list(map(mark, models)) == [10] * 1140

    in_fork(child)


def test_a_mapping_is_read_only_and_lasts_as_long_as_its_views(tmp_path):
    path, data, maps = tmp_path / "file", os.urandom(10_001), Path("/proc/self/maps")
    path.write_bytes(data)
    with open(path, "rb") as file:
        mapping = map_descriptor(file.fileno(), len(data))
    mapping.madvise(mmap.MADV_RANDOM)
    with pytest.raises(TypeError):
        mapping[0] = 0
    view = np.frombuffer(mapping, np.uint8)
    del mapping
    path.unlink()
    assert view.tobytes() == data and not view.flags.writeable
    if maps.exists():
        assert str(path) in maps.read_text()
        del view
        assert str(path) not in maps.read_text()
