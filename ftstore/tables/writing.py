"""Vectors and labels in each output format. Each writer consumes pairs of a batch and its results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import numpy as np

from ftstore.errors import SourceError
from ftstore.io import jsontext
from ftstore.io.number_kernels import number_text
from ftstore.model import Prediction
from ftstore.system import parallel
from ftstore.tables import nesting
from ftstore.tables.batches import Batch
from ftstore.tables.output import Output, send

VECTOR_COLUMNS = ("vector",)
LABEL_COLUMNS = ("labels", "probabilities")
SCORE_COLUMNS = ("score",)
_VALUES_PRINTED = 20_000  # at a time, so that their text stays in the processor's cache


def write_vectors(dim: int, output: Output, batches: Iterable[tuple[Batch, np.ndarray]]) -> None:
    if output.format == "npy":
        _write_npy(output.file, (vectors for _, vectors in batches if len(vectors)), dim)
    elif output.format == "parquet":
        from ftstore.tables.parquet_writing import vector_columns, write_parquet

        write_parquet(output, batches, vector_columns, np.zeros((0, dim), np.float32))
    else:
        for batch, vectors in batches:
            for rows in parallel.slices(len(vectors), _VALUES_PRINTED // dim + 1):
                if output.format == "text":
                    send(output.file, _vector_lines(vectors[rows]))
                else:
                    send(output.file, _records(batch.part(rows), output.selection.added, [vectors[rows]]))


@dataclass
class LabelledVectors:
    labels: list[str | None]
    vectors: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)


def write_labelled_vectors(
    dim: int, output: Output, batches: Iterable[tuple[Batch, LabelledVectors]]
) -> None:
    if output.format == "parquet":
        from ftstore.tables.parquet_writing import pa, vector_columns, write_parquet

        def columns(results: LabelledVectors) -> list[Any]:
            return [pa.array(results.labels, pa.string()), *vector_columns(results.vectors)]

        write_parquet(output, batches, columns, LabelledVectors([], np.zeros((0, dim), np.float32)))
        return
    for batch, results in batches:
        send(output.file, _records(batch, output.selection.added, [results.labels, results.vectors]))


def write_labels(output: Output, batches: Iterable[tuple[Batch, list[Prediction]]]) -> None:
    if output.format == "parquet":
        from ftstore.tables.parquet_writing import label_columns, write_parquet

        write_parquet(output, batches, label_columns, [])
        return
    for batch, predictions in batches:
        if output.format == "text":
            send(output.file, _label_lines(predictions))
        else:
            labels = [[label for label, _ in pairs] for pairs in predictions]
            probabilities = [[probability for _, probability in pairs] for pairs in predictions]
            send(output.file, _records(batch, output.selection.added, [labels, probabilities]))


def write_scores(output: Output, batches: Iterable[tuple[Batch, Any]]) -> None:
    if output.format == "parquet":
        from ftstore.tables.parquet_writing import score_columns, write_parquet

        write_parquet(output, batches, score_columns, [])
        return
    for batch, scores in batches:
        if output.format != "text":
            send(output.file, _records(batch, output.selection.added, [scores]))
        elif len(scores):
            send(output.file, _vector_lines(np.asarray(scores, np.float32).reshape(-1, 1)))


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


def _vector_lines(vectors: np.ndarray) -> bytes:
    return number_text(vectors, b"", ord(" "), b"\n")


def _label_lines(predictions: list[Prediction]) -> bytes:
    """As `fasttext predict-prob` prints them."""
    counts = list(map(len, predictions))
    templates = {count: " ".join(["%s %g"] * count) + "\n" for count in set(counts)}
    values = tuple(chain.from_iterable(chain.from_iterable(predictions)))
    return ("".join(map(templates.__getitem__, counts)) % values).encode("utf-8", "surrogateescape")


def _as_json(name: str, column: Any) -> Any:
    try:
        return jsontext.textual(column.to_pylist())
    except (OverflowError, ValueError) as error:
        raise SourceError(
            f"the column {name!r} has a value that cannot be written as JSON ({error}); "
            "write Parquet, or leave it out"
        ) from None


def _records(batch: Batch, names: Sequence[str], results: list[Any]) -> bytes:
    columns = {
        name: values if isinstance(values, list) else _as_json(name, values)
        for name, values in batch.kept.items()
    }
    if any("." in name for name in names):
        return nesting.nested_lines(batch.lines, columns, dict(zip(names, results, strict=True)))
    columns |= zip(names, results, strict=True)
    rows = [
        jsontext.dumps(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)
    ]
    if batch.lines is None:
        return b"\n".join([*rows, b""])
    pieces: list[Any] = []
    for line, row in zip(batch.lines, rows, strict=True):
        # The new fields take the place of the closing brace. Only an empty object has no comma before them.
        end = line.rindex(b"}")
        pieces += memoryview(line)[:end], b"," if b'"' in line else b"", row[1:], b"\n"
    return b"".join(pieces)
