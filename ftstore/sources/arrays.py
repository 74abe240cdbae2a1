"""Matrices and words that come as numpy arrays: in memory, in .npy files, or as quantizer codes."""

import warnings
from collections.abc import Iterable, Mapping
from tokenize import TokenError
from typing import Any

import numpy as np

from ftstore.errors import SourceError
from ftstore.format import assemble
from ftstore.format.contents import Part, Table, Tier, Words
from ftstore.io.blobs import BLOCK_BYTES, Blob, view
from ftstore.io.scratch import Scratch
from ftstore.sources.base import Cursor, Source, check_range, check_shape, source_of


def read(source: tuple[Any, ...] | list[Any], scratch: Scratch) -> Source:
    """(words, vectors) or (words, vectors, counts)."""
    if len(source) not in (2, 3) or isinstance(source[0], str | bytes) or not isinstance(source[0], Iterable):
        raise SourceError("expected (words, vectors) or (words, vectors, counts), with words as a list")
    if isinstance(source[0], set | frozenset):
        raise SourceError("the words are a set, which has no order to match the vectors by")
    words = pack_keys(_in_row_order(source[0]))
    try:
        vectors = np.asarray(source[1])
        counts = None if len(source) == 2 or source[2] is None else np.asarray(source[2])
    except (ValueError, TypeError, RuntimeError) as error:
        raise SourceError("the vectors and the counts must each be an array of numbers") from error
    table = dense_table(vectors, scratch)
    size = vectors.nbytes + words.data.nbytes
    return source_of("array", vectors.shape[1], words, table, whole_counts(counts, words.size), size=size)


def _in_row_order(words: Any) -> Iterable[Any]:
    """A dict between words and row numbers, as scikit-learn and tokenizers give, is seldom in that order."""
    if not hasattr(words, "items"):
        return words
    keys, values = [key for key, _ in words.items()], [value for _, value in words.items()]
    # A pandas Series is a list of its values, unless those number the words of its index.
    if _are_whole(values) and (isinstance(words, Mapping) or not _are_whole(keys)):
        by_row = dict(zip(values, keys, strict=True))
    elif isinstance(words, Mapping) and _are_whole(keys) and all(isinstance(each, str) for each in values):
        by_row = dict(words)
    else:
        return words
    rows, from_one = sorted(by_row), list(range(1, len(keys) + 1))
    if rows == from_one != list(by_row):
        raise SourceError("the words have numbers from 1, which could be rows or counts; number rows from 0")
    return [by_row[row] for row in rows] if rows in (list(range(len(keys))), from_one) else words


def _are_whole(values: list[Any]) -> bool:
    return all(isinstance(value, int | np.integer) for value in values)


def pack_keys(keys: Iterable[Any]) -> Words:
    """Pack words. Integer keys, as graph and item embeddings have, become their digits."""
    keys = list(keys)
    if not set(map(type, keys)) <= {str, bytes}:
        for index, key in enumerate(keys):
            if isinstance(key, int | np.integer) and abs(int(key)) < 2**128:
                keys[index] = str(key)
            elif isinstance(key, str | bytes):
                keys[index] = str(key) if isinstance(key, str) else bytes(key)
            else:
                raise SourceError(f"word {index + 1:,} is a {type(key).__name__}, not a string")
    return assemble.pack(keys)


def whole_counts(counts: np.ndarray | None, words: int) -> np.ndarray | None:
    if counts is None:
        return None
    if counts.shape != (words,):
        raise SourceError(f"there are {words:,} words but the counts have shape {counts.shape}")
    if (
        counts.dtype.kind not in "iuf"
        or not ((counts >= 0) & (counts < 2.0**63) & (counts == counts.round())).all()
    ):
        raise SourceError("the counts must be whole numbers, none of them negative")
    return counts.astype(np.int64)


def dense_table(rows: np.ndarray, scratch: Scratch, order: np.ndarray | None = None) -> Table:
    """A table over `rows`: in place where the kernels can read them, otherwise spooled as float32."""
    if rows.ndim != 2 or rows.dtype.kind not in "fiub":
        raise SourceError(f"the vectors must be a matrix of numbers, not {rows.dtype} of shape {rows.shape}")
    check_shape(*rows.shape)
    dtype = np.dtype("<f2" if rows.dtype == np.float16 else "<f4")
    if rows.dtype != dtype or rows.strides[1] != rows.itemsize or rows.strides[0] <= 0:
        step = BLOCK_BYTES // (4 * rows.shape[1])
        blocks = (as_floats(rows[at : at + step], dtype) for at in range(0, len(rows), step))
        rows = scratch.spool(blocks).view(dtype).reshape(rows.shape)
    return assemble.dense_table(rows, order)


def as_floats(values: np.ndarray, dtype: Any = "<f4") -> np.ndarray:
    # A value that overflows becomes infinite, and the builder then names its word.
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(values, dtype)


def quantized_table(codes: np.ndarray, centroids: np.ndarray) -> Table:
    """A table over `codes` (rows, subspaces) into `centroids` (subspaces, centroids, width)."""
    if (
        codes.ndim != 2
        or centroids.ndim != 3
        or codes.shape[1] != len(centroids)
        or codes.dtype.kind not in "iu"
    ):
        raise SourceError(f"codes of shape {codes.shape} do not fit centroids of shape {centroids.shape}")
    subspaces, count, width = centroids.shape
    check_shape(len(codes), subspaces * width)
    check_range("the number of centroids", count, 1, 2**16)
    if codes.size and not 0 <= codes.min() <= codes.max() < count:
        raise SourceError(f"a code points past the {count:,} centroids; the file is damaged")
    codebook = as_floats(centroids, "<f2" if centroids.dtype == np.float16 else "<f4")
    codebook = np.pad(codebook, ((0, 0), (0, max(256 - count, 0)), (0, 0))).ravel()
    codes = np.ascontiguousarray(codes, np.uint8 if count <= 256 else "<u2")
    return Table((Tier(len(codes), (Part(codes, codebook, ((subspaces, width),)),)),))


def read_npy(blob: Blob) -> np.ndarray:
    """A view of the numbers in an .npy file. Object arrays, which are pickles, are refused."""
    stream = view(np.frombuffer(blob.head, np.uint8))
    try:
        with warnings.catch_warnings(action="ignore"):  # about headers written by Python 2
            major, _ = np.lib.format.read_magic(stream)
            read_header = (
                np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
            )
            shape, fortran, dtype = read_header(stream)
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError, MemoryError) as error:
        raise SourceError("it is not an .npy file, or its header is damaged or cut short") from error
    return shaped(Cursor(blob.data, stream.tell()), dtype, shape, fortran)


def shaped(cursor: Cursor, dtype: np.dtype, shape: tuple[int, ...], fortran: bool) -> np.ndarray:
    """The rest of `cursor` as the array that numpy saved there."""
    if dtype.kind not in "fiub" or len(shape) > 3 or not all(type(n) is int and n < 2**31 for n in shape):
        raise SourceError("an array holds something other than a plain matrix of numbers")
    array = cursor.array(dtype, shape[::-1] if fortran else shape, "an array")
    cursor.finish()
    return array.T if fortran else array
