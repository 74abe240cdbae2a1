"""Corpora and word lists."""

import bz2
import gzip
import io
import lzma
import os
import sys

import pytest
from source_samples import fasttext_bin, written, zip_of

from ftstore.errors import SourceError
from ftstore.sources import read_lines, read_word_list, text

LINES = ["one two", "", "głowa\u2028\x85\x0c ", "a\udcff\0", "last"]
CLEAN = "\n".join(LINES).encode("utf-8", "surrogateescape") + b"\n"
FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "bom": b"\xef\xbb\xbf" + CLEAN,
    "no final newline": CLEAN[:-1],
    "gzip": gzip.compress(b"\xef\xbb\xbf" + CLEAN),
    "bzip2": bz2.compress(CLEAN),
    "xz": lzma.compress(CLEAN),
    "zip": zip_of({"text8": CLEAN, "__MACOSX/._text8": b"\0"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_lines(tmp_path, form):
    assert list(read_lines(written(tmp_path, FORMS[form]))) == LINES


@pytest.mark.parametrize("content", [b"", b"BZh9 is text\n", b"PK is text\n"])
def test_text_that_is_empty_or_begins_like_an_archive(tmp_path, content):
    assert list(read_lines(written(tmp_path, content))) == content.decode().splitlines()


@pytest.mark.parametrize("form", ["crlf", "gzip"])
def test_standard_input_is_read_and_left_open(monkeypatch, form):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS[form])))
    assert list(read_lines("-")) == LINES
    assert not sys.stdin.closed


def test_a_line_from_a_pipe_comes_before_the_pipe_closes(monkeypatch):
    reader, writer = os.pipe()
    with open(reader) as stdin, open(writer, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        lines = read_lines("-")
        for line in ("first", "second"):
            pipe.write(line.encode() + b"\n")
            assert next(lines) == line


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("words\n".encode("utf-16"), "UTF-16"),
        ("words\n".encode("utf-16-be"), "UTF-16"),
        (gzip.compress("words\n".encode("utf-32")), "UTF-32"),
        (fasttext_bin(), "binary"),
        (FORMS["gzip"][:-10], "ends early"),
        (FORMS["xz"][:30] + b"damage" + FORMS["xz"][36:], "cannot read"),
        (FORMS["zip"][:-10], "cut short"),
        (zip_of({"a": CLEAN, "b": CLEAN}), "must hold one file, but this holds 'a', 'b'"),
        (zip_of({"[Content_Types].xml": b"", "xl/workbook.xml": b""}), "spreadsheet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, content, cause):
    path = written(tmp_path, content)
    with pytest.raises(SourceError) as caught:
        list(read_lines(path))
    assert str(caught.value).startswith(f"{path}: ") and cause in str(caught.value)


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(SourceError, match="gone: there is no such file"):
        read_word_list(tmp_path / "gone")
    with pytest.raises(SourceError, match="cannot read"):
        read_word_list(tmp_path)


def test_line_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 8)
    with pytest.raises(SourceError, match="line 2 is over the limit of 8 characters"):
        list(read_lines(written(tmp_path, b"short\nmuch too long\n")))


def test_word_list(tmp_path):
    content = "\ufeffb\r\n\r\n  a\t\r\nnew york\r\nb\r\n\xa0\r\nB".encode()
    assert read_word_list(written(tmp_path, content)) == ["b", "a", "new york", "\xa0", "B"]


def test_an_empty_word_list_is_a_failed_export(tmp_path):
    with pytest.raises(SourceError, match="model: it holds no words"):
        read_word_list(written(tmp_path, b"\n \n"))
