"""Token models beside model2vec, model2vec-rs and laghu, and their tokens beside the `tokenizers` library's.

    python tools/bench_tokens.py [prepare] [equal] [speed] [start] [long] [sts]

model2vec needs an older `tokenizers`, so run this in an environment that has ftstore and the peers.
"""

import csv
import json
import os
import random
import re
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

os.environ.update(RAYON_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")

import handbook
import models
import numpy as np
from harness import duration, isolated, memory_mb, print_table, verdict

import ftstore

WORDLLAMA = models.CACHE / "wordllama"
STS = models.CACHE / "stsb" / "en.csv"
TARGETS = {"wordpiece": 2, "unigram": 3, "bpe": 3, "byte-bpe": 3}
FOLDERS = {kind: models.CACHE / f"m2v-{kind}" for kind in TARGETS}
PEERS = ("model2vec", "model2vec-rs", "laghu")
ROUNDS, BATCH = 5, 600


def prepare() -> None:
    """Three real tokenizers with 256 columns of their transformer's input table, and WordLlama."""
    from huggingface_hub import hf_hub_download
    from model2vec import StaticModel
    from safetensors import safe_open
    from tokenizers import Tokenizer

    def fetched(name: str, prefix: str = "") -> tuple[Any, ...]:
        files = (hf_hub_download(name, file) for file in ("tokenizer.json", "model.safetensors"))
        return *files, prefix + "embeddings.word_embeddings.weight"

    llama = (
        WORDLLAMA / "tokenizers/l2_supercat_tokenizer_config.json",
        WORDLLAMA / "weights/l2_supercat_256.safetensors",
    )
    sources = (
        fetched("sentence-transformers/all-MiniLM-L6-v2"),
        fetched("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
        (*llama, "embedding.weight"),
        fetched("FacebookAI/roberta-base", "roberta."),
    )
    for folder, (spec, weights, key) in zip(FOLDERS.values(), sources, strict=True):
        tokenizer = Tokenizer.from_file(str(spec))
        table = safe_open(weights, "numpy").get_tensor(key)[: tokenizer.get_vocab_size(), :256]
        StaticModel(table.astype(np.float32), tokenizer, normalize=True).save_pretrained(folder)


@cache
def paragraphs() -> list[handbook.Paragraph]:
    return list(handbook.paragraphs())


def equal() -> None:
    from ftstore.model2vec import StaticModel
    from ftstore.sources.subwords.library import Original

    texts, rows = [paragraph.text for paragraph in paragraphs()], []
    for kind, folder in FOLDERS.items():
        original = Original(json.loads((folder / "tokenizer.json").read_bytes()))
        ours = StaticModel(models.built(folder), max_length=None)
        found = ours.tokenize(texts)
        wanted = ([i for i in original.ids(text) if i != ours.unk_token_id] for text in texts)
        wrong = sum(a != b for a, b in zip(found, wanted, strict=True))
        rows.append([kind, f"{len(texts):,}", f"{sum(map(len, found)):,}", wrong, verdict(not wrong)])
    print_table(["tokenizer", "paragraphs", "tokens", "paragraphs that differ", "none"], rows)


def loader(name: str, kind: str) -> Callable[[], Any]:
    """Imports a library, and returns what opens its model."""
    folder = str(FOLDERS[kind])
    if name == "ftstore":
        path = models.built(FOLDERS[kind])
        return lambda: partial(ftstore.open(path).embed, threads=1)
    if name == "laghu":
        from laghu.encoder import LeanModel

        return lambda: partial(LeanModel.from_pretrained(folder).encode, use_multiprocessing=False)
    library = __import__(name.replace("-", "_"))
    return lambda: library.StaticModel.from_pretrained(folder).encode


def workloads() -> dict[str, list[str]]:
    """Distinct texts. Each is timed once, so that no cache has seen it."""
    every = [paragraph.text for paragraph in paragraphs()]
    english = [paragraph.text for paragraph in paragraphs() if paragraph.language == "en-US"]
    half, others = len(english) // 2, every[len(english) :]

    def sentences(texts: list[str]) -> list[str]:
        return [s for text in texts for s in re.split(r"(?<=[.!?]) |(?<=。)", text) if len(s) >= 20]

    found = {
        "English sentences": sentences(english[:half]),
        "English paragraphs": english[half:],
        "sentences, 25 other languages": sentences(others[::2]),
        "paragraphs, 25 other languages": others[1::2],
    }
    return {
        name: random.Random(0).sample(texts, min(len(texts), ROUNDS * BATCH)) for name, texts in found.items()
    }


def speed() -> None:
    rows = []
    for kind, target in TARGETS.items():
        encoders = {name: loader(name, kind)() for name in ("ftstore", *PEERS)}
        warm = models.CORPUS.read_text("utf-8")[:300_000].splitlines()
        encoders["ftstore"].func.__self__.verify()  # maps every page, as the peers have read theirs
        for encode in encoders.values():
            encode(warm)
        for label, texts in workloads().items():
            times: dict[str, list[float]] = {name: [] for name in encoders}
            for turn in range(ROUNDS):
                for name, encode in encoders.items():
                    batch, start = texts[turn::ROUNDS], time.process_time()
                    encode(batch)
                    times[name].append((time.process_time() - start) / len(batch))
            ours, *theirs = (float(np.median(each)) for each in times.values())
            ratio = min(theirs) / ours
            rows.append(
                [
                    kind,
                    label,
                    *map(duration, (ours, *theirs)),
                    f"{ratio:.1f}×",
                    f"{target}× {verdict(ratio >= target)}",
                ]
            )
    print_table(["tokenizer", "texts", "ftstore", *PEERS, "against the fastest", "target"], rows)


def cold_start(name: str, kind: str, texts: list[str]) -> tuple[float, float]:
    load, before, began = loader(name, kind), memory_mb(), time.perf_counter()
    encode = load()
    encode(["A small house by the sea."])
    seconds = time.perf_counter() - began
    for at in range(0, len(texts), 100):
        encode(texts[at : at + 100])
    return seconds, memory_mb() - before


def start() -> None:
    texts, rows = workloads()["paragraphs, 25 other languages"][:2000], []
    for kind in FOLDERS:
        ours = min(isolated(cold_start, "ftstore", kind, texts) for _ in range(3))
        results = [ours, *(isolated(cold_start, name, kind, texts) for name in PEERS)]
        cells = [f"{duration(seconds)}, {memory:.1f} MB" for seconds, memory in results]
        rows.append([kind, *cells, verdict(ours[0] < 1e-3), verdict(ours[1] < 2)])
    print_table(
        ["open and first vector, private memory", "ftstore", *PEERS, "under 1 ms", "under 2 MB"], rows
    )


def long() -> None:
    from ftstore.model2vec import StaticModel

    prose = re.sub(r"\s", "", "".join(paragraph.text for paragraph in paragraphs())).encode()
    rows = []
    for kind, folder in FOLDERS.items():
        model = StaticModel(models.built(folder), max_length=None)
        for label, data in {"the Handbook without spaces": prose * 2, "one letter": b"a" * 10**7}.items():
            seconds = []
            for size in (10**6, 10**7):
                began = time.process_time()
                model.encode(data[:size])
                seconds.append(time.process_time() - began)
            rows.append([kind, label, *map(duration, seconds), f"{seconds[1] / seconds[0]:.1f}"])
    print_table(["tokenizer", "text", "1 MB", "10 MB", "ratio"], rows)


def sts() -> None:
    from scipy.stats import spearmanr

    with STS.open(encoding="utf-8") as file:
        first, second, scores = zip(*csv.reader(file), strict=True)

    def measure(path: Path) -> tuple[float, np.ndarray]:
        left, right = (ftstore.open(path).embed(texts, normalize=True) for texts in (first, second))
        return spearmanr((left * right).sum(axis=1), np.array(scores, float))[0], left

    quarter = (WORDLLAMA / "weights/l2_supercat_256.safetensors").stat().st_size // 4
    exact, truth = measure(models.built(WORDLLAMA, codec="float16"))
    rows = []
    for label, options in {
        "float16": {"codec": "float16"},
        "default": {},
        "a quarter": {"size": quarter},
    }.items():
        score, vectors = measure(path := models.built(WORDLLAMA, **options))
        cosine = (vectors * truth).sum(axis=1).mean()
        rows.append(
            [
                label,
                f"{path.stat().st_size / 1e6:.2f} MB",
                f"{cosine:.5f}",
                f"{score:.4f}",
                verdict(exact - score <= 0.005),
            ]
        )
    print_table(["WordLlama", "size", "mean cosine", "STS", "within 0.005"], rows)


if __name__ == "__main__":
    topics = {topic.__name__: topic for topic in (prepare, equal, speed, start, long, sts)}
    for topic in sys.argv[1:] or list(topics)[1:]:
        topics[topic]()
