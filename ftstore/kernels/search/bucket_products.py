"""A query's product with every bucket's row, in a table that lasts for one search."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, sizeof, void
from cython.cimports.libc.stdint import int32_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import clear, dot, float_from_bits
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.scratch import take, take_zeros
from ftstore.kernels.search.bounds import can_bound_part
from ftstore.kernels.search.preparing import FOR_COSINES, Prepared, prepare_part, whole_power
from ftstore.kernels.search.products import add_products
from ftstore.kernels.search.task import BLOCK, Search
from ftstore.kernels.table.buckets import BLOCK_BUCKETS, NgramsView, block_of, find_bucket
from ftstore.kernels.table.rows import TierView, scale_of, tier_of, write_row

# Bucket b's product is at most `product_at(values, b & mask)`. Buckets that share a place get the most of
# theirs. The place after the last holds zero.
BucketProducts = cython.struct(values=pointer[uint16_t], mask=uint32_t, shared=bint)
# One tier's rows that wait to be multiplied together, of which there are up to BLOCK.
WaitingRows = cython.struct(
    tier=pointer[TierView],
    prepared=pointer[Prepared],  # for each part. NULL: the rows must be decoded
    size=Py_ssize_t,
    rows=int32_t[256],
    buckets=uint32_t[256],
)
MOST_PRODUCTS = declare(cython.const[cython.int], 1 << 21)  # 4 MB, which holds fastText's two million


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def product_at(values: pointer[uint16_t], place: Py_ssize_t) -> cython.float:
    return float_from_bits(cast(uint32_t, values[place]) << 16)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def upper_half(value: cython.float) -> uint16_t:
    """A float's high 16 bits, rounded up."""
    bits = declare(uint32_t)
    memcpy(address(bits), address(value), 4)
    return (bits + 0xFFFF if value > 0 else bits) >> 16


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def bucket_count(ngrams: pointer[NgramsView]) -> Py_ssize_t:
    return ngrams.fold if ngrams.fold else ngrams.buckets


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def start_waiting(
    search: pointer[Search], tier: pointer[TierView], query: p_float, waiting: pointer[WaitingRows]
) -> cython.int:
    waiting.tier, waiting.prepared, waiting.size = tier, cython.NULL, 0
    if tier.order != cython.NULL:
        return 0
    for p in range(tier.part_count):
        if not can_bound_part(tier.parts + p, search.model.dim):
            return 0
    # A query is prepared for the words' table, so a copy of the model has the n-grams' in its place.
    model, of_ngrams = search.model[0], search[0]
    model.words, of_ngrams.model = model.ngrams.table, address(model)
    waiting.prepared = cast(pointer[Prepared], take(search.arena, tier.part_count, sizeof(Prepared)))
    for p in range(tier.part_count):
        prepare_part(address(of_ngrams), tier, tier.parts + p, query, FOR_COSINES, waiting.prepared + p)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def multiply_waiting(
    search: pointer[Search], query: p_float, waiting: pointer[WaitingRows], products: pointer[BucketProducts]
) -> void:
    tier, work, size, sums = waiting.tier, search.work, waiting.size, declare(cython.float[256])
    if waiting.prepared == cython.NULL:
        for i in range(size):
            write_row(address(search.model.ngrams.table), tier.first + waiting.rows[i], work.vector, work)
            sums[i] = dot(query, work.vector, search.model.dim)
    else:
        slack: cython.float = 0
        clear(sums, BLOCK)
        for p in range(tier.part_count):
            add_products(tier.parts + p, waiting.prepared + p, waiting.rows, sums, size, work)
            slack += waiting.prepared[p].slack
        for i in range(size):
            sums[i] = (sums[i] + slack) * scale_of(tier, waiting.rows[i])
    for i in range(size):
        place = waiting.buckets[i] & products.mask
        if not products.shared or sums[i] > product_at(products.values, place):
            products.values[place] = upper_half(sums[i])
    waiting.size = 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def queue_bucket(
    search: pointer[Search],
    query: p_float,
    bucket: uint32_t,
    of_tiers: pointer[WaitingRows],
    products: pointer[BucketProducts],
) -> void:
    table = address(search.model.ngrams.table)
    row = find_bucket(address(search.model.ngrams), bucket, search.work)
    if row < 0:
        return
    tier = tier_of(table, row)
    waiting = of_tiers + (tier - table.tiers)
    waiting.rows[waiting.size], waiting.buckets[waiting.size] = cast(int32_t, row - tier.first), bucket
    waiting.size += 1
    if waiting.size == BLOCK:
        multiply_waiting(search, query, waiting, products)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_bucket_products(
    search: pointer[Search], query: p_float, products: pointer[BucketProducts]
) -> cython.int:
    ngrams = address(search.model.ngrams)
    buckets, tiers = bucket_count(ngrams), ngrams.table.tier_count
    places = whole_power(min(buckets, MOST_PRODUCTS))
    products.values = cast(pointer[uint16_t], take_zeros(search.arena, places + 1, sizeof(uint16_t)))
    products.mask, products.shared = places - 1, places < buckets
    of_tiers = cast(pointer[WaitingRows], take(search.arena, tiers, sizeof(WaitingRows)))
    for t in range(tiers):
        start_waiting(search, ngrams.table.tiers + t, query, of_tiers + t)
    first: Py_ssize_t = 0
    while first < buckets:
        if ngrams.starts == cython.NULL:
            for bucket in range(first, min(first + BLOCK_BUCKETS, buckets)):
                queue_bucket(search, query, bucket, of_tiers, products)
        else:
            lows = block_of(ngrams, tiers, first, search.work)
            for i in range(lows.size):
                queue_bucket(search, query, first + lows.data[i], of_tiers, products)
        spend(search.watch, 1)
        first += BLOCK_BUCKETS
    for t in range(tiers):
        multiply_waiting(search, query, of_tiers + t, products)
    return 0
