"""A folder of Parquet outputs has one schema, whatever its shards lack."""

import json
from pathlib import Path

import pytest

from ftstore.tables import widening

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")


def save(**shards):
    Path("in").mkdir(exist_ok=True)
    for name, rows in shards.items():
        lines = (json.dumps({"text": "the fire"} | row) + "\n" for row in rows)
        Path("in", f"{name}.jsonl").write_text("".join(lines))


def outputs(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.parquet")}


def column(name):
    """As pyarrow reads it from the folder, once pandas and polars are seen to agree."""
    table = pq.read_table("out")
    frame = pytest.importorskip("pandas").read_parquet("out")
    assert (list(frame), len(frame)) == (table.column_names, table.num_rows)
    values = table[name].to_pylist()
    assert pytest.importorskip("polars").read_parquet("out/*.parquet")[name].to_list() == values
    return values


@pytest.fixture
def run(cli, classifier_lossless):
    def run(*flags, status=0):
        usual = "in", "-c", "text", "--to", "parquet", "-o", "out", "--threads", 1
        result = cli("predict", classifier_lossless, *usual, *flags)
        assert result.status == status and "unexpected" not in result.err, result.err
        return result.err

    return run


@pytest.mark.parametrize("keep", [["--keep-all"], ["--keep", "k"]])
@pytest.mark.parametrize("values", [[1, 2], [1, 0.5], [1, 2**64 - 1], ["a", "b"], [True, False]])
def test_a_key_may_be_absent_or_null_throughout_a_shard(run, keep, values):
    save(a=[{}], b=[{"k": None}], c=[{"k": values[0]}], d=[], e=[{"k": values[1]}])
    run(*keep)
    assert column("k") == [None, None, *values]
    assert "got the columns" not in run(*keep)


def test_nested_values_are_widened(run):
    save(a=[{"k": {}}, {}], b=[{"k": {"x": [], "y": {}}}], c=[{"k": {"y": {"z": 1}, "x": [{"n": 1}, None]}}])
    run("--keep-all")
    assert column("k") == [
        {"x": None, "y": None},
        None,
        {"x": [], "y": {"z": None}},
        {"x": [{"n": 1}, None], "y": {"z": 1}},
    ]
    assert "got the columns" not in run("--keep-all")


@pytest.mark.parametrize("keep", [["--keep-all"], ["--keep", "k"]])
def test_csv_and_parquet_shards_may_lack_a_column_too(run, keep):
    Path("in").mkdir()
    Path("in/a.csv").write_text("text\nfire\n")
    Path("in/b.csv").write_text("k,text\n007,fire\n")
    pq.write_table(pa.table({"text": ["fire"]}), "in/c.parquet")
    pq.write_table(pa.table({"text": ["fire"], "k": pa.array(["x"]).dictionary_encode()}), "in/d.parquet")
    run(*keep)
    assert column("k") == [None, "007", None, "x"]
    assert "has no column 'typo'" in run("--keep", "typo", "-o", "other", status=1)


@pytest.mark.parametrize(
    "values", [[5, "007"], ["7", 5], [5, True], [0.5, 2**60 + 1], [-1, 2**63], [[1], {"a": 1}]]
)
def test_a_true_conflict_is_an_error_and_changes_no_value(run, values):
    save(a=[{"k": values[0]}], b=[{"k": values[1]}])
    for _ in range(2):
        assert ".parquet: 'k' holds" in run("--keep-all", status=1)
    assert [pq.read_table(f"out/{name}.parquet")["k"][0].as_py() for name in "ab"] == values


def test_later_shards_and_an_interruption_give_the_outputs_of_one_run(run, monkeypatch):
    def widen_and_stop(*arguments, widen=widening.widen):
        widen(*arguments)
        raise KeyboardInterrupt

    save(a=[{"x": 1}], b=[{"y": 1}])
    run("--keep-all")
    save(c=[{"x": 0.5, "z": "late"}])
    with monkeypatch.context() as patch:
        patch.setattr(widening, "widen", widen_and_stop)
        run("--keep-all", status=130)
    assert "3 of them earlier" in run("--keep-all")
    run("--keep-all", "-o", "unbroken")
    assert outputs() == outputs("unbroken") and column("z") == [None, None, "late"]
