"""`predict` and `embed` over folders and patterns."""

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
from ftstore.cli.shards import journal, running
from ftstore.io.packing import zstd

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
    paths = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != journal.NAME]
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
    with open(Path("out", journal.NAME), "ab") as file:
        file.write(b'\n["cut sh')
    assert predict("--threads", 3, "--rejects", "bad") == first.replace(
        "finished", "finished, 4 of them earlier"
    )
    assert times == [Path("out", name).stat().st_mtime_ns for name in NAMES]


@pytest.mark.parametrize("flags", ["-k 2", "--threshold 0.5", "--only __label__t0", "--as a,b", "--lower"])
def test_output_of_other_options_is_not_finished(predict, flags):
    predict()
    before = tree("out")
    assert "earlier" not in predict(*flags.split())
    assert "earlier" not in predict() and tree("out") == before


def test_output_of_another_model_is_not_finished(predict, classifier_bin, classifier_lossless):
    shutil.copyfile(classifier_lossless, "model.fts")
    predict(model="model.fts")
    assert "4 of them earlier" in predict()
    ftstore.build(classifier_bin, "other.fts", codec="int8")
    os.replace("other.fts", "model.fts")
    assert "earlier" not in predict(model="model.fts")
    assert "earlier" not in predict(model=classifier_bin)


def test_output_of_other_own_words_is_not_finished(cli, crawl, lee_lossless):
    command = ["embed", "store", "--name", "en", "crawl/*.jsonl", "-c", "text", "-o", "out"]
    with ftstore.Store("store") as store:
        store.add("en", lee_lossless)
        for value in (1, 2):
            store.set_words("en", {"the": np.arange(48) - value})
            assert "1 shard finished:" in cli(*command).err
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
    assert "1 of them earlier" in predict()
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
    assert "still that of an earlier run" in predict(status=1)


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
    assert "it is the output of " in predict(inputs=["2024/*.jsonl"], status=1)
    save(Path("out/deep/a.json.gz"), [{"id": "mine"}])
    assert "no run over shards has made it" in predict(inputs=["crawl/de*/*.gz"], status=1)
    assert [load(Path("out", name))[0]["id"] for name in NAMES[:2]] == ["2023", "mine"]
    os.rename("2023", "moved")
    save(Path("2024/a.jsonl"), [{"text": "another size"}] * 2)
    assert "it is the output of " in predict(inputs=["2024"], status=1)
    assert "earlier" not in predict(inputs=["moved"])


def test_a_new_version_at_the_same_path_replaces_its_output(predict, monkeypatch):
    for year in "2023", "2024":
        save(Path("project", year, "a.jsonl"), [{"id": year, "text": "the fire"}])
    monkeypatch.chdir("project")
    for year in "2023", "2024":
        Path("current").unlink(missing_ok=True)
        os.symlink(year, "current")
        predict(inputs=["current"])
        assert load(Path("out/a.jsonl"))[0]["id"] == year
    monkeypatch.chdir(shutil.copytree(".", "../copy"))
    save(Path("current/a.jsonl"), [{"id": "edited", "text": "the fire"}])
    os.symlink(os.getcwd(), "../home")
    predict("-o", "../home/out", inputs=["../home/current"])
    assert load(Path("out/a.jsonl"))[0]["id"] == "edited"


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
    assert "2.parquet have different columns" in cli(command, classifier_lossless, "in", *flags).err


def test_a_failed_run_claims_nothing_and_a_running_one_does(predict, monkeypatch):
    for year in "2023", "2024":
        save(Path(year, "a.jsonl"), [{"text": "the fire"}])
    predict("-c", "absent", inputs=["2023"], status=1)
    save(Path("out/a.jsonl"), [{"id": "mine"}])
    assert "no run over shards has made it" in predict(inputs=["2023"], status=1)
    os.unlink("out/a.jsonl")

    def run_another(*_):
        monkeypatch.setattr(running, "run_jobs", run_jobs)
        assert "an unfinished run is making it from" in predict(inputs=["2023"], status=1)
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
        predict("--rejects", "bad", inputs=["crawl/*.jsonl"])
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
from ftstore.cli.shards.journal import Journal

def add_and_wait(*arguments, add=Journal.add):
    add(*arguments)
    print("held", flush=True)
    for _ in range(6000):
        time.sleep(0.01)

Journal.add = add_and_wait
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
