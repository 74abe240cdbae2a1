"""Fits the codecs that a table may use, and measures each one's error on that table's rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ftstore.builder import clustering
from ftstore.builder.codecs import PLAIN, Cells, Centred, Codec, Int8, Product, Quantizer, directions, lengths
from ftstore.builder.common import Common
from ftstore.builder.options import Options

Rows = Callable[[np.ndarray], np.ndarray]

_WIDTHS = (2, 3, 4, 5, 6, 8, 10, 15)
_SECOND_WIDTHS = (10, 5, 3)  # on top of the finest: they fill the gap from 4 bits a dimension to int8
_TEST_ROWS = 1500
_SAMPLE_VALUES = 20_000_000


class Offer(NamedTuple):
    codec: Codec
    error: float  # mean 1 - cosine of a row, over the share of its energy that is not common


Menu = tuple[Offer, ...]


def fit_menu(
    rows: Rows,
    members: np.ndarray,
    dim: int,
    options: Options,
    stages: int,
    common: Common,
    needed: float | None = None,
) -> Menu:
    """Codecs for the rows at `members`, with up to `stages` coarse stages; 0 asks for a quick draft.

    Quantizers in two steps are slower to read, so they come only if one step misses the `needed` error.
    """
    if not len(members):
        return ()
    rng = np.random.default_rng(0)
    test = rows(np.sort(rng.choice(members, min(len(members), _TEST_ROWS), replace=False)))
    test = test[test.any(axis=1)] if test.any() else test
    codecs = [make(dim) for name, make in PLAIN.items() if options.codec in (None, name)]
    learnt: list[Codec] = [Int8(dim)] if options.codec is None and common.axes is not None else []
    if options.codec in (None, "pq"):
        quantizer, residuals = _fit_quantizer(
            lambda picks: common.outside(rows(picks)), members, common.outside(test), stages, rng
        )
        products = [Product(quantizer, subspaces) for subspaces in _code_lengths(dim, options)]
        finest = products[-1]
        if needed is not None and coding_error(finest, common.outside(test), Common()) > needed:
            second = Quantizer([], finest.misses(residuals), draft=not stages)
            extra = sorted({-(-dim // width) for width in _SECOND_WIDTHS})
            products += [Product(quantizer, finest.subspaces, Product(second, length)) for length in extra]
        learnt += products
    codecs += learnt if common.axes is None else [Centred(codec, common.axes) for codec in learnt]
    # Only float32 may pass for lossless, whatever a sample of round numbers says.
    return tuple(
        Offer(codec, max(coding_error(codec, test, common), _least_error(codec))) for codec in codecs
    )


def coding_error(codec: Codec, sample: np.ndarray, common: Common) -> float:
    units = directions(sample)
    gaps = np.square(lengths(directions(codec.round_trip(sample)) - units)) / 2
    return float(np.mean(gaps / np.maximum(common.telling_energy(units), 1e-30)))


def _least_error(codec: Codec) -> float:
    return 0.0 if codec.name == "float32" else 1e-6 * 0.01 ** (codec.row_bytes / (codec.dim + 2))


def _code_lengths(dim: int, options: Options) -> list[int]:
    if options.code_bytes:
        return [options.code_bytes]
    if options.codec and options.size is None:
        return [-(-dim // 3)]
    return sorted({-(-dim // width) for width in _WIDTHS})


def _fit_quantizer(
    rows: Rows, members: np.ndarray, test: np.ndarray, stages: int, rng: np.random.Generator
) -> tuple[Quantizer, np.ndarray]:
    """Also returns the sample of rows, less their cells, that its subspaces are fitted to."""
    size, dim = len(members), test.shape[1]
    cells = _cell_count(size) if stages else min(32, _cell_count(size))
    wanted = min(size, max(40 * cells, 3000), max(_SAMPLE_VALUES // dim, 4 * cells))
    residuals = directions(rows(np.sort(rng.choice(members, wanted, replace=False))))
    residuals, test = residuals[rng.permutation(wanted)], directions(test)
    fitted: list[Cells] = []
    for _ in range(max(stages, 1)):
        stage = Cells(
            clustering.kmeans(residuals[: 40 * cells], cells, 7), fitted[0].gain if fitted else None
        )
        before, after = float(np.square(test).sum()), test.copy()
        stage.subtract(after)
        # Halving the residual's energy is worth half a bit in each dimension of each row.
        saved = size * dim / 16 * np.log2((before + 1e-9) / (float(np.square(after).sum()) + 1e-9))
        if fitted and saved < stage.codebook.nbytes + size * np.dtype(stage.code_type).itemsize:
            break
        stage.subtract(residuals)
        fitted.append(stage)
        test, cells = after, min(cells, 1024 if size > 300_000 else 256)
    # The sample's own residuals are too small if the cells have learnt it by heart.
    sample = np.concatenate([test, residuals[:2000]])
    return Quantizer(fitted, sample, draft=not stages), sample


def _cell_count(rows: int) -> int:
    """More cells pay for their bytes, and for the second byte of their code, only in large tables."""
    return 2048 if rows > 300_000 else 1024 if rows > 80_000 else max(1, min(256, rows // 40))
