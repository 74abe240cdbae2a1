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
from ftstore.io import lines as text
from ftstore.io.lines import read_lines
from ftstore.sources import read_word_list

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
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 8)
    monkeypatch.setattr(text, "_BLOCK_BYTES", 4)
    with pytest.raises(SourceError, match="line 2 is over the limit of 8 bytes"):
        list(read_lines(written(tmp_path, b"short\nmuch too long")))


def test_word_list(tmp_path):
    content = "\ufeffb\r\n\r\n  a\t\r\nnew york\r\nb\r\n\xa0\r\n\ufeffB".encode()
    assert read_word_list(written(tmp_path, content)) == ["b", "a", "new york", "\xa0", "B"]


@pytest.mark.parametrize("line", ["{} {}\n", "{}\t{}\r\n", " {}  0.00{} \n\n"])
def test_a_word_list_with_counts(tmp_path, line):
    words = ["boat", "new york", "1990", ",", "Apollo 11", "\xa0"]
    content = "".join(line.format(word, 10 + count) for count, word in enumerate(words))
    assert read_word_list(written(tmp_path, content.encode())) == words


@pytest.mark.parametrize(
    "words", [["Apollo 11", "boat"], ["1", "2", "3.5"], ["new york"], ["1,000", '"', "a"]]
)
def test_words_that_only_look_like_columns(tmp_path, words):
    assert read_word_list(written(tmp_path, "\n".join(words).encode())) == words


@pytest.mark.parametrize(
    "content",
    [
        "boat,10\nhouse,7\n",
        "boat;noun\nhouse;noun\n",
        "boat\tnoun\nhouse\tnoun\n",
        "boat 10 n\nhouse 7 n\n",
        "('boat', 10)\n('house', 7)\n",
        "boat|10\nhouse|7\n",
        "boat:10\nhouse:7\n",
        "boat: 10\nhouse: 7\n",
        "     10 boat\n      7 house\n",
        "0\tboat\t10\n1\thouse\t7\n",
        "word count\nboat 10\nhouse 7\n",
        "boat 0.1 0.2\nhouse 0.3 0.4\n",
        "Apollo 11\nApollo 13\n",
        '"boat"\n"house"\n',
        '[\n "boat",\n "house",\n "car"\n]\n',
        '["boat", "house"]',
        "boat house car",
        "the boat is by the house\nand the car is not there\n",
    ],
)
def test_a_list_that_would_be_misread_is_refused(tmp_path, content):
    with pytest.raises(SourceError, match=r"model: .*(boat|word count|Apollo 11)"):
        read_word_list(written(tmp_path, content.encode()))


@pytest.mark.parametrize("shape", ["GO:000{}", "iPhone {}", "iPhone {} Pro", "(0, {})", "a b c d e f g{}"])
@pytest.mark.parametrize("count", ["", " 7"])
def test_stored_words_may_look_like_anything(tmp_path, shape, count):
    words = [shape.format(number) for number in range(3)]
    path = written(tmp_path, "".join(f"{word}{count}\n" for word in words).encode())
    assert read_word_list(path, words[:2]) == words


@pytest.mark.parametrize("count", ["", "\t5"])
def test_a_stored_word_keeps_its_byte_order_mark(tmp_path, count):
    stored = ["a", "\ufeff", "\ufeffb", "\ufeffle", "le", "c"]
    lines = ["a", "\ufeff", "\ufeffb", "\ufeffle", "\ufeffc"]
    path = written(tmp_path, "".join(f"{line}{count}\n" for line in lines).encode())
    assert read_word_list(path, stored) == stored


def test_an_empty_word_list_is_a_failed_export(tmp_path):
    with pytest.raises(SourceError, match="model: it holds no words"):
        read_word_list(written(tmp_path, b"\n \n"))
