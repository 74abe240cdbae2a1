"""Lookups on inputs that nothing was tuned to: other scripts, sizes, dimensions, codecs, and a cold cache."""

import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import contenders
import handbook
import harness
import models
import prepare
import queries
from harness import duration

PEERS = ("gensim", "fasttext")
Jobs = dict[str, tuple[str, Any]]  # name: (a Contender's call, its inputs)


def mixed_jobs() -> Jobs:
    by_language: dict[str, list[str]] = {}
    for paragraph in handbook.paragraphs():
        by_language.setdefault(paragraph.language, []).append(paragraph.text)
    russian, chinese, german = (" ".join(by_language[code]).split() for code in ("ru-RU", "zh-CN", "de-DE"))
    compounds = sorted({word for word in german if len(word) > 17 and word.isalpha()})
    tweets = [text[:140] for text in by_language["en-US"][:1500]]
    return {
        "one word in a list": ("words", [[word] for word in queries.known_text(5000)]),
        "100,000 words": ("words", [queries.running_text(100_000)]),
        "a million words": ("words", [queries.running_text(1_000_000)]),
        "Cyrillic words": ("word", russian[:5000]),
        "Chinese words": ("word", [word[:3] for word in chinese if not word.isascii()][:5000]),
        "long German compounds": ("word", compounds),
        "raw tweets, one at a time": ("sentence", tweets),
        "raw tweets, in a batch": ("sentences", [tweets]),
        "Russian paragraphs": ("sentences", [by_language["ru-RU"][:300]]),
        "a 1 MB document": ("sentence", [" ".join(queries.corpus_lines())[:1_000_000]]),
        "a 10 MB document": ("sentence", [" ".join(queries.corpus_lines())[:10_000_000]]),
    }


def plain_jobs(known: list[str], unseen: list[str]) -> Jobs:
    sentences = [" ".join(known[start : start + 20]) for start in range(0, len(known), 20)]
    return {
        "known word": ("word", known),
        "unseen word": ("word", unseen),
        "sentence": ("sentence", sentences),
    }


def stored_words(path: Path) -> tuple[list[str], list[str]]:
    """20,000 words drawn as running text would be, and 5,000 that the model lacks."""
    import ftstore

    words, rng = list(ftstore.open(path)), random.Random(0)
    known = [words[int(len(words) ** rng.random()) - 1] for _ in range(20_000)]
    return known, [rng.choice(words) + "x" + rng.choice(words)[:2] for _ in range(5000)]


def run(library: str, path: Path, jobs: Jobs) -> dict[str, float]:
    contender = contenders.load(library, path)
    return {
        name: harness.seconds_each(getattr(contender, call), inputs) for name, (call, inputs) in jobs.items()
    }


def first_answers(library: str, path: Path, texts: list[str]) -> float:
    __import__(library)
    harness.evict(path)
    start = time.perf_counter()
    contenders.load(library, path).sentences(texts)
    return time.perf_counter() - start


def compared(label: str, peers: dict[str, dict[str, float]], own: dict[str, float]) -> list[list[str]]:
    rows = []
    for job, seconds in own.items():
        fastest = min(peers, key=lambda peer: peers[peer][job])
        ratio = peers[fastest][job] / seconds
        rows.append(
            [
                label,
                job,
                f"{duration(peers[fastest][job])} {fastest}",
                duration(seconds),
                f"{ratio:.1f}×",
                harness.verdict(ratio >= 2),
            ]
        )
    return rows


def each_peer(function: Callable[..., Any], source: Path, *arguments: Any) -> dict[str, Any]:
    return {peer: harness.isolated(function, peer, source, *arguments) for peer in PEERS}


def main() -> None:
    mixed, plain = mixed_jobs(), plain_jobs(queries.known_text(20_000), queries.unseen(5000))
    peers, default = each_peer(run, models.ENGLISH, mixed | plain), models.built(models.ENGLISH)
    rows = compared("English", peers, harness.isolated(run, "ftstore", default, mixed))
    for codec in ("float32", "float16", "int8", "pq"):
        own = harness.isolated(run, "ftstore", models.built(models.ENGLISH, codec=codec), plain)
        rows += compared(f"English, {codec}", peers, own)
    texts = queries.sentences(1000)
    cold = {
        "fasttext": {
            "cold: open and 1,000 sentences": harness.isolated(
                first_answers, "fasttext", models.ENGLISH, texts
            )
        }
    }
    rows += compared(
        "English",
        cold,
        dict.fromkeys(cold["fasttext"], harness.isolated(first_answers, "ftstore", default, texts)),
    )

    narrow = models.CACHE / "narrow.bin"
    for path, size, dim in [(narrow, 200_000, 16), (models.FULL_SCALE, 2_000_000, 300)]:
        if not path.exists():
            prepare.synthetic(path, size, dim)
    for label, source in [
        ("dimension 16", narrow),
        ("Crowded, dimension 100", models.CROWDED),
        ("full scale", models.FULL_SCALE),
    ]:
        path = models.built(source)
        jobs = plain_jobs(*stored_words(path))
        rows += compared(label, each_peer(run, source, jobs), harness.isolated(run, "ftstore", path, jobs))
    harness.print_table(["model", "input", "fastest peer", "ftstore", "ratio", "2×"], rows)


if __name__ == "__main__":
    main()
