"""One word's tokens by WordPiece."""

import cython
from cython import Py_ssize_t, address, cast, pointer

from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.segmenting import Segmenter, emit_token
from ftstore.kernels.subwords.tables import TRIE_ROOT, first_characters, node_base, trie_child, trie_longest


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_greedily(segmenter: pointer[Segmenter], word: Span) -> cython.int:
    """The longest piece each time. A word with a part that no piece fits is unknown."""
    view, before = segmenter.view, segmenter.count
    if first_characters(word, view.word_limit).size < word.size:
        return emit_token(segmenter, view.unknown)
    at: Py_ssize_t = 0
    value = trie_longest(view.trie, TRIE_ROOT, word, address(at))  # a token, plus one
    if at < word.size:
        after_prefix: Py_ssize_t = TRIE_ROOT  # where the pieces that continue a word start
        for i in range(view.prefix.size):
            after_prefix = node_base(view.trie, trie_child(view.trie, after_prefix, view.prefix.data[i]))
        while value and at < word.size:
            emit_token(segmenter, cast(Py_ssize_t, value) - 1)
            value = trie_longest(view.trie, after_prefix, word, address(at))
    if value:
        return emit_token(segmenter, cast(Py_ssize_t, value) - 1)
    segmenter.count = before
    return emit_token(segmenter, view.unknown)
