"""Turns a `Subwords` into its C view, and checks every size that the kernels trust."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, cast, p_double, p_float, p_uchar, pointer, void
from cython.cimports.libc.stdint import int32_t, uint16_t, uint32_t, uint64_t

from ftstore.kernels.api.binding import (
    BYTE_VALUES,
    FLOAT32,
    FLOAT64,
    INT32,
    UINT8,
    UINT32,
    allocate,
    pin,
    require,
)
from ftstore.kernels.api.names import BYTE_PATTERNS, BYTE_PREFIXES, STEP_KINDS, SUBWORD_KINDS
from ftstore.kernels.base.characters import CHARACTER_BLOCKS
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.byte_patterns import NO_PATTERN
from ftstore.kernels.subwords.normalizing import (
    CHARSMAP_STEP,
    MAP_STEP,
    ORDER_STEP,
    PREPEND_STEP,
    REPLACE_STEP,
    RUNS_STEP,
)
from ftstore.kernels.subwords.segmenting import BPE, BYTE_BPE, UNIGRAM, WORDPIECE
from ftstore.kernels.subwords.tables import (
    AFTER_STEPS,
    BEFORE_STEPS,
    TRIE_ROOT,
    ByteLevelView,
    ChartView,
    ScoresView,
    StepView,
    SubwordsView,
    TrieView,
)
from ftstore.system.limits import MAX_STEPS, MAX_TOKEN_BYTES

CHART_BLOCK = 128  # code points
MOST_CHART_BLOCKS = 2**16
MOST_CHARSMAP_UNITS = 2**30
SEAM_BYTES = BYTE_VALUES * BYTE_VALUES // 8  # a bit for each pair of bytes
NO_TOKEN_LIMIT = 2**62


@cython.cfunc
def bind_chart(view: pointer[ChartView], chart: Any, pinned: list) -> void:
    blocks, rest = divmod(chart.values.size, CHART_BLOCK)
    require(0 < blocks <= MOST_CHART_BLOCKS and not rest, "a chart of characters has a wrong size")
    view.blocks = cast(pointer[uint16_t], pin(chart.blocks, np.uint16, CHARACTER_BLOCKS, pinned))
    view.values = cast(pointer[uint32_t], pin(chart.values, UINT32, chart.values.size, pinned))
    view.last = blocks - 1


@cython.cfunc
def bind_trie(view: pointer[TrieView], nodes: Any, pinned: list) -> void:
    require(nodes.size >= TRIE_ROOT + BYTE_VALUES, "a trie has no root")
    view.nodes = cast(pointer[uint64_t], pin(nodes, np.uint64, nodes.size, pinned))
    view.size = nodes.size


@cython.cfunc
def bind_piece_trie(view: pointer[TrieView], tokenizer: Any, pinned: list) -> void:
    nodes = tokenizer.compact_trie
    if nodes is None:
        bind_trie(view, tokenizer.trie, pinned)
        return
    require(nodes.size >= TRIE_ROOT + BYTE_VALUES, "a trie has no root")
    view.compact = cast(pointer[uint32_t], pin(nodes, UINT32, nodes.size, pinned))
    view.size, view.is_compact = nodes.size, True


@cython.cfunc
def bind_scores(view: pointer[ScoresView], tokenizer: Any, pinned: list) -> void:
    view.size, view.is_coded = tokenizer.pieces + 1, tokenizer.score_codes is not None
    if view.is_coded:
        view.codes = cast(pointer[uint32_t], pin(tokenizer.score_codes, UINT32, view.size, pinned))
        view.size = tokenizer.scores.size
        require(view.size > 0, "the list of scores is empty")
    view.listed = cast(p_double, pin(tokenizer.scores, FLOAT64, view.size, pinned))


@cython.cfunc
def bind_bytes(view: pointer[Span], text: Any, pinned: list) -> void:
    data = np.frombuffer(text.encode(), UINT8) if isinstance(text, str) else text
    view.data, view.size = cast(p_uchar, pin(data, UINT8, data.size, pinned)), data.size


@cython.cfunc
def bind_step(view: pointer[StepView], step: Any, pinned: list) -> void:
    view.kind = STEP_KINDS.index(step.kind)
    view.number, view.skips_ascii = step.number, bool(step.skips_ascii)
    bind_bytes(address(view.text), "" if step.text is None else step.text, pinned)
    if view.kind not in (REPLACE_STEP, PREPEND_STEP):
        bind_chart(address(view.chart), step.chart, pinned)
    if view.kind in (MAP_STEP, CHARSMAP_STEP, ORDER_STEP, RUNS_STEP):
        view.quick = cast(p_uchar, pin(step.quick, UINT8, BYTE_VALUES, pinned))
    if step.table is not None:
        view.table_size = step.table.size
        view.table = cast(pointer[uint32_t], pin(step.table, UINT32, view.table_size, pinned))
    require(
        view.kind != CHARSMAP_STEP or 0 < view.table_size < MOST_CHARSMAP_UNITS, "a charsmap has no table"
    )
    require(view.kind != REPLACE_STEP or 0 < view.number <= view.text.size, "a step has no pattern")


@cython.cfunc
def bind_byte_level(view: pointer[ByteLevelView], tokenizer: Any, pinned: list) -> void:
    rule = tokenizer.byte_level
    view.prefix, view.pattern = BYTE_PREFIXES.index(rule.prefix), BYTE_PATTERNS.index(rule.pattern)
    view.digits, view.slots, view.merges = rule.digits, tokenizer.pairs.size, tokenizer.merged.size
    require(view.digits >= 0, "a number of digits is negative")
    require(view.merges < view.slots < 2**31, "the table of merges has a wrong size")
    require(tokenizer.byte_tokens is not None, "the bytes have no tokens")
    view.pairs = cast(pointer[uint64_t], pin(tokenizer.pairs, np.uint64, view.slots, pinned))
    view.merged = cast(pointer[uint32_t], pin(tokenizer.merged, UINT32, view.merges, pinned))
    if view.pattern != NO_PATTERN:
        bind_chart(address(view.roles), rule.roles, pinned)


@cython.cfunc
@cython.exceptval(-1)
def token_limit(most: Any) -> Py_ssize_t:
    require(most is None or most >= 0, "a limit of tokens is negative")
    return NO_TOKEN_LIMIT if most is None else min(most, NO_TOKEN_LIMIT)


@cython.cfunc
def bind_normalizer(view: pointer[SubwordsView], tokenizer: Any, pinned: list) -> void:
    view.step_count = len(tokenizer.steps)
    require(view.step_count <= MAX_STEPS, "a normaliser has too many steps")
    view.steps = cast(pointer[StepView], allocate(view.step_count * cython.sizeof(StepView), pinned))
    for i in range(view.step_count):
        bind_step(view.steps + i, tokenizer.steps[i], pinned)
    if tokenizer.settled is not None:
        bind_chart(address(view.settled), tokenizer.settled, pinned)


@cython.cfunc
def bind_added_trie(view: pointer[SubwordsView], stage: cython.int, nodes: Any, pinned: list) -> void:
    bind_trie(address(view.added[stage]), nodes, pinned)
    openers = np.flatnonzero(nodes[TRIE_ROOT : TRIE_ROOT + BYTE_VALUES])
    view.added_openers[stage] = openers[0] if len(openers) == 1 else -1


@cython.cfunc
def bind_added_tokens(view: pointer[SubwordsView], tokenizer: Any, pinned: list) -> void:
    view.shared_spaces = bool(tokenizer.shared_spaces)
    if tokenizer.added is not None:
        bind_added_trie(view, BEFORE_STEPS, tokenizer.added, pinned)
    if tokenizer.added_normalized is not None:
        bind_added_trie(view, AFTER_STEPS, tokenizer.added_normalized, pinned)
    if tokenizer.added is not None or tokenizer.added_normalized is not None:
        bind_chart(address(view.edges), tokenizer.edges, pinned)


@cython.cfunc
def bind_splitting(view: pointer[SubwordsView], tokenizer: Any, pinned: list) -> void:
    if tokenizer.classes is not None:
        bind_chart(address(view.classes), tokenizer.classes, pinned)
    if tokenizer.metaspace is not None:
        mark, prepend, split = tokenizer.metaspace
        require(len(mark) == 1 and prepend in ("always", "first", "never"), "the metaspace is malformed")
        bind_bytes(address(view.mark), mark, pinned)
        view.marks_first, view.marks_others = prepend != "never", prepend == "always"
        view.splits_at_mark = bool(split)


@cython.cfunc
def bind_segmenting(view: pointer[SubwordsView], tokenizer: Any, pinned: list) -> void:
    bind_bytes(address(view.prefix), tokenizer.prefix, pinned)
    if tokenizer.byte_tokens is not None:
        view.byte_tokens = cast(pointer[int32_t], pin(tokenizer.byte_tokens, INT32, BYTE_VALUES, pinned))
    if view.kind in (WORDPIECE, UNIGRAM):
        bind_piece_trie(address(view.trie), tokenizer, pinned)
    if view.kind == UNIGRAM:
        bind_scores(address(view.scores), tokenizer, pinned)
    if view.kind == BYTE_BPE:
        bind_byte_level(address(view.byte_level), tokenizer, pinned)
    if view.kind in (BPE, BYTE_BPE):
        view.ranks = cast(pointer[uint32_t], pin(tokenizer.ranks, UINT32, view.pieces, pinned))
        view.seams = cast(p_uchar, pin(tokenizer.seams, UINT8, SEAM_BYTES, pinned))


@cython.cfunc
def bind_subwords(view: pointer[SubwordsView], tokenizer: Any, tokens: Py_ssize_t, pinned: list) -> void:
    view.kind = SUBWORD_KINDS.index(tokenizer.kind)
    view.pieces, view.unknown = tokenizer.pieces, tokenizer.unknown
    view.longest, view.word_limit = tokenizer.longest, tokenizer.word_limit
    view.token_characters, view.drops_unknown = tokenizer.token_characters, bool(tokenizer.drops_unknown)
    view.fuses_unknown, view.whole_words = bool(tokenizer.fuses_unknown), bool(tokenizer.whole_words)
    require(view.kind > 0 and 0 < view.pieces <= tokens, "a tokenizer and its vocabulary differ in size")
    lacks_unknown: cython.bint = view.unknown == -1 and view.kind in (BPE, BYTE_BPE)
    require(lacks_unknown or 0 <= view.unknown < tokens, "the unknown token is out of range")
    require(0 < view.longest <= MAX_TOKEN_BYTES, "the longest token is out of range")
    require(0 <= view.token_characters <= MAX_TOKEN_BYTES, "the median token is out of range")
    view.max_tokens, view.unit = token_limit(tokenizer.max_tokens), bool(tokenizer.normalize)
    if tokenizer.weights is not None:
        view.weights = cast(p_float, pin(tokenizer.weights, FLOAT32, tokens, pinned))
    bind_normalizer(view, tokenizer, pinned)
    bind_added_tokens(view, tokenizer, pinned)
    bind_splitting(view, tokenizer, pinned)
    bind_segmenting(view, tokenizer, pinned)
