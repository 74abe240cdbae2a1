"""Lists the parts of a table that are about to be read, so that their pages can be asked for together."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_void, pointer, size_t, void
from cython.cimports.ftstore.system.paging import Pager, Stretch

from ftstore.kernels.table.fingerprints import FINGERPRINT_BYTES, fingerprint_at
from ftstore.kernels.table.rows import (
    SCALE_BYTES,
    PartView,
    TableView,
    TierView,
    Work,
    cell_of,
    record_of,
    tier_of,
)

MOST_STRETCHES = declare(cython.const[cython.int], 2048)
SMALLEST_PAGE = declare(cython.const[cython.int], 4096)
PageList = cython.struct(pager=pointer[Pager], size=Py_ssize_t, stretches=Stretch[2048])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fetch_pages(pages: pointer[PageList]) -> void:
    """Start to read all that has been noted, and empty the list."""
    if pages.size:
        pages.pager.fetch(pages.pager, pages.stretches, pages.size)
    pages.size = 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_bytes(pages: pointer[PageList], data: p_void, size: Py_ssize_t) -> void:
    if data == cython.NULL or size <= 0:
        return
    start = cast(size_t, data)
    stop: size_t = start + size
    if pages.size:
        last = address(pages.stretches[pages.size - 1])
        if last.start <= start < last.stop + SMALLEST_PAGE:  # no whole page lies between them
            last.stop = max(last.stop, stop)
            return
    if pages.size == MOST_STRETCHES:
        fetch_pages(pages)
    pages.stretches[pages.size].start, pages.stretches[pages.size].stop = start, stop
    pages.size += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_records(
    pages: pointer[PageList], tier: pointer[TierView], first: Py_ssize_t, count: Py_ssize_t
) -> void:
    """Field by field, since a source may keep them in separate arrays."""
    more = count - 1
    if tier.scales != cython.NULL:
        stride = tier.scale_stride
        note_bytes(pages, tier.scales + first * stride, more * stride + min(stride, SCALE_BYTES))
    for p in range(tier.part_count):
        part = tier.parts + p
        codes: Py_ssize_t = part.subspaces or part.width
        note_bytes(pages, part.codes + first * part.stride, more * part.stride + codes * part.code_bytes)
    if tier.fingerprints != cython.NULL:
        note_bytes(pages, fingerprint_at(tier, first), more * tier.fingerprint_stride + FINGERPRINT_BYTES)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_place(pages: pointer[PageList], table: pointer[TableView], row: Py_ssize_t) -> void:
    size: Py_ssize_t = 4 if table.places.wide else 2
    note_bytes(pages, cast(cython.p_uchar, table.places.values) + row * size, size)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_row(pages: pointer[PageList], table: pointer[TableView], row: Py_ssize_t) -> void:
    """This reads the row's place, if the table has places."""
    tier = tier_of(table, row)
    note_records(pages, tier, record_of(tier, row), 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_cells(
    pages: pointer[PageList], table: pointer[TableView], row: Py_ssize_t, work: pointer[Work]
) -> void:
    """The coarse cells that a row names. This reads its record, if it names any."""
    tier = tier_of(table, row)
    for p in range(tier.part_count):
        part = tier.parts + p
        if part.subspaces == 1:
            note_bytes(pages, cell_of(part, record_of(tier, row), work), part.width * part.element)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def codebook_bytes(part: pointer[PartView]) -> Py_ssize_t:
    width: Py_ssize_t = part.width
    if part.shared:
        width = 0
        for run in range(part.runs):
            width += part.run_width[run]
    return part.centroids * width * part.element


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_codebooks(pages: pointer[PageList], table: pointer[TableView], with_cells: cython.bint) -> void:
    """What a table's rows share. A row reads only one of a part's cells, but much of any other codebook."""
    note_bytes(pages, table.basis, table.rank * table.dim * cython.sizeof(cython.float))
    for t in range(table.tier_count):
        for p in range(table.tiers[t].part_count):
            part = table.tiers[t].parts + p
            note_bytes(pages, part.gain, part.width * cython.sizeof(cython.float))
            if with_cells or part.subspaces > 1:
                note_bytes(pages, part.codebook, codebook_bytes(part))
