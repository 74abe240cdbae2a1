"""Sentence vectors: what `pooling="semantic"` gains over the mean on every model, and what it costs.

The cache needs the `vocab` folders of the spaCy pipelines below, and the STS benchmark's translations as
stsb/LANGUAGE.csv.
"""

import csv
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path
from time import thread_time
from typing import Any, NamedTuple

import contenders
import handbook
import harness
import models
import numpy as np
from harness import duration, verdict

PARAGRAPHS = 1000
# The mean runs with the file's tokenizer and with the one that semantic pooling takes.
RULES = [{"pooling": "mean"}, {"pooling": "mean", "tokenizer": "auto"}, {"pooling": "semantic"}]


class Subject(NamedTuple):
    source: Path
    language: str
    target: float | None = None  # on STS; such a model is built, and any other is read in place


def subjects() -> dict[str, Subject]:
    from gensim.test.utils import datapath

    return {
        "English web": Subject(models.CACHE / "en_core_web_lg", "en-US", 0.78),
        "German": Subject(models.GERMAN, "de-DE", 0.72),
        "French": Subject(models.CACHE / "fr_core_news_md", "fr-FR", 0.74),
        "Chinese": Subject(models.CACHE / "zh_core_web_md", "zh-CN", 0.67),
        "Japanese": Subject(models.CACHE / "ja_core_news_md", "ja-JP"),
        "English web, in no order": Subject(models.CACHE / "en_core_web_md", "en-US"),
        "English": Subject(models.ENGLISH, "en-US"),
        "Russian": Subject(models.RUSSIAN, "ru-RU"),
        "Lee corpus, 10-d": Subject(Path(datapath("lee_fasttext.bin")), "en-US"),
        "Lee corpus, 10-d, newer": Subject(Path(datapath("lee_fasttext_new.bin")), "en-US"),
        "`lid.176`": Subject(models.LANGUAGE_ID, "en-US"),
    }


def sts(language: str) -> tuple[list[str], np.ndarray]:
    """The first sentences, then the second ones, and the scores; nothing for a language that it lacks."""
    if language == "ru-RU":
        return [], np.zeros(0)
    with open(models.CACHE / "stsb" / f"{language[:2]}.csv", encoding="utf-8", newline="") as file:
        lefts, rights, scores = zip(*csv.reader(file), strict=True)
    return [*lefts, *rights], np.array(scores, float)


def halves(paragraphs: list[str]) -> list[str]:
    """The first halves of long paragraphs, then their second ones. A cut falls at a near space, if any."""
    long = [text for text in paragraphs if len(text.encode()) > 200]
    picked = [long[i] for i in np.random.default_rng(0).permutation(len(long))[:PARAGRAPHS]]
    cuts = [max(text.find(" ", len(text) // 2, len(text) // 2 + 20), len(text) // 2) for text in picked]
    pairs = list(zip(picked, cuts, strict=True))
    return [text[:at] for text, at in pairs] + [text[at:] for text, at in pairs]


def quality(path: Path, language: str, pieces: list[str]) -> list[tuple[float, float]]:
    """Under each rule: Spearman on STS, and the share of halves whose nearest is their other half."""
    from scipy.stats import spearmanr

    warnings.simplefilter("ignore")
    model, (sentences, scores), found = contenders.load("ftstore", path).model, sts(language), []
    for rule in RULES:
        left, right = np.split(model.embed(sentences, normalize=True, **rule), 2)
        score = spearmanr((left * right).sum(axis=1), scores).statistic if sentences else np.nan
        first, second = np.split(model.embed(pieces, normalize=True, **rule), 2)
        cosines = first @ second.T
        found.append((score, np.mean([cosines.argmax(axis) == np.arange(len(first)) for axis in (0, 1)])))
    return found


def report_quality(paragraphs: dict[str, list[str]]) -> None:
    rows, targets = [], []
    for name, (source, language, target) in subjects().items():
        path = source if target is None else models.built(source)
        *means, ours = np.array(harness.isolated(quality, path, language, halves(paragraphs[language])))
        mean = np.max(means, axis=0)
        cells = [
            "-" if np.isnan(value) else f"{value:.3f}"
            for pair in zip(mean, ours, strict=True)
            for value in pair
        ]
        rows.append([name, *cells, verdict(not (ours < mean).any())])
        if target is not None:
            targets.append(
                [
                    name,
                    f"{ours[0]:.3f}",
                    target,
                    verdict(ours[0] >= target),
                    verdict(ours[0] >= target + 0.02),
                ]
            )
    harness.print_table(
        ["model", "STS, mean", "semantic", "other half, mean", "semantic", "never worse"], rows
    )
    harness.print_table(["STS, default build", "semantic", "target", "", "by 0.02"], targets)


def interleaved(jobs: list[Callable[[], Any]], rounds: int = 15) -> np.ndarray:
    return np.min(
        [[timeit.timeit(job, timer=thread_time, number=1) for job in jobs] for _ in range(rounds)], axis=0
    )


def batch_seconds(path: Path, texts: list[str]) -> np.ndarray:
    warnings.simplefilter("ignore")
    model = contenders.load("ftstore", path).model
    return interleaved([lambda rule=rule: model.embed(texts, threads=1, **rule) for rule in RULES]) / len(
        texts
    )


def single_seconds(path: Path, texts: list[str]) -> np.ndarray:
    warnings.simplefilter("ignore")
    model, peer = contenders.load("ftstore", path).model, contenders.load("fasttext", models.ENGLISH).model
    jobs = [
        lambda: [peer.get_sentence_vector(text) for text in texts],
        lambda: [model.embed(text, pooling="semantic") for text in texts],
    ]
    return interleaved(jobs, 5) / len(texts)


def report_speed(paragraphs: dict[str, list[str]]) -> None:
    rows = []
    for name in ("English web", "German", "French", "Chinese", "English"):
        source, language, _ = subjects()[name]
        for kind, texts in [("sentence", sts(language)[0]), ("paragraph", paragraphs[language])]:
            plain, auto, ours = harness.isolated(batch_seconds, models.built(source), texts)
            times = map(duration, (plain, auto, ours))
            rows.append([name, kind, *times, f"{ours / plain:.2f}×", verdict(ours <= 1.5 * plain)])
    harness.print_table(["in a batch", "one", "mean", "mean, `auto`", "semantic", "over mean", "1.5×"], rows)
    peer, ours = harness.isolated(single_seconds, models.built(models.ENGLISH), sts("en-US")[0])
    row = ["English", duration(peer), duration(ours), f"{peer / ours:.1f}×", verdict(peer >= 4 * ours)]
    harness.print_table(["one STS sentence a call", "fasttext", "semantic", "ratio", "4×"], [row])


def main() -> None:
    paragraphs: dict[str, list[str]] = {}
    for paragraph in handbook.paragraphs():
        paragraphs.setdefault(paragraph.language, []).append(paragraph.text)
    report_quality(paragraphs)
    report_speed(paragraphs)


if __name__ == "__main__":
    main()
