"""Normalising and tagging a text in one pass, for tokenizers such as BERT's.

Their steps treat nearly every character by itself. So a character goes through the steps once, and a table
remembers the result. ASCII needs no table, since it follows a rule that serves 32 bytes at a time.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, uchar
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.characters import LONGEST_CHARACTER
from ftstore.kernels.base.growing import make_room
from ftstore.kernels.base.lanes import find_byte
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.cutting import ISOLATED_CLASS
from ftstore.kernels.subwords.normalizing import (
    COMBINING_CLASS,
    LONGEST_REPLACEMENT,
    MAP_STEP,
    ORDER_STEP,
    copy_into,
    substitute_characters,
)
from ftstore.kernels.subwords.segmenting import Segmenter
from ftstore.kernels.subwords.tables import (
    AFTER_STEPS,
    StepView,
    SubwordsView,
    charted,
    may_have_added,
    read_charted,
    read_scalar,
)
from ftstore.kernels.subwords.tags import (
    OPENS_WORD,
    first_tag,
    make_room_for_tags,
    tag_character,
)

MOST_KNOWN_BYTES = declare(cython.const[cython.int], 11)  # of a normalised character
KnownCharacter = cython.struct(key=uint32_t, size=uchar, text=uchar[11], tags=uchar[16])
CHARACTER_BITS = declare(cython.const[cython.int], 12)
# All zeros is an empty one.
CharacterMemo = cython.struct(
    known=KnownCharacter[4096],
    is_tried=bint,
    suits=bint,  # the tokenizer
    lowering=uchar,  # what is added to an ASCII capital
    letter_class=uchar,  # which ASCII digits have too
)
ASCII_AT_ONCE = declare(cython.const[cython.int], 32)  # as many bytes as `find_byte` reads
NOT_PRINTABLE = declare(cython.const[cython.int], 255)  # as a tag
BYTES_BETWEEN_CHECKS = declare(cython.const[cython.int], 256)  # for room


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def drops_marks(order: pointer[StepView], text: Span) -> bint:
    """Whether the step after `order` deletes all the text's marks, so that their order does not matter."""
    at: Py_ssize_t = 0
    while at < text.size:
        point = read_scalar(text, address(at))
        if charted(address(order.chart), point) & COMBINING_CLASS:
            replacement = charted(address(order[1].chart), point)
            if not replacement or replacement & LONGEST_REPLACEMENT:
                return False
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def learn_character(segmenter: pointer[Segmenter], text: Span, known: pointer[KnownCharacter]) -> cython.int:
    """Fill `known` but for its key. False if `text` is no character, depends on others, or does not fit."""
    view = segmenter.view
    at: Py_ssize_t = 0
    read_scalar(text, address(at))
    if at != text.size or (at == 1 and text.data[0] >= 0x80):
        return False
    copies: Py_ssize_t = 0
    for number in range(view.step_count):
        step = view.steps + number
        if step.kind == MAP_STEP:
            out = address(segmenter.normalized[copies % 2])
            out.size = 0
            substitute_characters(step, text, out)
            text, copies = Span(out.data, out.size), copies + 1
        if text.size > MOST_KNOWN_BYTES or (step.kind == ORDER_STEP and not drops_marks(step, text)):
            return False
    known.size, at = text.size, 0
    while at < text.size:
        start = at
        kind = read_charted(address(view.classes), text, address(at))
        if kind >= OPENS_WORD:
            return False
        tag_character(address(known.tags[start]), kind)
        memcpy(address(known.text[start]), text.data + start, at - start)
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mask_within(byte: uchar, first: uchar, last: uchar) -> uchar:
    """All ones or 0. A loop that chooses by masks vectorises."""
    offset: uchar = byte - first
    width: uchar = last - first
    return -cast(uchar, min(offset, width) == offset)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_ascii(memo: pointer[CharacterMemo], source: p_uchar, text: p_uchar, tags: p_uchar) -> Py_ssize_t:
    """Normalise and tag 32 bytes, and return how many came before the first that is not printable ASCII."""
    lowering, letter_class = memo.lowering, memo.letter_class
    lowered, tagged = declare(uchar[32]), declare(uchar[32])
    for i in range(ASCII_AT_ONCE):
        byte: uchar = source[i]
        in_word = mask_within(byte | 32, ord("a"), ord("z")) | mask_within(byte, ord("0"), ord("9"))
        alone = mask_within(byte, ord("!"), ord("~")) & ~in_word
        other = ~mask_within(byte, ord(" "), ord("~"))
        tagged[i] = letter_class & in_word | (ISOLATED_CLASS | OPENS_WORD) & alone | NOT_PRINTABLE & other
        lowered[i] = byte + (lowering & mask_within(byte, ord("A"), ord("Z")))
    memcpy(text, lowered, ASCII_AT_ONCE)
    memcpy(tags, tagged, ASCII_AT_ONCE)
    return min(find_byte(tagged, NOT_PRINTABLE), ASCII_AT_ONCE)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def has_simple_steps(view: pointer[SubwordsView]) -> bint:
    """Whether each maps characters, or orders marks for the next to map."""
    for number in range(view.step_count):
        step = view.steps + number
        precedes_map: bint = number + 1 < view.step_count and step[1].kind == MAP_STEP
        if not (step.kind == MAP_STEP or (step.kind == ORDER_STEP and precedes_map)):
            return False
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def suits_memo(segmenter: pointer[Segmenter], memo: pointer[CharacterMemo]) -> cython.int:
    """Take the rule for ASCII from "A", and try it against the steps for every printable character."""
    view, known = segmenter.view, declare(KnownCharacter)
    if view.classes.values == cython.NULL or not has_simple_steps(view):
        return False
    if view.added[AFTER_STEPS].size and view.added_openers[AFTER_STEPS] < 0:
        return False  # most texts would be normalised twice
    if not learn_character(segmenter, Span(cast(p_uchar, b"A"), 1), address(known)) or not known.size:
        return False
    memo.lowering, memo.letter_class = known.text[0] - ord("A"), known.tags[0]
    source, text, tags = declare(uchar[128]), declare(uchar[128]), declare(uchar[128])
    for byte in range(128):
        source[byte] = byte
    for block in range(4):
        at = ASCII_AT_ONCE * block
        write_ascii(memo, address(source[at]), address(text[at]), address(tags[at]))
    for byte in range(ord(" "), 127):
        if not learn_character(segmenter, Span(address(source[byte]), 1), address(known)):
            return False
        if known.size != 1 or known.text[0] != text[byte] or known.tags[0] != tags[byte]:
            return False
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def size_by_lead(byte: uchar) -> Py_ssize_t:
    """Of the character that it starts. The digits are the sizes for each value of its high half."""
    sizes: uint64_t = 0x4322111111111111
    return sizes >> (byte >> 4) * 4 & 15


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def recall_character(
    segmenter: pointer[Segmenter], character: Span, place: pointer[pointer[KnownCharacter]]
) -> cython.int:
    """Point `place` at what it becomes, or return False as `learn_character` does."""
    key: uint32_t = 0
    memcpy(address(key), character.data, LONGEST_CHARACTER)
    # No character's key is 0, since one that starts with NUL has no second byte.
    key = key & cast(uint32_t, 0xFFFFFFFF) >> (32 - 8 * character.size) ^ 256
    memo = cast(pointer[CharacterMemo], segmenter.characters)
    known = address(memo.known[cast(uint32_t, key * cast(uint32_t, 0x9E3779B1)) >> (32 - CHARACTER_BITS)])
    if known.key != key:
        known.key = 0
        if not learn_character(segmenter, character, known):
            return False
        known.key = key
    place[0] = known
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def starts_with_ascii(data: p_uchar) -> bint:
    """Four bytes of it, so that a space or a comma in another script causes no change of loop."""
    four: uint32_t = 0
    memcpy(address(four), data, 4)
    return four & cast(uint32_t, 0x80808080) == 0 and cast(uchar, data[0] - ord(" ")) < 95


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def recalls_characters(segmenter: pointer[Segmenter]) -> cython.int:
    """Whether the call has a memo, and its tokenizer suits one."""
    memo = cast(pointer[CharacterMemo], segmenter.characters)
    if memo == cython.NULL:
        return False
    if not memo.is_tried:
        memo.suits = suits_memo(segmenter, memo)
        memo.is_tried = True
    return memo.suits


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def append_recalled(segmenter: pointer[Segmenter], text: Span) -> cython.int:
    """Add a text that is not empty to the block, with its tags. False if it must go through the steps."""
    memo = cast(pointer[CharacterMemo], segmenter.characters)
    copy_into(address(segmenter.marked), address(text))  # which may be read past its end
    text.data[text.size] = 0
    known = declare(pointer[KnownCharacter])
    at: Py_ssize_t = 0
    size = segmenter.block.normalized.size
    while at < text.size:
        stop = min(at + BYTES_BETWEEN_CHECKS, text.size)
        room = size + MOST_KNOWN_BYTES * (stop - at) + 2 * ASCII_AT_ONCE
        make_room(address(segmenter.block.normalized), room)
        make_room_for_tags(address(segmenter.block.tags), room)
        out, tags = segmenter.block.normalized.data, first_tag(address(segmenter.block.tags))
        while at < stop:
            if starts_with_ascii(text.data + at):
                count = write_ascii(memo, text.data + at, out + size, tags + size)
                while count == ASCII_AT_ONCE and at + ASCII_AT_ONCE < stop:
                    at, size = at + ASCII_AT_ONCE, size + ASCII_AT_ONCE
                    count = write_ascii(memo, text.data + at, out + size, tags + size)
                at, size = at + count, size + count
                continue
            character = Span(text.data + at, size_by_lead(text.data[at]))
            if not recall_character(segmenter, character, address(known)):
                return False
            memcpy(out + size, known.text, 16)
            memcpy(tags + size, known.tags, 16)
            at, size = at + character.size, size + known.size
    normalized = Span(
        segmenter.block.normalized.data + segmenter.block.normalized.size,
        size - segmenter.block.normalized.size,
    )
    if may_have_added(segmenter.view, AFTER_STEPS, normalized):
        return False
    segmenter.block.normalized.size = size
    return True
