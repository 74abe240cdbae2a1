"""What a build stores for semantic pooling, and how that pooling changes its plan."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from fasttext_files import clustered_rows, cosines, counted
from numpy.testing import assert_array_equal

import ftstore
from ftstore.cli import main
from ftstore.fasttext import load_model
from ftstore.format import writer
from ftstore.model import inner

pytestmark = pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")
GOLDEN = Path(__file__).parents[1] / "golden"
TEXTS = ["The fire spread, police said.", "cricket in the rain"]


def built(path, source, **options):
    ftstore.build(source, path, **options)
    return ftstore.open(path)


def test_the_option_sets_the_default_and_a_rebuild_keeps_it(tmp_path, lee_bin, lee_lossless):
    model, plain = (
        built(tmp_path / "a.fts", lee_bin, codec="float32", pooling="semantic"),
        ftstore.open(lee_lossless),
    )
    assert (model.info()["pooling"], plain.info()["pooling"]) == ("semantic", "mean")
    assert_array_equal(model.embed(TEXTS), plain.embed(TEXTS, pooling="semantic"))
    assert_array_equal(model.embed(TEXTS, pooling="mean"), plain.embed(TEXTS))
    assert_array_equal(load_model(model.path).get_sentence_vector(TEXTS[0]), plain.embed(TEXTS[0]))
    assert built(tmp_path / "b.fts", model, codec="int8").info()["pooling"] == "semantic"
    assert built(tmp_path / "c.fts", model, codec="int8", pooling="mean").info()["pooling"] == "mean"


def test_a_size_leaves_it_out_past_two_per_cent_unless_it_is_asked_for(tmp_path, lee_words_only):
    contents = inner(ftstore.open(lee_words_only)).contents
    cost = writer.file_size(contents) - writer.file_size(contents._replace(semantic=None))
    for size, pooling, stored in [
        (50 * cost, None, True),
        (50 * cost - 1, None, False),
        (4 * cost, "semantic", True),
    ]:
        info = built(tmp_path / "a.fts", lee_words_only, size=size, pooling=pooling).info()
        assert info["semantic"] == stored and info["size"] <= size


def test_the_smallest_size_that_is_named_works(tmp_path):
    source = [f"{number:04}" for number in range(9000)], clustered_rows(9000, 4)
    options = {"codec": "float32", "min_words": "all"}
    with pytest.raises(ftstore.OptionError) as caught:
        ftstore.build(source, tmp_path / "a.fts", size=1000, **options)
    size = int(re.search(r"works is (\d+)", str(caught.value))[1])
    assert not built(tmp_path / "a.fts", source, size=size, **options).info()["semantic"]
    assert built(tmp_path / "a.fts", source, size=size * 1.02, **options).info()["semantic"]


@pytest.mark.parametrize("name", ["float32", "float16", "pq", "tiers", "ftz", "places", "basis"])
def test_an_older_file_names_a_command_that_adds_it_and_keeps_its_vectors(tmp_path, monkeypatch, name):
    old = ftstore.open(GOLDEN / f"{name}.fts")
    with pytest.raises(ftstore.OptionError) as caught:
        old.embed("house", pooling="semantic")
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(str(caught.value).split("`")[1])[1:]) == 0
    new, words = ftstore.open("NEW.fts"), list(old)
    assert np.linalg.norm(new.embed("house", pooling="semantic")) == pytest.approx(1)
    for each in (
        new,
        built("other.fts", old, pooling="semantic", codec="float32" if name == "float32" else None),
    ):
        assert list(each) == words
        assert_array_equal(each[words], old[words])
        assert_array_equal(each.embed(TEXTS, pooling="mean"), old.embed(TEXTS))


def test_a_corpus_says_which_words_are_common_and_a_rebuild_remembers(tmp_path, lee_bin, lee_sentences):
    def pull(model):
        """How far a word that the model never saw draws a text to itself."""
        both, alone = model.embed(["acmecorp cricket", "acmecorp"], pooling="semantic")
        return both @ alone - model.embed("cricket", pooling="semantic") @ alone

    corpus = tmp_path / "corpus.txt"
    corpus.write_text("".join(f"acmecorp {' '.join(story[:10])}\n" for story in lee_sentences))
    model = built(tmp_path / "a.fts", lee_bin, codec="float32", corpus=corpus)
    assert pull(model) < 0.2 < pull(ftstore.open(lee_bin))
    assert pull(built(tmp_path / "b.fts", model, codec="float16")) == pytest.approx(pull(model), abs=0.01)
    assert pull(built(tmp_path / "c.fts", model, codec="float16", dim=40)) < 0.2


def test_a_tiny_corpus_changes_little(tmp_path, lee_bin, lee_sentences):
    (tmp_path / "corpus.txt").write_text(" ".join(lee_sentences[0][:30]))
    models = (
        built(tmp_path / "a.fts", lee_bin, codec="float32", corpus=tmp_path / "corpus.txt"),
        ftstore.open(lee_bin),
    )
    assert cosines(*(model.embed(lee_sentences[:20], pooling="semantic") for model in models)).min() > 0.99


def test_a_subset_of_the_words_shares_the_sources_space(tmp_path, lee_bin):
    (tmp_path / "words.txt").write_text("the\nfire\npolice\n")
    models = (
        built(tmp_path / "a.fts", lee_bin, vocab=tmp_path / "words.txt", codec="float32"),
        ftstore.open(lee_bin),
    )
    assert_array_equal(*(model.embed("the fire police", pooling="semantic") for model in models))


def test_fewer_dimensions_get_a_space_of_their_own(tmp_path, lee_lossless, lee_sentences):
    models = built(tmp_path / "a.fts", lee_lossless, dim=40, codec="float32"), ftstore.open(lee_lossless)
    short, full = (model.embed(lee_sentences, pooling="semantic") for model in models)
    assert short.shape == (300, 40)
    assert np.corrcoef((short @ short.T).ravel(), (full @ full.T).ravel())[0, 1] > 0.9


def test_codes_planned_for_it_keep_its_vectors_better(tmp_path):
    """Function words get fewer bytes, and the words that texts are about get more."""
    words, rows, counts = counted(clustered_rows(20_000, 24) * np.linspace(0.1, 2, 24, dtype="f4"))
    source = built(tmp_path / "source.fts", (words, rows, counts), codec="float32")
    shares = 1 / (np.arange(len(words)) + 2.7)
    texts = np.random.default_rng(0).choice(words, (2000, 8), p=shares / shares.sum()).tolist()
    planned = built(tmp_path / "a.fts", source, size="560KB", pooling="semantic")
    room = writer.file_size(inner(planned).contents._replace(semantic=None))
    plain = inner(built(tmp_path / "b.fts", source, size=room)).contents._replace(
        semantic=inner(source).semantic()
    )
    truth = source.embed(texts, pooling="semantic")
    ours, theirs = (
        1 - (model.embed(texts, pooling="semantic") * truth).sum(axis=1).mean()
        for model in (planned, ftstore.Model.over(plain))
    )
    assert ours < 0.9 * theirs


def test_a_floret_table_is_centred_and_weighed_without_any_words(tmp_path):
    lines = [f"{at} {' '.join(map(str, row))}" for at, row in enumerate(clustered_rows(400, 32) + 1)]
    (tmp_path / "table.floret").write_text("\n".join(["400 32 3 4 2 7 < >", *lines, ""]))
    model = built(tmp_path / "a.fts", tmp_path / "table.floret", codec="float32")
    assert model.similarity("firefighters", "cricket") > 0.5
    both, rare, other = model.embed(["a firefighters", "firefighters", "cricket"], pooling="semantic")
    assert both @ rare > 0.8 and abs(rare @ other) < 0.5


def test_a_classifier_without_vectors_says_so(tmp_path, classifier_bin):
    with pytest.raises(ftstore.OptionError, match="predict_only"):
        built(tmp_path / "a.fts", classifier_bin, predict_only=True).embed("fire", pooling="semantic")
