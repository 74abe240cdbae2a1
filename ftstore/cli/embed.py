"""`ftstore embed MODEL [INPUT]`."""

import argparse
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ftstore.cli import embed_store
from ftstore.cli.arguments import open_model
from ftstore.cli.rows import add_row_arguments, process
from ftstore.errors import OptionError
from ftstore.model import Model, inner, rules
from ftstore.model.texts import as_sequence
from ftstore.tables.converting import Answers, Task
from ftstore.tables.writing import VECTOR_COLUMNS, write_vectors

_BATCH_VALUES = 600_000


def configure(parser: argparse.ArgumentParser) -> None:
    add_row_arguments(parser, ("text", "npy", "jsonl", "parquet"), VECTOR_COLUMNS)
    pooling = "mean is the source's rule, and semantic suits search (default: as recorded in the model)"
    parser.add_argument("--pooling", choices=rules.POOLINGS, help=pooling)
    rule = parser.add_mutually_exclusive_group()
    rule.add_argument("--normalize", action="store_true", help="scale each vector to unit length")
    rule.add_argument("--words", action="store_true", help="each row is one word: write its word vector")
    embed_store.configure(parser)


def run(args: argparse.Namespace) -> None:
    if args.words and (args.tokenizer or args.lower or args.pooling):
        raise OptionError(
            "--words takes each row as it is, so --pooling, --tokenizer and --lower do not apply"
        )
    if embed_store.applies(args):
        embed_store.run(args, _BATCH_VALUES)
        return
    model = open_model(args)
    inner(model).rule(pooling=args.pooling)  # a file that cannot pool so says it before any input is read
    write = partial(write_vectors, model.dim)
    process(args, model, Task(partial(_answer, model, args), write, _BATCH_VALUES // model.dim))


def _answer(model: Model, args: argparse.Namespace, texts: Any, threads: int | None) -> Answers:
    if args.words:
        return Answers(_word_vectors(model, as_sequence(texts)))
    how = {name: getattr(args, name) for name in ("tokenizer", "lower", "pooling", "normalize")}
    return Answers(model.embed(texts, threads=threads, **how))


def _word_vectors(model: Model, cells: Sequence[Any]) -> np.ndarray:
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
