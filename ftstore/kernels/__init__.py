"""The hot loops, in Cython's pure-Python mode.

setup.py joins the modules of this package into one unit and compiles it once for each level of
vector instructions. They never run uncompiled. Every level gives the same bits.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ftstore.kernels.binding import encode
    from ftstore.kernels.call import Tally, composed, is_missing, lowered, split_texts
    from ftstore.kernels.core import Core
    from ftstore.kernels.fitting import (
        choose_codecs,
        gather_bytes,
        hash_words,
        nearest_codes,
        ngram_buckets,
        normal_product,
        quantize_int8,
        sum_rows,
    )
    from ftstore.kernels.reader import Reader
    from ftstore.kernels.searcher import SCORED, keep_best, nearest, write_cosines
else:
    from ftstore.kernels.levels import load

    _compiled = load()

    def __getattr__(name: str) -> object:
        value = globals()[name] = getattr(_compiled, name)
        return value


__all__ = [
    "SCORED",
    "Core",
    "Reader",
    "Tally",
    "choose_codecs",
    "composed",
    "encode",
    "gather_bytes",
    "hash_words",
    "is_missing",
    "keep_best",
    "lowered",
    "nearest",
    "nearest_codes",
    "ngram_buckets",
    "normal_product",
    "quantize_int8",
    "split_texts",
    "sum_rows",
    "write_cosines",
]
