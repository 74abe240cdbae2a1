"""floret on Finnish: agreement with spaCy and speed beside it, and the planner's error beside plain PQ.

Needs spaCy and wordfreq. The test words are wordfreq's, less those that a build sees in strings.json.
`bench_floret.py speed` runs one part, and `bench_floret.py error 20 50` the other at these bytes a row.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import duration, print_table, verdict
from models import CACHE

import ftstore

FINNISH = CACHE / "fi_core_news_lg"
CODE_BYTES = (10, 20, 50, 100)
WORDS = 10_000


def finnish_words() -> tuple[list[str], list[str]]:
    """Tokens drawn by their frequency, and distinct words that the pipeline has never met."""
    import wordfreq

    frequencies, rng = wordfreq.get_frequency_dict("fi", "large"), np.random.default_rng(0)
    words, shares = list(frequencies), np.fromiter(frequencies.values(), float)
    met = set(json.loads((FINNISH / "strings.json").read_text()))
    new = [word for word in words if word not in met]
    text = [words[i] for i in rng.choice(len(words), WORDS, p=shares / shares.sum())]
    return text, [new[i] for i in rng.choice(len(new), WORDS, replace=False)]


def cpu_seconds_each(lookups: list[Callable[[str], object]], words: list[str]) -> list[float]:
    best = [float("inf")] * len(lookups)
    for _ in range(3):
        for place, lookup in enumerate(lookups):
            start = time.thread_time()
            for word in words:
                lookup(word)
            best[place] = min(best[place], (time.thread_time() - start) / len(words))
    return best


def speed(folder: Path, text: list[str], new: list[str]) -> None:
    from spacy.vocab import Vocab

    vocab = Vocab().from_disk(FINNISH)
    models = {"in place": ftstore.open(FINNISH)}
    for name, codec in {"int8": "int8", "default build": None}.items():
        print(report := ftstore.build(FINNISH, folder / f"{name}.fts", codec=codec), end="\n\n")
        models[name] = ftstore.open(report.target)
    gap = max(np.abs(models["in place"][word] - vocab.get_vector(word)).max() for word in text + new)
    print(f"Largest difference from spaCy in {2 * WORDS:,} words: {gap:.1e}\n")
    rows = []
    for kind, words in {"running text": text, "new words": new}.items():
        theirs, *ours = cpu_seconds_each([vocab.get_vector, *(m.__getitem__ for m in models.values())], words)
        for name, seconds in zip(models, ours, strict=True):
            ratio = theirs / seconds
            rows.append(
                [kind, name, duration(seconds), duration(theirs), f"{ratio:.1f}×", verdict(ratio >= 4)]
            )
    print_table(["a word of", "model", "ftstore", "spaCy", "faster", "target 4×"], rows)


def error(folder: Path, text: list[str], new: list[str], code_bytes: list[int]) -> None:
    """Plain PQ is faiss's, on every row alike. Its size is that of its codes and float16 centroids."""
    import faiss

    from ftstore.format import assemble
    from ftstore.model import inner
    from ftstore.quality.fidelity import word_cosines

    original, table = ftstore.open(FINNISH), np.load(FINNISH / "vectors", mmap_mode="r")

    def errors(model: ftstore.Model) -> list[float]:
        """A word that has lost all of its rows scores 0."""
        return [1 - float(word_cosines(model, original, words).mean()) for words in (text, new)]

    rows, contents = [], inner(original).contents
    for length in code_bytes:
        quantizer = faiss.ProductQuantizer(table.shape[1], length, 8)
        quantizer.train(np.ascontiguousarray(table[::10]))
        decoded = assemble.dense_table(quantizer.decode(quantizer.compute_codes(np.asarray(table))))
        plain = errors(ftstore.Model.over(contents._replace(ngrams=contents.ngrams._replace(table=decoded))))
        size = len(table) * length + 2 * 256 * table.shape[1]
        ours = errors(ftstore.open(ftstore.build(FINNISH, folder / "sized.fts", size=size).target))
        cells = [f"{a:.4f} / {b:.4f} ({b / a:.1f}×)" for a, b in zip(ours, plain, strict=True)]
        rows.append([f"{size / 1e6:.1f} MB", *cells])
        print(*rows[-1], file=sys.stderr, flush=True)
    print("Mean 1 - cosine to the original: planner / plain PQ\n")
    print_table(["size", "running text", "new words"], rows)


def main() -> None:
    part, *lengths = sys.argv[1:] or [None]
    with tempfile.TemporaryDirectory() as folder:
        words = finnish_words()
        if part in (None, "speed"):
            speed(Path(folder), *words)
        if part in (None, "error"):
            error(Path(folder), *words, list(map(int, lengths or CODE_BYTES)))


if __name__ == "__main__":
    main()
