"""word2vec's binary and text formats, .vec and GloVe."""

import decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from source_samples import WORDS, as_dict, opened, refusal, rows, word2vec_binary, word2vec_text, written

from ftstore.sources import scanning, streams, vec

CLEAN = b"2 2\na 1 2\nb 3 4\n"
VECTORS = rows(len(WORDS), 3)
EXPECTED = dict(zip(WORDS, VECTORS.tolist(), strict=True))


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_binary_with_and_without_newlines(tmp_path, end):
    path = written(tmp_path, word2vec_binary(WORDS, VECTORS, end))
    assert list(as_dict(path).items()) == list(EXPECTED.items())
    source = opened(path)[0]
    assert (source.format, source.size) == ("word2vec-binary", path.stat().st_size)
    assert source.contents.vocabulary.counts() is None


@pytest.mark.parametrize("write", [word2vec_binary, word2vec_text])
def test_word_cut_inside_a_character(tmp_path, write):
    model = opened(written(tmp_path, write([b"\xe4\xb8", b"\xe4"], VECTORS[:2])))[1]
    assert list(model) == ["\udce4\udcb8", "\udce4"]
    np.testing.assert_array_equal(model[b"\xe4\xb8"], VECTORS[0])


@pytest.mark.parametrize("write", [word2vec_binary, word2vec_text])
def test_the_first_duplicate_wins(tmp_path, write):
    path = written(tmp_path, write("aab", np.float32([[1, 2], [3, 4], [5, 6]])))
    assert as_dict(path) == {"a": [1, 2], "b": [5, 6]}
    assert opened(path)[0].duplicates == 1


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    words=st.lists(
        st.binary(min_size=1, max_size=6).filter(lambda w: w.split() == [w]), min_size=2, unique=True
    ),
    dim=st.integers(2, 9),
    seed=st.integers(0, 1000),
    write=st.sampled_from([word2vec_binary, word2vec_text]),
)
def test_binary_and_text_are_told_apart_whatever_the_words(tmp_path_factory, words, dim, seed, write):
    vectors = rows(len(words), dim, seed)
    model = opened(written(tmp_path_factory.getbasetemp(), write(words, vectors)))[1]
    np.testing.assert_array_equal(model[words], vectors)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"2 2\nnew york 1 2\n. . . 3 4\n", ["new york", ". . ."]),
        (b"new york 1 2\nat 5 pm 3 4\n", ["new york", "at 5 pm"]),
        (b"2 2\n\xc2\xa0 1 2\na\xe2\x80\xa8b 3 4\n", ["\xa0", "a\u2028b"]),
        (b"2 2\n\xc2\x85 1 2\n\x1c 3 4\n", ["\x85", "\x1c"]),
        (b"new york\t1\t2\na\tb 3 4\n", ["new york", "a\tb"]),
        (b"the 1 2\nof 3 4\n", ["the", "of"]),
        (b"5 1 2\n7 3 4\n", ["5", "7"]),
        (b"nan 1 2\n1,5 3 4\n", ["nan", "1,5"]),
        (b"2 2\n 1 2\n  3 4\n", ["", " "]),
        (b"2 2\na +1. .2e1\nb 30E-1 0004\n", ["a", "b"]),
    ],
)
def test_words_of_text(tmp_path, content, words):
    assert as_dict(written(tmp_path, content)) == dict(zip(words, [[1, 2], [3, 4]], strict=True))


SAVED_AS = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "tabs": lambda text: text.replace(b" ", b"\t"),
    "doubled spaces": lambda text: text.replace(b" ", b"  "),
    "trailing spaces": lambda text: text.replace(b"\n", b" \t\n"),
    "indented": lambda text: b" " + text.replace(b"\n", b"\n "),
    "blank lines": lambda text: b"\n \n" + text.replace(b"\n", b"\n\n"),
    "no final newline": lambda text: text[:-1],
}


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("block", [7, streams.BLOCK_BYTES])
@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it(tmp_path, monkeypatch, form, block, header):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block)
    path = written(tmp_path, SAVED_AS[form](word2vec_text(WORDS, VECTORS, header)))
    assert list(as_dict(path).items()) == list(EXPECTED.items())
    assert opened(path)[0][2:4] == ("text", path.stat().st_size)


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("block", range(3, 9))
def test_line_numbers_across_blocks(tmp_path, monkeypatch, end, block):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block)
    assert "line 6: 'c'" in refusal(written(tmp_path, b"\n3 2\na 1 2\n\nb 3 4\nc 5\n".replace(b"\n", end)))


@pytest.mark.parametrize("header", [True, False])
def test_a_line_longer_than_the_sniffed_head(tmp_path, header):
    vectors = rows(2, 20_000)
    model = opened(written(tmp_path, word2vec_text("ab", vectors, header)))[1]
    np.testing.assert_array_equal(model[["a", "b"]], vectors)


BINARY = word2vec_binary("abc", VECTORS[:3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"3 2\na 1 2\nb 3 4\n", "declares 3 rows but the file has 2; the download may be cut short"),
        (b"1 2\na 1 2\nb 3 4\n", "declares 1 rows but the file has 2"),
        (b"2 2\na 1 2\nb 3\n", "line 3: 'b' should have 2 values but has 1"),
        (b"2 2\na 1 2\nb\n", "line 3: 'b' should have 2 values but has 0"),
        (b"2 2\na 1 2\nb 3 4 5\n", "line 3: 'b' should have 2 values but has 3; a number could be"),
        (b"a 1 2\nb nan 4 5\n", "line 2: 'b' should have 2 values but has 3"),
        (b"2 2\na 1,5 2,5\nb 3 4\n", "line 2: 'a' has the value '1,5'; write numbers with a decimal point"),
        (b"a 1,5 2\nb 3,5 4\n", "line 1: 'a' has the value '1,5'"),
        (b"2 2\na 1 2\nb nan 4\n", "line 3: 'b' has the value 'nan', which is not a finite"),
        (b"2 2\na 1 -inf\nb 3 4\n", "line 2: 'a' has the value '-inf'"),
        (b"2 2\na 1 2\nb 3 1e39\n", "line 3: 'b' has the value '1e39'"),
        (b"2 2\na 1 2\nb 3 4e\n", "line 3: 'b' should have 2 values, but '4e' is not a number"),
        (b"1 2\na 1.0;2.00\n", "line 2: 'a' should have 2 values, but '1.0;2.00' is not a number"),
        (b"%d 2\na 1 2\n" % 2**40, "line 1: the number of rows is 1,099,511,627,776"),
        (b"1 0\na\n", "line 1: the dimension is 0"),
        (b"a\tabout\t1\t2\nb\t3\t4\n", "line 1: 'a' has an extra column, 'about'"),
        (b"a N/A 2\nb 3 4\n", "the word on line 1 was taken to be 'a N/A'"),
        (b"0.5\t1.5\t2.5\n-0.25\t3.5\t4.5\n", "a table of numbers with no words"),
        (b"0 2\n", "holds no vectors"),
        (b"a" * 70_000 + b" 1 2\n", "not a model"),
        (b"a 1\n" + b"b" * 70_000 + b" 2\n", "word 2 has 70,000 bytes"),
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (b"4" + BINARY[1:], "declares 4 rows but the file has 3; the download may be cut short"),
        (b"2" + BINARY[1:], "declares 2 rows but the file has 3"),
        (b"400000000" + BINARY[1:], "declares 400,000,000 rows but the file has 3"),
        (b"%d" % 2**40 + BINARY[1:], "the number of rows is 1,099,511,627,776"),
        (BINARY + b"d \0", "part of a row follows"),
        (BINARY.replace(b"\n", b"\r\n"), "text mode"),
        (word2vec_binary(["a", "b c", "d"], VECTORS[:3]), "row 2, 'b', is out of step"),
        (word2vec_binary(["a", "new york", "d"], VECTORS[:3], b""), "row 2, 'new', is out of step"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, content, cause):
    path = written(tmp_path, content)
    message = refusal(path)
    assert message.startswith(f"{path}: ") and cause in message


def test_a_line_without_end_is_refused(tmp_path):
    assert "line 2 is over the limit" in refusal(
        written(tmp_path, b"a 1\n" + b"b" * (vec.MAX_LINE_BYTES + 1))
    )


def assert_parsed_as_gensim_does(fields):
    text = "".join(f"w {field}\n" for field in fields).encode()
    parsed = scanning.text_rows(np.frombuffer(text, np.uint8), 1)[0].ravel()
    expected = np.array([np.float32(field) for field in fields])
    np.testing.assert_array_equal(parsed.view(np.uint32), expected.view(np.uint32))


@pytest.mark.parametrize("form", ["{:.5g}", "{:.6f}", "{:.9g}", "{!r}", "{:.18e}", "{:.40f}"])
def test_floats_of_every_magnitude(form):
    values = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    values = values[np.isfinite(values)]
    assert_parsed_as_gensim_does([form.format(value) for value in values[abs(values) < 3e38].tolist()])


def test_floats_at_and_beside_ties():
    low = np.random.default_rng(0).integers(0, 0x7F000000, 1500, np.uint32)
    ties = (low.view(np.float32).astype(float) + (low + 1).view(np.float32)) / 2
    near = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)]).tolist()
    assert_parsed_as_gensim_does([*map(repr, near), *(str(decimal.Decimal(value)) for value in near)])
    assert_parsed_as_gensim_does(
        ["-0", "-0.0e5", "1e-99999999999999999999", "3.4028235e38", "1e-45", "0e999"]
    )
    assert_parsed_as_gensim_does(["0." + "0" * 400 + "1e400", "1" + "0" * 400 + "e-400", str(2**64)])


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.text("0123456789.eE+-", min_size=1, max_size=8))
def test_the_scanner_accepts_what_python_does(field):
    parsed = scanning.text_rows(np.frombuffer(f"w {field}\n".encode(), np.uint8), 1)[0]
    try:
        valid = abs(float(field)) < 3.4028235677973366e38
    except ValueError:
        valid = False
    assert parsed.ravel().tolist() == ([np.float32(field)] if valid else [])
