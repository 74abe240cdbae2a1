"""The views of a tokenizer's tables, and lookups that stay inside them whatever they hold."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_double, p_float, p_uchar, pointer, uchar
from cython.cimports.libc.stdint import int32_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memchr

from ftstore.kernels.base.characters import LONGEST_CHARACTER, NO_SEQUENCE, read_sequence
from ftstore.kernels.base.spans import Span, is_continuation

# These mirror ftstore.format.tokenizer. subword_binding.py fills them.
ChartView = cython.struct(blocks=pointer[uint16_t], values=pointer[uint32_t], last=uint32_t)
TrieView = cython.struct(nodes=pointer[uint64_t], compact=pointer[uint32_t], size=Py_ssize_t, is_compact=bint)
ScoresView = cython.struct(listed=p_double, size=Py_ssize_t, codes=pointer[uint32_t], is_coded=bint)
StepView = cython.struct(
    kind=cython.int,
    chart=ChartView,
    text=Span,
    table=pointer[uint32_t],
    table_size=Py_ssize_t,
    number=Py_ssize_t,
    skips_ascii=bint,
    quick=p_uchar,
)
ByteLevelView = cython.struct(
    prefix=cython.int,
    pattern=cython.int,
    roles=ChartView,
    digits=Py_ssize_t,
    pairs=pointer[uint64_t],
    slots=uint64_t,
    merged=pointer[uint32_t],
    merges=uint64_t,
)
SubwordsView = cython.struct(
    kind=cython.int,  # 0: the model has no tokenizer
    pieces=Py_ssize_t,
    longest=Py_ssize_t,
    unknown=Py_ssize_t,
    steps=pointer[StepView],
    step_count=Py_ssize_t,
    settled=ChartView,
    added=TrieView[2],  # BEFORE_STEPS and AFTER_STEPS
    added_openers=cython.int[2],  # for each, the byte that all its keys start with, or -1
    edges=ChartView,
    shared_spaces=bint,
    classes=ChartView,
    mark=Span,  # empty without a metaspace
    marks_first=bint,
    marks_others=bint,
    splits_at_mark=bint,
    byte_tokens=pointer[int32_t],
    prefix=Span,
    word_limit=Py_ssize_t,
    trie=TrieView,
    scores=ScoresView,
    ranks=pointer[uint32_t],
    seams=p_uchar,
    fuses_unknown=bint,
    whole_words=bint,
    byte_level=ByteLevelView,
    token_characters=Py_ssize_t,
    drops_unknown=bint,
    max_tokens=Py_ssize_t,
    unit=bint,
    weights=p_float,
)

BEFORE_STEPS = declare(cython.const[cython.int], 0)
AFTER_STEPS = declare(cython.const[cython.int], 1)
TRIE_ROOT = declare(cython.const[cython.int], 256)
# A compact node is a field, which is its base if it has one and else its value, two flags, and its byte.
COMPACT_HAS_BASE = declare(cython.const[cython.int], 1 << 8)
COMPACT_HAS_VALUE = declare(cython.const[cython.int], 1 << 9)
COMPACT_FIELD_SHIFT = declare(cython.const[cython.int], 10)
VALUE_CHILD = declare(cython.const[cython.int], 255)  # holds the value of a compact node that has a base
REPLACEMENT_CHARACTER = declare(cython.const[cython.int], 0xFFFD)
FIRST_SURROGATE = declare(cython.const[cython.int], 0xD800)
LAST_SURROGATE = declare(cython.const[cython.int], 0xDFFF)
# In the chart `edges`.
EDGE_SPACE = declare(cython.const[cython.int], 1)
EDGE_WORD = declare(cython.const[cython.int], 2)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_scalar(text: Span, at: cython.p_Py_ssize_t) -> cython.int:
    """The code point at `at`, which moves past it. A byte that is not UTF-8 counts as U+FFFD."""
    start = at[0]
    point = read_sequence(text, at)
    if point == NO_SEQUENCE or FIRST_SURROGATE <= point <= LAST_SURROGATE:
        at[0] = start + 1
        return REPLACEMENT_CHARACTER
    return point


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def first_characters(text: Span, count: Py_ssize_t) -> Span:
    if text.size <= count:
        return text
    at: Py_ssize_t = 0
    while count > 0 and at < text.size:
        read_scalar(text, address(at))
        count -= 1
    return Span(text.data, at)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def charted(chart: pointer[ChartView], point: cython.int) -> uint32_t:
    if point < 0x80:
        return chart.values[point]
    return chart.values[min(cast(uint32_t, chart.blocks[point >> 7]), chart.last) * 128 + (point & 127)]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_charted_sequence(chart: pointer[ChartView], text: Span, at: cython.p_Py_ssize_t) -> uint32_t:
    return charted(chart, read_scalar(text, at))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_charted(chart: pointer[ChartView], text: Span, at: cython.p_Py_ssize_t) -> uint32_t:
    """The number of the character at `at`, which moves past it. Only ASCII is short enough to inline."""
    byte = text.data[at[0]]
    if byte < 0x80:
        at[0] += 1
        return chart.values[byte]
    after = at[0]  # a copy, so that the caller's can stay in a register
    value = read_charted_sequence(chart, text, address(after))
    at[0] = after
    return value


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_charted_back(chart: pointer[ChartView], text: Span, at: cython.p_Py_ssize_t) -> uint32_t:
    """The number of the character that ends at `at`, which moves to its start."""
    start: Py_ssize_t = at[0] - 1
    while start > max(at[0] - LONGEST_CHARACTER, 0) and is_continuation(text.data[start]):
        start -= 1
    stop: Py_ssize_t = start
    point = read_scalar(text, address(stop))
    if stop != at[0]:
        start, point = at[0] - 1, REPLACEMENT_CHARACTER
    at[0] = start
    return charted(chart, point)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def stripped(chart: pointer[ChartView], text: Span, left: bint, right: bint) -> Span:
    at: Py_ssize_t = 0
    if left:
        while text.size and read_charted(chart, text, address(at)) & EDGE_SPACE:
            text = Span(text.data + at, text.size - at)
            at = 0
    if right:
        at = text.size
        while text.size and read_charted_back(chart, text, address(at)) & EDGE_SPACE:
            text.size = at
    return text


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def ends_key(trie: TrieView, node: uint64_t) -> bint:
    if trie.is_compact:
        return node & COMPACT_HAS_VALUE != 0
    return node >> 32 != 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def node_value(trie: TrieView, node: uint64_t) -> uint32_t:
    """Of a node at which a key ends."""
    if not trie.is_compact:
        return node >> 32
    field: Py_ssize_t = node >> COMPACT_FIELD_SHIFT
    if node & COMPACT_HAS_BASE:
        return trie.compact[min(field ^ VALUE_CHILD, trie.size - 1)] >> COMPACT_FIELD_SHIFT
    return field


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def node_base(trie: TrieView, node: uint64_t) -> Py_ssize_t:
    """Where its children are; 0 if it has none."""
    if trie.is_compact:
        return node >> COMPACT_FIELD_SHIFT if node & COMPACT_HAS_BASE else 0
    return node >> 8 & 0xFFFFFF


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def trie_child(trie: TrieView, base: Py_ssize_t, byte: uchar) -> uint64_t:
    """0 if there is none. Unless it is compact, a node is its value << 32 | its base << 8 | its byte."""
    place = min(base ^ byte, trie.size - 1)
    node: uint64_t = trie.compact[place] if trie.is_compact else trie.nodes[place]
    return node if node & 255 == byte else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def wide_node_at(trie: TrieView, place: Py_ssize_t) -> uint64_t:
    """In the form that is not compact, whichever the trie has. Its byte is yet to be checked."""
    place = min(place, trie.size - 1)
    if not trie.is_compact:
        return trie.nodes[place]
    node: uint64_t = trie.compact[place]
    field = node >> COMPACT_FIELD_SHIFT
    # As `node_base` and `node_value`, but by masks, since both flags are hard to predict.
    has_base, has_value = -(node // COMPACT_HAS_BASE & 1), -(node // COMPACT_HAS_VALUE & 1)
    beside: uint64_t = trie.compact[min(field & has_base ^ VALUE_CHILD, cast(uint64_t, trie.size - 1))]
    value = (beside >> COMPACT_FIELD_SHIFT & has_base | field & ~has_base) & has_value
    return value << 32 | (field & has_base) << 8 | node & 255


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def trie_longest(trie: TrieView, base: Py_ssize_t, text: Span, at: cython.p_Py_ssize_t) -> uint32_t:
    """The value of the longest key that starts at `at`, which moves past it; or 0."""
    last: uint64_t = 0
    stop = at[0]
    for i in range(at[0], text.size):
        node = trie_child(trie, base, text.data[i])
        stop = i + 1 if ends_key(trie, node) else stop
        last = node if ends_key(trie, node) else last
        base = node_base(trie, node)
        if not base:
            break
    at[0] = stop
    return node_value(trie, last)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def skip_to_added(view: pointer[SubwordsView], stage: cython.int, text: Span, at: Py_ssize_t) -> Py_ssize_t:
    """The next place from `at` on where an added token may start."""
    trie, opener = view.added[stage], view.added_openers[stage]
    if opener >= 0 and at < text.size:
        hit = cast(p_uchar, memchr(text.data + at, opener, text.size - at))
        return text.size if hit == cython.NULL else hit - text.data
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
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def may_have_added(view: pointer[SubwordsView], stage: cython.int, text: Span) -> bint:
    return view.added[stage].size != 0 and skip_to_added(view, stage, text, 0) < text.size
