"""Notices that a mapped file has changed or cannot be read. Windows has no use for this module.

A read past the end of a shortened file, or one that the disk fails, raises SIGBUS. The handler here knows
the addresses of our mappings. It lays zeros over the one that failed and marks it, so the call runs on to
its end, where it looks at the mark and raises.

A write that leaves the file's length alone raises no signal, and only `stat` shows it. That takes as long
as four lookups, so the calls of a process share an allowance of time for it. Calls that come slowly are
each checked, and a tight loop is checked every hundred lookups or so.

Only a lease on the file could close that gap, and a lease makes other programs' `open` fail or wait.
"""

from typing import Any

import cython
from cython import address, bint, cast, declare, p_char, p_uchar, p_void, pointer, size_t, uchar, void
from cython.cimports.ftstore.system.watch import Lookout, ticks
from cython.cimports.libc.signal import SIG_DFL, SIG_IGN, SIGBUS
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import calloc
from cython.cimports.libc.string import memcmp, memcpy, memset
from cython.cimports.posix.mman import (
    MAP_ANON,
    MAP_FAILED,
    MAP_FIXED,
    MAP_NORESERVE,
    MAP_PRIVATE,
    PROT_READ,
    PROT_WRITE,
    mmap,
)
from cython.cimports.posix.signal import SA_ONSTACK, SA_SIGINFO, kill, sigaction, sigaction_t, siginfo_t
from cython.cimports.posix.stat import stat, struct_stat
from cython.cimports.posix.unistd import getpid

HEAD_BYTES = declare(cython.const[cython.int], 64)
SMALLEST_PAGE = declare(cython.const[cython.int], 4096)
RESTS_PER_STAT = declare(cython.const[cython.int], 50)  # so `stat` takes a fiftieth of the time at most
STATS_SAVED_UP = declare(cython.const[cython.int], 8)  # that may follow a pause at once

# Nodes are used again but never freed, so the handler can walk their list with no lock.
Node = cython.struct(
    lookout=Lookout,  # first, so that its address is the node's
    start=p_uchar,
    size=cython.volatile[size_t],  # 0 while nothing is mapped
    writable=bint,
    failed=cython.volatile[bint],
    head=uchar[64],  # how the file started
    tail=p_uchar,  # the last byte of its last page that is not zero
    tail_value=uchar,
    path=p_char,  # where it was last seen; NULL for scratch space
    lost=bint,  # whether it has gone from there
    inode=uint64_t,
    length=int64_t,
    written=int64_t,  # nanoseconds
    changed=int64_t,
    last_stat=uint64_t,  # this and the next two are in ticks
    stat_cost=uint64_t,
    rest=uint64_t,
    next=p_void,
    next_unused=p_void,
)

first_node = declare(pointer[Node], cython.NULL)
first_unused = declare(pointer[Node], cython.NULL)
earlier_handler = declare(sigaction_t)
has_passed_on = declare(bint, False)  # a signal that was not ours
passed_address = declare(p_void, cython.NULL)  # of the last such
backlog = declare(int64_t, 0)  # the ticks that must pass before the stats so far are paid for
backlog_time = declare(uint64_t, 0)
_list_lock = object()


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def blank_mapping_at(place: p_uchar) -> bint:
    """Whether `place` is in one of our mappings, which now reads as zeros."""
    node = first_node
    while node != cython.NULL:
        if cast(size_t, place - node.start) < node.size:
            node.failed = True
            access = PROT_READ | PROT_WRITE if node.writable else PROT_READ
            flags = MAP_PRIVATE | MAP_ANON | MAP_FIXED | MAP_NORESERVE
            return mmap(node.start, node.size, access, flags, -1, 0) != MAP_FAILED
        node = cast(pointer[Node], node.next)
    return False


@cython.cfunc
@cython.exceptval(check=False)
def on_bus_error(number: cython.int, info: pointer[siginfo_t], context: p_void) -> void:
    """It runs in any thread, with or without the GIL, and so touches no Python object."""
    global has_passed_on, passed_address
    is_fault: bint = info.si_code > 0
    if is_fault and blank_mapping_at(cast(p_uchar, info.si_addr)):
        return
    # Python's faulthandler hands a signal back by `raise`, which loses the address.
    is_handed_back: bint = info.si_code < 0 and info.si_pid == getpid()
    if is_handed_back and not has_passed_on:
        return  # the read runs again, and this time its fault comes straight here
    is_unhandled: bint = is_handed_back or (is_fault and info.si_addr == passed_address)
    if is_unhandled or earlier_handler.sa_handler == SIG_DFL or earlier_handler.sa_handler == SIG_IGN:
        earlier_handler.sa_handler, earlier_handler.sa_flags = SIG_DFL, 0
        sigaction(SIGBUS, address(earlier_handler), cython.NULL)
        kill(getpid(), SIGBUS)
        return
    has_passed_on, passed_address = True, info.si_addr
    if earlier_handler.sa_flags & SA_SIGINFO:
        earlier_handler.sa_sigaction(number, info, context)
    else:
        earlier_handler.sa_handler(number)


@cython.cfunc
@cython.exceptval(check=False)
def install_handler() -> void:
    """Again and again, since other libraries put their own in its place, as PyTorch's workers do."""
    global earlier_handler
    ours, current = declare(sigaction_t), declare(sigaction_t)
    memset(address(ours), 0, cython.sizeof(sigaction_t))
    ours.sa_sigaction, ours.sa_flags = on_bus_error, SA_SIGINFO | SA_ONSTACK
    sigaction(SIGBUS, address(ours), address(current))
    if current.sa_sigaction != ours.sa_sigaction:
        earlier_handler = current


@cython.cfunc
@cython.exceptval(check=False)
def stamp_differs(node: pointer[Node]) -> bint:
    status = declare(struct_stat)
    if node.path == cython.NULL:
        return False
    is_there: bint = stat(node.path, address(status)) == 0 and status.st_ino == node.inode
    if node.lost:
        return is_there
    return (
        not is_there
        or status.st_size != node.length
        or status.st_mtim.tv_sec * 1_000_000_000 + status.st_mtim.tv_nsec != node.written
        or status.st_ctim.tv_sec * 1_000_000_000 + status.st_ctim.tv_nsec != node.changed
    )


@cython.cfunc
@cython.exceptval(check=False)
def pay_for_stat(node: pointer[Node], started: uint64_t) -> void:
    """All files queue for the one allowance, so many models together cost no more than one."""
    global backlog, backlog_time
    now = ticks()
    # The lesser of two, since the thread may have lost its core in the middle of one.
    price: int64_t = RESTS_PER_STAT * min(now - started, node.stat_cost)
    most_saved: int64_t = STATS_SAVED_UP * price
    elapsed: uint64_t = now - backlog_time  # huge if the clock went back, as after a suspend
    if elapsed < cast(uint64_t, max(backlog + most_saved, 0)):
        backlog = backlog - cast(int64_t, elapsed) + price
    else:
        backlog = price - most_saved
    backlog_time = now
    node.last_stat, node.stat_cost, node.rest = now, now - started, max(backlog, 0)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def has_failed(node: pointer[Node]) -> bint:
    """A file that has been cut short has zeros at its end, or the read of its end fails."""
    if node.path == cython.NULL:
        return node.failed
    return node.tail[0] != node.tail_value or memcmp(node.start, node.head, HEAD_BYTES) != 0 or node.failed


@cython.cfunc
@cython.exceptval(check=False)
def is_suspect(lookout: pointer[Lookout]) -> bint:
    node = cast(pointer[Node], lookout)
    now = ticks()
    if now - node.last_stat >= node.rest:
        install_handler()
        if stamp_differs(node):
            return True
        pay_for_stat(node, now)
    return has_failed(node)


@cython.cfunc
@cython.exceptval(check=False)
def note_ends(node: pointer[Node]) -> void:
    memcpy(node.head, node.start, HEAD_BYTES)  # a mapping has at least a page
    last: size_t = node.size - 1
    while last % SMALLEST_PAGE and not node.start[last]:
        last -= 1
    node.tail, node.tail_value = node.start + last, node.start[last]


@cython.final
@cython.cclass
class Watch:
    """Watches `size` mapped bytes at the address `start` until `release`."""

    node: pointer[Node]
    paths: dict  # every path that the node has pointed at, since another thread may still be reading one

    def __init__(self, start: size_t, size: size_t, writable: bint) -> None:
        global first_node, first_unused
        self.paths = {}
        with cython.critical_section(_list_lock):
            install_handler()
            if first_unused != cython.NULL:
                self.node, first_unused = first_unused, cast(pointer[Node], first_unused.next_unused)
            else:
                self.node = cast(pointer[Node], calloc(1, cython.sizeof(Node)))
                if self.node == cython.NULL:
                    raise MemoryError
                self.node.next, first_node = first_node, self.node
        node = self.node
        node.lookout.is_suspect, node.failed, node.path = is_suspect, False, cython.NULL
        node.start, node.writable, node.stat_cost, node.rest = cast(p_uchar, start), writable, 0, 0
        node.size = size

    def __dealloc__(self) -> None:
        global first_unused
        if self.node != cython.NULL:
            self.node.size = 0
            with cython.critical_section(_list_lock):
                self.node.next_unused, first_unused = first_unused, self.node

    def release(self) -> None:
        """Must come before the addresses are unmapped."""
        self.node.size, self.node.path = 0, cython.NULL

    def expect(self, path: bytes, stamp: Any, lost: bint) -> None:
        """The file was last seen at `path`, and was then as `stamp` says."""
        node = self.node
        if node.path == cython.NULL:
            note_ends(node)
        kept: bytes = self.paths.setdefault(path, path)
        node.path, node.lost = kept, lost
        node.inode, node.length = stamp.inode, stamp.size
        node.written, node.changed = stamp.written, stamp.changed

    def is_suspect(self) -> bool:
        """Whether anything about the file may have changed. It is as quick as a tenth of a lookup."""
        return is_suspect(address(self.node.lookout))

    @property
    def failed(self) -> bool:
        """Whether a read has failed, or the file starts or ends otherwise than it did."""
        return has_failed(self.node)

    def fail(self) -> None:
        self.node.failed = True

    @property
    def lookout(self) -> int:
        """The address by which the kernels call `is_suspect`."""
        return cast(size_t, self.node)
