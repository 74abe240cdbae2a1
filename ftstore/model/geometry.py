"""The lengths and directions of rows, in numpy."""

import numpy as np

# Outside this range, a float32 sum of squares may have overflowed or lost its digits.
_LEAST_SQUARE, _MOST_SQUARE = 1e-30, 1e30


def lengths(rows: np.ndarray) -> np.ndarray:
    """Each row's length as float64, however large or small its values are."""
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->i", rows, rows).astype(np.float64)
        found = np.sqrt(squares)
        ordinary = (squares > _LEAST_SQUARE) & (squares < _MOST_SQUARE)
        if not ordinary.all():
            extreme = ~ordinary & rows.any(axis=1)
            found[extreme] = np.hypot.reduce(rows[extreme], axis=1, dtype=np.float64, initial=0)
    return found


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """The rows at length 1, as float32. A row of zeros stays so."""
    sizes = lengths(rows)
    sizes[sizes == 0] = 1
    return np.divide(rows, sizes[:, None], out=np.empty(rows.shape, np.float32))


def unit_vector(vector: np.ndarray) -> np.ndarray:
    return unit_rows(vector[None])[0]
