"""Each codec keeps its error bound, and the kernels decode what the quantizer encoded."""

from types import SimpleNamespace

import faiss
import numpy as np
import pytest
from fasttext_files import clustered_rows, cosines, numbered, random_rows
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import ftstore
from ftstore.builder.codecs import Float16, Float32, Int8, decode
from ftstore.builder.common import Common
from ftstore.builder.options import CODECS, Options
from ftstore.builder.rating import fit_codecs
from ftstore.format.contents import Part, Tier

SHAPES = st.tuples(st.integers(1, 5), st.integers(1, 100))
MATRICES = arrays(np.float32, SHAPES, elements=st.floats(width=32, allow_nan=False, allow_infinity=False))


def round_trip(codec, rows):
    return decode(codec.tier(codec.encode(rows)), codec.dim)


@given(MATRICES)
def test_float32_is_exact(rows):
    assert_array_equal(round_trip(Float32(rows.shape[1]), rows), rows)


@pytest.mark.parametrize(("codec", "bound"), [(Float16, 2**-11), (Int8, 1.005 / 254)])
@given(rows=MATRICES)
@example(rows=np.array([[3.4026162e38]], np.float32))
def test_scalar_error_is_bounded_by_the_rows_largest_value(codec, bound, rows):
    errors = np.abs(round_trip(codec(rows.shape[1]), rows).astype(np.float64) - rows)
    assert (errors <= bound * np.abs(rows).max(axis=1, keepdims=True).astype(np.float64) + 1e-40).all()


def test_every_finite_half_decodes_as_numpy_does():
    halves = np.arange(2**16).astype(np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)].reshape(-1, 62)
    assert_array_equal(decode(Tier(len(halves), (Part(halves),)), 62), halves.astype(np.float32))


@settings(max_examples=30)
@given(st.integers(1, 20), st.integers(1, 17), st.integers(0, 99))
def test_decoding_equals_faiss(subspaces, width, seed):
    dim = subspaces * width
    quantizer, codebook = faiss.ProductQuantizer(dim, subspaces, 8), random_rows(256, dim, seed).ravel()
    faiss.copy_array_to_vector(codebook, quantizer.centroids)
    codes = np.random.default_rng(seed).integers(256, size=(9, subspaces), dtype=np.uint8)
    assert_array_equal(
        decode(Tier(9, (Part(codes, codebook, ((subspaces, width),)),)), dim), quantizer.decode(codes)
    )


@settings(max_examples=20)
@given(st.integers(1, 700), st.integers(1, 45), st.data())
def test_pq_decodes_to_its_nearest_centroids(size, dim, data):
    rows, code_bytes = clustered_rows(size, dim), data.draw(st.integers(1, dim))
    candidates = SimpleNamespace(dim=dim, options=Options(codec="pq", code_bytes=code_bytes), common=Common())
    codec = fit_codecs(candidates, rows.__getitem__, np.arange(size), 2)[0].codec
    _, *coarse, fine = codec.encode(rows)
    quantizer, sizes = codec.quantizer, np.linalg.norm(rows, axis=1, keepdims=True)
    rebuilt = sum(stage.centroids[codes[:, 0]] for stage, codes in zip(quantizer.stages, coarse, strict=True))
    residuals, start = rows / sizes - rebuilt, 0
    for subspace, width in enumerate(width for count, width in codec.runs for _ in range(count)):
        span = slice(start, start := start + width)
        centroids = quantizer.codebook(width) * quantizer.gain[span]
        distances = np.square(residuals[:, None, span] - centroids).sum(axis=2)
        assert_allclose(
            distances[np.arange(size), fine[:, subspace]], distances.min(axis=1), rtol=1e-3, atol=1e-7
        )
        rebuilt[:, span] += centroids[fine[:, subspace]]
    decoded = round_trip(codec, rows)
    assert (cosines(decoded, rebuilt) > 1 - 1e-6).all()
    assert_allclose(np.linalg.norm(decoded, axis=1, keepdims=True), sizes, rtol=2.1e-3)


@pytest.mark.parametrize("stages", [2, 3, 4])
@given(dim=st.integers(60, 200))
def test_stages_of_cells_add_up(stages, dim):
    rng, gain = np.random.default_rng(dim), random_rows(1, dim)[0]
    codebooks = rng.integers(-128, 128, (stages, 300, dim), dtype=np.int8)
    codes = rng.integers(300, size=(stages, 7, 1), dtype=np.uint16)
    parts = tuple(Part(*pair, ((1, dim),), gain) for pair in zip(codes, codebooks, strict=True))
    expected = sum(codebook[column[:, 0]] * gain for column, codebook in zip(codes, codebooks, strict=True))
    assert_allclose(decode(Tier(7, parts), dim), expected, atol=1e-3)


# What 256 ideal centroids leave of Gaussian noise in 2, 3 and 4 dimensions, with a tenth to spare.
@pytest.mark.parametrize(("code_bytes", "distortion"), [(24, 0.0100), (16, 0.039), (12, 0.11)])
def test_pq_error_is_near_the_best_possible(tmp_path, code_bytes, distortion):
    rows = random_rows(4000, 48)
    ftstore.build(numbered(rows), tmp_path / "m.fts", code_bytes=code_bytes)
    model = ftstore.open(tmp_path / "m.fts")
    assert 1 - cosines(model[list(model)], rows).mean() < distortion / 2 * 1.2


@pytest.mark.parametrize("codec", [*CODECS, None])
@pytest.mark.parametrize(
    ("size", "dim", "scale"), [(1, 5, 1), (10, 1, 1), (10, 301, 1), (300, 16, 1e30), (300, 16, 1e-30)]
)
def test_any_shape_and_scale_builds(tmp_path, codec, size, dim, scale):
    rows = random_rows(size + 1, dim) * np.float32(scale)
    rows[-1] = 0
    words = [f"{i}" * 600 for i in range(size)] + ["zero"]
    ftstore.build((words, rows), tmp_path / "m.fts", codec=codec)
    model = ftstore.open(tmp_path / "m.fts")
    assert list(model) == words
    assert not model["zero"].any()
    assert cosines(model[words[:-1]], rows[:-1]).mean() > 0.97
    assert_allclose(
        np.linalg.norm(model[words] / scale, axis=1), np.linalg.norm(rows / scale, axis=1), rtol=0.01
    )
    assert model.similarity("zero", words[0]) == 0
    assert_allclose(np.linalg.norm(model.embed(words[0] + " zero")), 1, rtol=1e-5)
