"""The hot loops, in Cython's pure-Python mode.

`api/` and `building/` face Python, and are compiled once. The rooms below them hold the loops, and are
compiled for each level of vector instructions; tools/joining.py says how the two sides meet. They never run
uncompiled. A reader loads nothing that only the builder needs, and Numba is not used because its memory and
start-up would outweigh the reader's own.

Every level gives the same bits, so that workers on mixed hardware agree. That rules out fast-math and fused
multiply-add. Most loops are plain, and the compiler vectorises them. It does that badly where bytes meet
floats or bits are counted, so those loops are written on the steps of `base/lanes/`.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ftstore.kernels.api.binding import encode
    from ftstore.kernels.api.call import Rule, Tally, in_nfc, is_missing, lowered, split_texts
    from ftstore.kernels.api.columns import Column, column_of
    from ftstore.kernels.api.core import Core
    from ftstore.kernels.api.names import SPLITTINGS
    from ftstore.kernels.api.predict_calls import (
        ONE_OF_MANY,
        ONE_OF_ONE,
        PAIRS,
        check_classifier,
        label_index,
        predict,
        write_probabilities,
        write_top_labels,
    )
    from ftstore.kernels.api.reader import Reader as Reader  # or strict mypy takes it for Any
    from ftstore.kernels.api.search_calls import (
        HAS_BYTE_PRODUCTS,
        MAX_BATCH_DIM,
        SCORED,
        index_with_rows,
        keep_best,
        nearest,
        nearest_rowless,
        nearest_rows,
        nearest_to_many,
        ranked,
        score_words,
        words_of_rows,
        write_cosines,
    )
    from ftstore.kernels.api.text_calls import count_tokens, embed, familiarity, tokenize
else:
    from ftstore.kernels.levels import exporter

    __getattr__ = exporter("api", globals())
