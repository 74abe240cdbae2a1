"""New words for an existing model: known words are hidden from it, and should come back where they were."""

import random
import time
from collections import Counter
from pathlib import Path

import numpy as np

import ftstore
from tools.benchmarks import cache, contenders, handbook, internals, models
from tools.benchmarks.scale import pick
from tools.benchmarks.table import Table, at_least, at_most, duration, number, share

Lines = list[list[str]]
TOKENS, HIDDEN, USES = 5_000_000, pick(300, toy=30), pick(range(20, 201), toy=range(5, 201))
TOP, ROUNDING, SECONDS, COMMON_WORDS = 10, 1e-5, 10, 15_000


def run(table: Table) -> None:
    english, built = first_tokens(), cache.built(models.ENGLISH)
    report_hidden(table, "English web", models.ENGLISH_WEB, english, 0.69)
    report_hidden(table, "English", built, english, 0.46)
    texts = handbook.by_language()
    german = ftstore.open(models.GERMAN).tokenize(texts["de-DE"], tokenizer="words")
    report_hidden(table, "German, the Handbook", models.GERMAN, german)
    report_unseen(table, built, texts["en-US"])


def first_tokens() -> Lines:
    lines, size = [], 0
    with models.CORPUS.open(encoding="utf-8") as file:
        while size < TOKENS and (line := file.readline()):
            lines.append(line.split())
            size += len(lines[-1])
    return lines


def report_hidden(table: Table, name: str, path: Path, lines: Lines, goal: float | None = None) -> None:
    """The model loses its n-grams too, which were trained on the hidden words and would give them away."""
    original, rng = ftstore.open(path), random.Random(0)
    counts = Counter(token for line in lines for token in line)
    eligible = [word for word, count in counts.items() if count in USES and word in original]
    hidden = rng.sample(eligible, min(HIDDEN, len(eligible) // 3))
    with models.scratch() as folder:
        internals.write_without(original, hidden, folder / "without.fts")

        def found(written: list[str], asked: list[str]) -> tuple[float, float]:
            """With the hidden words spelt as `written` in the corpus, and looked up as `asked`."""
            spellings = dict(zip(hidden, written, strict=True))
            with (folder / "corpus.txt").open("w", encoding="utf-8") as file:
                file.writelines(" ".join([spellings.get(t, t) for t in line]) + "\n" for line in lines)
            started = time.process_time()
            options = {"extend": folder / "without.fts", "tokenizer": "whitespace", "threads": 1}
            ftstore.train(folder / "corpus.txt", folder / "with.fts", **options)
            seconds = time.process_time() - started
            with ftstore.open(folder / "with.fts") as extended:
                return among_nearest(original, hidden, extended[asked]), seconds

        whole, seconds = found(hidden, hidden)
        codes = [f"§{number}§" for number in range(len(hidden))]
        beside = {"in each other's contexts": found(hidden[1:] + hidden[:1], hidden)[0]}
        if not original.composes:
            beside["without their spelling"] = found(codes, codes)[0]
    if original.composes:
        by_ngrams = internals.composed(original, hidden)
        beside["n-grams that were trained on them"] = among_nearest(original, hidden, by_ngrams)
    target = None if goal is None else at_least(goal)
    table.figure(
        f"{name}: {len(hidden)} hidden words among the ten nearest", whole, share, target, beside=beside
    )
    table.figure(f"{name}: extending, on one thread", seconds, duration, at_most(SECONDS))


def among_nearest(original: ftstore.Model, words: list[str], estimates: np.ndarray) -> float:
    """Among all of the original's words. Those that share a vector are equally near."""
    cosines = (contenders.unit(estimates) * contenders.unit(original[words])).sum(1)
    tenths = [nearest[-1][1] for nearest in original.most_similar_batch(estimates, TOP)]
    return float(np.mean(cosines + ROUNDING >= tenths))


def report_unseen(table: Table, path: Path, texts: list[str]) -> None:
    """Words that a model with n-grams never saw have no true vector, so web-trained vectors judge them."""
    original, web = ftstore.open(path), ftstore.open(models.ENGLISH_WEB)
    with models.scratch() as folder:
        ftstore.train(texts, folder / "with.fts", extend=path, lower=True)
        with ftstore.open(folder / "with.fts") as extended:
            words = [word for word in list(extended)[len(original) :] if word.isalpha() and word in web]
            if words:
                ours, composed = (agreement(model, web, words) for model in (extended, original))
                label = f"English: {len(words)} unseen words of the Handbook, neighbours as on the web"
                table.figure(label, ours, number, at_least(composed), beside={"composing alone": composed})


def agreement(model: ftstore.Model, web: ftstore.Model, words: list[str]) -> float:
    """The share of the ten nearest common words that are also the ten nearest by the web's vectors."""
    common = [word for word, _ in zip(model, range(COMMON_WORDS), strict=False) if word in web]
    ours, theirs = (
        np.argsort(-contenders.unit(each[words]) @ contenders.unit(each[common]).T)[:, :TOP]
        for each in (model, web)
    )
    return float(np.mean([np.isin(a, b).mean() for a, b in zip(ours, theirs, strict=True)]))
