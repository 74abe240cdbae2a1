"""Fits the codecs that a table may use, and measures each one's error on that table's rows."""

from typing import NamedTuple

import numpy as np

from ftstore.builder.candidates import Candidates
from ftstore.builder.codecs import PLAIN, Centred, Codec, Int8, Rows
from ftstore.builder.common import Common
from ftstore.builder.options import Options
from ftstore.builder.quantizers import Product, Quantizer, fit_quantizer
from ftstore.model.geometry import lengths, unit_rows

_WIDTHS = (2, 3, 4, 5, 6, 8, 10, 15)  # of subspaces: neighbouring code lengths differ by at most a half
_USUAL_WIDTH = 3  # for codec="pq" alone, as documented
_SECOND_WIDTHS = (10, 5, 3)  # on top of the finest: they fill the gap from 4 bits a dimension to int8
_TEST_ROWS = 1500  # behind each codec's error; an estimate


class RatedCodec(NamedTuple):
    codec: Codec
    error: float  # mean 1 - cosine of a row, over the share of its energy that is not common


Codecs = tuple[RatedCodec, ...]


def fit_codecs(
    candidates: Candidates, rows: Rows, members: np.ndarray, stages: int, needed: float | None = None
) -> Codecs:
    """Codecs for the rows at `members`, with up to `stages` coarse stages; 0 asks for a quick draft.

    Quantizers in two steps are slower to read, so they come only if one step misses the `needed` error.
    """
    if not len(members):
        return ()
    dim, options, common = candidates.dim, candidates.options, candidates.common
    rng = np.random.default_rng(0)
    test = rows(np.sort(rng.choice(members, min(len(members), _TEST_ROWS), replace=False)))
    if test.any():
        test = test[test.any(axis=1)]

    codecs = [make(dim) for name, make in PLAIN.items() if options.codec in (None, name)]
    products: list[Codec] = []
    if options.codec in (None, "pq"):
        rest = common.outside(test)
        quantizer, residuals = fit_quantizer(lambda at: common.outside(rows(at)), members, rest, stages, rng)
        one_step = [Product(quantizer, subspaces) for subspaces in _code_lengths(dim, options)]
        products += one_step
        if needed is not None and coding_error(one_step[-1], rest, Common()) > needed:
            products += _in_two_steps(one_step[-1], residuals, draft=not stages)

    if common.axes is None:
        codecs += products
    else:
        if options.codec is None:
            codecs.append(Centred(Int8(dim), common.axes))
        codecs += [Centred(codec, common.axes) for codec in products]
        if options.codec is None and options.budget is not None:
            # Under a tight size, the exact coordinates can cost more than the code, and crowd out whole rows.
            quantizer = fit_quantizer(rows, members, test, stages, rng)[0]
            codecs += [Product(quantizer, subspaces) for subspaces in _code_lengths(dim, options)]
    return tuple(RatedCodec(c, max(coding_error(c, test, common), _least_error(c))) for c in codecs)


def _in_two_steps(finest: Product, residuals: np.ndarray, draft: bool) -> list[Product]:
    """The finest quantizer with each length of a second one, which codes what it misses."""
    second = Quantizer([], finest.misses(residuals), draft)
    second_lengths = sorted({-(-finest.dim // width) for width in _SECOND_WIDTHS})
    return [Product(finest.quantizer, finest.subspaces, Product(second, length)) for length in second_lengths]


def coding_error(codec: Codec, sample: np.ndarray, common: Common) -> float:
    units = unit_rows(sample)
    gaps = np.square(lengths(unit_rows(codec.round_trip(sample)) - units)) / 2
    return float(np.mean(gaps / np.maximum(common.distinct_energy(units), 1e-30)))


def _least_error(codec: Codec) -> float:
    """No codec may pass for lossless because a sample has round numbers, nor a shorter for a longer."""
    return 0.0 if codec.lossless else 1e-6 * 0.01 ** (codec.row_bytes / (codec.dim + 2))


def _code_lengths(dim: int, options: Options) -> list[int]:
    if options.code_bytes:
        return [options.code_bytes]
    if options.codec and options.size is None:
        return [-(-dim // _USUAL_WIDTH)]
    return sorted({-(-dim // width) for width in _WIDTHS})
