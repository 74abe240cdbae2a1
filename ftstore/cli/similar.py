"""`ftstore similar MODEL [WORD ...]`."""

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ftstore.cli.arguments import add_model, add_notes, add_threads, open_model, positive
from ftstore.errors import OptionError
from ftstore.io import jsontext
from ftstore.model import Model, inner
from ftstore.model.search import Neighbours
from ftstore.system import parallel

Terms = list[tuple[str, float]]

_SIGNS = {"+": 1.0, "-": -1.0}
_TOKEN = re.compile(r"\S+", re.ASCII)
_BATCH_NEIGHBOURS = 10_000
_FIRST_TOPN, _WIDENING = 10, 8
_ROUNDING = 2e-6  # equal vectors may have a cosine just under 1
_NOTES = {
    "queries": (
        "Put -- before a word that starts with a hyphen. From standard input, each answer ends with a blank "
        "line, and a query with no vector gets an empty answer."
    ),
    "duplicates": (
        "Every word is compared with every other, and each pair is listed once, so 100 equal vectors make "
        "4,950 lines. -n does not limit them. With --json, a line has first, second and cosine."
    ),
}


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
    add(
        "--duplicates",
        type=_cosine,
        metavar="COSINE",
        help="take no query, and list every pair of stored words or keys that are at least so similar",
    )
    add("--restrict-vocab", type=positive, metavar="N", help="search the N most frequent words only")
    add("--approximate", action="store_true", help="search more quickly, and miss a few neighbours")
    add("--recall", type=float, metavar="SHARE", help="the same, aiming at this share of the exact answers")
    add("--json", action="store_true", help="print a line of JSON for each query")
    add_threads(parser)
    add_notes(parser, _NOTES)


def _cosine(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a cosine above 0 and at most 1, such as 0.9, not {text!r}")


def run(args: argparse.Namespace) -> None:
    if args.query and args.duplicates is not None:
        raise OptionError("--duplicates compares all the stored words, so it takes no query")
    model = open_model(args)
    if args.duplicates is not None:
        _list_duplicates(model, args)
        return
    if not args.query:
        _answer_lines(model, args)
        return
    terms = _terms([token for text in args.query for token in _tokens(model, text)])
    if (word := _without_vector(model, terms)) is not None:
        raise OptionError(f"{args.model}: the model has no vector for {word!r}")
    print(_formatted(_search(model, [terms], args.topn, args)[0], args.json), end="")


def _answer_lines(model: Model, args: argparse.Namespace) -> None:
    """A query that has no answer gets an empty one, so that answers stay aligned with lines."""
    from ftstore.tables import Selection, read_batches

    for batch in read_batches("-", Selection(raw_bytes=True), _BATCH_NEIGHBOURS // args.topn + 1):
        queries = [_terms(_tokens(model, line)) for line in batch.texts]
        queries = [terms if _without_vector(model, terms) is None else [] for terms in queries]
        answers = iter(_search(model, list(filter(None, queries)), args.topn, args))
        for terms in queries:
            print(_formatted(next(answers) if terms else [], args.json), end="" if args.json else "\n")
        sys.stdout.flush()


def _list_duplicates(model: Model, args: argparse.Namespace) -> None:
    """Each pair once, with the word that is stored earlier first."""
    index, words = inner(model).core.index, islice(model, args.restrict_vocab)
    while batch := list(islice(words, _BATCH_NEIGHBOURS // _FIRST_TOPN)):
        for word, neighbours in _all_near(model, batch, _FIRST_TOPN, args):
            for other, cosine in neighbours:
                if index(other) > index(word):
                    print(_formatted_pair(word, other, cosine, args.json))


def _all_near(
    model: Model, words: list[str], topn: int, args: argparse.Namespace
) -> Iterator[tuple[str, Neighbours]]:
    """A word whose `topn` neighbours are all near enough may have more, so it is searched again, later."""
    least, step = args.duplicates - _ROUNDING, _BATCH_NEIGHBOURS // topn + 1
    crowded = []
    for part in parallel.slices(len(words), step):
        answers = _search(model, [[(word, 1.0)] for word in words[part]], topn, args)
        for word, neighbours in zip(words[part], answers, strict=True):
            near = [pair for pair in neighbours if pair[1] >= least]
            if len(near) == topn:
                crowded.append(word)
            else:
                yield word, near
    if crowded:
        yield from _all_near(model, crowded, _WIDENING * topn, args)


def _formatted_pair(first: str, second: str, cosine: float, as_json: bool) -> str:
    if as_json:
        return jsontext.dumps({"first": first, "second": second, "cosine": cosine}).decode()
    return f"{first}\t{second}\t{cosine:.6f}"


def _tokens(model: Model, text: str) -> list[str]:
    """A sum is split; a stored word or key may itself hold spaces."""
    return [text] if text in model else _TOKEN.findall(text)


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


def _search(model: Model, queries: list[Terms], topn: int, args: argparse.Namespace) -> list[Neighbours]:
    options = {
        "restrict_vocab": args.restrict_vocab,
        "approximate": args.approximate if args.recall is None else args.recall,
        "threads": args.threads,
    }
    if len(queries) == 1:  # which shares one scan between the threads
        return [model.most_similar(queries[0], topn=topn, **options)]
    return model.most_similar_batch(queries, topn, **options)


def _formatted(neighbours: Neighbours, as_json: bool) -> str:
    if as_json:
        return (
            jsontext.dumps([{"word": word, "cosine": cosine} for word, cosine in neighbours]).decode() + "\n"
        )
    return "".join(f"{word}\t{cosine:.6f}\n" for word, cosine in neighbours)
