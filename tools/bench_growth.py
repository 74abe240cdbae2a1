"""Does ten times the input take about ten times as long? On Handbook text in 26 languages."""

import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import handbook
import models
import pyarrow as pa
import pyarrow.parquet as pq
from harness import best_seconds, duration, print_table, verdict

import ftstore
from ftstore.langchain import Embeddings
from ftstore.model2vec import StaticModel

SIZES, MOST_GROWTH = (3000, 30_000), 13


def command(*arguments: object) -> Callable[[], object]:
    line = [sys.executable, "-m", "ftstore", *map(str, arguments)]
    return partial(subprocess.run, line, check=True, capture_output=True)


def jobs(texts: list[str], folder: Path) -> dict[str, Callable[[], object]]:
    sources = models.GERMAN, models.LANGUAGE_ID, models.CACHE / "wordllama"
    german, lid, tokens = (ftstore.open(models.built(source)) for source in sources)
    column, one_text, words = pa.array(texts), " ".join(texts), list(german)[: len(texts) // 10]
    (folder / "in").mkdir()
    for number in range(3):
        pq.write_table(pa.table({"text": texts[number::3]}), folder / "in" / f"{number}.parquet")

    def shards(name: str, model: ftstore.Model) -> Callable[[], object]:
        """A finished folder would be skipped, so each run gets a new one."""
        options = model.path, folder / "in", "-c", "text", "--keep-all", "-o"
        return lambda: command(name, *options, tempfile.mkdtemp(dir=folder))()

    return {
        "`embed` with `auto`": partial(german.embed, texts, threads=1),
        "the same as one text": partial(german.embed, one_text),
        "semantic pooling": partial(german.embed, column, pooling="semantic", threads=1),
        "`tokenize`": partial(german.tokenize, texts),
        "`predict_proba`": partial(lid.predict_proba, column, threads=1),
        "`predict_columns`": partial(lid.predict_columns, column, k=3, threads=1),
        "a token model's `embed`": partial(tokens.embed, texts, threads=1),
        "a token model's `tokenize`": partial(tokens.tokenize, texts),
        "`StaticModel.encode`": partial(StaticModel(tokens.path).encode, texts),
        "LangChain's `embed_documents`": partial(Embeddings(german).embed_documents, texts),
        "`most_similar_batch`, a tenth as many": partial(german.most_similar_batch, words, threads=1),
        "`ftstore predict` on shards": shards("predict", lid),
        "`ftstore embed` on shards": shards("embed", german),
    }


def main() -> None:
    texts = [paragraph.text for paragraph in handbook.paragraphs()]
    times = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            found = jobs(random.Random(size).sample(texts, size), Path(folder))
            times.append({name: best_seconds(job, 3, 1) for name, job in found.items()})
    small, large = times
    rows = []
    for name, seconds in small.items():
        growth = large[name] / seconds
        rows.append(
            [name, duration(seconds), duration(large[name]), f"{growth:.1f}×", verdict(growth < MOST_GROWTH)]
        )
    print_table(["", *(f"{size:,} paragraphs" for size in SIZES), "growth", f"under {MOST_GROWTH}×"], rows)


if __name__ == "__main__":
    main()
