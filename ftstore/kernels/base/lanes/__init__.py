"""Single steps on a register of values, for loops that compilers do not vectorise well by themselves.

Kernels import the steps from here, which leads an editor to `baseline.py`, where they are explained. setup.py
compiles each level with the module of its own name in this one's place. All define the same names, so a
kernel is written once, and every step gives the same bits on every level.
"""

from ftstore.kernels.base.lanes.baseline import (
    BYTE_LIMIT,
    LANES,
    NIBBLE_BYTES,
    Floats,
    Ints,
    SixtyFour,
    add_byte_products,
    add_nibble_products,
    common_bits,
    differing_bits,
    find_byte,
    finish_tally,
    fold_sixteen,
    load_bytes,
    load_floats,
    load_ints,
    load_signed_bytes,
    mark_at_least,
    plus,
    plus_ints,
    same_floats,
    same_ints,
    store_floats,
    store_four_totals,
    store_ints,
    tally_bits,
    times,
    to_floats,
)
