"""Each call is made on the adapter and on gensim, for a model with n-grams and for one without."""

import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.test.utils import datapath
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ftstore

WORDS = ["government", "police", "fire", "water", "israeli"]
UNSEEN = "firefightings"


@pytest.fixture(scope="module", params=["n-grams", "in place", "words only"])
def pair(request, lee_gensim, lee_bin, lee_lossless, lee_words_only):
    if request.param != "words only":
        return ftstore.gensim.load(lee_bin if request.param == "in place" else lee_lossless), lee_gensim
    plain = KeyedVectors(lee_gensim.vector_size)
    plain.add_vectors(lee_gensim.index_to_key, lee_gensim.vectors)
    return ftstore.gensim.load(lee_words_only), plain


def outcome(call, vectors):
    try:
        return call(vectors)
    except (KeyError, ValueError, ZeroDivisionError) as error:
        return next(kind for kind in (KeyError, ValueError, ZeroDivisionError) if isinstance(error, kind))


def assert_same(ours, theirs):
    if isinstance(theirs, np.ndarray):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert_allclose(ours, theirs, atol=3e-6)
    elif (
        isinstance(theirs, list) and theirs and isinstance(theirs[0], tuple) and isinstance(theirs[0][0], str)
    ):
        # Words whose scores are tied to within rounding may swap, or give way at the end of the list.
        assert_same([score for _, score in ours], [score for _, score in theirs])
        assert_same([score for _, score in ours], [dict(theirs).get(word, theirs[-1][1]) for word, _ in ours])
    elif isinstance(theirs, list | tuple):
        assert (type(ours), len(ours)) == (type(theirs), len(theirs))
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other)
    elif isinstance(theirs, float | np.floating):
        assert ours == pytest.approx(theirs, abs=3e-6)
    else:
        assert ours == theirs


class Indexer:
    def most_similar(self, vector, topn):
        return [vector, topn]


def parts(kv):
    return [type(kv), kv.index_to_key, kv.key_to_index, kv.vectors, kv.next_index]


CALLS = {
    "norms": lambda kv: [kv.fill_norms(), kv.norms / 10, kv.get_normed_vectors()],
    "deprecated names": lambda kv: [kv.word_vec("fire"), kv.init_sims(), kv.words_closer_than("the", "the")],
    "cosine_similarities": lambda kv: type(kv).cosine_similarities(kv["fire"], kv[WORDS]),
    "relative": lambda kv: kv.relative_cosine_similarity("fire", "water", topn=4),
    "relative to nothing": lambda kv: kv.relative_cosine_similarity("fire", "water", topn=0),
    "for all": lambda kv: parts(kv.vectors_for_all([UNSEEN, *WORDS, "fire"])),
    "for all stored": lambda kv: parts(kv.vectors_for_all(iter([UNSEEN, *WORDS]), allow_inference=False)),
    "for none": lambda kv: parts(kv.vectors_for_all([])),
    "word pairs": lambda kv: [
        round(float(x), 3) for x in np.hstack(kv.evaluate_word_pairs(datapath("wordsim353.tsv")))
    ],
    "analogies": lambda kv: kv.evaluate_word_analogies(datapath("questions-words.txt"), 900),
    "word": lambda kv: kv["fire"],
    "unseen word": lambda kv: kv[UNSEEN],
    "words": lambda kv: kv[WORDS],
    "words with an unseen one": lambda kv: kv[[*WORDS, UNSEEN]],
    "in": lambda kv: ["fire" in kv, UNSEEN in kv, 3 in kv, 10**6 in kv],
    "sizes": lambda kv: [len(kv), kv.vector_size, len(kv.index_to_key), len(kv.key_to_index)],
    "vectors": lambda kv: kv.vectors,
    "get_vector": lambda kv: [kv.get_vector("fire"), kv.get_vector("fire", norm=True)],
    "get_vector unseen": lambda kv: kv.get_vector(UNSEEN, norm=True),
    "get_index": lambda kv: [kv.get_index("fire"), kv.get_index(7), kv.get_index(UNSEEN, -1)],
    "get_index unseen": lambda kv: kv.get_index(UNSEEN),
    "has_index_for": lambda kv: [kv.has_index_for(key) for key in ("fire", UNSEEN, 0, -1, 10**6, None)],
    "copies": lambda kv: [["a"] + kv.index_to_key, kv.index_to_key + ["a"], kv.key_to_index.copy()],  # noqa: RUF005
    "index_to_key": lambda kv: [
        kv.index_to_key[at] for at in (0, -1, slice(5), slice(-3, None), slice(9, 2, -2))
    ],
    "index_to_key whole": lambda kv: [list(kv.index_to_key), kv.index_to_key.index("fire")],
    "index_to_key.index unseen": lambda kv: kv.index_to_key.index(UNSEEN),
    "key_to_index": lambda kv: [
        dict(kv.key_to_index),
        kv.key_to_index.get(UNSEEN),
        UNSEEN in kv.key_to_index,
    ],
    "key_to_index unseen": lambda kv: kv.key_to_index[UNSEEN],
    "mean": lambda kv: kv.get_mean_vector([*WORDS, UNSEEN]),
    "mean of raw": lambda kv: kv.get_mean_vector(WORDS, pre_normalize=False, post_normalize=True),
    "mean weighted": lambda kv: kv.get_mean_vector([UNSEEN, "fire", "water"], [3, -1, 0.5]),
    "mean with a vector": lambda kv: kv.get_mean_vector(["fire", 4 * kv["water"]]),
    "mean of a matrix": lambda kv: kv.get_mean_vector(kv[WORDS]),
    "mean with an empty word": lambda kv: kv.get_mean_vector(["fire", ""]),
    "mean of unseen": lambda kv: kv.get_mean_vector([UNSEEN]),
    "mean strict": lambda kv: kv.get_mean_vector(["fire", UNSEEN], ignore_missing=False),
    "mean of nothing": lambda kv: kv.get_mean_vector([]),
    "mean with too few weights": lambda kv: kv.get_mean_vector(WORDS, [1, 2]),
    "similarity": lambda kv: [kv.similarity("fire", "water"), kv.distance(w1="fire", w2="water")],
    "similarity unseen": lambda kv: kv.similarity("fire", UNSEEN),
    "n_similarity": lambda kv: kv.n_similarity(WORDS[:2], [*WORDS[2:], UNSEEN]),
    "n_similarity of nothing": lambda kv: kv.n_similarity([], WORDS),
    "distances": lambda kv: [
        kv.distances("fire"),
        kv.distances("fire", WORDS),
        kv.distances("fire", 3 * WORDS),
    ],
    "distances of a vector": lambda kv: [kv.distances(3 * kv["fire"]), kv.distances(3 * kv["fire"], WORDS)],
    "distances unseen": lambda kv: kv.distances(UNSEEN, WORDS),
    "most_similar": lambda kv: kv.most_similar(["police", ("fire", 0.5)], ["water"], 5),
    "most_similar clipped": lambda kv: kv.most_similar("fire", clip_start=100, clip_end=400),
    "most_similar every score": lambda kv: kv.most_similar("fire", topn=None, restrict_vocab=50),
    "most_similar indexer": lambda kv: kv.most_similar(WORDS, topn=3, indexer=Indexer()),
    "most_similar of nothing": lambda kv: kv.most_similar([]),
    "similar_by_word": lambda kv: kv.similar_by_word("fire", 4, 500),
    "similar_by_word unseen": lambda kv: kv.similar_by_word(UNSEEN),
    "similar_by_vector": lambda kv: kv.similar_by_vector(kv["fire"] - kv["water"] + kv["police"], topn=4),
    "cosmul": lambda kv: kv.most_similar_cosmul(["police", "fire"], ["water"]),
    "cosmul of one word": lambda kv: kv.most_similar_cosmul("police", topn=3),
    "cosmul with a vector": lambda kv: kv.most_similar_cosmul(["police", kv["fire"] / 4], "water", 3),
    "cosmul every score": lambda kv: kv.most_similar_cosmul(["police", "fire"], ["water"], None),
    "cosmul unseen": lambda kv: kv.most_similar_cosmul(["police", UNSEEN]),
    "cosmul of nothing": lambda kv: kv.most_similar_cosmul(negative=["fire"]),
    "cosmul of none": lambda kv: kv.most_similar_cosmul("fire", topn=0),
    "to_given": lambda kv: kv.most_similar_to_given("fire", ["police", "water", "israeli"]),
    "to_given unseen": lambda kv: kv.most_similar_to_given("fire", ["police", UNSEEN]),
    "doesnt_match": lambda kv: kv.doesnt_match([*WORDS, UNSEEN]),
    "doesnt_match of nothing": lambda kv: kv.doesnt_match([]),
    "rank_by_centrality": lambda kv: kv.rank_by_centrality(WORDS, use_norm=False),
    "rank of itself": lambda kv: [kv.rank("fire", "fire"), kv.closer_than("fire", "fire")],
    "rank unseen": lambda kv: kv.rank("fire", UNSEEN),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", CALLS)
def test_answers_as_gensim_does(pair, name):
    assert_same(*(outcome(CALLS[name], vectors) for vectors in pair))


@given(first=st.integers(0, 3000), place=st.integers(0, 30) | st.integers(0, 3000))
def test_rank_and_closer_than_near_and_far(pair, first, place):
    ours, theirs = pair
    word, distances = theirs.index_to_key[first], theirs.distances(theirs.index_to_key[first])
    at = np.argsort(distances)[place]
    other = theirs.index_to_key[at]
    tied = {theirs.index_to_key[i] for i in np.flatnonzero(abs(distances - distances[at]) < 1e-6)} - {other}
    closer = ours.closer_than(word, other)
    assert [w for w in closer if w not in tied] == [
        w for w in theirs.closer_than(word, other) if w not in tied
    ]
    assert ours.rank(word, other) == len(closer) + 1


def test_an_index_is_a_key(pair):
    ours, theirs = pair
    words = theirs.index_to_key
    assert_same(ours[np.int64(3)], theirs[words[3]])
    assert_same(ours[[3, "fire"]], theirs[[words[3], "fire"]])
    assert_same(ours.similarity(3, 4), theirs.similarity(words[3], words[4]))
    assert_same(ours.get_mean_vector([3, 4]), theirs.get_mean_vector(words[3:5]))
    with pytest.raises(KeyError):
        ours[len(words)]


def test_sentence_vector_takes_tokens_or_a_string(lee_lossless, lee_gensim):
    ours, expected = ftstore.gensim.load(lee_lossless), lee_gensim.get_sentence_vector([*WORDS, UNSEEN])
    assert_same(ours.get_sentence_vector([*WORDS, UNSEEN]), expected)
    assert_same(ours.get_sentence_vector(" ".join([*WORDS, UNSEEN])), expected)


def test_counts(lee_lossless, lee_gensim):
    ours = ftstore.gensim.load(lee_lossless)
    assert ours.get_vecattr("fire", "count") == lee_gensim.get_vecattr("fire", "count")
    with pytest.raises(KeyError):
        ours.get_vecattr("fire", "colour")


def test_cosmul_keeps_to_restrict_vocab(pair):
    ours, theirs = pair
    scores = theirs.most_similar_cosmul(["police", "fire"], ["water"], None)[:30]
    expected = [theirs.index_to_key[i] for i in np.argsort(-scores)]
    found = ours.most_similar_cosmul(["police", "fire"], ["water"], 100, restrict_vocab=30)
    assert [word for word, _ in found] == [word for word in expected if word not in WORDS]


def test_zero_vectors_give_no_nan(tmp_path):
    ftstore.build(
        (["a", "b", "zero"], np.array([[1, 0], [1, 1], [0, 0]], "f4")), tmp_path / "m.fts", codec="float32"
    )
    kv = ftstore.gensim.load(tmp_path / "m.fts")
    assert kv.get_vector("zero", norm=True).tolist() == [0, 0]
    assert kv.distances("zero").tolist() == [1, 1, 1]
    assert kv.get_mean_vector(["a", "zero"]).tolist() == [0.5, 0]
    assert (kv.n_similarity(["a"], ["zero"]), kv.rank("a", "zero")) == (0, 2)
    assert kv.most_similar_cosmul(["a", "zero"]) == [("b", pytest.approx((1 + 0.5**0.5) / 4, abs=1e-5))]


def test_pickles_small_and_closes_with_its_model(lee_lossless):
    kv = ftstore.gensim.load(lee_lossless)
    assert kv.vectors.nbytes > 100_000
    data = pickle.dumps((kv, kv.index_to_key, kv.key_to_index))
    copy, keys, indexes = pickle.loads(data)
    assert len(data) < 1000
    assert_same(copy.wv["fire"], kv["fire"])
    assert keys == kv.index_to_key and indexes["fire"] == kv.get_index("fire")
    kv.model.close()
    with pytest.raises(ftstore.ClosedError):
        kv["fire"]


def test_ngram_attributes_and_counts(lee_lossless, lee_gensim, lee_words_only):
    ours = ftstore.gensim.load(lee_lossless)
    for name in ("min_n", "max_n", "bucket", "compatible_hash", "vectors_ngrams"):
        assert_same(getattr(ours, name), getattr(lee_gensim, name))
        assert not hasattr(ftstore.gensim.load(lee_words_only), name)
    assert_same(ours.expandos["count"], lee_gensim.expandos["count"])
    copies = [kv.vectors_for_all(WORDS, copy_vecattrs=True) for kv in (ours, lee_gensim)]
    assert_same(*(copy.expandos["count"] for copy in copies))
    assert_same(ours.get_vector(word=UNSEEN, norm=True), lee_gensim.get_vector(word=UNSEEN, norm=True))
    assert_same(ours.get_vector(key="fire"), lee_gensim["fire"])


def test_wmdistance_poses_gensims_problem(pair, monkeypatch):
    monkeypatch.setitem(sys.modules, "ot", SimpleNamespace(emd2=lambda a, b, costs: float(a @ costs @ b)))
    assert_same(*(kv.wmdistance([*WORDS[:3], "fire"], [*WORDS[2:], UNSEEN]) for kv in pair))


def test_loads_and_saves_by_gensims_calls(lee_lossless, lee_gensim, tmp_path):
    adapter, path = ftstore.gensim.KeyedVectors, tmp_path / "vectors"
    adapter.load(lee_lossless, mmap="r").save_word2vec_format(path, binary=True)
    theirs = KeyedVectors.load_word2vec_format(path, binary=True)
    assert_same(theirs.vectors, lee_gensim.vectors)
    for ours in (adapter.load_word2vec_format(path, binary=True), adapter(path)):
        assert ours.index_to_key == theirs.index_to_key and (ours.vectors == theirs.vectors).all()
    for options in ({"limit": 5}, {"encoding": "latin1"}, {"datatype": np.float16}, {"fvocab": path}):
        with pytest.raises(ftstore.OptionError):
            adapter.load_word2vec_format(path, binary=True, **options)
    with pytest.raises(ftstore.OptionError, match="read-only"):
        ours.init_sims(replace=True)
    with pytest.raises(TypeError, match="a path"):
        adapter(300)


@pytest.mark.parametrize(
    "keys", [["fire", None], [float("nan"), "fire"], [0, 10**9], [-1, "fire", 2]], ids=str
)
def test_a_mean_skips_what_is_no_key(lee_words_only, lee_gensim, keys):
    theirs = KeyedVectors(lee_gensim.vector_size)
    theirs.add_vectors(lee_gensim.index_to_key, lee_gensim.vectors)
    ours = ftstore.gensim.load(lee_words_only)
    assert_same(ours.get_mean_vector(keys), theirs.get_mean_vector(keys))
    with pytest.raises(KeyError):
        ours.get_mean_vector(keys, ignore_missing=False)
    with pytest.raises(TypeError):
        ours.get_mean_vector([keys])


@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_no_cosine_depends_on_the_scale(tmp_path, scale):
    words, rows = [f"w{number}" for number in range(50)], np.random.default_rng(0).normal(size=(50, 20))
    (tmp_path / "pairs.tsv").write_text("".join(f"w{n}\tw{n + 1}\t{n}\n" for n in range(40)))
    results = []
    for factor in (1, scale):
        ftstore.build((words, rows * factor), path := tmp_path / f"{factor}.fts", codec="float32")
        kv = ftstore.gensim.load(path)
        (score,) = ftstore.evaluate(path, pairs=tmp_path / "pairs.tsv").scores
        results.append(
            [
                kv.n_similarity(["w1", "w3"], ["w2"]),
                *kv.most_similar_cosmul("w1", "w2", topn=None)[3:],
                *kv.get_mean_vector(words),
                *kv.distances("w1", words),
                *kv.norms / factor,
                score.model.value,
            ]
        )
    assert_allclose(*results, rtol=1e-4, atol=1e-6)
