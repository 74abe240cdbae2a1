"""What faces Python in building and training, compiled apart from `api/`. Its loops are in `learning/`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ftstore.kernels.building.counting import Lexicon
    from ftstore.kernels.building.fitting import (
        choose_codecs,
        nearest_codes,
        normal_product,
        quantize_int8,
        sum_rows,
        weigh_rows,
    )
    from ftstore.kernels.building.hashing import (
        count_word_ngrams,
        fingerprints,
        gather_bytes,
        hash_words,
        ngram_buckets,
        pack_trie,
        rowless_hints,
    )
    from ftstore.kernels.building.learning import Learner, alias_table
    from ftstore.kernels.building.teaching import Teacher
else:
    from ftstore.kernels.levels import exporter

    __getattr__ = exporter("building", globals())
