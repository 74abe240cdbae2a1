"""`ftstore export MODEL TARGET`."""

import argparse

from ftstore.cli.arguments import add_model, add_threads, names_store, open_model, positive
from ftstore.exporting import FORMATS, ODD_WORDS, export
from ftstore.tables.output import check_outside


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add("target", metavar="TARGET", help="the word2vec file to write; .gz, .bz2, .xz or .zst compresses it")
    add("--format", choices=FORMATS, help="default: binary if TARGET ends in .bin, otherwise text")
    add("--max-words", type=positive, metavar="N", help="write only the first N words")
    add(
        "--odd-words",
        choices=ODD_WORDS,
        default="refuse",
        help="what to do with words that hold white space or are not UTF-8 (refuse)",
    )
    add_threads(parser)


def run(args: argparse.Namespace) -> None:
    check_outside(args.target, [args.model] if names_store(args) else [])
    options = {name: getattr(args, name) for name in ("format", "max_words", "odd_words", "threads")}
    result = export(open_model(args), args.target, **options)
    treated = "skipped" if args.odd_words == "skip" else "of them escaped"
    odd = f", {result.odd_words:,} {treated}" if result.odd_words else ""
    print(f"{args.target}: {result.words:,} words{odd}")
