"""`--keep-all`, `--as`, `--only`, `--rejects` and nested keys, on one file or on standard input."""

import datetime
import decimal
import json
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ftstore
from ftstore.io.compression import zstd
from ftstore.tables.rejects import Rejects, RejectsPlace

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
JSONL = ["--from", "jsonl", "-c", "text"]


def json_lines(out):
    return [json.loads(line) for line in out.split(b"\n")[:-1]]


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


@pytest.fixture(scope="module")
def texts(lee_sentences):
    return [" ".join(story[at : at + 6]) for story in lee_sentences[:100] for at in (0, 9)]


@pytest.fixture
def predict(cli, classifier_lossless):
    return lambda *flags, stdin=b"", run=cli.ok: run("predict", classifier_lossless, *flags, stdin=stdin)


@pytest.mark.parametrize(("start", "end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b" \r\n\r\n"), (b"", b"\r")])
def test_a_json_line_keeps_its_bytes(cli, predict, classifier_lossless, start, end):
    heads = [
        b'{ "n" : 1.10e3, "text":"the fir\\u0065", "big":123456789012345678901234567890 ',
        '{"text":"the fire","é":"\\/}\u2028","x":NaN,"x":[{ }]'.encode(),
        b"{ ",
    ]
    _, out, err = predict(*JSONL, "--keep-all", stdin=start + end.join(x + b"}" for x in heads), run=cli)
    assert err == "ftstore: warning: 1 row had no key 'text', and so no text\n"
    ((label, probability),) = ftstore.open(classifier_lossless).predict("the fire")
    added = f',"labels":["{label}"],"probabilities":[{probability}]}}\n'.encode()
    assert out == heads[0] + added + heads[1] + added + b'{ "labels":[],"probabilities":[]}\n'


def test_two_models_are_chained_by_naming_their_columns(cli, predict, lee_lossless, lossless_model):
    first = predict(*JSONL, "--keep-all", stdin=b'{"text":"fire"}')
    error = predict(*JSONL, "--keep-all", "--rejects", "bad", stdin=first, run=cli.fails)
    assert "line 1 already has a column 'labels'" in error and "--as" in error
    second = predict(*JSONL, "--keep-all", "--as", "topic,score", stdin=first)
    (row,) = json_lines(cli.ok("embed", lee_lossless, *JSONL, "--keep-all", "--as", "v", stdin=second))
    assert list(row) == ["text", "labels", "probabilities", "topic", "score", "v"]
    assert row["topic"] == row["labels"] and row["v"] == pytest.approx(lossless_model.embed("fire"))


@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet"])
def test_nested_keys(cli, lee_lossless, lossless_model, name):
    rows = [{"a": {"b": {"text": "fire"}, "id": 2**62}, "x.y": 1}, {"a": {"b": None}}, {"a": None}]
    Path("in.jsonl").write_bytes(as_lines(rows))
    pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
    command = ["embed", lee_lossless, name, "--keep", "a.id", "--keep", "x.y", "--to", "jsonl", "-c"]
    found = json_lines(cli.ok(*command, "a.b.text"))
    assert [(row["a.id"], row["x.y"]) for row in found] == [(2**62, 1), (None, None), (None, None)]
    assert np.array_equal(
        np.float32([row["vector"] for row in found]), lossless_model.embed(["fire", "", ""])
    )
    assert "has no column" in cli.fails(*command, "a.b.txt")


@pytest.mark.parametrize("threshold", [None, 0.001, 0.6])
@pytest.mark.parametrize("count", [1, 2])
def test_only_keeps_the_rows_that_fasttext_would(predict, classifier_bin, texts, threshold, count):
    peer = pytest.importorskip("fasttext").load_model(str(classifier_bin))
    wanted = peer.labels[:count]
    answers = peer.predict(texts, k=1 if threshold is None else -1, threshold=threshold or 0.0)[0]
    expected = [(text, found[:1]) for text, found in zip(texts, answers, strict=True) if {*found} & {*wanted}]
    flags = [f"--only={label}" for label in wanted] + ([f"--threshold={threshold}"] if threshold else [])
    rows = json_lines(predict("--keep-all", *flags, stdin="\n".join(["", *texts]).encode()))
    assert [(row["text"], row["labels"]) for row in rows] == expected
    assert 0 < len(rows) < len(texts)
    assert threshold != 0.001 or any(row["labels"][0] not in wanted for row in rows)


@pytest.mark.parametrize("case", ["some", "none", "empty"])
def test_parquet_keeps_every_type(predict, classifier_lossless, texts, case):
    texts = [] if case == "empty" else texts
    cells = {
        "when": (datetime.datetime(2020, 1, 2), pa.timestamp("us", "UTC")),
        "price": (decimal.Decimal("1.50"), pa.decimal128(5, 2)),
        "nested": ({"tags": [1, None]}, pa.struct([("tags", pa.large_list(pa.int8()))])),
        "map": ([("k", b"\xff")], pa.map_(pa.string(), pa.binary())),
        "kind": ("web", pa.dictionary(pa.int32(), pa.string())),
        "nothing": (None, pa.null()),
    }
    table = pa.table({name: pa.array([value] * len(texts), kind) for name, (value, kind) in cells.items()})
    table = table.append_column(pa.field("id", pa.uint16(), False), pa.array(range(len(texts)), pa.uint16()))
    table = table.append_column("text", pa.array(texts, pa.large_string()))
    pq.write_table(table.replace_schema_metadata({"origin": "crawl"}), "in.parquet", row_group_size=70)
    table, model = pq.read_table("in.parquet"), ftstore.open(classifier_lossless)
    flags = ["--only", model.labels[0], *(["--threshold", 1] if case == "none" else [])]
    predict("in.parquet", "-c", "text", "--keep-all", *flags, "-o", "out.parquet")
    found = pq.read_table("out.parquet")
    assert found.column_names == [*table.column_names, "labels", "probabilities"]
    assert found.select(table.column_names).schema.equals(table.schema, check_metadata=True)
    best = [pairs and pairs[0][0] for pairs in model.predict(texts, 1, float(case == "none"))]
    expected = [row for row, label in zip(table.to_pylist(), best, strict=True) if label == model.labels[0]]
    assert found.select(table.column_names).to_pylist() == expected and (case != "some" or expected)


def test_sparks_parquet_keeps_its_times_and_shows_the_new_columns(predict):
    table = pa.table({"text": ["fire"], "until": [datetime.datetime(9999, 12, 31, 1, 2, 3, 4)]})
    table = table.replace_schema_metadata({"org.apache.spark.sql.parquet.row.metadata": "{}", "a": "b"})
    pq.write_table(table, "in.pq", use_deprecated_int96_timestamps=True)
    predict("in.pq", "-c", "text", "--keep-all", "-o", "out.pq")
    found = pq.ParquetFile("out.pq", coerce_int96_timestamp_unit="us")
    assert found.read()["until"].to_pylist() == table["until"].to_pylist()
    assert found.schema.column(1).physical_type == "INT96"
    assert set(found.metadata.metadata) == {b"a", b"ARROW:schema"}


def test_json_keeps_its_nesting_in_parquet(cli, predict, monkeypatch):
    monkeypatch.setattr("ftstore.io.lines._BLOCK_BYTES", 1)
    monkeypatch.setattr("ftstore.tables.parquet_writing._GROUP_ROWS", 1)
    rows = [
        {"text": "a", "meta": {"n": 1, "tags": []}, "empty": {}, "day": "2020-01-02"},
        {"text": "b", "meta": {"n": 0.5, "tags": [{"ok": True}]}, "late": 2**62 + 1},
    ]
    command = [*JSONL, "--keep-all", "-o", "out.parquet"]
    predict(*command, stdin=as_lines(rows))
    found = pq.read_table("out.parquet").drop_columns(["labels", "probabilities"]).to_pylist()
    assert found == [rows[0] | {"empty": "{}", "late": None}, rows[1] | {"empty": None, "day": None}]
    for other, cause in [
        ({"meta": {"n": True}}, "'meta.n' holds numbers and true"),
        ({"late": 0.5}, "one type"),
    ]:
        assert cause in predict(*command, stdin=as_lines([*rows, other]), run=cli.fails)
    predict(*command)
    assert pq.read_table("out.parquet").shape == (0, 2)


def test_every_column_of_a_csv_file_is_kept(cli, predict):
    command = ["--from", "csv", "-c", "text", "--keep-all", "-o", "out.parquet"]
    for data, ids in [(b"id;text\r\n007;fire\r\n", ["007"]), (b"id;text\r\n", [])]:
        predict(*command, stdin=data)
        assert pq.read_table("out.parquet")["id"].to_pylist() == ids
    predict(*command, stdin=b"id,text,,\n1,fire,a,\n")
    (row,) = pq.read_table("out.parquet").to_pylist()
    assert list(row.items())[:4] == [("id", "1"), ("text", "fire"), ("Unnamed: 2", "a"), ("Unnamed: 3", "")]
    assert "2 columns named 'id'" in predict(*command, stdin=b"id,id,text\n", run=cli.fails)


@pytest.mark.parametrize(
    ("name", "head", "good", "bad"),
    [
        (
            "in.jsonl",
            b"",
            b'{"text":"fire"}\n',
            [b'{"text":\n', b"[]\r\n", b'{"text":1.5}\n', b'{"a":"\xe9"}\n'],
        ),
        ("in.csv", b"id,text\n", b"1,fire\n", [b'2,"a",b\r\n', b"3\n", b"4,caf\xe9\n"]),
        ("in.txt", b"", b"fire\n", [b"caf\xe9\n"]),
    ],
    ids=["jsonl", "csv", "lines"],
)
def test_bad_rows_are_set_aside_as_they_were(cli, predict, name, head, good, bad):
    command = [name, "--keep-all", "--rejects", "bad", *([] if name == "in.txt" else ["-c", "text"])]
    Path(name).write_bytes(head + good + good.join(bad) + good)
    result = predict(*command, run=cli)
    assert result.status == 0 and f"set {len(bad)} bad row" in result.err
    assert Path("bad", f"{name}.rejected").read_bytes() == b"".join(bad)
    heading, *log = Path("bad", f"{name}.rejected.log").read_text().splitlines()
    assert heading == f"bad rows of {Path(name).resolve()}"
    numbers = [int(line.split()[1].rstrip(":")) for line in log]
    assert numbers == [bool(head) + 2 + 2 * at for at in range(len(bad))]
    Path(name).write_bytes(head + good * (len(bad) + 1))
    assert predict(*command) == result.out and not list(Path("bad").iterdir())


def test_a_pandas_index_of_even_steps_survives_a_filter(predict, texts):
    pd = pytest.importorskip("pandas")
    pd.DataFrame({"text": texts}, pd.RangeIndex(7, 7 + 2 * len(texts), 2, name="id")).to_parquet("in.parquet")
    rows = json_lines(predict("in.parquet", "-c", "text", "--keep", "id", "--to", "jsonl"))
    label = rows[-1]["labels"][0]
    predict("in.parquet", "-c", "text", "--keep-all", "--only", label, "-o", "out.parquet")
    kept = pd.read_parquet("out.parquet")
    ids = [7 + 2 * at for at, row in enumerate(rows) if row["labels"] == [label]]
    assert (kept.index.name, list(kept.index)) == ("id", ids) and len(ids) < len(texts)


def test_a_nested_name_goes_inside_the_object_and_keeps_the_other_bytes(cli, predict):
    lines = [
        '{"text": "fire", "é" : { "n": 1.10, "é":"}\\"" } , "x": NaN}',
        '{"text":"fire","\\u00e9":null}',
        '{"text":"fire"}',
    ]
    flags = [*JSONL, "--keep-all", "--score", "__label__t0", "--as", "é.score"]
    out = predict(*flags, stdin="\r\n".join(lines).encode(), run=cli).out
    new = '"score":' + predict(*flags[-4:-2], stdin=b"fire", run=cli).out.decode().strip()
    assert json_lines(out)[2] == json.loads('{"text":"fire","é":{' + new + "}}")
    assert re.sub(r'"score":[^}]+', "NEW", out.decode()).splitlines() == [
        '{"text": "fire", "é" : { "n": 1.10, "é":"}\\"" ,NEW} , "x": NaN}',
        '{"text":"fire","\\u00e9":{NEW}}',
        '{"text":"fire","é":{NEW}}',
    ]
    assert "already has a column 'é.score'" in predict(*flags, stdin=out, run=cli.fails)


@pytest.mark.parametrize("source", ["in.jsonl", "in.parquet"])
@pytest.mark.parametrize("target", ["out.jsonl", "out.parquet"])
def test_a_nested_name_in_each_format(predict, source, target):
    rows = [{"text": "fire", "meta": {"n": 1}}, {"text": "fire", "meta": None}]
    Path("in.jsonl").write_bytes(as_lines(rows))
    pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
    predict(source, "-c", "text", "--keep-all", "--as", "meta.language,new.inner.p", "-o", target)
    found = json_lines(Path(target).read_bytes()) if "json" in target else pq.read_table(target).to_pylist()
    (plain,) = json_lines(predict("--to", "jsonl", stdin=b"fire"))
    assert [row["meta"].get("n") for row in found] == [1, None]
    assert [row["meta"]["language"] for row in found] == [plain["labels"]] * 2
    assert found[1]["new"]["inner"]["p"] == pytest.approx(plain["probabilities"])


def saved_rows():
    return {path.name: path.read_bytes() for path in Path("bad").glob("*.rejected")}


@pytest.mark.parametrize("given", ["{}", "{}/in.txt"], ids=["shards", "one file"])
def test_inputs_of_one_name_keep_their_own_bad_rows(cli, predict, given):
    def run(folder, bad):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "in.txt").write_bytes(b"fire\n" + bad)
        command = (
            given.format(folder),
            "-o",
            f"{folder}-out",
            "--overwrite",
            "--rejects",
            "bad",
            "--threads",
            "1",
        )
        assert predict(*command, run=cli).status == 0

    run("a", b"\xe1\n"), run("clean", b""), run("b", b"\xe2\n")
    assert saved_rows() == {"in.txt.rejected": b"\xe1\n", "in.txt.2.rejected": b"\xe2\n"}
    run("b", b"\xe3\xe3\n")
    assert saved_rows() == {"in.txt.rejected": b"\xe1\n", "in.txt.2.rejected": b"\xe3\xe3\n"}


def test_each_stream_keeps_its_own_bad_rows(cli, predict):
    for bad in (b"\xe1\n", b"", b"\xe2\n"):
        assert predict("--rejects", "bad", stdin=b"fire\n" + bad, run=cli).status == 0
    assert saved_rows() == {"stdin.rejected": b"\xe1\n", "stdin.2.rejected": b"\xe2\n"}


def test_bad_rows_that_another_run_saved_meanwhile_stay(predict):
    with ExitStack() as stack:
        clean, slow, quick = (Rejects(RejectsPlace("bad/in"), name, [], stack) for name in "abc")
        slow.reject("line 1", b"slow"), quick.reject("line 1", b"quick")
        quick.save(), slow.save(), clean.save()
    assert saved_rows() == {"in.rejected": b"quick\n", "in.2.rejected": b"slow\n"}


def test_a_parquet_string_that_is_not_utf8_is_a_bad_row(cli, predict):
    pq.write_table(
        pa.table({"id": [1, 2], "text": pa.array([b"caf\xe9", b"fire"]).view(pa.string())}), "in.pq"
    )
    command = ["in.pq", "-c", "text", "--keep", "id", "--to", "jsonl"]
    assert "in.pq: row 1 is not UTF-8" in predict(*command, run=cli.fails)
    assert [row["id"] for row in json_lines(predict(*command, "--rejects", "bad", run=cli).out)] == [2]
    assert Path("bad", "in.pq.rejected").read_bytes() == b"caf\xe9\n"


scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False, allow_infinity=False)
)


@given(st.lists(st.recursive(scalars | st.text(max_size=3), st.lists, max_leaves=3), min_size=1, max_size=4))
def test_a_kept_value_is_exact(predict, values):
    out = predict(
        *JSONL, "--keep", "k", "--to", "jsonl", stdin=as_lines({"text": "a", "k": v} for v in values)
    )
    assert repr([row["k"] for row in json_lines(out)]) == repr(values)


@pytest.mark.parametrize("rows", [0, 500])
def test_zstd_output_is_one_frame(predict, monkeypatch, rows):
    monkeypatch.setattr("ftstore.io.lines._BLOCK_BYTES", 100)
    predict("-o", "out.txt.zst", stdin=b"fire\n" * rows)
    frame = zstd().ZstdDecompressor()
    assert frame.decompress(Path("out.txt.zst").read_bytes()) == predict(stdin=b"fire\n" * rows)
    assert frame.eof and not frame.unused_data


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--only en", "no label 'en'; the nearest are '__label__"),
        ("--score T1", "no label 'T1'; the nearest are '__label__t1', "),
        ("--score __label__t1 -k 2", "not allowed with"),
        ("--score __label__t1 --threshold 0.5", "add --only __label__t1"),
        ("--score __label__t1 --as a,b", "in the place of 'score'"),
        ("--as a,a.b", "'a.b' would stand in the place of 'a'"),
        ("--keep-all --as text.a,p", "'text' does not hold objects"),
        ("--keep-all --as text.a,p -o out.parquet", "'text' does not hold objects"),
        ("--as topic", "in the place of 'labels,probabilities'"),
        ("--as a,a", "in the place of"),
        ("--keep-all -o out.txt", "no room for --keep-all"),
        ("--keep-all --keep id", "does not apply"),
        ("--keep-all --as text,p", "already has a column 'text'"),
    ],
)
def test_flags_that_cannot_work(cli, predict, flags, cause):
    assert cause in predict(*flags.split(), stdin=b"fire", run=cli.fails)


@pytest.mark.parametrize("keeping", [["--keep-all"], ["--keep", "id"]])
def test_rows_that_are_not_written_still_give_the_types(predict, classifier_lossless, keeping):
    label = ftstore.open(classifier_lossless).predict("the fire", -1)[-1][0]
    only = ["--only", label, "--threshold", 0.99]
    predict(*JSONL, *keeping, *only, "-o", "out.parquet", stdin=as_lines([{"id": 1, "text": "the fire"}]))
    table = pq.read_table("out.parquet")
    assert (table.num_rows, table.schema.field("id").type) == (0, pa.int64())


def test_a_type_that_shows_only_after_the_first_row_group_is_kept(predict, monkeypatch):
    monkeypatch.setattr("ftstore.tables.parquet_writing._GROUP_ROWS", 10)
    monkeypatch.setattr("ftstore.io.lines._BLOCK_BYTES", 1000)
    rows = [{"id": None, "text": "a"}] * 5000 + [{"id": 5, "text": "a"}]
    predict(*JSONL, "--keep", "id", "-o", "out.parquet", stdin=as_lines(rows))
    assert pq.read_table("out.parquet")["id"].to_pylist() == [None] * 5000 + [5]


@pytest.mark.parametrize(
    "column", [pa.array([2**63 - 1], pa.timestamp("us")), pa.array([b"\xff"]).view(pa.string())]
)
def test_a_value_that_json_cannot_hold_names_its_column(predict, cli, column):
    pq.write_table(pa.table({"text": ["a"], "odd": column}), "in.parquet")
    assert "the column 'odd'" in predict("in.parquet", "-c", "text", "--keep-all", run=cli.fails)


@pytest.mark.parametrize("keeping", [["--keep-all"], ["--keep", "id"]])
def test_hashes_and_gaps_reach_parquet(predict, cli, keeping):
    def convert(*ids, run=cli.ok):
        lines = as_lines({"id": each, "text": "a"} for each in ids)
        return predict(*JSONL, *keeping, "-o", "out.parquet", stdin=lines, run=run)

    for first, second, expected in [(1, 2**64 - 1, 2**64 - 1), ("x", float("nan"), None)]:
        convert(first, second)
        assert pq.read_table("out.parquet")["id"].to_pylist() == [first, expected]
    assert "'id' holds numbers that no one type" in convert(-1, 2**63, run=cli.fails)
