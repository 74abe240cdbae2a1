"""The kernels' modes, by the names that files and callers give them."""

import cython  # noqa: F401 (setup.py joins the modules that import it)

from ftstore.kernels.classify.pooling import ALL_ROWS, TOKEN_MEAN, UNIT_WORDS
from ftstore.kernels.text.tokens import AUTO, WHITESPACE, WORDS
from ftstore.kernels.vectors.compose import HIERARCHICAL, ONE_VS_ALL, SOFTMAX

SPLITTINGS = {"whitespace": WHITESPACE, "words": WORDS, "auto": AUTO}
# A model that was trained by negative sampling predicts as one of one-vs-all does.
LOSSES = {"softmax": SOFTMAX, "hs": HIERARCHICAL, "ova": ONE_VS_ALL, "ns": ONE_VS_ALL}
POOLINGS = {"token mean": TOKEN_MEAN, "unit words": UNIT_WORDS, "all rows": ALL_ROWS}
# Each name's place is the number of its mode in subwords/.
SUBWORD_KINDS = (None, "wordpiece", "unigram", "bpe", "byte_bpe", "wordlevel")
STEP_KINDS = ("map", "charsmap", "order", "compose", "runs", "strip", "replace", "prepend")
BYTE_PREFIXES = ("never", "stretch", "word")
BYTE_PATTERNS = (None, "gpt2", "cl100k", "o200k")
