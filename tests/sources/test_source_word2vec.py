"""word2vec's binary and text formats, .vec and GloVe."""

import decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from source_samples import WORDS, as_dict, opened, refusal, rows, word2vec_binary, word2vec_text, written

from ftstore.io import blobs
from ftstore.sources import parsing_kernels, vec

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
        (b"new york\t1\t2\na b 3 4\n", ["new york", "a b"]),
        (b"2 2\n\t 1 2\nb 3 4\n", ["\t", "b"]),
        (b"2 2\nNode 1 1 2\nNode 2 3 4\n", ["Node 1", "Node 2"]),
        (b"2 2\nNode 0 1.0 2.0\nNode 1 3.0 4.0\n", ["Node 0", "Node 1"]),
        (b"Node 1\t1\t2\nNode 2\t3\t4\n", ["Node 1", "Node 2"]),
        (b"a 1\t2\nb 3\t4\n", ["a", "b"]),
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
@pytest.mark.parametrize("block", [7, blobs.BLOCK_BYTES])
@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it(tmp_path, monkeypatch, form, block, header):
    monkeypatch.setattr(blobs, "BLOCK_BYTES", block)
    path = written(tmp_path, SAVED_AS[form](word2vec_text(WORDS, VECTORS, header)))
    assert list(as_dict(path).items()) == list(EXPECTED.items())
    assert opened(path)[0][2:4] == ("text", path.stat().st_size)


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("block", range(3, 9))
def test_line_numbers_across_blocks(tmp_path, monkeypatch, end, block):
    monkeypatch.setattr(blobs, "BLOCK_BYTES", block)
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
        (b"a\tabout\t1\t2\nb\t3\t4\n", "line 1: 'a' has the cell 'about'"),
        (b"b\t3\t4\na\tabout 1\t2\n", "line 2: 'a' has the cell 'about 1'"),
        (b"a\tabout 1\t2\nb\t3\t4\n", "line 1: 'a' has the cell 'about 1'"),
        (b"2 2\nb\t3\t4\na\t1\t~ 2\n", "line 3: 'a' has the cell '~ 2'"),
        (b"2 2\nb\t3 4\na\tnoun 1 2\n", "line 3: 'a' has the cell 'noun 1 2'"),
        (b"2 2\nb 3 4 5\na 1 2\n", "line 2: 'b' should have 2 values but has 3"),
        (b"2 2\na 1 2 3\nb 4 5 6\n", "line 2: 'a' should have 2 values but has 3"),
        (b"a 0\t0.1\t0.2\nb 0.5\t0.3\t0.4\n", "line 2: 'b' should have 2 values but has 3"),
        (b"Node 1 0.1 0.2\nNode 2 0.3 0.4\n", "'Node 1' may be one name"),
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
        (word2vec_binary(["a", "b c", "d"], VECTORS[:3]), "row 2: the word 'b c' holds a space"),
        (
            word2vec_binary(["a", "new york", "d"], VECTORS[:3], b""),
            "row 2: the word 'new york' holds a space",
        ),
        (word2vec_binary(["a", "\nb", "d"], VECTORS[:3]), "row 2, 'b', is out of step"),
        (word2vec_binary(["a", "b\nc", "d"], VECTORS[:3]), r"row 2, 'b\nc', is out of step"),
        (word2vec_binary(["a", "\n", "d"], VECTORS[:3], b""), "row 2, '', is out of step"),
        (b"2 2\na 0.1 0.2\nb 0.5 0.3 0.4\n", "line 3: 'b' should have 2 values but has 3"),
        (b"2 2\na 0.125 0.25\nb 0.5 0.375 0.125\n", "line 3: 'b' should have 2 values but has 3"),
        (b"2 2\na 0.1 0.2\nb 0.3 0.4 11\n", "line 3: 'b' should have 2 values but has 3"),
        (b"2 2\na 0.1 0.2\nb nan 0.3 0.4\n", "line 3: 'b' should have 2 values but has 3"),
        (b"2 4\na 0.1 0 0.2 0.3\nb 0 0.1 0.2 0.3 0.4\n", "line 3: 'b' should have 4 values but has 5"),
        (b"2 2\na\t0.1\t0.2\nb\t11\t0.3\t0.4\n", "line 3: 'b' should have 2 values but has 3"),
        (b"2 2\na 0.1\t0.2\nb 0.5\t0.3\t0.4\n", "line 3: 'b' should have 2 values but has 3"),
        (b"a 0.1 0.2\nApollo 11 0.3 0.4\n", "put a tab after each word"),
        (b"2 2\na 10 0.1 0.2\nb 7 0.3 0.4\n", "every row has a number too many, as in 'a 10'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, content, cause):
    path = written(tmp_path, content)
    message = refusal(path)
    assert message.startswith(f"{path}: ") and cause in message


PHRASES = [
    "New York",
    "Apollo 11",
    "a b",
    "x ",
    " ",
    "New abc",
    "Нью Йорк",
    "東京 都",
    "The Lord of the Rings",
]


@pytest.mark.parametrize("end", [b"", b"\n"])
@pytest.mark.parametrize("dim", [2, 3, 8, 100])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_binary_word_with_a_space_is_named(tmp_path, place, dim, end):
    for seed, phrase in enumerate(PHRASES):
        words = ["first", "second"]
        words.insert(place, phrase)
        message = refusal(written(tmp_path, word2vec_binary(words, rows(3, dim, seed), end)))
        named = repr(phrase) if dim > 3 else "'" + phrase.split(" ")[0]
        assert f"row {place + 1}" in message and named in message


@pytest.mark.parametrize(("dim", "scale"), [(1, 1), (2, 1), (3, 100), (50, 1e-12), (50, 1e9), (300, 0.01)])
def test_sound_binary_rows_are_not_taken_for_words(tmp_path, dim, scale):
    vectors = rows(200_000 // dim, dim) * np.float32(scale)
    words = [f"wört{number}".encode("latin-1" if dim == 3 else "utf-8") for number in range(len(vectors))]
    model = opened(written(tmp_path, word2vec_binary(words, vectors, b"")))[1]
    np.testing.assert_array_equal(model[words], vectors)


@pytest.mark.parametrize("dim", [2, 20])
def test_a_file_may_be_full_of_tiny_values(tmp_path, dim):
    generator = np.random.default_rng(0)
    tiny = generator.random((20_000, dim)) < 0.1
    vectors = np.where(tiny, 10 ** generator.uniform(-22, -16, tiny.shape), rows(*tiny.shape)).astype("f4")
    words = [f"{number:05}" for number in range(len(vectors))]
    model = opened(written(tmp_path, word2vec_binary(words, vectors, b"")))[1]
    np.testing.assert_array_equal(model[words], vectors)


@pytest.mark.parametrize("block", [7, blobs.BLOCK_BYTES])
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("word", ["Apollo 11", "Web 2.0", "Fortune 1,000", "7 11", "to infinity", "a 1 2"])
@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("2 2\n", "{} {} {}\n"),
        ("2 2\r\n", "{} {} {} \r\n"),
        ("2 2\n", "{}\t{} {}\n"),
        ("", "{}\t{} {}\n"),
        ("", "{}\t{}\t{}\n"),
    ],
)
def test_the_header_or_a_tab_settles_a_word_that_ends_in_a_number(
    tmp_path, monkeypatch, header, line, word, place, block
):
    monkeypatch.setattr(blobs, "BLOCK_BYTES", block)
    expected = [("a", [0.125, -0.375])]
    expected.insert(place, (word, [0.625, 0.875]))
    path = written(tmp_path, (header + "".join(line.format(w, *row) for w, row in expected)).encode())
    assert list(as_dict(path).items()) == expected
    assert opened(path)[0].remarks == (f"words that end in a number, such as {word!r}: 1",)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"2 2\na 0.5 0.5\nApollo 11 0.5 1.5\n", ["a", "Apollo 11"]),
        (b"a\t.5\t.5\nb .5\t.5\t1.5\n", ["a", "b .5"]),
        (b"item 1\t.5\t.5\nitem 2\t.5\t1.5\n", ["item 1", "item 2"]),
        (b"a 0.5\t0.5\nb 0.5\t1.5\n", ["a", "b"]),
    ],
)
def test_where_a_word_ends(tmp_path, content, words):
    assert as_dict(written(tmp_path, content)) == dict(zip(words, [[0.5, 0.5], [0.5, 1.5]], strict=True))


@pytest.mark.parametrize("write", [word2vec_binary, word2vec_text])
def test_the_advice_for_a_file_cut_on_purpose_works(tmp_path, write):
    body = write(WORDS[:4], VECTORS[:4]).removeprefix(b"4")
    number = refusal(written(tmp_path, b"10" + body)).partition("change the header's first number to ")[2]
    assert list(as_dict(written(tmp_path, number.encode() + body))) == WORDS[:4]


def test_a_line_without_end_is_refused(tmp_path):
    assert "line 2 is over the limit" in refusal(
        written(tmp_path, b"a 1\n" + b"b" * (vec.MAX_LINE_BYTES + 1))
    )


def assert_parsed_as_gensim_does(fields):
    text = "".join(f"w {field}\n" for field in fields).encode()
    parsed = parsing_kernels.text_rows(np.frombuffer(text, np.uint8), 1)[0].ravel()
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
    parsed = parsing_kernels.text_rows(np.frombuffer(f"w {field}\n".encode(), np.uint8), 1)[0]
    try:
        valid = abs(float(field)) < 3.4028235677973366e38
    except ValueError:
        valid = False
    assert parsed.ravel().tolist() == ([np.float32(field)] if valid else [])


@pytest.mark.parametrize("name", [None, "word"])
@pytest.mark.parametrize("separator", ["\t", " "])
def test_the_heading_of_a_pandas_table_is_no_word(tmp_path, name, separator):
    table = pytest.importorskip("pandas").DataFrame(VECTORS[:2], ["word", "b"]).rename_axis(name)
    found = as_dict(written(tmp_path, table.to_csv(sep=separator).encode()))
    assert found == dict(zip(table.index, VECTORS[:2].tolist(), strict=True))


def test_words_that_are_all_in_quotes_are_refused(tmp_path):
    assert "in quotes" in refusal(written(tmp_path, b'"a" 0.1 0.2\n"b" 0.3 0.4\n'))
    assert list(as_dict(written(tmp_path, b'"a" 0.1 0.2\nb 0.3 0.4\n'))) == ['"a"', "b"]
