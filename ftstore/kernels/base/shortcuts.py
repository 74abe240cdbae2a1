"""The fast paths that change no answer. Each sets its bit in `Work.shortcuts` when it saves work.

No test is timed, so this is how tests notice that one has stopped working: see tests/shortcuts.py.
"""

import cython
from cython import declare

# Vectors and texts
BY_KEPT_ROW = declare(cython.const[cython.uint], 1 << 0)
BY_WORD_MEMO = declare(cython.const[cython.uint], 1 << 1)
BY_TOKEN_MEMO = declare(cython.const[cython.uint], 1 << 2)
BY_LABEL_SCORES = declare(cython.const[cython.uint], 1 << 3)
BY_SUMMED_CELLS = declare(cython.const[cython.uint], 1 << 4)
BY_PRESENCE = declare(cython.const[cython.uint], 1 << 5)
BY_NARROW_ROWS = declare(cython.const[cython.uint], 1 << 6)
BY_PAIR_SUMS = declare(cython.const[cython.uint], 1 << 7)
BY_BYTE_ROWS = declare(cython.const[cython.uint], 1 << 8)
BY_FOUR_LABELS = declare(cython.const[cython.uint], 1 << 9)
BY_SETTLED_TEXT = declare(cython.const[cython.uint], 1 << 10)
BY_WHOLE_TOKEN = declare(cython.const[cython.uint], 1 << 11)
BY_WORD_LENGTH = declare(cython.const[cython.uint], 1 << 12)
BY_SKIPPED_STEP = declare(cython.const[cython.uint], 1 << 13)
BY_ONE_PASS = declare(cython.const[cython.uint], 1 << 14)
BY_EARLIER_MENTION = declare(cython.const[cython.uint], 1 << 15)

# Search
BY_SKETCHES = declare(cython.const[cython.uint], 1 << 16)
BY_CELLS = declare(cython.const[cython.uint], 1 << 17)
BY_BOUNDS = declare(cython.const[cython.uint], 1 << 18)
BY_GRID = declare(cython.const[cython.uint], 1 << 19)
BY_CAUCHY_SCHWARZ = declare(cython.const[cython.uint], 1 << 20)
BY_SHARED_ROWS = declare(cython.const[cython.uint], 1 << 21)
BY_BATCH_OF_BYTES = declare(cython.const[cython.uint], 1 << 22)
BY_CODED_COSINES = declare(cython.const[cython.uint], 1 << 23)
BY_COLUMNS = declare(cython.const[cython.uint], 1 << 24)
BY_PAIR_DECODER = declare(cython.const[cython.uint], 1 << 25)
BY_BUCKET_PRODUCTS = declare(cython.const[cython.uint], 1 << 26)
BY_NGRAM_LANES = declare(cython.const[cython.uint], 1 << 31)
BY_SHORT_NGRAMS = declare(cython.const[cython.ulonglong], 1 << 40)

# Lookups
BY_FINGERPRINT = declare(cython.const[cython.uint], 1 << 27)

# Predictions
BY_GLANCE = declare(cython.const[cython.uint], 1 << 28)
BY_BLOCK_OF_TEXTS = declare(cython.const[cython.uint], 1 << 29)
BY_DECODED_LABEL = declare(cython.const[cython.uint], 1 << 30)
