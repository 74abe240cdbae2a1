"""Lookups on inputs that nothing was tuned to: other scripts, sizes, dimensions, codecs, and a cold cache."""

import random
from pathlib import Path
from typing import Any

import ftstore
from tools.benchmarks import contenders, handbook, made_up, models, queries
from tools.benchmarks.cache import built
from tools.benchmarks.peers import Contest, Races
from tools.benchmarks.processes import evict, isolated
from tools.benchmarks.scale import MB, pick
from tools.benchmarks.table import OURS, Table
from tools.benchmarks.timing import looping, race, timed, wall

Inputs = dict[str, tuple[str, list[Any]]]  # for each name: a Contender's call, and what it is called on
Case = tuple[str, Path, Inputs]  # a name, ftstore's file, and the inputs

NEEDS = contenders.PEERS
SHRINK = pick(1, toy=100)  # divides every amount of input
SPEEDUP = 2


def run(table: Table) -> None:
    default = built(models.ENGLISH)
    plain = plain_inputs(queries.known_text(20_000 // SHRINK), queries.unseen(5000 // SHRINK))
    cases: dict[Path, list[Case]] = {models.ENGLISH: [("English", default, mixed_inputs())]}
    for codec in ("float32", "float16", "int8", "pq"):
        cases[models.ENGLISH].append((f"English as {codec}", built(models.ENGLISH, codec=codec), plain))
    for name, source in {
        "dimension 16": made_up.model(made_up.FULL_SCALE_ROWS // 10, dim=16),
        "Crowded": models.CROWDED,
        "full scale": made_up.model(made_up.FULL_SCALE_ROWS),
    }.items():
        cases[source] = [(name, built(source), plain_inputs(*drawn_words(built(source))))]
    contest = Contest(contenders.PEERS, speeds, cases)
    for job in contest.jobs:
        table.speed(job, contest.times(job), SPEEDUP)

    texts = queries.sentences(1000 // SHRINK)
    files = {OURS: default, "fasttext": models.ENGLISH}
    cold = {library: isolated(first_answers, library, path, texts) for library, path in files.items()}
    table.speed(f"English from a cold cache: opening, and {len(texts):,} sentences", cold, SPEEDUP)


def mixed_inputs() -> Inputs:
    paragraphs, corpus = handbook.by_language(), " ".join(queries.corpus_lines())
    russian, chinese, german = (" ".join(paragraphs[code]).split() for code in ("ru-RU", "zh-CN", "de-DE"))
    compounds = sorted({word for word in german if len(word) > 17 and word.isalpha()})
    tweets, few = [text[:140] for text in paragraphs["en-US"][: 1500 // SHRINK]], 5000 // SHRINK
    return {
        "one word in a list": ("words", [[word] for word in queries.known_text(few)]),
        "100,000 words": ("words", [queries.running_text(100_000 // SHRINK)]),
        "a million words": ("words", [queries.running_text(1_000_000 // SHRINK)]),
        "Cyrillic words": ("word", russian[:few]),
        "Chinese words": ("word", [word[:3] for word in chinese if not word.isascii()][:few]),
        "long German compounds": ("word", compounds),
        "raw tweets, one at a time": ("sentence", tweets),
        "raw tweets, in a batch": ("sentences", [tweets]),
        "Russian paragraphs": ("sentences", [paragraphs["ru-RU"][: 300 // SHRINK]]),
        "a 1 MB document": ("sentence", [corpus[: MB // SHRINK]]),
        "a 10 MB document": ("sentence", [corpus[: 10 * MB // SHRINK]]),
    }


def plain_inputs(known: list[str], unseen: list[str]) -> Inputs:
    sentences = [" ".join(known[start : start + 20]) for start in range(0, len(known), 20)]
    return {
        "a stored word": ("word", known),
        "an unseen word": ("word", unseen),
        "a sentence": ("sentence", sentences),
    }


def drawn_words(path: Path) -> tuple[list[str], list[str]]:
    """Words drawn as running text would be, and words that the model lacks."""
    words, rng = list(ftstore.open(path)), random.Random(0)
    known = [words[int(len(words) ** rng.random()) - 1] for _ in range(20_000 // SHRINK)]
    return known, [rng.choice(words) + "x" + rng.choice(words)[:2] for _ in range(5000 // SHRINK)]


def speeds(peer: str, cases: dict[Path, list[Case]]) -> Races:
    races = {}
    for source in cases:
        races |= speeds_on(peer, source, cases[source])
    return races


def speeds_on(peer: str, source: Path, cases: list[Case]) -> Races:
    """The peer's model takes gigabytes, which are freed on return."""
    theirs, races = contenders.load(peer, source), {}
    for name, path, inputs in cases:
        both = {peer: theirs, OURS: contenders.load(OURS, path)}
        for kind, (call, items) in inputs.items():
            jobs = {library: looping(getattr(each, call), items) for library, each in both.items()}
            races[f"{name}: {kind}"] = race(jobs, items=len(items), turns=2)
    return races


def first_answers(library: str, path: Path, texts: list[str]) -> float:
    __import__(library)  # not timed
    evict(path)
    return timed(lambda: contenders.load(library, path).sentences(texts), wall)
