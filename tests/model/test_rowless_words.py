"""A word without a row must behave as it would with its composed vector stored as float32."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shortcuts import shortcuts_of

import ftstore
from ftstore.builder import appending
from ftstore.builder.candidates import Workspace
from ftstore.builder.rowless import Spellings, Spelt, with_rowless, words_with_rows
from ftstore.format import assemble, writer
from ftstore.format.contents import Contents, Floret, Ngrams
from ftstore.io.scratch import Scratch
from ftstore.kernels import building
from ftstore.model import Model, inner

DIM, BUCKETS = 24, 3000
PLAIN = {"minn": 3, "maxn": 5}
HASHINGS = {
    "plain": PLAIN,
    "single letters": {"minn": 1, "maxn": 3},
    "long": {"minn": 2, "maxn": 20},
    "folded": {**PLAIN, "buckets": 100_000, "fold": BUCKETS},
    "floret": {**PLAIN, "floret": Floret(2, 7, "<", ">")},
}
ODD = [
    b"new york",
    b"a\xff",
    b"\x80\x80\x80\x80\x80x",
    b"nul\0",
    b"x" * 240,
    "東京".encode(),
    "café".encode(),
]


def made_up_words(count):
    rng = np.random.default_rng(1)
    alphabets = ["etaoinshr"] * 8 + ["оеаинт", "aé€😀"]
    words = ("".join(rng.choice(list(alphabets[i * 10 // count]), rng.integers(3, 9))) for i in range(count))
    return list(dict.fromkeys([b"the", *map(str.encode, words), *ODD]))


def pair(ngrams=None, **hashing):
    """A model in which most words have no row, and its twin in which all have one."""
    rng, listed = np.random.default_rng(0), made_up_words(2500)
    words, counts = assemble.pack(listed), np.arange(len(listed), 0, -1) // 3 + 1
    has_row = rng.random(words.size) < np.linspace(0.6, 0, words.size)
    has_row[0], has_row[-len(ODD) :] = True, False
    table = assemble.dense_table(rng.standard_normal((BUCKETS, DIM), np.float32))
    ngrams = ngrams or Ngrams(**{"buckets": BUCKETS, "table": table, **hashing})
    kept = np.flatnonzero(has_row)
    vocabulary = assemble.vocabulary(assemble.take_words(words, kept), counts[kept])[0]
    rows = assemble.dense_table(rng.standard_normal((len(kept), DIM), np.float32))
    pruned = Contents(DIM, vocabulary, rows, ngrams)
    candidates = SimpleNamespace(words=words, counts=counts, sorts_by_use=False)
    spelt = Spelt(Spellings(candidates), has_row, ~has_row)
    twin = pruned._replace(
        vocabulary=assemble.vocabulary(words, counts)[0],
        words=assemble.dense_table(Model.over(pruned)[listed]),
    )
    return with_rowless(pruned, candidates, spelt, Workspace(Scratch(), 1, 1000)), twin


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rowless")
    for name, contents in zip(("rowless", "twin"), pair(**PLAIN), strict=True):
        writer.write(contents, folder / f"{name}.fts")
    return folder / "rowless.fts", folder / "twin.fts"


@pytest.fixture
def models(paths):
    return tuple(map(ftstore.open, paths))


def assert_same_searches(model, twin):
    queries = [*list(twin)[::140], "unseenest"]
    for options in ({}, {"restrict_vocab": 1}, {"restrict_vocab": 90}, {"clip_start": 700, "clip_end": 1900}):
        for query in queries:
            assert model.most_similar(query, **options) == twin.most_similar(query, **options)
    assert model.most_similar("the", topn=10_000) == twin.most_similar("the", topn=10_000)
    assert model.most_similar("the", approximate=1.0) == twin.most_similar("the")
    for batch in (queries[:2], queries):
        assert model.most_similar_batch(batch) == twin.most_similar_batch(batch)
    assert_allclose(model.most_similar("the", topn=None), twin.most_similar("the", topn=None), atol=1e-6)


def test_they_keep_their_places_counts_and_vectors(models):
    model, twin = models
    words = list(twin)
    assert model.info()["rowless_words"] == len(model) - inner(model).contents.words.rows > len(model) / 2
    assert list(model) == words
    assert all(word in model for word in words)
    assert not any(word + "q" in model for word in words)
    assert list(map(model.count, words)) == list(map(twin.count, words))
    assert list(map(inner(model).core.index, words)) == list(range(len(words)))
    assert inner(model).lookup([*words, "q"])[1].tolist() == [*range(len(words)), -1]
    assert_array_equal(model.to_gensim().vectors, twin[words])


@pytest.mark.parametrize("hashing", HASHINGS)
def test_every_search_finds_them(hashing):
    assert_same_searches(*map(Model.over, pair(**HASHINGS[hashing])))


def test_a_search_is_exact_where_buckets_outnumber_its_scratch_table():
    plain = pair(**PLAIN)[1]
    wide = plain.ngrams._replace(buckets=5_000_000)
    used = np.unique(building.ngram_buckets(plain.vocabulary.words, wide)[0])
    # Each used bucket shares its place with another.
    buckets = np.union1d(used, (used + 2**21) % 2**22)
    rows = np.random.default_rng(2).standard_normal((len(buckets), DIM), np.float32)
    wide = wide._replace(table=assemble.dense_table(rows), map=assemble.bucket_map([buckets], wide.buckets))
    model, twin = map(Model.over, pair(wide))
    for query in list(twin)[::300]:
        assert model.most_similar(query) == twin.most_similar(query)


def test_a_search_composes_only_likely_neighbours_unless_there_are_few_words(models):
    model, quick = models[0], {"BY_BUCKET_PRODUCTS", "BY_NGRAM_LANES"}
    assert quick <= shortcuts_of(model, lambda: model.most_similar("the"))
    assert not quick & shortcuts_of(model, lambda: model.most_similar("the", restrict_vocab=50))


@pytest.mark.parametrize("hashing", [PLAIN, {"minn": 1, "maxn": 4}, {"minn": 4, "maxn": 6}], ids=str)
def test_an_approximate_search_sifts_them_and_keeps_its_recall(hashing):
    model, twin = map(Model.over, pair(**hashing))
    queries = list(twin)[::10]
    exact = [dict(twin.most_similar(query, topn=len(twin))) for query in queries]

    def recall(approximate):
        hits = []
        for query, cosines in zip(queries, exact, strict=True):
            found = dict(model.most_similar(query, approximate=approximate))
            assert len(found) == 10 and found.items() <= cosines.items()
            hits += [word in found for word in list(cosines)[:10]]
        return np.mean(hits)

    assert "BY_SHORT_NGRAMS" in shortcuts_of(model, lambda: model.most_similar("the", approximate=True))
    assert recall(True) >= 0.98
    assert 0.9 <= recall(0.9) < recall(True)


@pytest.mark.parametrize(
    "options",
    [{"approximate": False}, {"approximate": 0.9999}, {"topn": 500}, {"restrict_vocab": 900}],
    ids=str,
)
def test_they_are_not_sifted_where_a_sample_is_too_small(models, options):
    model, options = models[0], {"approximate": True, **options}
    assert "BY_SHORT_NGRAMS" not in shortcuts_of(model, lambda: model.most_similar("the", **options))


@pytest.mark.parametrize("tokenizer", ["whitespace", "words", "auto"])
def test_texts_are_split_and_pooled_as_if_they_had_rows(models, tokenizer):
    model, twin = (Model.over(inner(each).contents) for each in models)  # which fit a semantic space
    words = list(twin)[:2000:13]
    texts = [" ".join(words), ", ".join(words).upper(), "-".join(words[:40]), "cafe\u0301 東京東京の the."]
    assert model.tokenize(texts, tokenizer=tokenizer) == twin.tokenize(texts, tokenizer=tokenizer)
    for pooling in ("mean", "semantic"):
        ours, theirs = (each.embed(texts, tokenizer=tokenizer, pooling=pooling) for each in (model, twin))
        assert_array_equal(ours, theirs)


def test_an_export_has_them(models, tmp_path):
    for name, model in zip("ab", models, strict=True):
        ftstore.export(model, tmp_path / f"{name}.bin", odd_words="escape")
    assert (tmp_path / "a.bin").read_bytes() == (tmp_path / "b.bin").read_bytes()


def test_the_adapters_have_them(paths):
    from ftstore import fasttext, gensim

    ours, theirs = (gensim.load(path) for path in paths)
    last = theirs.index_to_key[-1]
    assert list(ours.index_to_key) == list(theirs.index_to_key)
    assert ours.key_to_index[last] == len(theirs) - 1
    assert ours.get_vecattr(last, "count") == theirs.get_vecattr(last, "count")
    assert ours.rank("the", last) == theirs.rank("the", last)
    ours, theirs = (fasttext.load_model(str(path)) for path in paths)
    assert ours.get_word_id(last) == theirs.get_word_id(last)
    assert ours.get_nearest_neighbors(last) == theirs.get_nearest_neighbors(last)


def test_own_words_replace_them_and_follow_them(paths, models, tmp_path):
    words, rng = list(models[1]), np.random.default_rng(3)
    near = models[1]["the"]
    own = {
        word: near + rng.normal(0, 0.1, DIM) for word in ("added", words[-1], words[-300], words[1], "too")
    }
    opened = []
    for name, path in zip("ab", paths, strict=True):
        store = ftstore.Store(tmp_path / name, create=True)
        store.add("xx", path)
        store.set_words("xx", own)
        opened.append(store["xx"])
    model, twin = opened
    assert list(model) == [*words, "added", "too"]
    for approximate in (False, 0.5):
        assert {word for word, _ in model.most_similar("the", topn=5, approximate=approximate)} == set(own)
    assert inner(model).lookup(list(model))[1].tolist() == list(range(len(model)))
    assert_same_searches(model, twin)


@pytest.mark.parametrize("method", ["spelling", "dictionary"])
def test_a_store_aligns_by_them(models, tmp_path, method):
    twin = inner(models[1]).contents
    words = list(models[1])
    turn = np.linalg.qr(np.random.default_rng(5).standard_normal((DIM, DIM)))[0].astype(np.float32)
    turned = twin._replace(words=assemble.dense_table(models[1][words] @ turn), ngrams=None)
    for name, contents in {"a": inner(models[0]).contents, "b": twin, "turned": turned}.items():
        semantic = inner(Model.over(contents)).semantic()
        writer.write(contents._replace(semantic=semantic), tmp_path / f"{name}.fts")
    rowless = [
        word
        for word, has_row in zip(words, words_with_rows(inner(models[0]).contents), strict=True)
        if not has_row
    ]
    given = {"dictionary": [(word, word) for word in rowless[:400]]} if method == "dictionary" else {}
    reports = []
    for name in "ab":
        path = tmp_path / f"{name}.fts"
        with ftstore.Store(tmp_path / name, create=True) as store:
            store.add("xx", path)
            store.add("yy", tmp_path / "turned.fts")
            store.add("zz", path)
            reports.append([store.align("yy", to="xx", **given), store.align("zz", to="yy", **given)])
    for ours, theirs in zip(*reports, strict=True):
        assert ours[:5] == theirs[:5] and ours.accuracy >= 0.9


@pytest.mark.parametrize(
    "name", ["has_row", "rows_before", "symbols", "codes", "blocks", "list_starts", "hints"]
)
def test_damage_is_refused_or_stays_within_the_file(models, name):
    contents, words = inner(models[0]).contents, list(models[1])
    array, refused = getattr(contents.rowless, name), 0
    noise = np.random.default_rng(4).integers(256, size=array.nbytes).astype(np.uint8)
    for values in (noise, noise | 255, noise & 0):
        rowless = contents.rowless._replace(**{name: values.view(array.dtype).reshape(array.shape)})
        model = Model.over(contents._replace(rowless=rowless))
        searches = (lambda m: m.most_similar("the"), lambda m: m.most_similar("the", approximate=True))
        for call in (list, lambda m: inner(m).lookup(words), *searches):
            try:
                call(model)
            except ftstore.FormatError:
                refused += 1
    assert refused
    with pytest.raises(ValueError, match="expected an array"):
        Model.over(contents._replace(rowless=contents.rowless._replace(lengths=contents.rowless.lengths[:9])))


def test_words_can_be_added_after_them(models):
    added, rows = assemble.pack(f"added{n}" for n in range(70)), np.eye(70, DIM, dtype=np.float32) + 1
    model, twin = (
        Model.over(appending.with_words(inner(each).contents, added, rows, Workspace(Scratch(), 1, 1000)))
        for each in models
    )
    assert list(model) == list(twin) == [*models[1], *map(bytes.decode, added.each())]
    assert list(map(model.count, twin)) == list(map(twin.count, twin))
    assert_same_searches(model, twin)
