"""Which format a file's name asks for."""

from ftstore.io.compression import split_suffixes, unpacked_name

_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet", ".pq": "parquet"}
_INPUT_SUFFIXES = _SUFFIXES | {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".txt": "lines"}
_OUTPUT_SUFFIXES = _SUFFIXES | {".npy": "npy", ".txt": "text", "": "text"}
PACKED_FORMATS = ("text", "jsonl")


def input_format(name: str) -> str | None:
    return _INPUT_SUFFIXES.get(split_suffixes(name)[0])


def output_format(name: str) -> str | None:
    return _OUTPUT_SUFFIXES.get(split_suffixes(name)[0])


def bare(name: str) -> str:
    """The name without the suffixes of its format and packing."""
    suffix, stem = split_suffixes(name)[0], unpacked_name(name)
    return stem[: -len(suffix)] if suffix in _INPUT_SUFFIXES or suffix == ".npy" else stem


def renamed(name: str, read_as: str, format: str) -> str:
    """The name of a shard's output: its own, with other suffixes only where they would be untrue."""
    compression, stem = split_suffixes(name)[1], unpacked_name(name)
    packing = name[len(stem) :] if format in PACKED_FORMATS and compression != ".zip" else ""
    if format == ("text" if read_as == "lines" else read_as):
        return stem + packing
    return f"{bare(name)}.{'txt' if format == 'text' else format}{packing}"
