"""Numbers and JSON as text."""

import datetime
import json

import numpy as np
from numpy.testing import assert_array_equal

from ftstore.io import jsontext
from ftstore.io.number_kernels import number_text


def test_infinity_is_null_beside_a_stray_byte_too():
    assert jsontext.dumps(["\udce9", float("inf")]) == b'["\\udce9",null]'


def test_every_kind_of_float_reads_back_from_numpys_shortest_digits():
    rng = np.random.default_rng(0)
    around_powers_of_two = ((np.arange(512)[:, None] << 23) + np.arange(-2, 3)).astype(np.uint32).ravel()
    bits = np.concatenate([rng.integers(2**32, size=20_000, dtype=np.uint32), around_powers_of_two])
    round_numbers = np.outer(10.0 ** np.arange(-45, 38), [1, 1.5, 9.99]).ravel()
    values = np.float32([*rng.normal(size=20_000), *round_numbers])
    values = np.concatenate([values, bits.view(np.float32)])
    values = values[np.isfinite(values)]
    read = np.array(json.loads(jsontext.dumps(values)))
    assert_array_equal(read.astype(np.float32).view(np.uint32), values.view(np.uint32))
    # Between these, a shorter number can lie exactly halfway to the next float, and is then passed over.
    unique = (np.abs(values) < 2**24) | (np.abs(values) > 1e20)
    assert_array_equal(read[unique], [float(str(value)) for value in values[unique]])


def test_layout():
    rows = np.float32([[0, -0.0, 1, 0.1, -12.5], [1e-6, 1.5e-7, 3e20, np.nan, -np.inf]])
    assert (
        number_text(rows, b"<", ord(" "), b">\n")
        == b"<0.0 -0.0 1.0 0.1 -12.5>\n<0.000001 1.5e-7 3e+20 null null>\n"
    )
    assert jsontext.dumps([rows[:, 3::4], rows[0, :0], rows[0, 3], np.int64(4), 2**70]) == (
        b"[[[0.1],[null]],[],0.1,4,1180591620717411303424]"
    )


def test_stray_bytes_and_foreign_cells():
    cell = {
        "id": [b"a\xff"],
        "at": datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC),
        "v": np.float32([0.1]),
    }
    assert json.loads(jsontext.dumps(jsontext.textual(cell))) == {
        "id": ["a\udcff"],
        "at": "2020-01-02T00:00:00+00:00",
        "v": [0.1],
    }
