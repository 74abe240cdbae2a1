"""`ftstore embed MODEL [INPUT]`."""

import argparse
from functools import partial
from typing import Any

import numpy as np

from ftstore.cli.arguments import open_model
from ftstore.cli.rows import add_row_arguments, job
from ftstore.cli.tables.writing import VECTOR_COLUMNS, write_vectors
from ftstore.errors import OptionError
from ftstore.model import Model, inner, rules

_BATCH_VALUES = 600_000


def configure(parser: argparse.ArgumentParser) -> None:
    add_row_arguments(parser, ("text", "npy", "jsonl", "parquet"))
    pooling = "mean is the source's rule, and semantic suits search (default: as recorded in the model)"
    parser.add_argument("--pooling", choices=rules.POOLINGS, help=pooling)
    rule = parser.add_mutually_exclusive_group()
    rule.add_argument("--normalize", action="store_true", help="scale each vector to unit length")
    rule.add_argument("--words", action="store_true", help="each row is one word: write its word vector")


def run(args: argparse.Namespace) -> None:
    if args.words and (args.tokenizer or args.lower or args.pooling):
        raise OptionError(
            "--words takes each row as it is, so --pooling, --tokenizer and --lower do not apply"
        )
    model = open_model(args)
    inner(model).rule(pooling=args.pooling)  # a file that cannot pool so says it before any input is read
    embed = partial(
        model.embed,
        tokenizer=args.tokenizer,
        lower=args.lower,
        pooling=args.pooling,
        normalize=args.normalize,
        threads=args.threads,
    )
    compute = partial(_word_vectors, model) if args.words else embed
    with job(args, model, compute, _BATCH_VALUES // model.dim, VECTOR_COLUMNS) as opened:
        write_vectors(*opened, model.dim)


def _word_vectors(model: Model, cells: list[Any]) -> np.ndarray:
    if list in set(map(type, cells)):
        raise OptionError("--words needs one word in each row, not a list")
    # Only ASCII white space: a no-break space can be a word.
    words = [cell.strip(" \t\r\n") if type(cell) is str else cell or "" for cell in cells]
    vectors = inner(model).lookup(words)[0]
    blank = [not word for word in words]
    vectors[blank] = 0
    tokens, lost = len(words) - sum(blank), int((~vectors.any(axis=1)).sum()) - sum(blank)
    if inner(model).monitor.add(tokens, lost):
        inner(model).monitor.check_lost(tokens, lost)
    return vectors
