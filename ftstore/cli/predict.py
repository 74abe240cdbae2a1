"""`ftstore predict MODEL [INPUT]`."""

import argparse
from functools import partial
from typing import Any

import numpy as np

from ftstore.cli.arguments import add_notes, open_model, positive
from ftstore.cli.rows import add_row_arguments, process
from ftstore.errors import OptionError
from ftstore.model import Model
from ftstore.model.predicting import no_such_label
from ftstore.tables.converting import Answers, Task
from ftstore.tables.scores import HIGHEST_SCORE
from ftstore.tables.writing import LABEL_COLUMNS, SCORE_COLUMNS, write_labels, write_scores

_BATCH_LABELS = 16_384
_NOTES = {
    "scores": (
        "An empty text scores 0. The thresholds that --score prints keep rows that tie together. With "
        "--score, --threshold applies to the probability as it is written. As in fastText, that is 0.00001 "
        "above the one that --threshold otherwise sees."
    ),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_row_arguments(parser, ("text", "jsonl", "parquet"), LABEL_COLUMNS)
    result = parser.add_mutually_exclusive_group().add_argument
    result("-k", type=_count, help="labels for each row; -1 for all (default: 1)")
    result("--score", metavar="LABEL", help="write LABEL's probability as one number, in place of the labels")
    parser.add_argument("--threshold", type=_probability, metavar="P", help="leave out less probable labels")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="LABEL",
        help="write only the rows where LABEL reaches --threshold, or without one, is the best; repeatable",
    )
    add_notes(parser, _NOTES)


def run(args: argparse.Namespace) -> None:
    model = open_model(args)
    model.predict([])  # refuses a model that is no classifier, before any input is awaited
    labels = model.labels
    for label in args.only if args.score is None else [args.score, *args.only]:
        if label not in labels:
            raise no_such_label(args.model, label, labels)
    if args.score is not None:
        if args.threshold is not None and not args.only:
            advice = f"to keep only the rows that reach it, add --only {args.score}"
            raise OptionError(f"--score writes every row's number, whatever --threshold is; {advice}")
        args.new_columns = SCORE_COLUMNS
        process(args, model, Task(partial(_score, model, args), write_scores, _BATCH_LABELS))
        return
    args.k = args.k or 1
    k = len(labels) if args.k < 0 else min(args.k, len(labels))
    # A wanted label can reach the threshold without being among the best k.
    asked = len(labels) if args.only and args.threshold is not None else k
    process(
        args, model, Task(partial(_answer, model, args, k, asked), write_labels, _BATCH_LABELS // asked + 1)
    )


def _score(model: Model, args: argparse.Namespace, texts: Any, threads: int | None) -> Answers:
    how = {"tokenizer": args.tokenizer, "lower": args.lower, "threads": threads}
    found = model.predict_proba(texts, [args.score, *args.only], **how)
    scores = np.ascontiguousarray(found[:, 0])
    chosen: Any = None
    if args.threshold is not None:
        # The numbers as they are written, so that a threshold keeps the same rows here and in a later query.
        chosen = (found[:, 1:] >= np.float32(args.threshold)).any(axis=1).tolist()
    elif args.only:
        chosen = [bool(pairs) and pairs[0][0] in args.only for pairs in model.predict(texts, **how)]
    return Answers(scores, None, chosen, scores)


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
        if 0 <= float(text) <= HIGHEST_SCORE:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")
