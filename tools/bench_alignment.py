"""One space for a store's languages: how well it finds translations, and what it costs.

Beside the usual models, the cache needs the `vocab` folders of the spaCy pipelines below, and the STS
benchmark's translations as stsb/LANGUAGE.csv. Chinese is fitted on the Handbook's parallel paragraphs and, if
the cache has zh-en.txt, on that dictionary. Nothing is fitted on the sentences that are scored.
"""

import csv
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import handbook
import harness
import models
import numpy as np
from harness import duration, verdict

import ftstore

SOURCES = {
    "en": models.CACHE / "en_core_web_lg",
    "de": models.GERMAN,
    "fr": models.CACHE / "fr_core_news_md",
    "zh": models.CACHE / "zh_core_web_md",
}
# For time and memory only: each opens the French model, and its own map, under another name.
STAND_INS = ("es", "it", "pt", "nl", "pl", "ca")
JAPANESE = models.CACHE / "ja_core_news_md"
ROUTED_RIGHT = 0.98
DICTIONARY = models.CACHE / "zh-en.txt"


def sentences(language: str) -> list[str]:
    """The first sentence of each pair whose English one has not come before."""

    def column(name: str) -> list[str]:
        with open(models.CACHE / "stsb" / f"{name}.csv", encoding="utf-8", newline="") as file:
            return [row[0] for row in csv.reader(file)]

    translations: dict[str, str] = {}
    for english, text in zip(column("en"), column(language), strict=True):
        translations.setdefault(english, text)
    return list(translations.values())


def align(folder: str, name: str, given: dict[str, Any]) -> tuple[float, float, float]:
    """The held-out accuracy, seconds of CPU, and the peak of private memory."""
    with ftstore.Store(folder) as store, harness.peak_private_mb() as peak:
        start = time.process_time()
        report = store.align(name, to="en", **given)
        return report.accuracy, time.process_time() - start, peak[0]


def ranks_first(store: ftstore.Store, language: str) -> float:
    """Through `lid`, so a sentence that is routed wrongly or flagged counts as missed."""
    cosines = store.embed(sentences(language)) @ store.embed(sentences("en")).T
    return float(np.mean(cosines.argmax(axis=1) == np.arange(len(cosines))))


def cpu_seconds(*functions: Callable[[], object]) -> list[float]:
    """Each one's best of seven, taking turns."""
    times = np.zeros((7, len(functions)))
    for turn, at in np.ndindex(times.shape):
        start = time.process_time()
        functions[at]()
        times[turn, at] = time.process_time() - start
    return times.min(axis=0).tolist()


def serving(folder: str, texts: list[str]) -> tuple[float, float, float]:
    """Private memory after batches of 100, and a text's seconds in `store.embed` and in its parts."""
    warnings.simplefilter("ignore", ftstore.CoverageWarning)
    open_store, before = ftstore.Store, harness.memory_mb()
    store = open_store(folder)
    for start in range(0, len(texts), 100):
        store.embed(texts[start : start + 100], threads=1)
    private = harness.memory_mb() - before
    groups = defaultdict(list)
    for text, language in zip(texts, store.embed(texts, return_languages=True)[1], strict=True):
        groups[language].append(text)
    groups.pop(None, None)
    assert len(groups) == 10

    def parts() -> None:
        store["lid"].predict(texts, threads=1)
        for language, group in groups.items():
            store[language].embed(group, pooling="semantic", threads=1)

    whole, apart = cpu_seconds(lambda: store.embed(texts, threads=1), parts)
    return private, whole / len(texts), apart / len(texts)


def quality(store: ftstore.Store) -> None:
    cases: list[tuple[str, str, dict[str, Any], float]] = [
        ("de", "equal spellings", {}, 0.9),
        ("fr", "equal spellings", {}, 0.9),
        ("zh", "the Handbook", {"parallel": handbook.translations("zh-CN")}, 0.65),
    ]
    if DICTIONARY.exists():
        cases.append(("zh", "a dictionary", {"dictionary": DICTIONARY}, 0.65))
    rows = []
    for name, seeds, given, target in cases:
        accuracy, seconds, peak = harness.isolated(align, store.folder, name, given)
        share = ranks_first(store, name)
        cost = f"{duration(seconds)}, {peak:.0f} MB", verdict(seconds < 60 and peak < 1000)
        rows.append([name, seeds, f"{accuracy:.3f}", f"{share:.3f}", target, verdict(share >= target), *cost])
    heading = [
        "to English",
        "fitted on",
        "held out",
        "translation first",
        "target",
        "",
        "aligning",
        "60 s, 1 GB",
    ]
    harness.print_table(heading, rows)


def routing(store: ftstore.Store) -> None:
    """In a store with Japanese, for which `lid` takes much Chinese."""
    rows = []
    for language in [*SOURCES, "ja"]:
        found = store.embed(sentences(language), return_languages=True)[1]
        share = found.count(language) / len(found)
        rows.append([language, f"{share:.3f}", verdict(share >= ROUTED_RIGHT)])
    harness.print_table(["sentences in", "routed right", str(ROUTED_RIGHT)], rows)


def costs(store: ftstore.Store) -> None:
    for name in STAND_INS:
        store.add(name, store["fr"])
        store.align(name, to="en")
    by_language = defaultdict(list)
    for paragraph in handbook.paragraphs():
        by_language[paragraph.language.replace("zh-TW", "")[:2]].append(paragraph.text)
    paragraphs = [by_language[name][at] for at in range(500) for name in [*SOURCES, *STAND_INS]]
    rows = []
    for kind, texts in ("paragraphs", paragraphs), ("60 characters", [text[:60] for text in paragraphs]):
        private, whole, apart = harness.isolated(serving, store.folder, texts)
        times = duration(whole), duration(apart), f"{whole / apart:.2f}×", verdict(whole < 1.3 * apart)
        rows.append([kind, f"{private:.1f} MB", verdict(private < 5), *times])
    heading = ["ten languages", "private", "5 MB", "`store.embed`", "`predict` + `embed`", "ratio", "1.3×"]
    harness.print_table(heading, rows)


def main() -> None:
    warnings.simplefilter("ignore", ftstore.CoverageWarning)
    with (
        tempfile.TemporaryDirectory(dir=models.CACHE) as folder,
        ftstore.Store(Path(folder, "store")) as store,
    ):
        for name, source in {"lid": models.LANGUAGE_ID, **SOURCES}.items():
            store.add(name, models.built(source))
        quality(store)
        store.add("ja", models.built(JAPANESE))
        store.align("ja", to="en", parallel=handbook.translations("ja-JP"))
        routing(store)
        store.remove("ja")
        costs(store)


if __name__ == "__main__":
    main()
