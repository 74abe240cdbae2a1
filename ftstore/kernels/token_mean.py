"""A token model's rule for a text: the plain mean of its tokens' rows."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_float, p_uchar, pointer, void
from cython.cimports.libc.string import memcpy

from ftstore.kernels.arith import INT8, clear, float_from_bits, load_uint16, load_value, normalize
from ftstore.kernels.compose import Group, ModelView, add_entry
from ftstore.kernels.row_lists import fetch_row
from ftstore.kernels.rows import Work, fetch_bytes
from ftstore.kernels.sentences import Reading, next_group, start_reading
from ftstore.kernels.sums import Sum, spend, spill, write_mean
from ftstore.kernels.tokens import SUBWORDS, Text


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def start_segmenter(model: pointer[ModelView], reading: pointer[Reading], work: pointer[Work]) -> void:
    """By the model's own rule, which a call may then change."""
    segmenter, reading.rule = address(reading.segmenter), SUBWORDS
    segmenter.view, segmenter.vocabulary = address(model.subwords), address(model.vocabulary)
    segmenter.work, segmenter.watch = work, address(reading.watch)
    segmenter.limit, segmenter.unit = model.subwords.max_tokens, model.subwords.unit


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_plain_bytes(model: pointer[ModelView]) -> bint:
    """Whether token i's row is record i's int8 values times any scale, as in most default builds."""
    tier = model.words.tiers
    if model.words.tier_count != 1 or tier.part_count != 1 or model.own_words.rows:
        return False
    if tier.places.values or tier.order or tier.scale_levels:
        return False
    return tier.parts.element == INT8 and not (tier.parts.subspaces or tier.parts.in_basis or tier.parts.gain)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_plain_bytes(
    model: pointer[ModelView], tokens: pointer[Py_ssize_t], size: Py_ssize_t, out: p_float
) -> void:
    """The bits of `add_entry` for each of up to 32 tokens, with four rows in each pass over `out`."""
    tier, dim = model.words.tiers, model.dim
    rows, factors = declare(p_uchar[35]), declare(cython.float[35])
    for i in range(size):
        rows[i] = tier.parts.codes + tokens[i] * tier.parts.stride
        fetch_bytes(rows[i], min(dim, 1024))
    for i in range(size):
        factors[i] = model.subwords.weights[tokens[i]] if model.subwords.weights else 1
        if tier.scales:
            factors[i] *= float_from_bits(load_uint16(tier.scales + tokens[i] * tier.scale_stride) << 15)
    for i in range(3):  # these fill the last four, and add zeros
        rows[size + i], factors[size + i] = tier.parts.codes, 0
    for i in range((size + 3) >> 2):
        first, second, third, fourth = rows[4 * i], rows[4 * i + 1], rows[4 * i + 2], rows[4 * i + 3]
        for k in range(dim):
            out[k] = (
                out[k]
                + factors[4 * i] * load_value(first, k, 1)
                + factors[4 * i + 1] * load_value(second, k, 1)
                + factors[4 * i + 2] * load_value(third, k, 1)
                + factors[4 * i + 3] * load_value(fourth, k, 1)
            )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_token_rows(
    model: pointer[ModelView],
    tokens: pointer[Py_ssize_t],
    size: Py_ssize_t,
    out: p_float,
    work: pointer[Work],
) -> void:
    if has_plain_bytes(model):
        add_plain_bytes(model, tokens, size, out)
        return
    for i in range(size):
        fetch_row(address(model.words), min(tokens[i], model.words.rows - 1), 1024)
    for i in range(size):
        add_entry(model, tokens[i], 1, out, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_token_mean(
    model: pointer[ModelView], text: Text, reading: pointer[Reading], out: p_float, work: pointer[Work]
) -> cython.int:
    start_reading(model, reading, text)
    clear(reading.summed, model.dim)
    rows = Sum(reading.summed, reading.totals, 0, 1024, False)
    reading.segmenter.table = address(model.words)
    group, tokens = declare(Group), declare(Py_ssize_t[32])
    while next_group(model, reading, address(group), work):
        stored: Py_ssize_t = 0
        for i in range(group.size):
            tokens[stored] = group.entries[i]
            stored += group.entries[i] >= 0
        add_token_rows(model, tokens, stored, rows.out, work)
        rows.count += stored
        reading.lost += group.size - stored
        reading.tokens += group.size
        spend(address(reading.watch), 4 * group.size)
        if rows.count >= rows.limit:
            spill(model, address(rows), work)
    write_mean(model, address(rows), work)
    if reading.segmenter.unit:
        normalize(rows.out, model.dim)
    memcpy(out, rows.out, 4 * model.dim)
    return rows.count > 0
