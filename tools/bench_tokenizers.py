"""Raw text: what `tokenizer="auto"` finds and costs, and `"words"` beside a regular expression and fasttext.

Beside the usual models, the cache needs the `vocab` folders of the spaCy pipelines below, the STS
benchmark's translations as stsb/LANGUAGE.csv, and release 0.1.0 installed into ftstore-0.1.0/.
"""

import csv
import json
import os
import re
import subprocess
import sys
import timeit
import warnings
from pathlib import Path
from time import thread_time

import contenders
import handbook
import harness
import models
import numpy as np
from harness import duration, verdict

LANGUAGES = {
    "de-DE": models.GERMAN,
    "fr-FR": models.CACHE / "fr_core_news_md",
    "zh-CN": models.CACHE / "zh_core_web_md",
    "ja-JP": models.CACHE / "ja_core_news_md",
}
RELEASE = models.CACHE / "ftstore-0.1.0"
# Runs under either version, on the file that the release builds.
TIMER = """
import json, os, sys, time, timeit, ftstore
source, path, texts, options = json.load(sys.stdin)
if not os.path.exists(path):
    ftstore.build(source, path)
model = ftstore.open(path)
job = lambda: model.embed(texts, threads=1, **options)
print(min(timeit.repeat(job, timer=time.thread_time, number=1, repeat=10)) / len(texts))
"""


def quality(path: Path, language: str, paragraphs: list[str], tokenizer: str) -> tuple[float, float, float]:
    """The share of the paragraphs' tokens that is lost, Spearman on STS, and an STS sentence's seconds."""
    from scipy.stats import spearmanr

    warnings.simplefilter("ignore")
    model = contenders.load("ftstore", path).model
    with open(models.CACHE / "stsb" / f"{language[:2]}.csv", encoding="utf-8", newline="") as file:
        lefts, rights, scores = zip(*csv.reader(file), strict=True)

    def embed() -> np.ndarray:
        return model.embed(lefts + rights, tokenizer=tokenizer, normalize=True, threads=1)

    left, right = np.split(embed(), 2)
    score = spearmanr((left * right).sum(axis=1), np.array(scores, float)).statistic
    time = min(timeit.repeat(embed, timer=thread_time, number=1, repeat=7)) / (2 * len(scores))
    return model.coverage(paragraphs, tokenizer=tokenizer).lost, score, time


def report_quality(paragraphs: dict[str, list[str]]) -> None:
    found = {
        (language, name): harness.isolated(
            quality, models.built(source), language, paragraphs[language], name
        )
        for language, source in LANGUAGES.items()
        for name in ["whitespace", "words", "auto", *["jieba"] * (language == "zh-CN")]
    }
    rows = [
        [*key, f"{lost:.1%}", f"{score:.3f}", duration(time)] for key, (lost, score, time) in found.items()
    ]
    harness.print_table(["language", "tokenizer", "Handbook tokens lost", "STS", "an STS sentence"], rows)
    lost, own, peer = found["de-DE", "auto"][0], found["zh-CN", "auto"], found["zh-CN", "jieba"]
    lead, ratio = own[1] - peer[1], peer[2] / own[2]
    rows = [
        ["German tokens lost", f"{lost:.1%}", "under 4%", verdict(lost < 0.04)],
        ["Chinese STS, less jieba's", f"{lead:+.3f}", "-0.01", verdict(lead > -0.01)],
        ["speed over jieba's", f"{ratio:.1f}×", "10×", verdict(ratio >= 10)],
    ]
    harness.print_table(["with `auto`", "measured", "target", ""], rows)


def paragraph_seconds(release: bool, source: Path, texts: list[str], lower: bool) -> float:
    path = models.CACHE / "built" / f"{source.stem}-0.1.0.fts"
    path.parent.mkdir(exist_ok=True)
    job = [str(source), str(path), texts, {"tokenizer": "words" if release else "auto", "lower": lower}]
    environment = os.environ | ({"PYTHONPATH": str(RELEASE)} if release else {})
    command = [sys.executable, "-P", "-c", TIMER]
    return float(subprocess.check_output(command, input=json.dumps(job).encode(), env=environment))


def report_speed(paragraphs: dict[str, list[str]]) -> None:
    rows = []
    for source, language, lower in [(models.GERMAN, "de-DE", False), (models.ENGLISH, "en-US", True)]:
        rounds = [
            [paragraph_seconds(release, source, paragraphs[language], lower) for release in (True, False)]
            for _ in range(4)
        ]
        words, auto = np.min(rounds, axis=0)
        rows.append([language, duration(words), duration(auto), verdict(auto <= words)])
    harness.print_table(["a raw paragraph", "`words` in 0.1.0", "`auto`", "no slower"], rows)


def seconds(path: Path, texts: list[str]) -> list[float]:
    if path.suffix == ".fts":
        model = contenders.load("ftstore", path).model
        options = {"tokenizer": "words", "lower": True, "threads": 1}
        jobs = [lambda: model.embed(texts, **options), lambda: model.coverage(texts, **options)]
    else:
        peer, split = contenders.load("fasttext", path), re.compile(r"\w+").findall
        jobs = [
            lambda: peer.sentences([" ".join(split(text.lower())) for text in texts]),
            lambda: sum(peer.model.get_word_id(word) >= 0 for text in texts for word in split(text.lower())),
        ]
    return [harness.best_seconds(job) / len(texts) for job in jobs]


def report_words(texts: list[str]) -> None:
    peer, own = (
        harness.isolated(seconds, path, texts) for path in (models.ENGLISH, models.built(models.ENGLISH))
    )
    rows = [
        [job, duration(theirs), duration(ours), f"{theirs / ours:.1f}×", verdict(theirs >= 2 * ours)]
        for job, theirs, ours in zip(("`embed`", "`coverage`"), peer, own, strict=True)
    ]
    harness.print_table(
        ["a raw paragraph, split and lower-cased", "fasttext", "ftstore", "ratio", "2×"], rows
    )


def main() -> None:
    paragraphs: dict[str, list[str]] = {}
    for paragraph in handbook.paragraphs():
        paragraphs.setdefault(paragraph.language, []).append(paragraph.text)
    report_quality(paragraphs)
    report_speed(paragraphs)
    report_words(paragraphs["en-US"])


if __name__ == "__main__":
    main()
