"""`ftstore demo`: from a corpus to a query in half a minute."""

import argparse
import os
import tempfile

import ftstore
from ftstore.io.disk import check_target

_KNOWN, _UNSEEN = "palestinian", "firefihgters"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", nargs="?", help="keep the model as this .fts file")


def run(args: argparse.Namespace) -> None:
    if args.target is not None:
        check_target(args.target)
    with tempfile.TemporaryDirectory(prefix="ftstore-demo-") as folder:
        source, target = os.path.join(folder, "lee.bin"), args.target or os.path.join(folder, "lee.fts")
        print("Training fastText on the 300 news stories that come with gensim...", flush=True)
        _train(source)
        print("Building...\n", flush=True)
        report = ftstore.build(source, target, tokenizer="words", lower=True)
        print(report._replace(target=args.target or "lee.fts"))
        with ftstore.open(target) as model:
            for word in (_KNOWN, _UNSEEN):
                origin = "is stored" if word in model else "is unseen, so it is composed from its n-grams"
                neighbours = (f"{other} {cosine:.2f}" for other, cosine in model.most_similar(word, topn=4))
                print(f"\n{word!r} {origin}. Nearest:\n  {', '.join(neighbours)}")


def _train(path: str) -> None:
    from gensim.models.fasttext import FastText, save_facebook_model
    from gensim.test.utils import datapath
    from gensim.utils import simple_preprocess

    with open(datapath("lee_background.cor"), encoding="utf-8") as corpus:
        stories = [simple_preprocess(line) for line in corpus]
    # One worker, so that every run prints the same.
    model = FastText(
        stories, vector_size=64, sg=1, min_count=2, max_n=5, bucket=50_000, epochs=10, alpha=0.05, workers=1
    )
    save_facebook_model(model, path)
