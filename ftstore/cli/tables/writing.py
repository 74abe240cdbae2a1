"""Vectors and labels in each output format. Each writer consumes (kept columns, results) batches."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import IO, Any

import numpy as np

from ftstore.cli.tables.output import send
from ftstore.io import jsontext
from ftstore.model import Prediction
from ftstore.system import parallel

Kept = dict[str, Any]
VECTOR_COLUMNS = ("vector",)
LABEL_COLUMNS = ("labels", "probabilities")
_VALUES_PRINTED = 20_000  # at a time, so that their text stays in the processor's cache


def write_vectors(
    file: IO[bytes], format: str, batches: Iterable[tuple[Kept, np.ndarray]], keep: Sequence[str], dim: int
) -> None:
    if format == "npy":
        _write_npy(file, (vectors for _, vectors in batches), dim)
    elif format == "parquet":
        from ftstore.cli.tables.parquet import vector_columns, write_parquet

        write_parquet(file, batches, keep, vector_columns, np.zeros((0, dim), np.float32))
    else:
        for kept, vectors in batches:
            for rows in parallel.slices(len(vectors), _VALUES_PRINTED // dim + 1):
                if format == "text":
                    send(file, _vector_lines(vectors[rows]))
                else:
                    send(file, _records({name: kept[name][rows] for name in kept}, vector=vectors[rows]))


def write_labels(
    file: IO[bytes], format: str, batches: Iterable[tuple[Kept, list[Prediction]]], keep: Sequence[str]
) -> None:
    if format == "parquet":
        from ftstore.cli.tables.parquet import label_columns, write_parquet

        write_parquet(file, batches, keep, label_columns, [])
    else:
        for kept, predictions in batches:
            send(file, _label_lines(predictions) if format == "text" else _label_records(kept, predictions))


def _write_npy(file: IO[bytes], batches: Iterable[np.ndarray], dim: int) -> None:
    def write_header(rows: int) -> None:
        # numpy pads the header so that the row count can grow in place.
        file.seek(0)
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (rows, dim)}
        )

    write_header(rows := 0)
    for vectors in batches:
        send(file, vectors.data)
        rows += len(vectors)
    write_header(rows)


def _vector_lines(vectors: np.ndarray) -> bytearray:
    """JSON's numbers are the shortest that read back as the same float32; only its punctuation must go."""
    lines = bytearray(b"\n").join([row[1:-1] for row in map(jsontext.dumps, vectors)] + [b""])
    characters = np.frombuffer(lines, np.uint8)
    # Several times as fast as bytes.replace or translate.
    characters -= (characters == ord(",")).view(np.uint8) * np.uint8(ord(",") - ord(" "))
    return lines


def _label_lines(predictions: list[Prediction]) -> bytes:
    """As `fasttext predict-prob` prints them."""
    counts = list(map(len, predictions))
    templates = {count: " ".join(["%s %g"] * count) + "\n" for count in set(counts)}
    values = tuple(chain.from_iterable(chain.from_iterable(predictions)))
    return ("".join(map(templates.__getitem__, counts)) % values).encode("utf-8", "surrogateescape")


def _label_records(kept: Kept, predictions: list[Prediction]) -> bytes:
    labels = [[label for label, _ in pairs] for pairs in predictions]
    probabilities = [[probability for _, probability in pairs] for pairs in predictions]
    return _records(kept, labels=labels, probabilities=probabilities)


def _records(kept: Kept, **results: Any) -> bytes:
    columns = {
        name: values if isinstance(values, list) else values.to_pylist() for name, values in kept.items()
    }
    columns |= results
    rows = [
        jsontext.dumps(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)
    ]
    return b"\n".join([*rows, b""])
