"""`ftstore eval MODEL [--against SOURCE]`."""

import argparse
import json
from typing import Any

import ftstore
from ftstore.cli.arguments import add_model, add_threads, open_model, positive
from ftstore.tables.corpora import FORMATS
from ftstore.tables.labelled import TableOptions


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--against", metavar="SOURCE", help="the model that this one was built from")
    parser.add_argument("--member", metavar="NAME", help="which file to read, if SOURCE is an archive")
    parser.add_argument("--corpus", metavar="FILE", help="real text on which to compare the two")
    add_threads(parser)
    add_evaluation_options(parser)


def run(args: argparse.Namespace) -> None:
    shared = {"corpus": args.corpus, "member": args.member, "threads": args.threads}
    show(ftstore.evaluate(open_model(args), args.against, **shared, **evaluation_options(args)), args)


def add_evaluation_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    add = parser.add_argument_group("what to score").add_argument
    add("--pairs", action="append", metavar="FILE", help="word pairs with scores; may be repeated")
    columns = "which columns to read, from 1: A,B,SCORE of pairs, or A,B,C,D of analogies; may be repeated"
    add("--columns", action="append", type=_columns, metavar="LIST", help=columns)
    add("--analogies", action="append", metavar="FILE", help="four words on each line; may be repeated")
    add("--no-defaults", action="store_true", help="skip WordSim353, SimLex999 and Google's analogies")
    add("--labelled", metavar="FILE", help="texts with labels, to test a classifier: as for train-classifier")
    add("-k", type=int, default=1, metavar="N", help="labels to predict for each line; -1 for all (1)")
    add("--threshold", type=float, default=0.0, metavar="P", help="the least probability of a label (0)")
    add_table_options(parser)


def add_table_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("labelled tables").add_argument
    add("--from", dest="format", choices=FORMATS, help="default: by the name's suffix, else lines")
    add("-c", "--column", metavar="NAME", help="the column or key that holds the texts (text)")
    add("--label", metavar="NAME", help="the column or key that holds the labels (label)")
    add("--separator", metavar="TEXT", help="what stands between several labels in one cell")
    add("--delimiter", metavar="CHAR", help="default: as in the header")
    add("--no-quoting", dest="quoting", action="store_false", help="quotes in CSV or TSV are plain text")


def table_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in TableOptions.__annotations__}


def evaluation_options(args: argparse.Namespace) -> dict[str, Any]:
    options = {name: getattr(args, name) for name in ("columns", "analogies", "labelled", "k", "threshold")}
    return options | table_options(args) | {"pairs": args.pairs or ([] if args.no_defaults else None)}


def show(result: Any, args: argparse.Namespace) -> None:
    print(json.dumps(result.to_dict(), indent=2) if args.json else result)


def _columns(text: str) -> list[int]:
    return [positive(number.strip()) for number in text.split(",")]
