"""With AVX-512: a bound on a row's product, from a shared codebook that is rounded to bytes.

One *pass* holds two dimensions of the codebook in registers, and looks up 64 codes of a row at once.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, sizeof, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memset

from ftstore.kernels.base.arith import load_value
from ftstore.kernels.base.scratch import CACHE_LINE, Arena, take
from ftstore.kernels.base.wide import WIDE, sum_looked_up
from ftstore.kernels.base.wide.shapes import BytePass
from ftstore.kernels.search.rounding import largest_magnitude, nearest_int
from ftstore.kernels.search.task import BLOCK
from ftstore.kernels.table.rows import BYTE_CENTROIDS, PartView

ByteFilter = cython.struct(
    passes=pointer[BytePass],
    count=Py_ssize_t,
    largest=cython.float,  # of the codebook's values
    value_step=cython.float,
    query_step=cython.float,
    slack=cython.double,  # what to add to a product, for the rounding and for VALUE_ZERO
)
PASS_SUBSPACES = declare(cython.const[cython.int], 64)
PASS_ROWS = declare(cython.const[cython.int], 16)  # that `sum_looked_up` takes
PASS_COST = declare(cython.const[cython.int], 4)  # it takes as long as so many lookups in tables
MOST_PASSES = declare(cython.const[cython.int], 256)  # whose sum fits an int32
VALUE_ZERO = declare(
    cython.const[cython.int], 128
)  # what the codebook's bytes are raised by, to have no sign


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def count_passes(part: pointer[PartView]) -> Py_ssize_t:
    count: Py_ssize_t = 0
    for run in range(part.runs):
        chunks = (part.run_count[run] + PASS_SUBSPACES - 1) // PASS_SUBSPACES
        count += chunks * ((part.run_width[run] + 1) // 2)
    return count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def byte_filter_pays(part: pointer[PartView]) -> bint:
    """Of a quantizer."""
    if not (WIDE and part.shared):
        return False
    count = count_passes(part)
    return PASS_COST * count < part.subspaces and count <= MOST_PASSES


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def largest_shared_value(part: pointer[PartView]) -> cython.float:
    """Never zero, so that it can divide."""
    count: Py_ssize_t = 0
    for run in range(part.runs):
        count += BYTE_CENTROIDS * part.run_width[run]
    largest: cython.float = 1e-30
    for i in range(count):
        largest = max(largest, fabsf(load_value(part.codebook, i, part.element)))
    return largest


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill_half_pass(
    byte_filter: pointer[ByteFilter],
    one: pointer[BytePass],
    half: Py_ssize_t,
    codebook: p_uchar,
    element: cython.int,
    query: p_float,
    width: Py_ssize_t,
) -> void:
    """Round one dimension. `codebook` and `query` start at it, and have it in every `width` values."""
    value_step, query_step = byte_filter.value_step, byte_filter.query_step
    values = address(one.values[BYTE_CENTROIDS * half])
    for c in range(BYTE_CENTROIDS):
        values[c] = VALUE_ZERO + nearest_int(load_value(codebook, c * width, element) / value_step)
    for j in range(one.size):
        steps = nearest_int(query[j * width] / query_step)
        one.query[PASS_SUBSPACES * half + j] = steps
        rounded: cython.float = steps * query_step
        query_error: cython.double = fabsf(query[j * width] - rounded) * byte_filter.largest
        value_error: cython.double = fabsf(rounded) * 0.51 * value_step  # half a step, and a little
        raised_by: cython.double = cast(cython.double, rounded) * VALUE_ZERO * value_step
        byte_filter.slack += query_error + value_error - raised_by


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_byte_filter(
    part: pointer[PartView], query: p_float, byte_filter: pointer[ByteFilter], arena: pointer[Arena]
) -> cython.int:
    byte_filter.count, byte_filter.slack = count_passes(part), 0
    byte_filter.passes = cast(pointer[BytePass], take(arena, byte_filter.count, sizeof(BytePass)))
    memset(byte_filter.passes, 0, byte_filter.count * sizeof(BytePass))
    byte_filter.largest = largest_shared_value(part)
    byte_filter.value_step = byte_filter.largest / 127
    byte_filter.query_step = largest_magnitude(query, part.width) / 127

    passes, codebook, element = byte_filter.passes, part.codebook, part.element
    start: Py_ssize_t = 0
    for run in range(part.runs):
        width, stop = part.run_width[run], start + part.run_count[run]
        while start < stop:
            size = min(PASS_SUBSPACES, stop - start)
            for d in range(width):
                one = passes + d // 2
                one.start, one.size = start, size
                fill_half_pass(byte_filter, one, d % 2, codebook + d * element, element, query + d, width)
            passes += (width + 1) // 2
            query += size * width
            start += size
        codebook += BYTE_CENTROIDS * width * element
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_byte_filtered(
    part: pointer[PartView],
    byte_filter: pointer[ByteFilter],
    rows: pointer[int32_t],
    sums: p_float,
    size: Py_ssize_t,
) -> void:
    """`rows` has room to be padded to a multiple of PASS_ROWS."""
    base, stride, products = part.codes, part.stride, declare(int32_t[256])  # BLOCK
    groups = (size + PASS_ROWS - 1) // PASS_ROWS
    for i in range(size, groups * PASS_ROWS):
        rows[i] = rows[0]
    for group in range(groups):
        some, out = rows + PASS_ROWS * group, address(products[PASS_ROWS * group])
        if some[PASS_ROWS - 1] == some[0] + PASS_ROWS - 1:  # a scan in order, so the next block is known
            ahead = base + (some[0] + BLOCK) * stride
            for line in range((PASS_ROWS * stride + CACHE_LINE - 1) // CACHE_LINE):
                prefetch(ahead + CACHE_LINE * line)
        sum_looked_up(byte_filter.passes, byte_filter.count, base, stride, some, out)
    step: cython.float = byte_filter.value_step * byte_filter.query_step
    for i in range(size):
        sums[i] += step * products[i]
