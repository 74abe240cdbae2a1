"""A text's tokens by the model's own tokenizer: added tokens, normalising, words, and their pieces."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, void
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memcmp, memcpy

from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.byte_patterns import end_of_byte_word
from ftstore.kernels.subwords.normalizing import run_steps
from ftstore.kernels.subwords.segmenting import BYTE_BPE, Segmenter, emit_token, found_tokens
from ftstore.kernels.subwords.tables import (
    EDGE_WORD,
    TRIE_ROOT,
    ChartView,
    SubwordsView,
    TrieView,
    first_characters,
    make_room,
    read_charted,
    read_charted_back,
    stripped,
    trie_longest,
)
from ftstore.kernels.subwords.word_memo import WORDS_AT_ONCE, recall_or_segment
from ftstore.kernels.table.words import GROUP_WORDS, Group, word_at

# An added token's value in its trie is (token + 1) << 4 with these flags.
STRIPS_LEFT = declare(cython.const[cython.int], 1)
STRIPS_RIGHT = declare(cython.const[cython.int], 2)
SINGLE_WORD = declare(cython.const[cython.int], 4)
RETRIES = declare(cython.const[cython.int], 8)  # inside a match that was no single word
LONGEST_TEXT = declare(cython.const[cython.int], 0x7FFFFFF0)  # places in a word are 32 bits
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
def write_marked(view: pointer[SubwordsView], word: Span, opens: bint, to: p_uchar) -> Span:
    """Spaces become the mark, which may also be put in front."""
    mark, out = view.mark, Span(to, 0)
    spaced: bint = word.data[0] == 32 or has_mark(word, 0, mark)
    for i in range(-1 if not spaced and (view.marks_first if opens else view.marks_others) else 0, word.size):
        if i >= 0 and word.data[i] != 32:
            out.data[out.size] = word.data[i]
            out.size += 1
            continue
        for k in range(mark.size):
            out.data[out.size + k] = mark.data[k]
        out.size += mark.size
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
            start, at = at, at + 1 if view.splits_at_mark else out.size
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
        start, at = at, end_of_byte_word(rule, text, at)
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
    starts[0] = kinds[0] = 0
    size: Py_ssize_t = 0
    at: Py_ssize_t = 0
    while at < text.size and segmenter.count < segmenter.limit:
        runs: Py_ssize_t = 1
        last, stop = kinds[0], min(at + 256, text.size)
        spend(segmenter.watch, stop - at)
        # Every character is written down, and only one that starts a run is kept: no branch to mispredict.
        while at < stop:
            starts[runs] = at
            kind = kinds[runs] = read_charted(address(classes), text, address(at))
            runs += (kind != last) | (kind == 1)
            last = kind
        starts[runs] = at
        for i in range(runs if at == text.size else runs - 1):
            words[size] = Span(text.data + starts[i], starts[i + 1] - starts[i])
            size += kinds[i] != 0
            if size == WORDS_AT_ONCE:
                segment_cut(segmenter, words, size, opening)
                size = 0
        starts[0], kinds[0] = starts[runs - 1], last
    return segment_cut(segmenter, words, size, opening)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def touches_word(edges: pointer[ChartView], text: Span, start: Py_ssize_t, stop: Py_ssize_t) -> bint:
    if start and read_charted_back(edges, text, address(start)) & EDGE_WORD:
        return True
    return stop < text.size and read_charted(edges, text, address(stop)) & EDGE_WORD != 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def skip_to_root(trie: TrieView, text: Span, at: Py_ssize_t) -> Py_ssize_t:
    """The next place from `at` on where a key may start."""
    while at + 8 <= text.size:
        nodes: uint64_t = 0
        for k in range(8):
            nodes |= trie.nodes[TRIE_ROOT + text.data[at + k]]
        if nodes:
            break
        at += 8
    while at < text.size and not trie.nodes[TRIE_ROOT + text.data[at]]:
        at += 1
    return at


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_between(segmenter: pointer[Segmenter], text: Span, normalized: bint, opens: bint) -> cython.int:
    """A stretch between two added tokens."""
    if not normalized:
        run_steps(segmenter.view, address(text), segmenter.normalized)
        return segment_around(segmenter, text, True, opens)
    return segment_words(segmenter, text, opens) if text.size else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_around(segmenter: pointer[Segmenter], text: Span, normalized: bint, opens: bint) -> cython.int:
    """Take out the added tokens, leftmost and longest first, and pass on what lies between them."""
    trie, edges = segmenter.view.added[1 if normalized else 0], address(segmenter.view.edges)
    at: Py_ssize_t = 0 if trie.size else text.size
    done: Py_ssize_t = 0
    spaces_end: Py_ssize_t = 0  # of the last white space that a token stripped to its right
    while segmenter.count < segmenter.limit:
        at = skip_to_root(trie, text, at)
        if at == text.size:
            return segment_between(
                segmenter, Span(text.data + done, at - done), normalized, opens and done == 0
            )
        start = stop = at
        value = trie_longest(trie, TRIE_ROOT, text, address(stop))
        at = max(stop, start + 1)
        spend(segmenter.watch, 1)
        if not value or (value & SINGLE_WORD and touches_word(edges, text, start, stop)):
            at = start + 1 if value & RETRIES else at
            continue
        if value & STRIPS_LEFT and stop <= done:  # the last token has taken all of this one
            continue
        if start > done:
            before = stripped(edges, Span(text.data + done, start - done), False, value & STRIPS_LEFT)
            segment_between(segmenter, before, normalized, opens and done == 0)
        emit_token(segmenter, cast(Py_ssize_t, value >> 4) - 1)
        done = stop
        if value & STRIPS_RIGHT:
            if stop > spaces_end:
                after = stripped(edges, Span(text.data + stop, text.size - stop), True, False)
                spaces_end = text.size - after.size
            done = spaces_end
        if not segmenter.view.shared_spaces:
            at = done
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_text(segmenter: pointer[Segmenter], text: Span) -> cython.int:
    """Find the tokens that count by the source's rule, and return how many unknown ones it left out."""
    view = segmenter.view
    if view.token_characters and segmenter.limit < text.size:
        text = first_characters(text, segmenter.limit * view.token_characters)
    segmenter.count = segmenter.given = 0
    segment_around(segmenter, text, False, True)
    tokens, count = found_tokens(segmenter), min(segmenter.count, segmenter.limit)
    dropped = view.unknown if view.drops_unknown else -1
    kept: Py_ssize_t = 0
    for i in range(count):
        tokens[kept] = tokens[i]
        kept += tokens[i] != dropped
    segmenter.count = kept
    return count - kept


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hand_on_tokens(segmenter: pointer[Segmenter], group: pointer[Group], spells: bint) -> cython.int:
    group.size = min(segmenter.count - segmenter.given, GROUP_WORDS)
    for i in range(group.size):
        group.entries[i] = found_tokens(segmenter)[segmenter.given + i]
    for i in range(group.size if spells else 0):
        group.words[i] = word_at(segmenter.vocabulary, group.entries[i], segmenter.work)
    segmenter.given += group.size
    return group.size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def release_segmenter(segmenter: pointer[Segmenter]) -> void:
    free(segmenter.found.data)
    free(segmenter.normalized[0].data)
    free(segmenter.normalized[1].data)
    free(segmenter.marked.data)
    free(segmenter.lattice.data)
