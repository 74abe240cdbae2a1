"""A lossless build of German from word2vec binary and text, beside gensim merely loading the same file."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import models
from harness import duration, isolated, peak_private_mb, print_table, verdict

BINARY = models.CACHE / "german.w2v.bin"
TEXT = models.CACHE / "german.w2v.txt"
TARGET_RATIOS = {BINARY: 2, TEXT: 5}
TARGET_MB = 500


def write_input(path: Path) -> None:
    """Write German as the word2vec tool would. The formats cannot hold words with white space."""
    from ftstore import Model
    from ftstore.io.disk import Scratch, replacing
    from ftstore.sources import open_source

    model = Model.over(open_source(models.GERMAN, Scratch()).contents)
    words = [word for word in model if word.split() == [word]]
    template = b"%.6f " * model.dim
    with replacing(path) as file:
        file.write(b"%d %d\n" % (len(words), model.dim))
        for word in words:
            values = model[word].tobytes() if path == BINARY else template % tuple(model[word].tolist())
            file.write(word.encode() + b" " + values + b"\n")


def measured(work: Callable[[], object]) -> tuple[float, float]:
    with peak_private_mb() as peak:
        start = time.perf_counter()
        work()
        seconds = time.perf_counter() - start
    return seconds, peak[0]


def gensim_loads(path: Path) -> tuple[float, float]:
    from gensim.models import KeyedVectors

    return measured(lambda: KeyedVectors.load_word2vec_format(path, binary=path == BINARY))


def ftstore_builds(path: Path) -> tuple[float, float]:
    from ftstore import build

    with tempfile.TemporaryDirectory(dir=models.CACHE) as folder:
        return measured(lambda: build(path, Path(folder, "german.fts"), codec="float32"))


def warm(path: Path) -> None:
    """Both contenders then read from the page cache."""
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["binary", "text"])
    only = parser.parse_args().only
    rows = []
    for name, path in (("binary", BINARY), ("text", TEXT)):
        if only not in (None, name):
            continue
        if not path.exists():
            isolated(write_input, path)
        warm(path)
        theirs, their_mb = isolated(gensim_loads, path)
        ours, our_mb = isolated(ftstore_builds, path)
        target = TARGET_RATIOS[path]
        rows.append(
            [
                f"{name}, {path.stat().st_size / 1e6:,.0f} MB",
                f"{duration(theirs)}, {their_mb:,.0f} MB",
                f"{duration(ours)}, {our_mb:,.0f} MB",
                f"{theirs / ours:.1f}x",
                f"{target}x: {verdict(theirs / ours >= target)}",
                f"{TARGET_MB} MB: {verdict(our_mb < TARGET_MB)}",
            ]
        )
    print_table(
        ["word2vec", "gensim loads", "ftstore builds", "ratio", "speed target", "memory target"], rows
    )


if __name__ == "__main__":
    main()
