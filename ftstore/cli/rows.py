"""The input and output arguments of the commands that turn each row into a result."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import IO, Any, NamedTuple

from ftstore.cli.arguments import add_model, add_threads, add_tokenizer
from ftstore.cli.tables import Selection, destination, packed, read_batches
from ftstore.errors import CoverageWarning, OptionError
from ftstore.io.packing import split_suffixes
from ftstore.model import Model, inner
from ftstore.system.progress import progress

_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet", ".pq": "parquet"}
_INPUT_SUFFIXES = _SUFFIXES | {".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
_OUTPUT_SUFFIXES = _SUFFIXES | {".npy": "npy", ".txt": "text", "": "text"}


class Job(NamedTuple):
    file: IO[bytes]
    format: str
    batches: Iterator[tuple[dict[str, Any], Any]]  # kept columns, results
    keep: Sequence[str]


def add_row_arguments(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    add_model(parser)
    parser.add_argument("input", metavar="INPUT", nargs="?", default="-", help="default: standard input")
    add_tokenizer(parser, "default: as recorded in the model")
    add_threads(parser)
    add = parser.add_argument_group("input").add_argument
    kinds = ("lines", "csv", "tsv", "jsonl", "parquet")
    add("--from", dest="input_format", choices=kinds, help="default: by INPUT's suffix, else lines")
    add("-c", "--column", metavar="NAME", help="the column or key that holds the texts")
    add("--delimiter", type=_character, metavar="CHAR", help="default: as in the header")
    add("--no-quoting", action="store_true", help="quotes in a CSV or TSV file are plain text")
    add("--raw-bytes", action="store_true", help="look up text that is not UTF-8 byte for byte")
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="FILE", default="-", help="default: standard output")
    add("--to", dest="output_format", choices=formats, help="default: by FILE's suffix, else text")
    add("--keep", action="append", default=[], metavar="NAME", help="copy a column to the output; repeatable")
    parser.set_defaults(output_formats=formats)


@contextmanager
def job(
    args: argparse.Namespace,
    model: Model,
    compute: Callable[[list[Any]], Any],
    rows: int,
    columns: Sequence[str],
) -> Iterator[Job]:
    """Open the output, and `compute` at most `rows` texts at a time. The results are named `columns`."""
    selection, format = _selection(args), _output_format(args)
    if selection.keep and format not in ("jsonl", "parquet"):
        raise OptionError(f"{format} output has no room for --keep: write JSON Lines or Parquet")
    if taken := set(selection.keep) & set(columns):
        raise OptionError(f"cannot keep the column {min(taken)!r}: the output has one of that name")
    if format == "parquet" and args.output == "-" and sys.stdout.isatty():
        raise OptionError("Parquet is not for a terminal: name a file with -o")

    def batches(advance: Callable[[int], object]) -> Iterator[tuple[dict[str, Any], Any]]:
        for batch in read_batches(args.input, selection, rows):
            yield batch.kept, compute(batch.texts)
            advance(len(batch.texts))

    inputs = [args.input, args.model, *(file.path for file in inner(model).files)]
    with destination(args.output, inputs, seeks=format == "npy") as file, warnings.catch_warnings():
        warnings.simplefilter("always", CoverageWarning)
        warnings.showwarning = lambda message, *_, **__: print(
            f"ftstore: warning: {message}", file=sys.stderr
        )
        # A bar would be drawn over what is typed or printed, here or further down a pipe.
        quiet = args.output == "-" or (args.input == "-" and sys.stdin.isatty())
        with nullcontext(lambda _: None) if quiet else progress(args.output, None) as advance:
            yield Job(packed(file, args.output), format, batches(advance), selection.keep)


def _selection(args: argparse.Namespace) -> Selection:
    format = args.input_format or _INPUT_SUFFIXES.get(split_suffixes(args.input)[0], "lines")
    if format == "lines" and (args.column is not None or args.keep):
        raise OptionError("--column and --keep need a table: add --from csv, tsv, jsonl or parquet")
    if format != "lines" and args.column is None:
        raise OptionError(f"name the {format} column with --column, or take whole lines with --from lines")
    if format not in ("csv", "tsv") and (args.delimiter or args.no_quoting):
        raise OptionError("--delimiter and --no-quoting are for CSV and TSV input")
    if format == "parquet" and args.input == "-":
        raise OptionError("Parquet cannot be read from standard input: name the file")
    keep = list(dict.fromkeys(args.keep))
    return Selection(format, args.column, keep, args.delimiter, not args.no_quoting, args.raw_bytes)


def _output_format(args: argparse.Namespace) -> str:
    suffix, compression = split_suffixes(args.output)
    format = args.output_format or _OUTPUT_SUFFIXES.get(suffix)
    if format not in args.output_formats:
        raise OptionError(f"{args.output}: choose a format with --to: {', '.join(args.output_formats)}")
    if compression == ".zip" or (compression and format not in ("text", "jsonl")):
        raise OptionError(
            f"{args.output}: only text and JSON Lines are compressed, as .gz, .bz2, .xz or .zst"
        )
    return str(format)


def _character(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or character in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one character or 'tab', not {text!r}")
    return character
