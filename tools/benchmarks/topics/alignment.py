"""One space for a store's languages: how well it finds translations, and what it costs.

Nothing is fitted on the sentences that are scored.
"""

from collections import defaultdict
from typing import Any

import numpy as np

import ftstore
from tools.benchmarks import handbook, models, sts
from tools.benchmarks.cache import built
from tools.benchmarks.processes import isolated, memory, private_memory_samples
from tools.benchmarks.scale import GB, MB, pick
from tools.benchmarks.table import Table, at_least, at_most, duration, factor, number, size
from tools.benchmarks.timing import Stopwatch, race

SOURCES = {"en": models.ENGLISH_WEB, "de": models.GERMAN, "fr": models.FRENCH, "zh": models.CHINESE}
# For time and memory only: each opens the French model, and its own map, under another name.
STAND_INS = pick(("es", "it", "pt", "nl", "pl", "ca"), toy=("es",))
PARAGRAPHS_EACH = pick(500, toy=30)
ROUTED_RIGHT = 0.98


def run(table: Table) -> None:
    with models.scratch() as folder, ftstore.Store(folder / "store") as store:
        for name, source in {"lid": models.LANGUAGE_ID, **SOURCES}.items():
            store.add(name, built(source))
        report_quality(table, store)
        report_routing(table, store)
        report_costs(table, store)


def sentences(language: str) -> list[str]:
    """The first sentence of each pair whose English one has not come before."""
    translations: dict[str, str] = {}
    for english, text in zip(sts.pairs("en").first, sts.pairs(language).first, strict=True):
        translations.setdefault(english, text)
    return list(translations.values())


def report_quality(table: Table, store: ftstore.Store) -> None:
    cases: list[tuple[str, str, dict[str, Any], float]] = [
        ("de", "equal spellings", {}, 0.9),
        ("fr", "equal spellings", {}, 0.9),
        ("zh", "the Handbook", {"parallel": handbook.translations("zh-CN")}, 0.65),
        ("zh", "a dictionary", {"dictionary": models.CHINESE_DICTIONARY}, 0.65),
    ]
    for name, seeds, given, target in cases:
        what = f"{name} to English, from {seeds}"
        accuracy, seconds, peak = isolated(align, store.folder, name, given)
        table.figure(f"{what}: held-out accuracy", accuracy)
        table.figure(f"{what}: translation first", ranks_first(store, name), number, at_least(target))
        table.figure(f"{what}: aligning", seconds, duration, at_most(60))
        table.figure(f"{what}: its peak private memory", peak, size, at_most(GB))


def align(folder: str, name: str, given: dict[str, Any]) -> tuple[float, float, int]:
    with ftstore.Store(folder) as store, private_memory_samples() as samples, Stopwatch() as watch:
        report = store.align(name, to="en", **given)
    return report.accuracy, watch.seconds, max(samples)


def ranks_first(store: ftstore.Store, language: str) -> float:
    """Through `lid`, so a sentence that is routed wrongly or flagged counts as missed."""
    cosines = store.embed(sentences(language)) @ store.embed(sentences("en")).T
    return float(np.mean(cosines.argmax(axis=1) == np.arange(len(cosines))))


def report_routing(table: Table, store: ftstore.Store) -> None:
    """In a store with Japanese, for which `lid` takes much Chinese."""
    store.add("ja", built(models.JAPANESE))
    store.align("ja", to="en", parallel=handbook.translations("ja-JP"))
    for language in [*SOURCES, "ja"]:
        found = store.embed(sentences(language), return_languages=True)[1]
        right = found.count(language) / len(found)
        table.figure(f"sentences in {language} that are routed right", right, number, at_least(ROUTED_RIGHT))
    store.remove("ja")


def report_costs(table: Table, store: ftstore.Store) -> None:
    for name in STAND_INS:
        store.add(name, store["fr"])
        store.align(name, to="en")
    languages = [*SOURCES, *STAND_INS]
    by_language = {code[:2]: texts for code, texts in handbook.by_language().items() if code != "zh-TW"}
    paragraphs = [by_language[name][at] for at in range(PARAGRAPHS_EACH) for name in languages]
    for kind, texts in {
        "paragraphs": paragraphs,
        "60 characters": [text[:60] for text in paragraphs],
    }.items():
        what = f"{len(languages)} languages, {kind}"
        private, used, seconds = isolated(serving, store.folder, texts)
        whole, parts = seconds["whole"], seconds["parts"]
        table.answers(f"{what}: models that were given texts", used, len(languages))
        table.figure(f"{what}: private memory", private, size, at_most(5 * MB))
        table.figure(f"{what}: `store.embed`", whole, duration, beside={"`predict` and `embed`": parts})
        table.figure(f"{what}: against those parts", whole / parts, factor, at_most(1.3))


def serving(folder: str, texts: list[str]) -> tuple[int, int, dict[str, float]]:
    """Private memory after batches of 100, the languages found, and a text's seconds."""
    open_store = ftstore.Store  # imports its code, which is not counted
    before = memory()
    store = open_store(folder)
    for start in range(0, len(texts), 100):
        store.embed(texts[start : start + 100], threads=1)
    private = memory() - before
    groups = defaultdict(list)
    for text, language in zip(texts, store.embed(texts, return_languages=True)[1], strict=True):
        if language is not None:
            groups[language].append(text)

    def parts() -> None:
        store["lid"].predict(texts, threads=1)
        for language, group in groups.items():
            store[language].embed(group, pooling="semantic", threads=1)

    jobs = {"whole": lambda: store.embed(texts, threads=1), "parts": parts}
    return private, len(groups), race(jobs, items=len(texts), turns=7, repeats=1)
