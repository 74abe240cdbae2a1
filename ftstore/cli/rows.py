"""The input and output arguments of the commands that turn each row into a result."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from itertools import permutations

from ftstore import __version__
from ftstore.cli import summary
from ftstore.cli.arguments import add_model, add_notes, add_threads, add_tokenizer
from ftstore.cli.row_notes import NOTES
from ftstore.errors import CoverageWarning, OptionError
from ftstore.io.compression import split_suffixes
from ftstore.model import Model, inner
from ftstore.system.progress import progress
from ftstore.tables import Selection, formats
from ftstore.tables.converting import Counts, Job, Task, convert
from ftstore.tables.rejects import RejectsPlace, reject_files, stem_of_input

# Every other argument, even one added later, can change a shard's output.
_NOT_IN_RECIPE = {"model", "name", "inputs", "output", "rejects", "threads", "overwrite", "output_formats"}


def add_row_arguments(
    parser: argparse.ArgumentParser, outputs: Sequence[str], columns: Sequence[str]
) -> None:
    add_model(parser)
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="*",
        help="a file, or shards: a folder, a quoted pattern or several files (default: standard input)",
    )
    add_tokenizer(parser, "default: as recorded in the model")
    add_threads(parser)
    add = parser.add_argument_group("input").add_argument
    kinds = ("lines", "csv", "tsv", "jsonl", "parquet")
    add("--from", dest="input_format", choices=kinds, help="default: by INPUT's suffix, else lines")
    add("-c", "--column", metavar="NAME", help="the column or key that holds the texts; a.b for a nested one")
    add("--delimiter", type=_character, metavar="CHAR", help="default: as in the header")
    add("--no-quoting", action="store_true", help="quotes in a CSV or TSV file are plain text")
    add("--raw-bytes", action="store_true", help="look up text that is not UTF-8 byte for byte")
    add("--rejects", metavar="FOLDER", help="set bad rows aside there, and go on")
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="PATH", default="-", help="a folder for shards (default: standard output)")
    add("--to", dest="output_format", choices=outputs, help="default: by PATH's suffix, or as each shard is")
    add("--overwrite", action="store_true", help="replace shards' outputs that were made in another way")
    add("--keep", action="append", default=[], metavar="NAME", help="copy a column to the output; repeatable")
    add("--keep-all", action="store_true", help="copy every column to the output")
    add(
        "--as",
        dest="columns",
        type=_names,
        metavar=",".join(columns).upper(),
        help=f"other names for the new columns (default: {','.join(columns)}); a.b for a nested one",
    )
    add_notes(parser, NOTES)
    parser.set_defaults(output_formats=outputs, new_columns=columns)


def new_names(args: argparse.Namespace) -> Sequence[str]:
    """The names of the output's own columns."""
    if args.columns and len(args.columns) != len(args.new_columns):
        usual, given = ",".join(args.new_columns), ",".join(args.columns)
        raise OptionError(f"--as: expected names in the place of {usual!r}, not {given!r}")
    names = args.columns or args.new_columns
    for first, second in permutations(names, 2):
        if f"{second}.".startswith(f"{first}."):
            raise OptionError(f"--as: {second!r} would stand in the place of {first!r}")
    return names


def process(args: argparse.Namespace, model: Model, task: Task) -> None:
    """Do `task` for each row of the input, be that a stream, a file or shards."""
    if args.keep and args.keep_all:
        raise OptionError("--keep-all keeps every column, so --keep does not apply")
    files = inner(model).files
    protected = [args.model, *(file.path for file in files)]
    with warnings.catch_warnings():
        warnings.simplefilter("always", CoverageWarning)
        warnings.showwarning = lambda message, *_, **__: _warn(message)
        if not _names_shards(args):
            _process_one(args, task, protected)
            return
        from ftstore.cli.shards import process_shards

        recipe = {name: value for name, value in vars(args).items() if name not in _NOT_IN_RECIPE}
        recipe |= {"version": __version__, "model": [model.digest]}
        recipe["model"] += [file.stored.digest for file in files[1:] if hasattr(file, "stored")]  # own words
        process_shards(args, task, partial(_shard_job, args, protected), recipe)


def _names_shards(args: argparse.Namespace) -> bool:
    if len(args.inputs) != 1 or args.inputs == ["-"]:
        return len(args.inputs) > 1
    (name,) = args.inputs
    if not os.path.exists(name):
        # A mistyped folder must be reported as missing, not as a file of lines that has no columns.
        no_table = args.column is not None and not (args.input_format or split_suffixes(name)[0])
        return no_table or any(sign in name for sign in "*?[")
    # A shell may have turned a pattern into the one file that it matches.
    to_folder = args.output != "-" and (os.path.isdir(args.output) or not os.path.basename(args.output))
    return os.path.isdir(name) or (to_folder and os.path.isfile(name))


def _process_one(args: argparse.Namespace, task: Task, protected: Sequence[str]) -> None:
    source, target = (args.inputs or ["-"])[0], args.output
    selection, format = _selection(args, source), args.output_format or formats.output_format(target)
    if target == "-" and not args.output_format and (args.keep_all or args.columns):
        format = "jsonl"
    _check_output(args, target, format)
    if format == "parquet" and target == "-" and sys.stdout.isatty():
        raise OptionError("Parquet is not for a terminal: name a file with -o")
    name = "stdin" if source == "-" else os.path.basename(source)
    stem = args.rejects and os.path.join(args.rejects, name)
    rejects = RejectsPlace(stem, stem_of_input(stem, source)) if stem else None
    job = Job(source, selection, target, str(format), rejects, protected)
    # A bar would be drawn over what is typed or printed, here or further down a pipe.
    quiet = target == "-" or (source == "-" and sys.stdin.isatty())
    with nullcontext(lambda _: None) if quiet else progress(target, None) as advance:
        counts = convert(task, job, args.threads, lambda rows, _: advance(rows))
    _report(counts, args.column)


def _report(counts: Counts, column: str) -> None:
    if counts.rejects:
        _warn(f"set {summary.some(counts.rejected, 'bad row')} aside in {reject_files(counts.rejects)[0]}")
    if counts.lacking:
        _warn(summary.lacking(counts.lacking, column))
    for line in summary.thresholds([counts]):
        print(line, file=sys.stderr)


def _shard_job(args: argparse.Namespace, protected: Sequence[str], source: str, name: str) -> Job:
    selection = _selection(args, source)
    plain = selection.format == "lines" and not (args.keep_all or args.columns)
    format = args.output_format or (
        "parquet" if selection.format == "parquet" else "text" if plain else "jsonl"
    )
    target = os.path.join(args.output, formats.renamed(name, selection.format, format))
    _check_output(args, target, format)
    rejects = RejectsPlace(os.path.join(args.rejects, name)) if args.rejects else None
    return Job(source, selection, target, format, rejects, protected, is_shard=True)


def _selection(args: argparse.Namespace, source: str) -> Selection:
    format = args.input_format or formats.input_format(source) or "lines"
    if format == "lines" and (args.column is not None or args.keep):
        raise OptionError("--column and --keep need a table: add --from csv, tsv, jsonl or parquet")
    if format != "lines" and args.column is None:
        raise OptionError(f"name the {format} column with --column, or take whole lines with --from lines")
    if format not in ("csv", "tsv") and (args.delimiter or args.no_quoting):
        raise OptionError("--delimiter and --no-quoting are for CSV and TSV input")
    if format == "parquet" and source == "-":
        raise OptionError("Parquet cannot be read from standard input: name the file")
    keep, added = list(dict.fromkeys(args.keep)), new_names(args)
    if taken := set(keep) & set(added):
        raise OptionError(f"cannot keep the column {min(taken)!r}: the output has one of that name; use --as")
    quoting = not args.no_quoting
    return Selection(format, args.column, keep, args.delimiter, quoting, args.raw_bytes, args.keep_all, added)


def _check_output(args: argparse.Namespace, target: str, format: str | None) -> None:
    compression = split_suffixes(target)[1]
    if format not in args.output_formats:
        raise OptionError(f"{target}: choose a format with --to: {', '.join(args.output_formats)}")
    if compression == ".zip" or (compression and format not in formats.PACKED_FORMATS):
        raise OptionError(f"{target}: only text and JSON Lines are compressed, as .gz, .bz2, .xz or .zst")
    flags = {
        "--keep": "keep",
        "--keep-all": "keep_all",
        "--language-column": "language_column",
        "--as": "columns",
    }
    for flag, name in flags.items():
        if getattr(args, name, None) and format not in ("jsonl", "parquet"):
            raise OptionError(f"{format} output has no room for {flag}: write JSON Lines or Parquet")


def _warn(message: object) -> None:
    print(f"ftstore: warning: {message}", file=sys.stderr)


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(key for name in names for key in name.split(".")):
        raise argparse.ArgumentTypeError(f"expected names between commas, not {text!r}")
    return names


def _character(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or character in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one character or 'tab', not {text!r}")
    return character
