"""Reads the records of an LMDB file with plain reads, so that no change to the file can end the process.

LMDB itself reads through a mapping and trusts what it finds, so it dies if the file is cut short or
overwritten meanwhile. Its format is a tree of pages. The first two pages are headers, and each commit
writes new pages and then the older header. Store format 1 fixes the layout as LMDB 0.9's.
"""

import os
import struct
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import NamedTuple

from ftstore.errors import StoreError
from ftstore.io.disk import BINARY
from ftstore.io.mapping import Mapping, map_descriptor
from ftstore.io.stamps import Stamp, stamp

_PAGE = struct.Struct("<Q2xHH2x")  # its own number, its kind, and where its list of nodes ends
_HEADER = struct.Struct("<16xII16xI50xH32xQQQ")  # the fields of `_Header`
_NODE = struct.Struct("<IHH")  # two numbers whose meaning depends on the page's kind, and the key's length

_MAGIC, _FORMAT = 0xBEEFC0DE, 1
_PAGE_SIZES = [1 << bits for bits in range(9, 17)]
_MAX_DEPTH = 32
_BRANCH, _LEAF = 1, 2  # kinds of page
_OVERFLOWS = 1  # the flag of a record whose value has pages of its own


class _Header(NamedTuple):
    magic: int
    format: int
    page_size: int
    depth: int  # of the tree: 1 if the root is a leaf, and 0 if there is no record
    root: int
    last_page: int
    commit: int


class _Node(NamedTuple):
    """In a leaf, a record. In a branch, a child page and the least key that it may hold."""

    key: bytes
    size: int  # of the value
    flags: int
    end: int  # of the key, in the page. The value follows

    @property
    def child(self) -> int:
        """A branch has no values, and keeps a page's number in those two fields."""
        return self.size | self.flags << 32


class CatalogFile:
    """Follows one file through renames. It closes with its last reference, and so under no thread's read."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY | BINARY)
        weakref.finalize(self, os.close, self._descriptor)

    def stamp(self) -> Stamp:
        try:
            return stamp(self._descriptor)
        except OSError as error:
            raise self.unreadable(error.strerror) from None

    def read(self, start: int, size: int) -> bytes:
        try:
            return _read_at(self._descriptor, size, start)
        except OSError as error:
            raise self.unreadable(error.strerror) from None

    def head(self) -> bytes:
        """The file up to the end of its second header. Every commit changes these bytes."""
        first = self.read(0, _HEADER.size)
        return self.read(0, _header(self, first).page_size + _HEADER.size)

    def map(self, size: int) -> Mapping:
        """The first bytes, watched: if the file is cut short or the disk fails, they read as zeros."""
        try:
            return map_descriptor(self._descriptor, size)
        except OSError as error:
            raise self.unreadable(error.strerror) from None
        except ValueError:
            raise self.unreadable("it is cut short") from None

    def unreadable(self, cause: str | None) -> StoreError:
        return StoreError(f"{self.path}: cannot read the catalog: {cause}")


class Headers:
    """Tells whether the headers are still those in `head`. They alone are mapped, to save a system call."""

    def __init__(self, file: CatalogFile, head: bytes) -> None:
        self._mapping = file.map(len(head))
        self._first, self._second = head[: _HEADER.size], head[-_HEADER.size :]

    def are_unchanged(self) -> bool:
        mapping, size = self._mapping, _HEADER.size
        if mapping.watch.is_suspect():
            return False
        return mapping[:size] == self._first and mapping[-size:] == self._second


class Tree:
    """The records of the newest commit in `head`. Later commits reuse its pages, so it is for brief use."""

    def __init__(self, file: CatalogFile, head: bytes) -> None:
        self._file = file
        first = _header(file, head)
        second = _header(file, head[first.page_size :])
        self._header = second if second.commit > first.commit else first
        self.page_size = first.page_size
        self.used_bytes = (self._header.last_page + 1) * self.page_size
        if self.used_bytes > file.stamp().size:
            raise file.unreadable("it is cut short")

    def under(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The keys that start with `prefix`, in order, each with its value."""
        if not self._header.depth:
            return
        for page, nodes in self._leaves(self._header.root, self._header.depth, prefix):
            for node in nodes:
                if node.key.startswith(prefix):
                    yield node.key, self._value(page, node)
                elif node.key > prefix:
                    return

    def _leaves(self, number: int, depth: int, start: bytes) -> Iterator[tuple[bytes, list[_Node]]]:
        """The leaves below a page, from the one where the key `start` belongs."""
        page = self._read(number * self.page_size, self.page_size)
        nodes = self._nodes(page, number, _LEAF if depth == 1 else _BRANCH)
        if depth == 1:
            yield page, nodes
            return
        passed = sum(node.key <= start for node in nodes[1:])  # the first node's key means nothing
        for node in nodes[passed:]:
            yield from self._leaves(node.child, depth - 1, start)

    def _nodes(self, page: bytes, number: int, kind: int) -> list[_Node]:
        own_number, own_kind, list_end = _PAGE.unpack_from(page)
        if (own_number, own_kind) != (number, kind) or list_end <= _PAGE.size:
            raise self._damaged()
        nodes = []
        try:
            for (start,) in struct.iter_unpack("<H", page[_PAGE.size : list_end]):
                size, flags, key_length = _NODE.unpack_from(page, start)
                end = start + _NODE.size + key_length
                nodes.append(_Node(page[start + _NODE.size : end], size, flags, end))
        except struct.error:
            raise self._damaged() from None
        return nodes

    def _value(self, page: bytes, node: _Node) -> bytes:
        if node.flags & _OVERFLOWS:
            first_page = int.from_bytes(page[node.end : node.end + 8], "little")
            return self._read(first_page * self.page_size + _PAGE.size, node.size)
        return page[node.end : node.end + node.size]

    def _read(self, start: int, size: int) -> bytes:
        if start + size > self.used_bytes:
            raise self._damaged()
        data = self._file.read(start, size)
        if len(data) < size:
            raise self._file.unreadable("it is cut short")
        return data

    def _damaged(self) -> StoreError:
        return self._file.unreadable("its pages are damaged")


def _header(file: CatalogFile, data: bytes) -> _Header:
    if len(data) < _HEADER.size:
        raise file.unreadable("it is cut short")
    header = _Header(*_HEADER.unpack_from(data))
    if (header.magic, header.format) != (_MAGIC, _FORMAT):
        raise file.unreadable("it is not in LMDB 0.9's format")
    if header.page_size not in _PAGE_SIZES or header.depth > _MAX_DEPTH:
        raise file.unreadable("its header is damaged")
    return header


if sys.platform == "win32":
    _position = threading.Lock()  # Windows has no `pread`, and threads share a descriptor's position

    def _read_at(descriptor: int, size: int, start: int) -> bytes:
        with _position:
            os.lseek(descriptor, start, os.SEEK_SET)
            return os.read(descriptor, size)

else:
    _read_at = os.pread
