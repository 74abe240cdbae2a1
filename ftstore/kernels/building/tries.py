"""Packs sorted keys into the double-array trie that kernels/subword_tables.py walks."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, cast, declare, uchar
from cython.cimports.libc.stdint import uint32_t, uint64_t

TRIE_NODES = declare(cython.const[cython.int], 1 << 24)  # a base has 24 bits
TRIE_WINDOW = declare(cython.const[cython.int], 2048)  # gaps further back than this stay empty


def pack_trie(words: Any, given: Any) -> Any:
    """`words` are distinct, sorted and not empty, and each has a uint32 value above 0. None if too many."""
    data: cython.const[uchar][::1] = words.data
    offsets: cython.const[uint32_t][::1] = words.offsets
    values: cython.const[uint32_t][::1] = given
    # Each node opens one new block at most, and pages that are never written cost nothing.
    room: Py_ssize_t = min(256 * (len(words.data) + 4), TRIE_NODES)
    result = np.zeros(room, np.uint64)
    nodes: uint64_t[::1] = result
    is_base: uchar[::1] = np.zeros(room, np.uint8)
    labels, starts = declare(uchar[256]), declare(Py_ssize_t[257])
    # Depth first, which keeps the end of a word in few cache lines.
    pending: list = [(-1, 0, len(given), 0)]
    node: Py_ssize_t
    first: Py_ssize_t
    last: Py_ssize_t
    depth: Py_ssize_t
    end: Py_ssize_t = 512
    lowest: Py_ssize_t = 512
    while pending:
        node, first, last, depth = pending.pop()
        if node >= 0 and offsets[first + 1] - offsets[first] == depth:
            nodes[node] |= cast(uint64_t, values[first]) << 32
            first += 1
        count: Py_ssize_t = 0
        for i in range(first, last):
            if count == 0 or data[offsets[i] + depth] != labels[count - 1]:
                labels[count], starts[count] = data[offsets[i] + depth], i
                count += 1
        starts[count] = last
        base: Py_ssize_t = 256
        if node >= 0 and count:
            lowest = max(lowest, end - TRIE_WINDOW)
            while lowest < end and nodes[lowest]:
                lowest += 1
            if end + 256 > room:
                return None
            for place in range(lowest, end + 1):
                base = place ^ labels[0]
                fits: Py_ssize_t = 0
                while fits < count and not nodes[base ^ labels[fits]] and not is_base[base]:
                    fits += 1
                if fits == count:
                    break
            is_base[base], end = True, max(end, (base | 255) + 1)
            nodes[node] = nodes[node] & ~cast(uint64_t, 0xFFFFFF00) | base << 8
        elif node >= 0:
            nodes[node] &= ~cast(uint64_t, 0xFFFFFF00)
        for k in range(count):
            # Until its turn comes a node has base 1, so that its place counts as taken.
            nodes[base ^ labels[k]] = 256 | labels[k]
            pending.append((base ^ labels[k], starts[k], starts[k + 1], depth + 1))
    return result[:end].copy()
