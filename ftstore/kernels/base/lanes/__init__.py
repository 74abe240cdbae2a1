"""Single steps on a register of values, for loops that compilers do not vectorise well by themselves.

Kernels import the steps from here, which leads an editor to `baseline.py`, where they are explained. setup.py
compiles each level with the module of its own name in this one's place. All define the same names, so a
kernel is written once, and every step gives the same bits on every level.
"""

from ftstore.kernels.base.lanes.baseline import (
    BYTE_LIMIT,
    LANES,
    NIBBLE_BYTES,
    PAIR_CODES,
    SHORT_SUMS,
    SQUARE_BYTES,
    TABLE_BITS,
    Floats,
    Ints,
    PairValues,
    SixtyFour,
    add_byte_products,
    add_nibble_products,
    add_short_products,
    add_table_sums,
    common_bits,
    find_byte,
    finish_short_products,
    fold_sixteen,
    load_bytes,
    load_floats,
    load_ints,
    load_pairs,
    load_signed_bytes,
    load_squares,
    look_up_column,
    mark_at_least,
    mix_high_bytes,
    mix_low_bytes,
    plus,
    plus_ints,
    same_floats,
    same_ints,
    store_floats,
    store_four_totals,
    store_ints,
    times,
    to_floats,
)
