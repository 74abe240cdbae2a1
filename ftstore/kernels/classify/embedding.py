"""The loops over all of a call's texts."""

import cython
from cython import Py_ssize_t, bint, cast, declare, p_float, p_uchar, pointer, void

from ftstore.kernels.base.arith import normalize
from ftstore.kernels.classify.pooling import pool_text
from ftstore.kernels.table.rows import Work, fetch_bytes
from ftstore.kernels.text.reading import Reading, expect_texts
from ftstore.kernels.text.sentences import write_sentence
from ftstore.kernels.text.space import TEXTS_AT_ONCE, write_mapped
from ftstore.kernels.text.tokens import Text
from ftstore.kernels.vectors.compose import ModelView

# A call's texts, with all that it takes to read them.
Batch = cython.struct(
    model=pointer[ModelView],
    reading=pointer[Reading],
    work=pointer[Work],
    texts=pointer[Text],
    size=Py_ssize_t,
)
FETCHED_OUTPUT_BYTES = declare(cython.const[cython.int], 2048)
FETCHED_TEXT_BYTES = declare(cython.const[cython.int], 128)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def take_text(batch: Batch, number: Py_ssize_t) -> Text:
    """The text whose rows are read next. A scout may then look beyond it."""
    expect_texts(batch.reading, batch.texts + number + 1, batch.size - number - 1)
    return batch.texts[number]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fetch_for_text(batch: Batch, number: Py_ssize_t, out: p_float, width: Py_ssize_t) -> void:
    """This text's row and the next text's start are in no cache, and are not needed for a while."""
    row_bytes: Py_ssize_t = width * cython.sizeof(cython.float)
    fetch_bytes(cast(p_uchar, out + number * width), min(row_bytes, FETCHED_OUTPUT_BYTES))
    if number + 1 < batch.size and batch.texts[number + 1].count:
        fetch_bytes(batch.texts[number + 1].spans.data, FETCHED_TEXT_BYTES)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def embed_batch(batch: Batch, unit: bint, out: p_float) -> cython.int:
    dim = batch.model.dim
    for i in range(batch.size):
        fetch_for_text(batch, i, out, dim)
        pool_text(batch.model, take_text(batch, i), batch.reading, out + i * dim, batch.work)
        if unit:
            normalize(out + i * dim, dim)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def embed_batch_in_space(batch: Batch, centred: p_float, out: p_float) -> cython.int:
    """`centred` has room for TEXTS_AT_ONCE vectors on their way into the semantic space."""
    dim, space = batch.model.dim, batch.reading.space
    first: Py_ssize_t = 0
    while first < batch.size:
        count = min(TEXTS_AT_ONCE, batch.size - first)
        for k in range(count):
            fetch_for_text(batch, first + k, out, space.width)
            pool_text(batch.model, take_text(batch, first + k), batch.reading, centred + k * dim, batch.work)
        write_mapped(space, centred, count, out + first * space.width)
        first += count
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def count_batch(batch: Batch, spare: p_float) -> cython.int:
    """For the counts in `batch.reading` alone. `spare` has room for a vector."""
    batch.reading.counting = True
    for i in range(batch.size):
        write_sentence(batch.model, take_text(batch, i), batch.reading, spare, batch.work)
    return 0
