"""WordPiece for many words at once.

In one word, each step through the trie waits for the one before it, and the branch at a piece's end is
mispredicted. Here the words take their steps side by side, and a step has no branch.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, void
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t

from ftstore.kernels.base.growing import make_room_for
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.segmenting import Segmenter, WordTokens
from ftstore.kernels.subwords.tables import (
    TRIE_ROOT,
    TrieView,
    first_characters,
    node_base,
    trie_child,
    wide_node_at,
)

# The words that are on their way through the trie. Places count from the first word's start.
Walkers = cython.struct(
    size=Py_ssize_t,
    words=int32_t[256],  # each one's number
    at=int32_t[256],  # its next byte; its end once it is spelt, or has a part that no piece fits
    ends=int32_t[256],
    bases=int32_t[256],
    values=int32_t[256],  # of its longest piece so far: the token plus one, or 0
    stops=int32_t[256],  # that piece's end
    slots=int32_t[256],  # where that piece's token goes
)
STEPS_BETWEEN_SIFTS = declare(cython.const[cython.int], 4)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def choose(mask: int32_t, chosen: int32_t, other: int32_t) -> int32_t:
    """`mask` is all ones or 0. A loop that chooses so vectorises."""
    return chosen & mask | other & ~mask


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def walk_one_byte(
    trie: TrieView, text: p_uchar, walkers: pointer[Walkers], after_prefix: int32_t, tokens: pointer[int32_t]
) -> void:
    """A walker that is at its end stays there."""
    size = walkers.size
    nodes, labels = declare(uint64_t[256]), declare(int32_t[256])
    slots, found = declare(int32_t[256]), declare(int32_t[256])
    for i in range(size):
        labels[i] = text[walkers.at[i]]
        nodes[i] = wide_node_at(trie, walkers.bases[i] ^ labels[i])
    for i in range((size + 15) & ~15):  # whole registers; the spare lanes' results are never used
        node, at, end = nodes[i], walkers.at[i], walkers.ends[i]
        is_active: int32_t = -cast(int32_t, at < end)
        is_child: int32_t = is_active & -cast(int32_t, cast(int32_t, node) & 255 == labels[i])
        own_value: int32_t = cast(int32_t, node >> 32)
        base: int32_t = cast(uint32_t, node) >> 8
        is_piece: int32_t = is_child & -cast(int32_t, own_value != 0)
        value = choose(is_piece, own_value, walkers.values[i])
        stop = choose(is_piece, at + 1, walkers.stops[i])
        goes_on: int32_t = is_child & -cast(int32_t, base != 0) & -cast(int32_t, at + 1 < end)
        slots[i], found[i] = walkers.slots[i], value - 1
        walkers.slots[i] += is_active & ~goes_on & 1
        walkers.at[i] = choose(goes_on, at + 1, choose(-cast(int32_t, value != 0), stop, end))
        walkers.bases[i] = choose(goes_on, base, after_prefix)
        walkers.values[i], walkers.stops[i] = value & goes_on, stop
    for i in range(size):
        tokens[slots[i]] = found[i]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sift_walkers(walkers: pointer[Walkers], last_slots: pointer[int32_t]) -> void:
    """Drop those at their ends, and note the slot after each one's tokens, or -1 if it is not spelt."""
    kept: Py_ssize_t = 0
    for i in range(walkers.size):
        word, at, end = walkers.words[i], walkers.at[i], walkers.ends[i]
        stop, slot = walkers.stops[i], walkers.slots[i]
        last_slots[word] = slot | -cast(int32_t, stop != end)
        walkers.words[kept], walkers.at[kept], walkers.ends[kept] = word, at, end
        walkers.stops[kept], walkers.slots[kept] = stop, slot
        walkers.bases[kept], walkers.values[kept] = walkers.bases[i], walkers.values[i]
        kept += at < end
    walkers.size = kept


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def walk_to_ends(
    trie: TrieView,
    prefix: Span,
    text: p_uchar,
    walkers: pointer[Walkers],
    tokens: pointer[int32_t],
    last_slots: pointer[int32_t],
) -> void:
    after_prefix: Py_ssize_t = TRIE_ROOT  # where the pieces that continue a word start
    for i in range(prefix.size):
        after_prefix = node_base(trie, trie_child(trie, after_prefix, prefix.data[i]))
    while walkers.size:
        for _ in range(STEPS_BETWEEN_SIFTS):
            walk_one_byte(trie, text, walkers, after_prefix, tokens)
        sift_walkers(walkers, last_slots)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_side_by_side(
    segmenter: pointer[Segmenter], words: pointer[Span], size: Py_ssize_t, results: pointer[WordTokens]
) -> cython.int:
    """As `segment_greedily` for up to 256 words of a block, whose tokens go to `fresh` unchecked."""
    view, walkers, text = segmenter.view, declare(Walkers), words[0].data
    first_slots, last_slots = declare(int32_t[256]), declare(int32_t[256])
    room: Py_ssize_t = 0
    for i in range(size):
        word, start = words[i], words[i].data - text
        fits: bint = first_characters(word, view.word_limit).size == word.size
        walkers.words[i], walkers.ends[i] = i, start + word.size
        walkers.at[i], walkers.stops[i] = start if fits else start + word.size, start
        walkers.bases[i], walkers.values[i] = TRIE_ROOT, 0
        walkers.slots[i] = first_slots[i] = room
        room += word.size + 1 if fits else 1
    walkers.size = size
    make_room_for(address(segmenter.block.fresh), room + 1, cython.sizeof(int32_t))
    tokens = cast(pointer[int32_t], segmenter.block.fresh.data)
    walk_to_ends(view.trie, view.prefix, text, address(walkers), tokens, last_slots)
    for i in range(size):
        first, is_spelt = first_slots[i], -cast(int32_t, last_slots[i] >= 0)
        tokens[first] = choose(is_spelt, tokens[first], view.unknown)
        results[i] = WordTokens(tokens + first, choose(is_spelt, last_slots[i] - first, 1))
    return 0
