"""Unicode from a frozen table, so that every Python gives the same tokens: classes, case and NFC.

tools/make_characters.py writes the table, and has the same constants.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, uchar, void
from cython.cimports.libc.stdint import int32_t, uint16_t, uint32_t, uint64_t

from ftstore.kernels.base.spans import Span, is_continuation

Character = cython.struct(
    kind=uchar,
    combining=uchar,  # the canonical combining class
    flags=uchar,
    weight=uchar,  # above 0 in scripts that are written without spaces
    lower=int32_t,  # what to add to the code point
    upper=int32_t,
    canonical=uint16_t,  # where its decomposition starts in `expansions`; 0 if it has none
    folded=uint16_t,
)
CharacterTable = cython.struct(
    pair_count=Py_ssize_t,
    pairs=pointer[uint64_t],  # sorted; 21 bits each for two code points and their composition
    records=pointer[Character],
    expansions=pointer[uint32_t],  # runs of code points that end in 0
    blocks=pointer[uint16_t],
    numbers=pointer[uint16_t],  # for each block, the records of its 128 code points
)
CHARACTERS = declare(CharacterTable)
# The file starts with the lengths of its first three arrays.
CharacterHeader = cython.struct(pairs=uint32_t, records=uint32_t, expansions=uint32_t, unused=uint32_t)
CHARACTER_BLOCKS = declare(cython.const[cython.int], 0x2200)  # of 128 code points, in all of Unicode

# Kinds. Those above DIGIT stand between words.
LETTER = declare(cython.const[cython.int], 0)
SPACE = declare(cython.const[cython.int], 1)
MARK = declare(cython.const[cython.int], 2)
DIGIT = declare(cython.const[cython.int], 3)
SYMBOL = declare(cython.const[cython.int], 4)
WORD_JOINER = declare(cython.const[cython.int], 6)
DIGIT_JOINER = declare(cython.const[cython.int], 7)
# Flags.
CASED = declare(cython.const[cython.int], 1)
CASE_IGNORABLE = declare(cython.const[cython.int], 2)
UNSETTLED = declare(cython.const[cython.int], 4)  # NFC may change a text that has it
FOLDS = declare(cython.const[cython.int], 8)  # it has a plainer form, as ﬁ and Ａ do
APOSTROPHE = declare(cython.const[cython.int], 16)
UNSPACED = declare(cython.const[cython.int], 32)

# Stands for a byte that is not UTF-8, which counts as a letter and is passed on as it is.
STRAY_BYTE = declare(cython.const[cython.int], 0x10FFFF)
NO_SEQUENCE = declare(cython.const[cython.int], 0x200000)  # more than four bytes can spell
MOST_MARKS = declare(cython.const[cython.int], 32)  # in a row, as in Unicode's stream-safe format
LONGEST_CHARACTER = declare(cython.const[cython.int], 4)  # bytes
CAPITAL_SIGMA = declare(cython.const[cython.int], 0x3A3)
FINAL_SIGMA = declare(cython.const[cython.int], 0x3C2)
POINT_BITS = declare(cython.const[cython.int], 21)
# A Hangul syllable is a leading consonant, a vowel and perhaps a trailing consonant.
FIRST_SYLLABLE = declare(cython.const[cython.int], 0xAC00)
FIRST_LEADING = declare(cython.const[cython.int], 0x1100)
FIRST_VOWEL = declare(cython.const[cython.int], 0x1161)
NO_TRAILING = declare(cython.const[cython.int], 0x11A7)
LEADING_COUNT = declare(cython.const[cython.int], 19)
VOWEL_COUNT = declare(cython.const[cython.int], 21)
TRAILING_COUNT = declare(cython.const[cython.int], 28)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def use_characters(data: p_uchar) -> void:
    """`data` is the table's file. It must be given before any character is read, and last for good."""
    header = cast(pointer[CharacterHeader], data)
    CHARACTERS.pair_count = header.pairs
    CHARACTERS.pairs = cast(pointer[uint64_t], header + 1)
    CHARACTERS.records = cast(pointer[Character], CHARACTERS.pairs + header.pairs)
    CHARACTERS.expansions = cast(pointer[uint32_t], CHARACTERS.records + header.records)
    CHARACTERS.blocks = cast(pointer[uint16_t], CHARACTERS.expansions + header.expansions)
    CHARACTERS.numbers = CHARACTERS.blocks + CHARACTER_BLOCKS


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def character(point: cython.int) -> pointer[Character]:
    if point < 0x80:
        return CHARACTERS.records + point
    return CHARACTERS.records + CHARACTERS.numbers[CHARACTERS.blocks[point >> 7] * 128 + (point & 127)]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_sequence(text: Span, at: cython.p_Py_ssize_t) -> cython.int:
    """The value of the UTF-8 sequence at `at`, which moves past it; or NO_SEQUENCE, past one byte.

    A surrogate passes, since that is how half an emoji arrives.
    """
    start = at[0]
    point: cython.int = text.data[start]
    at[0] = start + 1
    if point < 0x80:
        return point
    more: cython.int = 1 if point < 0xE0 else 2 if point < 0xF0 else 3
    if point < 0xC2 or point > 0xF4 or start + more >= text.size:
        return NO_SEQUENCE
    point &= 0x3F >> more
    for i in range(1, more + 1):
        if not is_continuation(text.data[start + i]):
            return NO_SEQUENCE
        point = point << 6 | text.data[start + i] & 0x3F
    if point > 0x10FFFF or point < 1 << (5 * more + 1):  # too large, or overlong
        return NO_SEQUENCE
    at[0] += more
    return point


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_point(text: Span, at: cython.p_Py_ssize_t) -> cython.int:
    """The code point at `at`, which moves past it."""
    start = at[0]
    point = read_sequence(text, at)
    if point >= STRAY_BYTE:
        at[0] = start + 1
        return STRAY_BYTE
    return point


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_point(point: cython.int, out: p_uchar) -> cython.int:
    """Returns the number of bytes."""
    if point < 0x80:
        out[0] = point
        return 1
    more: cython.int = 1 if point < 0x800 else 2 if point < 0x10000 else 3
    out[0] = (0xFF80 >> more | point >> 6 * more) & 0xFF
    for i in range(1, more + 1):
        out[i] = 0x80 | point >> 6 * (more - i) & 0x3F
    return more + 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_kind(text: Span, at: cython.p_Py_ssize_t) -> cython.int:
    return character(read_point(text, at)).kind if at[0] < text.size else SPACE


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def flags_of(text: Span) -> cython.int:
    flags: cython.int = 0
    at: Py_ssize_t = 0
    while at < text.size:
        flags |= character(read_point(text, address(at))).flags
    return flags


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def cased_follows(text: Span, at: Py_ssize_t) -> bint:
    flags: cython.int = CASE_IGNORABLE
    while at < text.size and flags & CASE_IGNORABLE:
        flags = character(read_point(text, address(at))).flags
    return flags & CASED != 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_case(
    text: Span, at: cython.p_Py_ssize_t, upper: bint, after_cased: pointer[bint], out: p_uchar
) -> cython.int:
    """Write the character at `at` in one case. It grows by half at most. Returns the number of bytes."""
    point = read_point(text, at)
    if point == STRAY_BYTE:
        out[0], after_cased[0] = text.data[at[0] - 1], False
        return 1
    record = character(point)
    if point == CAPITAL_SIGMA and not upper and after_cased[0] and not cased_follows(text, at[0]):
        point = FINAL_SIGMA
    else:
        point += record.upper if upper else record.lower
    if not record.flags & CASE_IGNORABLE:
        after_cased[0] = record.flags & CASED != 0
    return write_point(point, out)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def composition(first: cython.int, second: cython.int) -> cython.int:
    """The one character that two make, or 0."""
    leading, vowel = first - FIRST_LEADING, second - FIRST_VOWEL
    if 0 <= leading < LEADING_COUNT and 0 <= vowel < VOWEL_COUNT:
        return FIRST_SYLLABLE + (leading * VOWEL_COUNT + vowel) * TRAILING_COUNT
    syllable, trailing = first - FIRST_SYLLABLE, second - NO_TRAILING
    is_syllable: bint = 0 <= syllable < LEADING_COUNT * VOWEL_COUNT * TRAILING_COUNT
    if is_syllable and syllable % TRAILING_COUNT == 0 and 0 < trailing < TRAILING_COUNT:
        return first + trailing
    key: uint64_t = cast(uint64_t, first) << POINT_BITS | cast(uint64_t, second)
    low: Py_ssize_t = 0
    high: Py_ssize_t = CHARACTERS.pair_count - 1
    while low < high:
        middle = (low + high) >> 1
        if CHARACTERS.pairs[middle] >> POINT_BITS < key:
            low = middle + 1
        else:
            high = middle
    if CHARACTERS.pairs[low] >> POINT_BITS != key:
        return 0
    return CHARACTERS.pairs[low] & ((1 << POINT_BITS) - 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def insert_in_order(points: cython.p_int, size: Py_ssize_t, point: cython.int) -> void:
    """Append a code point. A mark goes before the marks of higher classes that end the list."""
    combining, to = character(point).combining, size
    while to > max(size - MOST_MARKS, 0) and 0 < combining < character(max(points[to - 1], 0)).combining:
        points[to] = points[to - 1]
        to -= 1
    points[to] = point


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def decompose(text: Span, fold: bint, points: cython.p_int) -> Py_ssize_t:
    """Write NFD's code points, two for each byte at most. A stray byte is written as its negative."""
    size: Py_ssize_t = 0
    at: Py_ssize_t = 0
    alone = declare(uint32_t[2])
    while at < text.size:
        point = read_point(text, address(at))
        place = character(point).folded if fold else character(point).canonical
        if point == STRAY_BYTE or point == 0:
            points[size] = -cast(cython.int, text.data[at - 1])
            size += 1
            continue
        alone[0], alone[1] = point, 0
        part: pointer[uint32_t] = CHARACTERS.expansions + place if place else address(alone[0])
        while part[0]:
            insert_in_order(points, size, part[0])
            size += 1
            part += 1
    return size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def recompose(points: cython.p_int, size: Py_ssize_t) -> Py_ssize_t:
    """Turn NFD's code points into NFC's, and return how many there then are."""
    kept: Py_ssize_t = 0
    starter: Py_ssize_t = -1
    last: cython.int = 0
    for i in range(size):
        record = character(max(points[i], 0))
        if starter >= 0 and record.flags & UNSETTLED and (kept == starter + 1 or last < record.combining):
            joined = composition(max(points[starter], 0), points[i])
            if joined:
                points[starter] = joined
                continue
        last = record.combining
        if last == 0:
            starter = kept
        points[kept] = points[i]
        kept += 1
    return kept


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def normal_form(text: Span, fold: bint, points: cython.p_int, out: p_uchar, room: Py_ssize_t) -> Span:
    """NFC in `out`, after folding if asked; or `text` if that has no room. `points` is for `decompose`."""
    count = recompose(points, decompose(text, fold, points))
    size: Py_ssize_t = 0
    for i in range(count):
        if size + LONGEST_CHARACTER > room:
            return text
        if points[i] < 0:
            out[size] = -points[i]
            size += 1
        else:
            size += write_point(points[i], out + size)
    return Span(out, size)
