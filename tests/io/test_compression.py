"""Every compression, written in pieces and read back by each kind of reader."""

import numpy as np
import pytest

import ftstore
from ftstore.cli import main
from ftstore.io import compression, lines

PIECES = [b"one\ntw", b"", b"o\nthree\n" * 50]
each_compression = pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])


def read(folder, content):
    (folder / "text").write_bytes(content)
    return list(lines.read_lines(folder / "text"))


@each_compression
def test_pieces_are_one_file(tmp_path, suffix):
    content = b"".join(map(compression.packer(suffix), PIECES))
    assert compression.compression_of(content) == suffix
    assert read(tmp_path, content) == b"".join(PIECES).decode().splitlines()


@each_compression
def test_a_cut_or_damaged_later_piece_is_not_the_end(tmp_path, suffix):
    first, _, last = map(compression.packer(suffix), PIECES)
    for end in range(2, len(last)):
        with pytest.raises(ftstore.SourceError, match="text: the compressed data ends early"):
            read(tmp_path, first + last[:end])
    for at in (0, len(last) // 2, len(last) - 2):
        with pytest.raises(ftstore.SourceError, match="text: "):
            read(tmp_path, first + last[:at] + bytes([last[at] ^ 0x55]) + last[at + 1 :])


def test_zstd_with_a_long_window_after_a_frame_to_skip(tmp_path):
    zstd = compression.zstd()
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    content = b"\x50\x2a\x4d\x18\x02\0\0\0ab" + packer.compress(b"one\n") + packer.flush()
    assert read(tmp_path, content) == ["one"]


def test_a_stray_cr_ends_no_line_but_a_long_run_of_them_streams(tmp_path, monkeypatch):
    assert read(tmp_path, b"a\rb\r\nc\n") == ["a\rb", "c"]
    for name, size in [("_BLOCK_BYTES", 16), ("_WAIT_FOR_LINE_FEED_BYTES", 40), ("MAX_LINE_BYTES", 100)]:
        monkeypatch.setattr(lines, name, size)
    assert read(tmp_path, b"word\r" * 100) == ["word"] * 100


@each_compression
def test_tables_results_and_exports(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    ftstore.build((["a", "b"], np.eye(2)), "m.fts", codec="float32")
    for table, expected in [(b"id,text\n1,b\n2,a\n", ["0.0 1.0", "1.0 0.0"]), (b"id,text\n", [])]:
        (tmp_path / f"in.csv{suffix}").write_bytes(compression.packer(suffix)(table))
        main(["embed", "m.fts", f"in.csv{suffix}", "-c", "text", "-o", f"out.txt{suffix}"])
        assert compression.compression_of((tmp_path / f"out.txt{suffix}").read_bytes()) == suffix
        assert list(lines.read_lines(f"out.txt{suffix}")) == expected
    ftstore.export("m.fts", f"m.vec{suffix}")
    assert list(lines.read_lines(f"m.vec{suffix}")) == ["2 2", "a 1.0 0.0", "b 0.0 1.0"]
