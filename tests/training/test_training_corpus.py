import tracemalloc
from collections import Counter
from itertools import chain
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ftstore.io.scratch import Scratch
from ftstore.kernels import building
from ftstore.model.rules import tokenize
from ftstore.training.corpus import read_corpus
from ftstore.training.texts import Texts


def read(folder, text, tokenizer=None, lower=False, min_count=1):
    (folder / "corpus.txt").write_bytes(text.encode())
    return read_corpus(Texts(folder / "corpus.txt"), tokenizer, lower, min_count, Scratch(folder))


def counts_of(corpus):
    return dict(zip(map(bytes.decode, corpus.words.each()), corpus.counts.tolist(), strict=True))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    words=st.lists(st.text("aBΣİe\u0301ﬁ²1.,'-\xa0。中\u200b\n\t", max_size=6), max_size=40),
    tokenizer=st.sampled_from(["whitespace", "words", "auto"]),
    lower=st.booleans(),
)
def test_tokens_are_the_tokenizers_wherever_the_blocks_end(tmp_path_factory, words, tokenizer, lower):
    text = " ".join(["x", "y", *words])
    with patch("ftstore.training.texts.BLOCK_CHARACTERS", 9):
        corpus = read(tmp_path_factory.mktemp("corpus"), text, tokenizer, lower)
    lines = [line for line in tokenize(text.split("\n"), tokenizer, lower) if line]
    spelled = dict(zip(corpus.numbers.tolist(), counts_of(corpus), strict=True)) | {0: "\n"}
    assert [spelled[n] for n in corpus.tokens] == [token for line in lines for token in [*line, "\n"]]
    assert list(counts_of(corpus).items()) == Counter(chain(*lines)).most_common()


@pytest.mark.parametrize("tokenizer", ["words", "jieba"])
def test_a_line_without_spaces_is_cut_after_a_mark(tmp_path, monkeypatch, tokenizer):
    if tokenizer == "jieba":
        pytest.importorskip("jieba")
    monkeypatch.setattr("ftstore.training.texts.BLOCK_CHARACTERS", 23)
    text = "我们喜欢北京，他们学习自然语言。" * 50
    assert counts_of(read(tmp_path, text, tokenizer)) == Counter(tokenize([text], tokenizer)[0])


@pytest.mark.parametrize("middle", ["some more words ", "blob"], ids=["one line", "one token"])
def test_memory_does_not_grow_with_a_line(tmp_path, middle):
    (tmp_path / "corpus.txt").write_text("a b a b " + middle * (20_000_000 // len(middle)) + " a b")
    tracemalloc.start()
    try:
        corpus = read_corpus(Texts(tmp_path / "corpus.txt"), None, False, 2, Scratch(tmp_path))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6_000_000
    assert counts_of(corpus) == {"a": 3, "b": 3} | (
        {} if middle == "blob" else dict.fromkeys(middle.split(), 1_250_000)
    )


def test_many_different_tokens_keep_their_counts(tmp_path):
    tokens = [f"w{n}" for n in np.random.default_rng(0).zipf(1.1, 100_000)]
    expected = {word: count for word, count in Counter(tokens).items() if count >= 2}
    assert counts_of(read(tmp_path, " ".join(tokens), min_count=2)) == expected


@pytest.mark.parametrize("weights", [[1, 1], [5, 5, 5], [1e9, 1, 1], np.arange(1, 3000) ** -0.75], ids=len)
def test_noise_words_are_drawn_by_their_weights(weights):
    weights = np.array(weights, float)
    table = building.alias_table(weights)
    own = table[:, 0] / 2**32
    chances = (own + np.bincount(table[:, 1], 1 - own, len(table))) / len(table)
    np.testing.assert_allclose(chances, weights / weights.sum(), atol=1e-9)
