"""From rows to their codes, and the choice of each row's codec."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_double, p_float, p_uchar, pointer, uchar, void
from cython.cimports.libc.stdint import int8_t, int32_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import ALL_BUT_SIGN, float_from_bits

LARGEST_CODE = declare(cython.const[cython.int], 127)
# A stored scale is a float32 without its sign and its last bits.
DROPPED_SCALE_BITS = declare(cython.const[cython.int], 15)
LARGEST_SCALE = declare(cython.const[cython.int], 0xF802)  # LARGEST_CODE times any larger one is infinite
# Adding and taking off 1.5 * 2**23 rounds a float32 to the nearest integer.
ROUNDING_SHIFT = declare(cython.const[cython.float], 12582912)
CODEBOOK_SIZE = declare(cython.const[cython.int], 256)
DROPPED_ROW = declare(cython.const[cython.int], -1)

# The codecs on offer, from the dearest to the cheapest. A row that weighs less than a codec's threshold is
# better off with the next.
Offers = cython.struct(
    count=Py_ssize_t, thresholds=p_double, errors=p_double, sizes=p_double, price=cython.double
)
# For each row: what its error weighs, the harm of dropping it, and its bytes besides its codes.
Stakes = cython.struct(count=Py_ssize_t, weights=p_double, drops=p_double, overheads=p_double)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def bits_of_float(value: cython.float) -> int32_t:
    bits: int32_t = 0
    memcpy(address(bits), address(value), cython.sizeof(bits))
    return bits


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def int8_scale(row: p_float, dim: Py_ssize_t) -> uint16_t:
    """Rounded up, so that no code is larger than LARGEST_CODE."""
    largest: int32_t = 0
    for d in range(dim):
        largest = max(largest, cast(pointer[int32_t], row)[d] & ALL_BUT_SIGN)
    step: cython.float = float_from_bits(largest) / LARGEST_CODE
    raised: int32_t = bits_of_float(step) + (1 << DROPPED_SCALE_BITS) - 1
    return min(raised >> DROPPED_SCALE_BITS, LARGEST_SCALE)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_int8_codes(
    rows: p_float, count: Py_ssize_t, dim: Py_ssize_t, codes: pointer[int8_t], scales: pointer[uint16_t]
) -> void:
    for i in range(count):
        row, out = rows + i * dim, codes + i * dim
        scales[i] = int8_scale(row, dim)
        step: cython.float = 1
        if scales[i]:
            step = float_from_bits(cast(uint32_t, scales[i]) << DROPPED_SCALE_BITS)
        for d in range(dim):
            out[d] = cast(int8_t, cast(int32_t, (row[d] / step + ROUNDING_SHIFT) - ROUNDING_SHIFT))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def nearest_code(point: p_float, weights: p_float, width: Py_ssize_t, columns: p_float) -> uchar:
    distances = declare(cython.float[256])
    zero: cython.float = 0
    for d in range(width):
        value, weight, column = point[d], weights[d], columns + CODEBOOK_SIZE * d
        for c in range(CODEBOOK_SIZE):
            gap = column[c] - value
            distances[c] = weight * (gap * gap) + (distances[c] if d else zero)
    # The code rides in the distance's last 8 bits, so one integer minimum finds both.
    best: int32_t = ALL_BUT_SIGN
    code: int32_t
    for code in range(CODEBOOK_SIZE):
        best = min(best, bits_of_float(distances[code]) & ALL_BUT_SIGN & -CODEBOOK_SIZE | code)
    return cast(uchar, best)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_nearest_codes(
    points: p_float,
    count: Py_ssize_t,
    subspaces: Py_ssize_t,
    width: Py_ssize_t,
    weights: p_float,
    columns: p_float,
    codes: p_uchar,
) -> void:
    """`columns` is the codebook, transposed: (width, CODEBOOK_SIZE)."""
    for i in range(count):
        for j in range(subspaces):
            at = i * subspaces + j
            codes[at] = nearest_code(points + at * width, weights + j * width, width, columns)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_choices(stakes: Stakes, offers: Offers, choices: pointer[int8_t]) -> void:
    least_cost = offers.price * offers.sizes[offers.count - 1]
    for i in range(stakes.count):
        choices[i] = DROPPED_ROW
        if stakes.drops[i] > least_cost:
            # Counted without a branch, since the weights come in no order.
            codec: cython.int = 0
            for k in range(offers.count - 1):
                codec += stakes.weights[i] < offers.thresholds[k]
            harm = stakes.weights[i] * offers.errors[codec]
            if harm + offers.price * (offers.sizes[codec] + stakes.overheads[i]) < stakes.drops[i]:
                choices[i] = codec
