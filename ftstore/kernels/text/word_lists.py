"""The vectors of a list of words. Running text repeats its words, so many rows are only copied."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_float, pointer
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.spans import GOLDEN, Span, same_word
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import GROUP_WORDS, Group
from ftstore.kernels.text.sentences import Reading
from ftstore.kernels.text.token_mean import write_token_mean
from ftstore.kernels.text.tokens import Text
from ftstore.kernels.vectors.compose import ModelView, find_group, index_of_entry
from ftstore.kernels.vectors.sums import write_word

# A word that was met: its last eight bytes, its size plus one, and its place in the list.
Earlier = cython.struct(ending=uint64_t, size=Py_ssize_t, at=Py_ssize_t)
# The next words of a list: those that are new, and those that are the same as an earlier one.
Sorted = cython.struct(
    group=Group, targets=Py_ssize_t[32], repeated=Py_ssize_t, sources=Py_ssize_t[128], repeats=Py_ssize_t[128]
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def ending_of(word: Span) -> uint64_t:
    """For a span from `view_bytes`. Its object's header lies before it, so eight bytes can always be read."""
    ending: uint64_t = 0
    memcpy(address(ending), word.data + word.size - 8, 8)
    half: Py_ssize_t = 4 * max(8 - word.size, 0)  # a shift by 64 is undefined
    return ending >> half >> half


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sort_words(
    spans: pointer[Span],
    at: Py_ssize_t,
    size: Py_ssize_t,
    earlier: pointer[Earlier],
    mask: Py_ssize_t,
    out: pointer[Sorted],
) -> Py_ssize_t:
    """Returns where it stopped. Each word is written to both lists, since a branch would be mispredicted."""
    new: Py_ssize_t = 0
    repeated: Py_ssize_t = 0
    while at < size and new < GROUP_WORDS and repeated < 128:
        word = spans[at]
        ending = ending_of(word)
        before = earlier + (ending * GOLDEN >> 40 & mask)
        same: bint = (before.ending == ending) & (before.size == word.size + 1)
        if same & (word.size > 8):
            same = same_word(spans[before.at], word)
        out.group.words[new], out.targets[new] = word, at
        out.sources[repeated], out.repeats[repeated] = before.at, at
        before[0] = Earlier(ending, word.size + 1, at)
        new, repeated, at = new + 1 - same, repeated + same, at + 1
    out.group.size, out.repeated = new, repeated
    return at


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_words(
    model: pointer[ModelView],
    spans: pointer[Span],
    size: Py_ssize_t,
    known: bint,
    rows: p_float,
    indexes: pointer[int64_t],
    reading: pointer[Reading],
    work: pointer[Work],
) -> cython.int:
    """As `Core.vectors` says."""
    earlier, words = declare(Earlier[1024]), declare(Sorted)
    group, dim, watch = address(words.group), model.dim, address(reading.watch)
    mask: Py_ssize_t = 1023 if size > 64 else 15
    memset(earlier, 0, cython.sizeof(Earlier) * (mask + 1))
    at: Py_ssize_t = 0
    while at < size:
        at = sort_words(spans, at, size, earlier, mask, address(words))
        if known:
            find_group(model, group, work)
        for i in range(group.size):
            target, entry = words.targets[i], group.entries[i] if known else -1
            indexes[target] = max(index_of_entry(model, entry, work), -1)
            if model.subwords.kind:
                write_token_mean(
                    model, Text(spans + target, 1, True, False), reading, rows + target * dim, work
                )
            else:
                write_word(model, entry, group.words[i], rows + target * dim, reading.totals, work, watch)
            spend(watch, group.words[i].size + 4)
        for i in range(words.repeated):
            indexes[words.repeats[i]] = indexes[words.sources[i]]
            memcpy(rows + words.repeats[i] * dim, rows + words.sources[i] * dim, 4 * dim)
        spend(watch, 4 * words.repeated)
    return 0
