"""`ftstore info MODEL`."""

import argparse
from collections.abc import Iterator, Mapping
from typing import Any

from ftstore.cli.arguments import add_model, open_model


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    info = open_model(args).info()
    if args.json:
        from ftstore.io import jsontext

        print(jsontext.dumps(info).decode())
    else:
        print("\n".join(f"{name:<14}{value}" for name, value in _facts(info)))


def _facts(info: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    yield "file", info["path"]
    form = "read in place" if info["format_version"] is None else f"format version {info['format_version']}"
    yield "size", f"{info['size']:,} bytes, {form}"
    yield "content hash", info["content_hash"]
    reduced = "" if info["dim"] == info["original_dim"] else f", reduced from {info['original_dim']}"
    yield "dimension", f"{info['dim']}{reduced}"
    yield "words", f"{info['words']:,}"
    yield from _tiers(info["word_tiers"])
    if info["rowless_words"]:
        yield "", f"  {info['rowless_words']:,} without a row"
    if info["own_words"]:
        yield "own words", f"{info['own_words']:,}"
    if ngrams := info["ngrams"]:
        lengths = f"; {ngrams['minn']} to {ngrams['maxn']} characters" if ngrams["maxn"] else ""
        yield "n-grams", f"{ngrams['rows']:,} rows for {ngrams['buckets']:,} buckets{lengths}"
        yield from _tiers(ngrams["tiers"])
    elif "subwords" not in info:
        yield "n-grams", "none, so unseen words have no vector"
    if classifier := info["classifier"]:
        yield (
            "classifier",
            "{labels:,} labels, {loss} loss, word n-grams up to {word_ngrams}".format(**classifier),
        )
        if classifier["predict_only"]:
            yield "vectors", "none: built with --predict-only"
        elif classifier["scores"]:
            yield "label scores", f"{classifier['scores']:,} for each row, beside its vector"
    index = info["search_index"]
    kind = "{cells:,} cells" if index and index["cells"] else "{candidates:,} words checked"
    yield "search index", ("{size:,} bytes, " + kind).format(**index) if index else "none"
    yield "tokenizer", info["tokenizer"] + (", lower-cased" if info["lower"] else "")
    has_both = info["semantic"] or info["format_version"] is None
    yield "pooling", info["pooling"] + (" by default" if has_both else " only")
    yield from _build_facts(info["build"])


def _tiers(tiers: list[dict[str, Any]]) -> Iterator[tuple[str, object]]:
    return (("", "  {rows:,} × {row_bytes} B {codec}".format(**tier)) for tier in tiers)


def _build_facts(notes: dict[str, Any]) -> Iterator[tuple[str, object]]:
    if "source_format" in notes and "source_size" in notes:
        yield "source", "{source_format}, {source_size:,} bytes".format(**notes)
    if cosines := notes.get("cosines"):
        yield "mean cosine", ", ".join(f"{name} {value:.5f}" for name, value in cosines.items())
    if kept := notes.get("neighbours"):
        yield "top-10 kept", ", ".join(f"{name} words {value:.3f}" for name, value in kept.items())
    if change := notes.get("probability_change"):
        yield "probability", "moved by {mean:.4f} on average, {max:.4f} at most".format(**change)
    if notes.get("agreement") is not None:
        yield "same label", f"{notes['agreement']:.3%}"
