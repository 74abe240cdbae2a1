"""`ftstore similar MODEL [WORD ...]`."""

import argparse
import re
import sys

from ftstore.cli.arguments import add_model, add_threads, open_model, positive
from ftstore.errors import OptionError
from ftstore.io import jsontext
from ftstore.model import Model
from ftstore.model.search import Neighbours

Terms = list[tuple[str, float]]

_SIGNS = {"+": 1.0, "-": -1.0}
_TOKEN = re.compile(r"\S+", re.ASCII)
_BATCH_NEIGHBOURS = 10_000


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add(
        "query",
        metavar="WORD",
        nargs="*",
        help="a word, or a sum such as: king - man + woman (default: a query on each line of standard input)",
    )
    add("-n", "--topn", type=positive, default=10, metavar="N", help="neighbours to list (default: 10)")
    add("--restrict-vocab", type=positive, metavar="N", help="search the N most frequent words only")
    add("--approximate", action="store_true", help="use the model's search index, if it has one")
    add("--recall", type=float, metavar="SHARE", help="the same, aiming at this share of the exact answers")
    add("--json", action="store_true", help="print a line of JSON for each query")
    add_threads(parser)


def run(args: argparse.Namespace) -> None:
    model = open_model(args)
    if not args.query:
        _answer_lines(model, args)
        return
    # A quoted sum is split; a stored word may itself hold spaces.
    tokens = [token for text in args.query for token in ([text] if text in model else _TOKEN.findall(text))]
    terms = _terms(tokens)
    if (word := _without_vector(model, terms)) is not None:
        raise OptionError(f"{args.model}: the model has no vector for {word!r}")
    print(_formatted(_search(model, [terms], args)[0], args.json), end="")


def _answer_lines(model: Model, args: argparse.Namespace) -> None:
    """A query that has no answer gets an empty one, so that answers stay aligned with lines."""
    from ftstore.tables import Selection, read_batches

    for batch in read_batches("-", Selection(raw_bytes=True), _BATCH_NEIGHBOURS // args.topn + 1):
        queries = [_terms(_TOKEN.findall(line)) for line in batch.texts]
        queries = [terms if _without_vector(model, terms) is None else [] for terms in queries]
        answers = iter(_search(model, list(filter(None, queries)), args))
        for terms in queries:
            print(_formatted(next(answers) if terms else [], args.json), end="" if args.json else "\n")
        sys.stdout.flush()


def _terms(tokens: list[str]) -> Terms:
    """A sign is an operator only before a word, so "-" and "+" can be asked for too."""
    terms, sign = [], None
    for position, token in enumerate(tokens, 1):
        if sign is None and token in _SIGNS and position < len(tokens):
            sign = _SIGNS[token]
        else:
            terms.append((token, sign or 1.0))
            sign = None
    return terms


def _without_vector(model: Model, terms: Terms) -> str | None:
    return next((word for word, _ in terms if (v := model.get(word)) is None or not v.any()), None)


def _search(model: Model, queries: list[Terms], args: argparse.Namespace) -> list[Neighbours]:
    options = {
        "restrict_vocab": args.restrict_vocab,
        "approximate": args.approximate if args.recall is None else args.recall,
        "threads": args.threads,
    }
    if len(queries) == 1:  # which shares one scan between the threads
        return [model.most_similar(queries[0], topn=args.topn, **options)]
    return model.most_similar_batch(queries, args.topn, **options)


def _formatted(neighbours: Neighbours, as_json: bool) -> str:
    if as_json:
        return (
            jsontext.dumps([{"word": word, "cosine": cosine} for word, cosine in neighbours]).decode() + "\n"
        )
    return "".join(f"{word}\t{cosine:.6f}\n" for word, cosine in neighbours)
