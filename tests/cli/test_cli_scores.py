"""`predict --score`, and the thresholds of its summary."""

import json
from pathlib import Path

import numpy as np
import pytest

from ftstore.tables.scores import Histogram

LABEL = "__label__t1"


@pytest.fixture(scope="module")
def texts(lee_sentences):
    return [" ".join(story[at : at + 6]) for story in lee_sentences for at in (0, 9)]


@pytest.fixture
def score(cli, classifier_lossless):
    def run(*flags, stdin=b""):
        result = cli("predict", classifier_lossless, "--score", LABEL, "--threads", 1, *flags, stdin=stdin)
        assert result.status == 0, result.err
        return result

    return run


def table(err):
    rows = [line.split() for line in err.splitlines()[-5:]]
    assert [row[0] for row in rows] == ["1%", "5%", "10%", "25%", "50%"]
    return [(int(share[:-1]) / 100, threshold, int(kept)) for share, threshold, kept in rows]


@pytest.mark.parametrize("name", ["out.txt", "out.jsonl", "out.parquet"])
def test_the_score_is_fasttexts_probability_of_that_label(score, classifier_bin, texts, name):
    pq = pytest.importorskip("pyarrow.parquet")
    peer = pytest.importorskip("fasttext").load_model(str(classifier_bin))
    expected = [dict(zip(*pair, strict=True))[LABEL] for pair in zip(*peer.predict(texts, k=-1), strict=True)]
    score("-o", name, stdin="\n".join(["", *texts]).encode())
    if name == "out.parquet":
        found = pq.read_table(name)["score"].to_pylist()
    else:
        rows = map(json.loads, Path(name).read_text().splitlines())
        found = [row["score"] if name == "out.jsonl" else row for row in rows]
    assert found == pytest.approx([0, *expected], abs=1e-4)
    assert score("-o", name).err == ""  # no rows, no thresholds


def test_thresholds_keep_their_shares_of_a_folder_that_was_resumed(score, texts):
    Path("in").mkdir()
    for part in range(3):
        Path("in", f"{part}.txt").write_text("\n".join(texts[part::3]))
        err = score("in", "-o", "out").err
    assert "2 of them earlier" in err
    written = [float(line) for path in Path("out").glob("*.txt") for line in path.read_text().split()]
    for share, threshold, kept in table(err):
        assert kept == sum(each >= float(threshold) for each in written) == pytest.approx(600 * share, abs=3)
        filtered = score("--only", LABEL, "--threshold", threshold, stdin="\n".join(texts).encode())
        assert len(filtered.out.split()) == kept and table(filtered.err) == table(err)


def test_only_without_a_threshold_keeps_the_rows_where_its_label_is_best(
    cli, score, classifier_lossless, texts
):
    flags, stdin = ["--keep-all", "--only", "__label__t0"], "\n".join(["", *texts]).encode()
    plain, scored = (
        cli.ok("predict", classifier_lossless, *flags, stdin=stdin),
        score(*flags, stdin=stdin).out,
    )
    kept = [[json.loads(line)["text"] for line in out.splitlines()] for out in (plain, scored)]
    assert kept[0] == kept[1] and 0 < len(kept[0]) < len(texts)


@pytest.mark.parametrize("middle", [-9, 0, 9])
def test_thresholds_part_scores_that_crowd_at_either_end(middle):
    logits = np.random.default_rng(0).normal(middle, 2, 100_000)
    histogram = Histogram()
    histogram.add(scores := np.float32(1 / (1 + np.exp(-logits)) + 1e-5))
    for share in (0.01, 0.1, 0.5):
        threshold, kept = histogram.cut(share)
        assert kept == (scores >= np.float32(threshold)).sum() == pytest.approx(share * 100_000, rel=0.15)
