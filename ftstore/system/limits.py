"""Sizes past which input is refused. Each is well above any published model."""

MAX_DIM = 65_536
MAX_ROWS = 500_000_000  # words, buckets or labels
MAX_WORD_BYTES = 65_536  # of a stored word; a query may be any length
MAX_VOCABULARY_BYTES = 2**32 - 1  # all words together
MAX_NGRAM = 255  # characters in an n-gram, and words in a word n-gram
MAX_FLORET_NGRAM = 60  # each has up to four rows, and those that start together must fit one queue
MAX_HEADER_BYTES = 1_000_000
MAX_TIERS = 16  # in a table
MAX_PARTS = 8  # in a tier
MAX_STEPS = 64  # of a token model's normaliser
MAX_TOKEN_BYTES = 4096  # of one of its pieces
