"""Does ten times the input take about ten times as long? On Handbook text, and on texts without a space."""

import random
import re
import tempfile
from functools import partial
from pathlib import Path

import ftstore
from tools.benchmarks import handbook, models
from tools.benchmarks.cache import built
from tools.benchmarks.processes import FTSTORE, run_command
from tools.benchmarks.scale import KB, MB, pick
from tools.benchmarks.table import Table, Target, at_most, duration, factor
from tools.benchmarks.timing import Job, race

NEEDS = ("pyarrow", "langchain-core")
PARAGRAPHS, LONG_TEXT = pick(3000, toy=30), pick(MB, toy=2 * KB)
MOST_GROWTH = 13


def run(table: Table) -> None:
    texts = [paragraph.text for paragraph in handbook.paragraphs()]
    with models.scratch() as one, models.scratch() as other:
        small = jobs(random.Random(0).sample(texts, PARAGRAPHS), one)
        large = jobs(random.Random(1).sample(texts, 10 * PARAGRAPHS), other)
        for name in small:
            report(table, name, small[name], large[name], at_most(MOST_GROWTH))

    prose = re.sub(r"\s", "", "".join(texts)).encode()
    unbroken = {"the Handbook without spaces": prose * 2, "one letter": b"a" * 10 * LONG_TEXT}
    for kind, folder in models.TOKEN_MODELS.items():
        encode = ftstore.model2vec.StaticModel(built(folder), max_length=None).encode
        for name, text in unbroken.items():
            short, long = (partial(encode, text[:length]) for length in (LONG_TEXT, 10 * LONG_TEXT))
            report(table, f"{kind} on {name}", short, long, None)


def report(table: Table, name: str, small: Job, large: Job, target: Target | None) -> None:
    seconds = race({"small": small, "large": large}, turns=1)
    what = f"{name}, from {duration(seconds['small'])} to {duration(seconds['large'])}"
    table.figure(what, seconds["large"] / seconds["small"], factor, target)


def jobs(texts: list[str], folder: Path) -> dict[str, Job]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    sources = models.GERMAN, models.LANGUAGE_ID, models.WORDLLAMA
    german, lid, tokens = (ftstore.open(built(source)) for source in sources)
    column, one_text, words = pa.array(texts), " ".join(texts), list(german)[: len(texts) // 10]
    (folder / "in").mkdir()
    for number in range(3):
        pq.write_table(pa.table({"text": texts[number::3]}), folder / "in" / f"{number}.parquet")

    def on_shards(command: str, model: ftstore.Model) -> None:
        output = tempfile.mkdtemp(dir=folder)  # a finished folder would be skipped
        run_command([*FTSTORE, command, model.path, folder / "in", "-c", "text", "--keep-all", "-o", output])

    return {
        "`embed` with `auto`": partial(german.embed, texts, threads=1),
        "the same as one text": partial(german.embed, one_text),
        "semantic pooling": partial(german.embed, column, pooling="semantic", threads=1),
        "`tokenize`": partial(german.tokenize, texts),
        "`predict_proba`": partial(lid.predict_proba, column, threads=1),
        "`predict_columns`": partial(lid.predict_columns, column, k=3, threads=1),
        "a token model's `embed`": partial(tokens.embed, texts, threads=1),
        "a token model's `tokenize`": partial(tokens.tokenize, texts),
        "`StaticModel.encode`": partial(ftstore.model2vec.StaticModel(tokens.path).encode, texts),
        "LangChain's `embed_documents`": partial(ftstore.langchain.Embeddings(german).embed_documents, texts),
        "`most_similar_batch`, a tenth as many": partial(german.most_similar_batch, words, threads=1),
        "`ftstore predict` on shards": partial(on_shards, "predict", lid),
        "`ftstore embed` on shards": partial(on_shards, "embed", german),
    }
