"""`ftstore.datatrove` beside datatrove's own steps, which run on the fasttext module, in real pipelines."""

import gzip
import json
import shutil
import sys
from functools import partial
from itertools import compress
from pathlib import Path

import pytest

import ftstore
from ftstore.cli import main

fasttext = pytest.importorskip("fasttext")
ours = pytest.importorskip("ftstore.datatrove", exc_type=ImportError)
theirs = pytest.importorskip("datatrove.pipeline.filters")


@pytest.fixture
def run(tmp_path, lee_sentences):
    """Runs a step between a reader and a writer, and returns the documents kept and those dropped."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    texts = [f"{' '.join(story[:5])}\n\n{' '.join(story[5:9])} " for story in lee_sentences[:80]] + [" \n"]
    (tmp_path / "in").mkdir()
    for shard in range(2):
        lines = [json.dumps({"text": text, "id": str(at)}) + "\n" for at, text in enumerate(texts)]
        (tmp_path / "in" / f"{shard}.jsonl").write_text("".join(lines[shard::2]))

    def run(name, make_step, workers=1):
        folders = [tmp_path / name / part for part in ("kept", "dropped")]
        kept, dropped = (JsonlWriter(str(folder), compression=None) for folder in folders)
        steps = [JsonlReader(str(tmp_path / "in")), make_step(exclusion_writer=dropped), kept]
        logs = str(tmp_path / name / "logs")
        LocalPipelineExecutor(steps, tasks=2, workers=workers, logging_dir=logs, start_method="spawn").run()
        return [
            [json.loads(line) for path in sorted(folder.glob("*")) for line in path.read_bytes().splitlines()]
            for folder in folders
        ]

    return run


@pytest.fixture
def compare(run, monkeypatch, classifier_bin):
    def compare(name, options, our_options, *, drops=True, workers=1):
        with monkeypatch.context() as patch:
            # It insists on one packaging of the module, and would download a model.
            patch.setattr("datatrove.pipeline.base.check_required_dependencies", lambda *_: None)
            peer = fasttext.load_model(str(classifier_bin))
            patch.setattr("datatrove.utils.lid.FastTextLID.model", peer)
            patch.setattr(theirs.FastTextClassifierFilter, "model", peer)
            expected = run("theirs", partial(getattr(theirs, name), **options))
        monkeypatch.setitem(sys.modules, "fasttext", None)
        found = run("ours", partial(getattr(ours, name), **options | our_options), workers)
        assert expected[0] and bool(expected[1]) == drops
        for documents, others in zip(found, expected, strict=True):
            assert documents == [d | {"metadata": pytest.approx(d["metadata"], abs=1e-4)} for d in others]

    return compare


@pytest.mark.parametrize(
    "options",
    [
        {"keep_labels": ("t1", 0.3)},
        {"keep_labels": [("t1", 0.3), ("t4", 0.4)], "newline_replacement": " ", "filter_mode": "PARAGRAPH"},
        {"remove_labels": ("t1", 0.3), "save_labels_in_metadata": False},
        {},
    ],
)
def test_the_classifier_decides_as_datatroves(compare, classifier_lossless, options):
    compare("FastTextClassifierFilter", {"model_url": "", **options}, {"model_url": classifier_lossless})


@pytest.mark.parametrize(
    "options",
    [
        {"language_threshold": 0.95},
        {"languages": ["t1", "t4"], "language_threshold": 0.3, "keep_top_pairs_threshold": 0.1},
        {"languages": "t1", "label_only": True},
    ],
)
def test_the_language_filter_decides_as_datatroves(compare, classifier_bin, options):
    compare("LanguageFilter", options, {"model": str(classifier_bin)}, drops="label_only" not in options)


def test_an_open_model_reaches_other_processes(compare, classifier_lossless):
    options = {"languages": "t1", "language_threshold": 0.3}
    compare("LanguageFilter", options, {"model": ftstore.open(classifier_lossless)}, workers=2)


def test_the_backends_model_comes_through_datatroves_cache(compare, classifier_bin, tmp_path, monkeypatch):
    monkeypatch.setattr("datatrove.utils.lid.FT176LID.MODEL_URL", "memory://lid.bin")
    monkeypatch.setattr("datatrove.io.cached_assets_path", lambda **_: tmp_path)
    pytest.importorskip("fsspec").filesystem("memory").pipe("lid.bin", classifier_bin.read_bytes())
    compare("LanguageFilter", {"language_threshold": 0.95}, {})
    assert next(tmp_path.glob("*lid.bin")).read_bytes() == classifier_bin.read_bytes()


def test_a_wrong_label_or_model_is_named(classifier_lossless, lee_lossless):
    with pytest.raises(ValueError, match="no label 'hq'"):
        _ = ours.FastTextClassifierFilter(classifier_lossless, remove_labels=("hq", 0.5)).model
    with pytest.raises(ftstore.OptionError, match="not a classifier"):
        _ = ours.FastTextClassifierFilter(lee_lossless).model


@pytest.mark.parametrize("wrong", ["t1x", "T1", "__label__t1", "t1_Latn"])
def test_a_label_that_the_model_lacks_is_refused_with_the_nearest(classifier_lossless, wrong):
    from datatrove.data import Document

    for step in (
        ours.LanguageFilter(["t4", wrong], model=classifier_lossless),
        ours.LanguageFilter(wrong, model=classifier_lossless, label_only=True),
        ours.FastTextClassifierFilter(classifier_lossless, keep_labels=(wrong, 0.5)),
        ours.FastTextClassifierFilter(classifier_lossless, remove_labels=[("t4", 0.5), (wrong, 0.5)]),
    ):
        for _ in range(2):
            with pytest.raises(ftstore.OptionError, match=f"no label '{wrong}'; the nearest are 't1'"):
                step.filter(Document("the fire", "1"))


def test_the_recipe_reads_what_the_command_wrote(tmp_path, monkeypatch, classifier_lossless, lee_sentences):
    monkeypatch.chdir(tmp_path)
    texts = [" ".join(story[:9]) for story in lee_sentences]
    Path("raw").mkdir()
    Path("raw/a.jsonl.gz").write_bytes(
        gzip.compress("\n".join(json.dumps({"text": t}) for t in texts).encode())
    )
    assert main(["predict", str(classifier_lossless), "raw", "-o", "crawl", "-c", "text", "--keep-all"]) == 0
    for name in ("lid.fts", "quality.fts"):
        shutil.copyfile(classifier_lossless, name)
    page = (Path(__file__).parents[2] / "docs" / "batch-jobs.md").read_text("utf-8")
    recipe = page.partition("\n## datatrove\n")[2].partition("```python")[2].partition("```")[0]
    recipe = recipe.replace('"en"', '"t1"').replace('"hq"', '"t1"').replace("tasks=2", "tasks=1")
    exec(recipe, {"__name__": "__main__"})
    found = gzip.decompress(Path("english/00000.jsonl.gz").read_bytes()).splitlines()
    scores = ftstore.open(classifier_lossless).predict_proba(texts, "__label__t1")
    assert [json.loads(line)["text"] for line in found] == list(compress(texts, scores > 0.65))
