"""The hot loops of building, compiled apart from the reader's."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ftstore.kernels.building.counting import Lexicon
    from ftstore.kernels.building.fitting import (
        choose_codecs,
        nearest_codes,
        normal_product,
        quantize_int8,
        sum_rows,
    )
    from ftstore.kernels.building.hashing import count_word_ngrams, gather_bytes, hash_words, ngram_buckets
    from ftstore.kernels.building.learning import Learner, alias_table
    from ftstore.kernels.building.tries import pack_trie
else:
    from ftstore.kernels.levels import exporter

    __getattr__ = exporter("building", globals())
