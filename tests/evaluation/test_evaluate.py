import json
import subprocess
import sys

import fasttext
import numpy as np
import pytest
import token_samples
from gensim.models import KeyedVectors
from gensim.test.utils import datapath

import ftstore
from ftstore.cli import main


def keyed(words, rows):
    vectors = KeyedVectors(rows.shape[1])
    vectors.add_vectors(words, rows)
    return vectors


def test_a_lossless_model_is_its_source(lee_lossless, lee_bin):
    result = ftstore.evaluate(lee_lossless, lee_bin)
    assert list(result.cosines) == ["text", "vocabulary", "unseen"]
    assert min(found.worst_percentile for found in result.cosines.values()) > 0.999999
    assert result.neighbours["all"] > 0.999
    assert [score.name for score in result.scores] == ["WordSim353", "SimLex999", "analogies"]
    assert max(abs(bound) for score in result.scores for bound in score.change) < 1e-3


def test_cosines_and_overlap_of_known_damage(tmp_path):
    rng = np.random.default_rng(0)
    words, rows = [f"w{n}" for n in range(40)], rng.normal(size=(40, 8)).astype("f4")
    noisy = rows + rng.normal(size=rows.shape).astype("f4") / 2
    theirs, ours, kept = keyed(words, rows), keyed(words[:30], noisy[:30]), keyed(words[:30], rows[:30])
    result = ftstore.evaluate(ours, (words, rows, np.arange(40, 0, -1)), pairs=[])
    cosines = [ours.cosine_similarities(theirs[word], ours[[word]])[0] for word in words[:30]]
    assert result.cosines["vocabulary"] == pytest.approx((sum(cosines) / 40, 0, 40), abs=1e-6)
    assert result.cosines["text"].mean > result.cosines["vocabulary"].mean
    assert "unseen" not in result.cosines and not result.scores
    for name, truth in [("all", theirs), ("kept", kept)]:
        same = [dict(ours.most_similar(word)).keys() & dict(truth.most_similar(word)) for word in words[:30]]
        assert result.neighbours[name] == pytest.approx(sum(map(len, same)) / 400)


def test_a_corpus_supplies_the_text_and_real_unseen_words(lee_words_only, lee_bin, tmp_path):
    (tmp_path / "corpus.txt").write_text("fire fire fire firefightings\n" * 50)
    cosines = ftstore.evaluate(lee_words_only, lee_bin, corpus=tmp_path / "corpus.txt", pairs=[]).cosines
    assert cosines["text"].mean == pytest.approx(0.75, abs=0.02)
    assert cosines["corpus_unseen"] == (0, 0, 1)


def test_a_reduced_model_is_compared_through_its_basis(lee_bin, tmp_path):
    report = ftstore.build(lee_bin, tmp_path / "m.fts", dim=30, codec="float32")
    result = ftstore.evaluate(tmp_path / "m.fts", lee_bin, pairs=[])
    assert 0.85 < result.cosines["text"].mean < 1
    assert result.cosines["text"].mean == pytest.approx(report.cosines["text"], abs=0.002)
    assert result.cosines["text"].mean != report.cosines["text"]  # other samples


@pytest.mark.parametrize("name", ["wordsim353.tsv", "simlex999.txt"])
def test_spearman_and_coverage_are_gensims(lee_words_only, name):
    model = ftstore.open(lee_words_only)
    _, spearman, missing = model.to_gensim().evaluate_word_pairs(datapath(name))
    (score,) = ftstore.evaluate(model, pairs=datapath(name)).scores
    assert (score.model.value, score.coverage) == pytest.approx((spearman[0], 1 - missing / 100), abs=1e-3)
    assert score.model.low < score.model.value < score.model.high


def test_analogy_accuracy_is_gensims(tmp_path):
    rng = np.random.default_rng(0)
    stems, forms = rng.normal(size=(60, 1, 12)), rng.normal(size=(1, 20, 12))
    rows = (stems + forms + 0.4 * rng.normal(size=(60, 20, 12))).reshape(-1, 12)
    words = [f"s{stem}f{form}" for stem in range(60) for form in range(20)]
    # Capitalised twins lie close by: they must not count as rivals, and do count as answers.
    rows = np.vstack([rows, rows[::3] + 0.3 * rng.normal(size=(400, 12))]).astype("f4")
    vectors = keyed(words + [word.upper() for word in words[::3]], rows)
    picks = zip(*rng.integers(0, 30, (2, 400)), *rng.integers(0, 21, (2, 400)), strict=True)
    lines = [f"s{s}f{f} s{s}f{g} s{t}f{f} s{t}f{g}" for s, t, f, g in picks]
    (tmp_path / "questions.txt").write_text(": all\n" + "\n".join(lines))
    accuracy, sections = vectors.evaluate_word_analogies(str(tmp_path / "questions.txt"))
    (score,) = ftstore.evaluate(vectors, analogies=tmp_path / "questions.txt").scores
    assert 0.2 < accuracy < 0.9
    assert score.model.value == pytest.approx(accuracy)
    assert score.coverage == (len(sections[0]["correct"]) + len(sections[0]["incorrect"])) / 400 < 1


def test_a_token_model_answers_analogies_in_words(tmp_path):
    rows = {
        "<unk>": (0, 0, 1),
        "▁a": (1, 0, 0),
        "▁b": (1, 1, 0),
        "▁c": (0, 0, 1),
        "▁d": (0, 1, 1),
        "e": (0, 1, 1.1),
    }
    model = {"type": "WordLevel", "vocab": token_samples.numbered(rows), "unk_token": "<unk>"}
    spec = token_samples.spec_of(model, [], [token_samples.metaspace()])
    files = token_samples.model2vec_files(spec, embeddings=np.array(list(rows.values()), "f4"))
    ftstore.build(token_samples.write_folder(tmp_path / "in", files), tmp_path / "m.fts", codec="float32")
    (tmp_path / "questions.txt").write_text("a b c d\na b d a\n")
    (score,) = ftstore.evaluate(tmp_path / "m.fts", analogies=tmp_path / "questions.txt").scores
    assert (score.coverage, score.model.value) == (1, 0.5)


def test_yes_or_no_pairs_by_hand(tmp_path):
    source = (["a", "near", "middle", "far", "ёж"], np.array([[1, 0], [9, 1], [1, 1], [0, 1], [-1, 0]], "f4"))
    (tmp_path / "pairs.csv").write_text("A,near,1\na,middle,0\na,far,1\na,е\u0308ж,0\na,absent,1\n", "utf-8")
    scores = ftstore.evaluate(source, pairs=tmp_path / "pairs.csv").scores
    assert [(score.metric, score.model.value, score.coverage) for score in scores] == [
        ("2·AUC−1", pytest.approx(0.5), 0.8),
        ("average precision", pytest.approx((1 + 2 / 3) / 2), 0.8),
    ]


@pytest.mark.parametrize("options", [{}, {"k": 3, "threshold": 0.1}])
def test_precision_and_recall_are_fasttexts(
    classifier_lossless, classifier_bin, labelled_text, tmp_path, options
):
    lines = labelled_text.read_text().splitlines()[:900]
    lines = [f"{line} __label__t1" if "__t3" in line else line for line in lines]
    path = tmp_path / "test.txt"
    path.write_text("\n".join([*lines, "no label", "__label__other text", ""]))
    scored, *expected = fasttext.load_model(str(classifier_bin)).test(str(path), **options)
    result = ftstore.evaluate(classifier_lossless, classifier_bin, labelled=path, **options)
    assert [score.model.value for score in result.scores] == pytest.approx(expected)
    assert result.scores[0].coverage == scored / 902
    assert (result.agreement, result.agreement_texts) == (1, "902 lines of test.txt")


def test_agreement_of_a_pruned_classifier(classifier_bin, labelled_text, tmp_path):
    ftstore.build(classifier_bin, tmp_path / "m.fts", max_words=300, max_ngrams=100)
    texts = [line.split(" ", 1)[1] for line in labelled_text.read_text().splitlines()]
    ours, theirs = ftstore.fasttext.load_model(tmp_path / "m.fts"), fasttext.load_model(str(classifier_bin))
    same = np.mean(np.array(ours.predict(texts)[0]) == np.array(theirs.predict(texts)[0]))
    assert same < 0.99
    assert ftstore.evaluate(tmp_path / "m.fts", classifier_bin, labelled=labelled_text).agreement == same


def test_what_cannot_be_measured_is_refused(lee_words_only, classifier_lossless, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("zzzz qqqq\n")
    for model, options, cause in [
        (lee_words_only, {"corpus": text}, "name it with 'against'"),
        (lee_words_only, {"labelled": text}, "not one"),
        (lee_words_only, {"against": classifier_lossless}, "only one is a classifier"),
        (lee_words_only, {"against": (["fire"], np.ones((1, 3)))}, "dimension"),
        (lee_words_only, {"against": lee_words_only, "corpus": text}, "no word of this corpus"),
        (classifier_lossless, {"labelled": text}, "no line carries a label"),
    ]:
        with pytest.raises(ftstore.FtstoreError, match=cause):
            ftstore.evaluate(model, **options)


def test_command_prints_a_table_or_json(lee_small, lee_bin, capsys):
    arguments = ["eval", str(lee_small), "--against", str(lee_bin), "--pairs", datapath("wordsim353.tsv")]
    assert main([*arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert result["size"] == lee_small.stat().st_size
    assert main(arguments) == 0
    table = capsys.readouterr().out
    assert f"{result['cosines']['unseen']['worst_percentile']:.5f}" in table
    assert "{value:.3f} ({low:.3f}, {high:.3f})".format_map(result["scores"][0]["model"]) in table


def test_the_default_sets_do_not_import_gensim(lee_words_only):
    code = "import sys, ftstore; print(len(ftstore.evaluate(sys.argv[1]).scores), 'gensim' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, lee_words_only], text=True) == "3 False\n"


def test_without_gensim_a_comparison_goes_on(lee_lossless, lee_bin, monkeypatch):
    monkeypatch.setattr("ftstore.evaluation.datasets.find_spec", lambda name: None)
    with pytest.raises(ftstore.MissingExtraError, match="gensim"):
        ftstore.evaluate(lee_lossless)
    with pytest.warns(UserWarning, match="gensim.*comparing with the source only"):
        result = ftstore.evaluate(lee_lossless, lee_bin)
    assert not result.scores
    assert result.cosines["text"].mean == pytest.approx(1)
