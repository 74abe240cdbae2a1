"""`ftstore train CORPUS TARGET`."""

import argparse
from inspect import signature

from ftstore.cli.arguments import add_build_options, build_options
from ftstore.tables.corpora import FORMATS
from ftstore.training.trainer import METHODS, Settings, train

_NUMBERS = {
    "dim": "the length of each vector",
    "minn": "characters in the shortest n-gram",
    "maxn": "characters in the longest n-gram; 0 for no n-grams",
    "buckets": "rows that the n-grams are hashed into",
    "epochs": "passes over the corpus",
    "window": "words of context on each side",
    "min_count": "the fewest times that a word must occur",
    "learning_rate": "the rate at the start",
    "seed": "with --threads 1, the same seed gives the same model",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "text",
        metavar="CORPUS",
        help="UTF-8 text, a sentence or document a line; a table; a folder of those; or -",
    )
    parser.add_argument("target", metavar="TARGET", help="the .fts file to write")
    add = parser.add_argument_group("input").add_argument
    add("--from", dest="format", choices=FORMATS, help="default: by CORPUS's suffix, else lines")
    add("-c", "--column", metavar="NAME", help="the column or key that holds the texts; a.b for a nested one")
    add("--delimiter", metavar="CHAR", help="default: as in the header")
    add("--no-quoting", dest="quoting", action="store_false", help="quotes in CSV or TSV are plain text")
    add = parser.add_argument_group("training options").add_argument
    add("--extend", metavar="MODEL", help="add the corpus's new words to this model, and change no other")
    defaults = {name: each.default for name, each in signature(train).parameters.items()}
    defaults |= Settings()._asdict()
    add("--method", choices=METHODS, help=f"default: {defaults['method']}")
    for name, meaning in _NUMBERS.items():
        flag, default = "--" + name.replace("_", "-"), defaults[name]
        add(flag, type=type(default), metavar="N", help=f"{meaning} ({default})")
    add("--save-bin", metavar="FILE", help="also keep the full model, in fastText's format")
    own, unfit = ("--dim", "--buckets"), ("--basis", "--corpus", "--member", "--key", "--predict-only")
    add_build_options(parser, without=own + unfit)


def run(args: argparse.Namespace) -> None:
    names = (*_NUMBERS, "extend", "method", "save_bin", "column", "format", "delimiter", "quoting")
    options = build_options(args) | {
        name: value for name in names if (value := getattr(args, name)) is not None
    }
    print(train(args.text, args.target, **options))
