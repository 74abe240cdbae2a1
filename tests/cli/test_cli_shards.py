"""`predict` and `embed` over folders and patterns."""

import errno
import gzip
import json
import multiprocessing
import os
import shutil
import signal
import tracemalloc
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import ftstore
from ftstore.cli.shards import records, running
from ftstore.io.compression import zstd

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
NAMES = ["a.jsonl", "deep/a.json.gz", "deep/er/b.jsonl.zst", "lang=en/c.parquet"]
CODECS = {".gz": gzip, ".zst": zstd()}


def save(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        data = "".join(json.dumps(row) + "\n" for row in rows).encode()
        path.write_bytes(CODECS[path.suffix].compress(data) if path.suffix in CODECS else data)


def load(path):
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).read().to_pylist()
    data = CODECS[path.suffix].decompress(path.read_bytes()) if path.suffix in CODECS else path.read_bytes()
    return list(map(json.loads, data.splitlines()))


def tree(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file() and records.FOLDER not in path.parts]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def crawl(cli, lee_sentences):
    """The rows of each shard in the folder `crawl`."""
    rows = [{"id": at, "text": " ".join(story[:9])} for at, story in enumerate(lee_sentences)]
    shards = {name: rows[at :: len(NAMES)] for at, name in enumerate(NAMES)}
    for name, part in shards.items():
        save(Path("crawl", name), part)
    return shards


@pytest.fixture
def predict(cli, crawl, classifier_lossless):
    def run(*flags, model=classifier_lossless, inputs=("crawl",), status=0):
        result = cli(
            "predict", model, *inputs, "-c", "text", "--keep-all", "-o", "out", "--threads", 1, *flags
        )
        assert (result.status, result.out) == (status, b"") and "unexpected" not in result.err, result.err
        return result.err

    return run


def test_each_shard_gets_its_own_output_and_labels_are_counted(predict, crawl, classifier_bin):
    peer = pytest.importorskip("fasttext").load_model(str(classifier_bin))
    for name in ("README.md", "_SUCCESS", ".a.jsonl", "_temporary/a.jsonl"):
        save(Path("crawl", name), [0])
    warning, head, _, *table = predict("--only", peer.labels[0]).splitlines()
    assert "left out 1 file of other kinds: 'README.md'" in warning and sorted(tree("out")) == NAMES
    read = Counter()
    for name, rows in crawl.items():
        best = [labels[0] for labels in peer.predict([row["text"] for row in rows])[0]]
        read.update(best)
        expected = [row for row, label in zip(rows, best, strict=True) if label == peer.labels[0]]
        assert [{"id": row["id"], "text": row["text"]} for row in load(Path("out", name))] == expected
    assert head == f"4 shards finished: 300 rows read, {read[peer.labels[0]]} written"
    assert sorted(map(str.split, table)) == sorted(
        [str(count), str(count * (label == peer.labels[0])), label] for label, count in read.items()
    )


@pytest.mark.parametrize(
    ("inputs", "names"),
    [
        (["crawl/**/*.json*"], NAMES[:3]),
        (["crawl/*/*.gz"], NAMES[1:2]),
        (["crawl/d*"], NAMES[1:3]),
        (["crawl/a.jsonl", "crawl/deep/a.json.gz"], NAMES[:2]),
        (["crawl/deep/"], ["a.json.gz", "er/b.jsonl.zst"]),
    ],
)
def test_names_are_relative_to_the_fixed_part_of_a_pattern(predict, inputs, names):
    predict(inputs=inputs)
    assert sorted(tree("out")) == names


def test_embed_changes_the_suffix_with_the_format(cli, crawl, lee_lossless, lossless_model):
    assert (
        cli("embed", lee_lossless, "crawl", "-c", "text", "--to", "npy", "-o", "out", "--threads", 1).status
        == 0
    )
    for name, rows in crawl.items():
        found = np.load(Path("out", name.partition(".")[0] + ".npy"))
        assert np.array_equal(found, lossless_model.embed([row["text"] for row in rows]))
    save(Path("crawl/a.parquet"), [{"text": "a"}])
    assert "would go there" in cli.fails(
        "embed", lee_lossless, "crawl", "-c", "text", "--to", "npy", "-o", "o"
    )


def test_finished_shards_are_left_alone_and_still_counted(predict):
    first = predict()
    times = [Path("out", name).stat().st_mtime_ns for name in NAMES]
    kept = tree("out"), {path: path.read_bytes() for path in Path("out", records.FOLDER).iterdir()}
    assert predict("--threads", 3, "--rejects", "bad") == first.replace(
        "finished", "finished, 4 of them earlier"
    )
    assert times == [Path("out", name).stat().st_mtime_ns for name in NAMES]
    assert kept == (tree("out"), {path: path.read_bytes() for path in Path("out", records.FOLDER).iterdir()})
    assert len(kept[1]) == len(NAMES)


@pytest.mark.parametrize("flags", ["-k 2", "--threshold 0.5", "--only __label__t0", "--as a,b", "--lower"])
def test_output_of_other_options_is_replaced_only_when_asked(predict, flags):
    predict()
    before = tree("out")
    assert f"and this run has {flags} (3 other outputs" in predict(*flags.split(), status=1)
    assert tree("out") == before
    assert "earlier" not in predict(*flags.split(), "--overwrite")
    assert "4 of them earlier" in predict(*flags.split(), "--overwrite")
    assert f"it was made with {flags}, and" in predict(status=1)
    assert "earlier" not in predict("--overwrite") and tree("out") == before


def test_output_of_another_model_is_not_finished(predict, classifier_bin, classifier_lossless):
    shutil.copyfile(classifier_lossless, "model.fts")
    predict(model="model.fts")
    assert "4 of them earlier" in predict()
    ftstore.build(classifier_bin, "other.fts", codec="int8")
    os.replace("other.fts", "model.fts")
    assert "made with another model" in predict(model="model.fts", status=1)
    assert "earlier" not in predict("--overwrite", model=classifier_bin)


def test_output_of_other_own_words_is_not_finished(cli, crawl, lee_lossless):
    command = ["embed", "store", "--name", "en", "crawl/*.jsonl", "-c", "text", "-o", "out"]
    with ftstore.Store("store") as store:
        store.add("en", lee_lossless)
        for value in (1, 2):
            store.set_words("en", {"the": np.arange(48) - value})
            assert "1 shard finished:" in cli(*command, "--overwrite").err
    assert "inside the store" in cli.fails(*command[:-1], "store")


def test_a_changed_input_or_output_is_not_finished(predict):
    predict()
    source = Path("crawl/a.jsonl")
    status = source.stat()
    source.write_bytes(source.read_bytes().replace(b'"id": 0', b'"id": 7'))
    if os.name != "nt":  # which keeps no time of change
        os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    expected = tree("out")
    Path("out", NAMES[1]).write_bytes(b"")
    Path("out", NAMES[2]).unlink()
    assert "a.jsonl, which has changed since (1 other output " in predict(status=1)
    assert "it has been changed since it was made" in predict(inputs=["crawl/*/*.gz"], status=1)
    assert not Path("out", NAMES[2]).exists()
    assert "1 of them earlier" in predict("--overwrite")
    assert tree("out") == expected | {"a.jsonl": expected["a.jsonl"].replace(b'"id": 0', b'"id": 7')}


@pytest.mark.parametrize("threads", [1, 2])
def test_a_bad_row_fails_its_shard_alone(predict, threads):
    with open("crawl/a.jsonl", "ab") as file:
        file.write(b'{"text": "cut\n')
    lines = predict("--threads", threads, status=1).splitlines()
    assert lines[0].startswith(f"ftstore: {Path('crawl/a.jsonl')}: line 76 is not JSON")
    assert "1 of 4 shards failed" in lines[-1] and sorted(tree("out")) == NAMES[1:]
    assert "3 of them earlier: 300 rows read, 300 written; 1 bad row" in predict("--rejects", "bad")
    assert "4 of them earlier" in predict("--rejects", "bad")
    assert "3 of them earlier" in predict("--rejects", "elsewhere")
    assert tree("bad") == tree("elsewhere") and tree("bad")["a.jsonl.rejected"] == b'{"text": "cut\n'
    assert "4 of them earlier: 300 rows read, 300 written; 1 bad row set aside in elsewhere" in predict()
    assert "still that of an earlier run" in predict("-k", 2, "--overwrite", status=1)


def test_a_shard_that_is_cut_short_is_never_a_few_bad_rows(predict):
    path = Path("crawl", NAMES[2])
    path.write_bytes(path.read_bytes()[:-9])
    assert "ends early" in predict("--rejects", "bad", status=1) and NAMES[2] not in tree("out")


@pytest.mark.parametrize(
    ("inputs", "flags", "cause"),
    [
        ("crawl", "-o crawl", "among the shards"),
        ("crawl", "-o crawl/out", "among the shards"),
        ("crawl", "-o out/../crawl/deep", "among the shards"),
        ("crawl/*.jsonl", "-o crawl", "among the shards"),
        ("crawl/*/*.gz", "-o crawl/out", "among the shards"),
        ("crawl", "--rejects crawl/bad", "among the shards"),
        ("crawl/deep", "-o crawl/a.jsonl", "names a folder"),
        ("crawl", "-o copy", "no run over shards has made it"),
        ("crawl", "-o -", "name a folder with -o"),
        ("crawl/*.csv", "", "no file matches"),
        ("crawls/", "", "crawls/: there is no such file or folder"),
    ],
)
def test_an_unsafe_output_is_refused_before_any_work(predict, inputs, flags, cause):
    shutil.copytree("crawl", "copy")
    before = tree(".")
    assert cause in predict(*flags.split(), inputs=[inputs], status=1)
    assert tree(".") == before


def test_an_output_beside_the_matches_of_a_pattern_is_safe(predict):
    predict("-o", "crawl/out", inputs=["crawl/*.jsonl"])
    assert "1 shard finished, 1 of them earlier" in predict("-o", "crawl/out", inputs=["crawl/*.jsonl"])


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_links_are_followed_but_never_written_through_to_an_input(predict):
    os.symlink(os.path.abspath("crawl"), "crawl/deep/loop")
    predict()
    assert sorted(tree("out")) == NAMES
    shutil.rmtree("out/deep")
    os.symlink(os.path.abspath("crawl/deep"), "out/deep")
    assert "among the shards" in predict(status=1)


def test_only_an_inputs_own_output_is_replaced(predict, crawl):
    for year in "2023", "2024":
        save(Path(year, "a.jsonl"), [{"id": year, "text": "the fire"}])
    predict(inputs=["2023/*.jsonl"])
    assert "it was made from " in predict(inputs=["2024/*.jsonl"], status=1)
    save(Path("out/deep/a.json.gz"), [{"id": "mine"}])
    assert "no run over shards has made it" in predict(inputs=["crawl/de*/*.gz"], status=1)
    assert [load(Path("out", name))[0]["id"] for name in NAMES[:2]] == ["2023", "mine"]
    os.rename("2023", "moved")
    save(Path("2024/a.jsonl"), [{"text": "another size"}] * 2)
    assert "it was made from " in predict(inputs=["2024"], status=1)
    assert "1 of them earlier" in predict(inputs=["moved"])


def test_content_tells_whether_an_input_is_the_same(predict, monkeypatch):
    for year in "2023", "2024":
        save(Path("project", year, "a.jsonl"), [{"id": year, "text": "the fire"}])
        os.utime(Path("project", year, "a.jsonl"), (1, 1))
    monkeypatch.chdir("project")
    predict(inputs=["2023"])
    monkeypatch.chdir(shutil.copytree(".", "../copy"))
    assert "1 of them earlier" in predict(inputs=["2023"])
    with monkeypatch.context() as patch:
        patch.setattr(records, "digest", None)  # the copies have been read once, which is enough
        assert "1 of them earlier" in predict(inputs=["2023"])
    os.replace("2024/a.jsonl", "2023/a.jsonl")
    assert "which has changed since" in predict(inputs=["2023"], status=1)
    assert load(Path("out/a.jsonl"))[0]["id"] == "2023"


def pack(path):
    Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def convert_to_parquet(path):
    save(path.with_suffix(".parquet"), load(path))
    path.unlink()


@pytest.mark.parametrize(
    ("change", "flags", "name"),
    [
        (pack, [], "a.jsonl.gz"),
        (convert_to_parquet, [], "a.parquet"),
        (lambda path: path.rename("in/b.jsonl"), [], "b.jsonl"),
        (lambda path: None, ["--to", "parquet"], "a.parquet"),
    ],
)
def test_each_input_has_one_output(predict, change, flags, name):
    save(Path("in/a.jsonl"), [{"text": "the fire"}])
    predict(inputs=["in"])
    change(Path("in/a.jsonl"))
    assert "already has the output" in predict(*flags, inputs=["in"], status=1)
    assert list(tree("out")) == ["a.jsonl"]
    predict(*flags, "--overwrite", inputs=["in"])
    assert list(tree("out")) == [name] and len(os.listdir(Path("out", records.FOLDER))) == 1


def test_an_input_under_another_name_is_not_written_twice(predict):
    predict(inputs=["crawl/deep"])
    assert "already has the output" in predict(status=1)
    os.symlink("deep", "crawl/a-link")
    os.link("crawl/a.jsonl", "crawl/b.jsonl")
    assert "left out 3 files that another name" in predict("--overwrite")
    assert sorted(tree("out")) == NAMES
    save(Path("crawl/a.jsonl.gz"), [])
    assert "packed in two ways" in predict("--overwrite", status=1)


def test_outputs_with_no_record_are_neither_replaced_nor_doubled(predict):
    predict(inputs=["crawl/*.jsonl"])
    shutil.rmtree(Path("out", records.FOLDER))
    assert "may hold the same rows" in predict("--to", "parquet", "--overwrite", status=1)
    claims = {"a.jsonl": [os.path.realpath("crawl/a.jsonl"), [1, 2], False, "../crawl/a.jsonl"]}
    Path("out/.ftstore-shards").write_text(f'\n{json.dumps(claims)}\n["hash", {{}}, {{}}, 0, []]\n["cut sh')
    assert "made by ftstore 0.2.0" in predict(status=1)
    pack(Path("crawl/a.jsonl"))
    assert "already has the output" in predict(status=1)
    predict("--overwrite")
    assert sorted(tree("out")) == [".ftstore-shards", "a.jsonl.gz", *NAMES[1:]]


def test_a_full_disk_under_a_record_is_a_write_error(predict, monkeypatch):
    def replace(staged, path, replace=os.replace):
        if records.FOLDER in path:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(staged, path)

    with monkeypatch.context() as patch:
        patch.setattr("ftstore.io.disk.replace", replace)
        assert predict(status=1) == "ftstore: out: cannot write: No space left on device\n"
    assert "4 shards finished" in predict()


def test_descriptions_are_passed_over_and_counted(predict):
    Path("crawl/dataset_info.json").write_text(json.dumps({"features": {"text": {}}}, indent=2))
    save(Path("crawl/state.json"), [{"_split": "train"}])
    save(Path("crawl/_delta_log/0.json"), [{"add": {}}, {"add": {}}])
    save(Path("crawl/_delta_log/0.checkpoint.parquet"), [{"add": 1}])
    save(Path("crawl/_day=1/one.json"), [{"text": "the fire"}])
    assert "left out 4 files of other kinds" in predict()
    assert sorted(tree("out")) == ["_day=1/one.json", *NAMES]


@pytest.mark.parametrize(("suffix", "codec"), [(".zstd", zstd()), (".GZIP", gzip)])
def test_long_suffixes_of_compression(predict, suffix, codec):
    Path("in").mkdir()
    Path("in/a.jsonl" + suffix).write_bytes(codec.compress(b'{"text": "the fire"}'))
    predict(inputs=["in"])
    assert json.loads(codec.decompress(tree("out")["a.jsonl" + suffix]))["text"] == "the fire"


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("b.jsonl.gz", b"", "it has no bytes"),
        ("b.jsonl.zst", b"<!DOCTYPE html>\n<p>Not found", "it is a web page"),
        ("b.jsonl", b"<html>\n<p>Not found", "2 of its 2 rows are bad"),
        ("b.jsonl", b'{"text":"a"}\n' + b'{"text":{}}\n' * 101, "101 of its 102 rows are bad"),
        ("b.jsonl", b'{"text":"a"}\n' + b'{"content":"a"}\n' * 2, "lack the key 'text'; they have 'content'"),
    ],
    ids=["empty", "packed page", "page", "bad rows", "other key"],
)
def test_a_shard_that_is_mostly_unusable_fails(predict, name, data, cause):
    Path("crawl", name).write_bytes(data)
    assert cause in predict("--rejects", "bad", status=1)
    assert sorted(tree("out")) == NAMES and not tree("bad")


def test_rows_without_the_key_are_counted_also_on_a_rerun(predict):
    save(Path("crawl/b.jsonl"), [{"text": "a"}, {"text": None}, {"id": 1}])
    assert all("1 row had no key 'text'" in predict() for _ in range(2))


def test_bad_rows_belong_to_their_output(predict):
    for folder, bad in ("first", b"[1]\n"), ("second", b"[2]\n"):
        Path("crawl/b.jsonl").write_bytes(b'{"text": "a"}\n' + bad)
        predict("--rejects", "bad", "-o", folder)
    saved = tree("bad")
    assert (saved["b.jsonl.rejected"], saved["b.jsonl.2.rejected"]) == (b"[1]\n", b"[2]\n")
    shutil.rmtree("second")
    predict("--rejects", "bad", "-o", "second")
    assert tree("bad") == saved
    save(Path("crawl/b.jsonl"), [{"text": "a"}])
    predict("--rejects", "bad", "-o", "second", "--overwrite")
    assert sorted(tree("bad")) == ["b.jsonl.rejected", "b.jsonl.rejected.log"]


def test_projects_that_link_to_one_output_folder_do_not_share_its_files(predict, monkeypatch, tmp_path):
    os.mkdir("results")
    for year, status in ("2023", 0), ("2024", 1):
        save(tmp_path / year / "in/a.jsonl", [{"id": year, "text": "the fire"}])
        monkeypatch.chdir(tmp_path / year)
        os.symlink("../results", "out")
        predict(inputs=["in"], status=status)
    assert load(Path("out/a.jsonl"))[0]["id"] == "2023"


@pytest.mark.parametrize("keep", [["--keep-all"], ["--keep", "id"]])
@pytest.mark.parametrize("command", ["embed", "predict"])
def test_an_empty_shard_has_the_columns_of_the_others(cli, classifier_lossless, command, keep):
    save(Path("in/0.jsonl"), [])
    save(Path("in/1.jsonl"), [{"id": 2, "text": "the fire"}])
    flags = ["-c", "text", *keep, "--to", "parquet", "-o", "out", "--threads", 1]
    assert "warning" not in cli(command, classifier_lossless, "in", *flags).err
    assert pq.read_schema("out/0.parquet") == pq.read_schema("out/1.parquet")
    assert pq.read_table("out")["id"].to_pylist() == [2]
    save(Path("in/2.jsonl"), [{"id": "b", "text": "the fire"}])
    result = cli(command, classifier_lossless, "in", *flags)
    assert result.status == 1 and "2.parquet: 'id' holds string here, but int64 in other" in result.err


def test_a_failed_run_claims_nothing_and_a_running_one_does(predict, monkeypatch):
    for year in "2023", "2024":
        save(Path(year, "a.jsonl"), [{"text": year}])
    predict("-c", "absent", inputs=["2023"], status=1)
    save(Path("out/a.jsonl"), [{"id": "mine"}])
    assert "no run over shards has made it" in predict(inputs=["2023"], status=1)
    os.unlink("out/a.jsonl")

    def run_another(*_):
        monkeypatch.setattr(running, "run_jobs", run_jobs)
        assert "an unfinished run is making it from" in predict(inputs=["2023"], status=1)
        assert "making it with -k 1, and this run has -k 2" in predict("-k", 2, inputs=["2024"], status=1)
        assert "already has the output" in predict("--to", "parquet", inputs=["2024"], status=1)
        run_jobs(*_)

    run_jobs = running.run_jobs
    monkeypatch.setattr(running, "run_jobs", run_another)
    predict(inputs=["2024"])


def test_a_step_up_from_a_link_keeps_the_outputs_in_their_folder(predict):
    os.symlink("crawl/deep/er", "link")
    predict(inputs=["link/.."])
    assert sorted(tree("out")) == ["a.json.gz", "er/b.jsonl.zst"]


def test_memory_does_not_grow_with_a_shard(predict, crawl, monkeypatch):
    monkeypatch.setattr("ftstore.io.lines._BLOCK_BYTES", 10_000)
    peaks = []
    for copies in (1, 20, 200):  # the first run imports
        save(Path("crawl/a.jsonl"), crawl["a.jsonl"] * copies)
        tracemalloc.start()
        predict("--rejects", "bad", "--overwrite", inputs=["crawl/*.jsonl"])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.fixture
def long_crawl(crawl):
    for number in range(6):
        save(Path("crawl", f"long{number}.jsonl.zst"), crawl["a.jsonl"] * 100)


# The command, held once its first shard is finished, so that it cannot end before it is stopped.
HELD = """
import sys, time
from ftstore.cli import main
from ftstore.cli.shards.planning import Plan

def add_and_wait(*arguments, add=Plan.finish):
    add(*arguments)
    print("held", flush=True)
    for _ in range(6000):
        time.sleep(0.01)

Plan.finish = add_and_wait
main(sys.argv[3:])
"""


@pytest.mark.parametrize("how", ["kill", "interrupt"])
def test_a_stopped_run_is_finished_with_the_same_output(predict, long_crawl, spawn, classifier_lossless, how):
    if how == "interrupt" and os.name == "nt":
        pytest.skip("Ctrl-C cannot be sent to one process")
    flags = ["crawl", "-c", "text", "--keep-all", "-o", "out", "--threads", 2]
    process = spawn("predict", classifier_lossless, *flags, python=["-c", HELD])
    assert process.stdout.readline().strip() == b"held"
    process.kill() if how == "kill" else process.send_signal(signal.SIGINT)
    # The workers hold these pipes too, so this also shows that they end.
    assert process.communicate(timeout=60) == (b"", b"")
    unfinished = next(name for name in NAMES if not Path("out", name).exists())
    Path("out", unfinished).parent.mkdir(parents=True, exist_ok=True)
    Path("out", unfinished).with_name(".ftstore-0123.tmp").write_bytes(b"half")
    assert "1 of them earlier" in predict()
    predict("-o", "unbroken")
    assert tree("out") == tree("unbroken")


def test_a_dead_worker_fails_one_shard_and_the_bar_still_fills(predict, long_crawl, monkeypatch):
    steps, totals, of_other_tests = [], [], set(multiprocessing.active_children())

    def advance(step):
        if not steps:
            (set(multiprocessing.active_children()) - of_other_tests).pop().kill()
        steps.append(step)

    @contextmanager
    def progress(label, total, unit):
        totals.append(total)
        yield advance

    monkeypatch.setattr(running, "progress", progress)
    assert "its process was killed" in (error := predict("--threads", 2, status=1))
    assert "1 of 10 shards failed" in error
    assert min(steps) >= 0 and [sum(steps)] == totals == [sum(map(len, tree("crawl").values()))]
