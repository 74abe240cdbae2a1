"""Which format a file's name asks for."""

from ftstore.io.packing import split_suffixes

_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet", ".pq": "parquet"}
_INPUT_SUFFIXES = _SUFFIXES | {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".txt": "lines"}
_OUTPUT_SUFFIXES = _SUFFIXES | {".npy": "npy", ".txt": "text", "": "text"}
PACKED_FORMATS = ("text", "jsonl")


def input_format(name: str) -> str | None:
    return _INPUT_SUFFIXES.get(split_suffixes(name)[0])


def output_format(name: str) -> str | None:
    return _OUTPUT_SUFFIXES.get(split_suffixes(name)[0])


def renamed(name: str, read_as: str, format: str) -> str:
    """The name of a shard's output: its own, with other suffixes only where they would be untrue."""
    suffix, compression = split_suffixes(name)
    stem = name[: len(name) - len(compression)]
    packing = name[len(stem) :] if format in PACKED_FORMATS and compression != ".zip" else ""
    if format == ("text" if read_as == "lines" else read_as):
        return stem + packing
    if suffix in _INPUT_SUFFIXES:
        stem = stem[: -len(suffix)]
    return f"{stem}.{'txt' if format == 'text' else format}{packing}"
