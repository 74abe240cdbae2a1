"""Raw text to sentence vectors: what `tokenizer="auto"` and `pooling="semantic"` gain, and what they cost."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ftstore
from tools.benchmarks import contenders, handbook, models, sts
from tools.benchmarks.cache import built
from tools.benchmarks.table import OURS, Table, at_least, at_most, duration, factor, number, share
from tools.benchmarks.timing import looping, race

Paragraphs = dict[str, list[str]]

NEEDS = ("gensim", "fasttext", "jieba", "scipy")
HALVED_PARAGRAPHS = 1000
# The mean runs with the file's tokenizer and with the one that semantic pooling takes.
RULES = {
    "mean": {"pooling": "mean"},
    "mean with `auto`": {"pooling": "mean", "tokenizer": "auto"},
    "semantic": {"pooling": "semantic"},
}


class Subject(NamedTuple):
    source: Path
    language: str
    target: float | None = None  # on STS; such a model is built, and any other is read in place


def subjects() -> dict[str, Subject]:
    return {
        "English web": Subject(models.ENGLISH_WEB, "en-US", 0.78),
        "German": Subject(models.GERMAN, "de-DE", 0.72),
        "French": Subject(models.FRENCH, "fr-FR", 0.74),
        "Chinese": Subject(models.CHINESE, "zh-CN", 0.67),
        "Japanese": Subject(models.JAPANESE, "ja-JP"),
        "English web, in no order": Subject(models.ENGLISH_WEB_UNORDERED, "en-US"),
        "English": Subject(models.ENGLISH, "en-US"),
        "Russian": Subject(models.RUSSIAN, "ru-RU"),
        "Lee corpus, 10-d": Subject(models.gensim_data("lee_fasttext.bin"), "en-US"),
        "Lee corpus, 10-d, newer": Subject(models.gensim_data("lee_fasttext_new.bin"), "en-US"),
        "`lid.176`": Subject(models.LANGUAGE_ID, "en-US"),
    }


def run(table: Table) -> None:
    paragraphs = handbook.by_language()
    report_tokenizers(table, paragraphs)
    report_jieba(table)
    for name, subject in subjects().items():
        report_pooling(table, name, subject, paragraphs[subject.language])
    report_pooling_cost(table, paragraphs)
    beside_fasttext(table, paragraphs["en-US"])


def opened(name: str) -> tuple[ftstore.Model, str]:
    source, language, _ = subjects()[name]
    return ftstore.open(built(source)), language


def report_tokenizers(table: Table, paragraphs: Paragraphs) -> None:
    for name in ("German", "French", "Chinese", "Japanese"):
        model, language = opened(name)
        tokenizers = ("auto", "whitespace", "words")
        lost = {each: model.coverage(paragraphs[language], tokenizer=each).lost for each in tokenizers}
        scores = {each: sts.pairs(language).spearman(model, tokenizer=each) for each in tokenizers}
        target = at_most(0.04) if name == "German" else None
        table.figure(f"{name}: tokens lost with `auto`", lost.pop("auto"), share, target, beside=lost)
        table.figure(f"{name}: STS with `auto`", scores.pop("auto"), beside=scores)


def report_jieba(table: Table) -> None:
    model, language = opened("Chinese")
    pairs, tokenizers = sts.pairs(language), {OURS: "auto", "jieba": "jieba"}
    ours, theirs = (pairs.spearman(model, tokenizer=each) for each in tokenizers.values())
    table.figure("Chinese: STS with `auto`", ours, number, at_least(theirs - 0.01), {"jieba": theirs})
    embed = partial(model.embed, pairs.first + pairs.second, normalize=True, threads=1)
    jobs = {name: partial(embed, tokenizer=each) for name, each in tokenizers.items()}
    table.speed("Chinese: a sentence with `auto`", race(jobs, items=2 * len(pairs.scores)), 10)


def halves(paragraphs: list[str]) -> tuple[list[str], list[str]]:
    """Of long paragraphs. A cut falls at a near space, if there is one."""
    long = [text for text in paragraphs if len(text.encode()) > 200]
    firsts, seconds = [], []
    for at in np.random.default_rng(0).permutation(len(long))[:HALVED_PARAGRAPHS]:
        text, middle = long[at], len(long[at]) // 2
        cut = max(text.find(" ", middle, middle + 20), middle)
        firsts.append(text[:cut])
        seconds.append(text[cut:])
    return firsts, seconds


def finds_other_half(model: ftstore.Model, paragraphs: list[str], **rule: str) -> float:
    """The share of halves whose nearest is their other half."""
    first, second = (model.embed(texts, normalize=True, **rule) for texts in halves(paragraphs))
    cosines = first @ second.T
    return np.mean([cosines.argmax(axis) == np.arange(len(first)) for axis in (0, 1)])


def report_pooling(table: Table, name: str, subject: Subject, paragraphs: list[str]) -> None:
    """Semantic pooling should never do worse than the mean."""
    model = ftstore.open(subject.source if subject.target is None else built(subject.source))
    tasks = {"the other half": (partial(finds_other_half, model, paragraphs), None)}
    if subject.language != "ru-RU":  # which the STS files lack
        tasks["STS"] = partial(sts.pairs(subject.language).spearman, model), subject.target
    for task, (score, target) in tasks.items():
        scores = {rule: score(**options) for rule, options in RULES.items()}
        semantic = scores.pop("semantic")
        least = max(*scores.values(), target or 0)
        table.figure(f"{name}: {task}, semantic", semantic, number, at_least(least), beside=scores)


def report_pooling_cost(table: Table, paragraphs: Paragraphs) -> None:
    for name in ("English web", "German", "French", "Chinese", "English"):
        model, language = opened(name)
        pairs = sts.pairs(language)
        for kind, texts in {
            "sentence": pairs.first + pairs.second,
            "paragraph": paragraphs[language],
        }.items():
            jobs = {
                rule: partial(model.embed, texts, threads=1, **options) for rule, options in RULES.items()
            }
            seconds = race(jobs, items=len(texts), turns=15, repeats=1)
            semantic = seconds.pop("semantic")
            table.figure(f"{name}: a {kind} in a batch, semantic", semantic, duration, beside=seconds)
            table.figure(
                f"{name}: a {kind}, against the mean", semantic / seconds["mean"], factor, at_most(1.5)
            )


def beside_fasttext(table: Table, paragraphs: list[str]) -> None:
    (model, language), peer = opened("English"), contenders.load("fasttext", models.ENGLISH)
    texts = sts.pairs(language).first + sts.pairs(language).second
    jobs = {
        OURS: looping(partial(model.embed, pooling="semantic"), texts),
        "fasttext": looping(peer.sentence, texts),
    }
    table.speed("English: one sentence a call, semantic", race(jobs, items=len(texts)), 4)

    # fasttext gets a regular expression to split with.
    split, options = re.compile(r"\w+").findall, {"tokenizer": "words", "lower": True, "threads": 1}

    def their_embed() -> None:
        peer.sentences([" ".join(split(text.lower())) for text in paragraphs])

    def their_coverage() -> int:
        return sum(peer.model.get_word_id(word) >= 0 for text in paragraphs for word in split(text.lower()))

    for name, ours, theirs in [
        ("embed", model.embed, their_embed),
        ("coverage", model.coverage, their_coverage),
    ]:
        seconds = race(
            {OURS: partial(ours, paragraphs, **options), "fasttext": theirs}, items=len(paragraphs)
        )
        table.speed(f"English: `{name}` of a raw paragraph, split and lower-cased", seconds, 2)
