"""`ftstore demo`: from a corpus to a query in a few seconds, on text that every install has."""

import argparse
import re
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

import ftstore
from ftstore.io.disk import check_target

_KNOWN, _UNSEEN = ("largest", "year", "directory"), "dictionnary"
# A small corpus needs a higher rate than the default.
_TRAINING: dict[str, Any] = {"dim": 48, "maxn": 5, "buckets": 50_000, "learning_rate": 0.05, "epochs": 8}
_STANDARD_PACKAGES = ("asyncio", "collections", "email", "http", "json", "logging", "unittest", "urllib")
_DOCSTRING = re.compile(r'"""(.*?)"""', re.DOTALL)
_WORD = re.compile(r"\b[A-Za-z]{2,}\b")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", nargs="?", help="keep the model as this .fts file")


def run(args: argparse.Namespace) -> None:
    if args.target is not None:
        check_target(args.target)
    with tempfile.TemporaryDirectory(prefix="ftstore-demo-") as folder:
        corpus, target = Path(folder, "manuals.txt"), args.target or Path(folder, "demo.fts")
        text = "\n".join(dict.fromkeys(_paragraphs()))
        corpus.write_text(text, "utf-8")
        print(f"Training on {len(text.split()):,} words of Python's and numpy's manuals...\n", flush=True)
        # One thread, so that every run gives the same model.
        report = ftstore.train(corpus, target, tokenizer="words", lower=True, threads=1, **_TRAINING)
        print(report._replace(target=args.target or "demo.fts"))
        with ftstore.open(target) as model:
            for word in (*_KNOWN, _UNSEEN):
                origin = "is stored" if word in model else "is unseen, so it is composed from its n-grams"
                neighbours = (f"{other} {cosine:.2f}" for other, cosine in model.most_similar(word, topn=5))
                print(f"\n{word!r} {origin}. Nearest:\n  {', '.join(neighbours)}")


def _paragraphs() -> Iterator[str]:
    """The words of each paragraph that is prose, not an example."""
    for document in _documents():
        for paragraph in re.split(r"\n\s*\n", document):
            if ">>>" not in paragraph and len(words := _WORD.findall(paragraph)) >= 4:
                yield " ".join(words)


def _documents() -> Iterator[str]:
    """Docstrings are read from the sources, because importing a module can do anything."""
    yield from topics.values()
    standard, numpy = Path(sysconfig.get_path("stdlib")), Path(np.__file__).parent
    sources = [*standard.glob("*.py"), *numpy.rglob("*.py")]
    sources += [path for package in _STANDARD_PACKAGES for path in standard.glob(f"{package}/*.py")]
    for path in sorted(sources):
        if path.parent.name != "tests" and path.is_file():
            yield from _DOCSTRING.findall(path.read_text("utf-8", "replace"))
