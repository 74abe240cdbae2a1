"""Lookups, texts and predictions take their fast paths. Other tests check that those change no answer."""

import numpy as np
import pytest
import token_samples as samples
from fasttext_files import random_rows, train_classifier
from numpy.testing import assert_allclose
from shortcuts import shortcuts_of

import ftstore
from ftstore.format import assemble
from ftstore.format.contents import Contents, Part, Table, Tier
from ftstore.model import inner
from ftstore.sources.subwords import compiling, library

pytestmark = pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")


def built(source, target, **options):
    ftstore.build(source, target, **options)
    return ftstore.open(target)


def shortcuts_of_embedding(model, text, **options):
    return shortcuts_of(model, lambda: model.embed(text, **options))


def shortcuts_of_predicting(model, text="the fire spread"):
    return shortcuts_of(model, lambda: model.predict(text))


def token_model(name):
    spec = (samples.specs() | samples.byte_specs())[name]
    tokens, tokenizer = compiling.compile_tokenizer(spec, library.Original(spec))
    table = assemble.dense_table(random_rows(len(tokens), 4))
    vocabulary, _ = assemble.vocabulary(assemble.pack(tokens))
    return ftstore.Model.over(Contents(4, vocabulary, table, subwords=tokenizer))


@pytest.fixture(scope="module")
def classifier(labelled_text, tmp_path_factory):
    """A .bin with character n-grams, and beside it a pruned .ftz."""
    path = tmp_path_factory.mktemp("fast") / "m.bin"
    model = train_classifier(labelled_text, path, dim=64, minn=3, maxn=4, bucket=2000, minCount=30, epoch=1)
    model.quantize(cutoff=900)
    model.save_model(str(path.with_suffix(".ftz")))
    return path


@pytest.mark.parametrize("word", ["the", "qzxv"], ids=["stored", "composed"])
def test_a_long_text_decodes_a_repeated_word_once(classifier, word):
    model = ftstore.open(classifier)
    words_only = ftstore.Model.over(inner(model).contents._replace(classifier=None))
    assert (word in words_only) == (word == "the")
    assert "BY_KEPT_ROW" in shortcuts_of_embedding(words_only, f"{word} " * 3000)
    assert "BY_KEPT_ROW" not in shortcuts_of_embedding(words_only, f"{word} " * 3)


def test_a_list_composes_a_repeated_word_once(classifier):
    model = ftstore.open(classifier)
    assert "BY_EARLIER_MENTION" in shortcuts_of(model, lambda: model[["the", "qzxv", "the", "qzxv"]])
    assert "BY_EARLIER_MENTION" not in shortcuts_of(model, lambda: model[["qzxv", "the", "vxzq"]])


def test_a_row_of_bytes_is_written_in_one_pass(tmp_path):
    rows = random_rows(3, 70)
    model = built((["a", "b", "c"], rows), tmp_path / "m.fts", codec="int8")
    assert "BY_ONE_PASS" in shortcuts_of(model, lambda: model["b"])
    assert_allclose(model[["a", "b", "c"]], rows, atol=np.abs(rows).max() / 127)


def test_cells_and_a_fine_part_are_added_in_one_pass():
    cells = np.random.default_rng(0).integers(-127, 128, (256, 16), np.int8)
    fine, gain = random_rows(2, 16), np.full(16, 0.01, np.float32)
    coarse = Part(np.array([[3], [5]], np.uint8), gain=gain, codebook=cells.ravel(), subspaces=((1, 16),))
    table = Table((Tier(2, (coarse, Part(fine, gain=gain))),))
    model = ftstore.Model.over(Contents(16, assemble.vocabulary(assemble.pack(["a", "b"]))[0], table))
    assert shortcuts_of(model, lambda: model["b"]) == {"BY_SUMMED_CELLS", "BY_ONE_PASS"}
    assert_allclose(model["b"], gain * (cells[5] + fine[1]), atol=1e-6)


@pytest.mark.parametrize("name", ["bert", "xlm-r", "roberta"])
def test_a_token_model_remembers_words_from_call_to_call(name):
    model = token_model(name)
    assert "BY_WORD_MEMO" not in shortcuts_of_embedding(model, "king")
    assert "BY_WORD_MEMO" in shortcuts_of_embedding(model, "king")


@pytest.mark.parametrize("name", ["llama", "roberta"])
def test_a_word_that_is_one_token_is_not_merged(name):
    assert "BY_WHOLE_TOKEN" in shortcuts_of_embedding(token_model(name), samples.CORPUS)


def test_a_text_in_nfc_is_not_normalised():
    model = token_model("qwen 2")
    assert "BY_SETTLED_TEXT" in shortcuts_of_embedding(model, "caf\xe9")
    assert "BY_SETTLED_TEXT" not in shortcuts_of_embedding(model, "cafe\u0301")


def test_ascii_skips_the_steps_that_cannot_change_it():
    assert "BY_SKIPPED_STEP" in shortcuts_of_embedding(token_model("bert, cased"), "the king")


@pytest.mark.parametrize("name", ["minilm", "minilm, distilled"])
def test_short_texts_are_segmented_together(name):
    assert "BY_BLOCK_OF_TEXTS" in shortcuts_of_embedding(token_model(name), ["the king", "déjà vu"])
    assert "BY_BLOCK_OF_TEXTS" not in shortcuts_of_embedding(token_model(name), ["the king"])
    assert "BY_BLOCK_OF_TEXTS" in shortcuts_of_embedding(token_model(name), "the king " * 30)


def test_a_classifier_remembers_tokens_from_call_to_call(classifier):
    model = ftstore.open(classifier)
    assert "BY_TOKEN_MEMO" not in shortcuts_of_predicting(model)
    assert "BY_TOKEN_MEMO" in shortcuts_of_predicting(model)


def test_labels_are_scored_four_at_a_time(classifier):
    assert "BY_FOUR_LABELS" in shortcuts_of_predicting(ftstore.open(classifier))


@pytest.mark.parametrize("shortcut", ["BY_PRESENCE", "BY_PAIR_SUMS"])
def test_a_pruned_ftz_has_its_own_loops(classifier, shortcut):
    assert shortcut in shortcuts_of_predicting(ftstore.open(classifier.with_suffix(".ftz")), samples.CORPUS)


@pytest.mark.parametrize("shortcut", ["BY_LABEL_SCORES", "BY_NARROW_ROWS", "BY_WORD_LENGTH"])
def test_few_labels_are_predicted_from_their_scores(classifier, tmp_path, shortcut):
    assert shortcut in shortcuts_of_predicting(built(classifier, tmp_path / "m.fts"), "the qzxv")


def test_rows_of_bytes_are_added_together(classifier, tmp_path):
    model = built(classifier, tmp_path / "m.fts", codec="int8")
    assert "BY_BYTE_ROWS" in shortcuts_of_embedding(model, "the qzxv")
