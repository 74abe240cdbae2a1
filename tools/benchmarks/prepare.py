"""Makes the models that need code: python -m tools.benchmarks.prepare NAME ..."""

import argparse
import json
import random

import numpy as np

from tools.benchmarks import fitted_ngrams, handbook, models, peers, queries
from tools.benchmarks.scale import pick

# fastText fills a tenth of its input matrix for each thread, and leaves the rest as it found it.
FASTTEXT_THREADS = 11
_TOY_SHAPE = {"dim": 8, "bucket": 2000, "epoch": 3, "lr": 0.5, "verbose": 0}


def chapters() -> None:
    """A dense 800 MB classifier: which chapter of the Handbook is a paragraph from?"""
    lines = [f"__label__{paragraph.chapter} {paragraph.text}\n" for paragraph in handbook.paragraphs()]
    _train(models.CHAPTERS, lines, len(lines) - len(lines) // 5, dim=100, wordNgrams=2, epoch=25, lr=0.5)


def quality() -> None:
    """The shape of a two-label data filter: which half of the English corpus is a line from?"""
    texts = queries.corpus_lines()
    lines = [f"__label__{'hq' if 2 * n < len(texts) else 'cc'} {text}\n" for n, text in enumerate(texts)]
    _train(models.QUALITY, lines, pick(150_000, toy=1000), dim=100, wordNgrams=2, epoch=3, lr=0.5)


def wide() -> None:
    """The shape of GlotLID, for timing only: each of the Handbook's languages is cut into many labels."""
    cuts = pick(77, toy=2)
    lines = [f"__label__{p.language}_{n % cuts} {p.text}\n" for n, p in enumerate(handbook.paragraphs())]
    settings = {"dim": 256, "minn": 2, "maxn": 5, "bucket": 1_000_000, "minCount": 5, "epoch": 4, "lr": 4}
    _train(models.WIDE, lines, len(lines) // 3, **settings)


def _train(paths: models.Classifier, lines: list[str], trained: int, **settings: float) -> None:
    """Train on so many of the labelled lines, and keep the others for tests."""
    import fasttext

    random.Random(0).shuffle(lines)
    held_out = len(lines) - trained
    paths.test.write_text("".join(lines[:held_out]), "utf-8")
    paths.train.write_text("".join(lines[held_out:]), "utf-8")
    settings |= pick({}, toy=_TOY_SHAPE)
    model = fasttext.train_supervised(str(paths.train), thread=FASTTEXT_THREADS, **settings)
    model.save_model(str(paths.model))


def tokens() -> None:
    """Three real tokenizers with 256 columns of their transformer's input table, and WordLlama."""
    model2vec = peers.load("model2vec")
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open
    from tokenizers import Tokenizer

    def fetched(name: str, prefix: str = "") -> tuple[str, str, str]:
        spec, weights = (hf_hub_download(name, file) for file in ("tokenizer.json", "model.safetensors"))
        return spec, weights, prefix + "embeddings.word_embeddings.weight"

    sources = {
        "wordpiece": fetched("sentence-transformers/all-MiniLM-L6-v2"),
        "unigram": fetched("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
        "bpe": (models.WORDLLAMA_TOKENIZER, models.WORDLLAMA_WEIGHTS, "embedding.weight"),
        "byte-bpe": fetched("FacebookAI/roberta-base", "roberta."),
    }
    for kind, (spec, weights, key) in sources.items():
        tokenizer = Tokenizer.from_file(str(spec))
        rows = safe_open(weights, "numpy").get_tensor(key)[: tokenizer.get_vocab_size(), :256]
        model = model2vec.StaticModel(rows.astype(np.float32), tokenizer, normalize=True)
        model.save_pretrained(models.TOKEN_MODELS[kind])


def finnish() -> None:
    """Finnish words, each with its share of running text."""
    frequencies = peers.load("wordfreq").get_frequency_dict("fi", "large")
    models.FINNISH_FREQUENCIES.write_text(json.dumps(frequencies))


def web_german() -> None:
    """A 3.6 GB stand-in for `cc.de.300.bin`: spaCy's German vectors, with n-grams that are fitted to them."""
    fitted_ngrams.write_model(models.GERMAN, models.WEB_GERMAN, buckets=pick(2_000_000, toy=3000))


if __name__ == "__main__":
    recipes = {recipe.__name__: recipe for recipe in (chapters, quality, wide, tokens, finnish, web_german)}
    parser = argparse.ArgumentParser(prog="python -m tools.benchmarks.prepare")
    parser.add_argument("names", nargs="+", choices=recipes)
    for name in parser.parse_args().names:
        recipes[name]()
