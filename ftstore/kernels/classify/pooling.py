"""The ways in which a text's rows become one vector. Every call on texts goes through `pool_text`."""

import cython
from cython import declare, p_float, pointer

from ftstore.kernels.classify.features import write_hidden
from ftstore.kernels.table.rows import Work
from ftstore.kernels.text.reading import Reading
from ftstore.kernels.text.sentences import write_sentence
from ftstore.kernels.text.token_mean import write_token_mean
from ftstore.kernels.text.tokens import Text
from ftstore.kernels.vectors.compose import ModelView

UNIT_WORDS = declare(cython.const[cython.int], 0)  # fastText's rule for word vectors
ALL_ROWS = declare(cython.const[cython.int], 1)  # its rule for classifiers
TOKEN_MEAN = declare(cython.const[cython.int], 2)  # a token model's rule


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def pool_text(
    model: pointer[ModelView], text: Text, reading: pointer[Reading], out: p_float, work: pointer[Work]
) -> cython.int:
    """Returns whether the text had anything to pool."""
    if reading.pooling == TOKEN_MEAN:
        return write_token_mean(model, text, reading, out, work)
    if reading.pooling == ALL_ROWS:
        return write_hidden(model, text, reading, out, work)
    return write_sentence(model, text, reading, out, work)
