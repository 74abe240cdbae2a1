"""The memory in which a model remembers tokens from call to call. One call uses it at a time."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, pointer
from cython.cimports import numpy as cnp

from ftstore.kernels.base.arith import line_aligned
from ftstore.kernels.base.scratch import CACHE_LINE, Arena, release
from ftstore.kernels.classify.memo import Memo, has_odd_labels, new_memo
from ftstore.kernels.subwords.character_memo import CharacterMemo
from ftstore.kernels.subwords.segmenting import Segmenter
from ftstore.kernels.subwords.word_memo import KNOWN_BITS, KnownWord
from ftstore.kernels.table.presence import Presence, mark_buckets
from ftstore.kernels.table.rows import Work
from ftstore.kernels.vectors.compose import ModelView

# With a presence of at most 0.4 MB, these keep a classifier's private memory under 2 MB.
LASTING_BYTES, PASSING_BYTES = 1 << 20, 1 << 18
PASSING_BYTES_FOR_EACH = 16  # byte of a call's texts
MOST_KNOWN = 3  # tables of recent words that a token model keeps between calls


@cython.cfunc
def borrow_known_words(idle: list, segmenter: pointer[Segmenter]) -> Any:
    """Give the segmenter tables of recent words and characters to itself, and return their array."""
    word_bytes: Py_ssize_t = cython.sizeof(KnownWord) << KNOWN_BITS
    try:
        table = idle.pop()
    except IndexError:
        table = np.zeros(word_bytes + cython.sizeof(CharacterMemo) + CACHE_LINE, np.uint8)
    segmenter.known = line_aligned(cnp.PyArray_DATA(table))
    segmenter.characters = line_aligned(cnp.PyArray_DATA(table)) + word_bytes
    return table


@cython.final
@cython.cclass
class OwnedMemo:
    arena: Arena
    memo: pointer[Memo]
    lent: bint

    def __dealloc__(self) -> None:
        release(address(self.arena))


@cython.final
@cython.no_gc
@cython.cclass
class Loan:
    """One call's hold on a memo, which ends however the call does."""

    owned: OwnedMemo

    def __dealloc__(self) -> None:
        if self.owned is not None:
            with cython.critical_section(self.owned):
                self.owned.lent = False


@cython.final
@cython.cclass
class Memos:
    """A classifier keeps one memo from call to call. A call that finds it in use gets a smaller one."""

    lasting: OwnedMemo
    arena: Arena  # holds the presence
    presence: Presence
    odd_labels: bint
    knows_capitals: object  # None until a text in capitals comes

    def __dealloc__(self) -> None:
        release(address(self.arena))

    @cython.cfunc
    def lend(self, model: pointer[ModelView], text_bytes: Py_ssize_t, work: pointer[Work]) -> Loan:
        loan: Loan = Loan.__new__(Loan)
        with cython.critical_section(self):
            if self.lasting is None:
                mark_buckets(address(model.ngrams), address(self.presence), address(self.arena), work)
                self.odd_labels = has_odd_labels(model, work)
                self.lasting = self.make(model, LASTING_BYTES)
        with cython.critical_section(self.lasting):
            if not self.lasting.lent:
                self.lasting.lent = True
                loan.owned = self.lasting
        if loan.owned is None:
            loan.owned = self.make(model, min(PASSING_BYTES_FOR_EACH * text_bytes, PASSING_BYTES))
        return loan

    @cython.cfunc
    def make(self, model: pointer[ModelView], token_bytes: Py_ssize_t) -> OwnedMemo:
        owned: OwnedMemo = OwnedMemo.__new__(OwnedMemo)
        owned.memo = new_memo(address(owned.arena), model, token_bytes)
        owned.memo.presence = self.presence
        owned.memo.odd_labels = self.odd_labels
        return owned
