"""floret tables as spaCy and floret save them, and what a word's vector in one is by definition."""

import io
import json
import struct

import mmh3
import numpy as np

USUAL = {"minn": 3, "maxn": 5, "hash_count": 2, "hash_seed": 2166136261, "bow": "<", "eow": ">"}


def table(rows=211, dim=6):
    return (np.arange(rows * dim).reshape(rows, dim) ** 2 % 1009 / 64 - 8).astype(np.float32)


def floret_text(rows, **settings):
    header = " ".join(map(str, [*rows.shape, *(USUAL | settings).values()]))
    lines = [" ".join(map(str, [number, *row])) for number, row in enumerate(rows.tolist())]
    return "\n".join([header, *lines, ""]).encode()


def pipeline_members(rows, strings=("talo",), **settings):
    matrix = io.BytesIO()
    np.save(matrix, rows)
    return {
        "vectors": matrix.getvalue(),
        "key2row": b"\x80",
        "strings.json": json.dumps(list(strings)).encode(),
        "vectors.cfg": json.dumps({"mode": "floret", "attr": 65} | USUAL | settings).encode(),
    }


def pipeline(folder, rows, strings=("talo",), **settings):
    (folder / "vocab").mkdir(parents=True, exist_ok=True)
    for name, content in pipeline_members(rows, strings, **settings).items():
        (folder / "vocab" / name).write_bytes(content)
    return folder


def buckets(word, rows, **settings):
    minn, maxn, count, seed, bow, eow = (USUAL | settings).values()
    marked = bow + word + eow
    pieces = [marked[at : at + n] for n in range(minn, maxn + 1) for at in range(len(marked) + 1 - n)]
    digests = [mmh3.mmh3_x64_128_digest(piece.encode(), seed) for piece in [marked, *pieces]]
    return [value % rows for digest in digests for value in struct.unpack("<4I", digest)[:count]]


def vector(word, rows, **settings):
    if not word:
        return np.zeros(rows.shape[1])
    return rows[buckets(word, len(rows), **settings)].mean(axis=0, dtype=np.float64)
