"""A classifier's working memory, of a fixed size, with the sums of the tokens that it has met lately."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_double, p_float, p_uchar, pointer, uchar, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import line_aligned
from ftstore.kernels.base.spans import Span, same_word, slot_among
from ftstore.kernels.table.row_lists import Presence, mark_buckets
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import GROUP_WORDS, word_at
from ftstore.kernels.text.sentences import has_label_prefix
from ftstore.kernels.vectors.compose import ModelView

# With a presence of at most 0.4 MB, these keep a model's private memory under 2 MB.
LASTING_BYTES, PASSING_BYTES = 1 << 20, 1 << 18
MARKED_BUCKETS, MARKED_ROWS = 1 << 21, 1 << 19
KEY_BYTES = declare(cython.const[cython.int], 40)
# `credit` is how many other tokens must ask for the place before this one gives it up.
Key = cython.struct(hashed=uint32_t, count=uint16_t, size=uint8_t, credit=uint8_t, text=uchar[40])
# A sum has `width` values: the dimensions, then the coefficients that wait for the tables' bases.
Memo = cython.struct(
    width=Py_ssize_t,
    step=Py_ssize_t,  # from one sum to the next
    presence=Presence,
    places=Py_ssize_t,
    keys=pointer[Key],
    kept=p_float,  # a sum for each key
    fresh=p_float,  # one for each token of a group
    summed=p_float,
    totals=p_double,  # (2, step): for a text, and for a long token in it
    odd_labels=bint,  # some label lacks the usual prefix
    backwards=bint,  # the direction of the last pass over the output rows
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def key_place(memo: pointer[Memo], hashed: uint32_t) -> Py_ssize_t:
    return slot_among(hashed, memo.places)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fetch_token(memo: pointer[Memo], hashed: uint32_t) -> void:
    place = key_place(memo, hashed)
    prefetch(memo.keys + place)
    prefetch(memo.kept + place * memo.step)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def recall_token(key: pointer[Key], token: Span) -> bint:
    """Whether a key that has the token's hash is the token's."""
    if not same_word(Span(address(key.text[0]), key.size), token):
        return False
    key.credit += key.credit < 4
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def keep_token(
    memo: pointer[Memo], token: Span, hashed: uint32_t, summed: p_float, count: Py_ssize_t
) -> void:
    if token.size > KEY_BYTES:
        return
    place = key_place(memo, hashed)
    key = memo.keys + place
    if key.credit:
        key.credit -= 1
        return
    key.hashed, key.count, key.size = hashed, count, token.size
    memcpy(key.text, token.data, token.size)
    memcpy(memo.kept + place * memo.step, summed, 4 * memo.width)


@cython.final
@cython.cclass
class Zeroed:
    """Memory that takes no pages until it is written."""

    block: cython.p_void
    start: p_uchar  # aligned to a cache line
    lent: bint

    def __init__(self, size: Py_ssize_t) -> None:
        self.block = calloc(size + 64, 1)
        if self.block == cython.NULL:
            raise MemoryError
        self.start = line_aligned(self.block)

    def __dealloc__(self) -> None:
        free(self.block)


@cython.final
@cython.no_gc
@cython.cclass
class Loan:
    """One call's hold on a memo, which ends however the call does."""

    memory: Zeroed

    def __dealloc__(self) -> None:
        if self.memory is not None:
            with cython.critical_section(self.memory):
                self.memory.lent = False


@cython.final
@cython.cclass
class Memos:
    """A model keeps one memo from call to call. A call that finds it in use gets a smaller one."""

    lasting: Zeroed
    marks: Zeroed
    presence: Presence
    odd_labels: bint
    knows_capitals: object  # None until a text in capitals comes

    @cython.cfunc
    def lend(self, model: pointer[ModelView], text_bytes: Py_ssize_t, work: pointer[Work]) -> Loan:
        loan: Loan = Loan.__new__(Loan)
        with cython.critical_section(self):
            if self.lasting is None:
                self.mark(model, work)
                labels = address(model.classifier.labels)
                for label in range(labels.size):
                    self.odd_labels |= not has_label_prefix(word_at(labels, label, work))
                self.lasting = self.new_memo(model, LASTING_BYTES)
        with cython.critical_section(self.lasting):
            if not self.lasting.lent:
                loan.memory, self.lasting.lent = self.lasting, True
        if loan.memory is None:
            loan.memory = self.new_memo(model, min(16 * text_bytes, PASSING_BYTES))
        return loan

    @cython.cfunc
    def mark(self, model: pointer[ModelView], work: pointer[Work]) -> void:
        ngrams = address(model.ngrams)
        blocks: Py_ssize_t = ((ngrams.fold or ngrams.buckets) + 255) >> 8
        small: bint = blocks << 8 <= MARKED_BUCKETS and ngrams.table.rows <= MARKED_ROWS
        if ngrams.starts == cython.NULL or ngrams.table.tier_count != 1 or not small:
            return
        self.marks = Zeroed(48 * blocks)
        bits = cast(pointer[uint64_t], self.marks.start)
        presence = Presence(bits, cast(pointer[uint32_t], bits + 4 * blocks))
        mark_buckets(ngrams, blocks, presence, work)
        if not work.damaged:
            self.presence = presence

    @cython.cfunc
    def new_memo(self, model: pointer[ModelView], room: Py_ssize_t) -> Zeroed:
        width: Py_ssize_t = model.dim + model.classifier.output.pending
        step: Py_ssize_t = (width + 15) & ~15 if width > 8 else (width + 3) & ~3
        places: Py_ssize_t = 1 + room // (cython.sizeof(Key) + 4 * step) if model.composes else 0
        fresh: Py_ssize_t = GROUP_WORDS if model.composes else 0
        head: Py_ssize_t = (cython.sizeof(Memo) + 63) & ~63
        memory = Zeroed(head + 4 * step * (5 + fresh + places) + cython.sizeof(Key) * places)
        memo = cast(pointer[Memo], memory.start)
        memo.width, memo.step, memo.places, memo.presence = width, step, places, self.presence
        memo.odd_labels = self.odd_labels
        memo.totals = cast(p_double, memory.start + head)
        memo.summed = cast(p_float, memo.totals + 2 * step)
        memo.fresh = memo.summed + step
        memo.kept = memo.fresh + fresh * step
        memo.keys = cast(pointer[Key], memo.kept + places * step)
        return memory
