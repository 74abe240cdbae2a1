"""`embed` and `predict`: every input gives its rows in order, in every output."""

import csv
import gzip
import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ftstore
from ftstore.tables import Selection, read_batches, records

TEXTS = ["the fire, at last", "", 'głowa "日本語"', "police\u2028said"]
LACKING = "ftstore: warning: 1 row had no key 'text', and so no text\n"


def parsed(out):
    return np.loadtxt(io.BytesIO(out), np.float32, ndmin=2)


def json_lines(out):
    return [json.loads(line) for line in out.split(b"\n")[:-1]]


@pytest.fixture
def embeds(cli, lee_lossless, lossless_model):
    """Asserts that a file of these bytes gives exactly the vectors of `texts`."""

    def check(name, data, texts, *flags):
        Path(name).write_bytes(data)
        status, out, err = cli("embed", lee_lossless, name, *flags)
        assert (status, err) == (0, LACKING if b'{"id":' in data else "")
        assert np.array_equal(parsed(out), lossless_model.embed(texts))

    return check


def test_vectors_match_fasttext(cli, lee_bin, lee_lossless):
    peer = pytest.importorskip("fasttext").load_model(str(lee_bin))
    found = parsed(cli.ok("embed", lee_lossless, stdin="\n".join(TEXTS).encode()))
    np.testing.assert_allclose(found, [peer.get_sentence_vector(text) for text in TEXTS], atol=1e-6)
    found = parsed(cli.ok("embed", lee_lossless, "--words", stdin=b"fire\r\n\n firefihgters\n"))
    np.testing.assert_allclose(found, [peer["fire"], np.zeros(48), peer["firefihgters"]], atol=1e-6)


def test_options_reach_the_model(cli, lee_lossless, lossless_model):
    out = cli.ok(
        "embed", lee_lossless, "--tokenizer", "words", "--lower", "--normalize", stdin=b"The Fire, now"
    )
    expected = lossless_model.embed("The Fire, now", tokenizer="words", lower=True, normalize=True)
    assert np.array_equal(parsed(out)[0], expected)


@pytest.mark.parametrize("count", [0, 1, 13_000])
@pytest.mark.parametrize("suffix", [".npy", ".txt", ".jsonl", ".parquet"])
def test_each_output_holds_the_exact_vectors(cli, lee_lossless, lossless_model, suffix, count):
    pq = pytest.importorskip("pyarrow.parquet") if suffix == ".parquet" else None
    texts, target = [f"fire {number}" for number in range(count)], Path("out" + suffix)
    cli.ok("embed", lee_lossless, "-o", target, stdin="".join(text + "\n" for text in texts).encode())
    found = {
        ".npy": lambda: np.load(target),
        ".txt": lambda: [line.split(" ") for line in target.read_text().splitlines()],
        ".jsonl": lambda: [row["vector"] for row in json_lines(target.read_bytes())],
        ".parquet": lambda: pq.read_table(target)["vector"].to_pylist(),
    }[suffix]()
    assert len(found) == count
    assert np.array_equal(np.array(found, np.float32).reshape(count, 48), lossless_model.embed(texts))


@pytest.mark.parametrize(
    "data",
    [
        b"a b\n\nc\n",
        b"a b\n\nc",
        b"a b\r\n\r\nc\r\n",
        b"a b\r\rc\r",
        b"a\rb\n\nc\n",
        b"\xef\xbb\xbfa\tb \n \nc\n",
        gzip.compress(b"a b\n\nc\n", mtime=0),
    ],
)
def test_lines_as_they_are_saved(embeds, data):
    embeds("in.txt", data, ["a b", "", "c"])


def test_bytes_that_are_not_utf8_need_consent(cli, embeds, lee_lossless):
    embeds("in.txt", b"fire\ncaf\xe9\n", [b"fire", b"caf\xe9"], "--raw-bytes")
    assert "in.txt: line 2 is not UTF-8" in cli.fails("embed", lee_lossless, "in.txt")


@pytest.mark.parametrize(
    ("name", "data", "flags"),
    [
        ("in.csv", b'id,text\n1,"a, b"\n2,\n3,"c\nd"\n', []),
        ("in.csv", b'\xef\xbb\xbf\r\nid,text\r\n1,"a, b"\r\n\r\n2,\r\n3,"c\r\nd"', []),
        ("in.csv", b'id,text\r1,"a, b"\r2,\r3,"c\nd"\r', []),
        ("in.csv", b"id;text\n1;a, b\n2;\n3;c d\n", []),
        ("in.csv", b'sep=;\nText \na, b\n""\nc d\n', []),
        ("in.csv", b'id, text\n1, "a, b",\n2,,\n3, c d,\n', []),
        ("in.csv", b"id:text\n1:a, b\n2:\n3:c d\n", ["--delimiter", ":"]),
        ("in.tsv", b'text\tnote\na, b\t"open\n\t\nc d\tshut"\n', ["--no-quoting"]),
        ("in.tsv.gz", gzip.compress(b'text\na, b\n""\nc d\n', mtime=0), []),
        ("in.tsv", b'id\ttext\n1\ta, b\n2\t\n3\t"c\nd"\n', []),
        ("in.csv", b'id,text\n1,"a,\nb"\n2,\n3,c d\n', []),
        ("in.tsv", b'id\ttext\n1\ta, b\n2\t\n3\t"c\n\td"\n', ["--from", "csv", "--delimiter", "tab"]),
        ("in.dat", b"text|id\na, b|1\n|2\nc d|3\n", ["--from", "csv"]),
        ("in.jsonl", b'{"text":"a, b"}\r\n\r\n{"text":null}\r\n{"text":["c","d"]}', []),
        ("in.jsonl", b'{"text":"a, b"}\n{"text":NaN}\n{"text":"c\\nd"}\n', []),
        ("in.ndjson", b'{"text":"a, b"}\n{"id":2}\n{"text":"c d"}\n', []),
    ],
)
def test_tables_as_they_are_saved(embeds, name, data, flags):
    embeds(name, data, ["a, b", None, "c d"], "-c", "text", *flags)


def test_json_values_that_other_parsers_refuse(cli, embeds, lee_lossless):
    data = b'{"id":123456789012345678901234567890}\n{"text":"a \\ud83d","id":"\\ud83d"}\n{"text":42}\n'
    embeds("in.jsonl", data, [None, "a \ud83d", "42"], "-c", "text")
    rows = json_lines(
        cli("embed", lee_lossless, "in.jsonl", "-c", "text", "--keep", "id", "--to", "jsonl").out
    )
    assert [row["id"] for row in rows] == [123456789012345678901234567890, "\ud83d", None]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("in.csv", b"", "it is empty"),
        ("in.csv", b"id;body\n1;a\n", "line 1, the header, has no column 'text'; it has 'id', 'body'"),
        ("in.csv", b"text,text\na,b\n", "2 columns named 'text'"),
        ("in.csv", b'id,text\n1,"a\nb"\n2,c, d\n', "line 4 has 3 fields, but the header has 2"),
        ("in.csv", b"id,text\n1,a\nb\n", "line 3 has 1 field"),
        ("in.csv", b'id,text\n1,a\n2,"b\n3,c\n', "line 3: a quote is never closed"),
        ("in.csv", b'id,text\n1,"a" b\n', "--no-quoting"),
        ("in.tsv", b'id\ttext\nw\tok\nx\t"a\ny\tb\nz\tc"\n', "line 3: a quote joins 3 lines"),
        ("in.tsv", b'text\tid\r\n"a\tx\r\n\r\nc"\tz\r\n', "line 2: a quote joins 2 lines"),
        ("in.tsv", b'text\n"a\nb\nc"\n', "line 2: a quote joins 3 lines"),
        ("in.tsv", b'text\t"note\na\tb"\nc\td\n', "line 1: a quote joins 2 lines"),
        ("in.csv", b'id|text\nx|"a\ny|b"\n', "line 2: a quote joins 2 lines"),
        ("in.csv", b'id,text\n1,"a\n2,b\n3,c"\n', "line 2: a quote joins 3 lines"),
        ("in.csv", "text\na\n".encode("utf-16"), "UTF-16"),
        ("in.csv", gzip.compress(b"text\n" + b"a\n" * 99, mtime=0)[:-9], "ends early"),
        ("in.jsonl", b'{"body":"a"}\n', "no column 'text'; it has 'body'"),
        ("in.jsonl", b'{"text":"a"}\n{"text":"b\n', "line 2 is not JSON"),
        ("in.json", b'[{"text":"a"}]', "line 1 is not a JSON object"),
        ("in.jsonl", b'{"text":{"a":1}}', "line 1: 'text' is an object"),
        ("in.jsonl", b"[" * 100_000, "nested too deeply"),
        ("in.parquet", b"id,text\n1,a\n", "Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_table_is_named_and_leaves_the_output_alone(cli, lee_lossless, name, data, cause):
    Path(name).write_bytes(data)
    Path("out.npy").write_bytes(b"old")
    assert cause in cli.fails("embed", lee_lossless, name, "-c", "text", "-o", "out.npy")
    assert Path("out.npy").read_bytes() == b"old"
    assert len(list(Path().iterdir())) == 2


def test_a_mistyped_key_fails_early_and_prints_nothing(cli, lee_lossless, monkeypatch):
    monkeypatch.setattr("ftstore.io.lines._BLOCK_BYTES", 100)
    monkeypatch.setattr(records, "MAX_RECORDS_WITHOUT_KEY", 50)
    result = cli(
        "embed", lee_lossless, "--from", "jsonl", "-c", "txt", stdin=b'{"text":"a"}\n' * 99 + b"broken"
    )
    assert (result.status, result.out) == (1, b"")
    assert "no column 'txt'" in result.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("in.csv", "--column"),
        ("in.txt -c text", "need a table"),
        ("in.txt --no-quoting", "CSV and TSV"),
        ("--from parquet -c text", "standard input"),
        ("in.csv -c text --keep id", "no room for --keep"),
        ("in.csv -c text --keep vector --to jsonl", "has one of that name"),
        ("--to npy", "must name a file"),
        ("-o out.csv", "--to"),
        ("-o out.npy.gz", "only text and JSON Lines are compressed"),
        ("-o nowhere/out.npy", "folder does not exist"),
        ("missing.txt", "missing.txt: there is no such file"),
        ("--words --lower", "do not apply"),
    ],
)
def test_options_that_cannot_work(cli, lee_lossless, flags, cause):
    assert cause in cli.fails("embed", lee_lossless, *flags.split())


cells = st.text(st.sampled_from('ab ,;"\n\r\té日\u2028'), max_size=8).map(lambda text: text.lstrip(" "))


@given(st.lists(st.tuples(cells, cells), max_size=12), st.integers(1, 40), st.integers(1, 5))
def test_rows_survive_any_block_size(tmp_path, monkeypatch, rows, block, most):
    monkeypatch.setattr("ftstore.io.lines._BLOCK_BYTES", block)
    with open(tmp_path / "csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([("text", "id"), *rows])
    lines = [json.dumps({"text": text, "id": key}, ensure_ascii=False) + "\n" for text, key in rows]
    (tmp_path / "jsonl").write_bytes("".join(lines).encode())
    for format in ("csv", "jsonl"):
        batches = list(read_batches(str(tmp_path / format), Selection(format, "text", ["id"]), most))
        assert [row for batch in batches for row in zip(batch.texts, batch.kept["id"], strict=True)] == rows
        assert all(0 < len(batch.texts) <= most for batch in batches)


@pytest.mark.parametrize("kind", ["string", "large", "dictionary", "binary", "tokens"])
def test_parquet_to_parquet_keeps_rows_and_types(cli, lee_lossless, lossless_model, kind, monkeypatch):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr("ftstore.tables.parquet_writing._GROUP_ROWS", 3000)
    texts = [None if number % 7 == 0 else f"fire {number % 50}" for number in range(5000)]
    column = {
        "string": pa.array(texts),
        "large": pa.array(texts, pa.large_string()),
        "dictionary": pa.array(texts).dictionary_encode(),
        "binary": pa.array(texts).cast(pa.binary()),
        "tokens": pa.array([text and text.split() for text in texts]),
    }[kind]
    table = pa.table({"id": pa.array(range(5000), pa.int32()), "day": pa.array([1] * 5000, pa.date32())})
    pq.write_table(table.append_column("text", column), "in.parquet", row_group_size=1700)
    flags = ["in.parquet", "-c", "text", "--keep", "id", "--keep", "day"]
    cli.ok("embed", lee_lossless, *flags, "-o", "out.parquet")
    found = pq.read_table("out.parquet")
    assert found.select(["id", "day"]).equals(table)
    assert np.array_equal(np.stack(found["vector"].to_numpy()), lossless_model.embed(texts))
    assert pq.ParquetFile("out.parquet").num_row_groups == 2
    assert json_lines(cli.ok("embed", lee_lossless, *flags, "--to", "jsonl"))[9]["day"] == "1970-01-02"
    assert "holds date32" in cli.fails("embed", lee_lossless, "in.parquet", "-c", "day")


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("encoding", [{}, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}])
def test_a_repeated_text_in_parquet_is_read_a_few_rows_at_a_time(tmp_path, encoding, nested):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    texts = pa.array(["short"] * 500 + ["fire " * 20_000] * 700)
    table = pa.table({"a": pa.StructArray.from_arrays([texts], ["b"]) if nested else texts})
    pq.write_table(table, tmp_path / "in", **encoding)
    batches = read_batches(str(tmp_path / "in"), Selection("parquet", "a.b" if nested else "a"), 10_000)
    sizes = [(len(batch.texts), batch.texts.nbytes) for batch in batches if len(batch.texts)]
    assert sum(rows for rows, _ in sizes) == 1200 and max(size for _, size in sizes) < 33_000_000


@pytest.mark.parametrize("checksum", [False, True])
def test_parquet_documents_that_do_not_repeat_are_decoded_once(tmp_path, monkeypatch, checksum):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    texts = [f"{number} " + "fire " * 100 for number in range(2000)]
    pq.write_table(pa.table({"a": texts}), tmp_path / "in", row_group_size=1000, write_page_checksum=checksum)
    monkeypatch.setattr("ftstore.tables.parquet_sizes._longest", None)
    batches = read_batches(str(tmp_path / "in"), Selection("parquet", "a"), 10_000)
    assert [text for batch in batches if len(batch.texts) for text in batch.texts.to_pylist()] == texts


def test_kept_json_values_need_one_parquet_type(cli, lee_lossless):
    pq = pytest.importorskip("pyarrow.parquet")
    command = ["embed", lee_lossless, "--from", "jsonl", "-c", "t", "--keep", "k", "-o", "out.parquet"]
    cli.ok(*command, stdin=b'{"t":"a","k":{"x":1}}\n{"t":"b"}\n{"t":"c","k":"\\ud83d"}\n')
    assert pq.read_table("out.parquet")["k"].to_pylist() == ['{"x":1}', None, "\\ud83d"]
    assert "one type" in cli.fails(*command, stdin=b'{"t":"a","k":1}\n{"t":"b","k":"x"}\n')


@pytest.mark.parametrize("group_rows", [1, 100])
@pytest.mark.parametrize(
    "values", [[5, "007"], ["007", 5], [5, True], [True, 5], [0.5, "1.5"], [None, 5, "5"], [0.5, 2**60 + 1]]
)
def test_no_batch_changes_a_kept_value(cli, lee_lossless, monkeypatch, values, group_rows):
    pytest.importorskip("pyarrow")
    monkeypatch.setattr("ftstore.io.lines._BLOCK_BYTES", 1)
    monkeypatch.setattr("ftstore.tables.parquet_writing._GROUP_ROWS", group_rows)
    Path("in.jsonl").write_text("".join(json.dumps({"t": "a", "id": value}) + "\n" for value in values))
    assert "one type" in cli.fails("embed", lee_lossless, "in.jsonl", "-c", "t", "--keep", "id", "-o", "o.pq")


@pytest.mark.skipif(not hasattr(os, "fchown"), reason="no modes")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_mode(cli, lee_lossless, mode):
    for name in ("out.npy", "out.vec", "out.fts"):
        Path(name).touch()
        Path(name).chmod(mode)
    cli.ok("embed", lee_lossless, "-o", "out.npy", stdin=b"fire")
    ftstore.build((["a"], [[1.0]]), "out.fts")
    ftstore.export("out.fts", "out.vec")
    modes = [Path(name).stat().st_mode & 0o777 for name in ("out.npy", "out.vec", "out.fts")]
    assert modes == [mode, mode, mode & 0o444]


def test_predict_matches_fasttext(cli, classifier_bin, classifier_lossless, lee_sentences):
    import fasttext

    texts = [" ".join(story[:12]) for story in lee_sentences[:20]]
    labels, probabilities = fasttext.load_model(str(classifier_bin)).predict(texts, k=2)
    lines = cli.ok("predict", classifier_lossless, "-k", 2, stdin="\n".join(["", *texts]).encode()).decode()
    blank, *rows = (line.split() for line in lines.splitlines())
    assert (blank, [row[::2] for row in rows]) == ([], labels)
    np.testing.assert_allclose(np.array([row[1::2] for row in rows], float), probabilities, atol=1e-4)


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_predict_a_column(cli, classifier_lossless, suffix):
    pq = pytest.importorskip("pyarrow.parquet")
    Path("in.csv").write_text("id,text\na,the fire\nb,\n")
    flags = ["-c", "text", "--keep", "id", "-k", "-1", "--threshold", "0.01", "-o", "out" + suffix]
    cli.ok("predict", classifier_lossless, "in.csv", *flags)
    target = Path("out" + suffix)
    rows = json_lines(target.read_bytes()) if suffix == ".jsonl" else pq.read_table(target).to_pylist()
    expected = ftstore.open(classifier_lossless).predict("the fire", -1, 0.01)
    assert rows[1] == {"id": "b", "labels": [], "probabilities": []}
    assert list(zip(rows[0]["labels"], map(np.float32, rows[0]["probabilities"]), strict=True)) == expected


def test_predict_refusals(cli, lee_lossless, classifier_lossless):
    assert "not a classifier" in cli.fails("predict", lee_lossless)
    assert "at least 1" in cli.fails("predict", classifier_lossless, "-k", 0)
    assert "from 0 to 1" in cli.fails("predict", classifier_lossless, "--threshold", "nan")
    assert "--to" in cli.fails("predict", classifier_lossless, "-o", "out.npy")
