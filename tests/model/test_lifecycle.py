"""Opening, refusing, sharing and closing a model."""

import multiprocessing
import os
import pickle
import shutil
import struct
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgpack
import numpy as np
import pytest
from fasttext_files import numbered, random_rows
from numpy.testing import assert_array_equal

import ftstore
from ftstore.format import layout


@pytest.fixture
def tiny(tmp_path):
    ftstore.build(numbered(random_rows(5, 3)), tmp_path / "tiny.fts", codec="int8")
    return tmp_path / "tiny.fts"


def opened(tmp_path, data):
    (tmp_path / "changed.fts").unlink(missing_ok=True)
    (tmp_path / "changed.fts").write_bytes(data)
    return ftstore.open(tmp_path / "changed.fts")


def with_header(data, change):
    magic, version, _, offset, _, _ = layout.PREAMBLE.unpack_from(data)
    header = msgpack.unpackb(data[offset:])
    change(header)
    packed = msgpack.packb(header)
    start = layout.PREAMBLE.pack(magic, version, len(packed), offset, layout.content_hash(packed), 0)[:-4]
    return start + struct.pack("<I", zlib.crc32(start + packed)) + data[64:offset] + packed


def test_a_file_cut_at_any_byte_is_refused(tiny, tmp_path):
    data = tiny.read_bytes()
    for size in range(1, len(data)):
        with pytest.raises(ftstore.FormatError, match=r"changed\.fts: the file is cut short"):
            opened(tmp_path, data[:size])


def test_verify_finds_any_changed_byte(tiny, tmp_path):
    data = tiny.read_bytes()
    opened(tmp_path, data).verify()
    for at in range(len(data)):
        with pytest.raises(ftstore.FormatError):
            opened(tmp_path, data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]).verify()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: b"<html>404</html>", "not an ftstore model"),
        (lambda data: data + b"\n", "too long"),
        (lambda data: data[:8] + b"\2" + data[9:], "version 2 is newer"),
        (lambda data: with_header(data, lambda h: h["requires"].append("tensors")), "features.*tensors"),
        (
            lambda data: with_header(data, lambda h: h.update(dim=4)),
            r"malformed.*(wrong width|array of \(4,\))",
        ),
        (
            lambda data: with_header(data, lambda h: h["sections"]["words.0"][2].__setitem__(0, 2**40)),
            "outside",
        ),
    ],
)
def test_open_names_the_cause(tiny, tmp_path, change, cause):
    with pytest.raises(ftstore.FormatError, match=cause):
        opened(tmp_path, change(tiny.read_bytes()))


def test_unknown_optional_header_fields_are_ignored(tiny, tmp_path):
    model = opened(tmp_path, with_header(tiny.read_bytes(), lambda header: header.update(later=[1])))
    assert_array_equal(model["w1"], ftstore.open(tiny)["w1"])


def test_unknown_fields_of_a_tokenizer_are_ignored(tmp_path):
    def extend(header):
        own = header["subwords"]
        for entry in (own, own["classes"], own["steps"][0]):
            entry["later"] = [1]

    path = Path(__file__).parents[1] / "golden" / "wordpiece.fts"
    model = opened(tmp_path, with_header(path.read_bytes(), extend))
    assert model.tokenize("The houses") == ftstore.open(path).tokenize("The houses") != []


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("absent", "no such file"), (".", "a folder"), ("pipe", "a pipe")]:
        with pytest.raises(ftstore.FormatError, match=cause):
            ftstore.open(tmp_path / name)


def test_a_damaged_index_raises(tiny, tmp_path):
    data = bytearray(tiny.read_bytes())
    section = layout.read(bytes(data), "tiny").sections["vocabulary.offsets"]
    data[section.offset : section.offset + section.size] = b"\xff" * section.size
    with pytest.raises(ftstore.FormatError, match="damaged"):
        opened(tmp_path, data)["w1"]


@pytest.mark.parametrize(
    "use",
    [
        lambda m: m["fire"],
        lambda m: m[["fire"]],
        lambda m: m.get("fire"),
        lambda m: "fire" in m,
        lambda m: m.embed("fire"),
        lambda m: m.most_similar("fire"),
        lambda m: m.count("fire"),
        len,
        list,
        pickle.dumps,
    ],
)
def test_use_after_close_raises(lee_small, use):
    with ftstore.open(lee_small) as model:
        use(model)
    model.close()
    with pytest.raises(ftstore.ClosedError, match=r"small\.fts"):
        use(model)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_close_unmaps_the_file_and_leaves_its_vectors(tiny):
    with ftstore.open(tiny) as model:
        vector = model["w1"]
        assert str(tiny) in Path("/proc/self/maps").read_text()
    assert str(tiny) not in Path("/proc/self/maps").read_text()
    assert_array_equal(vector, ftstore.open(tiny)["w1"])


def test_close_during_a_call_raises_in_that_call(lee_small):
    model, entered, closed = ftstore.open(lee_small), threading.Event(), threading.Event()

    def tokens():
        entered.set()
        closed.wait(10)
        yield from ["fire", "qzxqzx"] * 1000

    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(model.embed, [tokens()])
        entered.wait(10)
        model.close()
        closed.set()
        assert isinstance(call.exception(), ftstore.ClosedError)


def test_threads_racing_with_close_get_right_vectors_until_it(lee_small):
    text = "the unheardof fire " * 300
    expected = ftstore.open(lee_small).embed(text)

    def work(model, started):
        with pytest.raises(ftstore.ClosedError):
            for number in range(10**7):
                assert (model.embed(text) == expected).all()
                model.most_similar("fire")
                if number == 1:
                    started.release()

    for _ in range(5):
        model, started = ftstore.open(lee_small), threading.Semaphore(0)
        with ThreadPoolExecutor(8) as pool:
            calls = [pool.submit(work, model, started) for _ in range(8)]
            for _ in calls:
                started.acquire(timeout=10)
            model.close()
        assert [call.exception() for call in calls] == [None] * 8


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_reads_the_parents_model(lee_small):
    model, texts = ftstore.open(lee_small), ["the fire spread unheardof"] * 5000
    expected = model.embed(texts, threads=2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(model.embed(texts, threads=2), expected)
    )
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_a_pickle_names_one_version(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ftstore.open("tiny.fts")
    data, before = pickle.dumps(model), model["w1"]
    monkeypatch.chdir("/")
    assert len(data) < 200 + len(str(tiny))
    assert_array_equal(pickle.loads(data)["w1"], before)

    (tmp_path / "elsewhere").mkdir()
    shutil.copy(tiny, tmp_path / "elsewhere")
    ftstore.build(numbered(random_rows(5, 3, seed=1)), tiny)
    assert_array_equal(model["w1"], before)
    with pytest.raises(ftstore.ModelChangedError, match="another file is there"):
        pickle.loads(data)
    monkeypatch.setenv("FTSTORE_PATH", str(tmp_path / "elsewhere"))
    assert_array_equal(pickle.loads(data)["w1"], before)


def test_reading_loads_only_numpy_and_msgpack(lee_small):
    code = (
        "import sys; before = set(sys.modules); import ftstore; m = ftstore.open(sys.argv[1]);"
        "m.embed('a fire'); m.most_similar('fire');"
        "print(*sorted({n.split('.')[0] for n in set(sys.modules) - before} - sys.stdlib_module_names))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, lee_small], text=True).split()
    assert [name for name in loaded if "cython" not in name and name[0] != "_"] == [
        "ftstore",
        "msgpack",
        "numpy",
    ]


def test_info(lee_small):
    info = ftstore.open(lee_small).info()
    assert info["size"] == lee_small.stat().st_size
    assert sum(tier["rows"] for tier in info["word_tiers"]) == info["words"] == len(ftstore.open(lee_small))
    assert np.isclose(info["build"]["cosines"]["text"], 1, atol=1e-3)
