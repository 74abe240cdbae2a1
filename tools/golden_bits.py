"""Prints a hash of each kind of answer from each golden file. Every platform must print the same."""

import hashlib
import warnings
from collections.abc import Iterator
from pathlib import Path

import ftstore

GOLDEN = Path(__file__).parents[1] / "tests" / "golden"


def answers(model: ftstore.Model) -> Iterator[tuple[str, object]]:
    words = list(model)[:300]
    texts = [" ".join(words * 8), "qzx wordy, Über-Words! 東京の家", " ".join(words[::7])]
    yield "labels", model.predict(texts, -1) if model.labels else None
    try:
        yield "texts", model.embed(texts).tobytes()
    except ftstore.OptionError:  # a classifier that keeps no vectors
        return
    yield "words", [bytes(model.get(word, b"")) for word in [*words, "unseen", "häuser"]]
    yield "semantic", model.embed(texts, pooling="semantic").tobytes() if model.info()["semantic"] else None
    for approximate in (False, True):
        found = [model.most_similar(word, approximate=approximate) for word in words[4:20:4]]
        yield "approximate" if approximate else "exact", found
    if words:
        yield "scores", model.most_similar(words[0], topn=None).tobytes()
        yield "batch", model.most_similar_batch((words * 70)[:70])  # enough for a product of bytes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for path in sorted(GOLDEN.glob("*.fts")):
        for kind, found in answers(ftstore.open(path)):
            print(path.name, kind, hashlib.sha256(repr(found).encode()).hexdigest()[:16])
