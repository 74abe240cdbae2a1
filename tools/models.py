"""Where the benchmarks find their models. docs/benchmarks.md says how to make each."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("FTSTORE_BENCH", Path.home() / ".cache" / "ftstore-bench"))
CORPUS = CACHE / "english.txt"
ENGLISH = CACHE / "en300.bin"
CROWDED = CACHE / "crowded.bin"
GERMAN = CACHE / "german"
RUSSIAN = CACHE / "navec_news_v1_1B_250K_300d_100q.tar"
LANGUAGE_ID = CACHE / "lid.176.ftz"
HANDBOOK = CACHE / "handbook"
CHAPTERS = CACHE / "chapters.bin"
CHAPTERS_TRAIN = CACHE / "chapters.train.txt"
CHAPTERS_TEST = CACHE / "chapters.test.txt"
QUALITY = CACHE / "quality.bin"
QUALITY_TRAIN = CACHE / "quality.train.txt"
QUALITY_TEST = CACHE / "quality.test.txt"
WIDE = CACHE / "wide.bin"
WIDE_TRAIN = CACHE / "wide.train.txt"
WIDE_TEST = CACHE / "wide.test.txt"
FULL_SCALE = CACHE / "full.bin"
# A folder for each of these, from `pip install --no-deps --target`: one of them replaces `fasttext`.
PEERS = {name: CACHE / "peers" / name for name in ("fasttext-new", "fasttext-turbo")}


def built(source: Path, **options: object) -> Path:
    """The .fts file for these options, built on first use. Delete the cache's `built` folder to renew it."""
    name = "-".join(
        [source.stem, *(f"{key}={Path(str(value)).name}" for key, value in sorted(options.items()))]
    )
    target = CACHE / "built" / f"{name}.fts"
    if not target.exists():
        import ftstore

        target.parent.mkdir(exist_ok=True)
        ftstore.build(source, target, **options)
    return target
