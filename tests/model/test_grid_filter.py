"""The grid rules most rows out from their codes' halves, and never one that a search should return."""

import numpy as np
import pytest
from fasttext_files import clustered_rows, numbered, random_rows
from numpy.testing import assert_allclose

import ftstore
import ftstore.gensim
from ftstore.builder.codecs import decode
from ftstore.format import writer
from ftstore.format.contents import Tier
from ftstore.model import inner

SIZE = 5003


def with_outliers(dim):
    rows = random_rows(SIZE, dim)
    rows[::50, 3] *= 40
    rows[:, 8] *= 9
    rows[11] = 0
    return rows


# Random rows leave the least room between a neighbour and the rest. Each has its rows and its code bytes.
SOURCES = {
    "random": lambda: (random_rows(SIZE, 32), 16),
    "clustered": lambda: (clustered_rows(SIZE, 138), 69),
    "outliers": lambda: (with_outliers(66), 33),
    "second quantizer": lambda: (random_rows(SIZE, 64), None),
    "common part": lambda: (random_rows(SIZE, 64) + 3 * random_rows(1, 64, 5), 32),
    "shared rows": lambda: (clustered_rows(SIZE, 64)[np.arange(4 * SIZE) * 7 % SIZE], 32),
}


@pytest.fixture(scope="module", params=SOURCES)
def model(request, tmp_path_factory):
    (rows, code_bytes), path = SOURCES[request.param](), tmp_path_factory.mktemp("grid") / "m.fts"
    ftstore.build(numbered(rows), path, code_bytes=code_bytes, index=True)
    model = ftstore.open(path)
    parts = inner(model).contents.words.tiers[0].parts
    assert (len(parts) == 3) == (request.param in ("second quantizer", "common part"))
    return model


def with_bounds(model, path, change):
    contents = inner(model).contents
    tiers = tuple(tier._replace(bounds=change(tier.bounds)) for tier in contents.words.tiers)
    writer.write(contents._replace(words=contents.words._replace(tiers=tiers)), path)
    return ftstore.open(path)


def answers(model):
    # The last rows are read in a way of their own.
    words = [f"w{i}" for i in [*range(0, SIZE, 50), *range(SIZE - 6, SIZE)]]
    asked = [*model[words], *random_rows(40, model.dim, 3), *np.eye(model.dim, dtype=np.float32)[:10]]
    return [[score for _, score in model.most_similar(query, topn=20)] for query in asked]


def test_the_grid_changes_no_answer(model, tmp_path):
    expected = answers(with_bounds(model, tmp_path / "plain.fts", lambda _: None))
    assert answers(model) == expected
    # A file that understates the misses does lose neighbours, so the grid is in use.
    understated = np.float32([1, 1, 1, 1, -1])
    wrong = with_bounds(model, tmp_path / "wrong.fts", lambda old: old._replace(grid=old.grid * understated))
    assert answers(wrong) != expected


def test_every_row_is_as_near_its_grid_point_as_the_format_says(model):
    (tier,) = inner(model).contents.words.tiers
    *others, last = tier.parts
    (x, x_step, y, y_step, share), codes = tier.bounds.grid, last.codes
    points = np.stack([x + x_step * (codes >> 4), y + y_step * (codes & 15)], axis=2)
    misses = (last.codebook.reshape(256, 2)[codes] - points).reshape(tier.rows, -1) * last.gain
    for part in (part for part in others if part.codes.shape[1] > 1 and not part.in_basis):
        misses += decode(Tier(tier.rows, (part,)), model.dim)
    allowed = share * tier.bounds.levels[1][tier.bounds.codes[:, 1]]
    assert (np.linalg.norm(misses, axis=1) <= allowed * (1 + 1e-6)).all()
    assert share < 0.35


def test_several_queries_share_one_decoding(model):
    words = [f"w{i}" for i in range(1, 7)]
    rows = model[list(model)].astype(np.float64)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    expected = ((1 + rows @ rows[1:7].T) / 2).prod(axis=1) / (1 + 1e-6)
    found = ftstore.gensim.KeyedVectors(model).most_similar_cosmul(words, topn=None)
    assert_allclose(found, expected, atol=2e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf, -3e38, 0])
def test_a_damaged_grid_gives_no_wrong_score(model, tmp_path, value):
    grid = np.float32([value, value, value, value, 0.2])
    damaged = with_bounds(model, tmp_path / "bad.fts", lambda old: old._replace(grid=grid))
    found = dict(damaged.most_similar("w5"))
    assert len(found) == 10
    assert_allclose(list(found.values()), [model.similarity("w5", word) for word in found], atol=1e-6)
