"""A tag for each byte of a normalised text, which says where its words start and end.

A tag is its character's class, and the first byte of an isolated character also has OPENS_WORD. So a word or
a gap starts wherever a tag differs from the class before it, which is tested for 64 bytes at a time.
"""

import cython
from cython import Py_ssize_t, address, declare, p_uchar, pointer, uchar, void
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.base.arith import lowest_bit, set_bits
from ftstore.kernels.base.growing import Growing, make_room
from ftstore.kernels.subwords.cutting import DROPPED_CLASS, ISOLATED_CLASS

OPENS_WORD = declare(cython.const[cython.int], 128)  # a flag in a tag, above its class
TAGS_AT_ONCE = declare(cython.const[cython.int], 64)
USUAL_WORDS = declare(cython.const[cython.int], 16)  # at most, in so many bytes
# A bit for each byte at which a word starts, and for each before which one ends.
Edges = cython.struct(starts=uint64_t, stops=uint64_t)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def make_room_for_tags(tags: pointer[Growing], size: Py_ssize_t) -> cython.int:
    return make_room(tags, size + 2 * TAGS_AT_ONCE)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def first_tag(tags: pointer[Growing]) -> p_uchar:
    return tags.data + TAGS_AT_ONCE


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def tag_character(tags: p_uchar, kind: uchar) -> void:
    """It tags four bytes whatever the character's size, which saves a loop."""
    memset(tags, kind, 4)
    tags[0] = kind | OPENS_WORD if kind == ISOLATED_CLASS else kind


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def surround_tags(tags: p_uchar, size: Py_ssize_t) -> void:
    """So that `edges_among` finds the first word's start and the last one's end."""
    (tags - 1)[0] = DROPPED_CLASS
    memset(tags + size, DROPPED_CLASS, TAGS_AT_ONCE)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def to_bits(flags: p_uchar) -> uint64_t:
    """From 64 bytes that are each 0 or 1."""
    gatherer: uint64_t = 0x0102040810204080  # takes the low bit of each byte into the top byte
    bits: uint64_t = 0
    eight: uint64_t = 0
    for i in range(8):
        memcpy(address(eight), flags + 8 * i, 8)
        bits |= eight * gatherer >> 56 << 8 * i
    return bits


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def edges_among(tags: p_uchar) -> Edges:
    starts, stops = declare(uchar[64]), declare(uchar[64])
    for i in range(TAGS_AT_ONCE):
        before: uchar = tags[i - 1] & (OPENS_WORD - 1)
        starts[i] = (tags[i] != before) & (tags[i] != DROPPED_CLASS)
        stops[i] = (tags[i] != before) & (before != DROPPED_CLASS)
    return Edges(to_bits(starts), to_bits(stops))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def list_set_bits(bits: uint64_t, first: uint32_t, places: pointer[uint32_t]) -> Py_ssize_t:
    """Write `first` plus the place of each set bit, and return how many. It writes at least 16."""
    count: Py_ssize_t = set_bits(bits)
    for i in range(USUAL_WORDS):  # a loop over the right number would be mispredicted
        places[i] = first + lowest_bit(bits)
        bits &= bits - 1
    for i in range(USUAL_WORDS, count):
        places[i] = first + lowest_bit(bits)
        bits &= bits - 1
    return count
