"""Fingerprints, with which a word's record says whose it is, so that a lookup need not read the spelling."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.spans import GOLDEN, Span
from ftstore.kernels.table.floret import murmur_avalanche
from ftstore.kernels.table.rows import TableView, TierView, record_of, tier_of

FINGERPRINT_BYTES = declare(cython.const[cython.int], 5)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_four(data: p_uchar) -> uint64_t:
    four: uint32_t = 0
    memcpy(address(four), data, 4)
    return four


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_up_to_eight(data: p_uchar, size: Py_ssize_t) -> uint64_t:
    """1 to 8 bytes as a number. The loads overlap, since a loop's end would be mispredicted."""
    if size >= 4:
        return load_four(data) | load_four(data + size - 4) << 8 * (size - 4)
    middle, last = size >> 1, size - 1
    return data[0] | cast(uint64_t, data[middle]) << 8 * middle | cast(uint64_t, data[last]) << 8 * last


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fingerprint_of(word: Span) -> uint64_t:
    """It shares nothing with the hash that picks the slot, so words that agree in that differ here."""
    state: uint64_t = word.size * GOLDEN
    at: Py_ssize_t = 0
    while at < word.size:
        state = murmur_avalanche(state ^ load_up_to_eight(word.data + at, min(word.size - at, 8)))
        at += 8
    return state >> (64 - 8 * FINGERPRINT_BYTES)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fingerprint_at(tier: pointer[TierView], record: Py_ssize_t) -> p_uchar:
    return tier.fingerprints + record * tier.fingerprint_stride


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_row_of(table: pointer[TableView], row: Py_ssize_t, word: Span) -> bint:
    tier = tier_of(table, row)
    stored = fingerprint_at(tier, record_of(tier, row))
    return fingerprint_of(word) == load_up_to_eight(stored, FINGERPRINT_BYTES)
