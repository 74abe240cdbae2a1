"""`ftstore predict MODEL [INPUT]`."""

import argparse
from functools import partial

from ftstore.cli.arguments import open_model, positive
from ftstore.cli.rows import add_row_arguments, job
from ftstore.cli.tables.writing import LABEL_COLUMNS, write_labels

_BATCH_LABELS = 16_384


def configure(parser: argparse.ArgumentParser) -> None:
    add_row_arguments(parser, ("text", "jsonl", "parquet"))
    parser.add_argument("-k", type=_count, default=1, help="labels for each row; -1 for all (default: 1)")
    parser.add_argument(
        "--threshold", type=_probability, default=0.0, metavar="P", help="leave out less probable labels"
    )


def run(args: argparse.Namespace) -> None:
    model = open_model(args)
    labels = len(model.labels)
    k = min(args.k, labels or 1)
    predict = partial(
        model.predict,
        k=k,
        threshold=args.threshold,
        tokenizer=args.tokenizer,
        lower=args.lower,
        threads=args.threads,
    )
    predict([])  # refuses a model that is no classifier, before any input is awaited
    with job(args, model, predict, _BATCH_LABELS // (labels if k < 0 else k) + 1, LABEL_COLUMNS) as opened:
        write_labels(*opened)


def _count(text: str) -> int:
    return -1 if text == "-1" else positive(text)


def _probability(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")
