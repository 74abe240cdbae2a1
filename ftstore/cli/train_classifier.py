"""`ftstore train-classifier LABELLED TARGET`."""

import argparse

from ftstore.cli.arguments import add_threads
from ftstore.cli.eval import add_table_options, show, table_options
from ftstore.errors import OptionError
from ftstore.training.classifiers.trainer import TOKENIZERS, train_classifier


def configure(parser: argparse.ArgumentParser) -> None:
    source = "lines with __label__ tokens, a table, or a folder of either; - for stdin"
    parser.add_argument("source", metavar="LABELLED", help=source)
    parser.add_argument("target", metavar="TARGET", help="the .fts file to write")
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    add_table_options(parser)
    group = parser.add_argument_group("training options")
    add = group.add_argument
    add("--size", help="the most that the file may take, such as 2MB")
    weight = "how much a label's texts count, beside the others' 1; may be repeated"
    add("--weight", action="append", type=_weight, metavar="LABEL=N", help=weight)
    add("--balanced", action="store_true", help="make each label count the same, however few its texts")
    add("--tokenizer", choices=TOKENIZERS, default="words", help="how texts are split (%(default)s)")
    add("--lower", action=argparse.BooleanOptionalAction, default=True, help="lower-case texts first (yes)")
    add("--seed", type=int, default=1, metavar="N", help="with --threads 1, it fixes the file's bytes (1)")
    add_threads(group)


def run(args: argparse.Namespace) -> None:
    if args.balanced and args.weight:
        raise OptionError("--balanced sets every label's weight, so it does not go with --weight")
    options = {name: getattr(args, name) for name in ("size", "tokenizer", "lower", "seed", "threads")}
    options["weights"] = "balanced" if args.balanced else dict(args.weight or ())
    show(train_classifier(args.source, args.target, **options, **table_options(args)), args)


def _weight(text: str) -> tuple[str, float]:
    label, _, number = text.rpartition("=")
    try:
        return label, float(number)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected LABEL=N, such as spam=3, not {text!r}") from None
