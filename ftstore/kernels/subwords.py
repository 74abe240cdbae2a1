"""A text's tokens by the model's own tokenizer: added tokens, normalising, words, and their pieces."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, pointer, void
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memcmp

from ftstore.kernels.compose import GROUP_WORDS, Group
from ftstore.kernels.normalizing import run_steps
from ftstore.kernels.segmenting import Segmenter, emit_token, found_tokens
from ftstore.kernels.subword_tables import (
    EDGE_WORD,
    TRIE_ROOT,
    ChartView,
    first_characters,
    make_room,
    read_charted,
    read_charted_back,
    stripped,
    trie_longest,
)
from ftstore.kernels.sums import spend
from ftstore.kernels.word_memo import recall_or_segment
from ftstore.kernels.words import Span, word_at

# An added token's value in its trie is (token + 1) << 4 with these flags.
STRIPS_LEFT = declare(cython.const[cython.int], 1)
STRIPS_RIGHT = declare(cython.const[cython.int], 2)
SINGLE_WORD = declare(cython.const[cython.int], 4)
RETRIES = declare(cython.const[cython.int], 8)  # inside a match that was no single word
LONGEST_TEXT = declare(cython.const[cython.int], 0x7FFFFFF0)  # places in a word are 32 bits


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
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_marked(segmenter: pointer[Segmenter], word: Span, opens: bint) -> cython.int:
    """Spaces become the mark, which may also be put in front, and may start a new word."""
    view = segmenter.view
    mark = view.mark
    make_room(address(segmenter.marked), (word.size + 1) * mark.size)
    out = Span(segmenter.marked.data, 0)
    spaced: bint = word.data[0] == 32 or has_mark(word, 0, mark)
    for i in range(-1 if not spaced and (view.marks_first if opens else view.marks_others) else 0, word.size):
        if i >= 0 and word.data[i] != 32:
            out.data[out.size] = word.data[i]
            out.size += 1
            continue
        for k in range(mark.size):
            out.data[out.size + k] = mark.data[k]
        out.size += mark.size
    at: Py_ssize_t = 0
    while at < out.size and segmenter.count < segmenter.limit:
        start, at = at, at + 1 if view.splits_at_mark else out.size
        while at < out.size and not has_mark(out, at, mark):
            at += 1
        part = Span(out.data + start, at - start)
        recall_or_segment(segmenter, part)
        spend(segmenter.watch, part.size)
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
    if classes.values == cython.NULL:
        if view.mark.size:
            return segment_marked(segmenter, text, opens)
        return recall_or_segment(segmenter, text)
    at: Py_ssize_t = 0
    ahead = declare(Py_ssize_t)
    while at < text.size and segmenter.count < segmenter.limit:
        start = ahead = at
        kind = read_charted(address(classes), text, address(ahead))
        if not kind:
            at = ahead
            continue
        at = ahead
        while kind != 1:
            while at < text.size and text.data[at] < 128 and classes.values[text.data[at]] == kind:
                at += 1
            ahead = at
            if at == text.size or text.data[at] < 128:
                break
            if read_charted(address(classes), text, address(ahead)) != kind:
                break
            at = ahead
        word = Span(text.data + start, at - start)
        if view.mark.size:
            segment_marked(segmenter, word, opens and start == 0)
        else:
            recall_or_segment(segmenter, word)
        spend(segmenter.watch, word.size)
        at += at < text.size and text.data[at] < 128 and not classes.values[text.data[at] & 127]
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def touches_word(edges: pointer[ChartView], text: Span, start: Py_ssize_t, stop: Py_ssize_t) -> bint:
    if start and read_charted_back(edges, text, address(start)) & EDGE_WORD:
        return True
    return stop < text.size and read_charted(edges, text, address(stop)) & EDGE_WORD != 0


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
    while segmenter.count < segmenter.limit:
        while at < text.size and not trie.nodes[TRIE_ROOT + text.data[at]]:
            at += 1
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
        before = stripped(edges, Span(text.data + done, start - done), False, value & STRIPS_LEFT)
        segment_between(segmenter, before, normalized, opens and done == 0)
        emit_token(segmenter, cast(Py_ssize_t, value >> 4) - 1)
        after = stripped(edges, Span(text.data + at, text.size - at), value & STRIPS_RIGHT, False)
        done = at = text.size - after.size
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
