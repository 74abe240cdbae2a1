"""The quick ways to search give the plain way's answers, and the indexes reach the recall that is asked."""

import numpy as np
import pytest
from fasttext_files import clustered_rows, numbered, random_rows
from numpy.testing import assert_allclose, assert_array_equal
from shortcuts import shortcuts_of

import ftstore
from ftstore.format import writer
from ftstore.model import inner, search

SIZE = 9000
# Whole and broken bands of subspaces; odd widths; two runs of widths; a second quantizer.
BUILDS = {
    "default": (140, {}),
    "widths 2 and 3": (301, {"code_bytes": 140}),
    "pairs": (138, {"code_bytes": 69}),
    "widths 1 and 2": (128, {"code_bytes": 80}),
    "width 4": (64, {"code_bytes": 16}),
    "width 1": (20, {"code_bytes": 20}),
    "int8": (100, {"codec": "int8"}),
}


@pytest.fixture(scope="module", params=BUILDS)
def model(request, tmp_path_factory):
    dim, options = BUILDS[request.param]
    rows, path = clustered_rows(SIZE, dim), tmp_path_factory.mktemp("search") / "m.fts"
    rows[17] = 0
    ftstore.build(numbered(rows), path, index=True, **options)
    return ftstore.open(path)


def queries(model, count=40):
    return [*(f"w{i}" for i in range(0, SIZE, SIZE // count)), *random_rows(5, model.dim, 3)]


def plain_cosines(model, query):
    rows = model[list(model)].astype(np.float64)
    vector = model[query] if isinstance(query, str) else query
    return rows @ vector / np.maximum(np.linalg.norm(rows, axis=1) * np.linalg.norm(vector), 1e-300)


def test_every_score_and_the_best_ones_are_right(model):
    for query in queries(model, 6):
        expected = plain_cosines(model, query)
        assert_allclose(model.most_similar(query, topn=None), expected, atol=2e-6)
        assert_allclose(
            model.most_similar(query, topn=None, clip_start=100, clip_end=6000), expected[100:6000], atol=2e-6
        )
        best = np.sort(expected)[::-1][isinstance(query, str) :][:30]
        assert_allclose([score for _, score in model.most_similar(query, topn=30)], best, atol=2e-6)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_batch_gives_the_bits_of_single_searches(model, threads):
    asked = [*queries(model, 70), "w17"]
    assert model.most_similar_batch(asked, threads=threads) == [model.most_similar(query) for query in asked]


@pytest.mark.parametrize("dim", [63, 160, 301, 700])
def test_a_batch_holds_the_largest_products_of_bytes(tmp_path, dim):
    """Values of one size make every byte the largest. Some rows have them in only half of a run."""
    rng = np.random.default_rng(dim)
    places = np.arange(dim)
    used = [places >= 0, places % 4 < 2, (places % 4 > 1) & (places < 160), places >= dim - 60]
    signs = np.repeat(rng.choice([-1, 1], (40, dim)) * np.tile(used, (10, 1)), 20, axis=0)
    rows = (signs + 0.02 * rng.standard_normal(signs.shape)).astype(np.float32)
    ftstore.build(numbered(rows), tmp_path / "m.fts", codec="float16")
    model, asked = ftstore.open(tmp_path / "m.fts"), [f"w{i}" for i in range(0, 800, 10)]
    assert model.most_similar_batch(asked) == [model.most_similar(word) for word in asked]


@pytest.mark.parametrize(("dim", "size"), [(16, "250KB"), (37, "330KB"), (100, "600KB")])
def test_every_score_needs_no_stored_lengths(tmp_path, dim, size):
    rows = clustered_rows(SIZE, dim)
    rows[8017] = 0
    ftstore.build(numbered(rows), tmp_path / "m.fts", size=size, min_words="all", codec="pq")
    model = ftstore.open(tmp_path / "m.fts")
    scores = model.most_similar("w5", topn=None)
    assert "BY_CODED_COSINES" in shortcuts_of(model, lambda: model.most_similar("w5", topn=None))
    assert_allclose(scores, plain_cosines(model, "w5"), atol=1e-6)
    assert_array_equal(model.most_similar("w5", topn=None, clip_start=8003, clip_end=8020), scores[8003:8020])

    units = model[["w1", "w2", "w3"]] / np.linalg.norm(model[["w1", "w2", "w3"]], axis=1, keepdims=True)
    alone = [search.cosines(inner(model).core, unit[None], range(SIZE))[0] for unit in units]
    assert_array_equal(search.cosines(inner(model).core, units, range(SIZE)), alone)


def test_one_argument_trades_recall(model):
    asked = queries(model, 300)[:-5]
    exact = [dict(pairs) for pairs in model.most_similar_batch(asked)]
    recalls = []
    for wanted in (0.5, 0.9, True, 1):
        found = [dict(model.most_similar(word, approximate=wanted)) for word in asked]
        assert all(len(some) == 10 for some in found)
        recalls.append(np.mean([len(a.items() & b.items()) for a, b in zip(found, exact, strict=True)]) / 10)
    assert recalls == sorted(recalls)
    assert recalls[0] >= 0.5 and recalls[1] >= 0.88 and recalls[2] >= 0.97 and recalls[3] == 1


def test_an_approximate_search_keeps_to_its_range(model):
    found = model.most_similar("w5", clip_start=3000, approximate=True)
    assert len(found) == 10 and all(int(word[1:]) >= 3000 for word, _ in found)


@pytest.mark.parametrize("wrong", [1.5, -0.1, "yes", float("nan")])
def test_a_recall_is_a_share(lee_small, wrong):
    with pytest.raises(ftstore.OptionError, match="between 0 and 1"):
        ftstore.open(lee_small).most_similar("fire", approximate=wrong)


@pytest.mark.parametrize("field", ["starts", "words", "sizes", "allowances"])
def test_a_damaged_index_cannot_lead_outside_the_file(tmp_path, field):
    ftstore.build(numbered(clustered_rows(3000, 8)), tmp_path / "m.fts", codec="int8", index=True)
    contents = inner(ftstore.open(tmp_path / "m.fts")).contents
    array = getattr(contents.search_index, field)
    noise = np.random.default_rng(0).integers(2**32, size=array.shape, dtype=np.uint32).view(array.dtype)
    writer.write(
        contents._replace(search_index=contents.search_index._replace(**{field: noise})), tmp_path / "bad.fts"
    )
    model = ftstore.open(tmp_path / "bad.fts")
    try:
        found = model.most_similar("w5", approximate=True)
    except ftstore.FormatError:
        assert field == "starts"
    else:
        assert [score for _, score in found] == pytest.approx(
            [model.similarity("w5", w) for w, _ in found], abs=1e-6
        )


def test_repeated_words_in_a_batch_are_the_single_lookups(lee_small, lee_sentences):
    model, words = ftstore.open(lee_small), [word for story in lee_sentences[:30] for word in story]
    assert_array_equal(model[words], [model[word] for word in words])


@pytest.mark.parametrize("tokenizer", ["whitespace", "auto"])
def test_repeated_unseen_words_in_a_batch_are_composed_alike(lee_small, tokenizer):
    model, rng = ftstore.open(lee_small), np.random.default_rng(0)
    # The first two have one hash, and 32 bytes is the longest that is remembered.
    pool = [
        "costarring",
        "liquid",
        *("ż" * 15 + "q" * n for n in range(1, 5)),
        *(f"zq{n}x" for n in range(60)),
    ]
    texts = [" ".join(rng.choice(pool, 8)) for _ in range(400)]
    words = ["", *" ".join(texts).split(), ""]
    assert_array_equal(model[words], [model[word] for word in words])
    singly = [model.embed(text, tokenizer=tokenizer) for text in texts]
    assert_array_equal(model.embed(texts, tokenizer=tokenizer), singly)


@pytest.mark.parametrize("size", [3, 400])
def test_words_with_one_ending_are_told_apart(lee_small, size):
    model = ftstore.open(lee_small)
    words = [
        "",
        "\0",
        "\0\0a",
        "\0a",
        "a",
        b"a",
        "é",
        b"\xc3\xa9",
        "government",
        "novernment",
        "vernment",
    ] * size
    assert_array_equal(model[words], [model[word] for word in words])
