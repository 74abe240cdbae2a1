"""Packs sorted keys into the double-array trie that subwords/tables.py walks.

A node is its value << 32 | its children's base << 8 | its byte. The child for a byte lies at base ^ byte.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, uchar, void
from cython.cimports.libc.stdint import uint32_t, uint64_t

from ftstore.kernels.subwords.tables import TRIE_ROOT
from ftstore.kernels.table.words import VocabularyView

MOST_NODES = declare(cython.const[cython.int], 1 << 24)  # a base has 24 bits
NODE_BLOCK = declare(cython.const[cython.int], 256)  # the places that one base reaches
SEARCHED_NODES = declare(cython.const[cython.int], 2048)  # gaps further back than this stay empty
# Until its turn comes a node has this base, so that its place counts as taken.
WAITING_BASE = declare(cython.const[cython.int], 1)

# The keys [first, stop), which share the `depth` bytes that lead to `node`.
Branch = cython.struct(node=Py_ssize_t, first=Py_ssize_t, stop=Py_ssize_t, depth=Py_ssize_t)
# A node's children. Child k has the keys from starts[k] to starts[k + 1].
Children = cython.struct(count=Py_ssize_t, labels=uchar[256], starts=Py_ssize_t[257])
TriePacker = cython.struct(
    keys=VocabularyView,
    values=pointer[uint32_t],
    room=Py_ssize_t,
    nodes=pointer[uint64_t],
    is_base=p_uchar,
    lowest=Py_ssize_t,  # no place before this one is tried
    end=Py_ssize_t,  # of the blocks in use
    waiting=pointer[Branch],  # a stack, with room for a branch a key
    waiting_count=Py_ssize_t,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def trie_node(value: uint32_t, base: Py_ssize_t, label: uchar) -> uint64_t:
    return cast(uint64_t, value) << 32 | cast(uint64_t, base) << 8 | label


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def list_children(keys: pointer[VocabularyView], branch: Branch, children: pointer[Children]) -> void:
    count: Py_ssize_t = 0
    for key in range(branch.first, branch.stop):
        label = keys.data[keys.offsets[key] + branch.depth]
        if count == 0 or label != children.labels[count - 1]:
            children.labels[count], children.starts[count] = label, key
            count += 1
    children.count, children.starts[count] = count, branch.stop


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def children_fit(packer: pointer[TriePacker], children: pointer[Children], base: Py_ssize_t) -> bint:
    for k in range(children.count):
        if packer.nodes[base ^ children.labels[k]]:
            return False
    return not packer.is_base[base]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def claim_base(packer: pointer[TriePacker], children: pointer[Children]) -> Py_ssize_t:
    """The first base at which all the children have free places. A new block always has one."""
    packer.lowest = max(packer.lowest, packer.end - SEARCHED_NODES)
    while packer.lowest < packer.end and packer.nodes[packer.lowest]:
        packer.lowest += 1
    place = packer.lowest
    while not children_fit(packer, children, place ^ children.labels[0]):
        place += 1
    base = place ^ children.labels[0]
    packer.is_base[base] = True
    packer.end = max(packer.end, (base // NODE_BLOCK + 1) * NODE_BLOCK)
    return base


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def place_children(
    packer: pointer[TriePacker], children: pointer[Children], base: Py_ssize_t, depth: Py_ssize_t
) -> void:
    for k in range(children.count):
        node = base ^ children.labels[k]
        packer.nodes[node] = trie_node(0, WAITING_BASE, children.labels[k])
        packer.waiting[packer.waiting_count] = Branch(node, children.starts[k], children.starts[k + 1], depth)
        packer.waiting_count += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def pack_keys(packer: pointer[TriePacker]) -> bint:
    """False if they need more room. It goes depth first, which keeps the end of a word in few cache lines."""
    keys, children = address(packer.keys), declare(Children)
    packer.lowest = packer.end = TRIE_ROOT + NODE_BLOCK
    packer.waiting_count = 0
    list_children(keys, Branch(0, 0, keys.size, 0), address(children))
    place_children(packer, address(children), TRIE_ROOT, 1)
    while packer.waiting_count:
        packer.waiting_count -= 1
        branch = packer.waiting[packer.waiting_count]
        value: uint32_t = 0
        if keys.offsets[branch.first + 1] - keys.offsets[branch.first] == branch.depth:  # a key ends here
            value = packer.values[branch.first]
            branch.first += 1
        list_children(keys, branch, address(children))
        base: Py_ssize_t = 0
        if children.count:
            if packer.end + NODE_BLOCK > packer.room:
                return False
            base = claim_base(packer, address(children))
            place_children(packer, address(children), base, branch.depth + 1)
        packer.nodes[branch.node] = trie_node(value, base, cast(uchar, packer.nodes[branch.node]))
    return True
