"""Cutting a normalised text into words: by classes of characters, then by a metaspace or a pattern."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memcmp, memcpy

from ftstore.kernels.base.growing import make_room
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.byte_patterns import end_of_byte_word
from ftstore.kernels.subwords.segmenting import BYTE_BPE, Segmenter
from ftstore.kernels.subwords.tables import ChartView, SubwordsView, read_charted
from ftstore.kernels.subwords.word_memo import WORDS_AT_ONCE, recall_or_segment

LONGEST_TEXT = declare(cython.const[cython.int], 0x7FFFFFF0)  # places in a word are 32 bits
# In the chart `classes`. Characters of any other class stay together with their like.
DROPPED_CLASS = declare(cython.const[cython.int], 0)
ISOLATED_CLASS = declare(cython.const[cython.int], 1)
CLASSED_BYTES = declare(cython.const[cython.int], 256)  # at a time
# Where byte-level BPE puts a space in front.
PREFIX_STRETCH = declare(cython.const[cython.int], 1)
PREFIX_WORD = declare(cython.const[cython.int], 2)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_mark(text: Span, at: Py_ssize_t, mark: Span) -> bint:
    return (
        text.data[at] == mark.data[0]
        and at + mark.size <= text.size
        and memcmp(text.data + at, mark.data, mark.size) == 0
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def append_mark(out: Span, mark: Span) -> Span:
    for k in range(mark.size):
        out.data[out.size + k] = mark.data[k]
    return Span(out.data, out.size + mark.size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_marked(view: pointer[SubwordsView], word: Span, opens: bint, to: p_uchar) -> Span:
    """Spaces become the mark, which may also be put in front."""
    mark, out = view.mark, Span(to, 0)
    wants_mark: bint = view.marks_first if opens else view.marks_others
    if wants_mark and word.data[0] != ord(" ") and not has_mark(word, 0, mark):
        out = append_mark(out, mark)
    for i in range(word.size):
        if word.data[i] == ord(" "):
            out = append_mark(out, mark)
        else:
            out.data[out.size] = word.data[i]
            out.size += 1
    return out


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_marked(
    segmenter: pointer[Segmenter], words: pointer[Span], size: Py_ssize_t, opening: p_uchar
) -> cython.int:
    """Up to WORDS_AT_ONCE words, after any metaspace has marked them and cut them at its marks.

    A word that starts at `opening` opens the text.
    """
    view = segmenter.view
    mark = view.mark
    if not (mark.size and size):
        return recall_or_segment(segmenter, words, size)
    stretch: Py_ssize_t = words[size - 1].data + words[size - 1].size - words[0].data
    make_room(address(segmenter.marked), (stretch + size) * mark.size)
    parts, out = declare(Span[128]), Span(segmenter.marked.data, 0)
    waiting: Py_ssize_t = 0
    for i in range(size):
        out = write_marked(view, words[i], words[i].data == opening, out.data + out.size)
        at: Py_ssize_t = 0
        while at < out.size and segmenter.count < segmenter.limit:
            start = at
            at = at + 1 if view.splits_at_mark else out.size
            while at < out.size and not has_mark(out, at, mark):
                at += 1
            parts[waiting] = Span(out.data + start, at - start)
            waiting += 1
            spend(segmenter.watch, at - start)
            if waiting == WORDS_AT_ONCE:
                recall_or_segment(segmenter, parts, waiting)
                waiting = 0
    return recall_or_segment(segmenter, parts, waiting)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def with_space(segmenter: pointer[Segmenter], text: Span) -> Span:
    """`text` if it starts with a space, and else a copy that does, at the end of `marked`."""
    if text.data[0] == ord(" "):
        return text
    copy = Span(segmenter.marked.data + segmenter.marked.size, text.size + 1)
    copy.data[0] = ord(" ")
    memcpy(copy.data + 1, text.data, text.size)
    segmenter.marked.size += copy.size
    return copy


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_by_pattern(segmenter: pointer[Segmenter], text: Span) -> cython.int:
    """Byte-level BPE's words, of a stretch that is not empty."""
    rule = address(segmenter.view.byte_level)
    make_room(address(segmenter.marked), text.size + WORDS_AT_ONCE)
    segmenter.marked.size = 0
    if rule.prefix == PREFIX_STRETCH:
        text = with_space(segmenter, text)
    words = declare(Span[128])
    waiting: Py_ssize_t = 0
    at: Py_ssize_t = 0
    while at < text.size:
        start = at
        at = end_of_byte_word(rule, text, start)
        words[waiting] = Span(text.data + start, at - start)
        if rule.prefix == PREFIX_WORD:
            words[waiting] = with_space(segmenter, words[waiting])
        waiting += 1
        if waiting == WORDS_AT_ONCE or at == text.size:
            recall_or_segment(segmenter, words, waiting)
            spend(segmenter.watch, waiting)
            waiting = segmenter.marked.size = 0
            if segmenter.count >= segmenter.limit:
                break
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_cut(
    segmenter: pointer[Segmenter], words: pointer[Span], size: Py_ssize_t, opening: p_uchar
) -> cython.int:
    """What the classes have cut, which a metaspace or a pattern may cut further."""
    if segmenter.view.kind != BYTE_BPE:
        return segment_marked(segmenter, words, size, opening)
    for i in range(size):
        segment_by_pattern(segmenter, words[i])
    return 0


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def refuse_text() -> cython.int:
    raise OverflowError("a text is too long for a token model")


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_words(segmenter: pointer[Segmenter], text: Span, opens: bint) -> cython.int:
    """`opens` says that nothing comes before `text`."""
    view = segmenter.view
    classes: ChartView = view.classes
    if text.size > LONGEST_TEXT // max(view.mark.size, 1):
        refuse_text()
    opening = text.data if opens else cast(p_uchar, cython.NULL)
    if classes.values == cython.NULL:
        return segment_cut(segmenter, address(text), 1, opening)
    # Where each run of one class starts, and that class. The first run is the one that was left open.
    starts, kinds, words = declare(uint32_t[258]), declare(uint32_t[258]), declare(Span[128])
    starts[0], kinds[0] = 0, DROPPED_CLASS
    size: Py_ssize_t = 0
    at: Py_ssize_t = 0
    while at < text.size and segmenter.count < segmenter.limit:
        runs: Py_ssize_t = 1
        last, stop = kinds[0], min(at + CLASSED_BYTES, text.size)
        spend(segmenter.watch, stop - at)
        # Every character is written down, and only one that starts a run is kept: no branch to mispredict.
        while at < stop:
            starts[runs] = at
            kind = kinds[runs] = read_charted(address(classes), text, address(at))
            runs += (kind != last) | (kind == ISOLATED_CLASS)
            last = kind
        starts[runs] = at
        closed = runs if at == text.size else runs - 1
        for i in range(closed):
            words[size] = Span(text.data + starts[i], starts[i + 1] - starts[i])
            size += kinds[i] != DROPPED_CLASS  # likewise
            if size == WORDS_AT_ONCE:
                segment_cut(segmenter, words, size, opening)
                size = 0
        starts[0], kinds[0] = starts[runs - 1], last
    return segment_cut(segmenter, words, size, opening)
