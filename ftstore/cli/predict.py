"""`ftstore predict MODEL [INPUT]`."""

import argparse
from functools import partial
from typing import Any

from ftstore.cli.arguments import open_model, positive
from ftstore.cli.rows import add_row_arguments, process
from ftstore.errors import OptionError, quoted
from ftstore.model import Model
from ftstore.tables.converting import Answers, Task
from ftstore.tables.writing import LABEL_COLUMNS, write_labels

_BATCH_LABELS = 16_384


def configure(parser: argparse.ArgumentParser) -> None:
    add_row_arguments(parser, ("text", "jsonl", "parquet"), LABEL_COLUMNS)
    parser.add_argument("-k", type=_count, default=1, help="labels for each row; -1 for all (default: 1)")
    parser.add_argument("--threshold", type=_probability, metavar="P", help="leave out less probable labels")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="LABEL",
        help="write only the rows where LABEL reaches --threshold, or without one, is the best; repeatable",
    )


def run(args: argparse.Namespace) -> None:
    model = open_model(args)
    model.predict([])  # refuses a model that is no classifier, before any input is awaited
    labels = model.labels
    for label in args.only:
        if label not in labels:
            some = ", ".join(map(quoted, labels[:3]))
            raise OptionError(f"{args.model}: it has no label {quoted(label)}; its labels start with {some}")
    k = len(labels) if args.k < 0 else min(args.k, len(labels))
    # A wanted label can reach the threshold without being among the best k.
    asked = len(labels) if args.only and args.threshold is not None else k
    process(
        args, model, Task(partial(_answer, model, args, k, asked), write_labels, _BATCH_LABELS // asked + 1)
    )


def _answer(
    model: Model, args: argparse.Namespace, k: int, asked: int, texts: Any, threads: int | None
) -> Answers:
    found = model.predict(
        texts, asked, args.threshold or 0.0, tokenizer=args.tokenizer, lower=args.lower, threads=threads
    )
    best = [pairs[0][0] if pairs else "" for pairs in found]
    if not (only := set(args.only)):
        return Answers(found, best)
    if args.threshold is None:
        return Answers(found, best, [label in only for label in best])
    return Answers(
        [pairs[:k] for pairs in found], best, [not only.isdisjoint(dict(pairs)) for pairs in found]
    )


def _count(text: str) -> int:
    return -1 if text == "-1" else positive(text)


def _probability(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")
