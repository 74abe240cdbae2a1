"""Asks the system for many pages of a mapped file at once, for as long as that pays.

A page that is read when it is touched takes five times as long as one of many that were asked for together.
But asking for a page that is in memory already takes as long as a few lookups. So a model has *credit*:
each request spends some, each page that was really missing earns some, and with none left the kernels stop
asking. They then look now and again at the process's count of faults, and any rise gives new credit.
`mincore` alone would not do: Linux calls every page resident if the user neither owns the file nor may
write to it.

Threads share these numbers without a lock, since a lost update changes no answer.
"""

import mmap

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_const_void, p_void, pointer, size_t, void
from cython.cimports.ftstore.system.page_calls import (
    ask_for_pages,
    drop_view,
    is_in_memory,
    map_pages,
    page_faults,
    pages_read,
    read_huge_pages,
    second_view,
)
from cython.cimports.ftstore.system.paging import Pager, Stretch
from cython.cimports.ftstore.system.watch import ticks
from cython.cimports.libc.stdint import UINT64_MAX, uint64_t
from cython.cimports.libc.stdlib import qsort

PAGE_BYTES = declare(size_t, mmap.PAGESIZE)
# Linux cuts a request down to what the disk reads ahead, which is this much unless it was tuned.
REQUEST_BYTES = declare(cython.const[size_t], 128 * 1024)
HUGE_PAGE_BYTES = declare(size_t, PAGE_BYTES * (PAGE_BYTES // 8))  # what one page of addresses maps
HUGE_PAGES_AHEAD = declare(cython.const[size_t], 3)  # that Linux reads beyond the one that it is asked for
REQUESTS_PER_SAMPLE = declare(cython.const[cython.int], 16)  # of whether a page is in memory

# Credit is counted in requests for one page that is in memory.
FIRST_CREDIT = declare(cython.const[cython.int], 256)
MOST_CREDIT = declare(cython.const[cython.int], 8192)
CREDIT_PER_MISSING_PAGE = declare(cython.const[cython.int], 64)  # about the time that it saved
PAGES_PER_CREDIT = declare(cython.const[cython.int], 8)  # in a long request

RESTS_PER_LOOK = declare(
    cython.const[cython.int], 256
)  # so looking takes no more than that share of the time
MOST_DOUBLINGS = declare(cython.const[cython.int], 6)  # of the rest

Account = cython.struct(
    pager=Pager,  # first, so that its address is the account's
    faults=size_t,  # as last seen
    false_alarms=cython.int,  # in a row. The faults were in other files, and each doubles the rest
    last_look=uint64_t,  # this and the next two are in ticks
    look_cost=uint64_t,
    rest=uint64_t,
    asked=size_t,  # bytes
)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def notices_waits(pager: pointer[Pager]) -> bint:
    account, started = cast(pointer[Account], pager), ticks()
    if started - account.last_look < account.rest:
        return False
    faults = page_faults()
    now = ticks()
    # The lesser of two, since the thread may have lost its core in the middle of one.
    account.rest = RESTS_PER_LOOK * min(now - started, account.look_cost) << account.false_alarms
    account.last_look, account.look_cost = now, now - started
    if faults == account.faults:
        return False
    account.faults, pager.credit = faults, FIRST_CREDIT
    account.false_alarms = min(account.false_alarms + 1, MOST_DOUBLINGS)  # until a page proves to be missing
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def by_start(left: p_const_void, right: p_const_void) -> cython.int:
    first, second = cast(pointer[Stretch], left).start, cast(pointer[Stretch], right).start
    return (first > second) - (first < second)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def join_into_pages(stretches: pointer[Stretch], count: Py_ssize_t) -> Py_ssize_t:
    """Widen them to whole pages, and join those that touch, which the disk reads in one go."""
    qsort(stretches, count, cython.sizeof(Stretch), by_start)
    joined: Py_ssize_t = 0
    for i in range(count):
        start: size_t = stretches[i].start & ~(PAGE_BYTES - 1)
        stop: size_t = (stretches[i].stop + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1)
        if joined and start <= stretches[joined - 1].stop:
            stretches[joined - 1].stop = max(stretches[joined - 1].stop, stop)
        else:
            stretches[joined].start, stretches[joined].stop = start, stop
            joined += 1
    return joined


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def stream(start: size_t, size: size_t) -> void:
    """Read the huge pages that lie wholly in a stretch, in a tenth of the processor time of small ones.

    The advice that this needs goes to a second view, so other threads' lookups still read single pages.
    """
    view = second_view(cast(p_void, start), size)
    if view == cython.NULL:
        return
    # Linux places a view so that its huge pages are the file's.
    at: size_t = (cast(size_t, view) + HUGE_PAGE_BYTES - 1) & ~(HUGE_PAGE_BYTES - 1)
    stop: size_t = (cast(size_t, view) + size) & ~(HUGE_PAGE_BYTES - 1)
    interior: size_t = start + at - cast(size_t, view)
    streamed: size_t = stop - at
    while at < stop:
        has_room_ahead: bint = stop - at > HUGE_PAGES_AHEAD * HUGE_PAGE_BYTES
        read_huge_pages(cast(p_void, at), stop - at, has_room_ahead)
        at += HUGE_PAGE_BYTES
    drop_view(view, size)
    map_pages(cast(p_void, interior), streamed)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fetch(pager: pointer[Pager], stretches: pointer[Stretch], count: Py_ssize_t) -> void:
    account, read_before = cast(pointer[Account], pager), pages_read()
    requests: Py_ssize_t = 0
    asked: size_t = 0
    missing: Py_ssize_t = 0
    for i in range(join_into_pages(stretches, count)):
        start, stop = stretches[i].start, stretches[i].stop
        asked += stop - start
        if stop - start >= 2 * HUGE_PAGE_BYTES:
            stream(start, stop - start)  # the requests below then find only its ends missing
        while start < stop:
            size: size_t = min(stop - start, REQUEST_BYTES)
            if requests % REQUESTS_PER_SAMPLE == 0 and not is_in_memory(cast(p_void, start)):
                missing += size // PAGE_BYTES
            ask_for_pages(cast(p_void, start), size)
            requests += 1
            start += size
    account.asked += asked
    missing = max(missing, cast(Py_ssize_t, pages_read() - read_before))
    settle_credit(account, requests + asked // PAGE_BYTES // PAGES_PER_CREDIT, missing)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def settle_credit(account: pointer[Account], spent: Py_ssize_t, missing: Py_ssize_t) -> void:
    credit: Py_ssize_t = account.pager.credit - spent + CREDIT_PER_MISSING_PAGE * missing
    account.pager.credit = max(0, min(credit, MOST_CREDIT))
    if missing:
        account.false_alarms = 0
    if credit <= 0:
        account.faults = page_faults()  # those so far are no news


@cython.final
@cython.cclass
class Paging:
    """One model's account. A model that `is_mapped` starts with credit, and any other never gets some."""

    account: Account

    def __init__(self, is_mapped: bint = True) -> None:
        account = address(self.account)
        account.pager.notices_waits, account.pager.fetch = notices_waits, fetch
        if is_mapped:
            account.pager.credit = FIRST_CREDIT
        else:
            account.rest = UINT64_MAX

    def fetch(self, start: size_t, size: size_t) -> None:
        """Start to read `size` bytes at the address `start`, if pages have been missing."""
        pager, stretch = address(self.account.pager), declare(Stretch)
        stretch.start, stretch.stop = start, start + size
        with cython.nogil:
            if size and (pager.credit > 0 or notices_waits(pager)):
                fetch(pager, address(stretch), 1)

    @property
    def asked(self) -> int:
        """The bytes that have been asked for so far."""
        return self.account.asked

    @property
    def pager(self) -> int:
        """The address by which the kernels use it."""
        return cast(size_t, address(self.account.pager))
