"""The space of semantic sentence vectors: each word's weight in it, and the product that leads there."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_float, pointer, void

from ftstore.kernels.base.arith import copy_floats, normalize
from ftstore.kernels.base.spans import Span, hash_word
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import VocabularyView, find_word

PANEL = declare(cython.const[cython.int], 32)  # columns of the matrix that lie together
TEXTS_AT_ONCE = declare(cython.const[cython.int], 4)  # they share each read of the matrix
SpaceView = cython.struct(
    common=VocabularyView,
    weights=p_float,  # of the common words
    full_size=cython.float,  # if not 0, a word of fewer bytes weighs less in proportion
    mean=p_float,
    panels=p_float,  # NULL: there is no matrix
    triangular=bint,
    dim=Py_ssize_t,
    width=Py_ssize_t,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def importance_of(space: pointer[SpaceView], word: Span, work: pointer[Work]) -> cython.float:
    index = find_word(address(space.common), word, hash_word(word), work)
    if index >= 0:
        return space.weights[index]
    size: cython.float = word.size
    return size / space.full_size if size < space.full_size else 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def panel_rows(space: pointer[SpaceView], column: Py_ssize_t) -> Py_ssize_t:
    return min(space.dim, column + PANEL) if space.triangular else space.dim


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def multiply_panels(space: pointer[SpaceView], vectors: p_float, count: cython.int, out: p_float) -> void:
    """Each value is summed in the order of the rows, so neither `count` nor the level changes its bits."""
    sums = declare(cython.float[128])
    values, dim, width = space.panels, space.dim, space.width
    column: Py_ssize_t = 0
    while column < width:
        for k in range(count * PANEL):
            sums[k] = 0
        for row in range(panel_rows(space, column)):
            for text in range(count):
                factor: cython.float = vectors[text * dim + row]
                for k in range(PANEL):
                    sums[text * PANEL + k] += factor * values[k]
            values += PANEL
        for text in range(count):
            copy_floats(out + text * width + column, address(sums[text * PANEL]), min(PANEL, width - column))
        column += PANEL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_mapped(space: pointer[SpaceView], vectors: p_float, count: Py_ssize_t, out: p_float) -> void:
    """Unit vectors (count, width) from centred ones (count, dim)."""
    if space.panels == cython.NULL:
        copy_floats(out, vectors, count * space.dim)
    elif count == TEXTS_AT_ONCE:
        multiply_panels(space, vectors, TEXTS_AT_ONCE, out)
    else:
        for text in range(count):
            multiply_panels(space, vectors + text * space.dim, 1, out + text * space.width)
    for text in range(count):
        normalize(out + text * space.width, space.width)
