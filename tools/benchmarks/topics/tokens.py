"""Token models beside model2vec, model2vec-rs and laghu, and their tokens beside those of `tokenizers`."""

import random
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ftstore
from tools.benchmarks import contenders, handbook, internals, models, peers, queries, sts
from tools.benchmarks.cache import built
from tools.benchmarks.models import TOKEN_MODELS
from tools.benchmarks.peers import Contest, Races
from tools.benchmarks.processes import isolated, memory
from tools.benchmarks.scale import MB, pick
from tools.benchmarks.table import OURS, Table, at_least, at_most, duration, number, size
from tools.benchmarks.timing import Stopwatch, race_on_new_input, wall

NEEDS = ("tokenizers", "scipy")
PEERS = ("model2vec", "model2vec-rs", "laghu")
TARGETS = {"wordpiece": 2, "unigram": 3, "bpe": 3, "byte-bpe": 3}
ROUNDS, BATCH = 5, pick(600, toy=10)


def run(table: Table) -> None:
    paragraphs = handbook.by_language()
    texts = workloads(paragraphs)
    for kind in TOKEN_MODELS:
        report_tokens(table, kind, [text for each in paragraphs.values() for text in each])
    contest = Contest(PEERS, speeds, texts)
    for kind, target in TARGETS.items():
        for name in texts:
            table.speed(f"{kind}: {name}", contest.times(f"{kind}: {name}"), target)
    for kind in TOKEN_MODELS:
        report_start(table, kind, texts["a paragraph in another language"][:2000])
    report_sizes(table)


def workloads(paragraphs: dict[str, list[str]]) -> dict[str, list[str]]:
    """No text is in two of them."""
    english = paragraphs["en-US"]
    others = [text for language, texts in paragraphs.items() if language != "en-US" for text in texts]
    half = len(english) // 2

    def sentences(texts: list[str]) -> list[str]:
        return [s for text in texts for s in re.split(r"(?<=[.!?]) |(?<=。)", text) if len(s) >= 20]

    found = {
        "an English sentence": sentences(english[:half]),
        "an English paragraph": english[half:],
        "a sentence in another language": sentences(others[::2]),
        "a paragraph in another language": others[1::2],
    }
    return {
        name: random.Random(0).sample(texts, min(len(texts), ROUNDS * BATCH)) for name, texts in found.items()
    }


def report_tokens(table: Table, kind: str, texts: list[str]) -> None:
    ours = ftstore.model2vec.StaticModel(built(TOKEN_MODELS[kind]), max_length=None)
    original = internals.original_tokenizer(TOKEN_MODELS[kind] / "tokenizer.json")
    wanted = ([token for token in original(text) if token != ours.unk_token_id] for text in texts)
    same = sum(found == right for found, right in zip(ours.tokenize(texts), wanted, strict=True))
    table.answers(f"{kind}: paragraphs that have the library's tokens", same, len(texts))


def opener(library: str, kind: str) -> Callable[[], Callable[[list[str]], Any]]:
    """Imports a library. The result opens its model, and returns the call that embeds a batch."""
    folder = TOKEN_MODELS[kind]
    if library == OURS:
        path = built(folder)
        return lambda: partial(ftstore.open(path).embed, threads=1)
    module = peers.load(library)
    if library == "laghu":
        from laghu.encoder import LeanModel

        return lambda: partial(LeanModel.from_pretrained(str(folder)).encode, use_multiprocessing=False)
    return lambda: module.StaticModel.from_pretrained(str(folder)).encode


def speeds(peer: str | None, texts: dict[str, list[str]]) -> Races:
    warming, races = queries.corpus_lines()[: pick(2500, toy=10)], {}
    for kind, folder in TOKEN_MODELS.items():
        model = ftstore.open(built(folder))
        model.verify()  # maps every page, as a peer has read all of its own
        encoders = {OURS: partial(model.embed, threads=1)}
        if peer is not None:
            encoders[peer] = opener(peer, kind)()
        race_on_new_input(encoders, [warming])
        for name, each in texts.items():
            races[f"{kind}: {name}"] = race_on_new_input(encoders, [each[n::ROUNDS] for n in range(ROUNDS)])
    return races


def report_start(table: Table, kind: str, texts: list[str]) -> None:
    opening, private = min(isolated(cold_start, OURS, kind, texts) for _ in range(pick(3, toy=1)))
    their_opening, their_private = {}, {}
    for peer in filter(peers.installed, PEERS):
        their_opening[peer], their_private[peer] = isolated(cold_start, peer, kind, texts)
    table.figure(f"{kind}: opening, to the first vector", opening, duration, at_most(1e-3), their_opening)
    table.figure(f"{kind}: private memory", private, size, at_most(2 * MB), their_private)


def cold_start(library: str, kind: str, texts: list[str]) -> tuple[float, int]:
    open_model = opener(library, kind)
    before = memory()
    with Stopwatch(wall) as watch:
        encode = open_model()
        encode(["A small house by the sea."])
    for at in range(0, len(texts), 100):
        encode(texts[at : at + 100])
    return watch.seconds, memory() - before


def report_sizes(table: Table) -> None:
    pairs, exact = sts.pairs("en"), ftstore.open(built(models.WORDLLAMA, codec="float16"))
    quarter = models.WORDLLAMA_WEIGHTS.stat().st_size // pick(4, toy=1)
    files: dict[str, Path] = {
        "default": built(models.WORDLLAMA),
        "sized": built(models.WORDLLAMA, size=quarter),
    }
    original = pairs.spearman(exact)
    for name, path in files.items():
        what, model = f"WordLlama, {name} at {size(path.stat().st_size)}", ftstore.open(path)
        error = contenders.mean_error(model.embed(pairs.first), exact.embed(pairs.first))
        table.figure(f"{what}: 1 − cosine on sentences", error)
        table.figure(
            f"{what}: STS", pairs.spearman(model), number, at_least(original - 0.005), {"float16": original}
        )
