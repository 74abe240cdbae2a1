"""A corpus, read once: its words and their counts in memory, and its tokens as numbers in scratch space.

So a slow tokenizer runs once, a pipe works, and every fault in the file shows before the training starts.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.errors import SourceError, quoted
from ftstore.format import assemble
from ftstore.format.contents import Words
from ftstore.io.faults import naming
from ftstore.io.scratch import Scratch
from ftstore.kernels import building
from ftstore.model.rules import tokenize
from ftstore.system.limits import MAX_WORD_BYTES
from ftstore.training.texts import Texts

_CLAUSE_BYTES = 24  # eight such characters, which few words have


class Corpus(NamedTuple):
    tokens: np.ndarray  # uint32, mapped: a number for each token, and 0 after each line
    kinds: Words  # every different token, by its number
    kind_counts: np.ndarray
    words: Words  # the tokens that are frequent enough, the commonest first
    counts: np.ndarray
    numbers: np.ndarray  # each word's number in `tokens`
    length: int  # in tokens, the rare ones too


def read_corpus(
    texts: Texts,
    tokenizer: str | None,
    lower: bool,
    min_count: int,
    scratch: Scratch,
    split: Callable[[list[str]], list[list[str]]] | None = None,
) -> Corpus:
    """`split` gives each line's tokens, where the tokenizer needs a model."""
    tokenizer = tokenizer or "whitespace"
    compiled = split is None and tokenizer in kernels.SPLITTINGS
    split = split or partial(tokenize, tokenizer=tokenizer, lower=lower)
    lexicon = building.Lexicon(tokenizer if compiled else "whitespace")

    def numbered(text: str) -> np.ndarray:
        if not compiled:
            text = "\n".join(map(" ".join, split(text.split("\n"))))
        return lexicon.read(kernels.encode(kernels.lowered(text) if lower and compiled else text))

    name, blocks = texts.name, texts.blocks(splits_at_marks=tokenizer != "whitespace")
    try:
        tokens = scratch.spool(map(numbered, blocks)).view(np.uint32)
    except OverflowError as error:
        raise SourceError(f"{name}: {error}") from None
    kinds = Words(lexicon.data, lexicon.offsets[: len(lexicon) + 1])
    counts, lines = lexicon.counts[: kinds.size], int(lexicon.counts[0])
    numbers = np.flatnonzero(counts[1:] >= min_count) + 1
    numbers = numbers[np.argsort(-counts[numbers], kind="stable")]
    words = assemble.take_words(kinds, numbers)
    with naming(name):
        if not lines:
            raise SourceError("it holds no text")
        if words.size < 2:
            raise SourceError(
                f"fewer than two of its {len(lexicon) - 1:,} different tokens occur {min_count:,} times; "
                "lower min_count, or choose a tokenizer that suits the language"
            )
        if len(tokens) == 2 * lines:
            raise SourceError(
                "no line has two tokens, so no word has a context to learn from; "
                "put a sentence on each line, and choose a tokenizer that suits the language"
            )
        if _is_unsplit(kinds, counts, min_count):
            raise SourceError(
                "most of its text is in runs without spaces, each too rare to learn from; "
                "split it into words first, or for Chinese choose the tokenizer 'jieba'"
            )
        if len(longest := words.at(int(np.diff(words.offsets).argmax()))) > MAX_WORD_BYTES:
            raise SourceError(f"the token {quoted(longest)} is over {MAX_WORD_BYTES:,} bytes long")
    return Corpus(tokens, kinds, counts, words, counts[numbers], numbers, len(tokens) - lines)


def _is_unsplit(tokens: Words, counts: np.ndarray, min_count: int) -> bool:
    """Chinese, Japanese or Thai clauses pass for tokens, and only the punctuation would get vectors."""
    sizes = np.diff(tokens.offsets).astype(np.int64)
    long = np.flatnonzero((sizes >= _CLAUSE_BYTES) & (counts < min_count))
    lead, second = (tokens.data[tokens.offsets[long] + at] for at in (0, 1))
    clauses = long[((lead >= 0xE3) & (lead <= 0xE9)) | ((lead == 0xE0) & (second >> 1 == 0xB8 >> 1))]
    return bool(2 * (sizes[clauses] @ counts[clauses]) > sizes @ counts)
